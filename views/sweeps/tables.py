"""The table of runs and the list of metrics, in both of which a box shows or hides a row."""

import functools
from collections.abc import Callable

from PySide6.QtCore import QPoint, QRectF, Qt, Signal
from PySide6.QtGui import QKeyEvent, QMouseEvent, QPainter, QPen
from PySide6.QtWidgets import QMenu, QStyle, QStyleOptionViewItem

from runglass.models.items import Index
from runglass.models.sweeps.model import SweepModel, SweepState
from runglass.views.common.controls import add_switch
from runglass.views.common.delegates import CellDelegate
from runglass.views.common.table import Table
from runglass.views.common.theme import appearance

_BOX, _BOX_ROOM = 11, 22

#: For an item: the colour of its box, and whether that is filled.
BoxLook = Callable[[int], tuple[int | str, bool]]


class SwitchTable(Table):
    """A table whose rows each start with a box, which a click or the space bar toggles."""

    #: Carries the item.
    toggled = Signal(int)

    def __init__(self, name: str, empty_text: str, look: BoxLook) -> None:
        super().__init__(name, empty_text)
        self.setItemDelegateForColumn(0, _BoxDelegate(self, look))

    def fit_columns(self, *, only_wider: bool = False) -> None:
        super().fit_columns()
        self.setColumnWidth(0, self.columnWidth(0) + _BOX_ROOM)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if not self._toggle_at(event):
            super().mousePressEvent(event)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if not self._toggle_at(event):
            super().mouseDoubleClickEvent(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Space and self.currentIndex().isValid():
            self.toggled.emit(self.rows.item_at(self.currentIndex().row()))
        else:
            super().keyPressEvent(event)

    def _toggle_at(self, event: QMouseEvent) -> bool:
        point = event.position().toPoint()
        index = self.indexAt(point)
        is_on_box = index.column() == 0 and point.x() - self.visualRect(index).left() < _BOX_ROOM
        if is_on_box and event.button() == Qt.MouseButton.LeftButton:
            self.toggled.emit(self.rows.item_at(index.row()))
            return True
        return False


class _BoxDelegate(CellDelegate):
    def __init__(self, table: SwitchTable, look: BoxLook) -> None:
        super().__init__(table, table.rows)
        self._rows, self._look = table.rows, look

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        theme, area = appearance().theme, option.rect
        if QStyle.StateFlag.State_Selected in option.state:
            painter.fillRect(area, theme.selection)
        color, is_on = self._look(self._rows.item_at(index.row()))
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(QPen(theme.color(color), 1.5))
        painter.setBrush(theme.color(color) if is_on else Qt.BrushStyle.NoBrush)
        box = QRectF(area.left() + 9, area.center().y() + 1 - _BOX / 2, _BOX, _BOX)
        painter.drawRoundedRect(box, 2, 2)
        painter.restore()
        beside = QStyleOptionViewItem(option)
        beside.rect = area.adjusted(_BOX_ROOM, 0, 0, 0)
        super().paint(painter, beside, index)


class RunTable(SwitchTable):
    """The runs, best first. A run's box has the colour of its lines."""

    def __init__(self, model: SweepModel) -> None:
        super().__init__("Training runs", "", self._look_of)
        self._sweep = model
        self._hidden: set[str] = set()
        self.toggled.connect(lambda item: model.toggle_run(self._name_of(item)))
        self.chosen.connect(lambda item: model.selection.select(run=self._name_of(item)))
        self.opened.connect(lambda item: self._show_only([self._name_of(item)]))
        self.menu_opening.connect(self._add_actions)
        self.horizontalHeader().sortIndicatorChanged.connect(self._remember_order)
        self.horizontalHeader().setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.horizontalHeader().customContextMenuRequested.connect(self._open_column_menu)
        self._is_ordering = False
        self.rows.modelReset.connect(self._hide_columns)
        self.rows.modelReset.connect(self._select_run)
        self.rows.layoutChanged.connect(self._select_run)
        model.table_changed.connect(self._show_table)
        model.selection.changed.connect(self._follow_selection)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self._sweep.selection.select(run="")
        elif event.key() == Qt.Key.Key_0:
            event.ignore()  # the window resets the plots' zoom
        else:
            super().keyPressEvent(event)

    def _name_of(self, item: int) -> str:
        return str(self.rows.columns[0].values[item])

    def _look_of(self, item: int) -> tuple[int | str, bool]:
        name, sweep = self._name_of(item), self._sweep
        color = sweep.groups[name][1] if name in sweep.groups else sweep.colors[name]
        return color, name not in self._hidden

    def _show_table(self) -> None:
        table = self._sweep.table
        fault = table.filter_fault and f"{table.filter_fault[0].upper()}{table.filter_fault[1:]}."
        self.empty_text = fault or ("No run matches the filter." if table.total else "")
        self.set_columns(table.columns)
        self._order()

    def _follow_selection(self, before: SweepState) -> None:
        state = self._sweep.selection.current
        self._hidden = set(state.hidden_runs)
        if state.differs(before, "sort_by", "descending"):
            self._order()
        if state.hidden_columns != before.hidden_columns:
            self._hide_columns()
        if state.run != before.run:
            self._select_run()
        self.viewport().update()

    def _hide_columns(self) -> None:
        hidden = self._sweep.selection.current.hidden_columns
        for place, column in enumerate(self.rows.columns[1:], 1):
            self.setColumnHidden(place, column.title in hidden)

    def _open_column_menu(self, position: QPoint) -> None:
        menu = QMenu(self)
        menu.aboutToHide.connect(menu.deleteLater)
        self._offer_columns(menu)
        menu.popup(self.horizontalHeader().mapToGlobal(position))

    def _offer_columns(self, menu: QMenu) -> None:
        for place, column in enumerate(self.rows.columns[1:], 1):
            toggle = functools.partial(self._sweep.toggle_column, column.title)
            add_switch(menu, column.title, toggle, is_on=not self.isColumnHidden(place))

    def _select_run(self) -> None:
        """By its name, since its item changes with the filter."""
        names = self.rows.columns[0].values if self.rows.columns else ()
        if (name := self._sweep.selection.current.run) in names:
            self.select_item(list(names).index(name))
        else:
            self.clear_selection()

    def _order(self) -> None:
        """By the column's title, since columns come and go with the metrics."""
        table, state = self._sweep.table, self._sweep.selection.current
        titles = [column.title for column in table.columns]
        column, descending = table.ranking
        if state.sort_by in titles:
            column, descending = titles.index(state.sort_by), state.descending
        self._is_ordering = True
        self.sort_by(column, descending=descending)
        self._is_ordering = False

    def _remember_order(self, column: int, order: Qt.SortOrder) -> None:
        if not self._is_ordering:
            title = self.rows.columns[column].title if 0 <= column < len(self.rows.columns) else ""
            descending = order == Qt.SortOrder.DescendingOrder
            self._sweep.selection.select(sort_by=title, descending=descending)

    def _show_only(self, names: list[str]) -> None:
        others = tuple(sorted(self._sweep.colors.keys() - names))
        self._sweep.selection.select(hidden_runs=others)

    def _add_actions(self, menu: QMenu, _: QPoint) -> None:
        self._offer_columns(menu.addMenu("Columns"))
        menu.addSeparator()
        if names := [self._name_of(item) for item in self.selected_items()]:
            menu.addAction("Show or hide this run", lambda: self._sweep.toggle_run(names[0]))
            menu.addAction("Show only this run", lambda: self._show_only(names))
        menu.addAction("Show all runs", lambda: self._sweep.selection.select(hidden_runs=()))
