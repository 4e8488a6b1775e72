"""The question for a link or a path to open."""

from collections.abc import Callable, Sequence

from PySide6.QtWidgets import QLineEdit, QWidget

from runglass.views.common.controls import button, label, suggest
from runglass.views.common.dialogs import Dialog
from runglass.views.common.layouts import column, row

_EXAMPLES = (
    "https://example.org/runs/run.zip\n"
    "s3://bucket/store.zarr    or    gs://bucket/logs\n"
    "ssh://host/home/me/runs\n"
    "hf://org/model"
)
_HINT = "Only what you look at is fetched. Credentials come from each service's own settings."


class LocationDialog(Dialog):
    """Calls `opened` with what was typed. `recent` locations complete it."""

    def __init__(
        self, parent: QWidget, recent: Sequence[str], opened: Callable[[str], object]
    ) -> None:
        super().__init__(parent, "Open location")
        self.box = QLineEdit(placeholderText="A link or a path", clearButtonEnabled=True)
        self.box.setAccessibleName("Location")
        suggest(self.box, recent)
        open_button = button("Open", self.accept)
        open_button.setDefault(True)
        open_button.setEnabled(False)
        self.box.textChanged.connect(lambda text: open_button.setEnabled(bool(text.strip())))
        self.accepted.connect(lambda: opened(self.box.text()))
        gap = QWidget()
        buttons = row(gap, button("Cancel", self.reject), open_button, grow=gap)
        hint = label(_HINT, "muted", wrap=True)
        column(self.box, label(_EXAMPLES, "muted"), hint, buttons, into=self, margin=14)
        self.setMinimumWidth(560)
