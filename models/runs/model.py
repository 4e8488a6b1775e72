"""A run as its views see it: the contents on screen, the selection, and changes to both."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Signal

from runglass.backend.analysis.sweep import ranked
from runglass.backend.core.errors import RequestError, RunglassError
from runglass.backend.core.progress import Progress
from runglass.backend.runs.attention import Attention, Head
from runglass.backend.runs.contents import Contents
from runglass.backend.runs.documents import listed_ablations
from runglass.backend.runs.layout import ATTENTION
from runglass.backend.runs.run import Run
from runglass.backend.runs.thumbnails import opening_head
from runglass.models.follower import Follower
from runglass.models.reader import OnError, Reader
from runglass.models.runs.effects import effect_tables
from runglass.models.runs.head_names import HeadNames
from runglass.models.runs.selection import RunSelection, clamp, step_count
from runglass.models.runs.sets import CROSS_SET, OWN_AXIS, ShownSet, shown_sets, texts_of
from runglass.models.selection import SelectionModel


class RunModel(QObject):
    """One run's contents and selection, which it keeps up to date as the run grows."""

    #: Carries the selection as it was before.
    selection_changed = Signal(object)
    #: The run has grown or gained prompt tokens, the opening head is known, or another set of
    #: attention is shown. The selection may have moved too, without a signal of its own.
    contents_changed = Signal()
    switched_off_changed = Signal()

    def __init__(self, parent: QObject, run: Run) -> None:
        super().__init__(parent)
        self.run = run
        self.contents = run.contents
        #: The sets of attention, by name, in the order of showing.
        self.sets = shown_sets(self.contents)
        #: What an explanation says of each head so far.
        self.effects = effect_tables(self.contents)
        #: The heads that are being tried off, by block. No workspace keeps them.
        self.switched_off: tuple[Head, ...] = ()
        #: Rises whenever `contents` is replaced, or another set is shown.
        self.revision = 0
        self._ablated = tuple(listed_ablations(self.contents.metadata))
        first = RunSelection()
        if self.contents.explanation:
            first = first.replace(order="direct_effect", score="direct_effect")
        self._selected = SelectionModel(self, self._opening(first), self._fit)
        self._selected.changed.connect(self._announce)
        self.names = self._name_heads()
        #: False until it is known which head to show first.
        self.ready = self.contents.attention is None
        #: The tokenizer that the user chose.
        self.tokenizer: Path | None = None
        self._head_was_chosen = False
        self._opener, self._refresher = Reader(self), Reader(self)
        self._tokenizer, self._checker = Reader(self), Reader(self)
        self._ablation_reader, self._predictor = Reader(self), Reader(self)
        self._look_for_tokens = True
        self._checked: int | None = None
        if attention := self.attention:
            self._opener.request(lambda _: opening_head(attention), self._open_on)
        if run.tree.may_grow and not run.bare:
            watched = [run.location, run.location / ATTENTION]
            self._follower = Follower(self, run.stamps, watched, run.stamps_read)
            self._follower.changed.connect(self._refresh)
            self._follower.set_following(True)

    @property
    def selection(self) -> RunSelection:
        return self._selected.current

    @property
    def shown(self) -> ShownSet | None:
        """The selected set of attention."""
        return self._set_of(self.selection)

    @property
    def attention(self) -> Attention | None:
        shown = self.shown
        return shown.attention if shown else None

    @property
    def texts(self) -> dict[str, Contents]:
        """The run's texts by their axes: an encoder's first, if it has one, and then its own."""
        return texts_of(self.contents, self.sets.values())

    @property
    def is_of_decoder(self) -> bool:
        """Whether each token follows from those before it alone, as explanations need."""
        sets = (one.attention for one in self.sets.values())
        return all(one.key_axis.is_own and one.description.causal is not False for one in sets)

    @property
    def can_be_recorded(self) -> bool:
        """Whether a model made the run, unlike an array that was handed over."""
        metadata = self.contents.metadata
        return not self.run.bare and bool("recording" in metadata or self.contents.prompt)

    @property
    def step_count(self) -> int:
        return step_count(self.contents, self.shown)

    @property
    def has_several_steps(self) -> bool:
        """Whether there is more than one step or token to move between."""
        has_tokens = len(self.contents.generated) > 1 and (not self.shown or self.shown.has_steps)
        return self.step_count > 1 or has_tokens

    @property
    def generated(self) -> int:
        """Which of the generated tokens is selected."""
        return self.selection.generated(self.contents.prompt_length)

    def select(self, **changes: Any) -> None:
        self._head_was_chosen |= "layer" in changes or "head" in changes
        self._selected.select(**changes)

    def select_head(self, head: Head) -> None:
        self.select(layer=head[0], head=head[1], view="head")

    def select_set(self, name: str) -> None:
        self.select(**self._changes_for(self.sets[name]))

    def select_step(self, step: int) -> None:
        moved = self._at_step(self.selection, step)
        self.select(step=moved.step, tokens=moved.tokens, cell=None)

    def select_tokens(self, positions: Iterable[int]) -> None:
        """Select tokens, and the step of the latest generated one, which sees them all."""
        tokens = tuple(positions)
        step = max(tokens, default=-1) - self.contents.prompt_length
        changes = self._changes_for_queries(OWN_AXIS) | ({"step": step} if step >= 0 else {})
        self.select(**changes | {"tokens": tokens, "cell": None})

    def select_on_axis(self, axis: str, positions: Iterable[int]) -> None:
        """Select tokens or patches as queries, if need be in another set, or else as a key."""
        shown, chosen = self.shown, tuple(positions)
        has_queries = any(other.queries.name == axis for other in self.sets.values())
        if shown and shown.keys.name == axis and chosen and not has_queries:
            queries = self.selection.rows(shown, len(shown.queries.text.tokens)) or [0]
            self.select(cell=(queries[-1], queries[-1], chosen[-1], chosen[-1]))
        elif axis == OWN_AXIS:
            self.select_tokens(chosen)
        else:
            self.select(**self._changes_for_queries(axis) | {"queries": chosen, "cell": None})

    def selected_on_axis(self, axis: str) -> tuple[int, ...]:
        """The selected positions of a text, unless another text has the queries."""
        shown = self.shown
        if axis != (shown.queries.name if shown else OWN_AXIS):
            return ()
        return self.selection.tokens if axis == OWN_AXIS else self.selection.queries

    def select_generated(self, index: int) -> None:
        self.select_tokens([self.contents.prompt_length + index])

    def select_cell(self, queries: range, keys: range) -> None:
        field = "queries" if self.shown and not self.shown.queries.is_own else "tokens"
        self.select(**{field: tuple(queries)}, cell=(queries[0], queries[-1], keys[0], keys[-1]))

    def switch_head(self, head: Head) -> None:
        """Switch a head off for a trial, or on again."""
        self.switched_off = tuple(sorted({*self.switched_off} ^ {self.names.in_model(head)}))
        self.switched_off_changed.emit()

    def switch_all_on(self) -> None:
        self.switched_off = ()
        self.switched_off_changed.emit()

    def order_by(self, measure: str) -> None:
        self.select(order=measure, reference=self.selection.place)

    def restore(self, saved: Mapping[str, Any]) -> None:
        """Take over a saved selection. A step without tokens selects the step's own."""
        self._head_was_chosen |= "layer" in saved or "head" in saved
        selection = self.selection.restored(saved)
        if "tokens" not in saved and self.contents.generated:
            selection = self._at_step(selection, selection.step)
        self._selected.restore(selection.saved())

    def finish_opening(self) -> None:
        """The work that can wait for the first picture: tokens, ablations and damage."""
        run = self.run
        if self._checked != self.revision and not self.contents.unfinished:
            self._checked = self.revision
            self._checker.request(run.check_lightly, lambda _: None)
            self._predictor.request(run.fill_from_logits, self._take_contents)
            self._ablation_reader.request(run.ablated_heads, self._take_ablated)
        if self._look_for_tokens and self.contents.lacks_prompt_tokens and not self._tokenizer.busy:
            self._tokenizer.request(lambda _: run.find_prompt_tokens(), self._take_contents)
        self._look_for_tokens = False

    def use_tokenizer(self, path: Path, failed: OnError) -> None:
        def work(progress: Progress) -> None:
            try:
                run.find_prompt_tokens(path)
            except RunglassError as error:  # the wrong file was picked: no fault of the run
                raise RequestError(error.where, error.cause) from error

        def done(_: None) -> None:
            self.tokenizer = path
            self._take_contents(None)

        run = self.run
        self._tokenizer.request(work, done, failed)

    def _set_of(self, selection: RunSelection) -> ShownSet | None:
        """Until one is chosen, the set that joins input to output, or else the run's main one."""
        main = self.contents.attention.name if self.contents.attention else ""
        names = selection.attention_set, CROSS_SET, main
        return next((self.sets[name] for name in names if name in self.sets), None)

    def _name_heads(self) -> HeadNames:
        attention = self.attention
        if attention is None:
            return HeadNames((), self._ablated)
        ablated = self._ablated if attention is self.contents.attention else ()
        group_size = attention.description.group_size
        return HeadNames(attention.blocks, ablated, attention.head_numbers, group_size)

    def _fit(self, selection: RunSelection) -> RunSelection:
        return selection.within(self.contents, self._set_of(selection))

    def _announce(self, before: RunSelection) -> None:
        if before.attention_set == self.selection.attention_set:
            self.selection_changed.emit(before)
            return
        self.revision += 1
        self.names = self._name_heads()
        self.contents_changed.emit()

    def _changes_for(self, other: ShownSet) -> dict[str, Any]:
        """What a selection needs in another set. The selected token stays, and has its step."""
        if other is self.shown:
            return {}
        return {
            "attention_set": other.name,
            "step": self.generated,
            "queries": self.selection.queries or (0,),
            "cell": None,
            "skip_first": other.rests_on_first,
        }

    def _changes_for_queries(self, axis: str) -> dict[str, Any]:
        """Those for a set that has `axis` as its queries, at best with the same keys."""
        keys = self.shown.keys.name if self.shown else ""
        fitting = [one for one in self.sets.values() if one.queries.name == axis]
        if not fitting or self.shown in fitting:
            return {}
        return self._changes_for(max(fitting, key=lambda one: one.keys.name == keys))

    def _opening(self, selection: RunSelection) -> RunSelection:
        """At the last step. With nothing generated, on a token that has more to show."""
        shown, contents = self._set_of(selection), self.contents
        if shown and not shown.rests_on_first:
            selection = selection.replace(skip_first=False)
        selection = self._at_step(selection.replace(queries=(0,)), step_count(contents, shown) - 1)
        if selection.tokens or not contents.prompt_tokens or contents.unfinished:
            return selection
        predicted = (at for at, token in enumerate(contents.prompt_tokens) if token.alternatives)
        is_causal = shown is None or shown.attention.causal
        return selection.replace(
            tokens=(contents.prompt_length - 1 if is_causal else next(predicted, 0),)
        )

    def _at_step(self, selection: RunSelection, step: int) -> RunSelection:
        step = clamp(step, step_count(self.contents, self._set_of(selection)))
        tokens = (self.contents.prompt_length + step,)
        return self._fit(selection.replace(step=step, tokens=tokens, cell=None))

    def _open_on(self, head: Head) -> None:
        self._suggest_head(head)
        self.ready = True
        self.contents_changed.emit()

    def _suggest_head(self, head: Head) -> None:
        """Until the user chooses one. An explanation's is the head that most favours the answer."""
        if not self._head_was_chosen:
            direct = self.effects.get("direct_effect")
            layer, number = head if direct is None else ranked(direct)[0]
            self._selected.current = self.selection.replace(layer=layer, head=number)

    def _take_ablated(self, heads: list[Head]) -> None:
        """Other producers name their ablations only in the telemetry, which is read later."""
        if tuple(heads) != self._ablated:
            self._ablated = tuple(heads)
            self.names = self._name_heads()
            self.contents_changed.emit()

    def _refresh(self) -> None:
        run = self.run
        self._refresher.request(lambda _: run.refresh(), self._take_contents)

    def _take_contents(self, _: object) -> None:
        before, self.contents = self.contents, self.run.contents
        if self.contents is before:
            return
        self.revision += 1
        shown_before, self.sets = self.shown, shown_sets(self.contents)
        # An encoder's set is written before the one that the run is to open on.
        if self.sets.keys() - before.attention_sets.keys() and not self._head_was_chosen:
            unset = self.selection.replace(attention_set="", tokens=())
            self._selected.current = self._opening(unset)
        self._ablated = self._ablated or tuple(listed_ablations(self.contents.metadata))
        self.names = self._name_heads()
        self.effects = effect_tables(self.contents)
        self._suggest_head(self.selection.place)
        # Someone who is at the last step is watching the run grow.
        steps_before, steps = step_count(before, shown_before), self.step_count
        at_end = self.selection.step >= steps_before - 1 and self.selection.cell is None
        if at_end and (steps > steps_before or not self.selection.tokens):
            is_watched = shown_before and (self.selection.tokens or not shown_before.queries.is_own)
            moved = self._at_step(self.selection, steps - 1)
            self._selected.current = moved if is_watched else self._opening(self.selection)
        self._selected.current = self._fit(self.selection)
        self._look_for_tokens |= (
            self.contents.lacks_prompt_tokens and not before.lacks_prompt_tokens
        )
        self.contents_changed.emit()
