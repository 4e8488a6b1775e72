"""A table of records that answers questions: sorted, counted, and searched for duplicates."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any

from PySide6.QtCore import QPoint, Qt, Signal
from PySide6.QtWidgets import QMenu, QSplitter, QWidget

from runglass.backend.tables.cells import TableColumn
from runglass.backend.tables.ordering import RecordOrder
from runglass.backend.tables.search import SearchMode
from runglass.models.jobs import Jobs
from runglass.models.selection import ViewState
from runglass.models.table.listing import RecordListing
from runglass.views.common.controls import add_switch, button, literal
from runglass.views.common.long_table import LongTable
from runglass.views.table.value_counts import ValueCountsPane

_WHOLE_RECORDS = TableColumn(None)
#: Of the table, the value counts, and a pane that the owner may add. Hidden ones keep theirs.
_SHARES = [5000, 2800, 7000]


class ListingState(ViewState, frozen=True):
    """What a workspace keeps of the questions that are put to a table."""

    order: RecordOrder | None = None
    counted: TableColumn | None = None
    lengths: tuple[str, ...] = ()


class ListingView(QSplitter):
    """A `RecordListing`'s table, with a column's value counts beside it.

    Its owner puts `menu_button` in a toolbar, and gives `listing` its records and its query.
    """

    #: The user wants the search to be this filter.
    filter_asked = Signal(str)

    def __init__(self, name: str, jobs: Jobs, title: str) -> None:
        super().__init__(childrenCollapsible=False, handleWidth=1)
        self.table = LongTable(name)
        self.addWidget(self.table)
        self.listing = RecordListing(jobs, self.table.rows, title)
        self.counts = ValueCountsPane(self, self.listing)
        self.setSizes(_SHARES)
        self.counts.test_chosen.connect(self._narrow)
        tip = "Sort, count values, find duplicates, or show lengths"
        self.menu_button = button("Columns", self._open_menu, tip)
        header = self.table.horizontalHeader()
        header.setSortIndicatorShown(True)
        header.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        header.customContextMenuRequested.connect(self._open_header_menu)
        header.sectionClicked.connect(self._cycle_order)
        self.table.menu_opening.connect(self._extend_menu)
        self.listing.changed.connect(self._show_order)
        self._show_order()

    def add_pane(self, pane: QWidget) -> None:
        """Show a wide pane on the right, whenever it is not hidden."""
        self.addWidget(pane)
        self.setSizes(_SHARES)

    def state(self) -> dict[str, Any]:
        listing = self.listing
        return ListingState(listing.order, listing.counted, tuple(sorted(listing.lengths))).saved()

    def restore(self, saved: Mapping[str, Any]) -> None:
        """Take over whatever is valid in a `state`."""
        before = ListingState().restored(self.state())
        state = before.restored(saved)
        self.listing.set_lengths(frozenset(state.lengths))
        if state.order != before.order:
            self.listing.set_order(state.order)
        if state.counted != before.counted:
            self.listing.set_counted(state.counted)

    @property
    def has_no_duplicates(self) -> bool:
        """Whether that is why the table is empty."""
        found, matches = self.listing.sorting.answer, self.listing.matches
        has_records = self.listing.records.count if matches is None else len(matches)
        return bool(found and has_records and not len(found.numbers))

    def status_parts(self) -> Iterator[str]:
        """What a line of status should say of the order."""
        order, sorting = self.listing.order, self.listing.sorting
        if order is None:
            return
        title = order.column.title
        if error := sorting.scan.error:
            yield "sorting was stopped" if sorting.scan.stopped else f"not sorted: {error.cause}"
        elif sorting.answer is None:
            yield "looking for duplicates…" if order.duplicates_only else f"sorting by {title}…"
        elif order.duplicates_only:
            same = "are the same as another" if order.column.name is None else f"share a {title}"
            yield f"only the {self.table.rows.total:,} that {same}"
        else:
            yield f"sorted by {title}" + (", descending" if order.descending else "")

    def _show_order(self) -> None:
        order, columns = self.listing.order, self.listing.columns
        section = columns.index(order.column) if order and order.column in columns else -1
        falls = order and order.descending
        way = Qt.SortOrder.DescendingOrder if falls else Qt.SortOrder.AscendingOrder
        self.table.horizontalHeader().setSortIndicator(section, way)

    def _cycle_order(self, section: int) -> None:
        """Rising, falling, and then the records' own order."""
        column, order = self.listing.columns[section], self.listing.order
        if order is None or order.column != column:
            self.listing.set_order(RecordOrder(column))
        else:
            self.listing.set_order(None if order.descending else order._replace(descending=True))

    def _sort(self, order: RecordOrder | None) -> None:
        if order:
            self._reveal(order.column)
        self.listing.set_order(order)

    def _reveal(self, column: TableColumn) -> None:
        """For a menu, which can choose a column that is out of sight."""
        if column in self.listing.columns:
            self.table.scrollTo(self.table.rows.index(0, self.listing.columns.index(column)))

    def _narrow(self, test: str) -> None:
        search = self.listing.search
        if search and search.query.mode is SearchMode.FILTER and search.query.text != test:
            test = f"({search.query.text}) and {test}"
        self.filter_asked.emit(test)

    def _toggle_length(self, name: str) -> None:
        order = self.listing.order
        if order and order.column == TableColumn(name, is_length=True):
            self.listing.set_order(None)
        self.listing.set_lengths(self.listing.lengths ^ {name})
        self._reveal(TableColumn(name, is_length=True))

    def _open_menu(self) -> None:
        """Headers cannot be reached by keyboard, so this menu has every column."""
        menu = self._new_menu()
        duplicates = RecordOrder(_WHOLE_RECORDS, duplicates_only=True)
        self._add_order(menu, "Only duplicate records", duplicates)
        self._add_reset(menu)
        menu.addSeparator()
        for column in self.listing.columns:
            inner = menu.addMenu(literal(column.title))
            inner.aboutToShow.connect(functools.partial(self._fill_once, inner, column))
        menu.popup(self.menu_button.mapToGlobal(self.menu_button.rect().bottomLeft()))

    def _open_header_menu(self, position: QPoint) -> None:
        header = self.table.horizontalHeader()
        if (section := header.logicalIndexAt(position)) >= 0:
            menu = self._new_menu()
            self._add_actions(menu, self.listing.columns[section])
            self._add_reset(menu)
            menu.popup(header.mapToGlobal(position))

    def _extend_menu(self, menu: QMenu, position: QPoint) -> None:
        if (section := self.table.columnAt(position.x())) >= 0:
            column = self.listing.columns[section]
            self._add_actions(menu.addMenu(literal(f"Column {column.title}")), column)

    def _new_menu(self) -> QMenu:
        menu = QMenu(self)
        menu.aboutToHide.connect(menu.deleteLater)
        return menu

    def _fill_once(self, menu: QMenu, column: TableColumn) -> None:
        if menu.isEmpty():
            self._add_actions(menu, column)

    def _add_actions(self, menu: QMenu, column: TableColumn) -> None:
        self._add_order(menu, "Sort ascending", RecordOrder(column))
        self._add_order(menu, "Sort descending", RecordOrder(column, descending=True))
        self._add_order(menu, "Only duplicates", RecordOrder(column, duplicates_only=True))
        menu.addAction("Count values", functools.partial(self.listing.set_counted, column))
        if (name := column.name) is not None:
            toggle = functools.partial(self._toggle_length, name)
            add_switch(menu, "Show length", toggle, is_on=name in self.listing.lengths)

    def _add_order(self, menu: QMenu, text: str, order: RecordOrder) -> None:
        is_on = order == self.listing.order
        toggle = functools.partial(self._sort, None if is_on else order)
        add_switch(menu, text, toggle, is_on=is_on)

    def _add_reset(self, menu: QMenu) -> None:
        if self.listing.order:
            menu.addAction("Original order", functools.partial(self.listing.set_order, None))
