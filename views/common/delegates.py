"""Painting the cells of tables and trees."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QPainter, QPalette
from PySide6.QtWidgets import QAbstractItemView, QStyle, QStyledItemDelegate, QStyleOptionViewItem

from runglass.models.columns import ColumnsModel
from runglass.models.items import ALERT_ROLE, LEFT, Index
from runglass.models.long_rows import LongModel
from runglass.views.common.theme import appearance

_PADDING = 6
_SELECTED = QStyle.StateFlag.State_Selected


class CellDelegate(QStyledItemDelegate):
    """Plain text, asked for once. Qt's own delegate asks Python for seven roles of each cell."""

    def __init__(self, view: QAbstractItemView, model: ColumnsModel | LongModel) -> None:
        super().__init__(view)
        self._view, self._model = view, model

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        text, alignment, alerts = self._model.cell(index.row(), index.column())
        theme, area = appearance().theme, option.rect
        if _SELECTED in option.state:
            painter.fillRect(area, theme.selection)
        area = area.adjusted(_PADDING, 0, -_PADDING, 0)
        # A number that lost its middle would read as another number.
        where = self._view.textElideMode() if alignment == LEFT else Qt.TextElideMode.ElideRight
        painter.setPen(theme.bad if alerts else theme.text)
        painter.drawText(area, alignment, option.fontMetrics.elidedText(text, where, area.width()))


class AlertDelegate(QStyledItemDelegate):
    """For trees: a cell with `ALERT_ROLE` is red."""

    def initStyleOption(self, option: QStyleOptionViewItem, index: Index) -> None:
        super().initStyleOption(option, index)
        if index.data(ALERT_ROLE):
            palette = option.palette
            for role in (QPalette.ColorRole.Text, QPalette.ColorRole.HighlightedText):
                palette.setColor(role, appearance().theme.color("bad"))
            option.palette = palette
