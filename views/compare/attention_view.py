"""A head in both runs and as their difference, beside the heads ranked by change."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QWidget

from runglass.backend.compare.attention import AttentionPair, HeadChanges
from runglass.backend.data.shading import CURVES
from runglass.models.compare.model import LAYOUTS, ComparisonSelection, RunComparisonModel
from runglass.models.compare.pictures import difference_picture, side_picture
from runglass.models.compare.tables import MOVED, ranking_columns
from runglass.models.runs.sets import shown_sets
from runglass.views.common.controls import (
    LineLabel,
    check,
    check_quietly,
    choice,
    set_options,
    set_quietly,
    show_quietly,
)
from runglass.views.common.heatmap import Heatmap
from runglass.views.common.layouts import captioned, column, split, toolbar
from runglass.views.common.plot import ARROWS
from runglass.views.common.table import Table
from runglass.views.runs.block_box import BlockBox


class ComparedAttentionView(QWidget):
    """The Attention tab of a comparison. The arrow keys move through layers and heads."""

    def __init__(self, model: RunComparisonModel) -> None:
        super().__init__()
        self._model = model
        names = ("Attention in A", "Attention in B", "Attention difference")
        self.heatmaps = [Heatmap(name, curve=model.selection.curve, arrows=False) for name in names]
        first, second, difference = self.heatmaps
        first.link_zoom(second)
        first.link_zoom(difference)
        for heatmap in self.heatmaps:
            heatmap.cell_chosen.connect(self._mark)
        self.ranking = Table("Heads by change")
        self.ranking.sort_by(MOVED, descending=True)
        self.ranking.chosen.connect(self._choose_item)
        self.compared = LineLabel(role="muted")
        self.compared.setContentsMargins(10, 0, 10, 6)
        self._above = split((first, 1), (second, 1))
        self._below = split((difference, 4), (self.ranking, 3))
        body = split((self._above, 1), (self._below, 1), vertical=True)
        column(self._make_toolbar(), self.compared, body, grow=body, into=self)
        model.findings_changed.connect(self._show_findings)
        model.ranking_changed.connect(self._show_ranking)
        model.selection_changed.connect(self._follow_selection)
        self._show_findings()
        self._show_ranking()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if step := ARROWS.get(Qt.Key(event.key())):
            now = self._model.selection
            self._model.select(layer=now.layer + step[1], head=now.head + step[0])
        else:
            super().keyPressEvent(event)

    def _make_toolbar(self) -> QWidget:
        select = self._model.select
        self._layer = BlockBox(lambda layer: select(layer=layer))
        self._head = BlockBox(lambda head: select(head=head), "Head")
        self._set = choice("Set of attention", (), self._choose_set)
        self._curve = choice("Colour scale", CURVES, lambda curve: select(curve=curve))
        self._layout = choice("Heatmaps to show", LAYOUTS, lambda layout: select(layout=layout))
        tip = "Leave the first token out of the colour scale"
        self._skip = check("Skip first", lambda skip: select(skip_first=skip), tip=tip)
        tip = "Go on past the last position that is compared"
        self._whole = check("Whole texts", lambda whole: select(whole=whole), tip=tip)
        tip = "Compare attention where the tokens differ too, as for a minimal pair"
        self._by_position = check("By position", lambda on: select(by_position=on), tip=tip)
        captions = {"Layer": self._layer, "Head": self._head, "Scale": self._curve}
        captions["Show"] = self._layout
        controls = [captioned(*item) for item in captions.items()]
        self._toolbar = toolbar(self._set, *controls, self._skip, self._whole, self._by_position)
        return self._toolbar

    def _show_controls(self, now: ComparisonSelection) -> None:
        set_quietly(self._layer, now.layer)
        set_quietly(self._head, now.head)
        show_quietly(self._curve, now.curve)
        show_quietly(self._layout, now.layout)
        check_quietly(self._skip, now.skip_first)
        check_quietly(self._whole, now.whole)
        check_quietly(self._by_position, now.by_position)
        self._above.setHidden(now.layout == "difference")
        self._below.setHidden(now.layout == "A and B")

    def _show_findings(self) -> None:
        findings, pair = self._model.findings, self._model.pair
        self.compared.setText(pair.note if pair else "")
        self._toolbar.setEnabled(pair is not None)
        if pair is None:
            for heatmap in self.heatmaps:
                heatmap.clear(str(findings.attention) if findings else "Reading the runs…")
            return
        self._layer.set_numbers(pair.blocks[0])
        self._head.set_numbers(pair.head_numbers)
        titles = self._set_titles()
        set_options(self._set, titles.values(), titles.get(pair.name, ""))
        self._set.setVisible(len(titles) > 1)
        self._show_head(pair)

    def _show_ranking(self) -> None:
        ranking, pair = self._model.ranking, self._model.pair
        is_ready = isinstance(ranking, HeadChanges)
        self.ranking.empty_text = "" if is_ready else str(ranking or "Ranking the heads…")
        self.ranking.set_columns(
            ranking_columns(ranking, pair.blocks[0], pair.head_numbers)
            if isinstance(ranking, HeadChanges) and pair
            else []
        )
        self.ranking.viewport().update()

    def _follow_selection(self, before: ComparisonSelection) -> None:
        now, pair = self._model.selection, self._model.pair
        if pair and before.replace(position=now.position) != now:
            self._show_head(pair)

    def _show_head(self, pair: AttentionPair) -> None:
        assert self._model.findings
        now, findings = self._model.selection, self._model.findings
        self._show_controls(now)
        self.ranking.select_item(now.layer * pair.heads + now.head)
        first, second, difference = self.heatmaps
        for heatmap in self.heatmaps:
            heatmap.set_curve(now.curve)
        first.load(lambda _: side_picture(pair, findings, 0, now))
        second.load(lambda _: side_picture(pair, findings, 1, now))
        difference.load(lambda _: difference_picture(pair, findings, now))

    def _set_titles(self) -> dict[str, str]:
        source = self._model.source
        sets = shown_sets(source.runs[0].contents)
        return {name: sets[name].title for name in source.shared_sets if name in sets}

    def _choose_set(self, title: str) -> None:
        names = {title: name for name, title in self._set_titles().items()}
        self._model.select(attention_set=names.get(title, ""))

    def _choose_item(self, item: int) -> None:
        if pair := self._model.pair:
            self._model.select(layer=item // pair.heads, head=item % pair.heads)

    def _mark(self, query: int, key: int) -> None:
        for heatmap in self.heatmaps:
            heatmap.mark(query, key)
        pair, findings = self._model.pair, self._model.findings
        if pair and findings and pair.queries.alignment is findings.alignment:
            self._model.select(position=query)
