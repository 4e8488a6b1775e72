"""A table as the views see it: its records and its telemetry so far, and following it."""

import functools

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QObject, Signal

from runglass.backend.core.progress import Progress
from runglass.backend.data.table import TableRecords
from runglass.backend.data.table_source import TableSource
from runglass.backend.telemetry.reader import Telemetry, TelemetryReader
from runglass.backend.telemetry.roles import FieldChoice
from runglass.models.background_scan import BackgroundScan
from runglass.models.follower import Follower
from runglass.models.jobs import Jobs

#: So many records get their timeline before the rest of the table is read.
_HEAD_RECORDS = 5000


class TableFeed(QObject):
    """Reads a table in the background, and again whenever it changes."""

    #: There are more records, or other ones.
    records_changed = Signal()
    #: Comes first when the old records are gone: the file was truncated or replaced.
    replaced = Signal()
    telemetry_changed = Signal()
    #: Anything may have changed, such as whether it is still reading.
    advanced = Signal()

    def __init__(
        self, parent: QObject, jobs: Jobs, source: TableSource, choice: FieldChoice
    ) -> None:
        super().__init__(parent)
        self.source, self.choice = source, choice
        self.records, self.telemetry = TableRecords(), Telemetry()
        self.scan = BackgroundScan(self, jobs, f"Read {source.title}")
        self.scan.advanced.connect(self._look)
        self.can_follow = self.following = source.table.may_grow
        self._reader = TelemetryReader(choice)
        self._matches: NDArray[np.int64] | None = None
        self._follower: Follower | None = None
        self.refresh()

    def refresh(self) -> None:
        work = functools.partial(_catch_up, self.source, self._reader, self._matches)
        self.scan.run(functools.partial(work, self.following, self._follower is None))

    def draw_only(self, matches: NDArray[np.int64] | None) -> None:
        """Leave all but the records with these numbers out of the telemetry. None is for all."""
        if matches is not None or self._matches is not None:
            self._matches = matches
            self.refresh()

    def choose(self, choice: FieldChoice) -> None:
        if choice != self.choice:
            self.choice, self._reader = choice, TelemetryReader(choice)
            self.scan.drop()
            self.refresh()

    def set_following(self, following: bool) -> None:
        self.following = following and self.can_follow
        if self._follower:
            self._follower.set_following(self.following)
        self.advanced.emit()

    def _look(self) -> None:
        before, records = self.records, self.source.records
        if records != before:
            self.records = records
            if before.count and records.generation != before.generation:
                self.replaced.emit()
            self.records_changed.emit()
        telemetry = self._reader.telemetry
        # A new reader has nothing yet, and the old picture is better than a blank.
        if telemetry is not self.telemetry and (telemetry.records or not self.scan.running):
            self.telemetry = telemetry
            self.telemetry_changed.emit()
        if self.can_follow and not (self._follower or self.scan.running):
            self._watch()
        self.advanced.emit()

    def _watch(self) -> None:
        stamp, location = self.source.table.stamp, self.source.location
        self._follower = Follower(self, stamp, [location, location.parent], self.records.stamp)
        self._follower.changed.connect(self._follow)
        self._follower.set_following(self.following)

    def _follow(self) -> None:
        if not self.scan.stopped:
            self.refresh()


def _catch_up(
    source: TableSource,
    reader: TelemetryReader,
    matches: NDArray[np.int64] | None,
    following: bool,
    is_first_look: bool,
    progress: Progress,
) -> None:
    # A torn last line that is there from the start may well be all that a crash left.
    growing = following and (not is_first_look or source.table.is_being_written())
    if not source.records.count:
        head = source.update(progress, until=_HEAD_RECORDS, growing=growing)
        reader.catch_up(head, progress, matches)
    reader.catch_up(source.update(progress, growing=growing), progress, matches)
