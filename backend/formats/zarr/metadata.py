"""Zarr metadata, read without zarr-python: its import is slow, and it trusts what it reads."""

import functools
from dataclasses import dataclass, replace
from typing import Any

from runglass.backend.core import limits
from runglass.backend.core.errors import DamagedError, LimitError, UnsupportedError
from runglass.backend.files import Tree

#: A codec's name and its configuration.
Codec = tuple[str, dict[str, Any]]
_PLAIN_INDEX = ("bytes", {"endian": "little"})


@dataclass(frozen=True)
class ZarrNode:
    """A group or an array. Consolidated metadata is never used, since it goes stale."""

    tree: Tree
    zarr_format: int
    is_array: bool
    attributes: dict[str, Any]
    document: dict[str, Any]


@dataclass(frozen=True)
class ArrayMetadata:
    """What both versions of the format say about an array, in one form."""

    shape: tuple[int, ...]
    #: The unit of decoding: in a sharded array, the inner chunk.
    chunks: tuple[int, ...]
    shards: tuple[int, ...] | None
    data_type: Any
    dimension_names: tuple[str | None, ...]
    #: In the order of encoding. In a sharded array, those of the inner chunks.
    codecs: tuple[Codec, ...]
    key_prefix: str
    key_separator: str

    @functools.cached_property
    def file_grid(self) -> tuple[int, ...]:
        """How many chunk files, or shards, lie along each axis."""
        steps = self.shards or self.chunks
        return tuple(-(-length // step) for length, step in zip(self.shape, steps, strict=True))

    def key(self, index: tuple[int, ...]) -> str:
        """The file that holds a chunk, or a shard."""
        parts = [self.key_prefix, *map(str, index)] if self.key_prefix else list(map(str, index))
        return self.key_separator.join(parts) or "0"

    def index(self, key: str) -> tuple[int, ...] | None:
        """The reverse of `key`. None for any other file."""
        parts = key.split(self.key_separator)[-len(self.shape) :] if self.shape else []
        if len(parts) != len(self.shape) or not all(part.isdecimal() for part in parts):
            return None
        index = tuple(int(part[:40]) for part in parts)
        return index if self.key(index) == key else None

    def with_other_separator(self) -> "ArrayMetadata":
        """As a writer would have it that uses `/` where this says `.`, or the reverse."""
        return replace(self, key_separator="." if self.key_separator == "/" else "/")

    @property
    def type_name(self) -> str:
        """The data type as the metadata names it."""
        named = self.data_type
        return str(named.get("name") if isinstance(named, dict) else named)[:80]


def read_node(tree: Tree) -> ZarrNode | None:
    """None for a folder without Zarr metadata."""
    if (document := _read_object(tree, "zarr.json")) is not None:
        attributes = document.get("attributes") or {}
        if document.get("node_type") not in ("array", "group") or not isinstance(attributes, dict):
            raise DamagedError(tree.label("zarr.json"), "describes neither an array nor a group")
        return ZarrNode(tree, 3, document["node_type"] == "array", attributes, document)
    for name in (".zarray", ".zgroup"):
        if (document := _read_object(tree, name)) is not None:
            return ZarrNode(
                tree, 2, name == ".zarray", _read_object(tree, ".zattrs") or {}, document
            )
    return None


def parse_array(node: ZarrNode) -> ArrayMetadata:
    where = node.tree.location
    try:
        metadata = _parse_v3(node) if node.zarr_format == 3 else _parse_v2(node)
    except KeyError as error:
        raise DamagedError(where, f"the metadata lacks {error}") from error
    except (AttributeError, TypeError, ValueError) as error:
        raise DamagedError(where, f"the metadata is not valid ({error})") from error
    if len(metadata.shape) > limits.DIMENSIONS:
        raise LimitError(where, f"has over {limits.DIMENSIONS} dimensions")
    return metadata


def parse_codecs(documents: list[Any]) -> tuple[Codec, ...]:
    named: list[Any] = [{"name": item} if isinstance(item, str) else item for item in documents]
    return tuple((str(item["name"]), dict(item.get("configuration") or {})) for item in named)


def _read_object(tree: Tree, name: str) -> dict[str, Any] | None:
    document = tree.read_json(name)
    if document is None or isinstance(document, dict):
        return document
    raise DamagedError(tree.label(name), "does not hold a JSON object")


def _parse_v2(node: ZarrNode) -> ArrayMetadata:
    document = node.document
    shape = _lengths(document["shape"], least=0)
    stages = [*(document.get("filters") or []), document.get("compressor")]
    return ArrayMetadata(
        shape=shape,
        chunks=_chunk_shape(document["chunks"], shape),
        shards=None,
        data_type=document["dtype"],
        dimension_names=_names(node.attributes.get("_ARRAY_DIMENSIONS"), len(shape)),
        codecs=tuple((str(stage["id"]), dict(stage)) for stage in stages if stage),
        key_prefix="",
        key_separator=_separator(document.get("dimension_separator") or "."),
    )


def _parse_v3(node: ZarrNode) -> ArrayMetadata:
    document = node.document
    shape = _lengths(document["shape"], least=0)
    (grid, layout), (encoding, keys) = parse_codecs(
        [document["chunk_grid"], document["chunk_key_encoding"]]
    )
    if grid != "regular" or encoding not in ("default", "v2"):
        cause = f"the chunk grid {grid} with the key encoding {encoding} is not supported"
        raise UnsupportedError(node.tree.location, cause)
    chunks, shards = _chunk_shape(layout["chunk_shape"], shape), None
    codecs = parse_codecs(document["codecs"])
    if _is_plainly_sharded(codecs):
        sharding = codecs[0][1]
        chunks, shards = _chunk_shape(sharding["chunk_shape"], shape), chunks
        codecs = parse_codecs(sharding["codecs"])
        if any(shard % chunk for shard, chunk in zip(shards, chunks, strict=True)):
            raise ValueError("shards do not hold whole chunks")
    return ArrayMetadata(
        shape=shape,
        chunks=chunks,
        shards=shards,
        data_type=document["data_type"],
        dimension_names=_names(document.get("dimension_names"), len(shape)),
        codecs=codecs,
        key_prefix="c" if encoding == "default" else "",
        key_separator=_separator(keys.get("separator", "/" if encoding == "default" else ".")),
    )


def _is_plainly_sharded(codecs: tuple[Codec, ...]) -> bool:
    """In any other form, a shard is decoded whole, as if it were a chunk."""
    if [name for name, _ in codecs] != ["sharding_indexed"]:
        return False
    index_codecs = parse_codecs(codecs[0][1]["index_codecs"])
    return index_codecs in ((_PLAIN_INDEX,), (_PLAIN_INDEX, ("crc32c", {})))


def _lengths(values: Any, least: int) -> tuple[int, ...]:
    if not isinstance(values, list) or not all(
        type(value) is int and least <= value < 2**63 for value in values
    ):
        raise ValueError(f"{str(values)[:80]} is no shape")
    return tuple(values)


def _chunk_shape(values: Any, shape: tuple[int, ...]) -> tuple[int, ...]:
    # Writers give an empty array chunks of length 0.
    chunks = _lengths(values, least=0 if 0 in shape else 1)
    if len(chunks) != len(shape):
        raise ValueError("chunks and shape differ in their number of dimensions")
    return tuple(max(1, length) for length in chunks)


def _names(values: Any, count: int) -> tuple[str | None, ...]:
    if not isinstance(values, list) or len(values) != count:
        return (None,) * count
    return tuple(value if isinstance(value, str) else None for value in values)


def _separator(value: Any) -> str:
    if value not in (".", "/"):
        raise ValueError(f"{value!r} is no key separator")
    return str(value)
