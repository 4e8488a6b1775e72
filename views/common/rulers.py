"""Painting the axes of heatmaps and charts, and the colour bar."""

import functools
import heapq
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontInfo, QFontMetrics, QPainter

from runglass.backend.data.axis import Axis
from runglass.backend.data.shading import OFF_SCALE_INDEX, SHADES
from runglass.models.heatmap import Rendering
from runglass.models.items import one_line
from runglass.models.ticks import (
    Tick,
    color_bar_ticks,
    fitting_ticks,
    has_coordinates,
    is_numbered,
    labelled_positions,
    position_labels,
    position_ticks,
    round_step,
)
from runglass.views.common.color_maps import ColorMap, color_table, to_image
from runglass.views.common.theme import Theme

_TICK = 3
_PAD = 3
_BAR_WIDTH = 11
_BAR_GAP = 12
_POINT = 9


def ruler_font(font: QFont) -> QFont:
    """A little smaller than the rest, so that more tokens get a label."""
    smaller = QFont(font)
    smaller.setPointSizeF(QFontInfo(font).pointSizeF() * 0.9)
    return smaller


@dataclass(frozen=True)
class RulerStrip:
    """The strip to the left of a plot or below it that holds an axis's labels and its title."""

    title: str
    metrics: QFontMetrics
    vertical: bool
    #: The width of the widest label, or 0 if the labels lie along the bottom.
    label_width: int = 0
    #: The room for a number between each label and its tick.
    number_width: int = 0

    @property
    def is_lying(self) -> bool:
        return not (self.vertical or self.label_width)

    @property
    def thickness(self) -> int:
        line = self.metrics.height()
        labels = (self.label_width or line) + self.number_width
        return _TICK + 2 * _PAD + labels + (line if self.title else 0)

    def paint(
        self,
        painter: QPainter,
        area: QRectF,
        ticks: Sequence[Tick],
        theme: Theme,
        color: str = "muted",
        numbers: Sequence[Tick] = (),
    ) -> None:
        """The ticks' places are in pixels from the top or the left of `area`."""
        painter.save()
        # The side strip is drawn as it stands, and a turned bottom strip is the same, turned.
        painter.translate(area.topLeft() if self.vertical else area.bottomLeft())
        if not self.vertical:
            painter.rotate(-90)
        painter.setPen(theme.color("faint"))
        painter.drawLines([QLineF(-_TICK - 1, place, -1, place) for place, _ in ticks])
        for place, text in numbers:
            painter.drawText(self._beside(place, text, 0), text)
        if self.is_lying:
            painter.rotate(90)
        painter.setPen(theme.color(color))
        for place, text in ticks:
            if self.is_lying:
                width = self.metrics.horizontalAdvance(text)
                start = QPointF(place - width / 2, _TICK + _PAD + self.metrics.ascent())
            else:
                start = self._beside(place, text, self.number_width)
            painter.drawText(start, text)
        painter.restore()

    def paint_title(self, painter: QPainter, area: QRectF, theme: Theme) -> None:
        away = self.thickness - self.metrics.height() / 2
        if self.vertical:
            middle = QPointF(area.left() - away, area.center().y())
        else:
            middle = QPointF(area.center().x(), area.bottom() + away)
        painter.setPen(theme.color("muted"))
        _paint_centred(painter, self.title, middle, upright=self.vertical)

    def _beside(self, place: float, text: str, gap: int) -> QPointF:
        """Where a text starts that ends `gap` short of its tick."""
        left = -_TICK - _PAD - gap - self.metrics.horizontalAdvance(text)
        return QPointF(left, place + self.metrics.capHeight() / 2)


