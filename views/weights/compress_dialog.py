"""Asking for the retention to compress at, with the error and the size that it would give."""

import numpy as np
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QDialogButtonBox, QDoubleSpinBox, QFormLayout, QWidget

from runglass.backend.core.errors import RunglassError
from runglass.backend.core.units import format_bytes, format_count, format_number
from runglass.backend.weights.encode import harm_warning
from runglass.backend.weights.forecast import CompressionForecast, forecast_compression
from runglass.backend.weights.quality import RETENTIONS
from runglass.backend.weights.source import Weights
from runglass.models.items import tooltip
from runglass.models.reader import Reader
from runglass.views.common.controls import label
from runglass.views.common.dialogs import Dialog
from runglass.views.common.notice import Notice


def retention_box(retention: float) -> QDoubleSpinBox:
    box = QDoubleSpinBox(minimum=0.01, maximum=1, singleStep=0.05)
    box.setValue(retention)
    box.setAccessibleName("Retention")
    box.setToolTip(tooltip("The share of each tensor's DCT coefficients to keep"))
    return box


class CompressDialog(Dialog):
    """Asks for the retention. It waits for the forecast, so that nobody starts without it."""

    retention_chosen = Signal(float)

    def __init__(self, parent: QWidget, weights: Weights, retention: float) -> None:
        super().__init__(parent, f"Compress {weights.title}")
        self._stored_bytes = weights.stored_bytes
        self._forecast: CompressionForecast | None = None
        self.retention = retention_box(retention)
        self.expected_error, self.expected_size = label("Estimating…", "strong"), label("–")
        self.method = label(role="muted")
        self.warning = Notice()
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        self.start = buttons.addButton("Compress…", QDialogButtonBox.ButtonRole.AcceptRole)
        self.start.setAccessibleName("Compress")
        self.start.setDefault(True)
        self.start.setEnabled(False)

        form = QFormLayout(self)
        form.setSizeConstraint(QFormLayout.SizeConstraint.SetFixedSize)  # follows the warning
        self.method.setMinimumWidth(340)
        form.addRow("Retention", self.retention)
        form.addRow("Expected relative error", self.expected_error)
        form.addRow("Expected size", self.expected_size)
        form.addRow("", self.method)
        form.addRow(self.warning)
        form.addRow(buttons)

        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        self.retention.valueChanged.connect(self._show_forecast)
        reader = Reader(self)
        self.finished.connect(reader.cancel)
        reader.request(lambda p: forecast_compression(weights, p), self._take, self._fail)

    def accept(self) -> None:
        # Asking for the output's path runs an event loop, in which a closed dialog is deleted.
        self.hide()
        self.retention_chosen.emit(self.retention.value())
        super().accept()

    def _take(self, forecast: CompressionForecast) -> None:
        self._forecast = forecast
        tensors = format_count(forecast.compressed_count, "tensor")
        self.method.setText(f"Estimated from {forecast.sampled_count} of {tensors}.")
        self.start.setEnabled(True)
        self._show_forecast()

    def _fail(self, error: RunglassError) -> None:
        self.expected_error.setText("Unknown")
        self.warning.say(str(error), "warning")
        self.start.setEnabled(True)

    def _show_forecast(self) -> None:
        if self._forecast is None:
            return
        at = int(np.abs(RETENTIONS - self.retention.value()).argmin())
        error, size = float(self._forecast.relative_error[at]), self._forecast.output_bytes[at]
        self.expected_error.setText(format_number(error, 2))
        sizes = format_bytes(size), format_bytes(self._stored_bytes)
        self.expected_size.setText("At most about {}, from {}".format(*sizes))
        self.warning.say(harm_warning(error), "warning")
