"""Painting a plot's lines. It needs no widget, so a worker thread can paint them on an image."""

from dataclasses import replace

import numpy as np
from pyqtgraph.Qt.internals import PrimitiveArray
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QImage, QPainter, QPen, QPolygonF

from runglass.backend.core.priority import give_way
from runglass.backend.data.series.outline import SeriesOutline
from runglass.backend.data.series.pyramid import Floats
from runglass.backend.data.series.series import NonFinite
from runglass.backend.data.series.tracks import TrackLine
from runglass.models.strokes import LineStrokes, PlotStrokes
from runglass.views.common.theme import PAPER, Theme

#: How far dots and marks reach beyond a plot's area.
OVERHANG = 4

#: Smooth, wide lines are drawn by a much slower route, so only short ones get them.
_FINE_SEGMENTS = 400
_TINTED_LINES = 4
_SUPERSEDED_OPACITY, _UNDER_SMOOTHED_OPACITY, _BAND_OPACITY = 0.3, 0.3, 0.18
_GLYPH_PIXELS = 8
_DASH_PIXELS, _DASH_PERIOD = 5, 11
#: A cross, two arrowheads and a dash, as rows of x, y, x, y around their middles.
_GLYPHS = {
    NonFinite.NAN: np.array([[-2.5, -2.5, 2.5, 2.5], [-2.5, 2.5, 2.5, -2.5]]),
    NonFinite.ABOVE: np.array([[-3, 2.5, 0, -2.5], [3, 2.5, 0, -2.5]]),
    NonFinite.BELOW: np.array([[-3, -2.5, 0, 2.5], [3, -2.5, 0, 2.5]]),
    NonFinite.NO_NUMBER: np.array([[-2, 0, 2, 0]]),
}