class Ruler:
    """The labels along one side of a grid of cells. They thin out until they fit."""

    def __init__(
        self,
        axis: Axis,
        length: int,
        metrics: QFontMetrics,
        *,
        vertical: bool,
        numbers: Sequence[int] | None = None,
    ) -> None:
        """`numbers` rise, and stand beside labels that are words."""
        self._axis, self._length, self._metrics, self._numbers = axis, length, metrics, numbers
        widest = max(metrics.horizontalAdvance(one_line(text, 40)) for text in self._longest())
        # A coordinate that is cut short would read as another.
        characters = 40 if has_coordinates(axis) else axis.label_characters
        self._label_width = min(widest + 1, metrics.averageCharWidth() * characters)
        # Words along the bottom are turned, so that as many fit as down the side.
        are_words = not (is_numbered(axis) or has_coordinates(axis))
        across = vertical or bool(numbers) or (are_words and widest > 1.5 * metrics.height())
        digits = metrics.horizontalAdvance(f" {numbers[length - 1]}") + 1 if numbers else 0
        widths = self._label_width if across else 0, digits
        self.strip = RulerStrip(axis.title, metrics, vertical, *widths)

    def labelled(self, visible: tuple[float, float], pixels: float) -> range:
        """The cells that get a label, where labels are words or numbers."""
        low, high = sorted(visible)
        room = self._label_width + 8 if self.strip.is_lying else self._metrics.ascent() + 1
        most = max(1, pixels / room)
        if self._numbers and high - low > 2 * most:
            # Half a cell more, so that rounding up gives the round step itself.
            most = (high - low) / (round_step((high - low) / most) - 0.5)
        return labelled_positions(self._axis, self._length, low - 0.5, high - 0.5, most)

    def paint(
        self,
        painter: QPainter,
        area: QRectF,
        visible: tuple[float, float],
        theme: Theme,
        marked: int | None = None,
    ) -> None:
        """Beside `area`, which shows the `visible` cells from its top or its left on."""
        pixels = area.height() if self.strip.vertical else area.width()

        def placed(cell: float, text: str) -> Tick:
            return (cell + 0.5 - visible[0]) / (visible[1] - visible[0]) * pixels, self._cut(text)

        def paint_ticks(ticks: list[Tick], color: str) -> None:
            known = self._numbers
            numbers = [placed(cell, str(known[int(cell)])) for cell, _ in ticks] if known else []
            self.strip.paint(
                painter, area, [placed(*tick) for tick in ticks], theme, color, numbers
            )

        ticks = self._ticks(visible, pixels)
        if marked is not None and min(visible) <= marked + 0.5 <= min(max(visible), self._length):
            mark = marked, position_labels(self._axis, range(marked, marked + 1))[0]
            paint_ticks([mark], "link")
            ticks = [tick for tick in ticks if self._keep_apart(placed(*tick), placed(*mark))]
        paint_ticks(ticks, "muted")
        self.strip.paint_title(painter, area, theme)

    def _ticks(self, visible: tuple[float, float], pixels: float) -> list[Tick]:
        """A whole position is the middle of a cell."""
        if not has_coordinates(self._axis):
            return [(cell, self._axis.label(cell)) for cell in self.labelled(visible, pixels)]
        low, high = sorted(visible)
        find = functools.partial(position_ticks, self._axis, self._length, low - 0.5, high - 0.5)
        gap = 20 if self.strip.is_lying else 10
        return fitting_ticks(find, high - low, pixels, lambda text: self._room(text) + gap)

    def _room(self, text: str) -> int:
        """The pixels that a label takes along the ruler."""
        if self.strip.is_lying:
            return self._metrics.horizontalAdvance(text) + 4
        return self._metrics.ascent()

    def _keep_apart(self, first: Tick, second: Tick) -> bool:
        return abs(first[0] - second[0]) >= (self._room(first[1]) + self._room(second[1])) / 2

    def _cut(self, text: str) -> str:
        if has_coordinates(self._axis):
            return text
        room = self._label_width + 8
        return self._metrics.elidedText(one_line(text, 40), Qt.TextElideMode.ElideRight, room)

    def _longest(self) -> list[str]:
        """Some labels, among which is likely the widest."""
        axis, length = self._axis, self._length
        if not has_coordinates(axis):
            return heapq.nlargest(6, axis.labels or (), key=len) or [axis.label(max(0, length - 1))]
        views = ((0, length), (0, 8), (length - 8, length), (0, 40), (length - 40, length))
        return [text for view in views for _, text in position_ticks(axis, length, *view, 10)]


