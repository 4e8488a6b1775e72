"""One open source in the window: its views as tabs, and its inspector."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from PySide6.QtCore import QEvent, QSize, QTimer, Signal
from PySide6.QtWidgets import QSplitter, QTabWidget, QVBoxLayout, QWidget

from runglass.backend.core.errors import RequestError, RunglassError
from runglass.backend.data.source import Source
from runglass.models.reader import is_reading
from runglass.models.selection import ViewState
from runglass.views.common.controls import literal
from runglass.views.common.figure import Figure
from runglass.views.common.host import Host
from runglass.views.common.inspector import Inspector
from runglass.views.common.layouts import column, restore_sizes
from runglass.views.common.notice import Notice
from runglass.views.common.plot import Plot

W = TypeVar("W", bound=QWidget)

_LOOK_MS = 30


class PageState(ViewState, frozen=True):
    """What a workspace keeps of a page."""

    name: str = ""
    view: str = ""
    selection: dict[str, Any] = {}  # noqa: RUF012 (msgspec copies it)
    #: A `ViewLayout` for each view, by name.
    views: dict[str, Any] = {}  # noqa: RUF012


class ViewLayout(ViewState, frozen=True):
    """The sizes in each of a view's splitters, and the zoom of each of its plots, by name."""

    splitters: tuple[Any, ...] = ()
    zooms: dict[str, Any] = {}  # noqa: RUF012


class _ViewTabs(QTabWidget):
    """A page's tabs, which do not paint the whole page anew when a size hint within it changes."""

    def __init__(self) -> None:
        super().__init__(documentMode=True)
        #: The size hints of the bar and of its corner, on which the tabs' own layout depends.
        self._hints: list[QSize] = []

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.LayoutRequest:
            parts = filter(None, (self.tabBar(), self.cornerWidget()))
            before, self._hints = self._hints, [part.sizeHint() for part in parts]
            if self._hints == before:
                self.updateGeometry()
                return True
        return super().event(event)


