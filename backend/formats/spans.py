"""A text file as a table, by an index of where each record starts and stops.

A format gives a `RecordCutter`. Unpacking, following and listing faults are the same for all.
"""

import contextlib
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from runglass.backend.core import limits
from runglass.backend.core.errors import DamagedError
from runglass.backend.core.priority import give_way
from runglass.backend.core.progress import Progress
from runglass.backend.core.units import format_count
from runglass.backend.data.series.disk_array import DiskArray
from runglass.backend.data.table import RecordBatch, TableRecords
from runglass.backend.files import Tree
from runglass.backend.formats.described import FileTable
from runglass.backend.formats.jsonl.content import JsonlContent, PlainContent, UnpackedContent
from runglass.backend.formats.jsonl.unpack import packing_of
from runglass.backend.formats.resting import has_rested

#: Small enough that no call on a block holds the GIL for more than a few milliseconds.
SPAN_BLOCK_BYTES = limits.MIB // 8

_SPAN = np.dtype([("start", "<i8"), ("stop", "<i8")])


@dataclass
class CutText:
    """What a block of text holds. Offsets count from the block's start."""

    #: How far it was understood. What follows is the start of a record.
    stop: int = 0
    #: The start and the stop of each record.
    spans: list[tuple[int, int]] = field(default_factory=list)
    #: Where each damaged record starts, and its fault.
    invalid: list[tuple[int, str]] = field(default_factory=list)
    #: For each kind of doubt about records that still count, its first place and its words.
    doubts: dict[str, tuple[int, str]] = field(default_factory=dict)


class RecordCutter(ABC):
    """Finds and parses the records of one layout. Equal cutters read a text alike."""

    #: The offset at which records begin.
    start: int
    #: Whether reading can go on with the next line after a record that is too long.
    is_by_line = True
    #: How a message names a record.
    place = "line {line}"

    @abstractmethod
    def cut(self, data: bytes, *, is_last: bool) -> CutText:
        """`data` begins where an earlier cut stopped. With `is_last`, nothing more will come."""

    @abstractmethod
    def batch(self, first: int, pieces: list[bytes], content: JsonlContent) -> RecordBatch:
        """The records whose texts are `pieces`."""

    def attributes(self, content: JsonlContent, tail: bytes) -> dict[str, Any]:
        """What the file says beside its records. `tail` is what follows them, if that is known."""
        return {}

    def file_faults(self) -> tuple[str, ...]:
        """What is doubtful about the layout itself."""
        return ()


class FindCutter(NamedTuple):
    """How a format tells a text's layout, and what it says where there is none."""

    #: Takes the text's start, and whether that is all of it.
    find: Callable[[bytes, bool], RecordCutter | None]
    refusal: str


@dataclass(frozen=True, kw_only=True)
class SpanRecords(TableRecords):
    """The records that a text's index held at one moment."""

    content: JsonlContent | None = None
    cutter: RecordCutter | None = None
    spans: DiskArray | None = None

    def batches(self, start: int, stop: int | None, progress: Progress) -> Iterator[RecordBatch]:
        stop = self.count if stop is None else min(stop, self.count)
        while start < stop and self.content and self.cutter and self.spans is not None:
            progress.check()
            give_way()
            spans = np.frombuffer(self.spans.read_bytes(start, min(stop, start + 8192)), _SPAN)
            offset = int(spans["start"][0])
            spans = spans[: spans["start"].searchsorted(offset + SPAN_BLOCK_BYTES)]
            data = self.content.read(offset, int(spans["stop"][-1]) - offset)
            self.content.require_unchanged()
            starts, stops = ((spans[end] - offset).tolist() for end in ("start", "stop"))
            pieces = [data[a:b] for a, b in zip(starts, stops, strict=True)]
            yield self.cutter.batch(start, pieces, self.content)
            start += len(pieces)

    def require_unchanged(self) -> None:
        if self.content:
            self.content.require_unchanged()


