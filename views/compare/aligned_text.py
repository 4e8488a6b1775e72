"""The two texts, token above token."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any

from PySide6.QtCore import QPoint, QRect, Qt, Signal
from PySide6.QtGui import QKeyEvent, QMouseEvent, QPainter, QPen, QResizeEvent

from runglass.backend.compare.alignment import Alignment
from runglass.backend.runs.contents import Contents
from runglass.models.compare.pictures import SIDES
from runglass.models.items import shortened
from runglass.views.common.canvas import Canvas
from runglass.views.common.plot import ARROWS
from runglass.views.common.saving import Rows
from runglass.views.common.theme import PAPER

_MARGIN = 10
_PADDING = 3
_LINE_GAP = 10
_LONGEST_LABEL = 24
_CENTRED = Qt.AlignmentFlag.AlignCenter
_TO_THE_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter


class AlignedText(Canvas):
    """Prompts are grey, differing tokens take their run's colour, and the first is outlined."""

    position_chosen = Signal(int)

    def __init__(self) -> None:
        super().__init__("Aligned texts")
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.selected = 0
        self._alignment: Alignment | None = None
        self._runs: tuple[Contents, ...] = ()
        self._widths: list[int] = []
        self._lefts: list[int] = []
        #: The first position of each line.
        self._lines: list[int] = []

    def show_alignment(self, alignment: Alignment) -> None:
        self._alignment, self._runs = alignment, (alignment.first, alignment.second)
        advance = self.fontMetrics().horizontalAdvance
        pairs = list(zip_longest(*(run.labels for run in self._runs), fillvalue=""))
        labels = {label for pair in pairs for label in pair}
        widths = {label: advance(shortened(label, _LONGEST_LABEL)) for label in labels}
        self._widths = [max(widths[a], widths[b]) + 2 * _PADDING for a, b in pairs]
        self.setAccessibleDescription(alignment.summary())
        self._wrap()

    def select(self, position: int) -> None:
        """Follow the selection, and scroll to it."""
        self.selected = position
        if position < len(self._widths):
            column, bar = self.column_rect(position), self.verticalScrollBar()
            if column.top() < 0 or column.bottom() > self.viewport().height():
                bar.setValue(bar.value() + column.center().y() - self.viewport().height() // 2)
        self.viewport().update()

    def column_rect(self, position: int) -> QRect:
        """Around both runs' tokens at a position, in the viewport."""
        top = self._top_of(bisect_right(self._lines, position) - 1)
        return QRect(self._lefts[position], top, self._widths[position], 2 * self._row_height)

    def position_at(self, point: QPoint) -> int | None:
        line = (point.y() - self._top_of(0)) // self._line_height
        return next((p for p in self._on_line(line) if self.column_rect(p).contains(point)), None)

    def paint(self, painter: QPainter, area: QRect) -> None:
        first = (area.top() - self._top_of(0)) // self._line_height
        for line in range(max(0, first), first + area.height() // self._line_height + 2):
            if positions := self._on_line(line):
                self._paint_margin(painter, line)
            for position in positions:
                self._paint_column(painter, position)

    def describe(self, point: QPoint) -> str:
        position = self.position_at(point)
        if position is None:
            return ""
        labels = (run.labels[position : position + 1] or ["–"] for run in self._runs)
        tokens = (f"{side}:  {label}" for side, (label,) in zip(SIDES, labels, strict=True))
        return "\n".join([f"position {position}", *tokens])

    def figure_rows(self) -> Rows | None:
        alignment = self._alignment
        return (lambda _: _rows(alignment)) if alignment else None

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._wrap()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        position = self.position_at(event.position().toPoint())
        if position is not None and event.button() == Qt.MouseButton.LeftButton:
            self.position_chosen.emit(position)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        step = ARROWS.get(Qt.Key(event.key()))
        if step is None or self.selected >= len(self._widths):
            super().keyPressEvent(event)
        elif step[0]:
            self.position_chosen.emit(self.selected + step[0])
        elif line := self._on_line(bisect_right(self._lines, self.selected) - 1 + step[1]):
            left = self._lefts[self.selected]
            self.position_chosen.emit(min(line, key=lambda p: abs(self._lefts[p] - left)))

    @property
    def _row_height(self) -> int:
        return self.fontMetrics().height() + _PADDING

    @property
    def _line_height(self) -> int:
        return 2 * self._row_height + _LINE_GAP

    @property
    def _indent(self) -> int:
        return self.fontMetrics().horizontalAdvance(f"{len(self._widths)}  A") + 2 * _MARGIN

    def _top_of(self, line: int) -> int:
        return _MARGIN + line * self._line_height - self.verticalScrollBar().value()

    def _on_line(self, line: int) -> range:
        if not 0 <= line < len(self._lines):
            return range(0)
        is_last = line == len(self._lines) - 1
        return range(self._lines[line], len(self._widths) if is_last else self._lines[line + 1])

    def _wrap(self) -> None:
        indent, right = self._indent, self.viewport().width() - _MARGIN
        self._lefts, self._lines, left = [], [], indent
        for position, width in enumerate(self._widths):
            if not position or left + width > right:
                self._lines.append(position)
                left = indent
            self._lefts.append(left)
            left += width + 2
        bar, shown = self.verticalScrollBar(), self.viewport().height()
        bar.setRange(0, max(0, len(self._lines) * self._line_height + _MARGIN - shown))
        bar.setPageStep(shown)
        bar.setSingleStep(self._row_height)
        self.viewport().update()

    def _paint_margin(self, painter: QPainter, line: int) -> None:
        row = QRect(_MARGIN, self._top_of(line), self._indent - 2 * _MARGIN, self._row_height)
        painter.setPen(self.theme.color("faint"))
        painter.drawText(row, Qt.AlignmentFlag.AlignVCenter, str(self._lines[line]))
        for which, side in enumerate(SIDES):
            painter.setPen(self.theme.color(which))
            painter.drawText(row.translated(0, which * row.height()), _TO_THE_RIGHT, side)

    def _paint_column(self, painter: QPainter, position: int) -> None:
        assert self._alignment
        column, same = self.column_rect(position), self._alignment.same
        differs = position >= len(same) or same[position] is False
        for which, run in enumerate(self._runs):
            if position >= len(run.tokens):
                continue
            cell = column.translated(0, which * self._row_height)
            cell.setHeight(self._row_height)
            if differs:
                tint = self.theme.color(which)
                tint.setAlphaF(0.25)
                painter.fillRect(cell, tint)
            is_grey = position < run.prompt_length and not differs
            painter.setPen(self.theme.color("muted" if is_grey else "text"))
            painter.drawText(cell, _CENTRED, shortened(run.labels[position], _LONGEST_LABEL))
        if position == self._alignment.first_difference:
            painter.setPen(QPen(self.theme.color("bad"), 2))
            painter.drawRect(column)
        if position == self.selected and self.theme is not PAPER:
            underline = QRect(column.left(), column.bottom() + 4, column.width(), 3)
            painter.fillRect(underline, self.theme.color("accent"))


def _rows(alignment: Alignment) -> Iterator[Sequence[Any]]:
    yield ["position", *SIDES, "same"]
    texts = ([token.text for token in run.tokens] for run in (alignment.first, alignment.second))
    for position, cells in enumerate(zip_longest(*texts, alignment.same)):
        yield [position, *cells]
