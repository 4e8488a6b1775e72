"""The control for a heatmap's colour limits."""

import math

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QLineEdit, QWidget

from runglass.models.heatmap import Limits
from runglass.views.common.controls import check, check_quietly, label
from runglass.views.common.layouts import row


class LimitsControl(QWidget):
    """Automatic limits, or a low and a high one that the user types.

    Connect `changed` to `Heatmap.set_limits`, and call `show_automatic` with the ends of the
    heatmap's `rendering.scale` when it has `loaded`.
    """

    #: Carries the user's limits, or None for automatic ones.
    changed = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.limits: Limits | None = None
        self._automatic: Limits = (0.0, 1.0)
        self.automatic = check(
            "Auto limits", self._toggle, checked=True, tip="Fit the colours to the values"
        )
        self.low, self.high = self._box("Low colour limit"), self._box("High colour limit")
        row(self.automatic, self.low, label("to", "muted"), self.high, into=self)
        self._show()

    def set_limits(self, limits: Limits | None) -> None:
        """Without signalling a change."""
        self.limits = limits
        self._show()

    def show_automatic(self, low: float, high: float) -> None:
        """The limits that are in force while the user has set none."""
        if self.limits is None:
            self._automatic = (low, high)
            if not (self.low.isModified() or self.high.isModified()):
                self._show()

    def _box(self, name: str) -> QLineEdit:
        box = QLineEdit()
        box.setAccessibleName(name)
        box.setToolTip(name)
        box.setAcceptDrops(False)  # a dropped file is for the window
        box.setFixedWidth(box.fontMetrics().horizontalAdvance("-0.00000000") + 8)
        box.editingFinished.connect(self._take_typed)
        return box

    def _toggle(self, automatic: bool) -> None:
        self._choose(None if automatic else self._automatic)

    def _take_typed(self) -> None:
        """Text that is not a number is put back. A limit that passes the other takes it along."""
        if not (self.low.isModified() or self.high.isModified()):
            return
        before = self.limits or self._automatic
        low, high = _typed(self.low, before[0]), _typed(self.high, before[1])
        if low >= high and self.low.isModified():
            high = low + (before[1] - before[0])
        elif low >= high:
            low = high - (before[1] - before[0])
        if -1e300 < low < high < 1e300:
            self._choose((low, high))
        else:
            self._show()

    def _choose(self, limits: Limits | None) -> None:
        self.set_limits(limits)
        self.changed.emit(limits)

    def _show(self) -> None:
        check_quietly(self.automatic, self.limits is None)
        for box, value in zip((self.low, self.high), self.limits or self._automatic, strict=True):
            box.setText(f"{value:.12g}" if self.limits else f"{value:.5g}")
            box.setCursorPosition(0)


def _typed(box: QLineEdit, before: float) -> float:
    """The number in a box, or NaN. One that was not edited keeps its hidden digits."""
    try:
        return float(box.text().replace("−", "-")) if box.isModified() else before
    except ValueError:
        return math.nan
