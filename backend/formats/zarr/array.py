"""Reading a Zarr array by chunk or by selection."""

import bisect
import itertools
import json
import math
import operator
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from runglass.backend.core import limits
from runglass.backend.core.budget import budget
from runglass.backend.core.errors import (
    DamagedError,
    RunglassError,
    UnsupportedError,
    cause_of,
)
from runglass.backend.data.array import ArrayData, ChunkIndex, ChunkResult
from runglass.backend.data.axis import Axis
from runglass.backend.data.indexing import Subscript, selected_ranges, spans
from runglass.backend.files import Stamps, Tree
from runglass.backend.files.tree import leads_outside
from runglass.backend.formats.zarr.chunk_files import METADATA_NAMES, ChunkFiles, FileIndex
from runglass.backend.formats.zarr.decode import fast_decoder
from runglass.backend.formats.zarr.metadata import ArrayMetadata, ZarrNode, parse_array, read_node
from runglass.backend.formats.zarr.shards import ShardReader
from runglass.backend.formats.zarr.stages import DECODE_ERRORS, short_name

#: A selection that touches more files than this is stamped from a list of those that exist.
_FILES_STAMPED_BY_NAME = 2**16


class _Decoder(Protocol):
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def fill_value(self) -> Any: ...
    def decode(self, data: bytes) -> NDArray[Any]: ...


