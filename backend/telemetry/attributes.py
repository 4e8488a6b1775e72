"""What a log holds beside its records: parameters, and facts about how it was read."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from runglass.backend.core import limits
from runglass.backend.core.errors import DamagedError, LimitError
from runglass.backend.core.jsontext import parse_json
from runglass.backend.data.columns import format_cell

_PARAMETER_TAGS = ("args", "config", "hparams", "hyperparameters", "params", "parameters")
_SEPARATORS = {"\t": "tab", " ": "space", ",": "comma", ";": "semicolon", "|": "bar", ":": "colon"}


def logged_parameters(attributes: Mapping[str, Any], where: str) -> dict[str, Any]:
    """From `Trainer`'s search, the hparams plug-in, and text that is JSON rather than prose."""
    found = dotted(attributes.get("state", {}).get("trial_params"), where)
    found |= dotted(attributes.get("hparams"), where)
    for tag, text in attributes.get("text", {}).items():
        if tag.partition("/")[0].lower() in _PARAMETER_TAGS:
            found |= _json_in(text, where)
    return found


def logged_values(attributes: Mapping[str, Any], where: str) -> dict[str, Any]:
    """The parameters, `Trainer`'s state, and all other texts under their tags."""
    found = dotted(attributes.get("hparams"), where) | dotted(attributes.get("state"), where)
    for tag, text in attributes.get("text", {}).items():
        found |= _json_in(text, where) or {tag.removesuffix("/text_summary"): text}
    return found


def reading_facts(attributes: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """What was guessed of the file's layout, and what was passed over."""
    if separator := attributes.get("separator"):
        yield "Separator", _SEPARATORS.get(separator, separator)
    if attributes.get("decimal_mark") == ",":
        yield "Decimal mark", "comma"
    if preamble := attributes.get("preamble"):
        yield "Above the header", preamble
    if skipped := attributes.get("skipped"):
        yield "Not shown", ", ".join(f"{kind} ({count:,})" for kind, count in skipped.items())


def format_parameter(value: Any) -> str:
    """A float with all the digits that were given."""
    return f"{value:.10g}" if isinstance(value, float) else format_cell(value)


def dotted(document: Any, where: str) -> dict[str, Any]:
    """Nested mappings as one, whose values are numbers, text, booleans, None and lists."""
    return dict(_leaves(document, "", where, 0)) if isinstance(document, Mapping) else {}


def _leaves(value: Any, name: str, where: str, depth: int) -> Iterator[tuple[str, Any]]:
    if depth > limits.PARAMETER_DEPTH:
        raise LimitError(where, f"is nested over {limits.PARAMETER_DEPTH} deep")
    if not isinstance(value, Mapping):
        yield name, value
        return
    for key, inner in value.items():
        yield from _leaves(inner, f"{name}.{key}" if depth else str(key), where, depth + 1)


def _json_in(text: str, where: str) -> dict[str, Any]:
    with contextlib.suppress(DamagedError):
        return dotted(parse_json(text.encode(errors="replace"), where), where)
    return {}