@dataclass
class _SpanIndex:
    """What is known of a text up to `position`."""

    cutter: RecordCutter
    position: int
    #: The number of the line that `position` is in.
    line: int
    digest: str = ""
    spans: DiskArray = field(default_factory=lambda: DiskArray(_SPAN))
    count: int = 0
    invalid_count: int = 0
    listed: list[str] = field(default_factory=list)
    doubts: dict[str, str] = field(default_factory=dict)

    def describe(self, data: bytes, offset: int, fault: str) -> str:
        line = self.line + _line_count(data[:offset])
        return f"{self.cutter.place.format(line=line, byte=self.position + offset)} {fault}"

    def faults_in(self, data: bytes, cut: CutText) -> list[str]:
        room = limits.INVALID_LINES_LISTED - len(self.listed)
        return [self.describe(data, *each) for each in cut.invalid[:room]]

    def store(self, cut: CutText) -> None:
        """Write the spans after those that count."""
        spans = np.array(cut.spans, np.int64).reshape(-1) + self.position
        self.spans.write(self.count, spans.view(_SPAN))

    def cover(self, data: bytes, cut: CutText) -> None:
        self.store(cut)
        self.listed += self.faults_in(data, cut)
        for kind, doubt in cut.doubts.items():
            self.doubts.setdefault(kind, self.describe(data, *doubt))
        self.count += len(cut.spans)
        self.invalid_count += len(cut.invalid)
        self.line += _line_count(data[: cut.stop])
        self.position += cut.stop


