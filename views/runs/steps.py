"""The strip under the attention: play, the step slider, and each token's values."""

from collections.abc import Callable

from PySide6.QtCore import QPointF, QSignalBlocker, Qt, QTimer
from PySide6.QtGui import QHideEvent, QPainter, QPaintEvent, QPalette
from PySide6.QtWidgets import QToolButton, QWidget

from runglass.models.runs.model import RunModel
from runglass.models.runs.step_values import StepValues
from runglass.models.runs.tints import TOKEN_FIELDS
from runglass.views.common.chart import Chart
from runglass.views.common.controls import label, slider
from runglass.views.common.layouts import column, row

# A short run is played slowly enough to follow, and a long one in about this time.
_PLAY_MS = 20_000
_STEP_MS = (40, 400)


class PlayButton(QToolButton):
    """Plays and pauses. Its symbols are painted, since not every font has them."""

    def __init__(self) -> None:
        super().__init__()
        self.setCheckable(True)
        self.setAccessibleName("Play through the steps")
        self.setToolTip("Play through the steps (Space)")
        self.setFixedSize(28, 24)

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.translate(self.width() / 2, self.height() / 2)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(self.palette().buttonText())
            if self.isChecked():
                painter.drawRect(-4, -5, 3, 10)
                painter.drawRect(1, -5, 3, 10)
            else:
                painter.drawPolygon([QPointF(-3, -5), QPointF(5, 0), QPointF(-3, 5)])


class StepStrip(QWidget):
    """The strip itself. Playing waits while `is_loading()`, so that no step is skipped unseen."""

    def __init__(self, model: RunModel, is_loading: Callable[[], bool]) -> None:
        super().__init__()
        self._model, self._is_loading = model, is_loading
        self.play = PlayButton()
        self.play.toggled.connect(self._set_playing)
        self.slider = slider("Step", 0, 0, model.select_step)
        self.charts = [Chart(f"{field.title} by step", compact=True) for field in TOKEN_FIELDS]
        self._values: list[StepValues] = []
        self._words = label(role="muted")
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._advance)
        controls = column(row(self.play, self._words, grow=self._words), self.slider, margin=8)
        row(controls, *self.charts, into=self)
        self.setContentsMargins(0, 1, 0, 0)
        self.setAutoFillBackground(True)
        self.setBackgroundRole(QPalette.ColorRole.Base)
        for chart in self.charts:
            chart.position_chosen.connect(model.select_generated)
        model.contents_changed.connect(self._read)
        model.selection_changed.connect(self._follow)
        self._read()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(0, 0, self.width(), 1, self.palette().mid())

    def hideEvent(self, event: QHideEvent) -> None:
        self.play.setChecked(False)

    def _read(self) -> None:
        self._values = [StepValues(self._model.contents, field) for field in TOKEN_FIELDS]
        for chart, values in zip(self.charts, self._values, strict=True):
            chart.setVisible(values.can_be_charted)
            if values.can_be_charted:
                chart.show_line(values.line())
        self._follow()

    def _follow(self) -> None:
        step, last = self._model.selection.step, max(0, self._model.step_count - 1)
        with QSignalBlocker(self.slider):
            self.slider.setRange(0, last)
            self.slider.setValue(step)
        self._words.setText(f"Step {step:,} of 0–{last:,}" if last else "Step 0")
        for control in (self.play, self.slider):
            control.setEnabled(last > 0)
        for chart, values in zip(self.charts, self._values, strict=True):
            chart.set_cursor(self._model.generated, values.text(self._model.generated, 3))

    def _set_playing(self, playing: bool) -> None:
        if not playing:
            self._timer.stop()
            return
        if self.slider.value() == self.slider.maximum():
            self._model.select_step(0)
        self._timer.start(
            min(max(_PLAY_MS // (self.slider.maximum() + 1), _STEP_MS[0]), _STEP_MS[1])
        )

    def _advance(self) -> None:
        if not self._is_loading():
            self._model.select_step(self._model.selection.step + 1)
        if self.slider.value() == self.slider.maximum():
            self.play.setChecked(False)
