"""How the window is divided, and which of its panels show."""

from collections.abc import Mapping, Sequence
from typing import Any

from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QSplitter, QStackedWidget, QTabWidget, QWidget

from runglass.views.common.controls import label, link
from runglass.views.common.host import Host
from runglass.views.common.layouts import column, restore_sizes, split
from runglass.views.common.notice import Notice
from runglass.views.common.page import Page
from runglass.views.shell.bookmarks_list import BookmarksList
from runglass.views.shell.jobs_panel import JobsPanel
from runglass.views.shell.problems_panel import ProblemsPanel
from runglass.views.shell.sources_tree import SourcesTree

#: In a narrower window the side folds away, so that the data keeps its room.
_LEAST_WIDTHS = {"inspector": 1100, "sources": 860}
#: In a lower window Problems would leave no room for a plot, so it waits to be asked for.
_LEAST_HEIGHT_FOR_PROBLEMS = 540


class Panels(QWidget):
    """The sources, the page, the inspector, and the drawer of jobs and problems."""

    def __init__(self, host: Host, welcome: QWidget, unopened: QWidget) -> None:
        super().__init__()
        self.sources = SourcesTree()
        self.bookmarks = BookmarksList()
        self.jobs = JobsPanel(host)
        self.problems = ProblemsPanel()
        self.notice = Notice(closable=True)
        self._welcome, self._unopened = welcome, unopened
        self._pages, self._inspectors = QStackedWidget(), QStackedWidget()
        self._pages.addWidget(welcome)
        self._pages.addWidget(unopened)
        self._no_inspector = QWidget()
        self._inspectors.addWidget(self._no_inspector)
        self._marked = _headed("Bookmarks", self.bookmarks)
        self._marked.hide()
        self._sides = {
            "sources": split(
                (_headed("Sources", self.sources), 2), (self._marked, 1), vertical=True
            ),
            "inspector": self._inspectors,
        }
        self._wanted = dict.fromkeys(self._sides, True)
        #: The sides that a narrow window has folded away, without changing what is wanted.
        self._folded: set[str] = set()
        self._has_sources = self._is_damaged = False
        self.drawer = QTabWidget(documentMode=True)
        self.drawer.tabBar().setAccessibleName("Jobs and problems")
        self.drawer.addTab(self.jobs, "Jobs")
        self.drawer.addTab(self.problems, "Problems")
        self.drawer.setCornerWidget(link("Hide", self.drawer.hide))
        self._across = split((self._sides["sources"], 0), (self._pages, 1), (self._inspectors, 0))
        self._down = split((self._across, 1), (self.drawer, 0), vertical=True)
        # Less than some pages ask for, so that no page makes the window outgrow a small screen.
        self._pages.setMinimumSize(480, 300)
        self._inspectors.setMinimumWidth(200)
        self._across.setSizes([210, 810, 260])
        self._down.setSizes([580, 110])
        self.drawer.hide()
        column(self.notice, self._down, grow=self._down, into=self)

    def add_page(self, page: QWidget, inspector: QWidget) -> None:
        _add_unseen(self._pages, page)
        _add_unseen(self._inspectors, inspector)

    def show_page(self, page: Page | None, *, has_sources: bool) -> None:
        """With nothing open, the welcome page has the window to itself."""
        self._has_sources = has_sources
        self._pages.setCurrentWidget(page or self._welcome)
        self._inspectors.setCurrentWidget(page.inspector if page else self._no_inspector)
        self._show_sides()

    def show_unopened(self, position: int) -> None:
        """`position` counts among the greyed rows of Sources."""
        self._pages.setCurrentWidget(self._unopened)
        self.sources.point_at_greyed(position)

    def toggle_side(self, name: str) -> None:
        self._wanted[name] = name in self._folded or not self._wanted[name]
        self._folded.discard(name)
        self._show_sides()

    def reveal_side(self, name: str) -> None:
        if name in self._folded or not self._wanted[name]:
            self.toggle_side(name)

    def show_bookmarks(self, rows: Sequence[tuple[str, str]]) -> None:
        self.bookmarks.show_bookmarks(rows)
        self._marked.setVisible(bool(rows))
        self._show_sides()

    def resizeEvent(self, event: QResizeEvent) -> None:
        before, now = event.oldSize().width(), event.size().width()
        for name, least in _LEAST_WIDTHS.items():
            if now >= least:
                self._folded.discard(name)
            elif before >= least or before < 0:
                self._folded.add(name)
        self._show_sides()

    def reveal(self, panel: QWidget) -> None:
        """`panel` is `jobs` or `problems`."""
        self.drawer.setCurrentWidget(panel)
        self.drawer.show()

    def note_damage(self, is_damaged: bool) -> None:
        """Problems shows by itself when an open source has its first, and goes with the last."""
        was_damaged, self._is_damaged = self._is_damaged, is_damaged
        has_room = self.height() >= _LEAST_HEIGHT_FOR_PROBLEMS
        if is_damaged and not was_damaged and has_room and not self.drawer.isVisibleTo(self):
            self.reveal(self.problems)
        elif was_damaged and not is_damaged and self.problems.isVisibleTo(self):
            self.drawer.hide()

    def toggle_drawer(self, panel: QWidget) -> None:
        if panel.isVisibleTo(self):
            self.drawer.hide()
        else:
            self.reveal(panel)
            panel.setFocus()

    def state(self) -> dict[str, Any]:
        return {"across": self._across.sizes(), "down": self._down.sizes(), **self._wanted}

    def restore(self, state: Mapping[str, Any]) -> None:
        self._wanted = {name: state.get(name) is not False for name in self._sides}
        self._show_sides()
        splitters: dict[str, QSplitter] = {"across": self._across, "down": self._down}
        for name, splitter in splitters.items():
            restore_sizes(splitter, state.get(name))

    def _show_sides(self) -> None:
        has_content = dict.fromkeys(self._sides, self._has_sources)
        has_content["sources"] |= self.bookmarks.count() > 0
        for name, side in self._sides.items():
            side.setVisible(self._wanted[name] and has_content[name] and name not in self._folded)


def _add_unseen(stack: QStackedWidget, widget: QWidget) -> None:
    """Add a widget behind the current one, without a repaint."""
    # Qt paints anew all that lies within a newcomer's size, although that stays hidden.
    size = widget.size()
    widget.resize(0, 0)
    stack.addWidget(widget)
    widget.resize(size)


def _headed(title: str, widget: QWidget) -> QWidget:
    heading = label(title, "section")
    heading.setContentsMargins(12, 8, 0, 6)
    return column(heading, widget, grow=widget)
