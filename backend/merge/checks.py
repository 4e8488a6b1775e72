"""Finding where a dataset's groups disagree, before anything is written."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from runglass.backend.core.errors import Where, text_of_place
from runglass.backend.core.problems import Problem
from runglass.backend.data.node import join
from runglass.backend.files import Location
from runglass.backend.files.naming import some
from runglass.backend.merge.group_survey import GroupSurvey
from runglass.backend.stores.layout import LISTS

_VALUE_WIDTH = 120
_ABSENT = "absent"
#: Values are decoded and written anew, so these may differ without any of them changing.
_HARMLESS = ("fill value", "codecs")


@dataclass
class MergeFindings:
    #: Any of these stops the merge.
    conflicts: list[Problem] = field(default_factory=list)
    #: What the merge changes or leaves behind.
    notices: list[Problem] = field(default_factory=list)

    def conflict(self, where: Where, cause: str) -> None:
        self.conflicts.append(Problem(text_of_place(where), cause))

    def notice(self, where: Where, cause: str) -> None:
        self.notices.append(Problem(text_of_place(where), cause))


def check_dataset(
    source: Location, dataset: str, sides: dict[str, list[GroupSurvey]], findings: MergeFindings
) -> None:
    conflicts_before = len(findings.conflicts)
    for side, groups in sides.items():
        findings.conflicts += [conflict for group in groups for conflict in group.conflicts]
        intact = [group for group in groups if not group.conflicts]
        _check_attributes(source / join(side, dataset), intact, findings)
        _check_arrays(source / join(side, dataset), intact, findings)
    if len(sides) == 2:
        _check_sides(source, dataset, sides, findings)
    if len(findings.conflicts) == conflicts_before:
        for side, groups in sides.items():
            _check_lengths(source / join(side, dataset), groups, sides.values(), findings)


def _check_attributes(where: Location, groups: list[GroupSurvey], findings: MergeFindings) -> None:
    for name, difference in _differences(((g.attributes, g.name) for g in groups), _value_text):
        findings.conflict(where, f"the attribute {name} differs: {difference}")
    _check_presence(where, "attribute", groups, _row_attributes, findings)


def _row_attributes(group: GroupSurvey) -> list[str]:
    return list(group.lists) if group.n_calc is None else [*group.lists, "n_calc"]


def _check_arrays(where: Location, groups: list[GroupSurvey], findings: MergeFindings) -> None:
    _check_presence(where, "array", groups, lambda group: group.arrays, findings)
    for name in sorted({name for group in groups for name in group.arrays}):
        forms = ((g.arrays[name].form, g.name) for g in groups if name in g.arrays)
        for aspect, difference in _differences(forms, _aspect_text):
            cause = f"the array {name} differs in {aspect}: {difference}"
            if aspect in _HARMLESS:
                findings.notice(where, f"{cause}. A merged group takes its first source's")
            else:
                findings.conflict(where, cause)


def _check_presence(
    where: Location,
    what: str,
    groups: list[GroupSurvey],
    names_in: Callable[[GroupSurvey], Iterable[str]],
    findings: MergeFindings,
) -> None:
    for name in sorted({name for group in groups for name in names_in(group)}):
        if lacking := [group.name for group in groups if name not in names_in(group)]:
            having = [group.name for group in groups if name in names_in(group)]
            cause = f"the {what} {name} is in {some(having, 3)}, but not in {some(lacking)}"
            findings.conflict(where, cause)


def _differences(
    texts: Iterable[tuple[str, str]], describe: Callable[[dict[str, Any], str], str]
) -> Iterator[tuple[str, str]]:
    """From JSON objects and their holders' names: each key that differs, and who has what."""
    holders: dict[str, list[str]] = {}
    for text, name in texts:
        holders.setdefault(text, []).append(name)
    if len(holders) < 2:
        return
    variants = [(json.loads(text, parse_float=_number), names) for text, names in holders.items()]
    for key in dict.fromkeys(key for variant, _ in variants for key in variant):
        values: dict[str, list[str]] = {}
        for variant, names in variants:
            values.setdefault(describe(variant, key), []).extend(names)
        if len(values) > 1:
            parts = (
                f"{_cut(value)} in {some(sorted(names), 3)}" for value, names in values.items()
            )
            yield key, some(parts, 4, "; ")


