"""Several heatmaps of one shape as one figure, which share their labels and their colour bar."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from PySide6.QtCore import QRectF, QSize, QSizeF, Qt
from PySide6.QtGui import QFont, QFontMetrics, QPainter

from runglass.backend.core.progress import Progress
from runglass.backend.data.matrix import Picture
from runglass.models.heatmap import Limits, Rendering, Viewport, render
from runglass.views.common.caption import Caption
from runglass.views.common.cells import CellArea
from runglass.views.common.color_maps import DIVERGING, ColorMap, to_image
from runglass.views.common.rulers import Ruler, color_bar_width, paint_color_bar, ruler_font
from runglass.views.common.sketch import Sketch
from runglass.views.common.theme import PAPER

Span = tuple[float, float]

_GAP = 10
_SMALLEST_SIDE = 24


class PanelRoom(NamedTuple):
    """What the panels have to fit into."""

    width: float
    #: None for as high as they need.
    height: float | None
    columns: int
    font: QFont
    pixel_ratio: float
    notes: bool


@dataclass(frozen=True)
class HeatmapPanels:
    """Heatmaps with square cells, on one colour scale."""

    fetches: Sequence[Callable[[Progress], Picture]]
    curve: str
    colors: ColorMap
    #: The rows and the columns in view, or None for all.
    zoom: tuple[Span, Span] | None = None

    def sketch(self, room: PanelRoom, progress: Progress) -> Sketch:
        """For a worker thread."""
        pictures = []
        for fetch in self.fetches:
            progress.check()
            pictures.append(fetch(progress))
        layout = _PanelLayout(pictures, room, self.zoom)
        pixels = (layout.side * room.pixel_ratio).toSize()
        rows, columns = self.zoom or (None, None)
        viewport = Viewport(rows, columns, pixels.height(), pixels.width())
        limits, signed = _common_limits(pictures), any(each.signed for each in pictures)
        renderings = [
            render(
                replace(each, limits=limits, signed=signed), self.curve, None, viewport, progress
            )
            for each in pictures
        ]
        colors = DIVERGING if renderings[0].is_diverging else self.colors
        if room.notes:
            layout.set_notes(_notes(renderings, colors))
        return Sketch(layout.size, lambda painter: layout.paint(painter, renderings, colors))


class _PanelLayout:
    """Where the panels lie. Rows are labelled at the left edge, and columns along the bottom."""

    def __init__(
        self, pictures: Sequence[Picture], room: PanelRoom, zoom: tuple[Span, Span] | None
    ) -> None:
        first, self._count, self._room = pictures[0], len(pictures), room
        self._shape = rows, columns = first.matrix.shape
        self._spans = zoom or ((0, rows), (0, columns))
        self._columns = min(room.columns, self._count)
        self._rows = math.ceil(self._count / self._columns)
        metrics = QFontMetrics(ruler_font(room.font))
        self._side_ruler = Ruler(first.rows, rows, metrics, vertical=True)
        self._bottom_ruler = Ruler(first.columns, columns, metrics, vertical=False)
        self._left = self._side_ruler.strip.thickness + 6
        self._right = color_bar_width(metrics) + 6
        self._bottom = self._bottom_ruler.strip.thickness + 6
        self._heading = QFontMetrics(room.font).height() + _GAP
        self.set_notes("")

    def set_notes(self, notes: str) -> None:
        room, self._caption = self._room, Caption(note=notes, wraps=True)
        self._top = self._caption.height(room.font, int(room.width))
        high, wide = (abs(end - start) for start, end in self._spans)
        cell = ((room.width - self._left - self._right + _GAP) / self._columns - _GAP) / wide
        if room.height is not None:
            tall = (room.height - self._top - self._bottom) / self._rows - self._heading
            cell = min(cell, tall / high)
        self.side = QSizeF(wide, high) * max(cell, _SMALLEST_SIDE / max(wide, high))

    @property
    def size(self) -> QSize:
        right = self._area(self._columns - 1).right() + self._right
        bottom = self._area(self._count - 1).bottom() + self._bottom
        return QSize(math.ceil(max(right, self._room.width)), math.ceil(bottom))

    def paint(self, painter: QPainter, renderings: Sequence[Rendering], colors: ColorMap) -> None:
        painter.setFont(self._room.font)
        self._caption.paint(painter, int(self._room.width), PAPER)
        for number, rendering in enumerate(renderings):
            area, tile = self._area(number), rendering.detail
            self._paint_heading(painter, area, rendering.picture.title)
            cells = CellArea(area, self._spans[0], self._spans[1], self._shape)
            cells.paint(painter, [(tile, to_image(tile.indices, colors))], PAPER, on_paper=True)
            painter.setFont(ruler_font(self._room.font))
            if number % self._columns == 0:
                self._side_ruler.paint(painter, area, cells.rows, PAPER)
            if number >= (self._rows - 1) * self._columns:
                self._bottom_ruler.paint(painter, area, cells.columns, PAPER)
        # The bar's ends are pointed if any panel has values beyond them.
        clipped = max(renderings, key=lambda rendering: sum(rendering.clipped))
        beside = self._area(self._columns - 1).united(self._area(self._count - 1))
        paint_color_bar(painter, beside, self.size.height(), clipped, colors, PAPER)

    def _paint_heading(self, painter: QPainter, area: QRectF, title: str) -> None:
        painter.setFont(self._room.font)
        painter.setPen(PAPER.color("text"))
        place = area.adjusted(-_GAP / 2, -self._heading, _GAP / 2, -area.height() - 3)
        # It is cut at the left, since the head's number comes last.
        text = painter.fontMetrics().elidedText(
            title, Qt.TextElideMode.ElideLeft, int(place.width())
        )
        painter.drawText(place, Qt.AlignmentFlag.AlignHCenter | Qt.AlignmentFlag.AlignBottom, text)

    def _area(self, number: int) -> QRectF:
        row, column = divmod(number, self._columns)
        left = self._left + column * (self.side.width() + _GAP)
        top = self._top + self._heading + row * (self.side.height() + self._heading)
        return QRectF(left, top, self.side.width(), self.side.height())


def _common_limits(pictures: Sequence[Picture]) -> Limits | None:
    ends = [end for picture in pictures for end in picture.limits or ()]
    return (min(ends), max(ends)) if ends else None


def _notes(renderings: Sequence[Rendering], colors: ColorMap) -> str:
    """Each note once. One that holds for only some of the panels names them."""
    holders: dict[str, list[str]] = {}
    for rendering in renderings:
        picture, tile = rendering.picture, rendering.detail
        nan = f"NaN is {colors.nan_name}" if tile.has_nan else ""
        is_off_scale = picture.marks_off_scale and rendering.clipped[1]
        above = f"{colors.off_scale_name} is above the scale" if is_off_scale else ""
        for note in filter(None, [*picture.note.split("\n"), tile.note, above, nan]):
            holders.setdefault(note, []).append(picture.title)
    return "\n".join(
        note if len(titles) == len(renderings) else f"{', '.join(titles)}: {note}"
        for note, titles in holders.items()
    )
