"""An MCMC trace in the window."""

from collections.abc import Callable, Mapping
from typing import Any

import msgspec
from PySide6.QtWidgets import QWidget

from runglass.backend.core.errors import RequestError
from runglass.backend.data.node import format_shape
from runglass.backend.traces import names
from runglass.backend.traces.columns import figure_titles
from runglass.backend.traces.snapshot import TraceElement, TraceSnapshot
from runglass.backend.traces.source import Trace
from runglass.backend.traces.verdict import CheckFinding
from runglass.models.selection import ViewState
from runglass.models.traces.model import TraceModel, TraceSelection
from runglass.views.common.controls import check, check_quietly
from runglass.views.common.host import Host
from runglass.views.common.inspector import Fact
from runglass.views.common.layouts import row
from runglass.views.common.page import Page
from runglass.views.common.saving import save_as
from runglass.views.traces.draws import DrawsView
from runglass.views.traces.forest import ForestView
from runglass.views.traces.overview import TraceOverview
from runglass.views.traces.pairs import PairsView
from runglass.views.traces.sampler import SamplerView
from runglass.views.traces.summary import SummaryView


class _SavedControls(ViewState, frozen=True):
    """By the name of a view, the state of the controls that only it has."""

    controls: dict[str, dict[str, Any]] = msgspec.field(default_factory=dict)


