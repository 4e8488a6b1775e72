"""All heads at a glance."""

from functools import partial

from PySide6.QtCore import QPoint, QRect, QSize, Qt
from PySide6.QtGui import (
    QFontMetrics,
    QHideEvent,
    QImage,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QResizeEvent,
    QShowEvent,
    QWheelEvent,
)
from PySide6.QtWidgets import QMenu

from runglass.backend.analysis.sweep import HeadTable, ranked
from runglass.backend.core.units import format_number
from runglass.backend.runs.attention import Head
from runglass.backend.runs.thumbnails import THUMBNAIL_SIDE
from runglass.models.runs.model import RunModel
from runglass.models.runs.selection import GRID_ZOOMS, RunSelection
from runglass.models.runs.thumbnails import Batch, Thumbnails, ThumbnailStyle, thumbnail_rows
from runglass.views.common.canvas import Canvas
from runglass.views.common.color_maps import ColorMap, color_map, to_image
from runglass.views.common.plot import ARROWS
from runglass.views.common.saving import Rows
from runglass.views.common.theme import PAPER, appearance
from runglass.views.runs.grid_layout import HeadGridLayout
from runglass.views.runs.grid_painter import HeadGridPainter, grid_margins, small_font
from runglass.views.runs.menus import add_head_actions

_ZOOM_KEYS = {Qt.Key.Key_Plus: 1, Qt.Key.Key_Equal: 1, Qt.Key.Key_Minus: -1}
_ZOOM_STEP = 1.25
# Beyond the visible heads, those that fit in this many pixels are loaded ahead.
_PIXELS_AHEAD = 12_000_000


