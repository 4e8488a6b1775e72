"""The source arrays with absent chunks, which a merge cannot tell from lost ones."""

from collections import Counter
from typing import NamedTuple

from runglass.backend.core.problems import Problem
from runglass.backend.data.node import join
from runglass.backend.files import Location
from runglass.backend.merge.group_survey import GroupSurvey


class SparseArray(NamedTuple):
    """An array of a source group, of whose `chunks` some are `absent`."""

    #: Within the store.
    group: str
    name: str
    absent: int
    chunks: int

    @property
    def path(self) -> str:
        return join(self.group, self.name)


class Absences(NamedTuple):
    """All of a source's arrays with absent chunks. Rare cases come first: they are the suspects."""

    arrays: tuple[SparseArray, ...] = ()
    #: One for each array name in a dataset's side.
    notices: tuple[Problem, ...] = ()


def find_absences(source: Location, groups: list[GroupSurvey]) -> Absences:
    alike: dict[tuple[str, str], list[SparseArray]] = {}
    for group in groups:
        for name, array in group.arrays.items():
            if array.absent_chunks:
                sparse = SparseArray(group.path, name, array.absent_chunks, array.chunks)
                alike.setdefault((_folder_of(group.path), name), []).append(sparse)
    group_counts = Counter(_folder_of(group.path) for group in groups)
    arrays, notices = list[SparseArray](), []
    for (folder, name), found in sorted(alike.items(), key=lambda item: len(item[1])):
        places = _places(found, group_counts[folder])
        cause = f"the array {name} has absent chunks, merged as the fill value, in {places}"
        notices.append(Problem(str(source / folder), cause))
        arrays += found
    return Absences(tuple(arrays), tuple(notices))


def _places(arrays: list[SparseArray], group_count: int) -> str:
    """No group is left out, since any of them may have lost data."""
    if len(arrays) == group_count > 1 and all(array.absent == array.chunks for array in arrays):
        return f"all {group_count:,} groups (none is stored)"
    return ", ".join(
        f"{array.group.rpartition('/')[2]} ({array.absent:,} of {array.chunks:,})"
        for array in arrays
    )


def _folder_of(group: str) -> str:
    return group.rpartition("/")[0]
