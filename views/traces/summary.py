"""The Summary view: the figures of every element, worst first."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QShowEvent

from runglass.backend.core.errors import CancelledError
from runglass.backend.traces.columns import UNSHOWN
from runglass.backend.traces.diagnostics import COLUMNS
from runglass.backend.traces.plotted import PlottedDraws
from runglass.backend.traces.verdict import basis
from runglass.models.traces.model import TraceFilter, TraceModel
from runglass.models.traces.summariser import TraceSummariser, TraceSummary
from runglass.views.common.controls import LineLabel, button, link, search_box, set_quietly, spin
from runglass.views.common.layouts import captioned, column, row, split, toolbar
from runglass.views.common.table import Table
from runglass.views.traces.base import TracePlot, TraceView

#: The element, its note and its figures.
_SHOWN = len(COLUMNS) + 2
_MOST_CHARACTERS = 40


class SummaryView(TraceView):
    """The summary table, above the draws of the selected element."""

    #: The user wants the plots of the selected element.
    opened = Signal()

    def __init__(self, model: TraceModel) -> None:
        super().__init__(model)
        summariser = model.summariser
        self._summary: TraceSummary | None = None
        self._fitted: Sequence[str] = ()
        self.table = Table("Summary", "Reading the trace…")
        self.table.setTextElideMode(Qt.TextElideMode.ElideMiddle)  # a name's end tells it apart
        self.filter = search_box("Filter elements", self.table.set_filter)
        self._hdi = spin("HDI, in percent", 1, 99, lambda share: model.select(hdi=share / 100))
        self._hdi.setSuffix(" %")
        self.status = LineLabel(role="muted")
        self._resume = link("Resume", summariser.restart)
        self.trace = TracePlot()
        bar = toolbar(
            self.filter,
            captioned("HDI", self._hdi),
            button("Worst first", self.sort_worst_first, "Sort by how far R-hat or ESS is off"),
            button("Export…", self.table.export_csv, "Save the rows that show as CSV"),
            grow=self.filter,
        )
        status = row(self.status, self._resume, grow=self.status)
        status.setContentsMargins(10, 0, 10, 6)
        body = split((self.table, 5), (self.trace, 4), vertical=True)
        column(bar, status, body, grow=body, into=self)
        self.table.chosen.connect(self._choose)
        self.table.opened.connect(self.opened)
        self.table.rows.modelReset.connect(self._fit_columns)
        self.table.rows.layoutChanged.connect(self._refit_columns)
        summariser.changed.connect(self._show_summary)
        self.sort_worst_first()

    def sort_worst_first(self) -> None:
        self.table.sort_by(_SHOWN + UNSHOWN.index("Severity"), descending=True)
        self.table.scrollToTop()

    def load(self, plotted: PlottedDraws) -> None:
        self.trace.show_element(replace(plotted, chain=None), self.model.element)
        self._show_selection()

    def state(self) -> dict[str, Any]:
        return TraceFilter(self.filter.text()).saved()

    def restore(self, state: Mapping[str, Any]) -> None:
        self.filter.setText(TraceFilter().restored(state).filter)

    def showEvent(self, event: QShowEvent) -> None:
        self._show_summary()
        super().showEvent(event)

    def _show_summary(self) -> None:
        summariser = self.model.summariser
        set_quietly(self._hdi, round(summariser.hdi * 100))
        self.status.setText(summary_status(summariser))
        self._resume.setVisible(summariser.stopped is not None)
        if self.isVisible() and summariser.latest and summariser.latest is not self._summary:
            self._summary = summariser.latest
            self.table.empty_text = "No element matches" if self._summary.labels else "No variables"
            self.table.set_columns(self._summary.columns)

    def _show_selection(self) -> None:
        summary, element = self._summary, self.model.selection.current.element
        if summary and element and summary.snapshot.has(element):
            self.table.select_item(summary.table.row_of(element))

    def _choose(self, item: int) -> None:
        if self._summary and item < len(self._summary.table):
            self.model.select(element=self._summary.table.element(item))

    def _refit_columns(self) -> None:
        """Only for new texts, so that sorting leaves the widths that the user set."""
        if self._summary and self._summary.widest != self._fitted:
            self._fit_columns()
        self._show_selection()

    def _fit_columns(self) -> None:
        """Qt's way looks at the first rows only, whose figures may be yet to come."""
        widest = self._fitted = self._summary.widest if self._summary else ()
        advance = self.fontMetrics().horizontalAdvance
        for place, each in enumerate(self.table.rows.columns):
            text = widest[place][:_MOST_CHARACTERS] if place < len(widest) else ""
            # A column with nothing to show, as that of the notes often is, takes no room.
            if self.table.isColumnHidden(place) == bool(text):
                self.table.setColumnHidden(place, not text)
            if text:
                self.table.setColumnWidth(place, max(advance(each.title), advance(text)) + 14)
        self._show_selection()


def summary_status(summariser: TraceSummariser) -> str:
    """Which draws the summary rests on and how far it has got, or why it has stopped."""
    summary, stopped = summariser.latest, summariser.stopped
    if stopped:
        why = "" if isinstance(stopped, CancelledError) else f" ({stopped})"
        return f"The summary was stopped{why}, so figures may be lacking or old."
    if summary is None:
        return ""
    progress = f" Computing, {summary.done:.0%} done." if summary.done < 1 else ""
    return basis(summary.snapshot) + progress
