"""The format `trace`: a netCDF file, or a Zarr group at a place, around it, or alone below it."""

import contextlib
from collections import deque
from collections.abc import Iterable

from runglass.backend.core.errors import RunglassError, UnsupportedError
from runglass.backend.core.progress import Progress
from runglass.backend.data.node import Node
from runglass.backend.data.source import Source
from runglass.backend.files import Place, Tree
from runglass.backend.files.place import is_whole_zip
from runglass.backend.formats import hdf5
from runglass.backend.formats.zarr.metadata import parse_array, read_node
from runglass.backend.formats.zarr.names import NODE_FILES, has_metadata
from runglass.backend.traces.names import GROUPS, POSTERIOR, STATS

_FIT = 70
#: How many folders or arrays one search may look into. Detection must not crawl.
_LOOKS = 64
#: A netCDF trace has one of these in its first bytes: as a group, an axis, or its writer's name.
_NETCDF_WORDS = (b"posterior", b"chain", b"arviz", b"ArviZ")


def probe(place: Place) -> int:
    """How well the place fits. Any file within one of a trace's groups stands for the trace."""
    if place.name and hdf5.probe(place):
        fits = any(word in place.head for word in _NETCDF_WORDS)
    elif not (place.name or place.exact):
        fits = True  # the search below it is left to `load`, which a better fit spares
    else:
        fits = _around(place)[0] is not None or _below(place) is not None
    return _FIT if fits else 0


def load(place: Place, progress: Progress) -> Source | None:
    """The trace that the place stands for, if there is one."""
    if place.name and hdf5.probe(place):
        return _load_netcdf(place, progress)
    tree, inner = _around(place)
    location = tree.location if tree and (inner or place.name) else place.location
    is_wrapped = tree is None and has_metadata(place.tree)
    tree = tree or _below(place)
    if tree is None:
        return None
    from runglass.backend.traces.zarr_source import ZarrStoreTrace

    return ZarrStoreTrace(location, tree, "/".join(inner[:2]), is_wrapped=is_wrapped)


def is_trace(tree: Tree) -> bool:
    """Whether a folder is a trace. One sign is enough, so that a damaged one is still known."""
    if not tree.is_dir(POSTERIOR):
        return False
    with contextlib.suppress(RunglassError):
        if (root := read_node(tree)) and "sampler_settings" in root.attributes:
            return True
    for group in map(tree.child, (POSTERIOR, STATS)):
        for entry in group.entries()[:_LOOKS]:
            with contextlib.suppress(RunglassError):
                node = read_node(group.child(entry.name)) if entry.is_dir else None
                if node and node.is_array and _are_draws(parse_array(node).dimension_names):
                    return True
    return False


def _are_draws(axis_names: Iterable[str | None]) -> bool:
    return {"chain", "draw"}.issubset(axis_names)


def _load_netcdf(place: Place, progress: Progress) -> Source | None:
    from runglass.backend.traces.source import Trace

    root = hdf5.load(place, progress)
    if root is None:
        return None
    with contextlib.suppress(RunglassError):
        if _has_posterior_draws(root):
            return Trace(place.location, place.tree, root)
    if root.close:
        root.close()
    return None


def _has_posterior_draws(root: Node) -> bool:
    posterior = (root.children or {}).get(POSTERIOR)
    children = (posterior.children if posterior else None) or {}
    for name in list(children)[:_LOOKS]:
        with contextlib.suppress(RunglassError):
            array = children[name].array
            if array and _are_draws(axis.name for axis in array.axes):
                return True
    return False


def _around(place: Place) -> tuple[Tree | None, list[str]]:
    """The trace that the place is part of, and the folders that lead from it to the place."""
    tree = place.tree
    if (not place.name or place.name in NODE_FILES) and is_trace(tree):
        return tree, []
    inner: list[str] = []
    if not set(GROUPS).isdisjoint(tree.location.path.parts):
        while parent := tree.parent():
            inner.insert(0, tree.location.name)
            if inner[0] in GROUPS and is_trace(parent):
                return parent, inner
            tree = parent
    return None, []


def _below(place: Place) -> Tree | None:
    """The one trace under a group path. Beside other arrays it is only part of a store."""
    top, forced = place.tree, place.forced
    if place.name or (place.exact and not (has_metadata(top) or is_whole_zip(place))):
        return None
    found: list[Tree] = []
    waiting = deque([top])
    looks_left = _LOOKS * (100 if forced else 1)
    while waiting and len(waiting) <= looks_left:
        looks_left -= 1
        tree = waiting.popleft()
        try:
            if tree is not top and is_trace(tree):
                found.append(tree)
            elif not _is_array(tree):
                folders = [e.name for e in tree.entries() if e.is_dir and e.name[0] != "."]
                waiting.extend(map(tree.child, folders[: looks_left + 1]))
            elif not forced:
                return None
        except RunglassError:
            continue  # a folder that cannot be listed holds no trace that we could show
    if forced and len(found) > 1:
        names = ", ".join(tree.location.relative_to(top.location).as_posix() for tree in found[:5])
        raise UnsupportedError(
            top.location, f"holds several traces ({names}); give the path of one"
        )
    return found[0] if len(found) == 1 and (forced or not waiting) else None


def _is_array(tree: Tree) -> bool:
    node = read_node(tree)
    return node is not None and node.is_array
