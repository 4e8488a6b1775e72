"""The table for any number of rows."""

from PySide6.QtCore import QSignalBlocker, Qt, QTimer, Signal
from PySide6.QtGui import QGuiApplication, QKeyEvent, QResizeEvent, QWheelEvent
from PySide6.QtWidgets import QScrollBar

from runglass.models.long_rows import LongModel
from runglass.views.common.delegates import CellDelegate
from runglass.views.common.table import TableView

_REFIT_MS = 150
_BAR_STEPS = 2**30
_WHEEL_UNITS_A_ROW = 40


class LongTable(TableView):
    """A table of any length, which reads only the rows on screen.

    Give it rows with `self.rows.set_rows`. It scrolls by sliding the model's window.
    """

    #: The user selected a row. The number can be too large for Qt's `int`.
    chosen = Signal(object)

    def __init__(self, name: str) -> None:
        super().__init__(name, "")
        self.rows = LongModel(self)
        self.current: int | None = None
        self._first = 0
        self._wheel_rest = 0
        self._fitted: tuple[str, ...] | None = None
        self._following = False
        self.setModel(self.rows)
        self.setItemDelegate(CellDelegate(self, self.rows))
        self.setAutoScroll(False)
        self.verticalHeader().show()
        # Qt's own bar only keeps the room free for ours, which lies over it.
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)
        self.verticalScrollBar().setStyleSheet("QScrollBar::handle { background: transparent; }")
        self.verticalScrollBar().setEnabled(False)
        self.bar = QScrollBar(Qt.Orientation.Vertical, self)
        self.bar.setAccessibleName(f"{name} position")
        self.bar.valueChanged.connect(self._follow_bar)
        self.rows.resized.connect(self._place)
        self.rows.dataChanged.connect(self._fit)
        self._refit = QTimer(self, singleShot=True, interval=_REFIT_MS)
        self._refit.timeout.connect(self._widen)
        self._sized_by_user = False
        self.horizontalHeader().sectionResized.connect(self._note_resize)
        self.selectionModel().selectionChanged.connect(self._announce)

    @property
    def at_end(self) -> bool:
        return self._first >= self._last_first

    def scroll_to(self, first: int) -> None:
        self._first = first
        self._place()

    def select(self, number: int | None) -> None:
        """Select a row and bring it into view, without signalling `chosen`."""
        self.current = number if number is not None and 0 <= number < self.rows.total else None
        if self.current is not None:
            nearest = min(max(self._first, self.current - self._page + 1), self.current)
            is_near = abs(nearest - self._first) <= self._page
            self._first = nearest if is_near else self.current - self._page // 2
        self._place()

    def mark(self, number: int | None) -> None:
        """Select a row without scrolling, and without signalling `chosen`."""
        if number != self.current:
            self.current = number
            self._place()

    def cell_text(self, row: int, column: int) -> object:
        return self.rows.text(row, column)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key, page, total = Qt.Key, self._page, self.rows.total
        moves = {key.Key_Up: -1, key.Key_Down: 1, key.Key_PageUp: -page, key.Key_PageDown: page}
        moves |= {key.Key_Home: -total, key.Key_End: total}
        sideways = {key.Key_Left: -60, key.Key_Right: 60}
        pressed = Qt.Key(event.key())
        if pressed in moves and total:
            start = self._first - 1 if self.current is None else self.current
            self.select(min(max(0, start + moves[pressed]), total - 1))
            self.chosen.emit(self.current)
        elif pressed in sideways:
            across = self.horizontalScrollBar()
            across.setValue(across.value() + sideways[pressed])
        else:
            super().keyPressEvent(event)

    def wheelEvent(self, event: QWheelEvent) -> None:
        turn = event.angleDelta()
        if abs(turn.x()) > abs(turn.y()):
            super().wheelEvent(event)
            return
        rows, self._wheel_rest = divmod(self._wheel_rest - turn.y(), _WHEEL_UNITS_A_ROW)
        self.scroll_to(self._first + rows)

    def resizeEvent(self, event: QResizeEvent) -> None:
        was_in_view = self.current is not None and self.current in self.rows.window
        super().resizeEvent(event)
        area, width = self.viewport().geometry(), self.bar.sizeHint().width()
        self.bar.setGeometry(self.width() - width, area.top(), width, area.height())
        if was_in_view:
            self.select(self.current)
        else:
            self._place()

    @property
    def _page(self) -> int:
        """The rows that fit whole."""
        return max(1, self.viewport().height() // self.verticalHeader().defaultSectionSize())

    @property
    def _last_first(self) -> int:
        return max(0, self.rows.total - self._page)

    def _place(self) -> None:
        self._first = min(max(0, self._first), self._last_first)
        self._following = True
        self.rows.slide_to(range(self._first, min(self.rows.total, self._first + self._page + 1)))
        if self.current is not None and self.current in self.rows.window:
            self.setCurrentIndex(self.rows.index(self.current - self._first, 0))
        else:
            self.selectionModel().clear()
        self._following = False
        with QSignalBlocker(self.bar):
            steps = min(self._last_first, _BAR_STEPS)
            self.bar.setRange(0, steps)
            self.bar.setPageStep(self._page)
            self.bar.setValue(self._first * steps // max(1, self._last_first))
        self.bar.setVisible(steps > 0)

    def _follow_bar(self, value: int) -> None:
        self.scroll_to(value * self._last_first // max(1, self.bar.maximum()))

    def _fit(self) -> None:
        titles = tuple(header.title for header in self.rows.headers)
        if titles != self._fitted and self.rows.row(self._first):
            self._fitted = titles
            self.fit_columns()
        else:
            self._refit.start()

    def _widen(self) -> None:
        """Once scrolling rests: numbers get longer further down."""
        if not self._sized_by_user:
            self.fit_columns(only_wider=True)

    def _note_resize(self) -> None:
        if self.horizontalHeader().underMouse() and QGuiApplication.mouseButtons():
            self._sized_by_user = True

    def _announce(self) -> None:
        if not self._following and (selected := self.selected_rows()):
            self.current = self.rows.window.start + selected[0]
            self.chosen.emit(self.current)
