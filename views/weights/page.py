"""The page of a weights file or a model folder."""

from collections.abc import Callable, Mapping
from typing import Any

from PySide6.QtWidgets import QWidget

from runglass.backend.core.errors import RequestError
from runglass.backend.weights.source import Weights
from runglass.models.reader import in_a_later_turn
from runglass.models.weights.comparison import WeightsComparisonModel
from runglass.models.weights.selection import TensorSelection, WeightsState
from runglass.models.weights.survey import TensorSurvey
from runglass.views.array.statistics import StatisticsPane
from runglass.views.common.host import Host
from runglass.views.common.inspector import Fact
from runglass.views.common.layouts import column
from runglass.views.common.page import Page
from runglass.views.weights import facts
from runglass.views.weights.compare import WeightsCompareView, ask_for_original
from runglass.views.weights.layers import LayerMapView
from runglass.views.weights.tensors import TensorsView

_HISTOGRAM_HEIGHT = 230
_CODES_NOTICE = "Those tensors show their stored codes, and are not compared."
_RATIO_NOTICE = "Ratios are against float32: halve them for a 16-bit original. HCT is lossy."


class WeightsPage(Page):
    """A model's three views, and an inspector with the selected tensor's statistics."""

    source: Weights

    def __init__(self, source: Weights, host: Host) -> None:
        super().__init__(source, host)
        self.selected = TensorSelection(source, self)
        self.comparison = WeightsComparisonModel(source, host.jobs, self)
        self.survey = TensorSurvey(self.selected, host.jobs, self)
        self.tensors = TensorsView(self.selected, self.comparison, self.survey)
        #: Built with the first values, so that opening is no single long stall.
        self.statistics: StatisticsPane | None = None
        self._histogram_holder = QWidget()
        self._histogram_holder.setFixedHeight(_HISTOGRAM_HEIGHT)
        self._statistics_facts: list[Fact] = []
        self.add_view("Tensors", lambda: self.tensors)
        self.add_view("Layers", self._build_layers)
        self.add_view("Compare", lambda: WeightsCompareView(self.selected, self.comparison, host))
        self.selected.chosen.connect(self._inspect)
        self.selected.values_changed.connect(self._count)
        self.selected.changed.connect(self._follow_state)
        self.tensors.tree.arranged.connect(self._inspect)
        self.comparison.changed.connect(self._follow_comparison)
        self._update_notice()
        self._inspect()
        self.comparison.start_with_remembered_original()

    def commands(self) -> Mapping[str, Callable[[], object]]:
        outputs = self.tensors.outputs
        commands = {"weights.compare": self._compare}
        if self.source.compressed:
            commands["weights.decompress"] = outputs.decompress
        else:
            commands["weights.compress"] = outputs.compress
        return commands | ({"export": outputs.export} if self.selected.tensor else {})

    def selection(self) -> dict[str, Any]:
        return self.selected.current.replace(slice=self.tensors.details.slice()).saved()

    def select(self, selection: Mapping[str, Any]) -> None:
        name = WeightsState().restored(selection).tensor
        is_another = name not in (None, self.selected.name)
        self.selected.restore(
            {"fragments": None, "slice": {}, **selection} if is_another else selection
        )
        if name is not None and name not in self.source.tensors:
            raise RequestError(self.source.location, f"has no tensor named {name!r}")

    def _build_layers(self) -> LayerMapView:
        return LayerMapView(
            self.selected, self.comparison, self.survey, lambda: self.show_view("Tensors")
        )

    def _follow_state(self, before: WeightsState) -> None:
        wanted = self.selected.current.compared_with
        if wanted and wanted != before.compared_with and wanted != str(self.comparison.location):
            self.comparison.start(wanted, restoring=True)

    def _follow_comparison(self) -> None:
        location = self.comparison.location
        self.selected.select(compared_with=str(location) if location else None)
        self._update_notice()
        self._inspect()

    def _count(self) -> None:
        opened = self.selected.opened
        if self.statistics:
            self.statistics.show_values(opened.values if opened else None, "magnitude")
        elif opened:
            in_a_later_turn(self, self._build_statistics)

    def _build_statistics(self) -> None:
        if self.statistics is None:
            self.statistics = StatisticsPane(self._histogram_holder, narrow=True, log=True)
            self.statistics.counted.connect(self._take_statistics)
            column(self.statistics, into=self._histogram_holder)
            self._count()

    def _take_statistics(self) -> None:
        if (pane := self.statistics) is None or (found := pane.found) is None:
            # Blank rather than hidden while the next tensor is counted, so that the panel is still.
            self._statistics_facts = [(name, None) for name, _ in self._statistics_facts]
        elif found.is_sampled:
            self._statistics_facts = pane.facts
            if not self.source.is_costly_to_read(found.total):
                pane.count_all()
        else:
            self._statistics_facts = [*pane.facts, ("L2 norm", found.norm)]
        self._inspect()

    def _compare(self) -> None:
        if path := ask_for_original(self):
            self.comparison.start(path)
            # The Jobs panel opens in this turn of the event loop, and the view in a later one.
            in_a_later_turn(self, lambda: self.show_view("Compare"))

    def _update_notice(self) -> None:
        if refusal := self.source.quantisation.refusal:
            self.notice.say(f"This model {refusal}. {_CODES_NOTICE}", "warning")
            return
        unchecked = self.source.compressed and self.comparison.location is None
        self.notice.say(
            _RATIO_NOTICE if unchecked else "", action=("Compare with the original…", self._compare)
        )

    def _inspect(self) -> None:
        tensor, pane = self.selected.tensor, self.statistics
        result, retentions = self.comparison.result, self.tensors.tree.retentions
        difference = result.comparison.tensors.get(tensor.name) if result and tensor else None
        about = facts.tensor_facts(tensor, retentions, difference) if tensor else ()
        self.inspector.show_facts("Tensor", about, self.selected.name or "")
        title = pane.title if pane and pane.found else ""
        self.inspector.show_facts("Statistics", self._statistics_facts, title)
        self.inspector.show_widget("Histogram", self._histogram_holder)
        self.inspector.show_facts("Model", facts.model_facts(self.source))
        self.inspector.show_facts("Metadata", facts.metadata_facts(self.source))
