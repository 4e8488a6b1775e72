"""The main window. It is the `Host` of its pages."""

import functools
import os
from collections.abc import Iterable
from itertools import zip_longest

from PySide6.QtCore import QByteArray, QEvent, QSize, Qt, QTimer
from PySide6.QtGui import (
    QAction,
    QCloseEvent,
    QDragEnterEvent,
    QDragMoveEvent,
    QDropEvent,
    QGuiApplication,
    QKeyEvent,
)
from PySide6.QtWidgets import QMainWindow, QMenu, QWidget

from runglass.app.actions import build_menus, build_toolbar
from runglass.app.application import is_sample
from runglass.app.bookmarks import Bookmarks
from runglass.app.history import History
from runglass.app.links import carried_locations
from runglass.app.logs import details_of, log_unexpected
from runglass.app.open_pages import OpenPages, PendingSource
from runglass.app.panels import Panels
from runglass.app.session import Session
from runglass.app.settings import MOST_RECENT, Settings, load_settings, save_settings
from runglass.app.window_commands import WindowCommands
from runglass.app.workspace import Workspace, WorkspaceEntry
from runglass.backend.core.errors import RunglassError
from runglass.backend.core.priority import window_first
from runglass.backend.core.problems import Problem, Problems
from runglass.backend.core.units import format_count
from runglass.backend.data.source import Source
from runglass.backend.files import Location, LocationLike, bytes_fetched
from runglass.backend.formats.registry import installed_formats
from runglass.backend.recording.resident import resident_model
from runglass.models.items import one_line
from runglass.models.jobs import Job, Jobs, JobState
from runglass.models.reader import Reader, is_reading
from runglass.views.common.controls import literal
from runglass.views.common.dialogs import confirm, confirm_connecting
from runglass.views.common.page import Page
from runglass.views.common.theme import appearance
from runglass.views.shell.jobs_panel import REFRESH_MS
from runglass.views.shell.sources_tree import GreyedRow
from runglass.views.shell.status_bar import StatusBar
from runglass.views.shell.unopened import UnopenedView
from runglass.views.shell.welcome import Welcome

_SOURCE_MENU = ("rename", "compare", "overlay", "bundle", "verify", "copy_path", "reload", "close")
#: The Jobs panel takes room from the plots, so it stays shut for a job that is over sooner.
_LONG_JOB_MS = 800


