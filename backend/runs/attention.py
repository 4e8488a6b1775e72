"""A run's attention: `[step, layer, head, query, key]`, read head by head without its padding."""

import hashlib
import itertools
import math
from collections.abc import Iterator
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from runglass.backend import limits
from runglass.backend.arrays import Array
from runglass.backend.budget import budget
from runglass.backend.cache import ByteCache
from runglass.backend.errors import DamagedError, LimitError, RequestError, UnsupportedError
from runglass.backend.parallel import map_in_threads
from runglass.backend.problems import Problems
from runglass.backend.progress import Progress
from runglass.backend.units import format_count

Matrix = NDArray[np.floating[Any]]
Summary = Literal["mean", "max"]
_Cache = ByteCache[tuple[int, ...], NDArray[Any]]

NOT_FINITE = "holds NaN or infinite values"
# A step's length is that of its longest head, and this many intact ones are asked.
_PROBES = 3
_BLOCK_CELLS = 2**17


class LayerSummary(NamedTuple):
    values: NDArray[np.float32]
    #: Corrupt heads, which `values` leaves out.
    left_out: tuple[int, ...]


class _Extent(NamedTuple):
    length: int
    causal: bool


class Attention:
    """Arrays with fewer than five axes lack the leading ones. Safe to use from several threads."""

    def __init__(self, array: Array, problems: Problems) -> None:
        self.array = array
        self.where = array.node.tree.label()
        _require_attention(array, self.where)
        shape = (1,) * (5 - len(array.shape)) + array.shape
        self.stored_steps, self.layers, self.heads, self.size = shape[:4]
        #: More than `stored_steps` where earlier steps are taken from the only stored one.
        self.steps = self.stored_steps
        self._problems = problems
        self._chunk_is_head = array.chunks == (1,) * (len(array.shape) - 2) + array.shape[-2:]
        self._extents: dict[int, _Extent] = {}
        # A head is quick to read again, so heads get only a share of the memory. A chunk of
        # many heads is not, so one always fits.
        self._heads: _Cache = ByteCache(budget.memory_bytes // 4)
        chunk_bytes = math.prod(array.chunks) * array.dtype.itemsize
        self._chunks: _Cache = ByteCache(max(budget.memory_bytes, chunk_bytes))

    def unfold(self, steps: int) -> None:
        """Take the one stored step as the last of `steps`, and the others as its corners."""
        self.steps = steps

    @property
    def causal(self) -> bool:
        return self.stored_steps > 0 and self._extent(0).causal

    def length(self, step: int) -> int:
        """The number of valid positions. The first call for a step reads a few heads."""
        self.require(step)
        stored = self._stored_step(step)
        return self._extent(stored).length - (self.steps - 1 - step if self._unfolded else 0)

    def head(self, step: int, layer: int, head: int, *, keep: bool = True) -> Matrix:
        """One head's weights, not to be written to, in the stored precision.

        A corrupt head raises `DamagedError`, and is listed as a problem. A pass over many heads
        should not `keep` them in the cache.
        """
        self.require(step, layer, head)
        length = self.length(step)
        return self.padded(self._stored_step(step), layer, head, keep=keep)[:length, :length]

    def padded(self, stored_step: int, layer: int, head: int, *, keep: bool = False) -> Matrix:
        """A head as it is stored."""
        key = (stored_step, layer, head)
        values = self._heads.get(key)
        if values is None:
            try:
                values = self._read(key[5 - len(self.array.shape) :])
            except DamagedError as error:
                self._problems.record(error)
                raise
            if keep:
                self._heads.put(key, values)
        return values

    def layer(
        self, step: int, layer: int, how: Summary, progress: Progress | None = None
    ) -> LayerSummary:
        """The mean or the maximum over a layer's heads. `progress` is only asked to cancel."""
        self.require(step, layer)
        combine = np.add if how == "mean" else np.maximum
        total = np.full((self.length(step),) * 2, 0 if how == "mean" else -np.inf, np.float32)
        left_out = []

        def read(head: int) -> NDArray[np.float32] | None:
            try:
                return as_float32(self.head(step, layer, head, keep=False))
            except DamagedError:
                return None

        for head, values in enumerate(map_in_threads(read, range(self.heads))):
            if progress:
                progress.check()
            if values is None:
                left_out.append(head)
            else:
                with np.errstate(invalid="ignore", over="ignore"):
                    combine(total, values, out=total)
        if len(left_out) == self.heads:
            raise DamagedError(self.where, f"no head of layer {layer} can be read")
        if how == "mean":
            total /= self.heads - len(left_out)
        return LayerSummary(total, tuple(left_out))

    def note_fault(self, step: int, layer: int, head: int, cause: str) -> None:
        """List something that is wrong with a head's values."""
        head_name = f"head {layer}.{head} of step {self._stored_step(step)}"
        self._problems.add(self.where, f"{head_name} {cause}")

    def all_heads(self) -> Iterator[tuple[int, int]]:
        """Each layer and head, in order."""
        return itertools.product(range(self.layers), range(self.heads))

    def stamp(self, step: int) -> str:
        """Text that changes when any file of the step does, for cache keys."""
        tree, digest = self.array.node.tree, hashlib.sha256()
        missing_axes = 5 - len(self.array.shape)
        grid = [range(count) for count in self.array.grid]
        if not missing_axes:
            chunk = self._stored_step(step) // self.array.chunks[0]
            grid[0] = range(chunk, chunk + 1)
        for index in itertools.product(*grid):
            digest.update(f"{tree.stamp(self.array.key(index))},".encode())
        shape = f"{self.array.shape}:{step}:{self.length(step)}"
        return f"{self.where}:{self.array.dtype}:{shape}:{digest.hexdigest()}"

    def require(self, step: int, layer: int = 0, head: int = 0) -> None:
        """Raise `RequestError` for a step, layer or head that does not exist."""
        asked = (
            ("step", step, self.steps),
            ("layer", layer, self.layers),
            ("head", head, self.heads),
        )
        for noun, index, count in asked:
            if not 0 <= index < count:
                known = f"{format_count(count, noun)}, counted from 0"
                raise RequestError(self.where, f"there is no {noun} {index}: the run has {known}")

    def forget(self) -> None:
        """Free the cached heads."""
        self._heads.clear()
        self._chunks.clear()

    @property
    def _unfolded(self) -> bool:
        return self.steps != self.stored_steps

    def _stored_step(self, step: int) -> int:
        return 0 if self._unfolded else step

    def _read(self, index: tuple[int, ...]) -> Matrix:
        if not self._chunk_is_head:
            values = self.array.read(index, chunk=self._shared_chunk)
        elif (chunk := self.array.chunk((*index, 0, 0))) is not None:
            values = chunk.reshape(self.size, self.size)
        else:
            values = np.full((self.size, self.size), self.array.fill_value, self.array.dtype)
        return values if values.dtype.kind == "f" else values.astype(np.float32)

    def _shared_chunk(self, index: tuple[int, ...]) -> NDArray[Any] | None:
        """A chunk that holds several heads is decoded once for all of them."""
        if math.prod(self.array.chunks[:-2]) == 1:
            return self.array.chunk(index)
        values = self._chunks.get(index)
        if values is None and (values := self.array.chunk(index)) is not None:
            self._chunks.put(index, values)
        return values

    def _extent(self, stored_step: int) -> _Extent:
        if stored_step not in self._extents:
            self._extents[stored_step] = self._probe(stored_step) or self._infer(stored_step)
        return self._extents[stored_step]

    def _infer(self, stored_step: int) -> _Extent:
        """A step that tells nothing is one longer than the step before it."""
        self._problems.add(self.where, f"step {stored_step} has no readable head with weights")
        for offset in (1, -1, 2, -2):
            other = stored_step + offset
            if 0 <= other < self.stored_steps and (extent := self._probe(other)):
                return extent._replace(length=min(max(extent.length - offset, 1), self.size))
        return _Extent(self.size, causal=False)

    def _probe(self, stored_step: int) -> _Extent | None:
        """Zeroed and corrupt heads tell nothing, and those with NaN are a last resort."""
        clean: list[_Extent] = []
        doubtful: list[_Extent] = []
        for layer, head in self._probing_order():
            try:
                values = self.padded(stored_step, layer, head)
            except DamagedError:
                continue
            extent, finite = _measure(values)
            if extent.length:
                (clean if finite else doubtful).append(extent)
            if len(clean) == _PROBES or len(doubtful) == 10 * _PROBES:
                break
        found = clean or doubtful
        if not found:
            return None
        return _Extent(max(e.length for e in found), all(e.causal for e in found))

    def _probing_order(self) -> Iterator[tuple[int, int]]:
        """The first and the last head, the middle one, and then the rest."""
        count = self.layers * self.heads
        spread = list(dict.fromkeys([0, count - 1, count // 2]))
        rest = (number for number in range(count) if number not in spread)
        return (divmod(number, self.heads) for number in itertools.chain(spread, rest))


def as_float32(values: Matrix) -> NDArray[np.float32]:
    """A table converts float16 several times faster than numpy does."""
    if values.dtype != np.float16:
        with np.errstate(over="ignore"):
            return values.astype(np.float32, copy=False)
    # In blocks, since numpy first widens all the indices to eight bytes.
    converted, bits = np.empty(values.shape, np.float32), values.view(np.uint16)
    rows = max(1, _BLOCK_CELLS * len(values) // max(1, values.size))
    for start in range(0, len(values), rows):
        block = slice(start, start + rows)
        _float16_table().take(bits[block], out=converted[block], mode="wrap")
    return converted


@cache
def _float16_table() -> NDArray[np.float32]:
    with np.errstate(invalid="ignore"):
        return np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)


def _measure(padded: Matrix) -> tuple[_Extent, bool]:
    """A head's extent, and whether all its values are finite."""
    values = as_float32(padded)
    finite = np.isfinite(values)
    used = (values != 0) & finite
    rows = np.flatnonzero(used.any(axis=1))
    length = int(rows[-1]) + 1 if rows.size else 0
    return _Extent(length, not np.triu(used[:length], 1).any()), bool(finite.all())


def _require_attention(array: Array, where: str) -> None:
    shape = array.shape
    if not 2 <= len(shape) <= 5 or shape[-1] != shape[-2] or 0 in shape[-4:]:
        cause = f"has the shape {shape}, where attention is [step, layer, head, query, key]"
        raise UnsupportedError(where, f"{cause} with as many keys as queries")
    if array.dtype.kind not in "fiub" and array.dtype.name != "bfloat16":
        raise UnsupportedError(where, f"holds {array.dtype}, where attention is real numbers")
    limits.require_at_most(where, "a head", shape[-1] ** 2 * 4, limits.CHUNK_BYTES)
    if math.prod(shape[-4:-2]) > limits.RUN_HEADS:
        raise LimitError(where, f"has over {limits.RUN_HEADS:,} heads")
    if math.prod(shape[:-4]) > limits.RUN_STEPS:
        raise LimitError(where, f"has over {limits.RUN_STEPS:,} steps")