class HeadGrid(Canvas):
    """A thumbnail for each head, by layer and head or ranked by a measure."""

    def __init__(self, model: RunModel) -> None:
        super().__init__("All heads")
        self.model = model
        self.cells = HeadGridLayout((), 1, 1)
        #: By head. None is a corrupt or lost head, and one that is absent has not arrived yet.
        self.images: dict[Head, QImage | None] = {}
        self._shades: Batch = {}
        self._values: HeadTable | None = None
        self._margins = grid_margins(self.font(), ranked=False)
        self._color_map: str | None = None
        self._painted_with = self._colors()
        self._turned = 0.0
        self._look: ThumbnailStyle | None = None
        self._thumbnails = Thumbnails(self)
        self._thumbnails.arrived.connect(self._take)
        self.setMinimumSize(150, 110)
        model.selection_changed.connect(self._follow)
        model.contents_changed.connect(self._arrange)
        model.switched_off_changed.connect(self.viewport().update)

    @property
    def is_ranked(self) -> bool:
        return self._values is not None

    def rank_by(self, values: HeadTable | None) -> None:
        """Order the heads by the size of their `values`, or with None by layer and head."""
        if values is not self._values:
            self._values = values
            self.verticalScrollBar().setValue(0)
            self._arrange()

    def set_color_map(self, name: str | None) -> None:
        if name != self._color_map:
            self._color_map = name
            self.restyle()

    def position_of(self, head: Head) -> QPoint:
        """The middle of a thumbnail, in the viewport."""
        return self.cells.rect(head).center() + self._origin()

    def head_at(self, point: QPoint) -> Head | None:
        inside = self._window().contains(point)
        return self.cells.head_at(point - self._origin()) if inside else None

    def reset_zoom(self) -> None:
        self.model.select(grid_zoom=0)

    def restyle(self) -> None:
        if self._colors() != self._painted_with:
            self._painted_with = self._colors()
            self.images = {}
        super().restyle()

    def paint(self, painter: QPainter, area: QRect) -> None:
        if not self.cells.heads:
            return
        # Images are made when first seen, so that a new colour map costs only the visible ones.
        for head in self.cells.within(area.translated(-self._origin())):
            if head not in self.images and head in self._shades:
                shades = self._shades[head]
                self.images[head] = None if shades is None else to_image(shades, self._colors())
        painter.setFont(small_font(self.font()))
        names, place = self.model.names, (self._window(), self._origin())
        # A trial changes no thumbnail, so in a saved figure its marks would mislead.
        heads_off = {*names.ablated, *(() if self.theme is PAPER else self.model.switched_off)}
        grid = HeadGridPainter(painter, self.theme, self.cells, *place, names, heads_off)
        grid.cells(area, self.images, self._values)
        if self.theme is not PAPER:
            grid.outline(*self._selected(self.model.selection))
        # Below a short grid, the colour bar lies within the window.
        grid.color_bar(self._colors(), self.model.selection.curve)
        if self._values is None and not self._window().contains(area):
            grid.axes()

    def describe(self, point: QPoint) -> str:
        if (head := self.head_at(point)) is None:
            return ""
        value = "" if self._values is None else f":  {format_number(float(self._values[head]))}"
        text = self.model.names.title(head) + value
        if (group := self.model.names.group(head[1])) is not None:
            text += f"\nKey-value group {group}"
        if self._shades.get(head, 0) is None:
            text += "\nIts weights are corrupt, lost or refused: see Problems"
        return text

    def extend_menu(self, menu: QMenu, point: QPoint) -> None:
        add_head_actions(menu, self, self.model, self.head_at(point) or self.model.selection.place)

    def figure_size(self) -> QSize:
        height = self.cells.size.grownBy(self._margins).height()
        return self.viewport().size().boundedTo(QSize(self.viewport().width(), height))

    def figure_rows(self) -> Rows | None:
        return (
            partial(thumbnail_rows, look, self.cells.heads, self.model.names)
            if (look := self._look)
            else None
        )

    def mousePressEvent(self, event: QMouseEvent) -> None:
        head, model = self.head_at(event.position().toPoint()), self.model
        is_switch = event.modifiers() & Qt.KeyboardModifier.ControlModifier
        if head and is_switch and model.contents.explanation:
            model.switch_head(head)
        elif head:
            model.select_head(head)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key = Qt.Key(event.key())
        if key in _ZOOM_KEYS:
            self._zoom_by(_ZOOM_KEYS[key])
        elif key == Qt.Key.Key_0:
            self.reset_zoom()
        elif key in ARROWS and self.is_ranked:
            self.model.select_head(self.cells.neighbour(self.model.selection.place, *ARROWS[key]))
        else:
            event.ignore()

    def wheelEvent(self, event: QWheelEvent) -> None:
        if event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            # Touchpads turn by fractions of a notch.
            self._turned += event.angleDelta().y() / 120
            self._zoom_by(notches := int(self._turned))
            self._turned -= notches
        else:
            super().wheelEvent(event)

    def scrollContentsBy(self, across: int, down: int) -> None:
        self.viewport().update()
        if not all(map(self._thumbnails.has, self._visible())):
            self._load()

    def resizeEvent(self, event: QResizeEvent) -> None:
        selected = self.model.selection.place
        before = QRect(QPoint(), event.oldSize()).marginsRemoved(self._margins)
        was_whole = selected in self._visible() and before.contains(
            self.cells.rect(selected).translated(self._origin())
        )
        self._arrange()
        if was_whole:  # a scroll bar that has just come may cover a part of it
            self._reveal(selected)

    def showEvent(self, event: QShowEvent) -> None:
        self._arrange()
        self._reveal(self.model.selection.place)

    def hideEvent(self, event: QHideEvent) -> None:
        self._thumbnails.stop()

    def _zoom_by(self, steps: int) -> None:
        zoom = self.model.selection.grid_zoom + steps
        self.model.select(grid_zoom=min(max(zoom, GRID_ZOOMS[0]), GRID_ZOOMS[-1]))

    def _follow(self, before: RunSelection) -> None:
        selection = self.model.selection
        if selection.grid_zoom != before.grid_zoom:
            self._arrange()
            self._reveal(selection.place)
        if selection.differs(before, "step", "curve", "skip_first") or (
            self._look and self._look.queries != self._patch_queries()
        ):
            self._load()
        if selection.differs(before, "layer", "head", "view"):
            for first, last in map(self._selected, (before, selection)):
                place = self.cells.rect(first).united(self.cells.rect(last))
                self.viewport().update(place.translated(self._origin()).adjusted(-3, -3, 3, 3))
            self._reveal(selection.place)

    def _selected(self, selection: RunSelection) -> tuple[Head, Head]:
        """The first and the last of the heads that the main picture shows."""
        if selection.view == "head" or self.is_ranked:
            return selection.place, selection.place
        heads = self.cells.rows if self.cells.is_turned else self.cells.columns
        return (selection.layer, 0), (selection.layer, heads - 1)

    def _arrange(self) -> None:
        attention = self.model.attention
        if attention is None or not self.isVisible():
            return
        if self._values is not None and self._values.shape != (attention.layers, attention.heads):
            self._values = None
        # Sizes leave room for a scroll bar, or its coming and going would change them for ever.
        self._margins = grid_margins(self.font(), ranked=self.is_ranked)
        room = self.maximumViewportSize().shrunkBy(self._margins)
        zoom = 1 if self.pose else _ZOOM_STEP**self.model.selection.grid_zoom
        bar_width = self.verticalScrollBar().sizeHint().width()
        if self._values is None:
            heads = list(attention.all_heads())
            self.cells = HeadGridLayout.by_place(heads, attention.heads, room, zoom, bar_width)
            if self.model.names.group_size == 1:  # groups are bracketed along the top
                self.cells = self.cells.turned_if_larger(room, zoom)
            if not (self.pose or attention.key_axis.grid):
                self.cells = self.cells.stretched(room)
        else:
            room -= QSize(bar_width, 0)
            line = QFontMetrics(small_font(self.font())).height()
            self.cells = HeadGridLayout.ranked(ranked(abs(self._values)), room, zoom, line)
        hidden, window = self.cells.size - self._window().size(), self._window()
        if self.cells.size.boundedTo(room) == self.cells.size:
            hidden = QSize(0, 0)  # or two bars would each keep the other there
        for bar, excess, page in (
            (self.horizontalScrollBar(), hidden.width(), window.width()),
            (self.verticalScrollBar(), hidden.height(), window.height()),
        ):
            bar.setPageStep(page)
            bar.setSingleStep(self.cells.pitch.height())
            bar.setRange(0, max(0, excess))
        self.viewport().update()
        self._load()

    def _load(self) -> None:
        attention, selection = self.model.attention, self.model.selection
        if attention is None or not self.isVisible():
            return
        side = min(THUMBNAIL_SIDE, int(self.cells.side * self.devicePixelRatioF()))
        look = ThumbnailStyle(
            attention,
            selection.step,
            selection.curve,
            selection.skip_first,
            side,
            self._patch_queries(),
        )
        visible = self._visible()
        if look != self._look:
            # What is in sight stays until its successor comes, which spares a flash at each step.
            is_same_set = self._look and self._look.attention.where == attention.where
            self._look, kept = look, visible if is_same_set else []
            self._shades = {head: self._shades[head] for head in kept if head in self._shades}
            self.images = {head: self.images[head] for head in kept if head in self.images}
        ahead = self.cells.heads[: _PIXELS_AHEAD // side**2]
        self._thumbnails.load(look, list(dict.fromkeys([*visible, *ahead])))

    def _patch_queries(self) -> tuple[int, ...]:
        """While attention lies over a picture, each thumbnail shows the same queries as that."""
        shown, selection = self.model.shown, self.model.selection
        if not (shown and shown.keys.grid and selection.over_image):
            return ()
        return tuple(selection.rows(shown, len(shown.queries.text.tokens)))

    def _take(self, batch: Batch) -> None:
        self._shades |= batch
        for head in batch:
            self.images.pop(head, None)
        if not batch.keys().isdisjoint(self._visible()):
            self.viewport().update(self._window())

    def _reveal(self, head: Head) -> None:
        rect, window = QRect(self.cells.rect(head).topLeft(), self.cells.pitch), self._window()
        for bar, start, end, room in (
            (self.horizontalScrollBar(), rect.left(), rect.right(), window.width()),
            (self.verticalScrollBar(), rect.top(), rect.bottom(), window.height()),
        ):
            bar.setValue(min(start, max(bar.value(), end - room + 1)))

    def _window(self) -> QRect:
        return self.viewport().rect().marginsRemoved(self._margins)

    def _origin(self) -> QPoint:
        scrolled = QPoint(self.horizontalScrollBar().value(), self.verticalScrollBar().value())
        return self._window().topLeft() - scrolled

    def _visible(self) -> list[Head]:
        return self.cells.within(self._window().translated(-self._origin()))

    def _colors(self) -> ColorMap:
        return color_map(self._color_map or appearance().color_map)