def _number(text: str) -> float:
    """1.0 and 1 are the same attribute."""
    return int(number) if (number := float(text)).is_integer() else number


def _value_text(variant: dict[str, Any], key: str) -> str:
    """Text is compared, since NaN has to equal NaN and `true` must not equal 1."""
    if key not in variant:
        return _ABSENT
    return json.dumps(variant[key], sort_keys=True, ensure_ascii=False)


def _aspect_text(form: dict[str, Any], aspect: str) -> str:
    if aspect != "codecs":
        return _value_text(form, aspect)
    settings = ((codec["name"], codec.get("configuration", {})) for codec in form[aspect])
    return " + ".join(f"{name}({', '.join(map(str, one.values()))})" for name, one in settings)


def _cut(text: str) -> str:
    return text if len(text) <= _VALUE_WIDTH else text[:_VALUE_WIDTH] + "…"


def _check_sides(
    source: Location, dataset: str, sides: dict[str, list[GroupSurvey]], findings: MergeFindings
) -> None:
    named = {side: {group.name: group for group in groups} for side, groups in sides.items()}
    first, second = named
    for side, other in ((first, second), (second, first)):
        if alone := [name for name in named[side] if name not in named[other]]:
            cause = f"the sides disagree: {other} lacks {some(alone)}"
            findings.conflict(source / join(side, dataset), cause)
    for name, one in named[first].items():
        two = named[second].get(name)
        if two and not one.conflicts and not two.conflicts and (cause := _disagreement(one, two)):
            findings.conflict(source / one.path, f"the sides disagree: {cause} in {two.path}")


def _disagreement(one: GroupSurvey, two: GroupSurvey) -> str:
    if one.n_calc != two.n_calc:
        return f"n_calc is {one.n_calc} here, and {two.n_calc}"
    shared = (name for name in LISTS if name in one.lists and name in two.lists)
    differing = [name for name in shared if one.lists[name] != two.lists[name]]
    return f"{some(differing)} is not the same" if differing else ""


def _check_lengths(
    where: Location,
    groups: list[GroupSurvey],
    sides: Iterable[list[GroupSurvey]],
    findings: MergeFindings,
) -> None:
    """An array that is too short or too long in one group would shift every row after it."""
    rulers = _rulers(sides)
    for name, first in groups[0].arrays.items():
        lengths = [group.arrays[name].length for group in groups]
        if first.last_offset is not None or not rulers or lengths in rulers.values():
            continue
        fits = {
            label: sum(0 < want == have for want, have in zip(wanted, lengths, strict=True))
            for label, wanted in rulers.items()
        }
        best = max(fits, key=fits.__getitem__)
        if 2 * fits[best] >= len(groups):
            wrong = (
                f"{have:,} in {group.name} (not {want:,})"
                for group, want, have in zip(groups, rulers[best], lengths, strict=True)
                if want != have
            )
            findings.conflict(where, f"the length of {name} should be {best}, but is {some(wrong)}")
        elif any(lengths):
            cause = "runs over neither the calculations nor any offsets, and is joined as it is"
            findings.notice(where, f"the array {name} {cause}")


def _rulers(sides: Iterable[list[GroupSurvey]]) -> dict[str, list[int]]:
    """The lengths, group by group, that an array can have. Offsets may index the other side."""
    rulers: dict[str, list[int]] = {}
    for groups in sides:
        if groups[0].n_calc is not None:
            rulers["n_calc"] = [group.n_calc or 0 for group in groups]
        for name, first in groups[0].arrays.items():
            if first.last_offset is not None:
                offsets = [group.arrays[name] for group in groups]
                label = join(groups[0].path.rpartition("/")[0], name)
                rulers[f"one less than that of {label}"] = [one.length - 1 for one in offsets]
                rulers[f"the last entry of {label}"] = [one.last_offset or 0 for one in offsets]
    return rulers
