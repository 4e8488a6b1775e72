"""What must hold between the attributes, offsets and arrays of a store of calculations."""

from collections import Counter, defaultdict

from runglass.backend.core.problems import Problems
from runglass.backend.core.progress import Progress
from runglass.backend.data.array import ArrayData
from runglass.backend.files import Tree
from runglass.backend.formats.zarr.metadata import ZarrNode
from runglass.backend.stores.calculations import listed_rows, read_groups, require_group
from runglass.backend.stores.layout import LISTS, StoreLayout
from runglass.backend.stores.ragged import GroupArrays


def check_calculations(
    root: Tree, layout: StoreLayout, problems: Problems, progress: Progress
) -> None:
    # For each side of a dataset: the array names of each of its groups.
    names: defaultdict[tuple[str, str], dict[str, frozenset[str]]] = defaultdict(dict)
    for group in read_groups(root, layout, problems, progress):
        arrays = GroupArrays(root, layout, group, problems)
        nodes = []
        for side, folder in arrays.folders.items():
            members = frozenset(member.name for member in arrays.members if member.side == side)
            names[side, group.dataset][folder] = members
            with problems.recording():
                nodes.append(require_group(root.child(folder)))
        _check_sides(nodes, problems)
        _check_lengths(arrays, problems)
    for groups in names.values():
        _check_names(root, groups, problems)


def _check_lengths(arrays: GroupArrays, problems: Problems) -> None:
    for member in arrays.members:
        with problems.recording():
            if member.array and member.label in arrays.offsets:
                _check_offsets(member.array, problems)
            elif member.array and member.array.shape and not member.is_offsets:
                arrays.ranked_choices(member, member.array)


def _check_names(root: Tree, groups: dict[str, frozenset[str]], problems: Problems) -> None:
    counts = Counter(name for names in groups.values() for name in names)
    usual = {name for name, count in counts.items() if 2 * count >= len(groups)}
    for folder, names in groups.items():
        for name in sorted(usual - names):
            problems.add(root.label(folder), f"lacks {name}, which others of its dataset have")


def _check_sides(nodes: list[ZarrNode], problems: Problems) -> None:
    lists = [listed_rows(node, problems) for node in nodes]
    for node, rows in zip(nodes[1:], lists[1:], strict=True):
        for key, ours, theirs in zip(LISTS, rows, lists[0], strict=True):
            if ours != theirs:
                problems.add(node.tree.location, f"its {key} differs from the other side's")


def _check_offsets(array: ArrayData, problems: Problems) -> None:
    offsets = array.read()
    if offsets[0] != 0:
        problems.add(array.location, f"the offsets start at {offsets[0]:,}, not at 0")
    falls = (offsets[1:] < offsets[:-1]).nonzero()[0]
    if falls.size:
        problems.add(array.location, f"the offsets fall after row {falls[0]:,}")
