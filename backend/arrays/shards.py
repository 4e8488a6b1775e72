"""Finding one chunk's bytes within a shard, without reading the rest."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runglass.backend import limits
from runglass.backend.arrays.decode import strip_crc32c
from runglass.backend.arrays.metadata import ArrayMetadata, Node, parse_codecs
from runglass.backend.cache import ByteCache

_ABSENT = 2**64 - 1
_PLAIN_INDEX = ("bytes", {"endian": "little"})


class ShardReader:
    def __init__(self, node: Node, metadata: ArrayMetadata, sharding: dict[str, Any]) -> None:
        self._tree = node.tree
        shards = metadata.shards or metadata.chunks
        self._per_shard = tuple(s // c for s, c in zip(shards, metadata.chunks, strict=True))
        self._has_checksum = len(sharding["index_codecs"]) == 2
        self._index_bytes = 16 * math.prod(self._per_shard) + 4 * self._has_checksum
        self._index_start = 0 if sharding.get("index_location") == "start" else -self._index_bytes
        self._indexes: ByteCache[tuple[str, str], NDArray[np.uint64]] = ByteCache(4 * limits.MIB)

    @classmethod
    def for_array(cls, node: Node, metadata: ArrayMetadata) -> "ShardReader | None":
        """None for an index in a form that only zarr-python reads."""
        sharding = node.document["codecs"][0]["configuration"]
        try:
            index_codecs = parse_codecs(sharding["index_codecs"])
        except (KeyError, TypeError, ValueError):
            return None
        usual = index_codecs in ((_PLAIN_INDEX,), (_PLAIN_INDEX, ("crc32c", {})))
        return cls(node, metadata, sharding) if usual else None

    def read(self, key: str, chunk: tuple[int, ...]) -> bytes | None:
        """None for a chunk that was never written. Raises ValueError for a corrupt shard."""
        index = self._index(key)
        if index is None:
            return None
        within = tuple(i % count for i, count in zip(chunk, self._per_shard, strict=True))
        offset, length = index[within].tolist()
        if offset == length == _ABSENT:
            return None
        data = self._tree.read_range(key, offset, length)
        if data is None or len(data) != length:
            raise ValueError("the shard's index points outside it")
        return data

    def _index(self, key: str) -> NDArray[np.uint64] | None:
        version = (key, self._tree.stamp(key))
        index = self._indexes.get(version)
        if index is None:
            data = self._tree.read_range(key, self._index_start, self._index_bytes)
            if data is None:
                return None
            if len(data) != self._index_bytes:
                raise ValueError("the shard is cut off")
            data = strip_crc32c(data) if self._has_checksum else data
            index = np.frombuffer(data, "<u8").reshape(*self._per_shard, 2)
            self._indexes.put(version, index)
        return index
