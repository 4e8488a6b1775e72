"""The base of the figures that show tokens as wrapped text."""

from bisect import bisect_left
from collections.abc import Callable

from PySide6.QtCore import QMargins, QPoint, QRect, Qt
from PySide6.QtGui import QFont, QPainter, QResizeEvent, QShowEvent

from runglass.backend.core.progress import Progress
from runglass.models.reader import Reader
from runglass.views.common.canvas import Canvas
from runglass.views.common.plot import ARROWS
from runglass.views.runs.token_layout import TokenLayout

#: Sets the tokens in lines of a given width, on any thread.
SetLines = Callable[[int, Progress], TokenLayout]

# So many tokens are set within a few milliseconds. More are left to a worker.
_SET_AT_ONCE = 300


class TokenCanvas(Canvas):
    """Wraps and scrolls a `TokenLayout`, and finds the token for a point or a key.

    Subclasses give `margins`, `current_position` and `paint`, and call `show_tokens`.
    """

    def __init__(self, name: str, scale: float = 1) -> None:
        """`scale` is the size of the tokens' type against the usual one."""
        super().__init__(name)
        self.token_font = QFont(self.font())
        self.token_font.setPointSizeF(self.token_font.pointSizeF() * scale)
        self.tokens = TokenLayout([()], self.token_font, 0, Progress())
        self.setter = Reader(self)
        self._set_lines: SetLines | None = None
        self._count = 0
        self._set_for: int | None = None
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)

    def margins(self) -> QMargins:
        """The room around the text."""
        raise NotImplementedError

    def current_position(self) -> int | None:
        """The token that is kept in view, and that the keys move from."""
        raise NotImplementedError

    def show_tokens(self, set_lines: SetLines, count: int) -> None:
        """Show another text, of about `count` tokens."""
        self._set_lines, self._count, self._set_for = set_lines, count, None
        self._arrange()

    def box_of(self, position: int) -> QRect:
        """Around a token, in the viewport."""
        return self.tokens.box(position).translated(self.origin())

    def position_at(self, point: QPoint) -> int | None:
        """The token at a point of the viewport, or the nearest in its line."""
        return self.tokens.position_near(point - self.origin())

    def position_after(self, key: Qt.Key) -> int | None:
        """The token that a key moves to, or None for a key that moves nothing."""
        known, current = self.tokens.positions, self.current_position() or 0
        if not known or key not in (*ARROWS, Qt.Key.Key_Home, Qt.Key.Key_End):
            return None
        if key not in ARROWS:
            return known[0] if key == Qt.Key.Key_Home else known[-1]
        across, down = ARROWS[key]
        near = known[min(max(bisect_left(known, current) + across, 0), len(known) - 1)]
        below = self.tokens.box(near).center() + QPoint(0, down * self.tokens.line_height)
        found = self.tokens.position_near(below) if down else None
        return near if found is None else found

    def origin(self) -> QPoint:
        """Where the text's corner is in the viewport."""
        margins = self.margins()
        return QPoint(margins.left(), margins.top() - self.verticalScrollBar().value())

    def visible_lines(self) -> range:
        top = self.verticalScrollBar().value()
        line, bottom = self.tokens.line_height, top + self._room()
        if self.pose:  # on paper, only whole lines
            return self.tokens.lines_between(top + line - 1, bottom - line)
        return self.tokens.lines_between(top, bottom)

    def paint_text(self, painter: QPainter) -> None:
        """Paint the visible lines, with a painter that was moved to `origin`."""
        ink, muted = self.theme.color("text"), self.theme.color("muted")
        self.tokens.paint_text(painter, self.visible_lines(), ink, muted)

    def reveal(self) -> None:
        """Scroll as little as shows the current token."""
        self.scroll_to(self.current_position())

    def scroll_to(self, position: int | None) -> None:
        bar = self.verticalScrollBar()
        if position is not None and position in self.tokens.positions:
            top = self.tokens.line_of(position) * self.tokens.line_height
            bar.setValue(min(top, max(bar.value(), top + self.tokens.line_height - self._room())))
        self.viewport().update()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._arrange()

    def showEvent(self, event: QShowEvent) -> None:
        self._arrange()

    def _room(self) -> int:
        return self.viewport().height() - self.margins().top()

    def _arrange(self) -> None:
        # The scroll bar's room is always kept, so that its coming does not break the lines anew.
        width = self.size().shrunkBy(self.margins()).width()
        width -= self.verticalScrollBar().sizeHint().width()
        if (set_lines := self._set_lines) and width != self._set_for and self.isVisible():
            self._set_for = width
            if self._count > _SET_AT_ONCE:
                self.setter.request(lambda progress: set_lines(width, progress), self._take_lines)
            else:
                self.setter.cancel()
                self.tokens = set_lines(width, Progress())
        self._take_lines(self.tokens)

    def _take_lines(self, tokens: TokenLayout) -> None:
        self.tokens, bar = tokens, self.verticalScrollBar()
        bar.setPageStep(self._room())
        bar.setSingleStep(tokens.line_height)
        bar.setRange(0, max(0, tokens.height - self._room()))
        self.reveal()