class Page(QWidget):
    """The views of one source. A kind subclasses this, narrows `source`, and adds its views.

    The window deletes the page when the source is closed. It first cancels the readers and
    quiet jobs below it, and closes the source only when they have ended.
    """

    #: Views were added, or another one became current.
    views_changed = Signal()

    def __init__(self, source: Source, host: Host) -> None:
        super().__init__()
        self.source = source
        self.host = host
        #: What the user has called the source, if anything.
        self.given_name = ""
        self.inspector = Inspector()
        self.notice = Notice()
        self.tabs = _ViewTabs()
        self.tabs.tabBar().setAccessibleName("Views")
        self.view_names: list[str] = []
        self._builders: dict[str, Callable[[], QWidget]] = {}
        self._views: dict[str, QWidget] = {}
        #: For each view that has not been shown since `restore`, its splitters and zooms.
        self._saved: dict[str, ViewLayout] = {}
        self._restoring: set[str] = set()
        self.tabs.currentChanged.connect(self._build_current)
        column(self.notice, self.tabs, grow=self.tabs, into=self)
        # Now, while it is empty: Qt restyles every child of a widget that gets a new parent.
        host.adopt(self, self.inspector)

    @property
    def is_loading(self) -> bool:
        """Whether any of its views waits for data. Other pages' work and exports do not count."""
        return is_reading(self, self.inspector) or self._has_quiet_jobs()

    def commands(self) -> Mapping[str, Callable[[], object]]:
        """The actions of `app/actions.py` that this page can carry out now, by id."""
        return {}

    def selection(self) -> dict[str, Any]:
        """What is selected and switched on, as JSON, for the workspace."""
        return {}

    def select(self, selection: Mapping[str, Any]) -> None:
        """Apply any of the keys that `selection()` gives, and ignore others.

        Values come from a file or from `runglass render`, so `ViewState.restored` reads them.
        Raise `RequestError` for what this source lacks, such as a head that does not exist.
        """

    def main_figure(self) -> Figure | None:
        """The plot that stands for the current view: by default the largest."""
        shown = [w for w in self.tabs.findChildren(QWidget) if isinstance(w, Figure)]
        shown = [widget for widget in shown if widget.isVisibleTo(self)]
        return max(shown, key=lambda widget: widget.width() * widget.height(), default=None)

    def add_view(self, name: str, build: Callable[[], QWidget], index: int | None = None) -> None:
        """Add a tab. `build` is called when it first shows, which for the first tab is at once."""
        index = len(self.view_names) if index is None else index
        self._builders[name] = build
        self.view_names.insert(index, name)
        holder = QWidget()
        QVBoxLayout(holder).setContentsMargins(0, 1, 0, 0)
        self.tabs.insertTab(index, holder, literal(name))
        self.views_changed.emit()

    @property
    def current_view(self) -> str:
        return self.view_names[self.tabs.currentIndex()] if self.view_names else ""

    def show_view(self, name: str) -> Any:
        """Returns the view's widget."""
        if name not in self.view_names:
            views = ", ".join(self.view_names)
            raise RequestError(self.source.location, f"has no view {name!r}, only {views}")
        self.tabs.setCurrentIndex(self.view_names.index(name))
        return self._views[name]

    def report_problem(self, error: RunglassError) -> None:
        self.source.problems.add(error.where or self.source.location, error.cause)

    def state(self) -> dict[str, Any]:
        """What a workspace keeps, as JSON."""
        layouts = {name: _layout_of(view) for name, view in self._views.items()} | self._saved
        views = {name: layout.saved() for name, layout in layouts.items()}
        state = {"view": self.current_view, "selection": self.selection(), "views": views}
        return state | ({"name": self.given_name} if self.given_name else {})

    def restore(self, saved: Mapping[str, Any]) -> None:
        """Bring back a `state`, as far as it still fits: the source may have changed since."""
        state = PageState().restored(saved)
        self.given_name = state.name or self.given_name
        self._saved |= {name: ViewLayout().restored(each) for name, each in state.views.items()}
        with contextlib.suppress(RequestError):
            self.select(state.selection)
        with contextlib.suppress(RequestError):
            self.show_view(state.view)
        self._restore_when_loaded(self.current_view)

    def _has_quiet_jobs(self) -> bool:
        jobs = (job for job in self.host.jobs.running if not job.progress.cancelled)
        return any(job.quiet and job.belongs_to(self, self.inspector) for job in jobs)

    def _build_current(self, index: int) -> None:
        name = self.view_names[index]
        if name not in self._views:
            self._views[name] = self._builders[name]()
            holder = self.tabs.widget(index)
            if holder and (layout := holder.layout()):
                layout.addWidget(self._views[name])
        self._restore_when_loaded(name)
        self.views_changed.emit()

    def _restore_when_loaded(self, name: str) -> None:
        if name in self._saved and not self._restoring:
            QTimer.singleShot(0, self, self._restore_layouts)
        if name in self._saved:
            self._restoring.add(name)

    def _restore_layouts(self) -> None:
        """A plot takes a zoom only once it has its data."""
        if not is_reading(self):
            more_to_come = self._has_quiet_jobs()
            for name in list(self._restoring):
                layout = self._saved.pop(name, ViewLayout())
                if waiting := _apply_layout(self._views[name], layout, more_to_come=more_to_come):
                    self._saved[name] = ViewLayout(zooms=waiting)
                else:
                    self._restoring.remove(name)
        if self._restoring:
            QTimer.singleShot(_LOOK_MS, self, self._restore_layouts)


def _layout_of(view: QWidget) -> ViewLayout:
    return ViewLayout(
        tuple(splitter.sizes() for splitter in _within(view, QSplitter)),
        {plot.accessibleName(): plot.zoom_state() for plot in _within(view, Plot)},
    )


def _apply_layout(view: QWidget, layout: ViewLayout, *, more_to_come: bool) -> dict[str, Any]:
    """While data is to come, returns the zooms of the plots that have none yet."""
    for splitter, sizes in zip(_within(view, QSplitter), layout.splitters, strict=False):
        restore_sizes(splitter, sizes)
    waiting = {name: zoom for name, zoom in layout.zooms.items() if zoom}
    for plot in _within(view, Plot):
        is_ready = not (more_to_come and plot.message)
        if is_ready and (zoom := waiting.pop(plot.accessibleName(), None)):
            plot.restore_zoom(zoom)
        elif plot.zoomed and layout.zooms.get(plot.accessibleName(), ()) is None:
            plot.reset_zoom()
    return waiting if more_to_come else {}


def _within(view: QWidget, kind: type[W]) -> list[W]:
    return [*([view] if isinstance(view, kind) else []), *view.findChildren(kind)]
