"""The controls that go in a toolbar above a timeline."""

from typing import Annotated, Any

import msgspec
from PySide6.QtCore import QObject
from PySide6.QtWidgets import QLineEdit, QWidget

from runglass.models.selection import ViewState
from runglass.views.common.controls import check, check_quietly, search_box, slider
from runglass.views.common.layouts import captioned
from runglass.views.timeline.timeline import Timeline

_STEPS = 20
_LEAST_SIGMA, _MOST_SIGMA = 0.002, 0.06
#: With more plots than this, they can be searched.
_FEW_PLOTS = 4

_Limit = Annotated[float, msgspec.Meta(ge=-1e308, le=1e308)] | None


class TimelineOptions(ViewState, frozen=True):
    """How the user has set up a timeline."""

    #: The slider's step.
    smoothing: Annotated[int, msgspec.Meta(ge=0, le=_STEPS)]
    log: bool
    #: The titles of the plots whose scale is not the one that `log` says.
    other_scale: tuple[str, ...]
    hidden_plots: tuple[str, ...]
    ignore_outliers: bool
    #: By the plot's title. None leaves that end to the data.
    y_ranges: dict[str, tuple[_Limit, _Limit]]
    filling_plot: str
    plot_search: str


class TimelineControls(QObject):
    """A timeline's smoothing, y scales and statistics. Put `widgets` in a toolbar."""

    def __init__(self, timeline: Timeline) -> None:
        super().__init__(timeline)
        self._timeline = timeline
        self.smoothing = slider("Smoothing", 0, _STEPS, self._smooth)
        self.smoothing.setFixedWidth(80)
        self.log = check(
            "Log", timeline.set_log, tip="Log scale. The timeline's menu has it for each plot."
        )
        tip = "Statistics of what is in view. Drag with Shift to select another range."
        self.statistics = check("Statistics", self._summarise, tip=tip)
        timeline.range_selected.connect(self._show_selected)
        smoothing = captioned("Smooth", self.smoothing)
        tip = "Fit each y axis to the bulk of the values. The menu sets one plot's range."
        self.outliers = check("Ignore outliers", timeline.ignore_outliers, tip=tip)
        self.widgets: list[QWidget] = [smoothing, self.log, self.outliers, self.statistics]
        self._finder: QLineEdit | None = None
        self._are_visible = True

    def add_finder(self) -> QLineEdit:
        """A search box for the plots, for the toolbar. It shows once there are many."""
        self._finder = search_box("Find a metric", self._timeline.find_plots)
        self._finder.setMinimumWidth(120)
        self._finder.hide()
        self._timeline.tracks_changed.connect(self._offer_finder)
        return self._finder

    def set_visible(self, visible: bool) -> None:
        self._are_visible = visible
        for widget in self.widgets:
            widget.setVisible(visible)
        self._offer_finder()

    def save_state(self) -> dict[str, Any]:
        return self._options().saved()

    def restore_state(self, state: object) -> None:
        options = self._options().restored(state)
        self.smoothing.setValue(options.smoothing)
        self.log.setChecked(options.log)
        self._timeline.shown.other_scale = set(options.other_scale)
        self.outliers.setChecked(options.ignore_outliers)
        self._timeline.shown.limits = dict(options.y_ranges)
        if self._finder:
            self._finder.setText(options.plot_search)
        self._timeline.shown.filling = options.filling_plot
        self._timeline.hide_plots(set(options.hidden_plots))

    def _options(self) -> TimelineOptions:
        shown = self._timeline.shown
        return TimelineOptions(
            smoothing=self.smoothing.value(),
            log=self.log.isChecked(),
            other_scale=tuple(sorted(shown.other_scale)),
            hidden_plots=tuple(sorted(self._timeline.hidden)),
            ignore_outliers=self.outliers.isChecked(),
            y_ranges=dict(shown.limits),
            filling_plot=shown.filling,
            plot_search=self._finder.text() if self._finder else "",
        )

    def _offer_finder(self) -> None:
        if self._finder:
            is_useful = len(self._timeline.plot_titles()) > _FEW_PLOTS or bool(self._finder.text())
            self._finder.setVisible(is_useful and self._are_visible)

    def _smooth(self, step: int) -> None:
        sigma = _LEAST_SIGMA * (_MOST_SIGMA / _LEAST_SIGMA) ** (step / _STEPS)
        self._timeline.set_smoothing(sigma if step else 0)

    def _summarise(self, wanted: bool) -> None:
        self._timeline.select_range(self._timeline.shown.span if wanted else None)

    def _show_selected(self) -> None:
        check_quietly(self.statistics, self._timeline.shown.selected is not None)
