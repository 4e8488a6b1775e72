"""Reading records by their numbers."""

import contextlib
import functools
from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runglass.backend.core import limits
from runglass.backend.core.priority import give_way
from runglass.backend.core.progress import Progress
from runglass.backend.data.table import FieldColumn, RecordBatch, TableRecords
from runglass.backend.formats.jsonl import column_cache
from runglass.backend.formats.jsonl.column_cache import ColumnCache, ColumnSegment, decode_segment
from runglass.backend.formats.jsonl.column_workers import (
    FileStretches,
    TextStretch,
    decode_in_workers,
    fill_in_workers,
    stretch_length,
)
from runglass.backend.formats.jsonl.columns import JsonlColumnReader
from runglass.backend.formats.jsonl.content import BLOCK_BYTES, JsonlContent, PlainContent
from runglass.backend.formats.jsonl.lines import REFUSALS, parse_block
from runglass.backend.formats.jsonl.scan import scan
from runglass.backend.formats.jsonl.stored_index import RecordOffsets

_BATCH_RECORDS = 8192

_Segments = Generator[ColumnSegment, None, None]


@dataclass(eq=False)
class JsonlBatch(RecordBatch):
    """Consecutive records, byte for byte, with whatever lay between them left out."""

    first: int
    length: int
    _data: bytes
    _content: JsonlContent
    _column_reader: JsonlColumnReader
    _omits_fields: bool = False

    def json_lines(self) -> bytes:
        return self._data

    def values(self) -> list[Any]:
        try:
            values = parse_block(self._data)
        except REFUSALS:
            values = []
        if len(values) != self.length:
            raise self._content.changed()
        return values

    def columns(self) -> Mapping[str, FieldColumn]:
        return self._columns_by(self._column_reader)

    def columns_for(self, names: frozenset[str]) -> Mapping[str, FieldColumn]:
        return self._columns_by(self._column_reader.narrowed(names))

    @property
    def omits_fields(self) -> bool:
        return self._omits_fields

    def singles(self, numbers: list[int]) -> Iterator[RecordBatch]:
        lines = self.lines()
        for number in numbers:
            line = lines[number - self.first] + b"\n"
            yield JsonlBatch(number, 1, line, self._content, self._column_reader)

    def _columns_by(self, reader: JsonlColumnReader) -> Mapping[str, FieldColumn]:
        try:
            columns = reader.read(self._data, self.length)
        except REFUSALS:
            raise self._content.changed() from None
        self._omits_fields = reader.skips_keys
        return columns


class _SegmentBatch(RecordBatch):
    """A segment's columns, which for a query may be only those that it named.

    Its records are read from the file if they are asked for.
    """

    def __init__(self, segment: ColumnSegment, records: TableRecords, progress: Progress) -> None:
        self.first, self.length = segment.first, segment.length
        self._segment, self._records, self._progress = segment, records, progress

    def values(self) -> list[Any]:
        return list(self._records.values(self.first, self._segment.stop, self._progress))

    def columns(self) -> Mapping[str, FieldColumn]:
        return self._segment.columns

    @property
    def omits_fields(self) -> bool:
        return self._segment.omits_fields

    def singles(self, numbers: list[int]) -> Iterator[RecordBatch]:
        for batch in self._records.pick(np.array(numbers, np.int64), self._progress):
            yield from batch.singles(list(range(batch.first, batch.first + batch.length)))

    def values_at(self, places: NDArray[np.intp]) -> Iterator[Any]:
        for batch in self._records.pick(places + self.first, self._progress):
            yield from batch.values()


