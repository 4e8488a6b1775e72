"""The one heatmap widget."""

import math
from collections.abc import Callable
from dataclasses import replace

from pyqtgraph.GraphicsScene.mouseEvents import MouseClickEvent
from PySide6.QtCore import QPointF, QRectF, QSize, Qt, QTimer, Signal
from PySide6.QtGui import QFontMetrics, QHideEvent, QImage, QKeyEvent, QPainter

from runglass.backend.core.errors import RunglassError
from runglass.backend.core.progress import Progress
from runglass.backend.data.axis import Axis
from runglass.backend.data.matrix import Picture, picture_rows
from runglass.models.heatmap import (
    Limits,
    Rendering,
    ShadedTile,
    Viewport,
    describe_cell,
    render,
    render_detail,
)
from runglass.models.reader import Reader
from runglass.views.common.caption import Caption
from runglass.views.common.cells import CellArea
from runglass.views.common.color_maps import (
    DARK_DIVERGING,
    DIVERGING,
    ColorMap,
    color_map,
    to_image,
)
from runglass.views.common.plot import ARROWS, Plot
from runglass.views.common.rulers import Ruler, color_bar_width, paint_color_bar, ruler_font
from runglass.views.common.saving import Rows
from runglass.views.common.theme import PAPER, appearance

Cell = tuple[int, int]

_READOUT_MS = 4000
#: A plot is low if it is less than so many times as high as its bottom ruler.
_LOWEST = 2.5
#: A square picture is also low if that ruler would leave its cells fewer pixels than this.
_LEAST_SQUARE = 140
#: A saved figure shrinks its type before its cells get less room than so many lines of text.
_LEAST_LINES = 3


