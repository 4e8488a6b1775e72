"""One pass over a file's lines, a block at a time."""

import codecs
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from runglass.backend.core import limits
from runglass.backend.core.heap import keep_freed_blocks
from runglass.backend.core.jsontext import pieces_nest_too_deep
from runglass.backend.core.priority import give_way
from runglass.backend.core.progress import Progress
from runglass.backend.formats.jsonl.content import BLOCK_BYTES, JsonlContent
from runglass.backend.formats.jsonl.lines import TOO_DEEP, LineVerdict, fault_of, judge_block

_FIRST_BLOCK_BYTES = 65536  # so that the first records show at once, even from a slow disk


class LineSpan(NamedTuple):
    """The lines between two offsets."""

    start: int
    stop: int
    verdict: LineVerdict
    #: False for a last line that has no line feed, and so may be half written.
    ended: bool


def scan(content: JsonlContent, start: int, progress: Progress) -> Iterator[LineSpan]:
    """The lines from the offset `start` to the end, each judged to be a record or not."""
    keep_freed_blocks(8 * BLOCK_BYTES)  # which saves up to a third of the time
    length = _FIRST_BLOCK_BYTES
    while block := content.read(start, length):
        if end := block.rfind(b"\n") + 1:
            if start == 0 and block.startswith(codecs.BOM_UTF8):
                start = len(codecs.BOM_UTF8)
                continue
            span = LineSpan(start, start + end, judge_block(block[:end]), True)
        else:
            span = _one_line(content, start, progress)
        yield span
        give_way()
        start, length = span.stop, BLOCK_BYTES


def _one_line(content: JsonlContent, start: int, progress: Progress) -> LineSpan:
    """A line longer than a block is measured first, and read only if it is within the limits."""
    stop, ended = content.find_line_end(start, progress.check)
    pieces = (content.read(n, min(BLOCK_BYTES, stop - n)) for n in range(start, stop, BLOCK_BYTES))
    too_long = stop - start - ended > limits.LINE_BYTES
    if too_long or pieces_nest_too_deep(pieces):
        fault = f"is longer than {limits.LINE_BYTES // limits.MIB} MiB" if too_long else TOO_DEEP
        return LineSpan(start, stop, LineVerdict(1, np.empty(0, np.intp), 0, [(0, fault)]), ended)
    if ended:
        return LineSpan(start, stop, judge_block(content.read(start, stop - start)), True)
    verdict = judge_block(content.read(start, stop - start) + b"\n")
    verdict = verdict._replace(record_bytes=max(0, verdict.record_bytes - 1))
    return LineSpan(start, stop, verdict, False)


def describe_invalid(line: bytes | str) -> str:
    """The fault for an entry of `LineVerdict.invalid`. Finding it is slow, so few get one."""
    return line if isinstance(line, str) else fault_of(line) or "is not valid JSON"
