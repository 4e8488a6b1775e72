"""Telling a Zarr store from other content, quickly."""

from collections import deque

from runglass.backend.core.errors import RunglassError
from runglass.backend.core.progress import Progress
from runglass.backend.data.source import Source
from runglass.backend.files import Place, Tree
from runglass.backend.formats.folder import is_readable_file, visible_entries
from runglass.backend.formats.zarr.names import CHUNK_KEY_PART, NODE_FILES, has_metadata
from runglass.backend.stores.layout import CODE_FOLDER, SIDES, sides_of
from runglass.backend.stores.merge_record import RECORD_FILE, WORK_FOLDER

#: How many folders are looked into for metadata, so that a wrong drop is refused at once.
_FOLDERS_SEARCHED = 400
_FOLDERS_SEARCHED_ON_REQUEST = 50_000
#: How many of a folder's items are looked at, and how deep, to tell that all are calculations.
_ITEMS_SAMPLED = 8
_DATASET_DEPTH = 6


def probe(place: Place) -> int:
    """Any of a node's files stands for it. Unless it is to be exact, any folder may hold some."""
    if _node_of(place):
        return 50
    return 50 if not place.name and (not place.exact or _is_one_store(place.tree)) else 0


def load(place: Place, progress: Progress) -> Source | None:
    tree = first = _node_of(place)
    if tree is None and not place.name:
        folders = _FOLDERS_SEARCHED_ON_REQUEST if place.forced else _FOLDERS_SEARCHED
        tree, first = place.tree, _first_node_below(place.tree, folders)
    if tree is None or first is None:
        return None
    from runglass.backend.stores.source import StoreSource

    # A zip that wraps its content in a folder keeps the path that the user knows.
    location = place.location if tree is place.tree and not place.name else tree.location
    return StoreSource(tree, location, first)


def _node_of(place: Place) -> Tree | None:
    """The group or array that the place is, or is a file or a chunk folder of."""
    if place.name not in ("", *NODE_FILES) and not CHUNK_KEY_PART.fullmatch(place.name):
        return None
    tree = place.tree
    while not has_metadata(tree):
        parent = tree.parent()
        if parent is None or not CHUNK_KEY_PART.fullmatch(tree.location.name):
            return None
        tree = parent
    return tree


def _is_one_store(tree: Tree) -> bool:
    """Whether a folder without metadata is a store as a whole, and does not merely hold some."""
    if tree.is_file(RECORD_FILE) or tree.is_dir(WORK_FOLDER):
        return True
    if tree.location.suffix == ".zarr":
        return _first_node_below(tree, _FOLDERS_SEARCHED) is not None
    from runglass.backend.stores.calculations import has_calculations

    if sides_of(tree):
        first = _first_node_below(tree, _FOLDERS_SEARCHED)
        return first is not None and has_calculations(tree, first)
    # One side, one dataset, or a plain folder of groups.
    entries = [entry for entry in visible_entries(tree) if entry.name != CODE_FOLDER]
    folders = [name for name, is_dir in entries if is_dir][:_ITEMS_SAMPLED]
    files = [name for name, is_dir in entries if not is_dir][:_ITEMS_SAMPLED]
    found = False
    for name in folders:
        group = _first_group(tree.child(name))
        if group is None:
            return False
        # One sound group vouches for those that have lost their metadata.
        if has_metadata(group) and not has_calculations(tree, group):
            return False
        found = found or has_metadata(group)
    return found and not any(is_readable_file(tree, name) for name in files)


def _first_group(tree: Tree) -> Tree | None:
    """The group that each first folder leads down to, unless that is in a store of its own."""
    for _ in range(_DATASET_DEPTH):
        if has_metadata(tree) or tree.location.suffix == ".zarr":
            return tree
        first = next((name for name, is_dir in visible_entries(tree) if is_dir), None)
        if first is None or sides_of(tree):
            break
        tree = tree.child(first)
    return None


def _first_node_below(root: Tree, folders: int) -> Tree | None:
    """Breadth first, except that the sides of a sharded store and `*.zarr` jump the queue."""
    waiting = deque([(root, "", False)])
    for _ in range(folders):
        if not waiting:
            break
        parent, name, promising = waiting.popleft()
        try:
            tree = parent.child(name)
            if has_metadata(tree):
                return tree
            below = [e.name for e in tree.entries() if e.is_dir and not e.name.startswith(".")]
        except RunglassError:
            continue
        ahead = {child for child in below if promising or child in SIDES or child[-5:] == ".zarr"}
        waiting.extendleft((tree, child, True) for child in reversed(below) if child in ahead)
        waiting.extend((tree, child, False) for child in below if child not in ahead)
    return None
