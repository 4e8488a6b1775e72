"""Which lines are records, and what they hold. A block is a run of whole lines."""

import codecs
import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from runglass.backend.core import limits
from runglass.backend.core.jsontext import nests_too_deep

WHITESPACE = b" \t\r\n"
REFUSALS = (ValueError, RecursionError, msgspec.DecodeError)
TOO_DEEP = f"is nested over {limits.JSON_DEPTH} deep"

_CHECKER = msgspec.json.Decoder(msgspec.Raw)
_PARSER = msgspec.json.Decoder()
_NEWLINE, _RETURN = b"\n\r"
_NUL_RUN = bytes(8)
_BYTES_FOR_NUMPY = range(16_384, limits.MIB)

# JSON can break over lines only next to one of these.
_CANNOT_START = np.isin(np.arange(256), list(b"}],:" + WHITESPACE))
_CANNOT_END = np.isin(np.arange(256), list(b"{[,:" + WHITESPACE))


class LineVerdict(NamedTuple):
    """Which of a block's lines are records, and which are invalid."""

    lines: int
    #: Where in the block each record starts.
    starts: NDArray[np.intp]
    #: The records' bytes together, line ends included.
    record_bytes: int
    #: Each invalid line's place among the lines, and its bytes or, if it was not read, its fault.
    invalid: Sequence[tuple[int, bytes | str]]


def line_ends(block: bytes) -> NDArray[np.intp]:
    return np.flatnonzero(np.frombuffer(block, np.uint8) == _NEWLINE)


def split_lines(block: bytes) -> list[bytes]:
    """Only a line feed ends a line, unlike in `splitlines`."""
    return block.removesuffix(b"\n").split(b"\n")


def judge_block(block: bytes) -> LineVerdict:
    """Sort the lines of a block, which ends with a line feed, into records and the rest."""
    ends = line_ends(block)
    starts = np.concatenate(([0], ends[:-1] + 1))
    data = np.frombuffer(block, np.uint8)
    stops = ends - (data.take(ends - 1) == _RETURN) if b"\r" in block else ends
    record_bytes = len(block)
    if not (filled := stops > starts).all():
        record_bytes -= int((ends + 1 - starts)[~filled].sum())
        starts, stops = starts[filled], stops[filled]
    if (
        not _CANNOT_START.take(data.take(starts)).any()
        and not _CANNOT_END.take(data.take(stops - 1)).any()
        and is_utf8(block)
        and not _any_too_deep(block, starts, stops)
        and (_count_values(block) or _count_values(mask_constants(block))) == len(starts)
    ):
        # No value goes on past its line, and there are as many values as lines.
        return LineVerdict(len(ends), starts, record_bytes, [])
    return _judge_each(block)


def _judge_each(block: bytes) -> LineVerdict:
    lines, masked = split_lines(block), split_lines(mask_constants(block))
    starts = []
    invalid: list[tuple[int, bytes | str]] = []
    start = record_bytes = 0
    for place, (line, twin) in enumerate(zip(lines, masked, strict=True)):
        # Joining files that each begin with a byte order mark leaves marks at lines' starts.
        text, gap = after_nuls(line.removeprefix(codecs.BOM_UTF8))
        if gap:
            invalid.append((place, gap))
        skipped = len(line) - len(text)
        if _is_plain_record(twin[skipped:]):
            valid = True
        elif not text.strip(WHITESPACE):
            valid = False
        elif not (valid := fault_of(text) is None) and not gap:
            invalid.append((place, text))
        if valid:
            starts.append(start + skipped)
            record_bytes += len(text) + 1
        start += len(line) + 1
    return LineVerdict(len(lines), np.array(starts, np.intp), record_bytes, invalid)


def after_nuls(line: bytes) -> tuple[bytes, str]:
    """What follows a run of NUL bytes in a line, and the line's fault, or the line and no fault.

    A crash leaves such a run where data never reached the disk, and the writer goes on after it.
    """
    if _NUL_RUN not in line:
        return line, ""
    count = line.count(b"\0")
    return line.rpartition(_NUL_RUN)[2], f"has {count:,} NUL bytes, as a crash leaves for lost data"


