"""The Forest view: the intervals of a vector's elements, side by side."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from runglass.backend.errors import RequestError
from runglass.backend.progress import Progress
from runglass.backend.traces.diagnostics import Floats, highest_density
from runglass.backend.traces.shown import Shown
from runglass.backend.traces.snapshot import Element, Used
from runglass.backend.traces.variable import Variable
from runglass.models.traces.model import TraceModel
from runglass.views.common.chart import Chart, Drawing, Series
from runglass.views.common.controls import button, check
from runglass.views.common.layouts import column, toolbar
from runglass.views.traces.drawings import notes
from runglass.views.traces.live import LiveView
from runglass.views.traces.pickers import ChainControls, ElementPicker

#: Elements on one page: as many as have room for their labels.
_PAGE = 30


class ForestView(LiveView):
    """Shows the selected variable, or the last vector while a scalar is selected."""

    def __init__(self, model: TraceModel) -> None:
        super().__init__(model)
        self._element: Element | None = None
        self._numbers = range(0)
        self._picker = ElementPicker("Vector", lambda e: model.select(element=e), _is_vector)
        self._chains = ChainControls(model)
        self.by_chain = check("By chain", lambda on: model.select(by_chain=on), checked=True)
        self._previous = button("Previous", lambda: self._go_to(self._numbers.start - _PAGE))
        self._next = button("Next", lambda: self._go_to(self._numbers.stop))
        self.chart = Chart("Forest")
        self.chart.point_chosen.connect(self._choose_point)
        bar = toolbar(self._picker, self._chains.chain, self.by_chain, self._previous, self._next)
        column(bar, self.chart, grow=self.chart, into=self)
        self._hdi = model.summariser.hdi
        model.summariser.changed.connect(self._follow_hdi)

    def load(self, shown: Shown) -> None:
        snapshot, before = shown.snapshot, self._element
        vectors = {name: v for name, v in snapshot.variables.items() if _is_vector(v)}
        wishes = (self.model.element, before, *map(Element, vectors))
        element = next((e for e in wishes if e and e.variable in vectors and snapshot.has(e)), None)
        size = vectors[element.variable].size if element else 0
        first = element.number - element.number % _PAGE if element else 0
        numbers = range(first, min(size, first + _PAGE))
        if not (element and before and (before.variable, self._numbers) == (element[0], numbers)):
            self.chart.reset_zoom()
        self._element, self._numbers = element, numbers
        self._picker.show_element(snapshot, element)
        self._chains.follow(shown)
        self.by_chain.setChecked(self.model.selection.by_chain)
        for control, has_more in ((self._previous, first > 0), (self._next, numbers.stop < size)):
            control.setVisible(size > _PAGE)
            control.setEnabled(has_more)
        if element is None:
            self.chart.clear("A forest plot needs a variable with several elements. There is none.")
            return
        variable, by_chain = vectors[element.variable], self.model.selection.by_chain
        self.chart.load(partial(forest, shown, variable, numbers, self._hdi, by_chain))

    def _follow_hdi(self) -> None:
        if self._hdi != self.model.summariser.hdi:
            self._hdi = self.model.summariser.hdi
            self.reload()

    def _go_to(self, number: int) -> None:
        if self._element:
            self.model.select(element=Element(self._element.variable, number))

    def _choose_point(self, series: int, point: int) -> None:
        drawing = self.chart.drawing
        if drawing and series < len(drawing.series) and point < len(drawing.series[series].y):
            self._go_to(self._numbers.start + round(drawing.series[series].y[point]))


def _is_vector(variable: Variable) -> bool:
    return variable.size > 1 and variable.is_numeric


def forest(
    shown: Shown, variable: Variable, numbers: range, hdi: float, by_chain: bool, progress: Progress
) -> Drawing:
    snapshot = shown.snapshot
    rows = [snapshot.sampling.series(variable, number, progress) for number in numbers]
    used = Used.of([min(map(len, chain)) for chain in zip(*rows, strict=True)])
    pools_all = not by_chain and shown.chain is None
    chains = [chain for chain in used.chains if pools_all or chain in shown.chains]
    if not chains:
        raise RequestError("", "No draws after warm-up")
    draws = np.array([[row[chain][: used.draws] for chain in chains] for row in rows])
    places = np.arange(len(numbers), dtype=float)
    if pools_all:
        series = list(_intervals(draws.reshape(len(rows), -1), places, hdi, "all chains", 0))
    else:
        shifts = (np.arange(len(chains)) - (len(chains) - 1) / 2) * 0.64 / len(chains)
        series = [
            part
            for place, chain in enumerate(chains)
            for part in _intervals(
                draws[:, place], places + shifts[place], hdi, f"chain {chain}", chain
            )
        ]
    note = notes(
        f"mean, with the 50 % and {hdi * 100:g} % HDI",
        f"elements {numbers[0]:,} to {numbers[-1]:,} of {variable.size:,}"
        * (variable.size > _PAGE),
        "" if pools_all else shown.note,
        "" if snapshot.finished else str(used),
        "" if np.isfinite(draws).all() else "non-finite series are left out",
    )
    labels = [variable.label(number)[len(variable.name) + 1 : -1] for number in numbers]
    dims = ", ".join(dim or "index" for dim in variable.dims)
    return Drawing(series, variable.name, dims, "Forest", note, y_labels=labels)


def _intervals(draws: Floats, y: Floats, hdi: float, name: str, color: int) -> Iterator[Series]:
    finite = np.isfinite(draws).all(axis=1)
    ordered, y = np.sort(draws[finite], axis=1), y[finite]
    for mass, width in ((hdi, 1.2), (0.5, 3.0)):
        ends = np.column_stack(highest_density(ordered, mass)).ravel()
        yield Series(ends, y.repeat(2), name, color, "segments", width)
    yield Series(ordered.mean(axis=1), y, name, color, "points", 7)
