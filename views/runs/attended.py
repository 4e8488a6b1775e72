"""The inspector's ranked list of what the selected token attended to most."""

from functools import partial

from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QMouseEvent
from PySide6.QtWidgets import QVBoxLayout, QWidget

from runglass.backend.core.errors import RunglassError
from runglass.backend.core.units import format_count
from runglass.backend.data.axis import without_isolates
from runglass.models.reader import Reader
from runglass.models.runs.attended import AttendedKeys, most_attended
from runglass.models.runs.model import RunModel
from runglass.views.common.controls import choice, label, show_quietly
from runglass.views.common.saving import Rows
from runglass.views.runs.alternatives import ShareBar, ShareBars

_SCOPES = {False: "In this head", True: "In all heads"}
_NOTHING = AttendedKeys([], [], 0, 0)


class AttendedBars(ShareBars):
    """A bar for each key. A click selects its cell, in the head that gave it most."""

    label_share = 0.52

    def __init__(self, model: RunModel) -> None:
        super().__init__("Attended to most")
        self.found = _NOTHING
        self._model = model

    def show_keys(self, found: AttendedKeys) -> None:
        self.found, shown = found, self._model.shown
        if shown and shown.keys.grid:
            names = (shown.keys.describe(key.position).strip("“”") for key in found.keys)
            bars = [ShareBar(name, key.weight) for name, key in zip(names, found.keys, strict=True)]
        else:
            bars = [ShareBar(key.label, key.weight, str(key.position)) for key in found.keys]
        self.show_bars(bars)

    def describe(self, point: QPoint) -> str:
        if (number := self.number_at(point)) is None:
            return ""
        key = self.found.keys[number]
        text = f"{key.label}\nposition {key.position}\nweight {key.weight:.4g}"
        is_of_all = self.found.heads > 1
        return f"{text}\nmost from head {self._model.names.name(key.head)}" if is_of_all else text

    def figure_rows(self) -> Rows | None:
        name = self._model.names.name
        rows = [
            (key.position, without_isolates(key.label), key.weight, name(key.head))
            for key in self.found.keys
        ]
        return lambda _: [("position", "key", "weight", "strongest head"), *rows]

    def mousePressEvent(self, event: QMouseEvent) -> None:
        number = self.number_at(event.position().toPoint())
        if number is not None and event.button() == Qt.MouseButton.LeftButton:
            key, query = self.found.keys[number], self.found.queries[-1]
            self._model.select_head(key.head)
            self._model.select_cell(range(query, query + 1), range(key.position, key.position + 1))


class AttendedList(QWidget):
    """The bars, below the choice between the selected head and all."""

    def __init__(self, model: RunModel) -> None:
        super().__init__()
        self.bars = AttendedBars(model)
        self.note = label(role="muted", wrap=True)
        self._model, self._reader = model, Reader(self)
        self._asked: object = None
        self._scope = choice("Attended to most in", _SCOPES.values(), self._choose_scope)
        layout = QVBoxLayout(self)
        layout.setSpacing(4)
        layout.setContentsMargins(0, 0, 0, 0)
        for widget in (self._scope, self.bars, self.note):
            layout.addWidget(widget)

    def follow(self) -> None:
        shown, selection = self._model.shown, self._model.selection
        show_quietly(self._scope, _SCOPES[selection.attended_in_all])
        if shown is None:
            return
        heads = None if selection.attended_in_all else selection.place
        queries = selection.rows(shown, len(shown.queries.text.tokens))
        if (asked := (shown, selection.step, heads, queries)) != self._asked:
            self._asked = asked
            self._reader.request(partial(most_attended, shown, selection), self._show, self._fail)

    def _show(self, found: AttendedKeys) -> None:
        self.bars.show_keys(found)
        counted = found.heads - found.left_out
        note = "" if found.keys else "No weights are stored for it."
        if found.keys and found.heads > 1:
            note = f"The mean of {format_count(counted, 'head')}"
            note += f", without {found.left_out:,} that have no weights." if found.left_out else "."
        self.note.setText(note)
        self.note.setVisible(bool(note))

    def _fail(self, error: RunglassError) -> None:
        """Another head's bars must not stay under this one's name."""
        self.bars.show_keys(_NOTHING)
        self.note.setText(f"Cannot be shown: {error.cause}.")
        self.note.show()

    def _choose_scope(self, name: str) -> None:
        self._model.select(attended_in_all=name == _SCOPES[True])
