"""The fast route: plain numbers behind common codecs, never inflated past the chunk's size."""

import math
import struct
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from runglass.backend.arrays.metadata import ArrayMetadata, Node

_V3_TYPES = {
    "bool",
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    *(f"float{bits}" for bits in (16, 32, 64)),
    *(f"complex{bits}" for bits in (64, 128)),
}
_V2_TYPES = {order + np.dtype(name).str[1:] for name in _V3_TYPES for order in "<>|"}
_BLOSC_HEADER = struct.Struct("<4xI4xI")  # decoded size, encoded size
_CHECKSUM_BYTES = 4


def _blosc(data: bytes, most: int) -> bytes:
    from numcodecs import blosc

    # Blosc believes its header, and would read past the end of a cut-off chunk.
    if len(data) < _BLOSC_HEADER.size:
        raise ValueError("it is cut off")
    decoded_size, encoded_size = _BLOSC_HEADER.unpack_from(data)
    if encoded_size > len(data) or decoded_size > most:
        raise ValueError("it is cut off, or its Blosc header is wrong")
    decoded: bytes = blosc.decompress(data)
    return decoded


def _zstd(data: bytes, most: int) -> bytes:
    import zstandard

    try:
        with zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True) as stream:
            return stream.read(most + 1)
    except zstandard.ZstdError as error:
        raise ValueError(error) from error


def _deflate(data: bytes, most: int) -> bytes:
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)  # a zlib or a gzip header
    decoded = inflater.decompress(data, most + 1)
    if not inflater.eof:
        raise ValueError("it is cut off, or too long")
    return decoded


def strip_crc32c(data: bytes, most: int = 0) -> bytes:
    import google_crc32c

    body, checksum = data[:-_CHECKSUM_BYTES], data[-_CHECKSUM_BYTES:]
    if google_crc32c.value(body).to_bytes(_CHECKSUM_BYTES, "little") != checksum:
        raise ValueError("its checksum is wrong")
    return body


_STAGES: dict[str, Callable[[bytes, int], bytes]] = {
    "blosc": _blosc,
    "zstd": _zstd,
    "gzip": _deflate,
    "zlib": _deflate,
    "crc32c": strip_crc32c,
}
#: What `ChunkDecoder.decode` raises on a corrupt chunk.
DECODE_ERRORS = (ValueError, RuntimeError, zlib.error)


@dataclass(frozen=True)
class ChunkDecoder:
    shape: tuple[int, ...]
    stored_type: np.dtype[Any]
    order: Literal["C", "F"]
    #: In the order of decoding.
    stages: tuple[str, ...]
    fill_value: Any

    def decode(self, data: bytes) -> NDArray[Any]:
        size = math.prod(self.shape) * self.stored_type.itemsize
        for stage in self.stages:
            data = _STAGES[stage](data, size + _CHECKSUM_BYTES)
        if len(data) != size:
            raise ValueError(f"it holds {len(data):,} bytes, where its shape needs {size:,}")
        values = np.frombuffer(data, self.stored_type).reshape(self.shape, order=self.order)
        return values.astype(self.stored_type.newbyteorder("="), copy=False)


def fast_decoder(node: Node, metadata: ArrayMetadata) -> ChunkDecoder | None:
    """None where zarr-python has to do it."""
    stored_type = _stored_type(node, metadata)
    stages = [name for name, _ in metadata.codecs[1 if node.zarr_format == 3 else 0 :]]
    order: Any = node.document.get("order", "C") if node.zarr_format == 2 else "C"
    usable = (
        all(stage in _STAGES for stage in stages)
        and sum(stage != "crc32c" for stage in stages) <= 1
        and not (node.zarr_format == 2 and "crc32c" in stages)
        and not node.document.get("storage_transformers")
        and order in ("C", "F")
    )
    if stored_type is None or not usable:
        return None
    fill_value = _fill_value(node.document.get("fill_value"), stored_type)
    if fill_value is None:
        return None
    return ChunkDecoder(metadata.chunks, stored_type, order, tuple(stages[::-1]), fill_value)


def _stored_type(node: Node, metadata: ArrayMetadata) -> np.dtype[Any] | None:
    name = metadata.data_type
    if not isinstance(name, str):
        return None
    if node.zarr_format == 2:
        return np.dtype(name) if name in _V2_TYPES else None
    if name not in _V3_TYPES or not metadata.codecs or metadata.codecs[0][0] != "bytes":
        return None
    endian = metadata.codecs[0][1].get("endian", "little")
    if endian not in ("little", "big"):
        return None
    return np.dtype(name).newbyteorder("<" if endian == "little" else ">")


def _fill_value(stated: Any, dtype: np.dtype[Any]) -> Any:
    """None for the rarer spellings, such as hexadecimal."""
    if dtype.kind == "f" and stated in ("NaN", "Infinity", "-Infinity"):
        stated = float(stated)
    if not isinstance(stated, int | float | None):
        return None
    try:
        with np.errstate(over="ignore"):
            return dtype.type(0 if stated is None else stated)
    except (OverflowError, ValueError):
        return None
