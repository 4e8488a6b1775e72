"""What a run's files say at one moment, with their counts held against each other."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runglass.backend.core import limits
from runglass.backend.core.problems import Problems
from runglass.backend.core.units import format_count
from runglass.backend.files import Tree
from runglass.backend.runs.attention import Attention
from runglass.backend.runs.axes import OWN_TOKENS, AttentionAxis
from runglass.backend.runs.documents import as_count, as_number, read_object
from runglass.backend.runs.explanation import Explanation, read_explanation
from runglass.backend.runs.layout import MAIN_SET, METADATA, TOKENS
from runglass.backend.runs.sets import SetReader
from runglass.backend.runs.spelling import LONGEST_CHARACTER, token_labels
from runglass.backend.runs.tokens import Generation, Token, parse_prompt_tokens, read_generation


@dataclass(frozen=True)
class Contents:
    """A run's metadata, tokens and attention at one moment.

    It never changes: a run that grows, or finds its prompt's tokens, gets new contents.
    A position counts from the prompt's start. Step `s` has the positions before
    `prompt_length + s`, and produces the token there.
    """

    metadata: dict[str, Any] = field(default_factory=dict)
    #: The set that a run opens on: the one named `attention`, or else the first.
    attention: Attention | None = None
    #: All sets by name, in the order of showing. One that has no axis of the run's own tokens,
    #: such as an encoder's, has one step however many tokens were generated.
    attention_sets: dict[str, Attention] = field(default_factory=dict)
    generated: tuple[Token, ...] = ()
    #: 0 where nothing tells it.
    prompt_length: int = 0
    prompt_tokens: tuple[Token, ...] | None = None
    #: How many positions the last step has.
    attended_length: int = 0
    #: What producers are free to choose, and what was taken.
    assumptions: dict[str, str] = field(default_factory=dict)
    #: Why the model gave the token, in a run that was made to tell.
    explanation: Explanation | None = None

    @cached_property
    def tokens(self) -> tuple[Token, ...]:
        """A token for every position, blank where only the attention knows of it."""
        known = (self.prompt_tokens or (Token(),) * self.prompt_length) + self.generated
        return known + (Token(),) * (self.attended_length - len(known))

    @cached_property
    def labels(self) -> list[str]:
        """A label for every position. It is slow for a long text, and `label` gives one at once."""
        return token_labels([token.text for token in self.tokens])

    @property
    def prompt(self) -> str:
        prompt = self.metadata.get("prompt")
        return prompt if isinstance(prompt, str) else ""

    @property
    def lacks_prompt_tokens(self) -> bool:
        """Whether a tokenizer could tell more."""
        return self.prompt_tokens is None and bool(self.prompt and self.prompt_length)

    @property
    def unfinished(self) -> bool:
        """Whether our writer is still at work, or was killed. Its files then lag each other."""
        return self.metadata.get("status") == "running"

    def token(self, position: int) -> Token:
        return self.tokens[position] if position < len(self.tokens) else Token()

    def label(self, position: int) -> str:
        """One position's label, which its neighbours tell if it is a part of a character."""
        first = max(0, position - LONGEST_CHARACTER)
        near = [self.token(at).text for at in range(first, position + LONGEST_CHARACTER)]
        return token_labels(near, first)[position - first]

    def tokens_on(self, axis: AttentionAxis) -> tuple[Token, ...]:
        """A token for every position of a set's query or key axis."""
        return self.tokens if axis.is_own else axis.tokens

    def text_on(self, axis: AttentionAxis) -> "Contents":
        """An axis as a text of its own, whose tokens are all prompt."""
        if axis.is_own:
            return self
        model = {"model_name": self.metadata.get("model_name")}
        return Contents(model, prompt_tokens=axis.tokens, prompt_length=len(axis.tokens))

    def token_ids(self, length: int, axis: AttentionAxis = OWN_TOKENS) -> NDArray[np.int64] | None:
        """The ids of an axis's first `length` positions, if all are known.

        Tokens that were given as texts alone are numbered, so that equal texts have one number.
        """
        tokens = self.tokens_on(axis)[:length]
        ids = [token.token_id for token in tokens if token.token_id is not None]
        if not ids:
            numbers: dict[str, int] = {}
            texts = (token.text for token in tokens if token.text is not None)
            ids = [numbers.setdefault(text, len(numbers)) for text in texts]
        return np.array(ids, np.int64) if len(ids) == length else None

    def with_prompt_tokens(self, tokens: tuple[Token, ...], origin: str) -> "Contents":
        assumptions = {**self.assumptions, "prompt tokens": origin}
        return replace(self, prompt_tokens=tokens, assumptions=assumptions)

    def with_predictions(self, generated: tuple[Token, ...]) -> "Contents":
        origin = "from the stored logits where tokens.json has none, at a temperature of 1"
        assumptions = {**self.assumptions, "probabilities": origin}
        return replace(self, generated=generated, assumptions=assumptions)


