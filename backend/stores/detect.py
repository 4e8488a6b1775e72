"""Telling a Zarr store from other content, quickly."""

import re
from collections import deque

from runglass.backend.errors import RunglassError
from runglass.backend.files import Place, Tree
from runglass.backend.source import Source
from runglass.backend.stores.layout import METADATA_FILES, SIDES, has_metadata

_FILES_OF_A_NODE = (*METADATA_FILES, ".zattrs", ".zmetadata")
_CHUNK_KEY_PART = re.compile(r"(c|\d+)(\.\d+)*")
#: How many folders are looked into for metadata, so that a wrong drop is refused at once.
_FOLDERS_SEARCHED = 400
_FOLDERS_SEARCHED_ON_REQUEST = 50_000


def open_store_at(place: Place, forced: bool) -> Source | None:
    tree = _store_at(place, _FOLDERS_SEARCHED_ON_REQUEST if forced else _FOLDERS_SEARCHED)
    if tree is None:
        return None
    from runglass.backend.stores.source import StoreSource

    # A zip that wraps its content in a folder keeps the path that the user knows.
    return StoreSource(tree, place.path if tree is place.tree and not place.name else tree.path)


def _store_at(place: Place, folders: int) -> Tree | None:
    tree = place.tree
    if place.name in _FILES_OF_A_NODE:
        return tree if has_metadata(tree) else None
    if place.name:
        return _array_above(tree) if _CHUNK_KEY_PART.fullmatch(place.name) else None
    return _array_above(tree) or (tree if _has_metadata_below(tree, folders) else None)


def _array_above(tree: Tree) -> Tree | None:
    """The node whose chunks are in this folder."""
    while not has_metadata(tree):
        parent = tree.parent()
        if parent is None or not _CHUNK_KEY_PART.fullmatch(tree.path.name):
            return None
        tree = parent
    return tree


def _has_metadata_below(root: Tree, folders: int) -> bool:
    """Breadth first, except that the sides of a sharded store and `*.zarr` jump the queue."""
    waiting = deque([(root, "", False)])
    for _ in range(folders):
        if not waiting:
            break
        parent, name, promising = waiting.popleft()
        try:
            if has_metadata(parent, name):
                return True
            tree = parent.child(name)
            below = [e.name for e in tree.entries() if e.is_dir and not e.name.startswith(".")]
        except RunglassError:
            continue
        for child in below:
            if promising or child in SIDES or child.endswith(".zarr"):
                waiting.appendleft((tree, child, True))
            else:
                waiting.append((tree, child, False))
    return False
