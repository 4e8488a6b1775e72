"""Event files as one table, with a column for the step, the wall time and each scalar's tag."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from runglass.backend.core.errors import DamagedError
from runglass.backend.core.priority import give_way
from runglass.backend.core.progress import Progress
from runglass.backend.data.table import RecordBatch, TableData, TableRecords
from runglass.backend.data.table_arrays import ArrayBatch
from runglass.backend.files import Tree
from runglass.backend.formats.tfevents.file import EventFile
from runglass.backend.formats.tfevents.names import event_files

_BATCH_RECORDS = 8192
_BATCH_CELLS = 2**21


@dataclass(frozen=True, kw_only=True)
class EventRecords(TableRecords):
    """The rows that some event files had at one moment."""

    #: Each file, and how many of its rows count.
    parts: tuple[tuple[EventFile, int], ...] = ()

    def batches(self, start: int, stop: int | None, progress: Progress) -> Iterator[RecordBatch]:
        stop = self.count if stop is None else stop
        before = 0
        for file, count in self.parts:
            length = min(_BATCH_RECORDS, _BATCH_CELLS // max(1, len(file.fields)))
            end = min(stop - before, count)
            for first in range(max(0, start - before), end, length):
                progress.check()
                give_way()
                last = min(end, first + length)
                yield ArrayBatch(before + first, last - first, file.columns(first, last))
            before += count


class EventTable(TableData):
    """The event file `name` of `tree`, or without a name all that lie directly in `tree`."""

    records: EventRecords

    def __init__(self, tree: Tree, name: str = "") -> None:
        self._tree, self._name = tree, name
        self.may_grow = tree.may_grow
        self._files: dict[str, EventFile] = {}
        self.records = EventRecords()
        #: Under "text" the last text of each tag, under "hparams" the parameters, and under
        #: "skipped" how many values of each other kind there are. An update replaces it.
        self.attributes = {"text": {}, "hparams": {}, "skipped": {}}

    def stamp(self) -> str:
        return _joined(self._stamps())

    def update(self, progress: Progress, until: int | None, *, growing: bool) -> None:
        stamps = self._stamps()
        if not any(stamps.values()):
            raise DamagedError(self._tree.label(self._name), "is not there any more")
        self._files = {name: self._file(name, stamp) for name, stamp in stamps.items()}
        unread = [file for name, file in self._files.items() if file.stamp != stamps[name]]
        if unread:
            sizes = ((self._tree.size(file.name) or 0) - file.position for file in unread)
            progress.begin("Reading events", sum(sizes), "B")
        for file in unread:
            for length in file.read_on(stamps[file.name]):
                self._publish(stamps, complete=False, growing=True)
                progress.advance(length)
                give_way()
                if until is not None and self.records.count >= until:
                    return
        self._publish(stamps, complete=True, growing=growing)

    def close(self) -> None:
        self._files, self.records = {}, EventRecords(generation=self.records.generation + 1)

    def _stamps(self) -> dict[str, str]:
        names = [self._name] if self._name else event_files(self._tree)
        return {name: self._tree.stamp(name) for name in names}

    def _file(self, name: str, stamp: str) -> EventFile:
        file = self._files.get(name)
        is_current = file and (file.stamp == stamp or file.still_holds())
        return file if file and is_current else EventFile(self._tree, name)

    def _publish(self, stamps: dict[str, str], *, complete: bool, growing: bool) -> None:
        files = list(self._files.values())
        parts = tuple((file, len(file.rows)) for file in files if len(file.rows))
        faults = []
        for file in files:
            # Only the last file is still being written.
            own = file.faults(growing=not complete or (growing and file is files[-1]))
            faults += own if self._name else [f"{file.name}: {fault}" for fault in own]
        self.attributes = {
            "text": {tag: text for file in files for tag, text in file.texts.items()},
            "hparams": {key: value for file in files for key, value in file.hparams.items()},
            "skipped": dict(sum((file.skipped for file in files), Counter[str]())),
        }
        self.records = EventRecords(
            count=sum(count for _, count in parts),
            complete=complete,
            waiting=complete and growing and files[-1].position < files[-1].size,
            generation=self.records.generation + (not _extends(parts, self.records.parts)),
            invalid_lines=sum(file.damaged_records for file in files),
            faults=tuple(faults),
            stamp=_joined(stamps),
            stored_bytes=sum(file.size for file in files),
            parts=parts,
        )


def _joined(stamps: dict[str, str]) -> str:
    return " ".join(stamps.values())


def _extends(
    new: tuple[tuple[EventFile, int], ...], old: tuple[tuple[EventFile, int], ...]
) -> bool:
    """Whether rows were added only at the end."""
    last = len(old) - 1
    return not old or (
        len(new) > last and new[:last] == old[:last] and new[last][0] is old[last][0]
    )