def _is_plain_record(line: bytes) -> bool:
    """The quick test. It turns down a few valid lines, such as those with a lone surrogate."""
    try:
        _CHECKER.decode(line)
    except REFUSALS:
        return False
    return is_utf8(line) and not _is_too_deep(line)


def fault_of(line: bytes) -> str | None:
    """Why a line that is not blank is no record, or None if it is one."""
    if not is_utf8(line):
        return "is not valid UTF-8"
    if _is_too_deep(line):
        return TOO_DEEP
    if _is_plain_record(mask_constants(line)):
        return None
    try:
        _parse_slowly(line.rstrip(WHITESPACE))
    except json.JSONDecodeError as error:
        if error.msg == "Extra data" and error.doc[error.pos - 1] == "\r":
            return "has several values, with carriage returns between them where line feeds belong"
        if error.msg == "Extra data":
            return f"has more after its first value (column {error.colno})"
        if error.pos >= len(error.doc) or error.msg.startswith("Unterminated"):
            return "is cut off"
        return f"is not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno})"
    return None


def mask_constants(block: bytes) -> bytes:
    """msgspec refuses NaN and Infinity. A zero between spaces is valid just where they are."""
    # Looking for one byte is many times quicker than looking for a word.
    if b"N" in block:
        block = _mask_nans(block)
    if b"I" in block:
        block = block.replace(b"-Infinity", b" 0       ").replace(b"Infinity", b" 0      ")
    return block


def _mask_nans(block: bytes) -> bytes:
    """Each NaN becomes " 0 ". Two that overlap become " 0 0 ", which is no value either."""
    # numpy is several times as quick as `replace`, but is slow to start and needs memory.
    if len(block) not in _BYTES_FOR_NUMPY:
        return block.replace(b"NaN", b" 0 ")
    data = np.frombuffer(block, np.uint8)
    places = np.flatnonzero(data[:-2] == ord("N"))
    places = places[(data[places + 1] == ord("a")) & (data[places + 2] == ord("N"))]
    masked = data.copy()
    masked[places] = masked[places + 2] = ord(" ")
    masked[places + 1] = ord("0")
    return masked.tobytes()


def _count_values(block: bytes) -> int | None:
    try:
        return len(_CHECKER.decode_lines(block))
    except REFUSALS:
        return None


def is_utf8(data: bytes) -> bool:
    if data.isascii():
        return True
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def _is_too_deep(line: bytes) -> bool:
    return len(line) > limits.JSON_DEPTH and nests_too_deep(line)


def _any_too_deep(block: bytes, starts: NDArray[np.intp], stops: NDArray[np.intp]) -> bool:
    long = np.flatnonzero(stops - starts > 2 * limits.JSON_DEPTH)
    spans = zip(starts[long].tolist(), stops[long].tolist(), strict=True)
    return any(_is_too_deep(block[start:stop]) for start, stop in spans)


def split_at_nan(block: bytes) -> Iterator[bytes]:
    """The block in pieces, each line with NaN by itself, so that the rest can be read quickly."""
    start = 0
    while (found := block.find(b"NaN", start)) >= 0:
        begin = max(start, block.rfind(b"\n", start, found) + 1)
        end = block.find(b"\n", found) + 1 or len(block)
        yield from filter(None, (block[start:begin], block[begin:end]))
        start = end
    if start < len(block):
        yield block[start:]


def parse_record(line: bytes) -> Any:
    try:
        return _PARSER.decode(line)
    except msgspec.DecodeError:
        return _parse_slowly(line)


def parse_block(block: bytes) -> list[Any]:
    """The values of a block that holds only records."""
    try:
        return _PARSER.decode_lines(block)
    except msgspec.DecodeError:
        return [parse_record(line) for line in split_lines(block)]


def _whole_number(digits: str) -> int | float:
    try:
        return int(digits)
    except ValueError:  # Python refuses thousands of digits
        return float(digits)


_SLOW_PARSER = json.JSONDecoder(parse_int=_whole_number)


def _parse_slowly(line: bytes) -> Any:
    """Python's own parser knows NaN, lone surrogates and numbers of any size."""
    return _SLOW_PARSER.decode(line.decode())
