"""The controls and the jobs that write: compress, decompress, and export a tensor."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtWidgets import QDoubleSpinBox, QWidget

from runglass.backend.progress import Progress
from runglass.backend.weights import Conversion, Encoding, compress, decompress
from runglass.backend.weights.convert import OUTPUT_DTYPES
from runglass.models.items import tooltip
from runglass.models.jobs import Outcome
from runglass.models.weights.selection import TensorSelection
from runglass.views.common.controls import button, choice
from runglass.views.common.layouts import captioned, row
from runglass.views.common.saving import save_as

_SAFETENSORS = {".safetensors": "Safetensors"}


class Outputs(QWidget):
    """A compressed model can be decompressed, and any other compressed."""

    def __init__(self, selection: TensorSelection) -> None:
        super().__init__()
        self._selection, self._weights = selection, selection.weights
        self.retention = QDoubleSpinBox(minimum=0.01, maximum=1, singleStep=0.05)
        self.retention.setValue(Encoding.retention)
        self.retention.setAccessibleName("Retention")
        self.retention.setToolTip(tooltip("The share of coefficients to keep. See Quality below"))
        self.dtype = choice("Type to decompress to", OUTPUT_DTYPES, lambda _: None)
        compressing = row(
            captioned("Retention", self.retention),
            button("Compress…", self.compress, "Write the whole model as HCT"),
        )
        decompressing = row(
            captioned("Write as", self.dtype),
            button("Decompress…", self.decompress, "Write standard safetensors"),
        )
        export = button("Export .npy…", self.export, "Write the selected tensor")
        row(compressing, decompressing, export, into=self)
        (compressing if self._weights.compressed else decompressing).hide()

    def compress(self) -> None:
        weights, encoding = self._weights, Encoding(self.retention.value())
        self._convert(
            f"Compress at retention {encoding.retention:g}",
            f"hct-{encoding.retention:g}",
            lambda path, p: compress(weights, path, encoding, progress=p, overwrite=True),
        )

    def decompress(self) -> None:
        weights, dtype = self._weights, self.dtype.currentText()
        self._convert(
            f"Decompress to {dtype}",
            dtype.lower(),
            lambda path, p: decompress(weights, path, dtype, progress=p, overwrite=True),
        )

    def export(self) -> None:
        weights, name = self._weights, self._selection.name
        if name is not None:
            save_as(
                self,
                "Export the whole tensor",
                name,
                {".npy": "NumPy array"},
                lambda path, progress: weights.extract(name, (), path, progress, overwrite=True),
            )

    def _convert(
        self, title: str, ending: str, convert: Callable[[Path, Progress], Conversion]
    ) -> None:
        def write(path: Path, progress: Progress) -> Outcome:
            done = convert(path, progress)
            return Outcome("; ".join([done.summary, *done.exceptions]), path)

        stem = self._weights.title.partition(".safetensors")[0]
        save_as(self, title, f"{stem}-{ending}", _SAFETENSORS, write)
