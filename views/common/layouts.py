"""Putting widgets together."""

import functools

import shiboken6
from PySide6.QtCore import QRect, QSize, Qt
from PySide6.QtWidgets import (
    QBoxLayout,
    QLayout,
    QLayoutItem,
    QSplitter,
    QWidget,
)

from runglass.views.common.controls import label

_GAP = 10


def resize_within_screen(dialog: QWidget, width: int, height: int) -> None:
    """On a small screen it gets less, which leaves room for its title bar."""
    dialog.resize(QSize(width, height).boundedTo(dialog.screen().availableSize() * 0.9))


def column(
    *widgets: QWidget, grow: QWidget | None = None, into: QWidget | None = None, margin: int = 0
) -> QWidget:
    """`widgets` from top to bottom, in a new widget or `into` one. `grow` takes the spare room."""
    return _box(QBoxLayout.Direction.TopToBottom, widgets, grow, into, margin, margin // 2)


def row(
    *widgets: QWidget, grow: QWidget | None = None, into: QWidget | None = None, margin: int = 0
) -> QWidget:
    return _box(QBoxLayout.Direction.LeftToRight, widgets, grow, into, margin, 6)


def captioned(caption: str, control: QWidget) -> QWidget:
    return row(label(caption, "muted"), control, grow=control)


def toolbar(*widgets: QWidget, grow: QWidget | None = None) -> QWidget:
    """Controls that go on to another line when the window is narrow, rather than widen it."""
    bar = QWidget()
    layout = _FlowLayout(bar, grow)
    layout.setContentsMargins(10, 6, 10, 6)
    for widget in widgets:
        layout.addWidget(widget)
    return bar


def split(*parts: tuple[QWidget, int], vertical: bool = False) -> QSplitter:
    """Widgets with their shares of the room. A page remembers where its splitters stand."""
    splitter = QSplitter(Qt.Orientation.Vertical if vertical else Qt.Orientation.Horizontal)
    splitter.setChildrenCollapsible(False)
    splitter.setHandleWidth(1)
    for index, (widget, share) in enumerate(parts):
        splitter.addWidget(widget)
        splitter.setStretchFactor(index, share)
    splitter.setSizes([share * 1000 for _, share in parts])
    return splitter


def restore_sizes(splitter: QSplitter, sizes: object) -> None:
    """`sizes` comes from a file, so it may be anything."""
    if isinstance(sizes, list) and all(type(size) is int and 0 <= size < 10**5 for size in sizes):
        # A part that was hidden has no size on record, and keeps its own.
        kept = zip(sizes, splitter.sizes(), strict=False)
        if len(sizes) == splitter.count() and any(sizes):
            splitter.setSizes([saved or now for saved, now in kept])


def _box(
    direction: QBoxLayout.Direction,
    widgets: tuple[QWidget, ...],
    grow: QWidget | None,
    into: QWidget | None,
    margin: int,
    spacing: int,
) -> QWidget:
    holder = QWidget() if into is None else into
    layout = QBoxLayout(direction, holder)
    layout.setContentsMargins(margin, margin, margin, margin)
    layout.setSpacing(spacing)
    for widget in widgets:
        layout.addWidget(widget, 1 if widget is grow else 0)
    return holder


class _FlowLayout(QLayout):
    def __init__(self, parent: QWidget, grow: QWidget | None) -> None:
        super().__init__(parent)
        self._items: list[QLayoutItem] = []
        self._grow = grow
        # Qt makes the items, and leaves it to the layout to delete them.
        self.destroyed.connect(functools.partial(_delete_items, self._items))

    def addItem(self, item: QLayoutItem) -> None:
        self._items.append(item)

    def count(self) -> int:
        return len(self._items)

    def itemAt(self, index: int) -> QLayoutItem | None:
        return self._items[index] if 0 <= index < len(self._items) else None

    def takeAt(self, index: int) -> QLayoutItem | None:
        return self._items.pop(index) if 0 <= index < len(self._items) else None

    def expandingDirections(self) -> Qt.Orientation:
        return Qt.Orientation(0)

    def hasHeightForWidth(self) -> bool:
        return True

    def heightForWidth(self, width: int) -> int:
        margins = self.contentsMargins()
        lines = self._lines(width - margins.left() - margins.right())
        heights = [max(size.height() for _, size in line) + _GAP // 2 for line in lines]
        return sum(heights) - _GAP // 2 + margins.top() + margins.bottom() if lines else 0

    def minimumSize(self) -> QSize:
        size = QSize(0, 0)
        for item in self._items:
            size = size.expandedTo(item.minimumSize())
        return size.grownBy(self.contentsMargins())

    def sizeHint(self) -> QSize:
        return self.minimumSize()

    def setGeometry(self, rect: QRect) -> None:
        super().setGeometry(rect)
        area = rect.marginsRemoved(self.contentsMargins())
        top = area.top()
        for line in self._lines(area.width()):
            height = max(size.height() for _, size in line)
            spare = area.width() + _GAP - sum(size.width() + _GAP for _, size in line)
            left = area.left()
            for item, size in line:
                stretches = item.widget() is self._grow or spare < 0
                width = size.width() + (spare if stretches else 0)
                middle = top + (height - size.height()) // 2
                item.setGeometry(QRect(left, middle, width, size.height()))
                left += width + _GAP
            top += height + _GAP // 2

    def _lines(self, width: int) -> list[list[tuple[QLayoutItem, QSize]]]:
        lines: list[list[tuple[QLayoutItem, QSize]]] = []
        used = 0
        for item in self._items:
            if item.isEmpty():
                continue
            size = item.sizeHint()
            if item.widget() is self._grow:
                size.setWidth(item.minimumSize().width())
            if not lines or used + size.width() > width:
                lines.append([])
                used = 0
            lines[-1].append((item, size))
            used += size.width() + _GAP
        return lines


def _delete_items(items: list[QLayoutItem], *_: object) -> None:
    while items:
        shiboken6.delete(items.pop())
