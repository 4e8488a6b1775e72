"""A slice of up to two axes, read only where it is visible, and sampled where that is too much."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from runglass.backend import limits
from runglass.backend.arrays import Selection
from runglass.backend.arrays.tiles import as_slice
from runglass.backend.matrix import Tile, as_float, pool, reduce_blocks
from runglass.backend.progress import Progress
from runglass.backend.stores.values import Block, Values, as_numbers

#: A picture that would decode more than this is sampled. It is under the cache's default size.
PICTURE_BYTES = 192 * limits.MIB
_PICTURE_CELLS = 64_000_000
_GLANCE_BYTES = 8 * limits.MIB
_BAND_CELLS = 2_000_000
_EXPORT_CELLS = 200_000
_LEAST_CHUNKS = 4

Reduce = Callable[[NDArray[Any], tuple[int, int]], NDArray[Any]]


class Envelope(NamedTuple):
    """The least and the greatest value of each block along the rows."""

    rows: range
    low: NDArray[Any]
    high: NDArray[Any]
    note: str


class _Reading(NamedTuple):
    """Along one axis: which indices are read, and how many of them make one block."""

    indices: range
    step: int
    #: How many of the blocks that were asked for share one that is read.
    shared_by: int


@dataclass(frozen=True)
class Plane:
    """A `Matrix`. An axis that is None has length 1, as for a line or a scalar."""

    values: Values
    row_axis: int | None
    column_axis: int | None
    #: A position along every axis. Those of the plane's own two are ignored.
    position: tuple[int, ...]
    #: One of `COMPLEX_PARTS`.
    part: str = "magnitude"

    @property
    def shape(self) -> tuple[int, int]:
        rows, columns = (1 if a is None else self.values.shape[a] for a in self._axes)
        return rows, columns

    @property
    def selection(self) -> Selection:
        """All of the plane, in the array's own indices and order of axes."""
        return self.values.in_array(self._select(*map(range, self.shape)))

    def block(self, rows: range, columns: range, progress: Progress) -> Block:
        """The stored values, as a matrix."""
        values, corrupt = self.values.read_intact(self._select(rows, columns), progress)
        upright = functools.partial(self._upright, shape=(len(rows), len(columns)))
        return Block(upright(values), None if corrupt is None else upright(corrupt))

    def tile(self, rows: range, columns: range, progress: Progress, *, signed: bool) -> Tile:
        reduce = functools.partial(pool, signed=signed)
        return self._reduced(rows, columns, reduce, PICTURE_BYTES, progress)

    def envelope(self, rows: range, progress: Progress) -> Envelope:
        """Of the first column. No spike is lost, unless the note says that it is sampled."""
        low, high = (
            self._reduced(rows, range(1), _extreme(combine), PICTURE_BYTES, progress)
            for combine in (np.fmin, np.fmax)
        )
        return Envelope(rows, low.values[:, 0], high.values[:, 0], high.note)

    def looks_signed(self, progress: Progress) -> bool:
        """Whether a glance at a few chunks finds both signs."""
        if self.values.dtype.kind in "buM":
            return False
        rows, columns = (range(0, n, -(-n // 16)) for n in self.shape)
        low, high = (
            self._reduced(rows, columns, _extreme(combine), _GLANCE_BYTES, progress).values
            for combine in (np.fmin, np.fmax)
        )
        return bool(((low < 0) & np.isfinite(low)).any() and (high > 0).any())

    def value(self, row: int, column: int) -> Any:
        cell = self._select(range(row, row + 1), range(column, column + 1))
        return self.values.read(cell, Progress()).flat[0]

    def lines(self, progress: Progress) -> Iterator[Sequence[Any]]:
        height, width = self.shape
        progress.begin("Writing", height, "rows")
        at_once = max(1, _EXPORT_CELLS // max(1, width))
        for start in range(0, height, at_once):
            rows = range(start, min(height, start + at_once))
            values = self.values.read(self._select(rows, range(width)), progress)
            # As numpy's own scalars: as Python floats, float32 values would gain false digits.
            yield from map(list, self._upright(values, (len(rows), width)))
            progress.advance(len(rows))

    @property
    def _axes(self) -> tuple[int | None, int | None]:
        return self.row_axis, self.column_axis

    def _select(self, rows: range, columns: range) -> Selection:
        free = {self.row_axis: as_slice(rows), self.column_axis: as_slice(columns)}
        return tuple(free.get(axis, index) for axis, index in enumerate(self.position))

    def _upright(self, values: NDArray[Any], shape: tuple[int, int]) -> NDArray[Any]:
        swapped = values.ndim == 2 and (self.row_axis or 0) > (self.column_axis or 0)
        return (values.T if swapped else values).reshape(shape)

    def _reduced(
        self, rows: range, columns: range, reduce: Reduce, budget: int, progress: Progress
    ) -> Tile:
        down, across = self._readings(rows, columns, budget)
        steps = down.step, across.step
        axis = int(len(across.indices) // across.step > len(down.indices) // down.step)
        bands = [self._band(*band, reduce, steps, progress) for band in _bands(down, across, axis)]
        spread = np.ix_(
            np.arange(len(rows)) // down.shared_by, np.arange(len(columns)) // across.shared_by
        )
        values, corrupt = (
            np.concatenate(parts, axis)[spread] for parts in zip(*bands, strict=True)
        )
        note = _sampling_note(rows, columns, down, across)
        if not corrupt.any():
            return Tile(rows, columns, values, None, note)
        note = f"{note}\nCorrupt chunks are left blank".strip()
        return Tile(rows, columns, np.where(corrupt, np.nan, values), corrupt, note)

    def _band(
        self,
        rows: range,
        columns: range,
        reduce: Reduce,
        steps: tuple[int, int],
        progress: Progress,
    ) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        """The reduced values, and which of them touch a corrupt chunk."""
        values, corrupt = self.block(rows, columns, progress)
        reduced = reduce(as_float(as_numbers(values, self.part)), steps)
        if corrupt is None:
            return reduced, np.zeros(reduced.shape, bool)
        return reduced, reduce_blocks(np.logical_or, corrupt, steps)

    def _readings(self, rows: range, columns: range, budget: int) -> tuple[_Reading, _Reading]:
        """Every cell if the budget allows. Otherwise the axis with more chunks is thinned out."""
        wanted = (rows, columns)
        readings = [_Reading(range(r.start, r.stop), r.step, 1) for r in wanted]
        thinned = [0, 0]
        allowed = max(_LEAST_CHUNKS, budget // self.values.chunk_cost)
        while True:
            chunks = [
                1 if axis is None else self.values.chunks_touched(axis, reading.indices)
                for axis, reading in zip(self._axes, readings, strict=True)
            ]
            cells = [len(reading.indices) for reading in readings]
            counts = chunks if math.prod(chunks) > allowed else cells
            if counts is cells and math.prod(cells) <= _PICTURE_CELLS:
                return readings[0], readings[1]
            side = int(counts[1] > counts[0])
            thinned[side] += 1 + thinned[side] // 8
            readings[side] = _sampled(wanted[side], thinned[side])


def _sampled(blocks: range, shared_by: int) -> _Reading:
    """The first index of every `shared_by`-th block."""
    return _Reading(blocks[::shared_by], 1, shared_by)


def _bands(down: _Reading, across: _Reading, axis: int) -> Iterator[tuple[range, range]]:
    """Whole blocks along `axis`, few enough that memory stays small."""
    cut, whole = (across, down) if axis else (down, across)
    length = max(1, _BAND_CELLS // (len(whole.indices) * cut.step)) * cut.step
    for start in range(0, len(cut.indices), length):
        band = cut.indices[start : start + length]
        yield (whole.indices, band) if axis else (band, whole.indices)


def _extreme(combine: np.ufunc) -> Reduce:
    return functools.partial(reduce_blocks, combine)


def _sampling_note(rows: range, columns: range, down: _Reading, across: _Reading) -> str:
    read = len(down.indices) * len(across.indices)
    visible = (rows.stop - rows.start) * (columns.stop - columns.start)
    return f"Sampled: {read:,} of {visible:,} values. Zoom in to see all" if read < visible else ""
