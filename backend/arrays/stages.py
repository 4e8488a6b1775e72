"""Codecs from bytes to bytes. None inflates past `most` bytes, whatever its input claims."""

import functools
import struct
import zlib
from collections.abc import Callable
from typing import Any

from runglass.backend import limits

CHECKSUM_BYTES = 4
#: What a stage raises on corrupt input.
DECODE_ERRORS = (ValueError, RuntimeError, zlib.error)
_BLOSC_HEADER = struct.Struct("<4xI4xI")  # decoded size, encoded size
_ZSTD_FIRST_BYTES = 32768
_ZSTD_BLOCK_BYTES = 64 * limits.MIB


@functools.cache
def load_numcodecs() -> Any:
    """Imported at first use. An import statement would cost more than a small chunk's decoding."""
    import numcodecs

    return numcodecs


def _blosc(data: bytes, most: int) -> bytes:
    # Blosc believes its header, and would read past the end of a cut-off chunk.
    if len(data) < _BLOSC_HEADER.size:
        raise ValueError("it is cut off")
    decoded_size, encoded_size = _BLOSC_HEADER.unpack_from(data)
    if encoded_size > len(data) or decoded_size > most:
        raise ValueError("it is cut off, or its Blosc header is wrong")
    decoded: bytes = load_numcodecs().blosc.decompress(data)
    return decoded


def _zstd(data: bytes, most: int) -> bytes:
    import zstandard

    blocks, room = [], most + 1
    # A read allocates all that it asks for, so a loose bound is approached in growing steps.
    step = room if room <= _ZSTD_BLOCK_BYTES else _ZSTD_FIRST_BYTES
    try:
        with zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True) as stream:
            while room and (block := stream.read(min(room, step))):
                blocks.append(block)
                room, step = room - len(block), min(4 * step, _ZSTD_BLOCK_BYTES)
    except zstandard.ZstdError as error:
        raise ValueError(error) from error
    if not room:
        raise ValueError("it is too long")
    return b"".join(blocks)


def _lz4(data: bytes, most: int) -> bytes:
    if int.from_bytes(data[:4], "little") > most:
        raise ValueError("its LZ4 header is wrong")
    decoded: bytes = load_numcodecs().lz4.decompress(data)
    return decoded


def _deflate(data: bytes, most: int) -> bytes:
    return _inflate(zlib.decompressobj(zlib.MAX_WBITS | 32), data, most)  # zlib or gzip header


def _bz2(data: bytes, most: int) -> bytes:
    import bz2

    try:
        return _inflate(bz2.BZ2Decompressor(), data, most)
    except OSError as error:
        raise ValueError(error) from error


def _lzma(data: bytes, most: int) -> bytes:
    import lzma

    try:
        return _inflate(lzma.LZMADecompressor(memlimit=limits.CHUNK_BYTES), data, most)
    except lzma.LZMAError as error:
        raise ValueError(f"lzma: {error}") from error


def _inflate(inflater: Any, data: bytes, most: int) -> bytes:
    decoded: bytes = inflater.decompress(data, most + 1)
    if not inflater.eof:
        raise ValueError("it is cut off, or too long")
    return decoded


def strip_crc32c(data: bytes, most: int = 0) -> bytes:
    import google_crc32c

    body, checksum = data[:-CHECKSUM_BYTES], data[-CHECKSUM_BYTES:]
    if google_crc32c.value(body).to_bytes(CHECKSUM_BYTES, "little") != checksum:
        raise ValueError("its checksum is wrong")
    return body


def check_item_count(data: bytes, most: int) -> bytes:
    """A chunk of variable-length items starts with their count, which its decoder allocates."""
    count = int.from_bytes(data[:4], "little")
    if count > min(most, len(data) // 4):
        raise ValueError(f"it claims {count:,} items")
    return data


Stage = Callable[[bytes, int], bytes]

#: By their names in numcodecs.
COMPRESSORS: dict[str, Stage] = {
    "blosc": _blosc,
    "zstd": _zstd,
    "lz4": _lz4,
    "gzip": _deflate,
    "zlib": _deflate,
    "bz2": _bz2,
    "lzma": _lzma,
}


def short_name(codec: str) -> str:
    """Version 3 calls the codecs that its specification lacks `numcodecs.<name>`."""
    return codec.removeprefix("numcodecs.")
