"""The question for an array of attention and its tokens."""

from PySide6.QtWidgets import QFormLayout, QLineEdit, QWidget

from runglass.backend.core.errors import RunglassError
from runglass.backend.files import Location
from runglass.backend.formats.registry import open_source
from runglass.models.reader import Reader
from runglass.views.common.controls import button, label
from runglass.views.common.dialogs import Dialog, ask_open_path
from runglass.views.common.host import host_of
from runglass.views.common.layouts import column, row
from runglass.views.common.notice import Notice

_KIND = "attention"
_HINT = (
    "The array is [layer, head, query, key], and may lack the first axes or have steps before "
    "them. A file with a tensor for each layer works too. Tokens are one a line, or a JSON list."
)


class OpenAttentionDialog(Dialog):
    """It stays open, and says why, if the files do not fit each other."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent, "Open as attention")
        self._host, self._reader = host_of(parent), Reader(self)
        self.array = QLineEdit(placeholderText="A .npy, .npz or .safetensors")
        self.tokens = QLineEdit(placeholderText="Optional")
        self.notice = Notice()
        self.open_button = button("Open", self._check)
        self.open_button.setDefault(True)
        self.open_button.setEnabled(False)
        self.array.textChanged.connect(lambda text: self.open_button.setEnabled(bool(text.strip())))
        fields, gap = QWidget(), QWidget()
        form = QFormLayout(fields)
        form.setContentsMargins(0, 0, 0, 0)
        self._add_field(form, "Array", self.array, "Arrays (*.npy *.npz *.safetensors)")
        self._add_field(form, "Tokens", self.tokens, "Tokens (*.json *.txt)")
        buttons = row(gap, button("Cancel", self.reject), self.open_button, grow=gap)
        column(fields, label(_HINT, "muted", wrap=True), self.notice, buttons, into=self, margin=14)
        self.setMinimumWidth(560)

    def _add_field(self, form: QFormLayout, name: str, box: QLineEdit, kinds: str) -> None:
        def choose() -> None:
            if path := ask_open_path(self, name, f"{kinds};;All files (*)"):
                box.setText(str(path))

        box.setAccessibleName(name)
        form.addRow(name, row(box, button("Choose…", choose), grow=box))

    def _check(self) -> None:
        typed = [text for box in (self.array, self.tokens) if (text := box.text().strip())]
        self._reader.request(lambda _: _checked(typed), self._open, self._refuse)

    def _open(self, locations: tuple[Location, ...]) -> None:
        self._host.open(*locations, kind=_KIND)
        self.accept()

    def _refuse(self, error: RunglassError) -> None:
        self.notice.say(str(error), "warning")


def _checked(typed: list[str]) -> tuple[Location, ...]:
    with open_source(*typed, kind=_KIND) as source:
        return source.locations
