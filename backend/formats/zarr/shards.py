"""Finding one chunk's bytes within a shard, without reading the rest."""

import math
import zipfile
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from runglass.backend.core import limits
from runglass.backend.core.cache import ByteCache
from runglass.backend.files import ZipTree
from runglass.backend.formats.zarr.metadata import ArrayMetadata, ZarrNode
from runglass.backend.formats.zarr.stages import CHECKSUM_BYTES, strip_crc32c

_ABSENT = 2**64 - 1
#: In a zip, a shard up to this size is read whole, which checks the zip's checksum too.
_SMALL_BYTES = 4 * limits.MIB


class _Shard(NamedTuple):
    #: The offset and the length of each chunk.
    places: NDArray[np.uint64]
    #: The whole file, where parts of it are costly to reach.
    content: bytes | None

    @property
    def nbytes(self) -> int:
        return self.places.nbytes + len(self.content or b"") + 512


class ShardReader:
    """Its methods raise ValueError for a corrupt shard."""

    # One for all arrays: a view or a merge may have thousands open.
    _recent: ByteCache[tuple[str, str, str], _Shard] = ByteCache(32 * limits.MIB)

    def __init__(self, node: ZarrNode, metadata: ArrayMetadata) -> None:
        self._tree = node.tree
        shards = metadata.shards or metadata.chunks
        self.per_shard = tuple(s // c for s, c in zip(shards, metadata.chunks, strict=True))
        sharding = node.document["codecs"][0]["configuration"]
        self._has_checksum = len(sharding["index_codecs"]) == 2
        self._index_bytes = 16 * math.prod(self.per_shard) + CHECKSUM_BYTES * self._has_checksum
        self._index_start = 0 if sharding.get("index_location") == "start" else -self._index_bytes
        self._name = (
            f"{node.tree.location} {self.per_shard} {self._index_start} {self._index_bytes}"
        )
        self._last: tuple[tuple[str, str, str], _Shard] | None = None

    def read(
        self, key: str, chunk: tuple[int, ...], if_missing: Callable[[str], None]
    ) -> bytes | None:
        """None for a chunk that was never written. `if_missing` gets an absent shard's key."""
        shard = self._shard(key)
        if shard is None:
            if_missing(key)
            return None
        within = tuple(i % count for i, count in zip(chunk, self.per_shard, strict=True))
        offset, length = shard.places[within].tolist()
        if offset == length == _ABSENT:
            return None
        data = self._part(key, shard.content, offset, length)
        if data is None or len(data) != length:
            raise ValueError("the shard's index points outside it")
        return data

    def written(self, key: str) -> list[list[int]]:
        """The chunks that a shard holds, counted from its corner."""
        shard = self._shard(key)
        return [] if shard is None else np.argwhere((shard.places != _ABSENT).any(-1)).tolist()

    def _shard(self, key: str) -> _Shard | None:
        version = (self._name, key, self._tree.stamp(key))
        last = self._last
        if last and last[0] == version:
            return last[1]
        shard = self._recent.get(version) or self._load(key)
        if shard:
            self._recent.put(version, shard)
            self._last = (version, shard) if shard.nbytes > self._recent.max_bytes else None
        return shard

    def _load(self, key: str) -> _Shard | None:
        content = self._tree.read(key) if self._is_read_whole(key) else None
        data = self._part(key, content, self._index_start, self._index_bytes)
        if data is None:
            return None
        if len(data) != self._index_bytes:
            raise ValueError("the shard is cut off")
        data = strip_crc32c(data) if self._has_checksum else data
        return _Shard(np.frombuffer(data, "<u8").reshape(*self.per_shard, 2), content)

    def _part(self, key: str, content: bytes | None, start: int, length: int) -> bytes | None:
        if content is None:
            return self._tree.read_range(key, start, length)
        return content[start:] if start < 0 else content[start : start + length]

    def _is_read_whole(self, key: str) -> bool:
        """A deflated member would be inflated from its start for each of its chunks."""
        tree = self._tree
        if not isinstance(tree, ZipTree) or tree.size(key) is None:
            return False
        member = tree.archive.members[
            (tree.location / key).relative_to(tree.archive.location).as_posix()
        ]
        deflated = member.compress_type != zipfile.ZIP_STORED
        return member.file_size <= (limits.WHOLE_FILE_BYTES if deflated else _SMALL_BYTES)
