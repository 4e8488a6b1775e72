"""The controls of the selection. Each follows the model, whoever changed it."""

from collections.abc import Callable

from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QCheckBox, QComboBox, QWidget

from runglass.backend.traces.layout import ChainLabels
from runglass.backend.traces.plotted import PlottedDraws
from runglass.backend.traces.snapshot import TraceElement, TraceSnapshot
from runglass.backend.traces.variable import TraceVariable
from runglass.models.items import one_line
from runglass.models.traces.model import TraceModel
from runglass.views.common.controls import (
    check,
    check_quietly,
    choice,
    pick_quietly,
    set_options,
    set_quietly,
    spin,
)
from runglass.views.common.layouts import row

#: Beyond this a list is no help, and the element is chosen by its number.
_MOST_LISTED = 500


class ElementPicker(QWidget):
    """The controls that choose a variable, and one of its elements."""

    def __init__(
        self, name: str, chosen: Callable[[TraceElement], object], *, only_vectors: bool = False
    ) -> None:
        super().__init__()
        self._chosen, self._only_vectors = chosen, only_vectors
        self._names: list[str] = []
        self._variable: TraceVariable | None = None
        self._variables = _by_position(f"{name} variable", self._choose_variable)
        self._listed = _by_position(f"{name} element", self._choose_number)
        self._numbered = spin(f"{name} element number", 0, 0, self._choose_number)
        row(self._variables, self._listed, self._numbered, into=self)
        self._listed.hide()
        self._numbered.hide()

    def show_element(self, snapshot: TraceSnapshot, element: TraceElement | None) -> None:
        variables = snapshot.variables.values()
        names = [v.name for v in variables if (v.is_vector if self._only_vectors else v.size)]
        if names != self._names:
            self._names = names
            set_options(self._variables, map(one_line, names))
        self.setEnabled(element is not None)
        if element is None:
            return
        variable = snapshot.variable(element.variable)
        is_listed = variable.size <= _MOST_LISTED
        if variable is not self._variable:
            self._variable = variable
            labels = variable.labels() if is_listed else ()
            set_options(self._listed, (one_line(text[len(variable.name) :]) for text in labels))
            with QSignalBlocker(self._numbered):
                self._numbered.setMaximum(variable.size - 1)
        pick_quietly(self._variables, names.index(variable.name))
        pick_quietly(self._listed, element.number)
        set_quietly(self._numbered, element.number)
        self._listed.setVisible(is_listed and bool(variable.shape))
        self._numbered.setVisible(not is_listed)

    def _choose_variable(self, position: int) -> None:
        self._chosen(TraceElement(self._names[position]))

    def _choose_number(self, number: int) -> None:
        if self._variable:
            self._chosen(TraceElement(self._variable.name, number))


class ChainControls:
    """The controls that choose which chains show, and whether with their warm-up."""

    def __init__(self, model: TraceModel) -> None:
        self.chain = _by_position("Chain", lambda n: model.select(chain=n - 1 if n else None))
        self._model = model
        self._warmup: QCheckBox | None = None
        self._labels: ChainLabels | None = None

    def add_warmup(self) -> QCheckBox:
        model = self._model
        self._warmup = check("Warm-up", lambda on: model.select(warmup=on), checked=True)
        return self._warmup

    def follow(self, plotted: PlottedDraws) -> None:
        labels = plotted.snapshot.layout.chain_labels
        if labels != self._labels:
            self._labels = labels
            set_options(self.chain, ["All chains", *(one_line(f"Chain {n}") for n in labels)])
        pick_quietly(self.chain, 0 if plotted.chain is None else plotted.chain + 1)
        if self._warmup:
            self._warmup.setEnabled(plotted.snapshot.has_warmup)
            check_quietly(self._warmup, plotted.has_warmup)


def _by_position(name: str, changed: Callable[[int], object]) -> QComboBox:
    """A list that reports the position chosen, since labels can repeat and are shortened."""
    box = choice(name, (), lambda _: None)
    box.currentIndexChanged.connect(changed)
    return box
