"""Filling the inspector: the selected head and token, the run, and what was assumed."""

import math
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import partial
from itertools import islice

from PySide6.QtCore import QObject, Qt, QTimer
from PySide6.QtWidgets import QMenu, QVBoxLayout, QWidget

from runglass.backend.core.units import format_number
from runglass.backend.runs.attention import Attention
from runglass.backend.runs.contents import Contents
from runglass.backend.runs.documents import as_number, as_time
from runglass.models.runs.field_titles import field_title
from runglass.models.runs.head_names import HeadNames
from runglass.models.runs.measures import HeadMeasures, title_of
from runglass.models.runs.model import RunModel
from runglass.models.runs.sets import OWN_AXIS
from runglass.models.runs.tints import TOKEN_FIELDS
from runglass.views.common.controls import link
from runglass.views.common.inspector import Fact
from runglass.views.common.page import Page
from runglass.views.runs.alternatives import AlternativeBars
from runglass.views.runs.attended import AttendedList
from runglass.views.runs.menus import add_token_actions

# The picture comes first: the inspector waits until a held key rests.
_DELAY_MS = 40
# Up to this many cells a step, scoring takes a moment, and is done without being asked for.
_SCORED_UNASKED = 20_000_000
_MOST_FACTS = 60
_SHOWN_APART = {"run_id", "prompt", "prompt_tokens", "model_name", "writer_version"}
_SHOWN_APART |= {"timestamp", "timestamp_iso", "total_time_ms", "ablated_heads"}
_SHOWN_APART |= {"explanation_version", "attention_sets", "attention_axes", "recording"}
#: These say nothing of a run that was not asked to generate.
_OF_GENERATING = {
    "max_tokens",
    "temperature",
    "top_k",
    "top_p",
    "num_generated_tokens",
    "attention",
}


class RunDetails(QObject):
    """Keeps the inspector of a run's page in step with the selection."""

    def __init__(self, page: Page, model: RunModel, measures: HeadMeasures) -> None:
        super().__init__(page)
        self._page, self._inspector = page, page.inspector
        self._model, self._measures = model, measures
        self._listed_arrays: set[str] = set()
        self._shown: tuple[int, HeadNames, bool] | None = None
        self.bars = AlternativeBars()
        self.bars.menu_opening.connect(self._extend_menu)
        self._scorer = link("Score all heads", self._score)
        self._linker = link("Which heads link these two?", self._find_links)
        self._recorder = link(
            "Record again with changes…", lambda: page.commands()["run.record_again"]()
        )
        self.attended = AttendedList(model)
        links = map(_at_left, (self._scorer, self._linker, self._recorder))
        for widget in (self.bars, self.attended, *links):
            widget.setParent(page.inspector)  # so that it goes with a page that never showed it
            widget.hide()
        self._timer = QTimer(self, singleShot=True, interval=_DELAY_MS)
        self._timer.timeout.connect(self._show)
        model.selection_changed.connect(lambda _: self._timer.start())
        for signal in (model.contents_changed, measures.changed, page.views_changed):
            signal.connect(lambda: self._timer.isActive() or self._timer.start())
        self._timer.start()

    def _show(self) -> None:
        # A log's record needs the room, unless no other view would show the rest.
        brief = self._page.current_view == "Telemetry" and len(self._page.view_names) > 1
        with self._inspector.laid_out_once():
            self._show_selection(brief)
            if self._shown != (self._model.revision, self._model.names, brief):
                self._shown = self._model.revision, self._model.names, brief
                self._show_run(brief)

    def _show_selection(self, brief: bool) -> None:
        selection, inspector = self._model.selection, self._inspector
        attention = self._model.attention
        is_head = attention is not None and selection.view == "head" and not brief
        scores = list(self._scores(attention)) if attention and is_head else []
        title, tables = self._model.names.title(selection.place), self._model.effects.items()
        effects: list[Fact] = [(title_of(name), _score(t[selection.place])) for name, t in tables]
        if attention and (group := attention.key_value_group(selection.head)) is not None:
            effects.append(("Key-value group", group))
        inspector.show_facts("Head", [*effects, *scores] if is_head else [], title)
        unscored = is_head and not scores
        heading = "Scores" if effects else title
        inspector.show_widget("Scorer", _at_left(self._scorer), heading, visible=unscored)

        cell = self._measures.describe("link") if selection.cell and not brief else ""
        inspector.show_widget("Link", _at_left(self._linker), cell, visible=bool(cell))

        self._show_token(brief)

    def _show_token(self, brief: bool) -> None:
        model, inspector, shown = self._model, self._inspector, self._model.shown
        text, axis = (
            (shown.queries.text, shown.queries.name) if shown else (model.contents, OWN_AXIS)
        )
        selected = model.selected_on_axis(axis)
        position = selected[-1] if selected else 0
        token, grid = text.token(position), shown and shown.queries.grid
        title = f"Token “{text.label(position)}”"
        if grid and grid.patch_at(position):
            title = f"Patch {token.text}"
        inspector.show_facts("Token", _token_facts(text, position) if selected else [], title)
        self.bars.show_token(token)
        has_bars = bool(selected and token.alternatives)
        is_mask = position < text.prompt_length and math.isnan(token.logprob)
        title = "Top tokens in its place" if is_mask else "Its alternatives"
        inspector.show_widget("Alternatives", self.bars, title, visible=has_bars)
        is_listed = bool(shown and selected and model.ready) and not brief
        inspector.show_widget("Attended", self.attended, "Attended to most", visible=is_listed)
        if is_listed:
            self.attended.follow()

    def _scores(self, attention: Attention) -> Iterator[Fact]:
        cells = attention.layers * attention.heads * attention.size * attention.key_size
        unasked = cells <= _SCORED_UNASKED and self._model.ready
        look_up = self._measures.table if unasked else self._measures.known
        tables = {name: look_up(name) for name in self._measures.scores}
        if self._measures.is_running("entropy"):
            # The lines keep their places, so that the inspector does not jump at each step.
            yield from ((title_of(name), "…") for name in tables)
        elif tables["entropy"] is not None:
            place = self._model.selection.place
            for name, table in tables.items():
                yield title_of(name), "needs token ids" if table is None else _score(table[place])

    def _extend_menu(self, menu: QMenu, alternative: str) -> None:
        for position in self._model.selection.tokens[-1:]:
            add_token_actions(menu, self._page, self._model, position, alternative)

    def _score(self) -> None:
        self._measures.retry()
        self._measures.table("entropy")
        self._show()

    def _find_links(self) -> None:
        self._model.order_by("link")
        self._page.show_view("Attention")

    def _show_run(self, brief: bool) -> None:
        run, contents = self._model.run, self._model.contents
        sections: dict[str, Iterable[Fact]] = {
            "Prompt": [("", contents.prompt)] if contents.prompt else [],
            "Run": _run_facts(contents, self._model.attention, self._model.names),
            "Assumed": ((key.capitalize(), rule) for key, rule in contents.assumptions.items()),
        }
        for key, facts in sections.items():
            self._inspector.show_facts(key, () if brief else facts)
        can_record = "run.record_again" in self._page.commands() and not brief
        self._inspector.show_widget("Recording", _at_left(self._recorder), visible=can_record)
        for name in run.other_arrays:
            if name not in self._listed_arrays:
                self._listed_arrays.add(name)
                open_it = partial(self._page.host.open, run.location / name, kind="store")
                opener = link(f"Open {name.partition('/')[2]}", open_it)
                self._inspector.show_widget(name, _at_left(opener), name)


