"""The calculations of a sharded or merged store, as one table across its groups."""

import array
import bisect
import contextlib
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from runglass.backend.core.errors import DamagedError, RunglassError
from runglass.backend.core.priority import give_way
from runglass.backend.core.problems import Problems
from runglass.backend.core.progress import Progress
from runglass.backend.data.node import join
from runglass.backend.files import Tree
from runglass.backend.formats.zarr.metadata import ZarrNode, read_node
from runglass.backend.stores.layout import LISTS, StoreLayout, sides_of

_SEPARATORS = re.compile("[\n\t]")


class Calculation(NamedTuple):
    """One row of the table."""

    calc_id: str
    dataset: str
    group: str
    #: Within its group.
    row: int
    hftyp: str
    rel_path: str


@dataclass(frozen=True)
class CalculationGroup:
    """One group's rows. They are kept as one text, since a store can have millions."""

    dataset: str
    name: str
    #: A line for each calculation, with a tab between its entries of `LISTS`.
    text: str
    #: The length of the lines before each, and before one more, without their line feeds.
    starts: Sequence[int]
    merged_from: list[str]

    def __len__(self) -> int:
        return len(self.starts) - 1

    def calculations(self, rows: range) -> Iterator[Calculation]:
        for row, line in zip(rows, self._text_of(rows).split("\n"), strict=False):
            calc_id, rel_path, hftyp = line.split("\t")
            yield Calculation(calc_id, self.dataset, self.name, row, hftyp, rel_path)

    def column(self, field: str, rows: range) -> Sequence[str | int]:
        """One field of the `calculations`, which is many times quicker than making them."""
        if field not in LISTS:
            same = self.dataset if field == "dataset" else self.name
            return rows if field == "row" else [same] * len(rows)
        cells = self._text_of(rows).replace("\n", "\t").split("\t") if rows else []
        return cells[LISTS.index(field) :: len(LISTS)]

    def matching(self, words: list[str], rows: range) -> list[int]:
        place = join(self.dataset, self.name).casefold()
        wanted = [word for word in words if word not in place]
        text = self._text_of(rows).casefold() if wanted else ""
        if not all(word in text for word in wanted):
            return []
        found, lines = list(rows), text.split("\n")
        for word in wanted:
            found = [row for row in found if word in lines[row - rows.start]]
        return found

    def _text_of(self, rows: range) -> str:
        start, stop = rows.start, rows.stop
        return self.text[self.starts[start] + start : self.starts[stop] + stop - 1]


class Calculations:
    """All groups' rows, with datasets and groups in name order, as a merge would join them."""

    def __init__(self, groups: list[CalculationGroup]) -> None:
        self.groups = groups
        #: How many groups these were merged from. Zero in a store that is not merged.
        self.source_groups = sum(len(group.merged_from) for group in groups)
        self._starts = [0, *itertools.accumulate(map(len, groups))]

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, position: int) -> Calculation:
        return next(self.between(position, position + 1))

    def between(self, start: int, stop: int) -> Iterator[Calculation]:
        for _, group, rows in self._spans(start, stop):
            yield from group.calculations(rows)

    def column(self, field: str, start: int, stop: int) -> list[str | int]:
        """One field of the calculations `between` these positions."""
        parts = (group.column(field, rows) for _, group, rows in self._spans(start, stop))
        return list(itertools.chain.from_iterable(parts))

    def group_at(self, position: int) -> CalculationGroup:
        return self.groups[bisect.bisect_right(self._starts, position) - 1]

    def search(
        self, query: str, progress: Progress, start: int = 0, stop: int | None = None
    ) -> NDArray[np.int64]:
        """The positions of those that have every word of `query`, in any column and any case."""
        words, found = query.casefold().split(), list[int]()
        for first, group, rows in self._spans(start, len(self) if stop is None else stop):
            progress.check()
            found += [first + row for row in group.matching(words, rows)]
        return np.array(found, np.int64)

    def _spans(self, start: int, stop: int) -> Iterator[tuple[int, CalculationGroup, range]]:
        """Each group between these positions: where it starts, and its rows that are among them."""
        for number in range(bisect.bisect_right(self._starts, start) - 1, len(self.groups)):
            first, end = self._starts[number], self._starts[number + 1]
            if first >= stop:
                return
            yield (
                first,
                self.groups[number],
                range(max(start, first) - first, min(stop, end) - first),
            )


def read_groups(
    tree: Tree, layout: StoreLayout, problems: Problems, progress: Progress
) -> Iterator[CalculationGroup]:
    """Each from the first side that has it intact. Groups that a side lacks are problems."""
    names = {dataset: layout.names(dataset) for dataset in layout.datasets}
    progress.begin("Reading groups", sum(map(len, names.values())), "groups")
    for dataset in names:
        present = {side: set(layout.groups[side].get(dataset, ())) for side in layout.sides}
        for name in names[dataset]:
            group = None
            for side in layout.sides:
                folder = tree.child(join(side, dataset, name))
                if name not in present[side]:
                    problems.add(
                        folder.location, "is missing, although the other side has this group"
                    )
                elif group is None:
                    with problems.recording():
                        group = _group(require_group(folder), dataset, name, problems)
            progress.advance()
            give_way()
            if group is not None:
                yield group


def require_group(tree: Tree) -> ZarrNode:
    node = read_node(tree)
    if node is None or node.is_array:
        raise DamagedError(tree.location, "has no group metadata")
    return node


def listed_rows(node: ZarrNode, problems: Problems) -> list[list[Any]]:
    """The group's `LISTS`, all of one length. Entries that are missing are blank."""
    stated = node.attributes.get("n_calc")
    lists = [value if isinstance(value := node.attributes.get(key), list) else [] for key in LISTS]
    if type(stated) is not int:
        problems.add(node.tree.location, "the attribute n_calc is missing, or is no whole number")
    count = len(lists[0]) or max(map(len, lists))
    for key, entries in zip(LISTS, lists, strict=True):
        if type(stated) is int and len(entries) != stated:
            cause = f"n_calc is {stated:,}, but the list {key} has {len(entries):,} entries"
            problems.add(node.tree.location, cause)
    return [e if len(e) == count else e[:count] + [""] * (count - len(e)) for e in lists]


def _group(node: ZarrNode, dataset: str, name: str, problems: Problems) -> CalculationGroup:
    lines = _lines_of(listed_rows(node, problems))
    starts = array.array("q", itertools.accumulate(map(len, lines), initial=0))
    sources = node.attributes.get("merged_from")
    merged_from = list(map(str, sources)) if isinstance(sources, list) else []
    return CalculationGroup(dataset, name, "\n".join(lines), starts, merged_from)


def _lines_of(lists: list[list[Any]]) -> list[str]:
    """The entries of each row, with tabs between them and no separator within them."""
    with contextlib.suppress(TypeError):  # an entry is no text
        whole = "".join(map("".join, lists))
        if "\t" not in whole and "\n" not in whole:
            return [f"{a}\t{b}\t{c}" for a, b, c in zip(*lists, strict=True)]
    rows = zip(*lists, strict=True)
    return ["\t".join(_SEPARATORS.sub(" ", str(cell)) for cell in row) for row in rows]


def has_calculations(root: Tree, first: Tree) -> bool:
    """Whether a store holds calculations, judged by the `first` group or array in it."""
    try:
        node = read_node(first)
    except RunglassError:
        return bool(sides_of(root))
    if node and node.is_array and first is not root and sides_of(root):
        # A group that lost its metadata.
        return (first.parent() or first).location.suffix == ".zarr"
    return node is not None and not node.is_array and "calc_id" in node.attributes