class ZarrArray(ArrayData):
    """A read-only Zarr array. Values come in native byte order, and errors name the chunk."""

    def __init__(self, node: ZarrNode) -> None:
        self.node = node
        self.metadata = parse_array(node)
        self._decoder = _decoder_for(node, self.metadata)
        super().__init__(
            node.tree.location,
            self.metadata.shape,
            self._decoder.dtype,
            chunks=self.metadata.chunks,
            axes=[Axis(name or "") for name in self.metadata.dimension_names],
            attributes=node.attributes,
            fill_value=self._decoder.fill_value,
        )
        # In Zarr 2, xarray names the axes in an attribute and keeps `_FillValue` as the fill value.
        is_xarrays = node.zarr_format == 2 and "_ARRAY_DIMENSIONS" in node.attributes
        self.fill_marks_missing = is_xarrays and node.document.get("fill_value") is not None
        self._shards = ShardReader(node, self.metadata) if self.metadata.shards else None
        self._files = ChunkFiles(node.tree, self.metadata)
        #: The keys of chunk files that are known to exist, so that missing one is an error.
        self.listed_keys: Container[str] = ()

    def key(self, index: ChunkIndex) -> str:
        """The file that holds a chunk."""
        return self.metadata.key(self._file_index(index))

    def chunk(self, index: ChunkIndex) -> NDArray[Any] | None:
        """A chunk, not to be written to, or None if it is absent and so is all fill value.

        At the array's edge it is longer than the part that is in use. A chunk behind a broken
        link, or in a file named with the other separator, is not absent: it raises.
        """
        return self._decoded(index, self._stored(index))

    def read_chunks(self, indices: Sequence[ChunkIndex]) -> Iterator[ChunkResult]:
        chunk_bytes = math.prod(self.chunks) * self.dtype.itemsize
        at_once = max(1, budget.work_bytes // max(1, chunk_bytes))
        tree = self.node.tree
        for start in range(0, len(indices), at_once):
            for chunk in self._read_together(indices[start : start + at_once]):
                # A folder that has gone is no array with corrupt chunks.
                if isinstance(chunk, DamagedError) and not tree.is_dir():
                    raise chunk
                yield chunk

    def prefetch(self, indices: Iterable[ChunkIndex]) -> None:
        """As `Tree.prefetch`, for chunks. Those in shards are left until they are read."""
        if not self._shards:
            # Flags and counts are often zero throughout a chunk, which writers then leave out.
            self._files.prefetch(indices, may_be_sparse=self.dtype.kind in "biu")

    def sibling(self, name: str) -> "ZarrArray | None":
        group = self.node.tree.parent()
        if group is None or not name or "/" in name or leads_outside(name):
            return None
        node = read_node(group.child(name)) if group.is_dir(name) else None
        return ZarrArray(node) if node and node.is_array else None

    def stored_chunks(self) -> Iterator[ChunkIndex]:
        """The chunks that are not absent, found from the files: a sparse grid can be vast.

        An unreadable shard or folder gives only its first chunk, whose reading names the damage.
        """
        for place in self._files.present(self.node.tree.names()):
            if self._is_one_chunk(place):
                yield place
            elif (written := self._written_in_shard(place)) is not None:
                yield from written
            else:
                yield tuple(chunks.start for chunks in self._covered(place))

    def absent_chunks(self, names: Iterable[str] | None = None) -> int:
        """How many of the `chunk_count` chunks read as fill value. Damaged ones are not counted.

        It lists the array's files, unless their `names` are given, and reads each shard's index.
        """
        present = 0
        for place in self._files.present(self.node.tree.names() if names is None else names):
            covered = 1 if self._is_one_chunk(place) else math.prod(map(len, self._covered(place)))
            written = self._written_in_shard(place) if covered > 1 else None
            present += covered if written is None else len(written)
        return self.chunk_count - present

    def require_stated_separator(self, names: Iterable[str] | None = None) -> None:
        """Raise `DamagedError`, naming them, if chunk files are named with the other separator."""
        self._files.require_none_misplaced(self.node.tree.names() if names is None else names)

    def add_stamps(self, stamps: Stamps, selection: Subscript = ()) -> None:
        """Take the stamps of the metadata, and of the files that the selection touches.

        Raises `DamagedError` if the metadata on disk is not what the array was opened with.
        """
        tree = self.node.tree
        stamps.add(tree, *METADATA_NAMES)
        if _description(read_node(tree)) != _description(self.node):
            raise DamagedError(tree.location, "has changed since it was opened; open it again")
        ranges = selected_ranges(selection, self.shape, tree.label())
        if not all(ranges):
            return
        rising = [indices if indices.step > 0 else indices[::-1] for indices in ranges]
        axes = list(zip(rising, self.metadata.shards or self.chunks, strict=True))
        if math.prod(_count_touched(*axis) for axis in axes) <= _FILES_STAMPED_BY_NAME:
            numbers = ([span.chunk for span in spans(*axis)] for axis in axes)
            stamps.add(tree, *map(self.metadata.key, itertools.product(*numbers)))
            return

        def is_touched(name: str) -> bool:
            index = self.metadata.index(name)
            return index is not None and all(map(_touches, axes, index))

        stamps.add_matching(tree, is_touched)

    def _read_together(self, indices: Sequence[ChunkIndex]) -> Iterator[ChunkResult]:
        """Only the waiting is done side by side. Decoding is left to the caller's thread."""
        files = self.node.tree.side_by_side(self._stored_or_damage, indices)
        for index, data in zip(indices, files, strict=True):
            try:
                yield data if isinstance(data, DamagedError) else self._decoded(index, data)
            except DamagedError as error:
                yield error

    def _stored_or_damage(self, index: ChunkIndex) -> bytes | DamagedError | None:
        try:
            return self._stored(index)
        except DamagedError as error:
            return error

    def _stored(self, index: ChunkIndex) -> bytes | None:
        key = self.key(index)
        try:
            if self._shards:
                data = self._shards.read(key, index, if_missing=self._require_unlisted)
            elif (data := self.node.tree.read(key)) is None:
                self._require_unlisted(key)
        except DECODE_ERRORS as error:
            raise self._corrupt(index, error) from error
        if data is None:
            self._files.require_not_misplaced(self._file_index(index))
        return data

    def _require_unlisted(self, key: str) -> None:
        if key in self.listed_keys:
            raise DamagedError(self.node.tree.label(key), "was listed, but is not found now")

    def _decoded(self, index: ChunkIndex, data: bytes | None) -> NDArray[Any] | None:
        if data is None:
            return None
        try:
            return self._decoder.decode(data)
        except DECODE_ERRORS as error:
            raise self._corrupt(index, error) from error

    def _corrupt(self, index: ChunkIndex, error: Exception) -> DamagedError:
        cause = f"the chunk is corrupt ({cause_of(error)})"
        return DamagedError(self.node.tree.label(self.key(index)), cause)

    def _file_index(self, index: ChunkIndex) -> FileIndex:
        if self._shards:
            return tuple(map(operator.floordiv, index, self._shards.per_shard))
        return index

    def _is_one_chunk(self, place: FileIndex) -> bool:
        return self._shards is None and len(place) == len(self.shape)

    def _covered(self, place: FileIndex) -> list[range]:
        """Along each axis, the chunks that belong in a file or a folder."""
        covered = list(map(range, self.grid))
        for axis, number in enumerate(place):
            count = self._shards.per_shard[axis] if self._shards else 1
            covered[axis] = covered[axis][number * count : (number + 1) * count]
        return covered

    def _written_in_shard(self, place: FileIndex) -> list[ChunkIndex] | None:
        """None unless the place is a shard whose index can be read."""
        key = self.metadata.key(place)
        if self._shards is None or self.node.tree.size(key) is None:
            return None
        try:
            written = self._shards.written(key)
        except (ValueError, RunglassError):
            return None
        corner, grid = tuple(map(operator.mul, place, self._shards.per_shard)), self.grid
        indices = (tuple(map(operator.add, corner, within)) for within in written)
        return [index for index in indices if all(map(operator.lt, index, grid))]


def open_array(tree: Tree) -> ZarrArray:
    node = read_node(tree)
    if node is None or not node.is_array:
        raise DamagedError(tree.location, "is not a Zarr array (it has no array metadata)")
    return ZarrArray(node)


def _description(node: ZarrNode | None) -> str:
    """As text, in which NaN equals NaN."""
    return json.dumps([node.document, node.attributes], sort_keys=True) if node else ""


def _count_touched(indices: range, length: int) -> int:
    """How many pieces of `length` hold some of the rising `indices`."""
    return min(len(indices), indices[-1] // length - indices[0] // length + 1)


def _touches(axis: tuple[range, int], number: int) -> bool:
    """Whether the piece `number` holds some of an axis's rising indices, given pieces' length."""
    indices, length = axis
    first = bisect.bisect_left(indices, number * length)
    return first < len(indices) and indices[first] < (number + 1) * length


def _decoder_for(node: ZarrNode, metadata: ArrayMetadata) -> _Decoder:
    if decoder := fast_decoder(node, metadata):
        return decoder
    if _names_pickle([node.document.get(key) for key in ("codecs", "filters", "compressor")]):
        cause = "uses the pickle codec, which could run code, so is refused"
        raise UnsupportedError(node.tree.location, cause)
    limits.require_at_most(
        node.tree.location, "a chunk's least size", math.prod(metadata.chunks), limits.CHUNK_BYTES
    )
    from runglass.backend.formats.zarr.fallback import ZarrDecoder

    return ZarrDecoder(node, metadata)


def _names_pickle(value: Any) -> bool:
    """Codecs nest, as in a shard, so the whole description is searched."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return any(map(_names_pickle, value))
    return isinstance(value, str) and short_name(value.lower()) == "pickle"
