"""The Overview: the verdict, each chain's progress, a first trace plot and the settings."""

from dataclasses import replace

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QPainter, QShowEvent
from PySide6.QtWidgets import (
    QFrame,
    QHeaderView,
    QScrollArea,
    QSizePolicy,
    QStyledItemDelegate,
    QStyleOptionViewItem,
)

from runglass.backend.core.progress import Progress
from runglass.backend.traces.columns import chain_columns
from runglass.backend.traces.layout import TraceLayout
from runglass.backend.traces.plotted import PlottedDraws
from runglass.backend.traces.verdict import CheckFinding, findings, headline
from runglass.models.items import Index
from runglass.models.reader import Reader
from runglass.models.traces.model import TraceModel, TraceStatus
from runglass.views.common.controls import label
from runglass.views.common.layouts import column, split
from runglass.views.common.table import Table
from runglass.views.common.theme import appearance
from runglass.views.common.value_tree import ValueTree
from runglass.views.traces.base import TracePlot, TraceView
from runglass.views.traces.summary import summary_status
from runglass.views.traces.verdict import VerdictPanel

_LEAST_PLOT_HEIGHT = 170
_WARMUP, _SAMPLING = 1, 2
_MOST_ROWS = 8


class TraceOverview(TraceView):
    """The view that a trace opens with."""

    def __init__(self, model: TraceModel) -> None:
        super().__init__(model)
        self._layout: TraceLayout | None = None
        self._judge = Reader(self)
        self.verdict = VerdictPanel()
        self.chains = ChainTable()
        self.trace = TracePlot()
        self.settings = ValueTree("Sampler settings")
        self.settings.setMinimumHeight(60)
        self.settings.header().setDefaultSectionSize(60)
        heading = label("Sampler settings", "section")
        heading.setContentsMargins(12, 8, 0, 2)
        below = split((self.trace, 9), (column(heading, self.settings, grow=self.settings), 4))
        # The verdict and the chains get all that they need, and the plot gets the rest.
        below.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Ignored)
        below.setContentsMargins(0, 8, 0, 0)
        below.setMinimumHeight(_LEAST_PLOT_HEIGHT)
        holder = column(below)  # a scroll area overlooks the least height of an ignored size
        content = column(self.verdict, self.chains, holder, grow=holder)
        area = QScrollArea(widgetResizable=True)
        area.setFrameShape(QFrame.Shape.NoFrame)
        area.setAccessibleName("Overview")
        area.setWidget(content)
        column(area, into=self)
        model.summariser.changed.connect(self._judge_anew)
        model.failed.connect(self._fail)

    def load(self, plotted: PlottedDraws) -> None:
        layout = plotted.snapshot.layout
        if layout is not self._layout:
            self._layout = layout
            self.settings.set_value(layout.settings or {"(none stored)": ""})
        if status := self.model.status:
            self.chains.show_status(status)
            is_followed = bool(self.model.selection.current.follow)
            self.verdict.pace.show_pace(status.pace, is_followed=is_followed)
        self.trace.show_element(replace(plotted, chain=None), self.model.element)
        self._judge_anew()

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._judge_anew()

    def _judge_anew(self) -> None:
        status, summary = self.model.status, self.model.summariser.latest
        self.verdict.basis.setText(summary_status(self.model.summariser))
        if not (status and summary and self.isVisible()):
            return

        def judge(progress: Progress) -> tuple[str, list[CheckFinding]]:
            found = findings(status.snapshot, status.health, summary.table)
            return headline(status.snapshot, found), found

        self._judge.request(judge, lambda judged: self.verdict.show_verdict(*judged))

    def _fail(self) -> None:
        if self.model.snapshot is None:
            self.verdict.show_verdict("The trace cannot be read", ())
            self.trace.clear("See Problems for the cause.")


class ChainTable(Table):
    """The table of chains, with a bar for each one's progress."""

    def __init__(self) -> None:
        super().__init__("Chains")
        #: By column, the draws at which its bar is full.
        self.planned = {_WARMUP: 0, _SAMPLING: 0}
        self.setAlternatingRowColors(False)
        self.horizontalHeader().setStretchLastSection(False)
        bars = _ChainBarDelegate(self)
        for place in self.planned:
            self.setItemDelegateForColumn(place, bars)
        self.rows.modelReset.connect(self._stretch_bars)

    def show_status(self, status: TraceStatus) -> None:
        snapshot = status.snapshot
        self.planned[_WARMUP] = snapshot.warmup_planned if snapshot.has_warmup else 0
        self.planned[_SAMPLING] = snapshot.layout.complete_length
        self.set_columns(chain_columns(snapshot, status.health))
        rows = min(snapshot.chains, _MOST_ROWS) + 1
        self.setFixedHeight(rows * self.verticalHeader().defaultSectionSize() + 6)

    def _stretch_bars(self) -> None:
        for place in self.planned if self.rows.columns else ():
            self.horizontalHeader().setSectionResizeMode(place, QHeaderView.ResizeMode.Stretch)


class _ChainBarDelegate(QStyledItemDelegate):
    """Paints a chain's progress in front of its count of draws."""

    def __init__(self, table: ChainTable) -> None:
        super().__init__(table)
        self._table = table

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        super().paint(painter, option, index)
        rows, planned = self._table.rows, self._table.planned[index.column()]
        words = option.fontMetrics.horizontalAdvance(f"{planned:,} / {planned:,}")
        bar = QRectF(option.rect).adjusted(14, 0, -words - 12, 0)
        if not planned or bar.width() < 12:
            return
        chain = rows.item_at(index.row())
        share = min(1, rows.columns[index.column()].value(chain) / planned)
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        for color, width in (("border", bar.width()), (chain, bar.width() * share)):
            painter.setBrush(appearance().theme.color(color))
            painter.drawRoundedRect(QRectF(bar.left(), bar.center().y() - 3, width, 6), 3, 3)
        painter.restore()
