"""One array of shape `[chain, draw, …]`, read in bands of elements that grow with the trace."""

import itertools
import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from runglass.backend import limits
from runglass.backend.arrays import Array
from runglass.backend.cache import ByteCache
from runglass.backend.errors import DamagedError
from runglass.backend.problems import Problems
from runglass.backend.progress import Progress

Floats = NDArray[np.float64]

#: A sampler writes its arrays one after another, so the last chunks of one may be late.
LATE_CHUNKS = 3


@dataclass
class Band:
    """Neighbouring elements of one chain as `[draw, element]`, in whole chunks."""

    values: NDArray[Any]
    #: Chunks that may still change, each with its file's stamp when it was read.
    open_chunks: dict[int, str] = field(default_factory=dict)
    absent: set[int] = field(default_factory=set)
    corrupt: set[int] = field(default_factory=set)

    @property
    def nbytes(self) -> int:
        return self.values.nbytes + 1000  # a band of few draws costs more than its values


class Draws(NamedTuple):
    """One chain's values as `[draw, element]`, and the draws among them that cannot be read."""

    values: NDArray[Any]
    corrupt: tuple[slice, ...]

    def column(self, element: int = 0) -> Floats:
        """NaN stands for what cannot be read."""
        with np.errstate(invalid="ignore"):
            column = self.values[:, element].astype(np.float64)
        for draws in self.corrupt:
            column[draws] = np.nan
        return column


def written_rows(rows: NDArray[Any]) -> int:
    """How many draws there are before only NaN follows."""
    real = np.flatnonzero(~np.isnan(rows).all(axis=1))
    return int(real[-1]) + 1 if real.size else 0


