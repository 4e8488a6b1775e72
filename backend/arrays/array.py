"""Reading a Zarr array by chunk or by selection."""

import itertools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from runglass.backend import limits
from runglass.backend.arrays.decode import fast_decoder
from runglass.backend.arrays.metadata import ArrayMetadata, Node, parse_array, read_node
from runglass.backend.arrays.selection import Selection, selected_ranges, selected_shape, spans
from runglass.backend.arrays.shards import ShardReader
from runglass.backend.arrays.stages import DECODE_ERRORS, short_name
from runglass.backend.errors import (
    DamagedError,
    LimitError,
    RunglassError,
    UnsupportedError,
    cause_of,
)
from runglass.backend.files import Tree
from runglass.backend.progress import Progress

ChunkIndex = tuple[int, ...]


class _Decoder(Protocol):
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def fill_value(self) -> Any: ...
    def decode(self, data: bytes) -> NDArray[Any]: ...


class Array:
    """A read-only Zarr array. Values come in native byte order, and errors name the chunk."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self.metadata = parse_array(node)
        self.shape = self.metadata.shape
        self.chunks = self.metadata.chunks
        self._decoder = _decoder_for(node, self.metadata)
        self._shards = ShardReader(node, self.metadata) if self.metadata.shards else None
        self.dtype = self._decoder.dtype
        self.fill_value = self._decoder.fill_value
        chunk_bytes = math.prod(self.chunks) * self.dtype.itemsize
        limits.require_at_most(node.tree.path, "a chunk", chunk_bytes, limits.CHUNK_BYTES)

    @property
    def grid(self) -> tuple[int, ...]:
        """The number of chunks along each axis."""
        return tuple(-(-n // chunk) for n, chunk in zip(self.shape, self.chunks, strict=True))

    def key(self, index: ChunkIndex) -> str:
        """The file that holds a chunk."""
        if self._shards:
            index = tuple(map(operator.floordiv, index, self._shards.per_shard))
        return self.metadata.key(index)

    def chunk(self, index: ChunkIndex) -> NDArray[Any] | None:
        """A chunk, not to be written to, or None if it is not stored and so is all fill value.

        At the array's edge it is longer than the part that is in use.
        """
        key = self.key(index)
        try:
            data = self._shards.read(key, index) if self._shards else self.node.tree.read(key)
            return None if data is None else self._decoder.decode(data)
        except DECODE_ERRORS as error:
            cause = f"the chunk is corrupt ({cause_of(error)})"
            raise DamagedError(self.node.tree.label(key), cause) from error

    def stored_chunks(self) -> Iterator[ChunkIndex]:
        """The chunks that were written, found from the files: a sparse grid can be vast."""
        grid = self.grid
        for name, _ in self.node.tree.walk():
            place = self.metadata.index(name)
            if place is not None:
                inside = self._chunks_of_shard(self._shards, place) if self._shards else [place]
                yield from (index for index in inside if all(map(operator.lt, index, grid)))

    def read(
        self,
        selection: Selection = (),
        progress: Progress | None = None,
        chunk: Callable[[ChunkIndex], NDArray[Any] | None] | None = None,
    ) -> NDArray[Any]:
        """What numpy gives for the selection. `chunk` stands in for `self.chunk`, to cache."""
        where = self.node.tree.label()
        ranges = selected_ranges(selection, self.shape, where)
        result = _allocate([len(indices) for indices in ranges], self.dtype, where)
        if result.size:
            rising = [indices if indices.step > 0 else indices[::-1] for indices in ranges]
            falling = [axis for axis, indices in enumerate(ranges) if indices.step < 0]
            target = np.flip(result, tuple(falling)) if falling else result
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

    def _chunks_of_shard(self, shards: ShardReader, place: ChunkIndex) -> list[ChunkIndex]:
        corner = tuple(map(operator.mul, place, shards.per_shard))
        try:
            written = shards.written(self.metadata.key(place))
        except (ValueError, RunglassError):
            return [corner]  # reading it will name the damage
        return [tuple(map(operator.add, corner, within)) for within in written]


def open_array(tree: Tree) -> Array:
    node = read_node(tree)
    if node is None or not node.is_array:
        raise DamagedError(tree.path, "is not a Zarr array (it has no array metadata)")
    return Array(node)


def _allocate(shape: list[int], dtype: np.dtype[Any], where: str) -> NDArray[Any]:
    limits.require_memory(where, math.prod(shape) * dtype.itemsize)
    try:
        return np.empty(shape, dtype)
    except (MemoryError, ValueError) as error:
        raise LimitError(where, "the selection is too large to hold in memory") from error


def _decoder_for(node: Node, metadata: ArrayMetadata) -> _Decoder:
    if decoder := fast_decoder(node, metadata):
        return decoder
    if _names_pickle([node.document.get(key) for key in ("codecs", "filters", "compressor")]):
        cause = "uses the pickle codec, which could run code, so is refused"
        raise UnsupportedError(node.tree.path, cause)
    limits.require_at_most(
        node.tree.path, "a chunk's least size", math.prod(metadata.chunks), limits.CHUNK_BYTES
    )
    from runglass.backend.arrays.fallback import ZarrDecoder

    return ZarrDecoder(node, metadata)


def _names_pickle(value: Any) -> bool:
    """Codecs nest, as in a shard, so the whole description is searched."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return any(map(_names_pickle, value))
    return isinstance(value, str) and short_name(value.lower()) == "pickle"