def _at_left(control: QWidget) -> QWidget:
    """The widget that holds the control at its natural width."""
    if (holder := control.parentWidget()) is None:
        layout = QVBoxLayout(holder := QWidget())
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(control, alignment=Qt.AlignmentFlag.AlignLeft)
    return holder


def _score(value: float) -> object:
    return "–" if math.isnan(value) else round(float(value), 4)


def _token_facts(contents: Contents, position: int) -> list[Fact]:
    token, step = contents.tokens[position], position - contents.prompt_length
    place = f"{position:,}, " + (f"step {step:,}" if step >= 0 else "in the prompt")
    facts: list[Fact] = [("Position", place if contents.generated else position)]
    if token.role:
        facts.append(("Turn", f"{token.role}, its template" if token.template else token.role))
    if token.token_id is not None:
        facts.append(("Id", str(token.token_id)))
    for field in TOKEN_FIELDS:
        if not math.isnan(value := getattr(token, field.attribute)):
            facts.append((field.title, f"{format_number(value)} {field.unit}"))
    return facts


def _in_words(value: object) -> object:
    """A JSON value without its brackets, where that leaves it clear."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list) and all(isinstance(item, int | float | str) for item in value):
        return ", ".join(map(str, value[:_MOST_FACTS])) + (", …" if value[_MOST_FACTS:] else "")
    return value


def _run_facts(contents: Contents, attention: Attention | None, names: HeadNames) -> Iterator[Fact]:
    left_out = _OF_GENERATING if contents.metadata.get("max_tokens") == 0 else ()
    metadata = {key: value for key, value in contents.metadata.items() if key not in left_out}
    if names.blocks == tuple(range(len(names.blocks))):
        metadata.pop("blocks", None)
        metadata.pop("num_blocks", None)
    if metadata.get("model_name"):
        yield "Model", metadata["model_name"]
    if names.ablated:
        yield "Ablated", ", ".join(f"{block}.{head}" for block, head in names.ablated)
    if not math.isnan(time := as_time(metadata.get("timestamp"))):
        yield "Started", f"{datetime.fromtimestamp(time):%Y-%m-%d %H:%M}"
    if math.isfinite(total := as_number(metadata.get("total_time_ms"))):
        yield "Took", f"{format_number(total / 1000, 3)} s"
    for key, value in islice(metadata.items(), _MOST_FACTS):
        if key not in _SHOWN_APART and value not in (None, []):
            yield field_title(key), str(value) if key == "seed" else _in_words(value)
    if attention:
        yield from _array_facts(attention, metadata.get("blocks"))


def _array_facts(attention: Attention, listed_blocks: object) -> Iterator[Fact]:
    if list(attention.blocks) not in (listed_blocks, list(range(attention.layers))):
        yield "Layers stored", _in_words(list(attention.blocks))
    if attention.description.heads:
        yield "Heads stored", _in_words(list(attention.head_numbers))
    shape = " × ".join(map(str, attention.array.shape))
    yield "Array", f"{shape}, {attention.array.dtype}"
