"""Any plot as a figure: copied, saved fit for a paper, or exported as data."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from PySide6.QtCore import QPoint, QSize
from PySide6.QtGui import QGuiApplication, QPainter, QRegion
from PySide6.QtWidgets import QMenu, QWidget

from runglass.backend.atomic import atomic_file
from runglass.backend.progress import Progress
from runglass.views.common.dialogs import ask_save_path
from runglass.views.common.host import host_of
from runglass.views.common.printing import FIGURE_KINDS, draw_file, draw_image
from runglass.views.common.saving import Rows, save_csv, start_writing
from runglass.views.common.theme import PAPER, Theme, appearance


class Figure:
    """A mix-in for a widget that plots, and that paints itself in the colours of `self.theme`.

    `Plot` has it. A widget that paints by hand lists it before its Qt base class, calls
    `become_figure` once, and gives `figure_rows`.
    """

    theme: Theme

    def become_figure(self, name: str) -> None:
        """`name` is read out by screen readers, suggests a file name, and keys the saved zoom."""
        self.theme = appearance().theme
        self._widget.setAccessibleName(name)
        appearance().changed.connect(self._follow_appearance)

    def restyle(self) -> None:
        """`self.theme` or the colour map changed."""
        self._widget.update()

    def figure_rows(self) -> Rows | None:
        """The plotted data. Captures what it needs now, since it runs on a worker thread."""
        raise NotImplementedError

    def figure_size(self) -> QSize:
        return self._widget.size()

    def paint_figure(self, painter: QPainter) -> None:
        self._widget.render(painter, QPoint(), QRegion(), QWidget.RenderFlag.DrawChildren)

    def figure_menu(self) -> QMenu:
        """The context menu. It deletes itself when it closes."""
        menu = QMenu(self._widget)
        menu.aboutToHide.connect(menu.deleteLater)
        menu.addAction("Copy plot", self.copy_figure)
        menu.addAction("Save plot…", self.save_figure)
        menu.addAction("Export plot data…", self.export_figure_data)
        return menu

    def copy_figure(self) -> None:
        with self._on_paper():
            QGuiApplication.clipboard().setImage(draw_image(self.figure_size(), self.paint_figure))
        host_of(self._widget).show_status("Copied the plot")

    def save_figure(self) -> None:
        path = ask_save_path(self._widget, "Save plot", self._widget.accessibleName(), FIGURE_KINDS)
        if path:
            start_writing(self._widget, "Save plot", path, _writer(self.draw(path.suffix)))

    def export_figure_data(self) -> None:
        if rows := self.figure_rows():
            save_csv(self._widget, self._widget.accessibleName(), rows)
        else:
            host_of(self._widget).show_status("This plot has no data yet")

    def draw(self, suffix: str) -> Callable[[], bytes]:
        """Paint now. The result gives the file's content, and may be called on any thread."""
        with self._on_paper():
            return draw_file(suffix, self.figure_size(), self.paint_figure)

    @property
    def _widget(self) -> QWidget:
        assert isinstance(self, QWidget)
        return self

    @contextmanager
    def _on_paper(self) -> Iterator[None]:
        self.theme = PAPER
        try:
            self.restyle()
            yield
        finally:
            self._follow_appearance()

    def _follow_appearance(self) -> None:
        self.theme = appearance().theme
        self.restyle()


def _writer(content: Callable[[], bytes]) -> Callable[[Path, Progress], None]:
    def write(path: Path, progress: Progress) -> None:
        with atomic_file(path, overwrite=True) as file:
            file.write(content())

    return write
