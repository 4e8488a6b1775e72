"""One calculation's share of each array in its group, on both sides.

Nothing in a store says which offsets index which array, so lengths and names have to tell.
"""

import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass

from runglass.backend.core.errors import DamagedError, RunglassError
from runglass.backend.core.problems import Problems
from runglass.backend.core.progress import Progress
from runglass.backend.data.array import ArrayData
from runglass.backend.data.node import join
from runglass.backend.files import Tree
from runglass.backend.formats.zarr.nodes import child_names, node_at
from runglass.backend.stores.calculations import CalculationGroup
from runglass.backend.stores.layout import StoreLayout

OFFSETS_SUFFIX = "_offsets"
#: Stands where the name of an offsets array would, for an array with a row a calculation.
ONE_EACH = "one row each"
_SHARED_LETTERS = 3


@dataclass(frozen=True)
class GroupMember:
    """An array of a group."""

    side: str
    name: str
    array: ArrayData | None
    #: Why there is no array.
    problem: str = ""

    @property
    def label(self) -> str:
        return join(self.side, self.name)

    @property
    def is_offsets(self) -> bool:
        return self.name.endswith(OFFSETS_SUFFIX)


@dataclass(frozen=True)
class CalculationShare:
    """The rows of an array that belong to one calculation."""

    member: GroupMember
    #: Along the first axis. None for an array that is not split by calculation.
    rows: range | None = None
    #: The label of the offsets array that gave `rows`, or `ONE_EACH`.
    indexed_by: str = ""
    #: All that fit the array's length, the likeliest first.
    choices: tuple[str, ...] = ()
    #: Whether another choice is as likely and gives other rows.
    is_guess: bool = False
    problem: str = ""


class GroupArrays:
    """The arrays of a group, on each side that has it."""

    def __init__(
        self, root: Tree, layout: StoreLayout, group: CalculationGroup, problems: Problems
    ) -> None:
        self._count, self._problems = len(group), problems
        paths = {side: join(side, group.dataset, group.name) for side in layout.sides}
        self.folders = {side: path for side, path in paths.items() if root.is_dir(path)}
        self.members: list[GroupMember] = []
        for side, folder in (self.folders or paths).items():
            with problems.recording():
                self._add_members(root, side, folder)
        #: The usable offsets arrays by label, each with its last entry.
        self.offsets: dict[str, tuple[GroupMember, ArrayData, int]] = {}
        for member in self.members:
            if member.is_offsets and member.array:
                with problems.recording():
                    self.offsets[member.label] = (member, member.array, self._total(member.array))

    def shares(
        self, row: int, chosen: Mapping[str, str], progress: Progress
    ) -> list[CalculationShare]:
        """`chosen` maps an array's label to the user's pick among its choices."""
        shares = []
        for member in self.members:
            progress.check()
            if not (member.is_offsets and member.label in self.offsets):
                try:
                    shares.append(self._share(member, row, chosen.get(member.label, "")))
                except RunglassError as error:
                    self._problems.record(error)
                    shares.append(CalculationShare(member, problem=error.cause))
        return shares

    def ranked_choices(self, member: GroupMember, array: ArrayData) -> list[tuple[int, str]]:
        """What fits the array's length, with how likely each is, the likeliest first."""
        ranked = [(1, ONE_EACH)] if array.shape[0] == self._count else []
        for label, (offsets, _, total) in self.offsets.items():
            if total == array.shape[0]:
                shared = _shared_name(offsets.name.removesuffix(OFFSETS_SUFFIX), member.name)
                ranked.append((shared or 1, label))
        if not ranked:
            cause = f"its length, {array.shape[0]:,}, is neither n_calc nor any offsets' last entry"
            raise DamagedError(array.location, cause)
        other_side = {label for label, (m, *_) in self.offsets.items() if m.side != member.side}
        return sorted(ranked, key=lambda choice: (-choice[0], choice[1] in other_side))

    def _add_members(self, root: Tree, side: str, folder: str) -> None:
        for name in child_names(root.child(folder)):
            node = node_at(root.child(join(folder, name)))
            if node.fault:
                self._problems.record(node.fault)
            if node.children is None:
                problem = node.fault.cause if node.fault else ""
                self.members.append(GroupMember(side, name, node.array, problem))

    def _total(self, array: ArrayData) -> int:
        if array.shape != (self._count + 1,) or array.dtype.kind not in "iu":
            cause = f"should hold n_calc + 1 = {self._count + 1:,} whole numbers"
            raise DamagedError(array.location, cause)
        return int(array.read((-1,)))

    def _share(self, member: GroupMember, row: int, wanted: str) -> CalculationShare:
        array = member.array
        if array is None or member.is_offsets:
            return CalculationShare(member, problem=member.problem or "these offsets are damaged")
        if not array.shape:
            return CalculationShare(member)
        ranked = self.ranked_choices(member, array)
        choices = tuple(label for _, label in ranked)
        if wanted in choices:
            return CalculationShare(member, self._rows(wanted, row), wanted, choices)
        rows = [self._rows(label, row) for rank, label in ranked if rank == ranked[0][0]]
        is_guess = any(other != rows[0] for other in rows)
        return CalculationShare(member, rows[0], choices[0], choices, is_guess)

    def _rows(self, choice: str, row: int) -> range:
        if choice == ONE_EACH:
            return range(row, row + 1)
        _, array, total = self.offsets[choice]
        start, stop = array.read((slice(row, row + 2),)).tolist()
        if not 0 <= start <= stop <= total:
            cause = f"the offsets of row {row:,}, {start:,} to {stop:,}, are out of order"
            raise DamagedError(array.location, cause)
        return range(start, stop)


def _shared_name(stem: str, name: str) -> int:
    """How much the names share at the start of a word, as `atom` and `atomic_number` do."""
    words = [[text, *re.findall(r"[^\W_]+", text)] for text in (stem.lower(), name.lower())]
    scores = [_shared_start(first, second) for first in words[0] for second in words[1]]
    return max(scores) + (stem == name)


def _shared_start(first: str, second: str) -> int:
    if first == second != "":
        return len(first) + _SHARED_LETTERS
    pairs = zip(first, second, strict=False)
    length = len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)))
    return length if length >= _SHARED_LETTERS else 0
