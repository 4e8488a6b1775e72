"""The command palette and the shortcut sheet: two lists of the window's actions."""

from collections.abc import Sequence

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QAction, QKeyEvent, QKeySequence
from PySide6.QtWidgets import QHeaderView, QWidget

from runglass.backend.data.columns import MemoryColumn
from runglass.views.common.controls import search_box
from runglass.views.common.dialogs import Dialog
from runglass.views.common.layouts import column
from runglass.views.common.table import Table

_LIST_KEYS = (Qt.Key.Key_Up, Qt.Key.Key_Down, Qt.Key.Key_PageUp, Qt.Key.Key_PageDown)


class _CommandList(Dialog):
    def __init__(self, parent: QWidget, title: str, rows: Sequence[tuple[str, str, str]]) -> None:
        super().__init__(parent, title)
        self.table = Table(title, "Nothing matches.")
        self.table.horizontalHeader().hide()
        self.table.rows.modelReset.connect(self._fit)
        titles = ("Where", "Command", "Keys")
        self.table.set_columns(
            [
                MemoryColumn(name, [row[i] for row in rows], is_text=True)
                for i, name in enumerate(titles)
            ]
        )
        self.search = search_box("Type to search", self.table.set_filter)
        column(self.search, self.table, grow=self.table, into=self, margin=10)
        self.resize(600, 480)

    def _fit(self) -> None:
        header = self.table.horizontalHeader()
        header.setStretchLastSection(False)
        header.setResizeContentsPrecision(-1)  # every row counts, not only those in sight
        header.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        if header.count() > 1:
            header.setSectionResizeMode(1, QHeaderView.ResizeMode.Stretch)


class ShortcutSheet(_CommandList):
    def __init__(
        self, parent: QWidget, actions: Sequence[QAction], others: Sequence[tuple[str, str, str]]
    ) -> None:
        bound = [_describe(action) for action in actions if not action.shortcut().isEmpty()]
        super().__init__(parent, "Keyboard shortcuts", [*bound, *others])


class Palette(_CommandList):
    def __init__(self, parent: QWidget, actions: Sequence[QAction]) -> None:
        self._actions = [action for action in actions if action.isEnabled()]
        super().__init__(parent, "Commands", [_describe(action) for action in self._actions])
        self.table.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.table.rows.modelReset.connect(self._select_first)
        self.table.rows.layoutChanged.connect(self._select_first)
        self.table.clicked.connect(self._run_selected)
        self.search.returnPressed.connect(self._run_selected)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in _LIST_KEYS:
            self.table.keyPressEvent(event)
        else:
            super().keyPressEvent(event)

    def _select_first(self) -> None:
        self.table.selectRow(0)

    def _run_selected(self) -> None:
        if self.table.rows.arranging:  # Enter came hard on the heels of the last letter
            QTimer.singleShot(5, self, self._run_selected)
        elif selected := self.table.selected_items():
            self.accept()
            self._actions[selected[0]].trigger()


def _describe(action: QAction) -> tuple[str, str, str]:
    keys = action.shortcut().toString(QKeySequence.SequenceFormat.NativeText)
    return str(action.data()), action.text(), keys