class Heatmap(Plot):
    """Shows a `Picture`, pooled to the screen on a worker thread, with exact values on hover.

    With `arrows`, the arrow keys move the mark and choose its cell. Otherwise they are left to
    the view that holds the heatmap.
    """

    #: Carries the `Picture` that is now on screen.
    loaded = Signal(object)
    #: Carries the row and the column, after a click or an arrow key.
    cell_chosen = Signal(object, object)

    def __init__(self, name: str, *, curve: str = "linear", arrows: bool = True) -> None:
        super().__init__(name)
        self.rendering: Rendering | None = None
        self.marked: tuple[int | None, int | None] = (None, None)
        self._curve, self._arrows = curve, arrows
        self._limits: Limits | None = None
        self._color_map: str | None = None
        self._fetch: Callable[[Progress], Picture] | None = None
        self._rulers: tuple[Ruler, Ruler] | None = None
        #: The usual one, and one that leaves a low plot more room by giving positions alone.
        self._bottom_rulers: tuple[Ruler, Ruler] | None = None
        self._room_for_cells = QSize()
        self._images: list[tuple[ShadedTile, QImage]] = []
        self._loader, self._refiner, self._prober = Reader(self), Reader(self), Reader(self)
        self._readout_timer = QTimer(self, interval=_READOUT_MS)
        self._readout_timer.timeout.connect(self._expire_readout)
        self._font = ruler_font(self.font())
        self._metrics = QFontMetrics(self._font)
        self.view = self.add_view(invertY=True)
        self.view.disableAutoRange()
        self.view.sigRangeChanged.connect(self._refine)
        self.view.sigResized.connect(self._refine)
        self.scene().sigMouseClicked.connect(self._click)

    @property
    def picture(self) -> Picture | None:
        return self.rendering.picture if self.rendering else None

    def load(self, fetch: Callable[[Progress], Picture]) -> None:
        """Show what `fetch` gives on a worker thread. If it fails, its error shows instead."""
        self._fetch = fetch
        curve, limits, viewport = self._curve, self._limits, self._viewport()
        self._loader.request(
            lambda p: render(fetch(p), curve, limits, viewport, p), self._show, self._fail
        )

    def clear(self, message: str = "") -> None:
        for reader in (self._loader, self._refiner, self._prober):
            reader.cancel()
        self.rendering, self._fetch, self._images = None, None, []
        self.set_caption()
        self.show_message(message)

    def set_curve(self, curve: str) -> None:
        """One of `CURVES`."""
        self._curve = curve
        self._render_again()

    def set_limits(self, limits: Limits | None) -> None:
        """The ends of the colour bar, or None for each picture's own."""
        self._limits = limits
        self._render_again()

    def set_color_map(self, name: str | None) -> None:
        """One of `SEQUENTIAL`, or None to follow the preference."""
        self._color_map = name
        self.restyle()

    def mark(self, row: int | None, column: int | None) -> None:
        """Outline a cell, or with one of the two left out a whole row or column."""
        self.marked = (row, column)
        self.viewport().update()

    def link_zoom(self, other: "Heatmap") -> None:
        self.view.sigRangeChanged.connect(lambda: other._follow(self))
        other.view.sigRangeChanged.connect(lambda: self._follow(other))

    def cell_at(self, position: QPointF) -> Cell | None:
        return self._cells().cell_at(position) if self.rendering else None

    def position_of(self, row: int, column: int) -> QPointF:
        """The middle of a cell, in the widget."""
        return self._cells().rect(range(row, row + 1), range(column, column + 1)).center()

    def hover(self, position: QPointF) -> None:
        picture, cell = self.picture, self.cell_at(position)
        if picture and cell:
            self._prober.request(
                lambda _: describe_cell(picture, *cell),
                lambda text: self.show_readout(text, position),
                lambda error: self.show_readout(error.cause, position),
            )
        else:
            self._prober.cancel()
            self.readout.hide()

    def show_readout(self, text: str, position: QPointF) -> None:
        super().show_readout(text, position)
        self._readout_timer.start()

    def reveal(self, row: int, column: int | None) -> None:
        """Pan to a cell, or to a row, that the zoom has left out of sight."""
        ranges = zip(("xRange", "yRange"), (column, row), self.view.viewRange(), strict=True)
        for name, index, (low, high) in ranges:
            if index is not None and not low <= index + 0.5 <= high:
                reach = (high - low) / 2
                self.view.setRange(**{name: (index + 0.5 - reach, index + 0.5 + reach)}, padding=0)

    def reset_zoom(self) -> None:
        self.zoomed = False
        if self.picture:
            rows, columns = self.picture.matrix.shape
            self.view.setRange(xRange=(0, columns), yRange=(0, rows), padding=0)

    def arrange(self) -> None:
        if not (self.picture and self._rulers and self._bottom_rulers):
            return
        top = self.caption.height(self.font(), self.width()) + 12
        worded, numbered = self._bottom_rulers
        has_choice = numbered is not worded and not self.pose
        words = worded.strip.thickness
        least = max(_LOWEST * words, words + _LEAST_SQUARE if self.picture.square else 0)
        is_low = has_choice and self.height() - top < least
        self._rulers = self._rulers[0], numbered if is_low else worded
        left, bottom = (ruler.strip.thickness + 6 for ruler in self._rulers)
        right = 14 if self.picture.channels else color_bar_width(self._metrics) + 6
        width, height = self.width() - left - right, self.height() - top - bottom
        self._room_for_cells = QSize(width, height)
        spare_width = spare_height = 0
        if (self.picture.square and not (is_low and width > height)) or self.picture.channels:
            rows, columns = self.picture.matrix.shape
            cell = min(width / columns, height / rows)
            spare_width, spare_height = int(width - cell * columns), int(height - cell * rows)
        left, right = left + spare_width // 2, right + spare_width - spare_width // 2
        self.set_margins(left, top, right, bottom + spare_height)

    def restyle(self) -> None:
        super().restyle()
        self._paint_images()

    def figure_height(self, width: int) -> int:
        usual, picture = super().figure_height(width), self.picture
        if picture is None:
            return usual
        if picture.square or picture.channels:
            return 2 * usual
        labelled = len(picture.rows.labels or ()) * (self._metrics.height() + 2)
        return min(max(usual, labelled + 7 * self._metrics.height()), 2 * usual)

    def hidden_size(self) -> QSize:
        """What the cells lack, where the labels leave them next to no room."""
        least = _LEAST_LINES * self._metrics.height()
        lacking = QSize(least, least) - self._room_for_cells
        return lacking.expandedTo(QSize(0, 0)) if self.picture else QSize(0, 0)

    def figure_rows(self) -> Rows | None:
        picture = self.picture
        return (lambda progress: picture_rows(picture, progress)) if picture else None

    def drawForeground(self, painter: QPainter, rect: QRectF) -> None:
        super().drawForeground(painter, rect)
        if not (self.rendering and self._rulers) or self.message:
            return
        cells, on_paper = self._cells(), self.theme is PAPER
        cells.paint(painter, self._images, self.theme, on_paper=on_paper)
        painter.setFont(self._font)
        row, column = (None, None) if on_paper else self.marked
        cells.paint_mark(painter, row, column)
        self._rulers[0].paint(painter, cells.area, cells.top_and_bottom, self.theme, row)
        self._rulers[1].paint(painter, cells.area, cells.columns, self.theme, column)
        if not self.rendering.picture.channels:
            floor = self.viewport().height()
            paint_color_bar(painter, cells.area, floor, self.rendering, self._colors(), self.theme)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        step = ARROWS.get(Qt.Key(event.key()))
        shifted = event.modifiers() & Qt.KeyboardModifier.ShiftModifier
        if not (step and self._arrows and self.picture) or shifted:
            super().keyPressEvent(event)
            return
        across, down = step
        moves = (-down if self.picture.upward else down, across)
        row, column = (
            min(max(0 if now is None else now + move, 0), length - 1)
            for now, move, length in zip(self.marked, moves, self.picture.matrix.shape, strict=True)
        )
        self._choose(row, column)
        self.hover(self.position_of(row, column))

    def hideEvent(self, event: QHideEvent) -> None:
        super().hideEvent(event)
        self.readout.hide()

    def _expire_readout(self) -> None:
        """After a key, a menu or a dialog, no event says that the pointer is elsewhere."""
        if self.readout.isHidden() or not self.cell_at(self._pointer()):
            self.readout.hide()
            self._readout_timer.stop()

    def _pointer(self) -> QPointF:
        return QPointF(self.viewport().mapFromGlobal(self.cursor().pos()))

    def _render_again(self) -> None:
        picture = self.picture
        if self._loader.busy and self._fetch:
            self.load(self._fetch)
        elif picture:
            self.load(lambda _: picture)

    def _show(self, rendering: Rendering) -> None:
        picture = rendering.picture
        rows, columns = picture.matrix.shape
        if not rows or not columns:
            self.clear("There are no values to show.")
            return
        self._refiner.cancel()
        if self.rendering and self._cells().shows_everything:
            self.zoomed = False  # the user zoomed out again, so a larger picture shows whole too
        self.rendering = rendering
        self.view.invertY(not picture.upward)
        self._rulers = (
            Ruler(picture.rows, rows, self._metrics, vertical=True, numbers=picture.numbers[0]),
            Ruler(
                picture.columns, columns, self._metrics, vertical=False, numbers=picture.numbers[1]
            ),
        )
        numbered = Ruler(Axis(picture.columns.name), columns, self._metrics, vertical=False)
        # A square picture would lose as much of its width to the words as of its height.
        may_lose_words = picture.numbers[1] or (picture.square and picture.columns.labels)
        self._bottom_rulers = self._rulers[1], numbered if may_lose_words else self._rulers[1]
        was_hovering = self.readout.isVisible() and self.underMouse()
        self.show_message("")
        self._paint_images()
        self.view.setLimits(xMin=0, xMax=columns, yMin=0, yMax=rows, minXRange=1, minYRange=1)
        if not self.zoomed:
            self.reset_zoom()
        self._refine()
        if was_hovering:
            self.hover(self._pointer())
        self.loaded.emit(picture)

    def _fail(self, error: RunglassError) -> None:
        self.clear(str(error))

    def _refine(self) -> None:
        self.viewport().update()
        rendering, viewport = self.rendering, self._viewport()
        if rendering is None:
            return
        picture, scale = rendering.picture, rendering.scale
        wanted = viewport.ranges(picture.matrix.shape)
        for held in (rendering.detail, rendering.overview):
            if wanted == (held.rows, held.columns):
                self._refiner.cancel()
                self._show_detail(held)
                return
        self._refiner.request(
            lambda p: render_detail(picture, scale, viewport, p), self._show_detail, self._fail
        )

    def _show_detail(self, detail: ShadedTile) -> None:
        if self.rendering and detail is not self.rendering.detail:
            self.rendering = replace(self.rendering, detail=detail)
            self._paint_images()

    def _paint_images(self) -> None:
        if not self.rendering:
            return
        picture, detail, colors = self.rendering.picture, self.rendering.detail, self._colors()
        layers = (
            [detail] if detail is self.rendering.overview else [self.rendering.overview, detail]
        )
        order = -1 if picture.upward else 1
        self._images = [(layer, to_image(layer.indices[::order], colors)) for layer in layers]
        notes = [picture.note, detail.note]
        if picture.marks_off_scale and self.rendering.clipped[1]:
            notes.append(f"{colors.off_scale_name} is above the scale")
        if detail.has_nan:
            notes.append(f"NaN is {colors.nan_name}")
        self.caption = Caption(picture.title, "\n".join(notes))
        self.arrange()

    def _colors(self) -> ColorMap:
        if self.rendering and self.rendering.is_diverging:
            return DARK_DIVERGING if self.theme.is_dark else DIVERGING
        return color_map(self._color_map or appearance().color_map)

    def _cells(self) -> CellArea:
        columns, rows = map(tuple, self.view.viewRange())
        shape = self.picture.matrix.shape if self.picture else (0, 0)
        area = self.view.mapRectToScene(self.view.rect())
        return CellArea(area, rows, columns, shape, upward=not self.view.yInverted())

    def _viewport(self) -> Viewport:
        cells = self._cells()
        size = (cells.area if self.rendering else QRectF(self.rect())).size()
        size *= self.devicePixelRatioF()
        pixels = max(16, math.floor(size.height())), max(16, math.floor(size.width()))
        if self.picture is None or cells.shows_everything:
            return Viewport(None, None, *pixels)
        return Viewport(cells.rows, cells.columns, *pixels)

    def _follow(self, leader: "Heatmap") -> None:
        columns, rows = leader.view.viewRange()
        self.zoomed = not leader._cells().shows_everything
        if not self.zoomed:
            self.reset_zoom()
        elif [columns, rows] != self.view.viewRange():
            self.view.setRange(xRange=columns, yRange=rows, padding=0)

    def _click(self, event: MouseClickEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton and (cell := self.cell_at(event.scenePos())):
            self._choose(*cell)

    def _choose(self, row: int, column: int) -> None:
        self.mark(row, column)
        self.cell_chosen.emit(row, column)
