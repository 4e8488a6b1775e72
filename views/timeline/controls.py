"""The controls that go in a toolbar above a timeline."""

from typing import Any

from PySide6.QtCore import QObject, QSignalBlocker
from PySide6.QtWidgets import QWidget

from runglass.views.common.controls import check, slider
from runglass.views.common.layouts import captioned
from runglass.views.timeline.timeline import Timeline

_STEPS = 20
_LEAST_SIGMA, _MOST_SIGMA = 0.002, 0.06


class TimelineControls(QObject):
    """Put `widgets` in a toolbar."""

    def __init__(self, timeline: Timeline) -> None:
        super().__init__(timeline)
        self._timeline = timeline
        self.smoothing = slider("Smoothing", 0, _STEPS, self._smooth)
        self.smoothing.setFixedWidth(100)
        self.log = check(
            "Log", timeline.set_log, tip="Log scale. The timeline's menu has it for each plot."
        )
        tip = "Statistics of what is in view. Drag with Shift to select another range."
        self.statistics = check("Statistics", self._summarise, tip=tip)
        timeline.range_selected.connect(self._show_selected)
        smoothing = captioned("Smooth", self.smoothing)
        self.widgets: list[QWidget] = [smoothing, self.log, self.statistics]

    def save_state(self) -> dict[str, Any]:
        timeline = self._timeline
        return {
            "smoothing": self.smoothing.value(),
            "log": self.log.isChecked(),
            "other_scale": sorted(timeline.shown.other_scale),
            "hidden_plots": sorted(timeline.hidden),
        }

    def restore_state(self, state: Any) -> None:
        match state:
            case {"smoothing": int(step), "log": bool(log)} if 0 <= step <= _STEPS:
                self.smoothing.setValue(step)
                self.log.setChecked(log)
        match state:
            case {"other_scale": list(flipped), "hidden_plots": list(hidden)}:
                self._timeline.shown.other_scale = set(map(str, flipped))
                self._timeline.hide_plots(set(map(str, hidden)))

    def _smooth(self, step: int) -> None:
        sigma = _LEAST_SIGMA * (_MOST_SIGMA / _LEAST_SIGMA) ** (step / _STEPS)
        self._timeline.set_smoothing(sigma if step else 0)

    def _summarise(self, wanted: bool) -> None:
        self._timeline.select_range(self._timeline.shown.span if wanted else None)

    def _show_selected(self) -> None:
        with QSignalBlocker(self.statistics):
            self.statistics.setChecked(self._timeline.shown.selected is not None)
