"""The layout of one merged array: its metadata, and the source rows that each shard holds."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from runglass.backend.core import limits
from runglass.backend.merge.group_survey import GroupSurvey, ListedKeys

#: The first source's chunk length is tiny if another's is over this many times as long.
_TINY = 4
_LITTLE_ENDIAN = {"name": "bytes", "configuration": {"endian": "little"}}
_BYTE_CODECS = ("blosc", "zstd", "gzip", "crc32c")


class SourceRows(NamedTuple):
    """The rows `start:stop` of the array in one source group."""

    group: str
    start: int
    stop: int
    #: What offsets gain.
    base: int
    listed_keys: ListedKeys


class Shard(NamedTuple):
    array: str
    number: int
    #: Decoded.
    size: int
    pieces: tuple[SourceRows, ...]


@dataclass(frozen=True)
class MergedArray:
    name: str
    sources: list[GroupSurvey]
    chunks_per_shard: int

    @cached_property
    def _form(self) -> dict[str, Any]:
        form: dict[str, Any] = json.loads(self.sources[0].arrays[self.name].form)
        return form

    @property
    def is_offsets(self) -> bool:
        return self.sources[0].arrays[self.name].last_offset is not None

    @cached_property
    def last_offset(self) -> int:
        return sum(group.arrays[self.name].last_offset or 0 for group in self.sources)

    @property
    def source_type(self) -> Any:
        return self._form["dtype"]

    @property
    def widened(self) -> bool:
        return self.is_offsets and self.last_offset > np.iinfo(self.source_type).max

    @cached_property
    def length(self) -> int:
        total = sum(group.arrays[self.name].length for group in self.sources)
        return total - (len(self.sources) - 1) * self.is_offsets

    @cached_property
    def row_bytes(self) -> int:
        item_bytes = 8 if self.widened else self.sources[0].arrays[self.name].item_bytes
        return item_bytes * int(math.prod(self._form["trailing shape"]))

    @cached_property
    def stored_bytes(self) -> int:
        return sum(group.arrays[self.name].stored_bytes for group in self.sources)

    @cached_property
    def chunk_length(self) -> int:
        if self.is_offsets:
            return self.length
        # Writers cut the chunk length down to a small group's number of rows.
        lengths = [group.arrays[self.name].chunk_length for group in self.sources]
        length = max(lengths) if lengths[0] * _TINY < max(lengths) else lengths[0]
        # Whole trailing axes can make a chunk far larger than it was in the sources.
        return max(1, min(length, self.length, limits.CHUNK_BYTES // max(1, self.row_bytes)))

    @cached_property
    def shard_length(self) -> int:
        chunks = max(1, -(-self.length // self.chunk_length))
        return self.chunk_length * min(self.chunks_per_shard, chunks)

    @property
    def shard_count(self) -> int:
        return -(-self.length // self.shard_length) if self.row_bytes else 0

    def shards(self) -> Iterator[Shard]:
        number, rows, held = 0, 0, []
        for piece in self._pieces() if self.row_bytes else ():
            while piece.start < piece.stop:
                stop = min(piece.stop, piece.start + self.shard_length - rows)
                held.append(piece._replace(stop=stop))
                rows += stop - piece.start
                piece = piece._replace(start=stop)
                if rows == self.shard_length:
                    yield Shard(self.name, number, rows * self.row_bytes, tuple(held))
                    number, rows, held = number + 1, 0, []
        if held:
            yield Shard(self.name, number, rows * self.row_bytes, tuple(held))

    def document(self) -> dict[str, Any]:
        """Its `zarr.json`."""
        form = self._form
        trailing = [max(1, length) for length in form["trailing shape"]]
        sharding = {
            "chunk_shape": [self.chunk_length, *trailing],
            "codecs": _for_int64(form["codecs"]) if self.widened else form["codecs"],
            "index_codecs": [_LITTLE_ENDIAN, {"name": "crc32c"}],
            "index_location": "end",
        }
        grid = {"chunk_shape": [self.shard_length, *trailing]}
        names = form["dimension names"]
        return {
            "shape": [self.length, *form["trailing shape"]],
            "data_type": "int64" if self.widened else form["dtype"],
            "chunk_grid": {"name": "regular", "configuration": grid},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
            "fill_value": form["fill value"],
            "codecs": [{"name": "sharding_indexed", "configuration": sharding}],
            "attributes": form["attributes"],
            **({} if names is None else {"dimension_names": names}),
            "zarr_format": 3,
            "node_type": "array",
            "storage_transformers": [],
        }

    def codecs_lost(self) -> list[str]:
        """Those that widening has to leave out, since they may be set up for the narrow type."""
        names = [codec["name"] for codec in self._form["codecs"]] if self.widened else []
        return [name for name in names if name not in ("bytes", *_BYTE_CODECS)]

    def _pieces(self) -> Iterator[SourceRows]:
        base = 0
        for index, group in enumerate(self.sources):
            array = group.arrays[self.name]
            start = int(self.is_offsets and index > 0)
            yield SourceRows(group.path, start, array.length, base, array.listed_keys)
            base += array.last_offset or 0


def _for_int64(codecs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    widened: list[dict[str, Any]] = [_LITTLE_ENDIAN]
    for codec in codecs:
        if codec["name"] == "blosc":
            settings = codec.get("configuration", {}) | {"typesize": 8}
            widened.append(codec | {"configuration": settings})
        elif codec["name"] in _BYTE_CODECS:
            widened.append(codec)
    return widened
