"""The Draws view: the trace, density, ranks and autocorrelation of the selected element."""

from functools import partial

from runglass.backend.traces.shown import Shown
from runglass.backend.traces.snapshot import Element
from runglass.models.traces.model import TraceModel
from runglass.views.common.chart import Chart
from runglass.views.common.layouts import column, split, toolbar
from runglass.views.traces import drawings
from runglass.views.traces.live import LiveView
from runglass.views.traces.pickers import ChainControls, ElementPicker
from runglass.views.traces.trace_plot import NO_VARIABLES, TracePlot


class DrawsView(LiveView):
    def __init__(self, model: TraceModel) -> None:
        super().__init__(model)
        self._element: Element | None = None
        self._picker = ElementPicker("Selected", lambda element: model.select(element=element))
        self._chains = ChainControls(model)
        self.trace = TracePlot()
        self.density, self.ranks = Chart("Density"), Chart("Ranks")
        self.autocorrelation = Chart("Autocorrelation")
        plots = split(
            (split((self.trace, 3), (self.density, 2)), 1),
            (split((self.ranks, 3), (self.autocorrelation, 2)), 1),
            vertical=True,
        )
        bar = toolbar(self._picker, self._chains.chain, self._chains.add_warmup())
        column(bar, plots, grow=plots, into=self)

    def load(self, shown: Shown) -> None:
        element, before = self.model.element, self._element
        self._element = element
        self._picker.show_element(shown.snapshot, element)
        self._chains.follow(shown)
        self.trace.show_element(shown, element)
        for chart, draw in (
            (self.density, drawings.density),
            (self.ranks, drawings.ranks),
            (self.autocorrelation, drawings.autocorrelation),
        ):
            if element != before:
                chart.reset_zoom()
            if element is None:
                chart.clear(NO_VARIABLES)
            else:
                chart.load(partial(draw, shown, element))
