"""Painting a timeline, on screen or on paper."""

import functools
import math
from collections.abc import Callable

from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QPainter, QPen

from runglass.backend.data.series.tracks import Span, Track
from runglass.models.headings import HeadingPiece, heading_of
from runglass.models.items import LEFT, RIGHT, one_line
from runglass.models.strokes import LaneStrokes, PlotStrokes
from runglass.models.ticks import Tick, clock_ticks, date_ticks, fitting_ticks, linear_ticks
from runglass.models.timeline import DATES_FROM, TimelineScene
from runglass.views.common.theme import PAPER, Theme
from runglass.views.timeline.layout import TimelineLayout, TrackRow
from runglass.views.timeline.lines import LinePainter, draw_rows, faded
from runglass.views.timeline.pictures import TrackPicture

_CENTRE = Qt.AlignmentFlag.AlignCenter.value

#: Seconds read as on a clock from here on. Dates end with the year 9999.
_CLOCK_FROM, _LAST_DATE = 180, 2.5e11
#: Among more lines than this, the one that is pointed at is brought out.
_EASILY_FOLLOWED_LINES = 8
_MOST_MARKS = 24
_SWATCH = 13


class TimelinePainter:
    """Paints one frame of a timeline."""

    def __init__(
        self,
        painter: QPainter,
        scene: TimelineScene,
        layout: TimelineLayout,
        theme: Theme,
        pictures: Callable[[Track], TrackPicture | None],
    ) -> None:
        self._painter, self._scene, self._layout = painter, scene, layout
        self._theme, self._pictures = theme, pictures
        self._area = layout.area
        self._font, self._metrics = painter.font(), painter.fontMetrics()
        self._bold = QFont(self._font)
        self._bold.setWeight(QFont.Weight.DemiBold)
        #: The words for bands and marks that are still to be written, and the room for each.
        self._labels: list[tuple[QRectF, str, int | str, int]] = []
        self._grid = faded(theme.color("border"), 0.55)

    def paint(self) -> None:
        painter, area = self._painter, self._area
        ticks, title = self._x_axis()
        self._paint_axis(ticks, title)
        painter.save()
        painter.setClipRect(QRectF(0, area.top(), area.right() + 4, area.height()))
        self._paint_ranges()
        rows = self._layout.visible_rows()
        painter.setPen(self._grid)
        for row in rows:
            painter.drawLines([QLineF(x, row.area.top(), x, row.area.bottom()) for x, _ in ticks])
        self._paint_marks(rows)
        for row in rows:
            painter.setPen(self._grid)
            self._paint_row(row)
        # Dotted, since what people point at is often a spike one pixel wide.
        for x, color in ((self._scene.pointer, "faint"), (self._scene.cursor, "text")):
            if x is not None and area.left() <= (pixel := self._pixel(x)) <= area.right():
                painter.setPen(QPen(self._theme.color(color), 1, Qt.PenStyle.DotLine))
                painter.drawLine(QLineF(pixel, area.top(), pixel, area.bottom()))
        painter.restore()

    def _pixel(self, x: float) -> float:
        return self._layout.pixel_of(x, self._scene.span)

    def _x_axis(self) -> tuple[list[Tick], str]:
        """Its ticks in pixels, and its title."""
        (start, stop), tracks, zero = self._scene.span, self._scene.tracks, 0.0
        find: Callable[[float, float, float], list[Tick]]
        date = tracks.zero_date
        if date is not None and stop > DATES_FROM and abs(date) + stop - min(start, 0) < _LAST_DATE:
            find, title, zero = date_ticks, f"{tracks.date_title} (UTC)", date
        elif tracks.x_in_seconds and _CLOCK_FROM < stop < 1e12:
            find, title = clock_ticks, f"{tracks.x_title} (h:mm:ss)"
        else:
            find, title = functools.partial(linear_ticks, whole=tracks.whole_x), tracks.x_label
        ticks = fitting_ticks(
            functools.partial(find, start + zero, stop + zero),
            stop - start,
            self._area.width(),
            lambda text: max(70, self._metrics.horizontalAdvance(text) + 20),
        )
        return [(round(self._pixel(x - zero)), text) for x, text in ticks], title

    def _paint_axis(self, ticks: list[Tick], title: str) -> None:
        painter, area, line = self._painter, self._area, self._metrics.height()
        y = area.bottom()
        painter.setPen(self._theme.color("faint"))
        marks = [QLineF(x, y, x, y + 3) for x, _ in ticks]
        painter.drawLines([QLineF(area.bottomLeft(), area.bottomRight()), *marks])
        painter.setPen(self._theme.color("muted"))
        for x, text in ticks:
            half = self._metrics.horizontalAdvance(text) / 2
            if x + half <= area.right() + 20:
                painter.drawText(QPointF(x - half, y + 5 + self._metrics.ascent()), text)
        title = self._elided(title, area.width())
        painter.drawText(QRectF(area.left(), y + 6 + line, area.width(), line), _CENTRE, title)

    def _paint_ranges(self) -> None:
        for band in self._scene.tracks.bands:
            shaded = self._shade((band.start, band.stop), faded(self._theme.color("faint"), 0.17))
            self._labels.append((shaded, one_line(band.label), "muted", RIGHT))
        if self._scene.selected:
            self._shade(self._scene.selected, faded(self._theme.color("accent"), 0.13))

    def _shade(self, span: Span, color: QColor) -> QRectF:
        left, right = map(self._pixel, span)
        shaded = QRectF(left, self._area.top(), max(1, right - left), self._area.height())
        shaded = shaded.intersected(self._area)
        self._painter.fillRect(shaded, color)
        return shaded

    def _paint_marks(self, rows: list[TrackRow]) -> None:
        """Many of them get only a notch on the axis, and no words."""
        (start, stop), area = self._scene.span, self._area
        marks = [mark for mark in self._scene.tracks.marks if start <= mark.x <= stop]
        if len(marks) > _MOST_MARKS:
            self._painter.setPen(self._theme.color("warning"))
            places = {round(self._pixel(mark.x)) for mark in marks}
            self._painter.drawLines(
                [QLineF(x, area.bottom() - 6, x, area.bottom()) for x in places]
            )
            return
        for mark in marks:
            x = round(self._pixel(mark.x))
            self._painter.setPen(QPen(self._theme.color(mark.color), 1, Qt.PenStyle.DashLine))
            self._painter.drawLines([QLineF(x, r.area.top(), x, r.area.bottom()) for r in rows])
            label = one_line(mark.label)
            width = self._metrics.horizontalAdvance(label) + 10
            left = min(x - width / 2 + 4, area.right() - width - self._metrics.height())
            room = QRectF(left, area.top(), width, area.height())
            self._labels.append((room, label, mark.color, LEFT))

    def _paint_row(self, row: TrackRow) -> None:
        picture = self._pictures(row.track)
        strokes = picture.strokes if picture else None
        if isinstance(strokes, LaneStrokes):
            self._paint_lane(row, strokes)
            return
        self._paint_y_axis(row.area, strokes)
        if picture and strokes:
            self._paint_plot(row, picture, strokes)
        if not strokes or strokes.is_empty:
            self._painter.setPen(self._theme.color("muted"))
            self._painter.drawText(
                row.area, _CENTRE, "no finite values here" if strokes else "Drawing…"
            )
        self._paint_heading(row, heading_of(row.track, self._scene, strokes))

    def _paint_lane(self, row: TrackRow, strokes: LaneStrokes) -> None:
        painter, area = self._painter, row.area
        painter.drawLine(QLineF(area.left(), area.center().y(), area.right(), area.center().y()))
        for color, segments in strokes.marks:
            width = 3 if len(segments) * 12 < area.width() else 1
            painter.setPen(QPen(self._theme.color(color), width, c=Qt.PenCapStyle.FlatCap))
            draw_rows(painter, segments, area)
        for color, bars in strokes.bars:
            shade = self._theme.color(color)
            for bar in bars.tolist():
                painter.fillRect(QRectF(*bar).translated(area.topLeft()), shade)
        painter.setPen(self._theme.color("text"))
        beside = QRectF(8, area.top(), area.left() - 15, area.height())
        painter.drawText(beside, RIGHT, self._elided(row.track.title, beside.width()))

    def _paint_y_axis(self, area: QRectF, strokes: PlotStrokes | None) -> None:
        """The ticks of an image that was made for another height are stretched with it."""
        painter, ticks = self._painter, strokes.ticks if strokes else []
        stretch = area.height() / strokes.settings.height if strokes else 1
        levels = [round(area.top() + y * stretch) for y, _ in ticks]
        painter.drawLines([QLineF(area.left(), y, area.right(), y) for y in levels])
        painter.setPen(self._theme.color("faint"))
        painter.drawLine(QLineF(area.topLeft(), area.bottomLeft()))
        painter.setPen(self._theme.color("muted"))
        for y, (_, text) in zip(levels, ticks, strict=True):
            text = self._elided(text, area.left() - 6, Qt.TextElideMode.ElideMiddle)
            x = area.left() - 5 - self._metrics.horizontalAdvance(text)
            if y <= self._area.bottom():  # the lowest label moves up, rather than lose its feet
                baseline = min(y + self._metrics.capHeight() / 2, self._area.bottom() - 1)
                painter.drawText(QPointF(x, baseline), text)

    def _paint_plot(self, row: TrackRow, picture: TrackPicture, strokes: PlotStrokes) -> None:
        lines = LinePainter(self._painter, row.area, strokes, self._theme)
        if picture.image is None:
            lines.paint()
        else:
            picture.paint_image(self._painter, row.area, self._scene.span)
        if not picture.shows(row.track, row.settings(self._scene)):
            return
        track, points = self._scene.pointed or (None, [])
        if track is row.track and points and len(track.lines) > _EASILY_FOLLOWED_LINES:
            lines.paint_in_front(points[0][0])
        self._paint_rings(row, strokes)

    def _paint_rings(self, row: TrackRow, strokes: PlotStrokes) -> None:
        """Around the points whose values the heading gives."""
        painter, (start, stop) = self._painter, self._scene.span
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for line, (x, value) in self._scene.points_read(row.track):
            y = strokes.place_of(value)
            if start <= x <= stop and y is not None and 0 <= y <= row.area.height():
                painter.setPen(QPen(self._theme.color(line.color), 1.4))
                painter.drawEllipse(QPointF(self._pixel(x), row.area.top() + y), 4, 4)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)

    def _paint_heading(self, row: TrackRow, pieces: list[HeadingPiece]) -> None:
        painter, room = self._painter, QRectF(row.heading)
        if self._theme is not PAPER and (self._scene.filling or self._layout.plots > 1):
            self._paint_corner(row)
            room.setRight(row.corner.left())
        for place, (text, color, has_swatch) in enumerate(pieces):
            if room.width() < 30:
                break
            if has_swatch:
                swatch = QRectF(room.left(), round(room.center().y()) - 4, 9, 8)
                painter.fillRect(swatch, self._theme.color(color))
                room.setLeft(room.left() + _SWATCH)
            painter.setFont(self._font if place else self._bold)
            painter.setPen(self._theme.color("muted" if has_swatch else color))
            text = self._elided(text, room.width() - 12)
            painter.drawText(room, LEFT, text)
            room.setLeft(room.left() + painter.fontMetrics().horizontalAdvance(text) + 12)
        painter.setFont(self._font)
        self._write_labels(room)

    def _paint_corner(self, row: TrackRow) -> None:
        """Two brackets, which open outwards to fill the view and inwards to go back."""
        middle, is_filling = row.corner.center().toPoint().toPointF(), bool(self._scene.filling)
        self._painter.setPen(self._theme.color("accent" if is_filling else "faint"))
        tip, arm = (1, 4) if is_filling else (4, -4)
        for side in (-1, 1):
            point = middle + QPointF(side * tip, -side * tip)
            for reach in (QPointF(side * arm, 0), QPointF(0, -side * arm)):
                self._painter.drawLine(QLineF(point, point + reach))

    def _write_labels(self, room: QRectF) -> None:
        """Each in the first heading that has room at its band or its mark."""
        for entry in list(self._labels):
            wanted, label, color, side = entry
            free = room.intersected(wanted).adjusted(0, 0, -4, 0)
            if free.width() > self._metrics.horizontalAdvance(label) and room.top() >= wanted.top():
                self._painter.setPen(self._theme.color(color))
                self._painter.drawText(free, side, label)
                self._labels.remove(entry)
                room.setLeft(free.right())

    def _elided(
        self, text: str, width: float, mode: Qt.TextElideMode = Qt.TextElideMode.ElideRight
    ) -> str:
        return self._metrics.elidedText(one_line(text), mode, math.ceil(width))
