"""The selected record in the inspector."""

import math
from typing import Any

from PySide6.QtWidgets import QWidget

from runglass.backend.jsonl.axes import Clock
from runglass.backend.jsonl.tracks import format_date
from runglass.views.common.controls import LineLabel
from runglass.views.common.inspector import Inspector
from runglass.views.common.layouts import column
from runglass.views.common.value_tree import ValueTree

_KEY = "Record"


class RecordDetails(QWidget):
    def __init__(self, inspector: Inspector) -> None:
        super().__init__()
        self._inspector = inspector
        self._value: Any = object()
        self._date = LineLabel(role="muted")
        self.tree = ValueTree("Record")
        column(self._date, self.tree, grow=self.tree, into=self)
        inspector.show_widget(_KEY, self, visible=False, grow=True)

    def show_record(self, number: int | None, value: Any, clock: Clock, log: str = "") -> None:
        """With no `number`, the section hides."""
        seconds = clock.of_record(number or 0, value) if clock.is_date else math.nan
        self._date.setText(format_date(seconds, "milliseconds") if math.isfinite(seconds) else "")
        self._date.setVisible(bool(self._date.text()))
        if value is not self._value:  # the tree would fold up each time that the file grows
            self._value = value
            self.tree.set_value(value)
        title = f"Record {number or 0:,}" + f" of {log}" * bool(log)
        self._inspector.show_widget(_KEY, self, title, visible=number is not None)
