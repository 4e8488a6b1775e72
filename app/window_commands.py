"""What the window's own actions do. A page may take over any of them."""

import functools
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QApplication, QLineEdit, QMessageBox, QWidget

from runglass.app.actions import WIDGET_KEYS
from runglass.app.application import SAMPLES, is_sample
from runglass.app.bundled_bookmarks import bookmarks_file, bundled_tree_of
from runglass.app.links import carried_locations, typed_location
from runglass.app.workspace import SUFFIX, Bookmark, write_workspace
from runglass.backend.core.disk_cache import clear_cache
from runglass.backend.core.errors import DamagedError
from runglass.backend.core.progress import Progress
from runglass.backend.core.units import format_bytes, format_count
from runglass.backend.data.source import Source
from runglass.backend.data.table_source import TableSource
from runglass.models.items import one_line
from runglass.models.jobs import JobOutcome
from runglass.views.common.dialogs import (
    ask_folder,
    ask_open_path,
    ask_open_paths,
    ask_text,
    confirm,
)
from runglass.views.common.figure import Figure
from runglass.views.common.page import Page
from runglass.views.common.saving import save_as
from runglass.views.common.theme import appearance
from runglass.views.shell.commands import Palette, ShortcutSheet
from runglass.views.shell.location_dialog import LocationDialog

if TYPE_CHECKING:
    from runglass.app.window import MainWindow

Commands = dict[str, Callable[[], object]]
_NOTES_LISTED = 8


class WindowCommands(QObject):
    """The commands that the window can carry out at this moment."""

    def __init__(self, window: "MainWindow") -> None:
        super().__init__(window)
        self._window = window

    def available(self) -> Commands:
        """By action id. It is asked several times a second, so it has to be cheap."""
        page = self._window.page
        commands = self._always() | self._on_several_sources() | self._on_unopened()
        history = self._window.history
        if history.can_go_back:
            commands["back"] = history.go_back
        if history.can_go_forward:
            commands["forward"] = history.go_forward
        if page:
            commands |= self._on_page(page) | dict(page.commands())
            if is_sample(page.source.location):
                commands.pop("run.delete", None)
        return commands

    def _always(self) -> Commands:
        window, panels = self._window, self._window.panels
        actions = [action for action in window.menu_actions.values() if not action.menu()]
        return {
            "open": lambda: window.open_each(ask_open_paths(window, "Open")),
            "open_folder": lambda: self._open_one(ask_folder(window, "Open folder")),
            "open_location": self._open_location,
            **{name: functools.partial(window.open, path) for name, path in SAMPLES.items()},
            "open_attention": self._open_attention,
            "paste": self._open_copied,
            "record": self._record,
            "explain": self._explain,
            "workspace.open": lambda: self._open_one(
                ask_open_path(window, "Open workspace", f"Workspace (*{SUFFIX})")
            ),
            "workspace.save": self._save_workspace,
            "quit": window.close,
            "preferences": self._show_preferences,
            "palette": lambda: Palette(window, actions).open(),
            "panel.sources": lambda: panels.toggle_side("sources"),
            "panel.inspector": lambda: panels.toggle_side("inspector"),
            "panel.jobs": lambda: panels.toggle_drawer(panels.jobs),
            "panel.problems": lambda: panels.toggle_drawer(panels.problems),
            "theme": self._switch_theme,
            "store.merge": self._merge,
            "cache.clear": lambda: window.jobs.start(window, "Clear the cache", _clear_cache),
            "shortcuts": lambda: ShortcutSheet(window, actions, WIDGET_KEYS).show(),
            "about": self._show_about,
        }

    def _on_page(self, page: Page) -> Commands:
        window, pages, source = self._window, self._window.open_pages, page.source
        commands: Commands = {
            "rename": lambda: self._rename(page),
            "bookmark": lambda: window.bookmarks.mark(page),
            "reload": lambda: pages.reload(page),
            "close": lambda: pages.close(page),
            "close_all": self._close_all,
            "copy_path": lambda: QGuiApplication.clipboard().setText(str(source.location)),
            "find": lambda: self._find(page),
            "verify": lambda: window.jobs.start(
                page, f"Verify {source.title}", functools.partial(_verify, source)
            ),
            "view.next": lambda: _step_view(page, 1),
            "view.previous": lambda: _step_view(page, -1),
            "source.next": lambda: self._step_source(page, 1),
            "source.previous": lambda: self._step_source(page, -1),
            "plot.copy": lambda: self._with_figure(page, lambda f: f.copy_figure()),
            "plot.save": lambda: self._with_figure(page, lambda f: f.save_figure()),
            "plot.export": lambda: self._with_figure(page, lambda f: f.export_figure_data()),
            "plot.reset": lambda: _reset_zoom(page),
        }
        if bundled_tree_of(source):
            commands["bundle"] = lambda: _export_bundle(page, window.bookmarks.of(page))
        return commands

    def _on_unopened(self) -> Commands:
        pages = self._window.open_pages
        commands: Commands = {"close_all": self._close_all} if pages.pending else {}
        if shown := pages.current_pending:
            commands |= {
                "reload": lambda: pages.retry(shown),
                "close": lambda: pages.close_pending(shown),
                "copy_path": lambda: QGuiApplication.clipboard().setText(shown.entry.paths[0]),
            }
        return commands

    def _on_several_sources(self) -> Commands:
        """On the sources selected in the tree, or if that is one, on all that are open."""
        window = self._window
        selected = [page.source for page in window.panels.sources.selected_pages()]
        sources = selected if len(selected) > 1 else window.sources()
        runs = [source.location for source in sources if source.kind == "run"]
        logs = [s.location for s in sources if s.kind == "run" or isinstance(s, TableSource)]
        commands: Commands = {}
        if len(runs) == 2:
            commands["compare"] = lambda: window.open(*runs, kind="run-comparison")
        elif runs:
            hint = "Open two runs, or select two under Sources with Ctrl+click."
            commands["compare"] = lambda: window.show_status(hint)
        if len(logs) > 1:
            commands["overlay"] = lambda: window.open(*logs, kind="overlay")
        return commands

    def _open_one(self, path: Path | str | None) -> None:
        self._window.open_each([path] if path else [])

    def _open_location(self) -> None:
        window = self._window
        LocationDialog(
            window, window.settings.recent, lambda text: window.open_each([typed_location(text)])
        ).open()

    def _open_copied(self) -> None:
        copied = QGuiApplication.clipboard().mimeData()
        if locations := carried_locations(copied) if copied else []:
            self._window.open_each(locations)
        else:
            self._window.show_status("The clipboard holds no link, path or file.")

    def _rename(self, page: Page) -> None:
        question = (
            "A name for this source in Runglass. Its files keep theirs. Empty is the default."
        )
        name = ask_text(self._window, "Rename source", question, page.given_name)
        if name is not None:
            page.given_name = name
            self._window.bookmarks.follow_name(page)
            self._window.open_pages.changed.emit()

    def _close_all(self) -> None:
        self._window.open_pages.close_all()
        self._window.problems.forget()

    def _step_source(self, page: Page, step: int) -> None:
        pages = self._window.open_pages.pages
        self._window.open_pages.choose(pages[(pages.index(page) + step) % len(pages)])

    def _find(self, page: Page) -> None:
        boxes = [box for box in page.findChildren(QLineEdit, "search") if box.isVisible()]
        if boxes:
            boxes[0].setFocus()
            boxes[0].selectAll()
        else:
            self._window.show_status("This view has nothing to search.")

    def _with_figure(self, page: Page, act: Callable[[Figure], None]) -> None:
        focused = QApplication.focusWidget()
        figure = focused if isinstance(focused, Figure) else page.main_figure()
        if figure:
            act(figure)
        else:
            self._window.show_status("This view has no plot.")

    def _switch_theme(self) -> None:
        is_dark = appearance().theme.is_dark
        self._window.change_settings(
            replace(self._window.settings, theme="light" if is_dark else "dark")
        )

    def _save_workspace(self) -> None:
        workspace = self._window.workspace()
        save_as(
            self._window,
            "Save workspace",
            "workspace",
            {SUFFIX: "Workspace"},
            lambda path, _: write_workspace(workspace, path),
        )

    # Dialogs are imported when they are asked for, which keeps them out of the start-up.

    def _open_attention(self) -> None:
        from runglass.views.runs.open_dialog import OpenAttentionDialog

        OpenAttentionDialog(self._window).open()

    def _record(self) -> None:
        from runglass.views.recording.dialog import record_run

        record_run(self._window, self._window)

    def _explain(self) -> None:
        from runglass.views.explain.dialog import ExplainDialog

        ExplainDialog(self._window).show()

    def _merge(self) -> None:
        from runglass.views.merge.dialog import merge_store

        merge_store(self._window, self._window)

    def _show_preferences(self) -> None:
        from runglass.app.preferences import Preferences

        Preferences(self._window).open()

    def _show_about(self) -> None:
        from importlib.metadata import version

        text = "A viewer for what machine-learning and scientific runs leave on disk."
        QMessageBox.about(
            self._window,
            "About Runglass",
            f"Runglass {version('runglass')}\n\n{text}\nMIT licence.",
        )