class LinePainter:
    """Paints the bands, the lines and the marks for NaN of one plot, within `area`."""

    def __init__(self, painter: QPainter, area: QRectF, strokes: PlotStrokes, theme: Theme) -> None:
        self._painter, self._area, self._strokes, self._theme = painter, area, strokes, theme

    def paint(self) -> None:
        self._begin()
        if self._strokes.is_crowd:
            self._paint_crowd()
        else:
            self._paint_each()
        for mark in self._strokes.non_finite_marks:
            give_way()
            self._paint_non_finite(*mark)
        for line in self._strokes.track.lines:
            if line.is_bold:
                self._paint_bold(line)
        self._painter.restore()

    def paint_in_front(self, line: TrackLine) -> None:
        """Bring out one line, such as the one that is pointed at."""
        self._begin()
        self._paint_bold(line)
        self._painter.restore()

    def _paint_each(self) -> None:
        lines = [(line, self._strokes.strokes_of(line)) for line in self._strokes.track.lines]
        for line, each in lines:
            if len(each.band):
                self._paint_band(line, each)
        for line, each in lines:
            give_way()
            is_solid = len(lines) == 1 or _is_fine(each.raw)
            opacity = _UNDER_SMOOTHED_OPACITY if each.smooth else 1 if is_solid else 0.7
            self._paint_outline(line, each.raw, opacity, 1.4)
        for line, each in lines:
            if each.smooth:
                give_way()
                self._paint_outline(line, each.smooth, 1, 1.7)

    def _paint_crowd(self) -> None:
        cycle, lines = len(self._theme.series), self._strokes.track.lines
        colors = [n.color % cycle if isinstance(n.color, int) else n.color for n in lines]
        palette = [0]
        for opacity in (_SUPERSEDED_OPACITY, 1):
            shades = {each: faded(self._theme.color(each), opacity).rgba() for each in set(colors)}
            palette += [shades[each] for each in colors]
        pixels = np.array(palette, np.uint32)[self._strokes.crowd_pixels()]
        height, width = pixels.shape
        image = QImage(pixels.data, width, height, QImage.Format.Format_ARGB32).copy()
        self._painter.drawImage(self._area, image)

    def _begin(self) -> None:
        self._painter.save()
        above = 0 if self._strokes.cuts_values else OVERHANG
        room = self._area.adjusted(-OVERHANG, -above, OVERHANG, above)
        operation = Qt.ClipOperation.IntersectClip
        self._painter.setClipRect(room.toAlignedRect(), operation)

    def _paint_band(self, line: TrackLine, each: LineStrokes) -> None:
        corners = self._strokes.placed(each.band)
        self._painter.setRenderHint(QPainter.RenderHint.Antialiasing, self._theme is PAPER)
        self._painter.setPen(Qt.PenStyle.NoPen)
        self._painter.setBrush(faded(self._theme.color(line.color), _BAND_OPACITY))
        shape = QPolygonF([QPointF(x, y) for x, y in corners.tolist()])
        self._painter.drawPolygon(shape.translated(self._area.topLeft()))
        self._painter.setBrush(Qt.BrushStyle.NoBrush)

    def _paint_bold(self, line: TrackLine) -> None:
        """A rim in the background's colour sets it off from the lines that it crosses."""
        each = self._strokes.strokes_of(line)
        drawn = each.smooth or each.raw
        line = replace(line, is_bold=True)
        segments = self._strokes.placed(drawn.segments)
        self._painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
        self._painter.setPen(QPen(self._theme.color("base"), 5))
        draw_rows(
            self._painter, segments[segments[:, 2] < self._strokes.faded_from(line)], self._area
        )
        self._paint_outline(line, drawn, 1, 2.4, is_bold=True)

    def _paint_outline(
        self,
        line: TrackLine,
        drawn: SeriesOutline,
        opacity: float,
        width: float,
        *,
        is_bold: bool = False,
    ) -> None:
        segments, dots = self._strokes.in_pixels(drawn)
        is_fine = _is_fine(drawn)
        width = width if is_fine else 2 if is_bold else 1
        color = self._theme.color(line.color)
        if line.is_dashed:
            segments = _dashed(segments, self._area.width())
        if (edge := self._strokes.faded_from(line)) < 0:
            opacity *= _SUPERSEDED_OPACITY
        elif edge < self._area.width():
            old, old_dots = segments[:, 2] >= edge, dots[:, 0] >= edge
            faint = faded(color, opacity * _SUPERSEDED_OPACITY)
            self._stroke(segments[old], dots[old_dots], faint, width, is_fine)
            segments, dots = segments[~old], dots[~old_dots]
        self._stroke(segments, dots, faded(color, opacity), width, is_fine)

    def _stroke(
        self, segments: Floats, dots: Floats, color: QColor, width: float, is_fine: bool
    ) -> None:
        painter = self._painter
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, is_fine or self._theme is PAPER)
        # Caps would overlap, and so darken, at each joint of a faint line.
        is_faint = is_fine and color.alphaF() < 0.5
        cap = Qt.PenCapStyle.FlatCap if is_faint else Qt.PenCapStyle.SquareCap
        painter.setPen(QPen(color, width, c=cap))
        draw_rows(painter, segments, self._area)
        if len(dots):
            is_few = len(dots) <= _FINE_SEGMENTS
            cap = Qt.PenCapStyle.RoundCap if is_few else Qt.PenCapStyle.SquareCap
            painter.setRenderHint(QPainter.RenderHint.Antialiasing, is_few)
            size = 2 if not is_few else 3.2 if len(segments) > 30 else 4.5
            painter.setPen(QPen(color, size, c=cap))
            points = _as_primitives(QPointF, dots, self._area)
            painter.drawPoints(*points.drawargs())

    def _paint_non_finite(self, line: TrackLine, kind: NonFinite, columns: Floats) -> None:
        """Along the top, or for −∞ along the bottom, and as close together as they can be read.

        Where there are few lines, a tint behind the marks tells them from values at that height.
        """
        painter, area = self._painter, self._area
        x = columns[np.diff(columns // _GLYPH_PIXELS, prepend=-1) > 0]
        plain = "muted" if kind is NonFinite.NO_NUMBER else "bad"
        if len(self._strokes.track.lines) <= _TINTED_LINES:
            tint = faded(self._theme.color(plain), 0.09)
            for run in np.split(x, np.flatnonzero(np.diff(x) > 3 * _GLYPH_PIXELS) + 1):
                left, width = area.left() + run[0] - 4, run[-1] - run[0] + 8
                painter.fillRect(QRectF(left, area.top(), width, area.height()), tint)
        y = np.full_like(x, area.height() - 4 if kind is NonFinite.BELOW else 4)
        segments = np.column_stack((x, y, x, y))[:, None] + _GLYPHS[kind]
        color = self._theme.color(line.color if line.name or line.label else plain)
        is_fine = not self._strokes.is_crowd
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, is_fine)
        painter.setPen(QPen(color, 1.4 if is_fine else 1))
        draw_rows(painter, segments.reshape(-1, 4), area)


def _is_fine(drawn: SeriesOutline) -> bool:
    return len(drawn.segments) <= _FINE_SEGMENTS


def _dashed(segments: Floats, width: float) -> Floats:
    """The parts that lie in every other stripe of columns.

    A dashed pen starts its pattern anew with each segment, and so draws short ones solid.
    """
    x0, y0, x1, y1 = segments.T
    first, last = ((x.clip(0, width) // _DASH_PERIOD).astype(np.intp) for x in (x0, x1))
    counts = last - first + 1
    owners = np.arange(len(segments)).repeat(counts)
    stripes = (np.arange(len(owners)) + (last + 1 - counts.cumsum())[owners]) * _DASH_PERIOD
    x0, y0, x1, y1 = segments[owners].T
    left, right = np.maximum(x0, stripes), np.minimum(x1, stripes + _DASH_PIXELS)
    slope = np.divide(y1 - y0, x1 - x0, out=np.zeros_like(x0), where=x1 > x0)
    parts = np.column_stack((left, y0 + slope * (left - x0), right, y1 - slope * (x1 - right)))
    # An upright stroke stays, since it may be a spike.
    is_upright = x1 - x0 < 1
    parts[is_upright] = segments[owners][is_upright]
    return parts.compress(is_upright | (left < right), axis=0)


def faded(color: QColor, opacity: float) -> QColor:
    return QColor(color.red(), color.green(), color.blue(), round(255 * opacity))


def draw_rows(painter: QPainter, segments: Floats, area: QRectF) -> None:
    """Draw rows of x, y, x, y as lines, from the area's corner."""
    if len(segments):
        lines = _as_primitives(QLineF, segments, area)
        painter.drawLines(*lines.drawargs())


def _as_primitives(kind: type, rows: Floats, area: QRectF) -> PrimitiveArray:
    """Hands Qt the numbers in one piece, without an object for each.

    Qt gets only an address, so the array must be held until it has been drawn.
    """
    primitives = PrimitiveArray(kind, rows.shape[1])
    primitives.resize(len(rows))
    numbers = primitives.ndarray()
    np.add(rows[:, ::2], area.left(), out=numbers[:, ::2])
    np.add(rows[:, 1::2], area.top(), out=numbers[:, 1::2])
    return primitives
