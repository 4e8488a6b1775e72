"""The page of a comparison, and its inspector."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from PySide6.QtWidgets import QHeaderView, QWidget

from runglass.backend.compare.attention import HeadChanges
from runglass.backend.compare.source import RunComparison
from runglass.backend.core.errors import RunglassError
from runglass.backend.runs.contents import Contents
from runglass.models.compare.model import RunComparisonModel
from runglass.models.compare.pictures import SIDES, ranking_picture
from runglass.models.compare.tables import metadata_columns
from runglass.models.items import one_line
from runglass.models.runs.field_titles import field_title
from runglass.models.source_names import names_apart
from runglass.views.common.dialogs import ask_open_path
from runglass.views.common.heatmap import Heatmap
from runglass.views.common.host import Host
from runglass.views.common.inspector import Fact
from runglass.views.common.page import Page
from runglass.views.common.table import Table
from runglass.views.compare.attention_view import ComparedAttentionView
from runglass.views.compare.text_view import ComparedTextView


class ComparisonPage(Page):
    """Two runs' texts, attention and metadata, side by side."""

    source: RunComparison

    def __init__(self, source: RunComparison, host: Host) -> None:
        super().__init__(source, host)
        self.model = RunComparisonModel(self, source, host.jobs)
        self.overview = Heatmap("Change by head")
        self.overview.setFixedHeight(220)
        self.overview.cell_chosen.connect(self._choose_head)
        titles = (side.name for side in names_apart(source.runs))
        self.inspector.show_facts("Runs", zip(SIDES, titles, strict=True))
        for section in ("Assumed", "Differences", "token"):  # sets their order
            self.inspector.show_facts(section, [])
        self.inspector.show_widget("Change by head", self.overview, visible=False)
        self.model.findings_changed.connect(self._show_findings)
        self.model.ranking_changed.connect(self._show_ranking)
        self.model.selection_changed.connect(self._show_selection)
        self.model.failed.connect(self._show_error)
        self.add_view("Text", lambda: ComparedTextView(self.model))
        self.add_view("Attention", lambda: ComparedAttentionView(self.model))
        self.add_view("Metadata", self._make_metadata)

    def commands(self) -> Mapping[str, Callable[[], object]]:
        lacks_tokens = any(_lacks_tokens(run.contents) for run in self.source.runs)
        return {"run.tokenizer": self._choose_tokenizer} if lacks_tokens else {}

    def selection(self) -> dict[str, Any]:
        return self.model.selection.saved()

    def select(self, selection: Mapping[str, Any]) -> None:
        self.model.restore(selection)

    def _make_metadata(self) -> QWidget:
        table = Table("Metadata of both runs", "Neither run has metadata.")

        def share_width() -> None:
            table.horizontalHeader().setStretchLastSection(False)
            for column in range(2, table.rows.columnCount()):
                table.horizontalHeader().setSectionResizeMode(
                    column, QHeaderView.ResizeMode.Stretch
                )

        def fill() -> None:
            if self.model.findings:
                table.set_columns(metadata_columns(self.model.findings.metadata))

        table.rows.modelReset.connect(share_width)
        self.model.findings_changed.connect(fill)
        fill()
        return table

    def _show_findings(self) -> None:
        findings = self.model.findings
        assert findings
        differences = [
            (field_title(field.name), f"{_brief(field.first)}  →  {_brief(field.second)}")
            for field in findings.metadata
            if field.matters
        ]
        self.inspector.show_facts(
            "Differences", differences or [("", "The settings are the same.")]
        )
        self.inspector.show_facts("Assumed", [("", caveat) for caveat in findings.caveats])
        if self.commands():
            unknown = "A run did not store its prompt's tokens, so they are labelled by position."
            self.notice.say(unknown, action=("Choose a tokenizer…", self._choose_tokenizer))
        else:
            self.notice.say("")
        self._show_selection()

    def _show_ranking(self) -> None:
        ranking = self.model.ranking
        if isinstance(ranking, HeadChanges) and (pair := self.model.pair):
            self.overview.load(
                lambda _: ranking_picture(ranking, pair.blocks[0], pair.head_numbers)
            )
        if ranking is not None:
            self.inspector.set_section_visible("Change by head", isinstance(ranking, HeadChanges))

    def _show_selection(self) -> None:
        now = self.model.selection
        self.overview.mark(now.layer, now.head)
        self.inspector.show_facts("token", self._token_facts(), f"Position {now.position:,}")

    def _token_facts(self) -> Iterator[Fact]:
        position = self.model.selection.position
        for side, run in zip(SIDES, self.source.runs, strict=True):
            contents = run.contents
            if position >= len(contents.tokens):
                continue
            yield side, contents.labels[position]
            if position >= contents.prompt_length:
                yield "Log-probability", contents.tokens[position].logprob
                yield "Entropy", contents.tokens[position].entropy

    def _choose_head(self, layer: int, head: int) -> None:
        self.model.select(layer=layer, head=head)
        self.show_view("Attention")

    def _choose_tokenizer(self) -> None:
        if path := ask_open_path(self, "The model's tokenizer.json", "Tokenizer (*.json)"):
            self.model.use_tokenizer(path, self._show_error)

    def _show_error(self, error: RunglassError) -> None:
        action = ("Choose a tokenizer…", self._choose_tokenizer) if self.commands() else None
        self.notice.say(str(error), "bad", action)


def _lacks_tokens(contents: Contents) -> bool:
    """A run of a picture has none to lack."""
    is_picture = contents.attention and contents.attention.query_axis.grid
    return contents.prompt_tokens is None and not is_picture


def _brief(value: str | None) -> str:
    """A prompt can fill pages. The Metadata view has more of it."""
    return one_line(value or "–", 60)
