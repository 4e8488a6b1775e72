"""Where a sharded store keeps its groups: `<side>/<dataset>/<name>.zarr`."""

from collections.abc import Iterator
from dataclasses import dataclass

from runglass.backend.core import limits
from runglass.backend.core.errors import LimitError
from runglass.backend.core.progress import Progress
from runglass.backend.data.node import join
from runglass.backend.files import Tree
from runglass.backend.formats.zarr.names import has_metadata

SIDES = ("p1", "p2")
CODE_FOLDER = "code"
#: A group's attributes that have one entry for each calculation.
LISTS = ("calc_id", "rel_path", "hftyp")


@dataclass(frozen=True)
class StoreLayout:
    """The names of a store's groups."""

    #: Side, then dataset, then the groups' names, each in name order. A plain folder of groups
    #: has the one side "", and groups that lie directly in a side are in the dataset "".
    groups: dict[str, dict[str, list[str]]]

    @property
    def sides(self) -> tuple[str, ...]:
        return tuple(self.groups)

    @property
    def datasets(self) -> list[str]:
        """Those of any side."""
        return sorted({dataset for datasets in self.groups.values() for dataset in datasets})

    def names(self, dataset: str) -> list[str]:
        """The dataset's groups on any side."""
        names = (name for side in self.groups.values() for name in side.get(dataset, ()))
        return sorted(dict.fromkeys(names))  # unlike a set's, these are mostly in order already


def find_layout(tree: Tree, progress: Progress) -> StoreLayout:
    """Find the groups at any depth, without reading them.

    A folder counts as a group if it is named `*.zarr` or has Zarr metadata, so one that lost its
    metadata is listed too. Hidden folders, and a plain folder's `code/`, are passed over.
    """
    progress.begin("Finding groups", unit="groups")
    groups: dict[str, dict[str, list[str]]] = {}
    for side in sides_of(tree) or ("",):
        found = _datasets(tree.child(side), "", (), progress, skip="" if side else CODE_FOLDER)
        groups[side] = dict(sorted(found))
    return StoreLayout(groups)


def sides_of(tree: Tree) -> tuple[str, ...]:
    """Which of `p1` and `p2` are there as plain folders."""
    return tuple(side for side in SIDES if tree.is_dir(side) and not has_metadata(tree, side))


def _datasets(
    tree: Tree, dataset: str, above: tuple[str, ...], progress: Progress, skip: str = ""
) -> Iterator[tuple[str, list[str]]]:
    if len(above) > limits.FOLDER_DEPTH:
        raise LimitError(tree.location, f"folders are nested over {limits.FOLDER_DEPTH} deep")
    here = tree.identity()
    if here in above:
        return
    names = []
    for name, is_dir in tree.entries():
        if not is_dir or name.startswith(".") or name == skip:
            continue
        if name.endswith(".zarr") or has_metadata(tree, name):
            names.append(name)
        else:
            yield from _datasets(tree.child(name), join(dataset, name), (*above, here), progress)
    progress.advance(len(names))
    if names:
        yield dataset, names