def _step_view(page: Page, step: int) -> None:
    page.tabs.setCurrentIndex((page.tabs.currentIndex() + step) % max(1, page.tabs.count()))


def _reset_zoom(page: Page) -> None:
    for widget in page.findChildren(QWidget):
        if isinstance(widget, Figure) and widget.isVisible():
            widget.reset_zoom()


def _export_bundle(page: Page, bookmarks: list[Bookmark]) -> None:
    source = page.source
    question = f"Put its {format_count(len(bookmarks), 'bookmark')} in the bundle?"
    notes = [f"“{one_line(each.note, 120)}”" for each in bookmarks[:_NOTES_LISTED] if each.note]
    detail = "\n".join(["The bundle then opens on the first.", *notes])
    if bookmarks and not confirm(page, question, detail, "Include", "Leave out"):
        bookmarks = []
    name = f"run_{source.title}" if source.kind == "run" else source.title
    write = functools.partial(source.bundle, overwrite=True, bookmarks=bookmarks_file(bookmarks))
    save_as(page, "Export bundle", name, {".zip": "Bundle"}, write, openable=True)


def _verify(source: Source, progress: Progress) -> JobOutcome:
    with source.problems.recording():
        source.forget_fetched()
        source.verify(progress)
    if source.problems:
        raise DamagedError("", f"{format_count(len(source.problems), 'problem')}: see Problems")
    return JobOutcome("No damage found")


def _clear_cache(progress: Progress) -> JobOutcome:
    return JobOutcome(f"Freed {format_bytes(clear_cache())}")