class TracePage(Page):
    """The six views of a trace, and the figures of the selected element in the inspector."""

    source: Trace

    def __init__(self, source: Trace, host: Host) -> None:
        super().__init__(source, host)
        model = self.model = TraceModel(self, source, host.jobs)
        self._with_controls: dict[str, SummaryView | SamplerView] = {}
        #: Saved controls, by view, until that view is built.
        self._waiting_controls: dict[str, dict[str, Any]] = {}
        tip = "Read new draws as the sampler writes them"
        self._follow = check("Follow", lambda on: model.select(follow=on), tip=tip)
        corner = row(self._follow)
        corner.setContentsMargins(0, 0, 10, 8)
        self.tabs.setCornerWidget(corner)
        self._follow.setVisible(source.may_grow)
        self.add_view("Overview", self._build_overview)
        self.add_view("Summary", self._build_summary)
        self.add_view("Draws", lambda: DrawsView(model))
        self.add_view("Forest", lambda: ForestView(model))
        self.add_view("Pairs", lambda: PairsView(model))
        self.add_view("Sampler", lambda: self._keep_controls("Sampler", SamplerView(model)))
        model.changed.connect(self._show_selection)
        model.summariser.changed.connect(self._show_selection)
        self.views_changed.connect(self._show_selection)

    def commands(self) -> Mapping[str, Callable[[], object]]:
        commands: dict[str, Callable[[], object]] = {"go_to": self._find_element}
        if self.source.may_grow:
            commands["follow"] = self._follow.toggle
        if self._element_in_view():
            commands["export"] = self._export_variable
        return commands

    def selection(self) -> dict[str, Any]:
        controls = {name: view.state() for name, view in self._with_controls.items()}
        saved = _SavedControls(self._waiting_controls | controls)
        return self.model.selection.current.saved() | saved.saved()

    def select(self, selection: Mapping[str, Any]) -> None:
        self._waiting_controls |= _SavedControls().restored(selection).controls
        self._restore_controls()
        snapshot, given = self.model.snapshot, TraceSelection().restored(selection)
        elements = {"element": given.element, "partner": given.partner}
        lacking = {key: e for key, e in elements.items() if e and snapshot and not snapshot.has(e)}
        self.model.selection.restore({k: v for k, v in selection.items() if k not in lacking})
        if lacking:
            variable, number = next(iter(lacking.values()))
            raise RequestError(self.source.location, f"has no {variable}[{number}]")

    def _build_overview(self) -> TraceOverview:
        view = TraceOverview(self.model)
        view.verdict.asked.connect(self._show_evidence)
        view.chains.opened.connect(self._show_chain)
        return view

    def _build_summary(self) -> QWidget:
        view = SummaryView(self.model)
        view.opened.connect(lambda: self.show_view("Draws"))
        return self._keep_controls("Summary", view)

    def _keep_controls(self, name: str, view: SummaryView | SamplerView) -> QWidget:
        self._with_controls[name] = view
        self._restore_controls()
        return view

    def _restore_controls(self) -> None:
        for name, view in self._with_controls.items():
            if state := self._waiting_controls.pop(name, None):
                view.restore(state)

    def _show_chain(self, chain: int) -> None:
        self.model.select(chain=chain)
        self.show_view("Draws")

    def _show_evidence(self, finding: CheckFinding) -> None:
        element = finding.element or self.model.selection.current.element
        self.model.select(chain=None, element=element)
        match finding.check:
            case "r_hat":
                self.show_view("Draws").ranks.setFocus()
            case "ess":
                self.show_view("Draws").autocorrelation.setFocus()
            case "divergences":
                self.show_view("Pairs").chart.setFocus()
            case "energy":
                self.show_view("Sampler").filter.setText(names.ENERGY[0])
            case "depth":
                self.show_view("Sampler").filter.setText(names.DEPTH[0])
            case "started":
                chains, snapshot = self.show_view("Overview").chains, self.model.snapshot
                lengths = snapshot.sampling.lengths if snapshot else (0,)
                chains.select_item(lengths.index(min(lengths)))
                chains.setFocus()
            case _:
                self.show_view("Summary").filter.clear()

    def _find_element(self) -> None:
        box = self.show_view("Summary").filter
        box.setFocus()
        box.selectAll()

    def _export_variable(self) -> None:
        if element := self._element_in_view():
            source, item = self.source, element.variable
            save_as(
                self,
                "Export variable",
                element.variable,
                {".npy": "NumPy array"},
                lambda path, progress: source.extract(item, (), path, progress, overwrite=True),
            )

    def _element_in_view(self) -> TraceElement | None:
        """The element that the inspector and the export go by."""
        if self.current_view == "Forest":
            return self.model.vector_element
        return self.model.element

    def _show_selection(self) -> None:
        check_quietly(self._follow, bool(self.model.selection.current.follow))
        snapshot, element = self.model.snapshot, self._element_in_view()
        if snapshot:
            title = snapshot.label(element) if element else ""
            self.inspector.show_facts("Element", self._figures(element), title)
            self.inspector.show_facts("Trace", _trace_facts(snapshot))

    def _figures(self, element: TraceElement | None) -> list[Fact]:
        summary = self.model.summariser.latest
        if not (summary and element and summary.snapshot.has(element)):
            return []
        table, place = summary.table, summary.table.row_of(element)
        texts, titles = table.texts(place), figure_titles(table.hdi)
        facts: list[Fact] = [(title, texts[name]) for name, (title, _) in titles.items()]
        variable = summary.snapshot.variable(element.variable)
        facts.append(("Type", str(variable.array.dtype) if variable.is_numeric else "text"))
        if variable.shape:
            facts.append(("Shape", format_shape(variable.shape)))
        return [("", note), *facts] if (note := table.note(place)) else facts


def _trace_facts(snapshot: TraceSnapshot) -> list[Fact]:
    sampler, variables = snapshot.layout.sampler, snapshot.variables.values()
    name = " ".join(sampler.get(key, "") for key in ("sampler", "sampler_version")).strip()
    facts: list[Fact] = [
        ("State", "finished" if snapshot.finished else "unfinished"),
        ("Sampler", name),
        ("Kind", sampler.get("sampler_kind", "")),
        ("Adaptation", sampler.get("adaptation_kind", "")),
        ("Chains", snapshot.chains),
        ("Warm-up", snapshot.warmup_planned or ""),
        ("Draws", snapshot.layout.sampling.planned),
        ("Variables", len(variables)),
        ("Elements", sum(variable.size for variable in variables)),
    ]
    return [fact for fact in facts if fact[1] != ""]
