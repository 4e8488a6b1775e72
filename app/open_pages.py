"""The open sources: opening each on a worker thread, and closing it once nothing reads it."""

import bisect
import functools
from dataclasses import dataclass, field, replace
from typing import Any

from PySide6.QtCore import QObject, QTimer, Signal

from runglass.app.memory import collector
from runglass.app.workspace import Workspace, WorkspaceEntry, is_workspace, read_workspace
from runglass.backend.core.errors import RunglassError
from runglass.backend.core.progress import Progress
from runglass.backend.data.source import Source
from runglass.backend.files import Location
from runglass.backend.formats.registry import open_source
from runglass.models.reader import Reader
from runglass.models.thread_pool import Task, thread_pool
from runglass.views.common.forgetting import have_styles_forgotten
from runglass.views.common.host import Host
from runglass.views.common.page import Page
from runglass.views.pages import page_class

#: An opening that takes longer gets a page that says so, and offers to cancel it.
_SLOW_MS = 400


@dataclass(eq=False)
class PendingSource:
    """A source that has its place under Sources but no page: it is opening, away or skipped."""

    entry: WorkspaceEntry
    #: Its place among all that were asked for, since they finish in any order.
    turn: int
    #: Why it is not open. None while it is opening.
    error: RunglassError | None = None
    progress: Progress = field(default_factory=Progress)