@dataclass(frozen=True, kw_only=True)
class JsonlRecords(TableRecords):
    """The records that a file's index held at one moment."""

    #: Their bytes together, line ends included.
    record_bytes: int = 0
    content: JsonlContent | None = None
    offsets: RecordOffsets | None = None
    column_reader: JsonlColumnReader = field(default_factory=JsonlColumnReader, compare=False)
    column_cache: ColumnCache | None = field(default=None, compare=False)

    def batches(self, start: int, stop: int | None, progress: Progress) -> Iterator[RecordBatch]:
        stop = self.count if stop is None else min(stop, self.count)
        while start < stop and self.content:
            offsets = self._offsets(start, min(stop, start + _BATCH_RECORDS), progress)
            yield from _batches_at(self.content, start, offsets, self.column_reader, progress)
            start += len(offsets)

    def column_batches(self, start: int, progress: Progress) -> Iterator[RecordBatch]:
        return self._batches_of(self._segments(start, progress, fills_cache=True), start, progress)

    def query_batches(
        self, start: int, names: frozenset[str], progress: Progress
    ) -> Iterator[RecordBatch]:
        return self._batches_of(self._query_segments(start, names, progress), start, progress)

    def _batches_of(
        self, segments: _Segments, start: int, progress: Progress
    ) -> Iterator[RecordBatch]:
        """The records from `start` on. Those that no segment holds are read from the file."""
        with contextlib.closing(segments):  # which ends the workers
            for segment in segments:
                if segment.stop > start:
                    yield from self.batches(start, segment.first, progress)
                    yield _SegmentBatch(segment.from_record(start), self, progress)
                    start = segment.stop
        yield from self.batches(start, None, progress)

    def _query_segments(self, start: int, names: frozenset[str], progress: Progress) -> _Segments:
        """What the cache holds, and then only these fields, from workers."""
        for segment in self._segments(start, progress, fills_cache=False):
            start = max(start, segment.stop)
            yield segment
        if names and (stretches := self._stretches(start, progress)):
            yield from decode_in_workers(names, stretches, progress)

    def _segments(self, start: int, progress: Progress, *, fills_cache: bool) -> _Segments:
        """From the one that holds `start`, for as long as there are any."""
        if (cache := self.column_cache) is None:
            return
        # The last line may still be written to, so it is never kept.
        first, stop = cache.boundary_before(start), self.count - 1
        filling: Generator[bool, None, None] | None = None
        try:
            while first < stop:
                progress.check()
                give_way()
                segment = cache.load(first)
                if segment is None and fills_cache and self._is_worth_keeping(first, progress):
                    filling = filling or self._fill(cache, first, progress)
                    while segment is None and next(filling, False):
                        segment = cache.load(first)
                    if segment is None:
                        segment = decode_segment(self.batches(first, stop, progress))
                        cache.store(segment)
                if segment is None or segment.stop > stop:
                    return
                self.require_unchanged()
                yield segment
                first = segment.stop
        finally:
            if filling:
                filling.close()
                cache.make_room()

    def _fill(
        self, cache: ColumnCache, first: int, progress: Progress
    ) -> Generator[bool, None, None]:
        """Have workers decode from `first` on, if that pays. Yields as they get further."""
        if stretches := self._stretches(first, progress):
            yield from fill_in_workers(cache, stretches, progress)

    def _stretches(self, first: int, progress: Progress) -> FileStretches | None:
        """The records from `first` on, less the last. None unless another process can read them."""
        content = self.content
        if not (self.count and isinstance(content, PlainContent) and content.is_local):
            return None
        stop, length = self.count - 1, stretch_length(self.record_bytes / self.count)

        def stretch_at(start: int) -> TextStretch:
            offsets = self._offsets(start, min(stop, start + length), progress)
            read = functools.partial(_batches_at, content, start, offsets)
            return TextStretch(start + len(offsets), read)

        return FileStretches(range(first, stop, length), stretch_at)

    def _is_worth_keeping(self, first: int, progress: Progress) -> bool:
        """A small file, or the few lines that a log has gained, are quick to decode again."""
        begin, end = (self._offsets(n, n + 1, progress)[0] for n in (first, self.count - 1))
        return bool(end - begin >= column_cache.SEGMENT_BYTES // 4)

    def require_unchanged(self) -> None:
        if self.content:
            self.content.require_unchanged()

    def _offsets(self, start: int, stop: int, progress: Progress) -> NDArray[np.int64]:
        assert self.content and self.offsets
        offsets = self.offsets.read(start, stop)
        if offsets is None:
            _rebuild(self.offsets, self.content, self.count, progress)
            offsets = self.offsets.read(start, stop)
        if offsets is None:
            raise self.content.changed()
        return offsets


def _rebuild(offsets: RecordOffsets, content: JsonlContent, count: int, progress: Progress) -> None:
    """Mend a damaged table in place. The file is the same, so no record's number changes."""
    content.require_unchanged()
    first = 0
    for span in scan(content, 0, progress):
        progress.check()
        starts = span.verdict.starts[: count - first]
        offsets.write(first, starts + span.start)
        first += len(starts)
        if first == count:
            break


def _batches_at(
    content: JsonlContent,
    first: int,
    offsets: NDArray[np.int64],
    reader: JsonlColumnReader,
    progress: Progress,
) -> Iterator[JsonlBatch]:
    """The consecutive records that start at `offsets`, of which `first` is the first's number."""
    while len(offsets):
        progress.check()
        give_way()
        length = min(_BATCH_RECORDS, int(offsets.searchsorted(offsets[0] + BLOCK_BYTES)))
        yield JsonlBatch(first, length, _read(content, offsets[:length], progress), content, reader)
        first, offsets = first + length, offsets[length:]


def _read(content: JsonlContent, offsets: NDArray[np.int64], progress: Progress) -> bytes:
    first = int(offsets[0])
    stop, _ = content.find_line_end(int(offsets[-1]), progress.check)
    data = content.read(first, min(stop - first, BLOCK_BYTES + limits.LINE_BYTES + 1))
    content.require_unchanged()
    starts, octets = offsets - first, np.frombuffer(data, np.uint8)
    if starts[-1] >= len(data):
        raise content.changed()
    ends_line = octets[:-1] == ord("\n")
    if np.count_nonzero(ends_line) == len(starts) - 1 and ends_line[starts[1:] - 1].all():
        return data
    stops = np.append(np.flatnonzero(ends_line) + 1, len(data))
    stops = stops[stops.searchsorted(starts, "right")]
    return b"".join(data[a:b] for a, b in zip(starts.tolist(), stops.tolist(), strict=True))
