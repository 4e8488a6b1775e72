"""The grid of all heads, with the choice of its order."""

from PySide6.QtGui import QPalette

from runglass.models.runs.measures import HeadMeasures, title_of
from runglass.models.runs.model import RunModel
from runglass.models.runs.selection import MEASURES, RunSelection
from runglass.views.common.controls import choice, label, offer, show_quietly
from runglass.views.common.layouts import column, row
from runglass.views.runs.grid import HeadGrid
from runglass.views.runs.view import RunView

_ORDERS = {"By layer": "", **{f"By {title_of(name).lower()}": name for name in MEASURES}}
_ORDER_NAMES = {order: name for name, order in _ORDERS.items()}


class HeadGridPanel(RunView):
    """The grid of all heads, under its title and the choice of its order."""

    def __init__(self, model: RunModel, measures: HeadMeasures) -> None:
        super().__init__(model)
        self._measures = measures
        self.grid = HeadGrid(model)
        self.note = label(role="muted", wrap=True)
        self.note.setContentsMargins(10, 0, 6, 2)
        self.note.hide()
        self._order = choice("Order of the heads", (), lambda n: model.order_by(_ORDERS[n]))
        title = label("All heads", "strong")
        header = row(title, self._order, grow=title)
        header.setContentsMargins(10, 4, 6, 2)
        column(header, self.note, self.grid, grow=self.grid, into=self)
        self.setAutoFillBackground(True)
        self.setBackgroundRole(QPalette.ColorRole.Base)
        measures.changed.connect(self._rank)

    def follow(self, before: RunSelection | None) -> None:
        selection = self.model.selection
        self.grid.set_color_map(selection.colors or None)
        if before is None:
            offer(self._order, [_ORDER_NAMES[name] for name in ("", *self._measures.offered)])
        if before is None or selection.differs(before, "order", "step", "cell", "reference"):
            show_quietly(self._order, _ORDER_NAMES[self._applying_order()])
            self._measures.retry()
            self._rank()

    def _applying_order(self) -> str:
        """The chosen order, unless it is by a measure that this set does not have."""
        order = self.model.selection.order
        return order if order in self._measures.offered else ""

    def _rank(self) -> None:
        if not self.isVisible():
            self.mark_stale()
            return
        order, measures = self._applying_order(), self._measures
        table = measures.table(order)
        # The former order stays while the next is computed, or each step would shuffle twice.
        if table is not None or not measures.is_running(order):
            self.grid.rank_by(table)
        if not order or (table is not None and order not in ("similarity", "link")):
            self.note.hide()
        elif not (measures.is_running(order) and self.grid.is_ranked):
            self.note.setText(
                measures.why_missing(order) if table is None else measures.describe(order)
            )
            self.note.show()
