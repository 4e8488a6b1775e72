"""zarr-python, for the types and codecs that the fast route lacks. Imported only when needed."""

import warnings
from collections.abc import AsyncIterator, Iterable
from typing import Any

import zarr
from zarr.abc.store import ByteRequest, OffsetByteRequest, RangeByteRequest, Store
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.errors import ZarrUserWarning

from runglass.backend import limits
from runglass.backend.arrays.metadata import ArrayMetadata, Node
from runglass.backend.errors import RunglassError, UnsupportedError, cause_of
from runglass.backend.files import Tree

# Advice for writers, about codecs that are not in the specification. We only read.
warnings.filterwarnings("ignore", "Numcodecs codecs are not in the Zarr", ZarrUserWarning)


def open_with_zarr(node: Node, metadata: ArrayMetadata) -> "zarr.Array[Any]":
    where = node.tree.label()
    if _names_pickle([node.document.get(key) for key in ("codecs", "filters", "compressor")]):
        raise UnsupportedError(where, "uses the pickle codec, which could run code, so is refused")
    try:
        store = TreeStore(node.tree)
        return zarr.open_array(store, mode="r", zarr_format=3 if node.zarr_format == 3 else 2)
    except RunglassError:
        raise
    except Exception as error:  # zarr-python has no error family of its own
        codecs = ", ".join(name for name, _ in metadata.codecs) or "none"
        cause = f"cannot be decoded (dtype {metadata.data_type}; codecs {codecs})"
        raise UnsupportedError(where, f"{cause}: {cause_of(error)}") from error


def _names_pickle(value: Any) -> bool:
    """Codecs nest, as in a shard, so the whole description is searched."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return any(map(_names_pickle, value))
    return isinstance(value, str) and "pickle" in value.lower()


class TreeStore(Store):
    """A `Tree` as zarr-python's read-only store, so that our limits hold there too."""

    supports_writes = False
    supports_deletes = False
    supports_listing = False

    def __init__(self, tree: Tree) -> None:
        super().__init__(read_only=True)
        self._tree = tree

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TreeStore) and other._tree is self._tree

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        if byte_range is None:
            data = self._tree.read(key)
        elif isinstance(byte_range, RangeByteRequest):
            data = self._tree.read_range(key, byte_range.start, byte_range.end - byte_range.start)
        elif isinstance(byte_range, OffsetByteRequest):
            data = self._tree.read_range(key, byte_range.offset, limits.WHOLE_FILE_BYTES + 1)
        else:
            data = self._tree.read_range(key, -byte_range.suffix, byte_range.suffix)
        return None if data is None else prototype.buffer.from_bytes(data)

    async def get_partial_values(
        self, prototype: BufferPrototype, key_ranges: Iterable[tuple[str, ByteRequest | None]]
    ) -> list[Buffer | None]:
        return [await self.get(key, prototype, byte_range) for key, byte_range in key_ranges]

    async def exists(self, key: str) -> bool:
        return self._tree.is_file(key)

    async def set(self, key: str, value: Buffer) -> None:
        self._check_writable()

    async def delete(self, key: str) -> None:
        self._check_writable()

    def list(self) -> AsyncIterator[str]:
        raise NotImplementedError("opening one array lists nothing")

    def list_prefix(self, prefix: str) -> AsyncIterator[str]:
        return self.list()

    def list_dir(self, prefix: str) -> AsyncIterator[str]:
        return self.list()
