"""The open sources: opening each on a worker thread, and closing it once nothing reads it."""

import functools
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, QTimer, Signal

from runglass.app.memory import collector
from runglass.app.workspace import Entry, Workspace, is_workspace, read_workspace
from runglass.backend.errors import RunglassError
from runglass.backend.progress import Progress
from runglass.backend.source import Source
from runglass.backend.sources import open_source
from runglass.models.pool import Task, pool
from runglass.models.reader import Reader
from runglass.views.common.host import Host
from runglass.views.common.page import Page
from runglass.views.pages import page_class

# Opening imports a kind's package, and two threads that enter one by different modules deadlock.
_ONE_AT_A_TIME = threading.Lock()


@dataclass(eq=False)
class _Opening:
    entry: Entry
    #: Its place among all that were asked for, since they finish in any order.
    turn: int


class OpenPages(QObject):
    #: Pages came or went, or another is current.
    changed = Signal()
    added = Signal(object)
    failed = Signal(object)
    workspace_found = Signal(object)

    def __init__(self, parent: QObject, host: Host) -> None:
        super().__init__(parent)
        self.current: Page | None = None
        self._host = host
        self._turns: dict[Page, int] = {}
        self._openings: list[_Opening] = []
        self._last_turn = 0
        #: The turn of what the user most recently asked to see.
        self._wanted = 0

    @property
    def pages(self) -> list[Page]:
        return sorted(self._turns, key=self._turns.__getitem__)

    @property
    def opening(self) -> list[Entry]:
        return [opening.entry for opening in self._openings]

    def entries(self) -> tuple[Entry, ...]:
        """All that is open or opening, in order."""
        by_turn = {opening.turn: opening.entry for opening in self._openings}
        by_turn |= {turn: _entry_of(page) for page, turn in self._turns.items()}
        return tuple(by_turn[turn] for turn in sorted(by_turn))

    def open(
        self, entry: Entry, *, show: bool = True, turn: int | None = None, listed: bool = False
    ) -> None:
        """What is `listed` in a workspace is never one itself, or it could list itself."""
        self._last_turn += 1
        opening = _Opening(entry, turn or self._last_turn)
        self._wanted = opening.turn if show else self._wanted
        self._openings.append(opening)
        finish = functools.partial(self._finish_opening, opening)
        pool().start(Task(functools.partial(_open, entry, listed), finish))
        self.changed.emit()

    def show(self, page: Page | None) -> None:
        self.current = page
        self.changed.emit()

    def reload(self, page: Page) -> None:
        entry, turn = _entry_of(page), self._turns[page]
        self.close(page)
        self.open(entry, turn=turn)

    def close(self, page: Page) -> None:
        """Jobs that write an output go on, and the source stays open for them."""
        position = self.pages.index(page)
        del self._turns[page]
        remaining = self.pages
        following = remaining[min(position, len(remaining) - 1)] if remaining else None
        self.show(following if page is self.current else self.current)
        tasks = self._stop_work(page)
        for widget in (page.inspector, page):
            widget.hide()
            widget.deleteLater()
        _close_after(page.source, tasks)
        collector().expect_garbage()

    def close_all(self) -> None:
        self._openings.clear()
        self.show(None)
        for page in self.pages:
            self.close(page)

    def _stop_work(self, page: Page) -> list[Task]:
        """Returns the tasks that may still touch the page's source."""
        roots = (page, page.inspector)
        for timer in (timer for root in roots for timer in root.findChildren(QTimer)):
            timer.stop()
        readers = [reader for root in roots for reader in root.findChildren(Reader)]
        jobs = [job for job in self._host.jobs.running if job.belongs_to(*roots)]
        for job in jobs:
            if job.quiet:
                job.cancel()
        return [*filter(None, (reader.cancel() for reader in readers)), *(j.task for j in jobs)]

    def _finish_opening(self, opening: _Opening, opened: Any, error: RunglassError | None) -> None:
        is_wanted = opening in self._openings
        self._openings = [other for other in self._openings if other is not opening]
        try:
            if isinstance(opened, Source) and is_wanted:
                self._take(opening, opened)
            elif isinstance(opened, Source):
                _close_after(opened, [])
            elif is_wanted and error:
                self.failed.emit(RunglassError(error.where or opening.entry.paths[0], error.cause))
            elif is_wanted:
                self.workspace_found.emit(opened)
        finally:
            self.changed.emit()

    def _take(self, opening: _Opening, source: Source) -> None:
        identity = (source.kind, source.paths)
        page = next((p for p in self._turns if (p.source.kind, p.source.paths) == identity), None)
        if page is None:
            page = page_class(source.kind)(source, self._host)
            self._turns[page] = opening.turn
            page.views_changed.connect(self.changed)
        else:
            _close_after(source, [])
        self.added.emit(page)
        if opening.entry.state:
            page.restore(opening.entry.state)
        # Building a page and showing it take a frame or two each, so each gets a turn of its own.
        pool().start(Task(None, lambda *_: self._present(page, opening.turn)))

    def _present(self, page: Page, turn: int) -> None:
        if page in self._turns and (turn == self._wanted or self.current is None):
            self.show(page)
            page.setFocus()


def _entry_of(page: Page) -> Entry:
    return Entry(tuple(map(str, page.source.paths)), page.source.kind, page.state())


def _open(entry: Entry, listed: bool, progress: Progress) -> Source | Workspace:
    if entry.kind is None and not listed and is_workspace(Path(entry.paths[0])):
        return read_workspace(Path(entry.paths[0]))
    with _ONE_AT_A_TIME:
        progress.check()
        source = open_source(*entry.paths, kind=entry.kind)
        page_class(source.kind)  # imported here, where it does not hold up the window
    return source


def _close_after(source: Source, tasks: list[Task]) -> None:
    def close(progress: Progress) -> None:
        for task in tasks:
            task.ended.wait()
        source.close()

    pool().start(Task(close, None))
