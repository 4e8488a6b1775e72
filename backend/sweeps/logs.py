"""Reading the logs of training runs, and of one that is being written only what is new."""

import contextlib
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from runglass.backend.core.errors import UnsupportedError
from runglass.backend.core.problems import Problems
from runglass.backend.core.progress import Progress
from runglass.backend.data.table_source import TableSource
from runglass.backend.files import Place, Tree
from runglass.backend.files.place import place_in
from runglass.backend.formats.registry import open_place
from runglass.backend.formats.resting import has_rested
from runglass.backend.sweeps.discovery import LogPlace, is_named_like_a_log
from runglass.backend.telemetry.columns import sample_of
from runglass.backend.telemetry.curves import CurveReader, LogCurves
from runglass.backend.telemetry.findings import QUIET_SECONDS
from runglass.backend.telemetry.roles import XGuess

_SAMPLE_RECORDS = 256
#: Each holds some megabytes. Further ones that grow are read from their start each time.
_MOST_OPEN = 32


class LogContent(NamedTuple):
    """A log's curves, and what it holds beside them."""

    curves: LogCurves
    attributes: Mapping[str, Any]
    #: How messages name the log.
    label: str


@dataclass
class _OpenLog:
    source: TableSource
    closing: contextlib.ExitStack
    reader: CurveReader = field(default_factory=CurveReader)
    read_at: float = 0.0


class LogShelf:
    """Reads logs, one at a time. One that is asked for a second time is growing, and stays open."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        #: When each log was read whose last record waits for its line's end.
        self._unfinished: dict[str, float] = {}
        self._seen: set[str] = set()
        self._open: dict[str, _OpenLog] = {}
        self._is_closed = False

    def read(
        self, log: LogPlace, problems: Problems, progress: Progress, *, growing: bool
    ) -> LogContent | None:
        """None for what is no log after all, such as plain text or a data set."""
        progress = _Unreported(progress)
        opened = self._open.pop(log.path, None) or self._opened_log(log, progress)
        if opened is None:
            return None
        with contextlib.ExitStack() as closing:
            closing.push(opened.closing)
            source = opened.source
            may_rest = growing and source.table.is_being_written()
            records = source.update(progress, growing=growing)
            # The update may have found a change, which counts as new however old it is.
            may_rest = may_rest or (records.waiting and source.table.is_being_written())
            curves = opened.reader.catch_up(records, progress)
            self._unfinished.pop(log.path, None)
            if may_rest and records.waiting:
                self._unfinished[log.path] = time.monotonic()
            for problem in source.problems:
                problems.add(*problem)
            has_room = len(self._open) < _MOST_OPEN and not self._is_closed
            # Until it has numbers, its format may have been guessed wrongly.
            if growing and curves.metrics and log.path in self._seen and has_room:
                opened.read_at, self._open[log.path] = time.monotonic(), opened
                closing.pop_all()
            self._seen.add(log.path)
            return LogContent(curves, source.table.attributes, source.label)

    def has_come_to_rest(self, log: LogPlace) -> bool:
        """Whether a last record that was left waiting would count if the log were read again."""
        read_at = self._unfinished.get(log.path)
        return read_at is not None and has_rested(self.tree, log.path, changed_at=read_at)

    def close_idle(self, seconds: float = QUIET_SECONDS) -> None:
        """Close the logs that were not read for so long."""
        for path, opened in list(self._open.items()):
            if time.monotonic() - opened.read_at >= seconds:
                self._open.pop(path, None)
                opened.closing.close()

    def close(self) -> None:
        self._is_closed = True
        self.close_idle(0)

    def _opened_log(self, log: LogPlace, progress: Progress) -> _OpenLog | None:
        with contextlib.ExitStack() as stack:
            source = stack.enter_context(_opened(self.tree, log, progress))
            if source and (_is_sure(log) or _has_steps(source, progress)):
                return _OpenLog(source, stack.pop_all())
        return None


@contextlib.contextmanager
def _opened(tree: Tree, log: LogPlace, progress: Progress) -> Iterator[TableSource | None]:
    """It leaves the tree open, which in a zip all logs share."""
    with contextlib.ExitStack() as stack:
        if log.is_events:
            folder = tree.child(log.path)
            source = open_place(Place(folder.location, folder), "tfevents", progress)
        else:
            inner, _, name = log.path.rpartition("/")
            place = stack.enter_context(place_in(tree.child(inner), name))
            try:
                source = open_place(replace(place, exact=not log.is_given), None, progress)
            except UnsupportedError:
                if log.is_given:
                    raise
                source = None
        if isinstance(source, TableSource):
            stack.callback(source.table.close)
        elif source and tree.is_local:
            stack.callback(source.close)
        yield source if isinstance(source, TableSource) else None


def _is_sure(log: LogPlace) -> bool:
    return log.is_given or log.is_events or is_named_like_a_log(log.path.rpartition("/")[2])


def _has_steps(source: TableSource, progress: Progress) -> bool:
    records = source.update(progress, until=_SAMPLE_RECORDS, growing=True)
    return bool(sample_of(records, _SAMPLE_RECORDS, progress).clock(XGuess.COUNT).field)


class _Unreported(Progress):
    """Is cancelled with `outer`, but leaves it to count runs rather than one log's bytes."""

    def __init__(self, outer: Progress) -> None:
        super().__init__()
        self._outer = outer

    def check(self) -> None:
        self._outer.check()

    @property
    def cancelled(self) -> bool:
        return self._outer.cancelled
