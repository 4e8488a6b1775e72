"""The tabs that a run gains with an explanation. Each fills in as its figures come."""

from collections.abc import Callable
from functools import partial

from PySide6.QtGui import QPalette

from runglass.backend.runs.explanation import Explanation
from runglass.models.explain.asking import HeadTrials, model_name_of
from runglass.models.explain.figures import (
    effect_picture,
    head_picture,
    lens_drawing,
    lens_picture,
    metric_words,
    prompt_columns,
    question,
    ranked_parts,
    residual_picture,
)
from runglass.models.reader import Reader
from runglass.models.runs.effects import EFFECTS, effect_unit
from runglass.models.runs.measures import title_of
from runglass.models.runs.model import RunModel
from runglass.models.runs.pictures import PICTURE_FIELDS
from runglass.models.runs.selection import RunSelection
from runglass.views.common.chart import Chart
from runglass.views.common.controls import (
    LineLabel,
    button,
    choice,
    label,
    search_box,
    show_quietly,
)
from runglass.views.common.heatmap import Heatmap
from runglass.views.common.host import host_of
from runglass.views.common.layouts import column, row, split
from runglass.views.common.table import Table
from runglass.views.explain.heatmaps import EffectHeatmap, WordedHeatmap
from runglass.views.explain.ranking import RankedBars
from runglass.views.explain.salience import SalienceText
from runglass.views.explain.trial import TrialPanel
from runglass.views.runs.view import RunView

_RANKINGS = {f"Rank by {title_of(effect).lower()}": effect for effect in EFFECTS}
_RANKING_NAMES = {effect: name for name, effect in _RANKINGS.items()}


class _ExplanationView(RunView):
    """A view of a run's explanation."""

    @property
    def explanation(self) -> Explanation:
        """An empty one while the file is damaged or gone."""
        return self.model.contents.explanation or Explanation(complete=True)


class WhyView(_ExplanationView):
    """The question, what each head does for the answer, where it looks, and Try it."""

    def __init__(
        self, model: RunModel, trials: HeadTrials, show_attention: Callable[[], object]
    ) -> None:
        super().__init__(model)
        self.question, self.summary = LineLabel(role="title"), LineLabel(role="muted")
        self.salience = SalienceText()
        self.heatmaps = {effect: EffectHeatmap(model, effect) for effect in EFFECTS}
        self.ranking = RankedBars(model)
        self.attention = Heatmap("The head's attention", curve="sqrt", arrows=False)
        self.trial = TrialPanel(model, trials)
        self._ranker = Reader(self)
        self._ranked_by = choice("Rank by", _RANKINGS, self._rank_by)
        self.ranking.opened.connect(show_attention)
        self.attention.menu_opening.connect(
            lambda menu, _: menu.addAction("Show in the Attention tab", show_attention)
        )
        self._lay_out()

    def follow(self, before: RunSelection | None) -> None:
        contents, selection, names = self.model.contents, self.model.selection, self.model.names
        if before is None:
            self._show_explanation()
        if before is None or selection.effect != before.effect:
            self._show_ranking(selection.effect)
        if before is None or selection.differs(before, *PICTURE_FIELDS):
            self.attention.load(partial(head_picture, contents, selection, names))
            self.attention.mark(contents.prompt_length - 1, None)  # the row that gives the answer
        for heatmap in self.heatmaps.values():
            heatmap.mark(*names.in_model(selection.place))
        self.model.finish_opening()

    def _lay_out(self) -> None:
        header = row(self.question, self._ranked_by, grow=self.question)
        header.setContentsMargins(10, 8, 10, 0)
        self.summary.setContentsMargins(10, 0, 10, 4)
        effects = split(*((heatmap, 1) for heatmap in self.heatmaps.values()))
        details = split((self.ranking, 29), (self.attention, 39), (self.trial, 32))
        body = split((effects, 1), (details, 1), vertical=True)
        column(header, self.summary, self.salience, body, grow=body, into=self)
        self.setAutoFillBackground(True)
        self.setBackgroundRole(QPalette.ColorRole.Base)

    def _show_explanation(self) -> None:
        explanation, contents = self.explanation, self.model.contents
        self.question.setText(question(explanation))
        words = metric_words(explanation), model_name_of(contents).rpartition("/")[2]
        self.summary.setText("  ·  ".join(filter(None, words)))
        self.salience.setVisible(not explanation.prompts or explanation.salience is not None)
        self.salience.show_explanation(explanation)
        for effect, heatmap in self.heatmaps.items():
            unit = effect_unit(contents, effect)
            heatmap.load(partial(effect_picture, explanation, effect, unit))

    def _show_ranking(self, effect: str) -> None:
        explanation, unit = self.explanation, effect_unit(self.model.contents, effect)
        note = "mean ± standard error" if explanation.prompts else ""
        show_quietly(self._ranked_by, _RANKING_NAMES[effect])
        self._ranker.request(
            lambda _: ranked_parts(explanation, effect),
            lambda parts: self.ranking.show_parts(parts, title_of(effect), unit, note),
            lambda error: self.ranking.clear(str(error)),
        )

    def _rank_by(self, name: str) -> None:
        self.model.select(effect=_RANKINGS[name], order=_RANKINGS[name])


class LensView(_ExplanationView):
    """The top token by layer and position, above the metric and the answer's rank by layer."""

    def __init__(self, model: RunModel) -> None:
        super().__init__(model)
        self.heatmap = WordedHeatmap("Lens")
        self.metric_chart, self.rank_chart = Chart("Metric by layer"), Chart("Rank by layer")
        charts = split((self.metric_chart, 1), (self.rank_chart, 1))
        column(split((self.heatmap, 2), (charts, 1), vertical=True), into=self)

    def follow(self, before: RunSelection | None) -> None:
        if before is None:
            explanation = self.explanation
            self.heatmap.setVisible(not explanation.prompts)  # a set has no positions
            self.heatmap.load(lambda _: lens_picture(explanation))
            self.metric_chart.load(lambda _: lens_drawing(explanation, "lens"))
            self.rank_chart.load(lambda _: lens_drawing(explanation, "lens_rank"))


class ResidualView(_ExplanationView):
    """Patching of the residual stream, by layer and position."""

    def __init__(self, model: RunModel) -> None:
        super().__init__(model)
        self.heatmap = WordedHeatmap("Residual patching")
        column(self.heatmap, into=self)

    def follow(self, before: RunSelection | None) -> None:
        if before is None:
            explanation = self.explanation
            self.heatmap.load(lambda _: residual_picture(explanation))


class PromptsView(_ExplanationView):
    """The prompts of a set. Each opens as an explanation of its own."""

    def __init__(self, model: RunModel) -> None:
        super().__init__(model)
        self.table = Table("Prompts", "No prompt matches.")
        self._lister = Reader(self)
        search = search_box("Filter the prompts", self.table.set_filter)
        hint = label("Double-click a prompt to open its own explanation.", "muted")
        bar = row(search, hint, button("Open", self._open_selected), grow=hint)
        bar.setContentsMargins(10, 6, 10, 6)
        column(bar, self.table, grow=self.table, into=self)
        self.table.opened.connect(self._open)

    def follow(self, before: RunSelection | None) -> None:
        if before is None:
            explanation = self.explanation
            self._lister.request(lambda _: prompt_columns(explanation), self.table.set_columns)

    def _open_selected(self) -> None:
        for item in self.table.selected_items():
            self._open(item)

    def _open(self, item: int) -> None:
        for prompt in self.explanation.prompts[item : item + 1]:
            host_of(self).open(self.model.run.location / prompt.path, kind="run")
