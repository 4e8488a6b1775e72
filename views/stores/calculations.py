"""The Calculations tab: the table across all groups, and the selected calculation's data."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import msgspec
from PySide6.QtWidgets import QWidget

from runglass.backend.core.units import format_count
from runglass.backend.stores.calculation_records import CALCULATION_FIELDS, word_matcher
from runglass.backend.stores.source import StoreSource
from runglass.backend.tables.export import csv_rows
from runglass.backend.tables.search import SearchMode, SearchQuery, guess_mode
from runglass.models.items import tooltip
from runglass.models.reader import Reader
from runglass.models.selection import Position, ViewState
from runglass.models.stores.calculations import (
    CalculationField,
    CalculationIndex,
    field_columns,
    read_fields,
)
from runglass.views.array.view import ArrayView
from runglass.views.browser.tab import BrowserTab, InspectorContent
from runglass.views.common.controls import (
    LineLabel,
    button,
    choice,
    search_box,
    set_options,
    set_role,
)
from runglass.views.common.figure import Figure
from runglass.views.common.host import host_of
from runglass.views.common.inspector import Fact
from runglass.views.common.layouts import captioned, column, split, toolbar
from runglass.views.common.saving import save_csv
from runglass.views.common.table import Table
from runglass.views.table.listing_view import ListingView

_HELP = """Words are found in a calculation's id, dataset, group, hftyp or path.
A filter compares columns:
p1/converged == false
Dataset == "ani2x" and p1/energy < -100"""


class CalculationsState(ViewState, frozen=True):
    """What the Calculations tab has selected."""

    search: str = ""
    #: A place in the whole table, and the label of one of its arrays.
    calculation: Position = 0
    field: str = ""
    #: By an array's label: the offsets that were chosen for it, and how it is sliced.
    offsets: dict[str, str] = msgspec.field(default_factory=dict)
    field_slices: dict[str, dict[str, Any]] = msgspec.field(default_factory=dict)


class CalculationsView(BrowserTab):
    """The searchable table of calculations, above the arrays of the selected one."""

    def __init__(self, source: StoreSource, index: CalculationIndex, parent: QWidget) -> None:
        super().__init__(parent)
        self._source, self._index = source, index
        self._state = CalculationsState()
        self._shown_position: int | None = None
        self._fields: list[CalculationField] = []
        self._reader = Reader(self)
        self.search = search_box("Search calculations", lambda _: self._find())
        self.search.setPlaceholderText("Search, or filter: p1/converged == false")
        self.search.setToolTip(tooltip(_HELP))
        self.count = LineLabel(role="muted")
        self.listed = ListingView("Calculations", host_of(parent).jobs, source.title)
        self.table, self._listing = self.listed.table, self.listed.listing
        self.fields = Table("Arrays of the calculation")
        self._chooser = choice("Rows by", [], self._choose_offsets)
        self._chooser_bar = toolbar(captioned("Rows by", self._chooser))
        self._chooser_bar.hide()
        self.search.setMinimumWidth(280)
        self._export = button("Export table…", self._export_table)
        body, below, beside = split(vertical=True), split(), QWidget()
        bar = toolbar(
            self.search, self.count, self.listed.menu_button, self._export, grow=self.count
        )
        column(bar, body, grow=body, into=self)
        body.addWidget(self.listed)
        body.addWidget(below)
        body.setSizes([2000, 3000])
        below.addWidget(self.fields)
        below.addWidget(beside)
        below.setSizes([1000, 1000])
        self._array_holder = QWidget()
        self._array: ArrayView | None = None
        column(self._chooser_bar, self._array_holder, grow=self._array_holder, into=beside)
        self.table.chosen.connect(lambda row: self._load(self._listing.number_at(row)))
        self.fields.chosen.connect(self._choose_field)
        self.listed.filter_asked.connect(self.search.setText)
        self._listing.changed.connect(self._follow_listing)
        index.grew.connect(self._take_records)
        index.measured.connect(self._take_records)
        index.want_scalars()
        self._take_records()

    @property
    def array(self) -> ArrayView:
        """Built for the first array, since building all at once would stall the window."""
        if self._array is None:
            self._array = ArrayView(self._array_holder, self._source)
            self._array.controls.changed.connect(self._keep_slice)
            column(self._array, into=self._array_holder)
            self._array.show()
        return self._array

    def figure(self) -> Figure | None:
        return self._array.figure if self._array else None

    def exporter(self) -> Callable[[], object] | None:
        return self._array.export if self._array and self._array.plane else None

    def selection(self) -> dict[str, Any]:
        return self._state.replace(search=self.search.text()).saved() | self.listed.state()

    def select(self, selection: Mapping[str, Any]) -> None:
        self._state = self._state.restored(selection)
        self._shown_position = None
        self.search.setText(self._state.search)
        self._find()
        self.listed.restore(selection)

    def _take_records(self) -> None:
        self._listing.set_records(self._index.records)
        self._listing.add_columns([(name, True) for name in self._index.scalars or ()])

    def _find(self) -> None:
        text = self.search.text().strip()
        query = SearchQuery(guess_mode(text), text)
        matcher = word_matcher(text) if query.mode is SearchMode.TEXT else None
        self._listing.set_query(query if text else None, matcher)

    def _export_table(self) -> None:
        records, numbers = self._listing.records, self._listing.numbers
        save_csv(self, "calculations", functools.partial(csv_rows, records, numbers, "the table"))

    def _follow_listing(self, anew: bool) -> None:
        """The selected calculation stays so if it is listed. Otherwise the first one is."""
        self._show_count()
        listing, wanted = self._listing, self._state.calculation
        row, search = listing.row_of(wanted), listing.search
        is_searching = search and search.searched < listing.records.count and not listing.scan.error
        is_to_come = wanted >= listing.records.count and not listing.records.complete
        is_sorting = listing.order and not listing.sorting.answer and listing.sorting.scan.running
        if row is None and (is_searching or is_sorting):
            self.table.mark(None)
        elif not self.table.rows.total or is_to_come:
            self._clear()
        elif row is None or self._shown_position is None:
            self.table.select(row or 0)
            self._load(listing.number_at(row or 0))
        elif row != self.table.current:  # if it merely grew, the user may have scrolled away
            self.table.select(row)
        if anew and listing.order:
            self.table.scroll_to(0)

    def _show_count(self) -> None:
        index, listing = self._index, self._listing
        text = format_count(listing.records.count, "calculation")
        text = text if listing.matches is None else f"{len(listing.matches):,} of {text}"
        if not index.is_complete:
            text += f" ({index.stopped})" if index.stopped else " so far"
        parts, advice = [text, *self.listed.status_parts()], ""
        if index.scalars is not None:
            advice = listing.advice()
        elif index.scalars_stopped:
            parts.append(f"no scalars ({index.scalars_stopped})")
        elif index.is_complete:
            parts.append("reading the scalars…")
        advice = advice[:1].upper() + advice[1:]
        self.count.setText(advice or "  ·  ".join(parts))
        set_role(self.count, "warning" if advice else "muted")
        self._export.setEnabled(listing.is_whole and self.table.rows.total > 0)
        if self.listed.has_no_duplicates:
            self.table.empty_text = "There are no duplicates."
        elif listing.scan.running or index.scalars is None or not listing.records.count:
            self.table.empty_text = "Searching…" if listing.scan.running else self.count.text()
        else:
            self.table.empty_text = advice or "No calculation matches."
        if not self.table.rows.total:
            self.table.viewport().update()

    def _clear(self) -> None:
        self._reader.cancel()
        self._shown_position = None
        self.table.select(None)
        self.fields.hide()
        self._chooser_bar.hide()
        if self._array:
            self._array.clear()
        self.describe(InspectorContent())

    def _load(self, position: int) -> None:
        self._state = self._state.replace(calculation=position)
        self._shown_position = position
        table, source, layout = self._index.table, self._source, self._index.layout
        found, group = table[position], table.group_at(position)
        facts: list[Fact] = list(zip(CALCULATION_FIELDS, found, strict=True))
        title = f"Merged from {format_count(len(group.merged_from), 'group')}"
        description = InspectorContent([("Calculation", facts)], title, group.merged_from)
        self._reader.request(
            functools.partial(read_fields, source, layout, group, found.row, self._state.offsets),
            functools.partial(self._show_fields, description),
        )

    def _show_fields(self, description: InspectorContent, fields: list[CalculationField]) -> None:
        scalars = [
            (f.share.member.label, f.text) for f in fields if f.values and not f.values.shape
        ]
        self.describe(replace(description, sections=[*description.sections, ("Scalars", scalars)]))
        self._fields = fields
        self.fields.show()
        self.fields.set_columns(field_columns(fields))
        labels = [field.share.member.label for field in fields]
        sizes = [field.values.size if field.values else -1 for field in fields]
        if not fields:
            self.array.clear("This group has no arrays that can be read.")
            return
        wanted = self._state.field
        item = labels.index(wanted) if wanted in labels else sizes.index(max(sizes))
        self.fields.select_item(item)
        self._show_field(fields[item])

    def _choose_field(self, item: int) -> None:
        if item < len(self._fields):  # the table takes new rows a moment after we do
            self._show_field(self._fields[item])

    def _show_field(self, field: CalculationField) -> None:
        share = field.share
        label = share.member.label
        self._state = self._state.replace(field=label)
        set_options(self._chooser, share.choices, share.indexed_by)
        self._chooser_bar.setVisible(len(share.choices) > 1)
        if field.values:
            self.array.show_values(field.values, self._state.field_slices.get(label, {}))
        else:
            self.array.clear(f"{label}: {field.text}.")

    def _keep_slice(self) -> None:
        """Remember the slicing, so that the next calculation's array shows in the same way."""
        slices = self._state.field_slices | {self._state.field: self.array.selection()}
        self._state = self._state.replace(field_slices=slices)

    def _choose_offsets(self, label: str) -> None:
        self._state = self._state.replace(offsets=self._state.offsets | {self._state.field: label})
        self._load(self._state.calculation)