def read_contents(tree: Tree, problems: Problems) -> Contents:
    """Read what is intact of a run, and list the rest as problems."""
    metadata = read_object(tree, METADATA, problems)
    generation = read_generation(tree, as_number(metadata.get("timestamp")), problems)
    stated = parse_prompt_tokens(metadata.get("prompt_tokens"))
    if stated is None and metadata.get("prompt_tokens") is not None:
        problems.add(tree.label(METADATA), "prompt_tokens is not a list of tokens")

    positions = len(stated or ()) + max(len(generation.tokens) - 1, 0)
    opened = SetReader(tree, metadata, problems, positions).read()
    sets = {name: attention for name, attention in opened.items() if attention.steps}
    if generation.tokens and metadata.get("status") != "running":
        for name in opened.keys() - sets.keys():
            problems.add(opened[name].where, "has no steps")
    # Where our writer names the sets, its prompt holds even if it was stopped while reading that.
    is_prompt_sure = bool(stated) and "attention_sets" in metadata
    for one in sets.values():
        one.prefetch(one.steps - 1)  # with the first step, which is read next
    for one in sets.values():
        _unfold(one, generation, stated, is_prompt_sure=is_prompt_sure)
    contents = contents_of(sets)
    is_partly_read = is_prompt_sure and contents.attended_length < len(stated or ())
    if not contents.prompt_length or (is_partly_read and not _is_complete(metadata)):
        length = len(stated) if stated else min(generation.first_position, limits.RUN_STEPS)
        contents = replace(contents, prompt_length=length)

    attention = contents.attention
    assumptions = contents.assumptions | generation.assumptions
    explanation = read_explanation(
        tree,
        problems,
        layer=as_count(metadata.get("num_blocks")) or 0,
        head=attention.heads if attention and not attention.description.heads else 0,
        position=len(stated or ()),
    )
    contents = replace(
        contents,
        metadata=metadata,
        generated=generation.tokens,
        assumptions=assumptions,
        explanation=explanation,
    )
    if not contents.unfinished:
        for name, cause in _disagreements(contents, generation, stated, tree.is_file(TOKENS)):
            problems.add(tree.label(name), cause)
    if stated and len(stated) == contents.prompt_length:
        return contents.with_prompt_tokens(stated, f"from {METADATA}")
    return contents


def contents_of(sets: dict[str, Attention]) -> Contents:
    """All that the attention tells by itself."""
    main = sets.get(MAIN_SET) or next(iter(sets.values()), None)
    own = next((one for one in (main, *sets.values()) if one and one.query_axis.is_own), None)
    if own is None:
        return Contents(attention=main, attention_sets=sets)
    first, last = own.length(0), own.length(own.steps - 1)
    span = f"{first:,}" if first == last else f"{first:,} to {last:,}"
    assumptions = {
        "length": f"{span} of {own.size:,} rows, up to the last that is not zero",
        "causal": "yes, the upper triangle is zero" if own.causal else "no",
        "prompt length": f"{format_count(first, 'token')}, the rows of step 0",
        "prompt tokens": "unknown, so labelled by position",
    }
    if own.description.causal is not None:
        del assumptions["causal"]
    if own.description.is_unpadded:
        del assumptions["length"]
    if own.steps != own.stored_steps:
        assumptions["steps"] = "one is stored, taken as the last; the others are its corners"
    return Contents(
        attention=main,
        attention_sets=sets,
        prompt_length=first,
        attended_length=last,
        assumptions=assumptions,
    )


def _is_complete(metadata: dict[str, Any]) -> bool:
    return metadata.get("status") in (None, "complete")


def _unfold(
    attention: Attention,
    generation: Generation,
    stated: tuple[Token, ...] | None,
    *,
    is_prompt_sure: bool,
) -> None:
    """Give attention that stores only its last step the earlier ones, as corners of that."""
    if attention.stored_steps != 1 or not attention.query_axis.is_own:
        return
    if attention.is_self_attention and not attention.causal:
        return
    length = attention.length(0)
    # A known prompt tells a last step from the first step of a run that was cut short.
    first = len(stated) if stated else generation.first_position
    if not is_prompt_sure and not 1 < first <= length:  # positions may count from 1
        first = length - len(generation.tokens) + 1
    if 1 <= first <= length:
        attention.unfold(first)


def _disagreements(
    contents: Contents, generation: Generation, stated: tuple[Token, ...] | None, has_tokens: bool
) -> list[tuple[str, str]]:
    """Each file whose counts contradict another's, with the cause."""
    found = []
    attention, count = contents.attention, len(contents.generated)
    counts = {"num_generated_tokens": (count, f"{TOKENS} has")} if has_tokens else {}
    # The metadata's counts may be the model's where a set stores only some layers or heads.
    if attention and not (attention.description.blocks and "attention_sets" in contents.metadata):
        counts["num_layers"] = attention.layers, "the attention has"
    if attention and not attention.description.heads:
        counts["num_heads"] = attention.heads, "the attention has"
    for key, (actual, witness) in counts.items():
        claimed = contents.metadata.get(key)
        if claimed is not None and as_count(claimed) != actual:
            found.append((METADATA, f"{key} is {str(claimed)[:40]}, but {witness} {actual:,}"))
    own = [one for one in contents.attention_sets.values() if one.query_axis.is_own]
    if not own:
        return found
    if has_tokens:
        found += [(TOKENS, cause) for one in own if (cause := _steps_fault(contents, one))]
    rows = f"step 0 of the attention has {format_count(contents.prompt_length, 'row')}"
    if generation.first_position not in (0, 1, contents.prompt_length):
        found.append((TOKENS, f"starts at position {generation.first_position:,}, but {rows}"))
    if stated and len(stated) != contents.prompt_length:
        found.append((METADATA, f"has {format_count(len(stated), 'prompt token')}, but {rows}"))
    return found


def _steps_fault(contents: Contents, attention: Attention) -> str | None:
    """Each generated token has a step, and a text that was only read has one too."""
    count = len(contents.generated)
    is_only_read = count == contents.metadata.get("num_generated_tokens") == 0
    if attention.steps == (1 if is_only_read else count):
        return None
    noun, steps = attention.name.replace("_", " "), format_count(attention.steps, "step")
    return f"has {format_count(count, 'token')}, but the {noun} has {steps}"