class MainWindow(QMainWindow):
    """The window: it opens sources, and holds their pages, the jobs and the problems."""

    def __init__(self, *, remember: bool = True) -> None:
        """Without `remember` it stores nothing: no recent files, settings or session."""
        super().__init__()
        self.jobs = Jobs(self)
        #: Those that belong to no open source, such as a path that did not open.
        self.problems = Problems()
        self.settings = load_settings(self.problems)
        appearance().choose_theme(self.settings.theme)
        appearance().changed.connect(self._restyle)
        self._restyle()
        self.open_pages = OpenPages(self, self)
        self.welcome = Welcome(self.windowIcon(), self.trigger, self.open)
        self.unopened_view = UnopenedView(self.trigger)
        self.panels = Panels(self, self.welcome, self.unopened_view)
        self.bookmarks = Bookmarks(self.open_pages, self.panels)
        self.history = History(self.open_pages)
        self.session = Session(self)
        self.menu_actions = build_menus(self, self.trigger)
        self.toolbar = build_toolbar(self, self.menu_actions)
        self.status = StatusBar(
            lambda: self.trigger("panel.jobs"), lambda: self.trigger("panel.problems")
        )
        self._commands = WindowCommands(self)
        self._remember = remember
        self._settings_writer = Reader(self)
        self._recent_menu = QMenu(self)
        self.setCentralWidget(self.panels)
        self.setStatusBar(self.status)
        self.setAcceptDrops(True)
        self.resize(self.screen().availableSize().boundedTo(QSize(1440, 900)))
        self._connect()
        self._apply_settings()
        self._show_pages()
        self._formats_reader = Reader(self)
        self._formats_reader.request(lambda _: installed_formats().failures, self._list_failures)
        if remember:
            self.session.keep_saved()

    @property
    def page(self) -> Page | None:
        return self.open_pages.current

    @property
    def is_loading(self) -> bool:
        """Whether a source is opening, or anything on screen waits for its data."""
        pages = self.open_pages
        return pages.is_opening or is_reading(self) or any(page.is_loading for page in pages.pages)

    def open(self, *locations: LocationLike, kind: str | None = None) -> None:
        self.open_pages.open(
            WorkspaceEntry(tuple(str(Location.of(each)) for each in locations), kind)
        )

    def open_each(self, locations: Iterable[LocationLike]) -> None:
        """Where a drop, the Open dialog and the command line all end up."""
        self.panels.notice.hide()
        for location in locations:
            self.open(location)

    def adopt(self, page: QWidget, inspector: QWidget) -> None:
        self.panels.add_page(page, inspector)

    def close_source(self, source: Source) -> None:
        for page in self.open_pages.pages:
            if page.source is source:
                self.open_pages.close(page)

    def sources(self) -> list[Source]:
        return [page.source for page in self.open_pages.pages]

    def show_status(self, text: str) -> None:
        self.status.say(text)

    def trigger(self, action_id: str) -> None:
        if command := self._commands.available().get(action_id):
            command()

    def report_problem(self, error: RunglassError) -> None:
        self.problems.record(error)
        self.panels.notice.say(str(error), "bad")

    def report_unexpected(self, error: BaseException) -> None:
        copy = functools.partial(QGuiApplication.clipboard().setText, details_of(error))
        text = f"Something went wrong, and Runglass goes on: {log_unexpected(error)}"
        self.panels.notice.say(text, "bad", ("Copy details", copy))

    def change_settings(self, settings: Settings) -> None:
        self.settings = settings
        self._apply_settings()
        if self._remember:
            self._settings_writer.request(lambda _: save_settings(settings), lambda _: None)

    def workspace(self) -> Workspace:
        geometry = bytes(self.saveGeometry().toBase64().data()).decode()
        return Workspace(
            self.open_pages.entries(),
            self.open_pages.current_position(),
            {"geometry": geometry, **self.panels.state()},
            self.bookmarks.all,
        )

    def restore(self, workspace: Workspace, *, skip_sources: bool = False) -> None:
        """Its sources join those that are open. With `skip_sources` they are only listed."""
        if not self.isVisible():
            geometry = str(workspace.layout.get("geometry"))
            self.restoreGeometry(QByteArray.fromBase64(geometry.encode(errors="ignore")))
        for index, entry in enumerate(workspace.sources):
            if skip_sources:
                self.open_pages.list_unopened(entry, "was skipped when Runglass started")
            elif entry.awaits_consent:
                servers = ", ".join(entry.servers())
                self.open_pages.list_unopened(entry, f"waits for you to connect to {servers}")
            else:
                self.open_pages.open(entry, show=index == workspace.current, listed=True)
        self.bookmarks.add(workspace.bookmarks)
        self.panels.restore(workspace.layout)

    def open_workspace(self, workspace: Workspace) -> None:
        """Restore a workspace file. It may be anyone's, so it contacts no server unasked."""
        servers = workspace.servers()
        self.restore(workspace.with_consent(not servers or confirm_connecting(self, servers)))

    def restore_session(self) -> None:
        self.session.restore()

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        self.dragMoveEvent(event)

    def dragMoveEvent(self, event: QDragMoveEvent) -> None:
        if carried_locations(event.mimeData()):
            # Never as a move, after which a file manager would delete the source.
            event.setDropAction(Qt.DropAction.CopyAction)
            event.accept()

    def dropEvent(self, event: QDropEvent) -> None:
        event.setDropAction(Qt.DropAction.CopyAction)
        event.accept()
        self.open_each(carried_locations(event.mimeData()))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """`0` is no shortcut, which would take it from lists that are searched by typing."""
        if event.key() == Qt.Key.Key_0:
            self.menu_actions["plot.reset"].trigger()
        else:
            super().keyPressEvent(event)

    def closeEvent(self, event: QCloseEvent) -> None:
        if not self._may_stop_jobs():
            event.ignore()
            return
        should_save = self._remember and self.isVisible()
        self.session.end(save=should_save)
        if should_save:
            with self.problems.recording():
                save_settings(self.settings)
        for job in self.jobs.running:
            job.cancel()
        self.open_pages.close_all()

    def quit_unasked(self) -> None:
        """When the system or the terminal ends us, nobody is there to answer a question."""
        for job in self.jobs.running:
            job.cancel()
        self.close()
        QGuiApplication.exit()

    def _may_stop_jobs(self) -> bool:
        titles = [j.title for j in self.jobs.running if not j.quiet and not j.progress.cancelled]
        question = f"Cancel {format_count(len(titles), 'running job')} and quit?"
        return not titles or confirm(self, question, "\n".join(titles), "Quit")

    def _connect(self) -> None:
        self.open_pages.changed.connect(self._show_pages)
        self.open_pages.added.connect(self._note_recent)
        self.open_pages.failed.connect(self.report_problem)
        self.open_pages.workspace_found.connect(self.open_workspace)
        self.open_pages.failure_withdrawn.connect(self._forget_failure)
        self.jobs.started.connect(self._watch_job)
        self.jobs.ended.connect(self._tell_of_job)
        self.panels.sources.chosen.connect(self._choose)
        self.open_pages.reloading.connect(self._forget_failures_in)
        self.panels.sources.unopened_chosen.connect(self._choose_unopened)
        self.panels.sources.addActions([self.menu_actions[name] for name in _SOURCE_MENU])
        self.menu_actions["recent"].setMenu(self._recent_menu)
        self._recent_menu.addActions([QAction(self) for _ in range(MOST_RECENT)])
        self._recent_menu.triggered.connect(lambda action: self.open(action.data()))
        timer = QTimer(self, interval=REFRESH_MS)
        timer.timeout.connect(self.refresh)
        timer.start()

    def refresh(self) -> None:
        """Workers add problems and make progress without a signal, so the window looks."""
        if self.panels.sources.has_stale_names():
            self._show_sources()
        if crash := resident_model().take_crash():
            self.panels.notice.say(f"{crash}. It is loaded again when it is next needed.", "bad")
        self.status.show_fetched(bytes_fetched())
        self.status.show_model(resident_model().status)
        lists: dict[Problems, Location | None] = {s.problems: s.location for s in self.sources()}
        self.panels.problems.show_problems({self.problems: None} | lists)
        if shown := self.open_pages.current_pending:
            detail = str(shown.error or shown.progress.stage or shown.entry.paths[0])
            self.unopened_view.describe(shown.entry.name, detail, is_opening=shown.error is None)
        self.panels.note_damage(any(lists))
        self.status.show_activity(self.jobs.running, self.panels.problems.count)
        available = self._commands.available()
        for action_id, action in self.menu_actions.items():
            action.setEnabled(action_id in available)
        self.menu_actions["recent"].setEnabled(bool(self.settings.recent))

    def event(self, event: QEvent) -> bool:
        if event.type() != QEvent.Type.UpdateRequest:
            return super().event(event)
        with window_first():  # this event paints all that is due in the window
            return super().event(event)

    def _apply_settings(self) -> None:
        self.settings.apply_budget()
        appearance().choose_theme(self.settings.theme)
        appearance().choose_color_map(self.settings.color_map)
        self.welcome.show_recent(self.settings.recent)
        for action, path in zip_longest(
            self._recent_menu.actions(), self.settings.recent[:MOST_RECENT]
        ):
            action.setText(literal(path or ""))
            action.setData(path)
            action.setVisible(path is not None)

    def _restyle(self) -> None:
        if self.styleSheet() != appearance().style_sheet:
            self.setStyleSheet(appearance().style_sheet)

    def _note_recent(self, page: Page) -> None:
        if len(page.source.locations) == 1 and not is_sample(page.source.location):
            self.change_settings(self.settings.with_recent(page.source.location))

    def _show_sources(self) -> None:
        pages = self.open_pages
        self.panels.sources.show_pages(
            pages.pages, list(map(_greyed_row, pages.pending)), self.page
        )

    def _show_pages(self) -> None:
        page, pages = self.page, self.open_pages.pages
        pending, shown = self.open_pages.pending, self.open_pages.current_pending
        self._show_sources()
        self.panels.show_page(page, has_sources=bool(pages or pending))
        if shown:
            self.panels.show_unopened(pending.index(shown))
        name = page and (page.given_name or page.source.title)
        self.setWindowTitle(f"{one_line(name)} – Runglass" if name else "Runglass")
        self.status.set_resting_text("   ".join(map(str, page.source.locations)) if page else "")
        self.refresh()

    def _choose(self, page: Page, view: str) -> None:
        if view:
            page.show_view(view)
        self.open_pages.choose(page)

    def _choose_unopened(self, position: int) -> None:
        self.open_pages.show_pending(self.open_pages.pending[position])

    def _forget_failure(self, error: RunglassError) -> None:
        self.problems.forget(error.where, exact=True)
        self.panels.notice.hide()

    def _forget_failures_in(self, location: Location) -> None:
        """Those that an inspector met, which are the window's and not the source's."""
        count = len(self.problems)
        self.problems.forget(str(location), exact=True)
        self.problems.forget(f"{location}{'/' if location.is_remote else os.sep}")
        if len(self.problems) < count:
            self.panels.notice.hide()

    def _list_failures(self, failures: Iterable[Problem]) -> None:
        for failure in failures:
            self.problems.add(*failure)

    def _watch_job(self, job: Job) -> None:
        def reveal_if_running() -> None:
            if job.running:
                self.panels.reveal(self.panels.jobs)

        if not job.quiet:
            QTimer.singleShot(_LONG_JOB_MS, self, reveal_if_running)

    def _tell_of_job(self, job: Job) -> None:
        if job.quiet or self.panels.jobs.isVisible():
            return
        if job.state is JobState.FAILED:
            self.panels.reveal(self.panels.jobs)
        elif result := job.outcome.result:
            self.status.say(job.status(), ("Open result", lambda: self.open(result)))
        else:
            self.status.say(f"{job.title}: {job.status()}")


def _greyed_row(pending: PendingSource) -> GreyedRow:
    if pending.error:
        return GreyedRow(pending.entry.name, str(pending.error))
    return GreyedRow(f"Opening {pending.entry.name}…", pending.entry.paths[0])
