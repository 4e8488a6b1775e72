"""The dialog that makes any plot a figure for a paper."""

import contextlib
import functools
from itertools import pairwise
from pathlib import Path

from PySide6.QtCore import QPoint, QRectF, QSizeF, Qt
from PySide6.QtGui import QGuiApplication, QImage, QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QLineEdit, QTabWidget, QWidget

from runglass.backend.core.atomic import atomic_file
from runglass.backend.core.errors import OutputError, RunglassError
from runglass.backend.core.progress import Progress
from runglass.models.figure_settings import (
    MM_AN_INCH,
    MOST_COLUMNS,
    load_figure_settings,
    save_figure_settings,
)
from runglass.models.reader import Reader
from runglass.views.common.controls import button, check, label, set_role, spin
from runglass.views.common.dialogs import Dialog
from runglass.views.common.figure import Figure
from runglass.views.common.figure_form import FigureForm
from runglass.views.common.host import host_of
from runglass.views.common.layouts import column, resize_within_screen, row
from runglass.views.common.plot import Plot
from runglass.views.common.printing import FIGURE_KINDS, pixel_size, to_image
from runglass.views.common.saving import save_as
from runglass.views.common.sheet import Sheet, SheetMaker, SheetOrder
from runglass.views.common.sketch import Sketch
from runglass.views.common.theme import appearance

_MARGIN = 14
_SIDE_WIDTH = 320


class FigureDialog(Dialog):
    """Shows a plot as it will be on paper, and saves or copies that."""

    def __init__(self, figure: Figure) -> None:
        super().__init__(figure.widget.window(), "Save figure")
        #: What the controls ask for, or None while that is being made or cannot be.
        self.sheet: Sheet | None = None
        self._figure, self._neighbours = figure, _plots_beside(figure)
        self._own_title = figure.figure_title()
        self._maker = SheetMaker(self, self._show, self._fail)
        self._copier = Reader(self)
        self._form, self._preview = FigureForm(load_figure_settings()), _FigurePreview()
        self._status = label(role="muted", wrap=True)
        self._status.setAccessibleName("About the figure")
        self._add_content_rows()
        self._copy, self._save = button("Copy", self._copy_image), button("Save…", self._save_file)
        spare, gap = QWidget(), QWidget()
        buttons = row(self._copy, gap, button("Cancel", self.reject), self._save, grow=gap)
        side = column(self._form, spare, self._status, buttons, grow=spare, margin=_MARGIN)
        side.setFixedWidth(max(side.minimumSizeHint().width(), _SIDE_WIDTH))
        row(self._preview, side, grow=self._preview, into=self)
        resize_within_screen(self, 1000, 580)
        self._title.setFocus()
        self._form.changed.connect(self._make)
        self.finished.connect(self._maker.cancel)
        for each in {figure, *self._neighbours}:
            each.widget.destroyed.connect(self.reject)
        self._make()

    def _add_content_rows(self) -> None:
        self._title = _text_box("Title", "None", self._own_title)
        self._heads = _text_box("Heads", "Side by side, as in 5.5, 6.9")
        self._all = check("All plots of this view", lambda _: self._change_content())
        self._columns = spin("Columns", 0, MOST_COLUMNS, lambda _: self._make())
        self._columns.setSpecialValueText("Automatic")
        self._title.textChanged.connect(self._make)
        self._heads.textChanged.connect(self._change_content)
        fields = [self._title, self._heads, self._all, self._columns]
        others = self._form.controls()
        has_heads, has_neighbours = bool(self._figure.panels_of), len(self._neighbours) > 1
        for number, (text, control, applies) in enumerate(
            [
                ("Title", self._title, True),
                ("Heads", self._heads, has_heads),
                ("", self._all, has_neighbours),
                ("Columns", self._columns, has_heads or has_neighbours),
            ]
        ):
            self._form.rows.insertRow(number, text, control)
            self._form.rows.setRowVisible(number, applies)
        for before, after in pairwise([*fields, *others]):
            self.setTabOrder(before, after)
        self._columns.setEnabled(False)

    def _change_content(self) -> None:
        """One plot's title is untrue of several, so it goes unless the user has written it."""
        are_several = bool(self._heads.text().strip()) or self._all.isChecked()
        self._columns.setEnabled(are_several)
        if not self._title.isModified():
            self._title.setText("" if are_several else self._own_title)
        self._make()

    def _make(self) -> None:
        self._set_sheet(None, "Drawing…", "muted")
        figures = self._neighbours if self._all.isChecked() else [self._figure]
        title, heads, columns = self._title.text(), self._heads.text(), self._columns.value()
        self._maker.make(SheetOrder(figures, self._form.settings, title, heads, columns))

    def _show(self, sheet: Sheet) -> None:
        settings, inches = sheet.settings, sheet.sketch.inches
        self._preview.show_sketch(sheet.sketch)
        self._form.show_fitted_height(inches.height() * MM_AN_INCH)
        size = inches if settings.unit == "in" else inches * MM_AN_INCH
        facts = f"{size.width():.4g} × {size.height():.4g} {settings.unit}"
        try:
            if settings.suffix == ".png":
                pixels = pixel_size(sheet.sketch, settings.dpi)
                facts += f", {pixels.width():,} × {pixels.height():,} pixels"
        except RunglassError as error:
            self._fail(error)
        else:
            role = "warning" if sheet.warnings else "muted"
            lines = [facts, *(f"The figure {warning}." for warning in sheet.warnings)]
            self._set_sheet(sheet, "\n".join(lines), role)

    def _fail(self, error: RunglassError) -> None:
        self._set_sheet(None, str(error), "bad")

    def _set_sheet(self, sheet: Sheet | None, status: str, role: str) -> None:
        self.sheet = sheet
        self._status.setText(status)
        set_role(self._status, role)
        self._copy.setEnabled(sheet is not None)
        self._save.setEnabled(sheet is not None)

    def _save_file(self) -> None:
        if (sheet := self.sheet) is None:
            return
        suffix, widget = sheet.settings.suffix, self._figure.widget
        kinds = {suffix: FIGURE_KINDS[suffix]} | FIGURE_KINDS  # the first is suggested
        name = self._title.text() or widget.accessibleName()
        if save_as(
            self, "Save figure", name, kinds, functools.partial(_write, sheet), owner=widget
        ):
            self.accept()

    def _copy_image(self) -> None:
        def paint(_: Progress) -> QImage:
            _remember(sheet)
            return to_image(sheet.sketch, sheet.settings.dpi)

        def deliver(image: QImage) -> None:
            QGuiApplication.clipboard().setImage(image)
            host_of(self).show_status("Copied the figure")
            self.accept()

        if self.sheet:
            sheet = self.sheet
            self._copier.request(paint, deliver, self._fail)