class Variable:
    """A model's variable or a sampler's statistic. Elements are numbered in row-major order."""

    def __init__(self, array: Array, cache: ByteCache[Hashable, Band], problems: Problems) -> None:
        self.array = array
        self.name = array.node.tree.path.name
        self.chains, self.planned = array.shape[:2]
        self.shape = array.shape[2:]
        self.size = math.prod(self.shape)
        self.dims = array.metadata.dimension_names[2:]
        #: For each dimension its labels, where it has a coordinate.
        self.coordinates: Sequence[list[str] | None] = [None] * len(self.shape)
        self.is_numeric = array.dtype.kind in "fiub"
        self.is_discrete = array.dtype.kind in "iub"
        #: Whether a draw that was never written can be told from a real one.
        self.fills_with_nan = array.dtype.kind == "f" and bool(np.isnan(array.fill_value))
        self._tree = array.node.tree
        self._cache = cache
        self._problems = problems
        self._chunk_draws = array.chunks[1]
        element_bytes = max(1, self.chains * self.planned * array.dtype.itemsize)
        self._band_width = max(1, cache.max_bytes // 2 // element_bytes)

    def index(self, element: int) -> tuple[int, ...]:
        indices = []
        for length in reversed(self.shape):
            element, index = divmod(element, length)
            indices.append(index)
        return tuple(reversed(indices))

    def label(self, element: int) -> str:
        """`effect[Zürich, 2024-01-08]`."""
        places = zip(self.index(element), self.coordinates, strict=True)
        parts = [labels[index] if labels else str(index) for index, labels in places]
        return f"{self.name}[{', '.join(parts)}]" if parts else self.name

    def labels(self) -> Iterator[str]:
        """Of all elements, much more quickly than one by one."""
        if self.size <= 1:
            return map(self.label, range(self.size))
        dimensions = zip(self.coordinates, self.shape, strict=True)
        axes = [labels or map(str, range(length)) for labels, length in dimensions]
        return (f"{self.name}[{', '.join(parts)}]" for parts in itertools.product(*axes))

    def bands(self) -> Iterator[range]:
        """The groups of elements that are read together."""
        return map(self.band_of, range(0, self.size, self._band_width))

    def band_of(self, element: int) -> range:
        start = element - element % self._band_width
        return range(start, min(self.size, start + self._band_width))

    def read(
        self, chain: int, length: int, elements: range, progress: Progress, *, finished: bool
    ) -> Draws:
        """The first `length` draws of one of the `bands`, or as many as have been written."""
        band = self._band(chain, length, elements, progress)
        if not finished:
            length = self._written(band, length)
        for number in self._lost(band, chain, length, finished=finished):
            self.note_missing(chain, number)
        step = self._chunk_draws
        corrupt = (slice(n * step, (n + 1) * step) for n in band.corrupt if n * step < length)
        return Draws(band.values[:length], tuple(corrupt))

    def rows(self, chain: int, number: int, elements: range) -> NDArray[Any] | None:
        """The draws of one chunk as `[draw, element]`, or None if it is not stored."""
        if self.array.chunks[2:] != self.shape:
            return self._rows_across_chunks(chain, number, elements)
        chunk = self.array.chunk(self._chunk_index(chain, number))
        if chunk is None:
            return None
        rows: NDArray[Any] = chunk[chain % self.array.chunks[0]].reshape(-1, self.size)
        return rows[: self.planned - number * self._chunk_draws, elements.start : elements.stop]

    def key(self, chain: int, number: int) -> str:
        """The file of a chain's chunk."""
        return self.array.key(self._chunk_index(chain, number))

    def is_stored(self, chain: int, number: int) -> bool:
        within = number * self._chunk_draws < self.planned
        return within and self._tree.is_file(self.key(chain, number))

    def note_missing(self, chain: int, number: int) -> None:
        self._problems.add(self._file(chain, number), "the chunk is missing, or held only NaN")

    def _rows_across_chunks(self, chain: int, number: int, elements: range) -> NDArray[Any]:
        stride = self.size // self.shape[0]
        first, last = elements.start // stride, -(-elements.stop // stride)
        draws = slice(number * self._chunk_draws, (number + 1) * self._chunk_draws)
        rows = self.array.read((chain, draws, slice(first, last)))
        start = elements.start - first * stride
        return rows.reshape(len(rows), -1)[:, start : start + len(elements)]

    def _band(self, chain: int, length: int, elements: range, progress: Progress) -> Band:
        """From the cache, with only the chunks read that are new or have changed."""
        key = (self, chain, elements.start)
        old = self._cache.get(key) or Band(np.empty((0, len(elements)), self.array.dtype))
        held, wanted = self._chunks_in(len(old.values)), self._chunks_in(length)
        # What was read of a file that has vanished is kept.
        changed = [n for n, s in old.open_chunks.items() if self._stamp(chain, n) not in (s, "")]
        if not changed and wanted <= held:
            return old
        count = max(held, wanted)
        band = self._grown(old, count)
        for number in (*changed, *range(held, count)):
            progress.check()
            self._load(band, chain, number, elements, recent=number >= count - LATE_CHUNKS)
        self._cache.put(key, band)
        return band

    def _grown(self, old: Band, chunks: int) -> Band:
        """A copy, since other threads may be using the old band."""
        shape = (min(self.planned, chunks * self._chunk_draws), old.values.shape[1])
        limits.require_memory(self._tree.path, math.prod(shape) * old.values.itemsize)
        values = np.empty(shape, old.values.dtype)
        values[: len(old.values)] = old.values
        still_open = {
            number: stamp
            for number, stamp in old.open_chunks.items()
            if number >= chunks - LATE_CHUNKS or self._is_hole(old, number)
        }
        return Band(values, still_open, set(old.absent), set(old.corrupt))

    def _load(self, band: Band, chain: int, number: int, elements: range, *, recent: bool) -> None:
        # Stamped before it is read, so that a write in between is noticed next time.
        stamp = self._stamp(chain, number) if recent else ""
        was_hole = self._is_hole(band, number)
        band.corrupt.discard(number)
        band.absent.discard(number)
        band.open_chunks.pop(number, None)
        try:
            rows = self.rows(chain, number, elements)
            if rows is None:
                band.absent.add(number)
            elif was_hole:  # it was late, or caught while it was being written
                self._problems.forget(self._file(chain, number))
        except DamagedError as error:
            self._problems.record(error)
            band.corrupt.add(number)
            rows = None
        start = number * self._chunk_draws
        band.values[start : start + self._chunk_draws] = (
            self.array.fill_value if rows is None else rows
        )
        if recent or (rows is None and self._is_hole(band, number)):
            is_settled_damage = number in band.corrupt and not recent
            band.open_chunks[number] = self._stamp(chain, number) if is_settled_damage else stamp

    def _lost(self, band: Band, chain: int, length: int, *, finished: bool) -> list[int]:
        """The absent chunks that are neither zeros, nor late, nor of an array that is off."""
        if not self.fills_with_nan or not band.absent:
            return []
        chunks = self._chunks_in(length)
        if len(band.absent) >= chunks and not self.is_stored((chain + 1) % self.chains, 0):
            return []
        settled = chunks if finished else chunks - LATE_CHUNKS
        return sorted(number for number in band.absent if number < settled)

    def _is_hole(self, band: Band, number: int) -> bool:
        return number in band.corrupt or (self.fills_with_nan and number in band.absent)

    def _written(self, band: Band, length: int) -> int:
        """How many of a chain's `length` draws this array has caught up with."""
        step = self._chunk_draws
        last = self._chunks_in(length) - 1
        if not self.fills_with_nan:
            # Zeros are real values and are not stored either. But where every other chunk is
            # there, an absent last one is far more likely to be late.
            is_late = last > 0 and band.absent == {last} and self.array.dtype.kind != "b"
            return last * step if is_late else length
        for number in range(last, -1, -1):
            stop = min(length, (number + 1) * step)
            if number in band.corrupt:
                return stop
            if written := written_rows(band.values[number * step : stop]):
                return number * step + written
        return 0

    def _chunks_in(self, draws: int) -> int:
        return -(-draws // self._chunk_draws)

    def _chunk_index(self, chain: int, number: int) -> tuple[int, ...]:
        return (chain // self.array.chunks[0], number, *[0] * len(self.shape))

    def _file(self, chain: int, number: int) -> str:
        return self._tree.label(self.key(chain, number))

    def _stamp(self, chain: int, number: int) -> str:
        return self._tree.stamp(self.key(chain, number))