class OpenPages(QObject):
    """The pages of the open sources, and the sources that have none yet. They open side by side."""

    #: Pages came or went, or another is current.
    changed = Signal()
    added = Signal(object)
    #: Carries a new page that has no saved state to go by.
    opened_afresh = Signal(object)
    #: Carries the location of a source that is about to be opened again.
    reloading = Signal(object)
    failed = Signal(object)
    workspace_found = Signal(object)
    #: Carries the error of a source that was closed, or is being tried again.
    failure_withdrawn = Signal(object)

    def __init__(self, parent: QObject, host: Host) -> None:
        super().__init__(parent)
        self.current: Page | None = None
        #: In the order of their turns.
        self.pending: list[PendingSource] = []
        #: The one that is shown in place of a page, if any.
        self.current_pending: PendingSource | None = None
        self._host = host
        self._turns: dict[Page, int] = {}
        self._unpresented = 0
        self._last_turn = 0
        #: The turn of what the user most recently asked to see.
        self._wanted = 0

    @property
    def pages(self) -> list[Page]:
        return sorted(self._turns, key=self._turns.__getitem__)

    @property
    def is_opening(self) -> bool:
        """Whether any source has yet to get its page, or its page to be shown."""
        return bool(self._unpresented) or any(each.error is None for each in self.pending)

    def entries(self) -> tuple[WorkspaceEntry, ...]:
        """All that is open or pending, in order."""
        by_turn = {each.turn: each.entry for each in self.pending}
        by_turn |= {turn: entry_of(page) for page, turn in self._turns.items()}
        return tuple(by_turn[turn] for turn in sorted(by_turn))

    def page_of(self, entry: WorkspaceEntry) -> Page | None:
        """The page of that source, if it is open."""
        identity = (entry.kind, tuple(map(Location.of, entry.paths)))
        pages = (p for p in self._turns if (p.source.kind, p.source.locations) == identity)
        return next(pages, None)

    def current_position(self) -> int:
        """The place among `entries` of what is shown, or is about to be."""
        turns = sorted({*self._turns.values(), *(each.turn for each in self.pending)})
        turn = self._turns[self.current] if self.current else self._wanted
        return turns.index(turn) if turn in turns else 0

    def open(
        self,
        entry: WorkspaceEntry,
        *,
        show: bool = True,
        turn: int | None = None,
        listed: bool = False,
        exact: bool = True,
    ) -> None:
        """Start opening a source, in the place of `turn` if it is a repeat.

        One that is `listed` in a workspace keeps its place if it fails, and is never a workspace
        itself, or it could list itself. `exact` is that of `open_source`.
        """
        opening = self._add_pending(entry, turn)
        if show:
            self._wanted = opening.turn
            QTimer.singleShot(_SLOW_MS, self, functools.partial(self._show_if_slow, opening))
        work = functools.partial(_open, entry, listed=listed, exact=exact)
        finish = functools.partial(self._finish_opening, opening, listed, turn is not None)
        thread_pool().start(Task(work, finish, progress=opening.progress))
        self.changed.emit()

    def show(self, page: Page | None) -> None:
        self.current, self.current_pending = page, None
        self.changed.emit()

    def list_unopened(self, entry: WorkspaceEntry, cause: str) -> None:
        """Give a source its place in the session without touching it."""
        self._add_pending(entry).error = RunglassError(entry.paths[0], cause)
        self.changed.emit()

    def show_pending(self, pending: PendingSource) -> None:
        self.current, self.current_pending, self._wanted = None, pending, pending.turn
        self.changed.emit()

    def retry(self, pending: PendingSource) -> None:
        self._remove_pending(pending)
        self.open(replace(pending.entry, awaits_consent=False), turn=pending.turn, listed=True)

    def close_pending(self, pending: PendingSource) -> None:
        """An opening is cancelled, and not waited for."""
        self._remove_pending(pending)
        self.show(self.current or next(reversed(self.pages), None))

    def choose(self, page: Page) -> None:
        """Show a page at the user's wish, which no source that opens later overrides."""
        self._wanted = self._turns[page]
        self.show(page)

    def reload(self, page: Page) -> None:
        entry, turn = entry_of(page), self._turns[page]
        self.reloading.emit(page.source.location)
        self.close(page)
        self.open(entry, turn=turn, listed=True)

    def close(self, page: Page) -> None:
        """Jobs that write an output go on, and the source stays open for them."""
        position = self.pages.index(page)
        del self._turns[page]
        remaining = self.pages
        following = remaining[min(position, len(remaining) - 1)] if remaining else None
        if page is self.current:
            self.current = following
        self.changed.emit()
        for widget in (page.inspector, page):
            widget.hide()
            have_styles_forgotten(widget)
            widget.deleteLater()
        tasks = self._stop_work(page)
        _close_after(page.source, tasks)
        collector().expect_garbage()

    def close_all(self) -> None:
        for pending in self.pending:
            pending.progress.cancel()
        self.pending.clear()
        self.show(None)
        for page in self.pages:
            self.close(page)

    def _add_pending(self, entry: WorkspaceEntry, turn: int | None = None) -> PendingSource:
        self._last_turn += 1
        pending = PendingSource(entry, turn or self._last_turn)
        bisect.insort(self.pending, pending, key=lambda each: each.turn)
        return pending

    def _remove_pending(self, pending: PendingSource) -> None:
        pending.progress.cancel()
        self.pending.remove(pending)
        if pending is self.current_pending:
            self.current_pending = None
        if pending.error:
            self.failure_withdrawn.emit(pending.error)

    def _take_failed(self, paths: tuple[str, ...], kind: str | None) -> PendingSource | None:
        """Remove and return an earlier try at this source, if there is one."""
        for pending in self.pending:
            if (
                pending.error
                and pending.entry.paths == paths
                and pending.entry.kind in (kind, None)
            ):
                self._remove_pending(pending)
                return pending
        return None

    def _show_if_slow(self, opening: PendingSource) -> None:
        if opening in self.pending and opening.error is None and opening.turn == self._wanted:
            self.show_pending(opening)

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
        for reader in readers:
            reader.cancel()
        return [*(task for each in readers for task in each.unfinished), *(j.task for j in jobs)]

    def _finish_opening(
        self,
        opening: PendingSource,
        listed: bool,
        is_repeat: bool,
        opened: Any,
        error: RunglassError | None,
    ) -> None:
        if opening not in self.pending:
            if isinstance(opened, Source):
                _close_after(opened, [])
            return
        error = error and RunglassError(error.where or opening.entry.paths[0], error.cause)
        try:
            if error and listed:
                self._take_failed(opening.entry.paths, opening.entry.kind)
                opening.error = error
                if is_repeat and opening.turn == self._wanted:
                    self.show_pending(opening)
            else:
                self._remove_pending(opening)
            if error:
                self.failed.emit(error)
            elif isinstance(opened, Source):
                self._take(opening, opened)
            else:
                self.workspace_found.emit(opened)
        finally:
            if not (self.current or self.current_pending or isinstance(opened, Source)):
                self.current = next(reversed(self.pages), None)
            self.changed.emit()

    def _take(self, opening: PendingSource, source: Source) -> None:
        opened = WorkspaceEntry(tuple(map(str, source.locations)), source.kind)
        unopened = self._take_failed(opened.paths, source.kind)
        state = opening.entry.state
        if unopened and not (state or unopened.entry.awaits_consent):
            state = unopened.entry.state
        page = self.page_of(opened)
        if page is None:
            page = page_class(source.kind)(source, self._host)
            self._turns[page] = opening.turn
            page.views_changed.connect(self.changed)
            if not state:
                self.opened_afresh.emit(page)
        else:
            _close_after(source, [])
        self.added.emit(page)
        if state:
            page.restore(state)
        # Building a page and showing it take a frame or two each, so each gets a turn of its own.
        self._unpresented += 1
        thread_pool().start(Task(None, lambda *_: self._present(page, opening.turn)))

    def _present(self, page: Page, turn: int) -> None:
        self._unpresented -= 1
        is_blank = self.current is None and self.current_pending is None
        if page in self._turns and (turn == self._wanted or is_blank):
            self.show(page)
            page.setFocus()


def entry_of(page: Page) -> WorkspaceEntry:
    """What opens the page's source again, as it is shown now."""
    return WorkspaceEntry(tuple(map(str, page.source.locations)), page.source.kind, page.state())


def _open(
    entry: WorkspaceEntry, progress: Progress, *, listed: bool, exact: bool
) -> Source | Workspace:
    first = Location.of(entry.paths[0])
    if entry.kind is None and not (listed or first.is_remote) and is_workspace(first.local_path):
        return read_workspace(first.local_path)
    source = open_source(*entry.paths, kind=entry.kind, exact=exact, progress=progress)
    page_class(source.kind)  # imported here, where it does not hold up the window
    return source


def _close_after(source: Source, tasks: list[Task]) -> None:
    def close(progress: Progress) -> None:
        for task in tasks:
            task.ended.wait()
        source.close()

    thread_pool().start(Task(close, None))
