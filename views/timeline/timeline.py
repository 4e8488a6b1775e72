"""The timeline widget."""

import contextlib
import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import msgspec
from PySide6.QtCore import QPoint, QPointF, QRectF, QSize, Qt, Signal
from PySide6.QtGui import QKeyEvent, QMouseEvent, QPainter, QWheelEvent
from PySide6.QtWidgets import QMenu, QScrollBar

from runglass.backend.core.priority import window_first
from runglass.backend.core.progress import Progress
from runglass.backend.data.series.tracks import RangeStatistics, Span, Tracks
from runglass.models.reader import Reader
from runglass.models.strokes import ValueLimits
from runglass.models.timeline import (
    LinePoint,
    TimelineScene,
    TimelineZoom,
    by_nearness,
    points_near,
)
from runglass.views.common.caption import paint_message
from runglass.views.common.plot import ARROWS, Plot, SavedSpan
from runglass.views.common.saving import Rows
from runglass.views.common.sketch import Sketch
from runglass.views.timeline.layout import TimelineLayout, TrackRow
from runglass.views.timeline.menus import extend_menu
from runglass.views.timeline.painting import TimelinePainter
from runglass.views.timeline.pictures import TrackPictures, picture_of

_DRAG_PIXELS = 4
_SCROLL_PIXELS = 40
_PAPER_PLOT_HEIGHT = 135
#: With more names than this, colours repeat too often for a legend to tell anything.
_MOST_NAMED = 48
_ZOOM_KEYS = {Qt.Key.Key_Plus: 0.5, Qt.Key.Key_Equal: 0.5, Qt.Key.Key_Minus: 2.0}
_SHIFT, _CONTROL = Qt.KeyboardModifier.ShiftModifier, Qt.KeyboardModifier.ControlModifier
_NO_POINTS = "There are no points to show."