class _FigurePreview(QWidget):
    """A sheet as large as fits, lying on the window's colour."""

    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("Preview")
        self.setMinimumSize(260, 220)
        self._sketch: Sketch | None = None
        self._image = QImage()
        self._painter = Reader(self)

    def show_sketch(self, sketch: Sketch) -> None:
        self._sketch = sketch
        dpi = self._place(sketch.inches).width() * self.devicePixelRatioF() / sketch.inches.width()
        self._painter.request(lambda _: _reduced(sketch, dpi), self._take)

    def resizeEvent(self, event: QResizeEvent) -> None:
        if self._sketch:
            self.show_sketch(self._sketch)

    def paintEvent(self, event: QPaintEvent) -> None:
        if not self._image.isNull():
            place = self._place(QSizeF(self._image.size())).toRect()
            with QPainter(self) as painter:
                painter.fillRect(place.adjusted(-1, -1, 1, 1), appearance().theme.color("faint"))
                painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
                painter.drawImage(place, self._image)

    def _take(self, image: QImage) -> None:
        self._image = image
        self.update()

    def _place(self, shape: QSizeF) -> QRectF:
        room = QRectF(self.rect()).adjusted(_MARGIN, _MARGIN, -1, -_MARGIN)
        place = QRectF(
            room.topLeft(), shape.scaled(room.size(), Qt.AspectRatioMode.KeepAspectRatio)
        )
        place.moveCenter(room.center())
        return place


def _reduced(sketch: Sketch, dpi: float) -> QImage:
    """Painted twice as large and then halved, so that small cells and type stay even."""
    image = to_image(sketch, 2 * dpi)
    smooth = Qt.TransformationMode.SmoothTransformation
    return image.scaledToWidth(max(1, image.width() // 2), smooth)


def _text_box(name: str, hint: str, text: str = "") -> QLineEdit:
    box = QLineEdit(text, placeholderText=hint, clearButtonEnabled=True)
    box.setAccessibleName(name)
    box.setCursorPosition(0)
    return box


def _plots_beside(figure: Figure) -> list[Figure]:
    """The full-size plots that show in the figure's view, in reading order."""
    view: QWidget | None = figure.widget
    while view is not None and not isinstance(view, QTabWidget):
        view = view.parentWidget()
    if view is None:
        return []
    plots = [plot for plot in view.findChildren(Plot) if plot.isVisible() and not plot.message]
    plots = [plot for plot in plots if plot.minimumHeight() < plot.maximumHeight()]
    corners = {plot: plot.mapTo(view, QPoint()) for plot in plots}
    return [*sorted(plots, key=lambda plot: (corners[plot].y(), corners[plot].x()))]


def _write(sheet: Sheet, path: Path, progress: Progress) -> None:
    content = sheet.content(path.suffix)
    progress.check()
    with atomic_file(path, overwrite=True) as file:
        file.write(content)
    _remember(sheet)


def _remember(sheet: Sheet) -> None:
    with contextlib.suppress(OutputError):  # the figure is what was asked for
        save_figure_settings(sheet.settings)
