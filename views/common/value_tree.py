"""A JSON value as a tree: a record, or attributes."""

from typing import Any

from PySide6.QtGui import QGuiApplication, QKeyEvent, QKeySequence
from PySide6.QtWidgets import QTreeView

from runglass.models.value_tree import ValueTreeModel


class ValueTree(QTreeView):
    def __init__(self, name: str) -> None:
        super().__init__(uniformRowHeights=True, headerHidden=True, indentation=14)
        self.setAccessibleName(name)
        self.setProperty("role", "side")
        self.setMinimumHeight(160)
        self._values = ValueTreeModel(self)
        self.setModel(self._values)
        self.expanded.connect(self._fit_keys)

    def set_value(self, value: Any) -> None:
        self._values.set_value(value)
        self._fit_keys()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.matches(QKeySequence.StandardKey.Copy):
            QGuiApplication.clipboard().setText(self._values.full_text(self.currentIndex()))
        else:
            super().keyPressEvent(event)

    def _fit_keys(self) -> None:
        self.setColumnWidth(0, min(self.sizeHintForColumn(0) + 10, max(130, self.width() // 2)))