class Timeline(Plot):
    """Shows `Tracks`. It paints by hand, since an axis item for each plot costs several frames.

    The wheel zooms, a drag pans, a click chooses, and Shift with a drag selects a range. The left
    and right arrows step through the points, `[` and `]` put the range's ends at the cursor, and
    Escape drops the range. Control and the wheel zoom a y axis, and `F` lets a plot fill the view.
    """

    #: Carries the x of the point that the user chose, its `Track` and its `Line`.
    chosen = Signal(float, object, object)
    range_selected = Signal()
    #: There may be other plots now.
    tracks_changed = Signal()

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.shown = TimelineScene()
        #: The titles of the plots that the user has hidden.
        self.hidden: set[str] = set()
        self._given = Tracks()
        self._zoom = TimelineZoom()
        self._query = ""
        self._laid_out: tuple[object, TimelineLayout] | None = None
        self._pictures = TrackPictures(self)
        self._pictures.changed.connect(self._repaint)
        self._loader, self._summariser = Reader(self), Reader(self)
        self._press: tuple[QPointF, Span] | None = None
        self._dragged = False
        self.setMinimumHeight(60)
        self.scroll_bar = QScrollBar(Qt.Orientation.Vertical, self)
        self.scroll_bar.setSingleStep(_SCROLL_PIXELS)
        self.scroll_bar.setAccessibleName("Scroll the plots")
        self.scroll_bar.valueChanged.connect(self._repaint)
        self.scroll_bar.hide()
        self.menu_opening.connect(self._extend_menu)

    def load(self, fetch: Callable[[Progress], Tracks]) -> None:
        """Show what `fetch` gives on a worker thread. If it fails, its error shows instead."""
        self._loader.request(
            lambda progress: fetch(progress).warmed(),
            self.show_tracks,
            lambda error: self.clear(str(error)),
        )

    def show_tracks(self, tracks: Tracks) -> None:
        """The zoom, the cursor and the selected range stay."""
        self._loader.cancel()
        self._given, extent = tracks, tracks.extent()
        if extent:
            self._zoom.fit(extent, max(track.largest_origin for track in tracks.tracks))
        if self.message or not extent:
            self.show_message("" if extent else _NO_POINTS)
        self._pick_tracks()
        self._follow_zoom()
        self.tracks_changed.emit()

    def plot_titles(self) -> list[str]:
        return [track.title for track in self._given.tracks if not track.is_lane]

    def hide_plots(self, titles: set[str]) -> None:
        self.hidden = titles
        self._pick_tracks()

    def find_plots(self, query: str) -> None:
        """Show only the tracks that hold each word, whether or not they are hidden."""
        self._query, self.shown.filling = query, ""
        self.scroll_bar.setValue(0)
        self._pick_tracks()

    def toggle_filling(self, title: str) -> None:
        """Let one plot fill the view, or bring the others back."""
        self.shown.filling = "" if self.shown.filling == title else title
        self._pick_tracks()

    def set_limits(self, title: str, limits: ValueLimits) -> None:
        self.shown.limits.pop(title, None)
        if limits != (None, None):
            self.shown.limits[title] = limits
        self._repaint()

    def ignore_outliers(self, ignoring: bool) -> None:
        self.shown.ignores_outliers = ignoring
        self._repaint()

    def clear(self, message: str = "") -> None:
        self.show_tracks(Tracks())
        self.show_message(message)

    def set_cursor(self, x: float | None, *, reveal: bool = True) -> None:
        """Without signalling. With `reveal`, a zoomed view moves to keep the cursor in sight."""
        self.shown.cursor = x
        if x is not None and reveal:
            self._zoom.reveal(x)
        self._follow_zoom()

    def set_span(self, start: float, stop: float) -> None:
        self._zoom.choose(start, stop)
        self._follow_zoom()

    def shift(self, distance: float) -> None:
        """The axis's zero has moved, and what the user chose is to stay on the same points."""
        if chosen := self._zoom.chosen:
            self._zoom.chosen = (chosen[0] + distance, chosen[1] + distance)
        if selected := self.shown.selected:
            self.shown.selected = (selected[0] + distance, selected[1] + distance)
        cursor = self.shown.cursor
        self.set_cursor(None if cursor is None else cursor + distance, reveal=False)

    def select_range(self, span: Span | None) -> None:
        self.shown.selected = span and (min(span), max(span))
        self.shown.statistics = {}
        self._summarise()
        self._repaint()
        self.range_selected.emit()

    def set_log(self, log: bool) -> None:
        """For all plots."""
        self.shown.log, self.shown.other_scale = log, set()
        self._repaint()

    def flip_scale(self, title: str) -> None:
        self.shown.other_scale ^= {title}
        self._repaint()

    def set_smoothing(self, share: float) -> None:
        """Sigma as a share of the range in view, or 0 for none."""
        self.shown.smoothing = share
        self._repaint()

    def position_of(self, x: float, title: str) -> QPointF:
        """Where `x` is in the widget, half way up the track with this title."""
        layout = self._layout()
        row = next(row for row in layout.rows if row.track.title == title)
        return QPointF(layout.pixel_of(x, self.shown.span), row.area.center().y())

    def lanes_height(self) -> int:
        """The height that the widget needs if all its tracks are lanes."""
        layout = self._layout(QSize(self.width(), 2000))
        used = sum(row.area.height() for row in layout.rows)
        return int(2000 - layout.area.height() + used) + 2

    def reset_zoom(self) -> None:
        self._zoom.chosen, self.shown.limits = None, {}
        self._follow_zoom()

    def zoom_state(self) -> Any:
        return self._zoom.chosen and list(self._zoom.chosen)

    def restore_zoom(self, state: object) -> None:
        """The data may be yet to come, so the span is taken as it is."""
        with contextlib.suppress(msgspec.ValidationError):
            low, high = msgspec.convert(state, SavedSpan)
            if low < high:
                self._zoom.chosen = (low, max(high, low + abs(low) * 1e-14 + 1e-12))
                self._follow_zoom()

    def arrange(self) -> None:
        layout, width = self._layout(), self.scroll_bar.sizeHint().width()
        top, height = int(layout.area.top()), int(layout.area.height())
        self.scroll_bar.setGeometry(self.width() - width - 2, top, width, height)
        self.scroll_bar.setRange(0, layout.overflow)
        self.scroll_bar.setPageStep(height)
        self.scroll_bar.setVisible(layout.overflow > 0)
        self._repaint()

    def figure_rows(self) -> Rows | None:
        """The real points in view."""
        tracks = self.shown.tracks
        return functools.partial(tracks.rows, self.shown.span) if tracks.tracks else None

    def figure_size(self) -> QSize:
        """High enough for the plots that are scrolled out of sight."""
        return QSize(self.width(), self.height() + self._layout().overflow)

    def figure_height(self, width: int) -> int:
        return max(super().figure_height(width), _PAPER_PLOT_HEIGHT * self._layout().plots)

    def sketch_later(self) -> Callable[[], Sketch]:
        if self.message or not self.shown.tracks.tracks:
            return super().sketch_later()
        return functools.partial(Sketch, self.figure_size(), self._figure_painter())

    def paint_figure(self, painter: QPainter) -> None:
        is_empty = self.message or not self.shown.tracks.tracks
        (super().paint_figure if is_empty else self._figure_painter())(painter)

    def drawForeground(self, painter: QPainter, rect: QRectF) -> None:
        super().drawForeground(painter, rect)
        if self.message:
            return
        if self._query and not self.shown.tracks.tracks:
            paint_message(painter, rect, "No metric has such a name.", self.theme)
        elif self.shown.tracks.tracks:
            layout = self._layout()
            wanted = [(row.track, row.settings(self.shown)) for row in layout.visible_rows()]
            self._pictures.update(wanted, (self.theme, self.devicePixelRatioF()))
            TimelinePainter(painter, self.shown, layout, self.theme, self._pictures.of).paint()

    def hover(self, position: QPointF) -> None:
        layout = self._layout()
        row = layout.row_at(position) if layout.area.contains(position) else None
        self.shown.pointer = self.shown.pointed = None
        if row and row.corner.contains(position):
            hint = "Show all plots (Esc)" if self.shown.filling else "Fill the view (F)"
            self.show_readout(hint if self.shown.filling or layout.plots > 1 else "", position)
        else:
            if row:
                with window_first():
                    self.shown.pointer, points = self._points_at(layout, row, position)
                self.shown.pointed = row.track, points
            self.show_readout(self.shown.describe_pointed(), position)
        self._repaint()

    def wheelEvent(self, event: QWheelEvent) -> None:
        layout, turn = self._layout(), QPointF(event.angleDelta()) / 120
        if event.modifiers() & _CONTROL:
            self._zoom_values(layout, event.position(), 0.75 ** turn.y())
        elif event.position().x() < layout.area.left() or event.modifiers() & _SHIFT:
            self._scroll_by(-(turn.y() or turn.x()))
        elif abs(turn.x()) > abs(turn.y()):
            self._zoom.pan(-turn.x() / 10)
        else:
            self._zoom.scale(0.75 ** turn.y(), layout.x_at(event.position().x(), self.shown.span))
        self.readout.hide()
        self._follow_zoom()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton:
            self._press, self._dragged = (event.position(), self.shown.span), False

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if not (self._press and event.buttons()):
            super().mouseMoveEvent(event)
            return
        began, span = self._press
        self._dragged |= abs(event.position().x() - began.x()) > _DRAG_PIXELS
        if self._dragged:
            self.readout.hide()
            self.shown.pointer, self.shown.pointed, layout = None, None, self._layout()
            first, now = (layout.x_at(p.x(), span) for p in (began, event.position()))
            if event.modifiers() & _SHIFT:
                self.select_range((first, now))
            else:
                self.set_span(span[0] + first - now, span[1] + first - now)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        layout, pressed, self._press = self._layout(), self._press, None
        if not pressed or self._dragged or not (row := layout.row_at(event.position())):
            return
        if row.corner.contains(event.position()) and (self.shown.filling or layout.plots > 1):
            self.readout.hide()
            self.toggle_filling(row.track.title)
        elif points := self._points_at(layout, row, event.position(), at_any_distance=True)[1]:
            line, (x, _) = points[0]
            self.set_cursor(x)
            self.chosen.emit(x, row.track, line)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key, (low, high), cursor = Qt.Key(event.key()), self.shown.span, self.shown.cursor
        here = cursor if cursor is not None and low <= cursor <= high else (low + high) / 2
        across, down = ARROWS.get(key, (0, 0))
        if key in _ZOOM_KEYS:
            self._zoom.scale(_ZOOM_KEYS[key], here)
        elif down:
            self._scroll_by(down)
        elif across and event.modifiers() & _SHIFT:
            self._zoom.pan(across / 5)
        elif across:
            self._step(across)
        elif key in (Qt.Key.Key_BracketLeft, Qt.Key.Key_BracketRight):
            start, stop = self.shown.selected or (low, high)
            self.select_range((here, stop) if key == Qt.Key.Key_BracketLeft else (start, here))
        elif key == Qt.Key.Key_Escape and self.shown.selected:
            self.select_range(None)
        elif key == Qt.Key.Key_Escape and self.shown.filling:
            self.toggle_filling(self.shown.filling)
        elif key == Qt.Key.Key_F and not event.modifiers():
            self.toggle_filling(self.shown.filling or self._plot_in_question())
        else:
            super().keyPressEvent(event)
        self._follow_zoom()

    def _figure_painter(self) -> Callable[[QPainter], None]:
        """It holds plain values only, so that a worker can reduce and paint the lines."""
        scene = replace(self.shown, cursor=None, pointer=None, pointed=None)
        layout, caption, theme = self._layout(self.figure_size()), self.caption, self.theme
        font, width = self.font(), self.width()

        def paint(painter: QPainter) -> None:
            painter.setFont(font)
            caption.paint(painter, width, theme)
            made = {
                id(row.track): picture_of(row.track, row.settings(scene)) for row in layout.rows
            }
            TimelinePainter(painter, scene, layout, theme, lambda t: made[id(t)]).paint()

        return paint

    def _layout(self, size: QSize | None = None) -> TimelineLayout:
        """Each event asks several times, so the last one is kept."""
        size, scroll, tracks = size or self.size(), self.scroll_bar.value(), self.shown.tracks
        key = size, scroll, self.font()
        if self._laid_out is None or self._laid_out[0] != key:
            top = self.caption.height(self.font(), self.width()) + 6
            self._laid_out = key, TimelineLayout(tracks, size, top, self.fontMetrics(), scroll)
        return self._laid_out[1]

    def _pick_tracks(self) -> None:
        given, query = self._given, self._query.strip()
        tracks = given.matching(query) if query else given.without(self.hidden)
        if filled := tracks.only(self.shown.filling):
            tracks = filled
        elif tracks.tracks:
            self.shown.filling = ""
        self.shown.tracks, self.shown.pointed, self._laid_out = tracks, None, None
        legend = tracks.legend()
        self.set_caption(tracks.title, tracks.note, legend if len(legend) <= _MOST_NAMED else ())
        if not self._summariser.busy:
            self._summarise()

    def _plot_in_question(self) -> str:
        """The title of the plot under the pointer, or else of the first in view."""
        pointed = [self.shown.pointed[0]] if self.shown.pointed else []
        tracks = [*pointed, *(row.track for row in self._layout().visible_rows())]
        return next((track.title for track in tracks if not track.is_lane), "")

    def _zoom_values(self, layout: TimelineLayout, position: QPointF, factor: float) -> None:
        row = layout.row_at(position)
        if row and (strokes := self._pictures.plot_strokes(row.track)):
            limits = strokes.limits_scaled(factor, position.y() - row.area.top())
            self.set_limits(row.track.title, limits)

    def _repaint(self) -> None:
        self.viewport().update()

    def _follow_zoom(self) -> None:
        self.shown.span, self.zoomed = self._zoom.span, self._zoom.chosen is not None
        self._repaint()

    def _scroll_by(self, steps: float) -> None:
        self.scroll_bar.setValue(self.scroll_bar.value() + round(steps * _SCROLL_PIXELS))

    def _points_at(
        self, layout: TimelineLayout, row: TrackRow, at: QPointF, *, at_any_distance: bool = False
    ) -> tuple[float, list[LinePoint]]:
        """The x that a position aims at, and the lines' points there, the nearest first."""
        x, y = layout.x_at(at.x(), self.shown.span), at.y() - row.area.top()
        strokes = self._pictures.plot_strokes(row.track)
        x = strokes.aim(x, y) if strokes else x
        lines = strokes.lines_near(x, y) if strokes else row.track.lines
        points = points_near(lines, x, self.shown.span)
        if at_any_distance and not points:
            points = points_near(lines, x, (-math.inf, math.inf))
        return x, by_nearness(points, x, y, strokes)

    def _step(self, direction: int) -> None:
        cursor = self.shown.span[direction < 0] if self.shown.cursor is None else self.shown.cursor
        if point := self.shown.tracks.next_point(cursor, direction):
            self.set_cursor(point[0])
            self.chosen.emit(*point)

    def _summarise(self) -> None:
        tracks, span = self.shown.tracks, self.shown.selected

        def show(found: RangeStatistics) -> None:
            self.shown.statistics = found
            self._repaint()
            if self.shown.tracks is not tracks:
                self._summarise()

        if span:
            self._summariser.request(functools.partial(tracks.statistics, span), show)
        else:
            self._summariser.cancel()

    def _extend_menu(self, menu: QMenu, position: QPoint) -> None:
        row = self._layout().row_at(QPointF(position))
        extend_menu(self, menu, row.track if row else None, position)