def color_bar_width(metrics: QFontMetrics) -> int:
    """The room for a colour bar. It is the same for most scales, so that the picture stays put."""
    return _BAR_GAP + _BAR_WIDTH + _TICK + _tick_width(metrics) + metrics.height() + _PAD


def paint_color_bar(
    painter: QPainter,
    beside: QRectF,
    floor: float,
    rendering: Rendering,
    colors: ColorMap,
    theme: Theme,
) -> None:
    """The colour bar with its ticks, and a title that ends above `floor`.

    An end is pointed where values lie beyond it.
    """
    metrics, scale, unit = painter.fontMetrics(), rendering.scale, rendering.picture.unit
    bar = QRectF(beside.right() + _BAR_GAP, beside.top(), _BAR_WIDTH, beside.height())
    below, above = rendering.clipped
    bar.adjust(0, _POINT if above else 0, 0, -_POINT if below else 0)
    painter.drawImage(bar, to_image(np.arange(SHADES, dtype=np.uint8)[::-1, None], colors))
    shades = color_table(colors)
    painter.setPen(theme.color("muted"))
    if below:
        _paint_point(painter, bar, bar.bottom() + 1, _POINT, shades[0])
    if above:
        beyond = OFF_SCALE_INDEX if rendering.picture.marks_off_scale else SHADES - 1
        _paint_point(painter, bar, bar.top() - 1, -_POINT, shades[beyond])
    values, texts = zip(*color_bar_ticks(scale), strict=True)
    taken: list[float] = []
    widest = 0
    for text, position in zip(texts, scale.position(values).tolist(), strict=True):
        y = bar.bottom() - position * bar.height()
        if all(abs(y - other) > 1.3 * metrics.height() for other in taken):
            taken.append(y)
            widest = max(widest, metrics.horizontalAdvance(text))
            painter.drawLine(QLineF(bar.right(), y, bar.right() + _TICK, y))
            painter.drawText(QPointF(bar.right() + _TICK + 2, y + metrics.capHeight() / 2), text)
    title = _bar_title(metrics, unit, scale.curve, bar.height(), floor - beside.top() + _BAR_GAP)
    x = bar.right() + _TICK + 2 * _PAD + min(widest, _tick_width(metrics)) + metrics.height() / 2
    # A title that is longer than the bar hangs down, clear of the caption.
    y = max(bar.center().y(), beside.top() + metrics.horizontalAdvance(title) / 2 - _BAR_GAP)
    _paint_centred(painter, title, QPointF(x, y), upright=True)


def _bar_title(metrics: QFontMetrics, unit: str, curve: str, length: float, room: float) -> str:
    """For a bar of this length. Where the room is short the unit is cut, and never the curve."""
    ending = "" if curve == "linear" else f" ({curve} scale)"
    if metrics.horizontalAdvance(unit + ending) > length + metrics.height():
        ending = ending.replace(" scale", "")
    room_for_unit = int(room) - metrics.horizontalAdvance(ending)
    return metrics.elidedText(unit, Qt.TextElideMode.ElideRight, room_for_unit) + ending


def _paint_point(painter: QPainter, bar: QRectF, base: float, height: int, rgba: int) -> None:
    """A triangle as wide as the bar. Its outline shows it where its colour is the background's."""
    tip = QPointF(bar.center().x(), base + height)
    painter.save()
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setBrush(QColor.fromRgba(rgba))
    painter.drawPolygon([QPointF(bar.left(), base), tip, QPointF(bar.right(), base)])
    painter.restore()


def _tick_width(metrics: QFontMetrics) -> int:
    return metrics.horizontalAdvance("−0.0000")


def _paint_centred(painter: QPainter, text: str, middle: QPointF, *, upright: bool) -> None:
    metrics, text = painter.fontMetrics(), one_line(text, 60)
    painter.save()
    painter.translate(middle)
    painter.rotate(-90 if upright else 0)
    painter.drawText(QPointF(-metrics.horizontalAdvance(text) / 2, metrics.xHeight() / 2), text)
    painter.restore()
