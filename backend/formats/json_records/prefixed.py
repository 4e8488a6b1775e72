"""Lines that have a JSON object after a prefix, as a logger's format or a container adds one."""

import codecs
import json
import re
from dataclasses import dataclass, field

from runglass.backend.data.table import RecordBatch
from runglass.backend.formats.jsonl.columns import JsonlColumnReader
from runglass.backend.formats.jsonl.content import JsonlContent
from runglass.backend.formats.jsonl.lines import after_nuls, fault_of, parse_record
from runglass.backend.formats.jsonl.records import JsonlBatch
from runglass.backend.formats.spans import CutText, RecordCutter, whole_lines

_OBJECT_START = re.compile(rb'\{\s*(?:"|\}\s*$)')
#: What comes before an inner object of a torn line, or of one document, is no prefix.
_JSON_OR_CODE = re.compile(rb'":|^\s*[\[,]?\s*$|\s=\s*$')
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_TIME = re.compile(
    r"\[?(?P<date>\d{4}[-/]\d\d[-/]\d\d[T _]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z| ?[-+]\d\d:?\d\d)?)\]?"
    r"|^\[?(?P<seconds>[1-9]\d{9}(?:\.\d+)?)\b\]?"
)
_SAMPLE_LINES = 100
#: Banners and warnings may lie between the records, up to so many lines for each.
_OTHER_LINES = 3


@dataclass(frozen=True)
class PrefixCutter(RecordCutter):
    """Cuts a text into the lines that end in an object. Their prefixes become fields."""

    start: int
    _columns: JsonlColumnReader = field(default_factory=JsonlColumnReader, compare=False)

    def cut(self, data: bytes, *, is_last: bool) -> CutText:
        cut = CutText()
        for whole in whole_lines(data, is_last=is_last):
            start, cut.stop = cut.stop, cut.stop + len(whole)
            line, gap = after_nuls(whole)
            if gap:
                cut.invalid.append((start, gap))
            if not line.strip():
                continue
            _, text = _parts(line)
            if fault := fault_of(text) if text else "has no JSON object":
                cut.invalid.append((start, fault))
            else:
                cut.spans.append((cut.stop - len(line), cut.stop))
        return cut

    def batch(self, first: int, pieces: list[bytes], content: JsonlContent) -> RecordBatch:
        lines = b"".join(_as_line(*_parts(piece)) + b"\n" for piece in pieces)
        return JsonlBatch(first, len(pieces), lines, content, self._columns)

    def attributes(self, content: JsonlContent, tail: bytes) -> dict[str, str]:
        return {"layout": "prefixed"}


def find_prefixed(sample: bytes, is_whole: bool) -> PrefixCutter | None:
    """A cutter, if more of the first lines have an object after a prefix than are one."""
    text = sample.removeprefix(codecs.BOM_UTF8)
    lines = [line for line in whole_lines(text, is_last=is_whole)[:_SAMPLE_LINES] if line.strip()]
    prefixes = [prefix for prefix, rest in map(_parts, lines) if rest and not fault_of(rest)]
    count = sum(map(bool, prefixes))
    fits = 2 * count > len(prefixes) and count * _OTHER_LINES >= len(lines) - count
    return PrefixCutter(len(sample) - len(text)) if fits else None


def _parts(line: bytes) -> tuple[bytes, bytes]:
    """The prefix, and the rest of the line from its object on, which is empty if it has none."""
    found = _OBJECT_START.search(line)
    prefix = line[: found.start()].removeprefix(codecs.BOM_UTF8).lstrip() if found else b""
    if found is None or (prefix and _JSON_OR_CODE.search(prefix)):
        return b"", b""
    return prefix, line[found.start() :].rstrip()


def _as_line(prefix: bytes, text: bytes) -> bytes:
    """The object as it is written, with the prefix's time and its other words put first."""
    words = _COLOUR.sub("", prefix.decode(errors="replace"))
    fields: dict[str, str | float] = {}
    if time := _TIME.search(words):
        fields["time"] = time["date"].replace(",", ".") if time["date"] else float(time["seconds"])
        words = f"{words[: time.start()].rstrip()} {words[time.end() :].lstrip()}"
    if words := words.strip(" \t-|:"):
        fields["prefix"] = words
    if not fields or not text:
        return text
    if b'"time"' in text or b'"prefix"' in text:
        own = parse_record(text)
        fields = {(f"{name}′" if name in own else name): value for name, value in fields.items()}
    rest = text[1:].lstrip()
    between = b"" if rest.startswith(b"}") else b", "
    return json.dumps(fields, ensure_ascii=False).encode()[:-1] + between + rest