class SpanTable(FileTable):
    """The file `name` of `tree`, which may be packed, may grow and may be written anew.

    With `ends_at_rest`, a followed file counts as finished once it is left alone. That suits a
    layout whose last record may be whole without any sign of it.
    """

    def __init__(
        self, tree: Tree, name: str, finder: FindCutter, *, ends_at_rest: bool = False
    ) -> None:
        super().__init__(tree, name)
        self._finder, self._ends_at_rest = finder, ends_at_rest
        self._content: JsonlContent | None = None
        self._index: _SpanIndex | None = None
        self._generation = 0
        self._changed_at = -math.inf

    def update(self, progress: Progress, until: int | None, *, growing: bool) -> None:
        stamp = self._required_stamp()
        if self._content and stamp != self._content.stamp:
            self._changed_at = time.monotonic()
        growing = growing and not self._has_rested()
        if self._content is None or stamp != self._content.stamp:
            self._attach(stamp)
        elif self.records.complete and (growing or not self.records.waiting):
            return
        content, index = self._content, self._index
        assert content
        if index is None:
            self._publish_nothing(content, growing=growing)
            return
        try:
            self._scan(content, index, progress, until, growing=growing)
        finally:
            index.digest = ""
            with contextlib.suppress(DamagedError):  # the next update then starts anew
                digest = content.digest(index.position)
                content.require_unchanged()
                index.digest = digest

    def is_being_written(self) -> bool:
        can_tell = self._ends_at_rest and self._tree.written_at(self._name) is not None
        return can_tell and not self._has_rested()

    def stamp(self) -> str:
        """It also changes when a last record has waited long enough for its line's end."""
        is_due = self.records.waiting and self._has_rested()
        return super().stamp() + (" at rest" if is_due else "")

    def close(self) -> None:
        self._content = self._index = None
        self.records = TableRecords(generation=self._generation)

    def _has_rested(self) -> bool:
        if not self._ends_at_rest:
            return False
        return has_rested(self._tree, self._name, changed_at=self._changed_at)

    def _attach(self, stamp: str) -> None:
        """Take the file as it is now, and keep the index if that still holds."""
        content, index = _content_of(self._tree, self._name, stamp), self._index
        sample, is_whole = _sample_of(content)
        cutter = self._finder.find(sample, is_whole)
        if index and index.cutter == cutter and index.digest == content.digest(index.position):
            # A last record without its line's end may have gone on since.
            open_records = self.records.count - index.count
            stop = int(index.spans.view()["stop"][index.count]) if open_records > 0 else 0
            if open_records > 1 or (stop and content.read(stop, 1).strip(b"\r\n")):
                self._generation += 1
        else:
            self._index = None
            if cutter:
                line = 1 + _line_count(sample[: cutter.start])
                self._index = _SpanIndex(cutter, cutter.start, line)
            self._generation += 1
            self.records = TableRecords(generation=self._generation)
        self._content = content

    def _scan(
        self,
        content: JsonlContent,
        index: _SpanIndex,
        progress: Progress,
        until: int | None,
        *,
        growing: bool,
    ) -> None:
        done, length = content.stored_position(index.position), SPAN_BLOCK_BYTES
        progress.begin("Indexing", content.stored_bytes - done, "B")
        while True:
            data = content.read(index.position, length)
            cut = index.cutter.cut(data, is_last=False)
            if cut.stop:
                index.cover(data, cut)
            elif len(data) < length:
                self._finish(content, index, data, growing=growing)
                return
            elif length <= limits.LINE_BYTES:
                length = min(4 * length, limits.LINE_BYTES + 1)
                progress.check()
                continue
            elif not self._skip_long_record(content, index, progress):
                return
            self._publish(content, index, CutText(), [], complete=False)
            before, done = done, content.stored_position(index.position)
            progress.advance(done - before)
            give_way()
            length = SPAN_BLOCK_BYTES
            if until is not None and index.count >= until:
                return

    def _skip_long_record(
        self, content: JsonlContent, index: _SpanIndex, progress: Progress
    ) -> bool:
        """Returns whether reading can go on."""
        fault = f"is longer than {limits.LINE_BYTES // limits.MIB} MiB"
        if index.cutter.is_by_line:
            stop, _ = content.find_line_end(index.position, progress.check)
            index.cover(b"\n", CutText(stop - index.position, invalid=[(0, fault)]))
            return True
        last = CutText(invalid=[(0, f"{fault}, and the rest of the file is left out")])
        self._publish(content, index, last, index.faults_in(b"", last), complete=True)
        return False

    def _finish(
        self, content: JsonlContent, index: _SpanIndex, tail: bytes, *, growing: bool
    ) -> None:
        """The tail is not covered, so that it is judged anew whenever the file changes."""
        last = index.cutter.cut(tail, is_last=True)
        self.attributes = index.cutter.attributes(content, tail)
        # A closed object cannot grow, but a row can, whatever it ends with.
        may_grow = self._ends_at_rest or not tail.endswith(b"}")
        if waiting := growing and bool(last.invalid or (last.spans and may_grow)):
            last = CutText()
        index.store(last)
        faults = index.faults_in(tail, last)
        faults += [
            index.describe(tail, *d) for k, d in last.doubts.items() if k not in index.doubts
        ]
        self._publish(content, index, last, faults, complete=True, waiting=waiting)

    def _publish(
        self,
        content: JsonlContent,
        index: _SpanIndex,
        last: CutText,
        last_faults: list[str],
        *,
        complete: bool,
        waiting: bool = False,
    ) -> None:
        invalid = index.invalid_count + len(last.invalid)
        faults = [*index.cutter.file_faults(), *index.doubts.values(), *index.listed, *last_faults]
        if (unlisted := invalid - limits.INVALID_LINES_LISTED) > 0:
            faults.append(f"has {format_count(unlisted, 'more invalid record')}")
        self.records = SpanRecords(
            count=index.count + len(last.spans),
            complete=complete,
            waiting=waiting,
            generation=self._generation,
            invalid_lines=invalid,
            faults=(*faults, content.fault) if content.fault else tuple(faults),
            stamp=content.stamp,
            stored_bytes=content.stored_bytes,
            content=content,
            cutter=index.cutter,
            spans=index.spans,
        )

    def _publish_nothing(self, content: JsonlContent, *, growing: bool) -> None:
        """A file that is being written anew is like this for a moment."""
        fault = self._finder.refusal if content.read(0, 4096).strip() else "is empty"
        self.attributes = {}
        self.records = TableRecords(
            complete=True,
            waiting=growing,
            generation=self._generation,
            faults=() if growing else (content.fault or fault,),
            stamp=content.stamp,
            stored_bytes=content.stored_bytes,
        )


def whole_lines(data: bytes, *, is_last: bool) -> list[bytes]:
    """The lines with their ends, which are LF, CRLF or CR, and without one that may go on."""
    lines = data.splitlines(keepends=True)
    return lines if is_last or data.endswith(b"\n") else lines[:-1]


def _line_count(data: bytes) -> int:
    ends = data.count(b"\n")
    return ends + data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else ends


def _content_of(tree: Tree, name: str, stamp: str) -> JsonlContent:
    if tree.may_grow and not packing_of(tree.read_range(name, 0, 4) or b""):
        return PlainContent(tree, name, stamp)
    return UnpackedContent(tree, name, stamp, DiskArray(np.uint8))


def _sample_of(content: JsonlContent) -> tuple[bytes, bool]:
    """The text's start, which is longer if its lines are, and whether that is all of it."""
    for length in (SPAN_BLOCK_BYTES, 4 * limits.MIB):
        sample = content.read(0, length)
        if len(sample) < length or _line_count(sample) > 4:
            break
    return sample, len(sample) < length
