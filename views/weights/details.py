"""The selected tensor: its values, and what compression did or would do to it."""

from typing import Any

from PySide6.QtCore import QSignalBlocker, QSize
from PySide6.QtWidgets import QDoubleSpinBox, QStackedWidget, QTabBar, QWidget

from runglass.backend.data.shading import CURVES
from runglass.backend.weights.decode import FragmentInfo
from runglass.models.reader import Reader, in_a_later_turn
from runglass.models.weights.selection import TensorSelection, WeightsState
from runglass.views.common.controls import LineLabel, choice, label, slider
from runglass.views.common.layouts import captioned, column, row
from runglass.views.weights.coefficients import CoefficientsPanel
from runglass.views.weights.quality import QualityPanel
from runglass.views.weights.values import TensorValuesPanel


class TensorDetails(QWidget):
    """Two tabs: the values, and the coefficients or the quality curve."""

    def __init__(self, selection: TensorSelection, retention: QDoubleSpinBox) -> None:
        super().__init__()
        self._selection = selection
        self._reader = Reader(self)
        self._retention = retention
        self._fragments: list[FragmentInfo] = []
        # Built when they first show, so that opening a file is no single long stall.
        self._values: TensorValuesPanel | None = None
        self._coefficients: CoefficientsPanel | None = None
        self._quality: QualityPanel | None = None
        self._panels = QStackedWidget()
        self.tabs = QTabBar(expanding=False, usesScrollButtons=False)
        self.tabs.setAccessibleName("What to show of the tensor")
        self.tabs.addTab("Values")
        self.tabs.addTab("Quality")
        self.tabs.currentChanged.connect(lambda tab: selection.select(shows_compression=bool(tab)))
        self.scale = choice("Colour scale", CURVES, lambda curve: selection.select(scale=curve))
        self._scale_row = captioned("Scale", self.scale)
        self.slider = slider("Fragments to decode", 1, 1, self._slide)
        self.slider.setPageStep(1)
        self.slider.setMaximumWidth(160)
        # Whatever might change its size has Qt lay out and paint the whole page again.
        self._count = LineLabel("16 of 16")
        self._count.setFixedSize(self._count.sizeHint() + QSize(16, 0))
        self._slider_row = row(label("Fragments", "muted"), self.slider, self._count)
        gap = QWidget()
        bar = row(self.tabs, gap, self._slider_row, self._scale_row, grow=gap)
        bar.setContentsMargins(0, 2, 10, 0)
        column(bar, self._panels, grow=self._panels, into=self)
        self._slider_row.hide()
        self._scale_row.hide()
        selection.changed.connect(self._follow_state)
        selection.chosen.connect(self._follow_selection)
        selection.values_changed.connect(self._follow_values)

    def slice(self) -> dict[str, Any]:
        """The array view's state for the selected tensor."""
        return self._values.slice() if self._values else self._selection.current.slice

    @property
    def _compressed(self) -> bool:
        return bool(self._selection.tensor and self._selection.tensor.compressed)

    def _follow_state(self, before: WeightsState) -> None:
        state = self._selection.current
        self.tabs.setCurrentIndex(state.shows_compression)
        self.scale.setCurrentText(state.scale)
        if self._coefficients and state.differs(before, "scale"):
            self._coefficients.heatmap.set_curve(state.scale)
        if state.differs(before, "fragments"):
            self._place_slider()
        if state.differs(before, "shows_compression"):
            self._show_panel()

    def _follow_selection(self) -> None:
        title = "Coefficients" if self._compressed else "Quality"
        if title != self.tabs.tabText(1):
            self.tabs.setTabText(1, title)
        self._show_fragments([])
        weights, name = self._selection.weights, self._selection.name
        if name is not None and self._compressed:
            self._reader.request(lambda p: weights.fragments(name, p), self._show_fragments)
        else:
            self._reader.cancel()

    def _follow_values(self) -> None:
        if self._selection.busy and not self._panels.count():
            # The page itself is about to be shown, which is enough for one frame.
            in_a_later_turn(self, self._show_panel)
        else:
            self._show_panel()

    def _show_panel(self) -> None:
        panel = self._compression_panel() if self.tabs.currentIndex() else self._values_panel()
        if self._panels.indexOf(panel) < 0:
            self._panels.addWidget(panel)
        self._panels.setCurrentWidget(panel)
        self._slider_row.setVisible(self._compressed)
        self._scale_row.setVisible(panel is self._coefficients)

    def _values_panel(self) -> QWidget:
        self._values = self._values or TensorValuesPanel(self._selection)
        return self._values

    def _compression_panel(self) -> QWidget:
        if not self._compressed:
            self._quality = self._quality or QualityPanel(self._selection, self._retention)
            return self._quality
        if self._coefficients is None:
            self._coefficients = CoefficientsPanel(self._selection)
            self._coefficients.show_fragments(self._fragments)
        return self._coefficients

    def _show_fragments(self, fragments: list[FragmentInfo]) -> None:
        self._fragments = fragments
        if self._coefficients:
            self._coefficients.show_fragments(fragments)
        self._place_slider()

    def _place_slider(self) -> None:
        count = self._fragments[-1].number + 1 if self._fragments else 1
        with QSignalBlocker(self.slider):
            self.slider.setMaximum(count)
            self.slider.setValue(min(self._selection.current.fragments or count, count))
        self.slider.setEnabled(count > 1)
        self._count.setText(f"{self.slider.value()} of {count}" if self._fragments else "")

    def _slide(self, first: int) -> None:
        self._selection.select(fragments=first if first < self.slider.maximum() else None)
