"""Reading a Zarr array by chunk or by selection."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runglass.backend import limits
from runglass.backend.arrays.decode import DECODE_ERRORS, fast_decoder
from runglass.backend.arrays.metadata import Node, parse_array, read_node
from runglass.backend.arrays.selection import Selection, selected_ranges, selected_shape, spans
from runglass.backend.arrays.shards import ShardReader
from runglass.backend.errors import DamagedError, RunglassError, cause_of
from runglass.backend.files import Tree
from runglass.backend.progress import Progress

ChunkIndex = tuple[int, ...]


class Array:
    """A read-only Zarr array. Values come in native byte order, and errors name the chunk."""

    dtype: np.dtype[Any]
    fill_value: Any

    def __init__(self, node: Node) -> None:
        self.node = node
        self.metadata = parse_array(node)
        self.shape = self.metadata.shape
        self.chunks = self.metadata.chunks
        self._decoder = fast_decoder(node, self.metadata)
        self._shards = ShardReader.for_array(node, self.metadata) if self.metadata.shards else None
        if self.metadata.shards and not self._shards:
            self._decoder = None
        if self._decoder:
            self.dtype = self._decoder.stored_type.newbyteorder("=")
            self.fill_value = self._decoder.fill_value
        else:
            self._open_fallback()
        chunk_bytes = math.prod(self.chunks) * self.dtype.itemsize
        limits.require_at_most(node.tree.path, "a chunk", chunk_bytes, limits.CHUNK_BYTES)

    @property
    def grid(self) -> tuple[int, ...]:
        """The number of chunks along each axis."""
        return tuple(-(-n // chunk) for n, chunk in zip(self.shape, self.chunks, strict=True))

    def key(self, index: ChunkIndex) -> str:
        """The file that holds a chunk."""
        shards = self.metadata.shards
        if shards:
            index = tuple(i * c // s for i, c, s in zip(index, self.chunks, shards, strict=True))
        return self.metadata.key(index)

    def chunk(self, index: ChunkIndex) -> NDArray[Any] | None:
        """A chunk, not to be written to, or None if it is not stored and so is all fill value.

        At the array's edge it may be longer than the part that is in use.
        """
        if not self._decoder:
            return self._chunk_from_zarr(index)
        try:
            key = self.key(index)
            data = self._shards.read(key, index) if self._shards else self.node.tree.read(key)
            return None if data is None else self._decoder.decode(data)
        except DECODE_ERRORS as error:
            raise self._corrupt(index, error) from error

    def read(
        self,
        selection: Selection = (),
        progress: Progress | None = None,
        chunk: Callable[[ChunkIndex], NDArray[Any] | None] | None = None,
    ) -> NDArray[Any]:
        """What numpy gives for the selection. `chunk` stands in for `self.chunk`, to cache."""
        where = self.node.tree.label()
        ranges = selected_ranges(selection, self.shape, where)
        limits.require_memory(where, math.prod(map(len, ranges)) * self.dtype.itemsize)
        result = np.empty([len(indices) for indices in ranges], self.dtype)
        if result.size:
            rising = [indices if indices.step > 0 else indices[::-1] for indices in ranges]
            falling = [axis for axis, indices in enumerate(ranges) if indices.step < 0]
            target = np.flip(result, falling) if falling else result
            self._fill(target, rising, chunk or self.chunk, progress or Progress())
        return result.reshape(selected_shape(selection, ranges))

    def _fill(
        self,
        result: NDArray[Any],
        ranges: list[range],
        chunk: Callable[[ChunkIndex], NDArray[Any] | None],
        progress: Progress,
    ) -> None:
        for parts in itertools.product(*map(spans, ranges, self.chunks)):
            progress.check()
            index, take, put = zip(*parts, strict=True) if parts else ((), (), ())
            values = chunk(index)
            result[put] = self.fill_value if values is None else values[take]

    def _open_fallback(self) -> None:
        from runglass.backend.arrays.fallback import open_with_zarr

        self._zarr = open_with_zarr(self.node, self.metadata)
        dtype = self._zarr.dtype
        self.dtype = dtype if dtype.isnative else dtype.newbyteorder("=")
        fill_value = self._zarr.fill_value
        self.fill_value = np.zeros((), self.dtype)[()] if fill_value is None else fill_value

    def _chunk_from_zarr(self, index: ChunkIndex) -> NDArray[Any] | None:
        tree = self.node.tree
        if tree.read_range(self.key(index), 0, 0) is None:
            return None
        block = tuple(slice(i * n, (i + 1) * n) for i, n in zip(index, self.chunks, strict=True))
        try:
            return np.asarray(self._zarr[block], self.dtype)
        except RunglassError:
            raise
        except Exception as error:  # each codec has errors of its own
            raise self._corrupt(index, error) from error

    def _corrupt(self, index: ChunkIndex, error: Exception) -> DamagedError:
        where = self.node.tree.label(self.key(index))
        return DamagedError(where, f"the chunk is corrupt ({cause_of(error)})")


def open_array(tree: Tree) -> Array:
    node = read_node(tree)
    if node is None or not node.is_array:
        raise DamagedError(tree.path, "is not a Zarr array (it has no array metadata)")
    return Array(node)
