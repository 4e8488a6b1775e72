"""Any folder, as a tree of what is in it. Each item that a format reads is a link to a source."""

import contextlib
import functools
import os
import threading
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from runglass.backend.core import limits
from runglass.backend.core.atomic import check_output, overlaps
from runglass.backend.core.errors import (
    DamagedError,
    RequestError,
    RunglassError,
    UnsupportedError,
)
from runglass.backend.core.problems import Problems
from runglass.backend.core.progress import Progress
from runglass.backend.core.units import format_bytes
from runglass.backend.data.columns import natural_key
from runglass.backend.data.indexing import Subscript
from runglass.backend.data.node import LazyChildren, Node, SourceLink, item_path
from runglass.backend.data.node_source import NodeSource
from runglass.backend.data.source import Source
from runglass.backend.files import Location, Place, Tree, ZipTree
from runglass.backend.files.place import place_in
from runglass.backend.files.tree import FolderEntry, leads_outside, require_inside
from runglass.backend.files.zipped import is_quick_to_open
from runglass.backend.formats.registry import FOLDER, SWEEP, fitting_kinds, kind_title, open_source

#: A fit up to this is a guess, which only loading the file confirms.
_GUESSED_FIT = 20
#: To sort a listing, one file is probed for each of so many suffixes.
_SUFFIXES_SAMPLED = 32
#: How many of the top items are tried for something to show at first.
_FIRST_ITEMS = 12
_PREVIEWS_KEPT_OPEN = 8
#: No one array stands for a source of these kinds.
_KINDS_WITHOUT_PREVIEW = (FOLDER, SWEEP, "jsonl", "run", "runs", "trace", "weights")


def probe(place: Place) -> int:
    """Any folder fits, after all other formats. Documents that happen to be zips do not."""
    if isinstance(place.tree, ZipTree) and place.tree.archive.path.suffix.lower() != ".zip":
        return 0
    return 0 if place.name else 1


def load(place: Place, progress: Progress) -> Source | None:
    if place.name:
        return None
    if place.exact and (wrapped := _wrapped_source(place.tree)):
        source = open_source(wrapped.location, exact=True, progress=progress)
        place.tree.close()
        return source
    return FolderSource(place.location, place.tree)


class FolderSource(NodeSource):
    """A plain folder or zip. Opening reads nothing: each item is probed when it is asked for."""

    noun = "folder"
    contents_title = "Contents"
    empty_text = "Empty folder"
    group_hint = "Choose an item of {name} in the tree. Enter or a double click opens it."

    def __init__(self, location: Location, tree: Tree) -> None:
        super().__init__(FOLDER, location, tree, _folder_node(tree))
        #: By location, the oldest first.
        self._previews: dict[Location, NodeSource] = {}
        self._lock = threading.Lock()

    def preview(self, link: SourceLink, progress: Progress) -> NodeSource | None:
        if kept := self._previews.get(link.location):
            return kept
        source = open_source(link.location, exact=True, progress=progress)
        if not isinstance(source, NodeSource) or source.kind in _KINDS_WITHOUT_PREVIEW:
            source.close()
            return None
        self._adopt_problems(source)
        source.problems = self.problems  # so that corrupt chunks are listed as they are met
        with self._lock:
            kept = self._previews.setdefault(link.location, source)
            if kept is not source:
                source.close()
            if len(self._previews) > _PREVIEWS_KEPT_OPEN:
                self._previews.pop(next(iter(self._previews))).close()
        return kept

    def first_array(self, progress: Progress) -> str | None:
        """The first of the top items that has an array to preview. Nothing below is searched."""
        for name in self.child_names("")[:_FIRST_ITEMS]:
            progress.check()
            node = self.node(name)
            if node is None or node.link is None or node.link.kind in _KINDS_WITHOUT_PREVIEW:
                continue
            # One that does not open says why when it is chosen.
            with Problems().recording():
                inner = self.preview(node.link, progress)
                if inner and inner.first_array(progress) is not None:
                    return name
        return None

    def protected_from(self, output: Path) -> list[Path]:
        """The sources in the folder that `output` touches. It may lie anywhere else in it."""
        if not self.tree.is_local:
            return super().protected_from(output)
        if output.is_dir() and overlaps(output, self.path) and any(output.iterdir()):
            return [output]  # replacing it would take whatever sources it holds
        # A previewed source may be a link, and be named by the path that it leads to.
        paths = [p for inner in list(self._previews.values()) for p in inner.protected_from(output)]
        for way in _ways_down(self.path, output):
            if link := self._link_on(way)[0]:
                try:
                    with open_source(link.location, exact=True) as inner:
                        paths += inner.protected_from(output)
                except RunglassError:
                    paths.append(link.location.local_path)
        return paths

    def info(self, progress: Progress) -> dict[str, Any]:
        """What lies directly in the folder."""
        names = self.child_names("")
        progress.begin("Looking at items", len(names), "items")
        items = []
        for name in names:
            node = self.node(name)
            if node and (node.link or node.children is not None):
                kind = node.link.kind if node.link and node.link.kind != SWEEP else FOLDER
                items.append({"path": name, "kind": kind})
            progress.advance()
        return {"items": items, "other_files": len(names) - len(items)}

    def verify(self, progress: Progress) -> None:
        """Verify every source below, each as its own kind. Finding none is a problem."""
        if not self._verify_sources(set(), progress) and not self.problems:
            self.problems.add(self.location, "holds nothing that Runglass can verify")

    def extract(
        self,
        item: str | None,
        selection: Subscript,
        output: Path,
        progress: Progress,
        *,
        overwrite: bool = False,
    ) -> None:
        """`item` is the path of a source in the folder, and may go on to an array inside that."""
        path = item_path(item)
        require_inside(self.tree, path)
        link, within = self._link_on(path.split("/"))
        if link is None:
            cause = "is not a source in the folder" if path else "is a folder; name an item in it"
            raise RequestError(self.location / path, cause)
        check_output(output, overwrite=overwrite, sources=self.protected_from(output))
        with open_source(link.location, exact=True, progress=progress) as inner:
            inner.extract(within or None, selection, output, progress, overwrite=overwrite)
            self._adopt_problems(inner)

    def close(self) -> None:
        with self._lock:
            while self._previews:
                self._previews.popitem()[1].close()
        super().close()

    def _link_on(self, parts: list[str]) -> tuple[SourceLink | None, str]:
        """The first source on a way down from the folder, and the rest of the way."""
        for depth in range(1, len(parts) + 1):
            node = self.node("/".join(parts[:depth]))
            if node and node.link and node.children is None:
                return node.link, "/".join(parts[depth:])
        return None, ""

    def _verify_sources(self, seen: set[str], progress: Progress) -> int:
        """Returns how many there were. `seen` has the folders that were entered, against loops."""
        seen.add(self.root.identity)
        count = 0
        for _, node in self.walk():
            progress.check()
            if node.link is None or node.children is not None:
                continue
            with self.problems.recording(), open_source(node.link.location, exact=True) as inner:
                with inner.problems.recording():
                    if not isinstance(inner, FolderSource):
                        count += 1
                        inner.verify(progress)
                    elif inner.root.identity not in seen:
                        count += inner._verify_sources(seen, progress)
                self._adopt_problems(inner)
        return count

    def _adopt_problems(self, inner: Source) -> None:
        for problem in inner.problems:
            self.problems.add(*problem)


def visible_entries(tree: Tree) -> list[FolderEntry]:
    """A folder's entries, without the hidden ones."""
    return [entry for entry in tree.entries() if not entry.name.startswith(".")]


def is_readable_file(tree: Tree, name: str) -> bool:
    """Whether some format takes the file, or might if it were sound."""
    try:
        return _file_node(tree, name).link is not None
    except RunglassError:
        return True


def _folder_node(tree: Tree) -> Node:
    children = LazyChildren(functools.partial(_listing, tree), functools.partial(_item_node, tree))
    return Node(children=children, kind=kind_title(FOLDER), identity=tree.identity())


def _listing(tree: Tree) -> list[str]:
    """Folders, then files, and last the files of a suffix whose sample nothing reads."""
    if not tree.is_dir():
        raise DamagedError(tree.location, "the folder is not there any more")
    entries = sorted(visible_entries(tree), key=lambda entry: natural_key(entry.name))
    is_read: dict[str, bool] = {}
    folders, files, others = [], [], []
    for name, is_dir in entries:
        if is_dir:
            folders.append(name)
            continue
        suffix = PurePosixPath(name).suffix or name
        if suffix not in is_read and len(is_read) < _SUFFIXES_SAMPLED:
            is_read[suffix] = is_readable_file(tree, name)
        if is_read.get(suffix, True):
            files.append(name)
        else:
            others.append(name)
    return folders + files + others


def _item_node(tree: Tree, name: str) -> Node | None:
    if not name or leads_outside(name):
        return None
    if fault := tree.link_fault(name):
        raise fault
    if not tree.is_dir(name):
        return _file_node(tree, name) if tree.stamp(name) else None
    folder = tree.child(name)
    kind = _kind_at(Place(folder.location, folder, exact=True))
    if kind is None or kind == FOLDER:
        return _folder_node(folder)
    node = _link_node(folder.location, kind)
    if kind == SWEEP:  # it opens as its runs, and unfolds as its files
        return replace(_folder_node(folder), link=node.link, kind=node.kind, summary=node.summary)
    return node


def _file_node(tree: Tree, name: str) -> Node:
    size, kind = tree.size(name), None
    if size is None:  # a pipe or a device, which must not even be opened
        return Node(kind="special file")
    if tree.is_local and name.lower().endswith(".zip") and not is_quick_to_open(tree, name):
        kind = FOLDER
    else:
        with contextlib.suppress(UnsupportedError), place_in(tree, name) as place:
            kind = _kind_at(replace(place, exact=True))
    node = _link_node(tree.location / name, kind) if kind else Node(kind="file")
    title = "zip" if kind == FOLDER else node.summary
    summary = f"{title}  {format_bytes(size)}".strip()
    return replace(node, summary=summary, facts=[("Size", format_bytes(size))])


def _link_node(location: Location, kind: str) -> Node:
    return Node(link=SourceLink(location, kind), kind=kind_title(kind), summary=kind_title(kind))


def _kind_at(place: Place) -> str | None:
    """The kind that a place would open as, by the probes alone unless they only guess."""
    for kind, fit in fitting_kinds(place).items():
        if fit > _GUESSED_FIT or kind == FOLDER:
            return kind
        if place.name:
            with open_source(place.location, exact=True) as source:
                return source.kind
    return None


def _wrapped_source(tree: Tree) -> SourceLink | None:
    """The source that is all that a folder holds, at any depth."""
    for _ in range(limits.FOLDER_DEPTH):
        entries = visible_entries(tree)
        try:
            node = _item_node(tree, entries[0].name) if len(entries) == 1 else None
        except RunglassError:  # its row will say why
            return None
        if node is None or node.children is None:
            return node.link if node else None
        tree = tree.child(entries[0].name)
    return None


def _ways_down(folder: Path, path: Path) -> Iterator[list[str]]:
    """The names that lead from `folder` to `path`, as it is spelt and with its links resolved."""
    for spelling in {Path(os.path.abspath(path)), Path(os.path.realpath(path))}:  # noqa: PTH100
        for above in spelling.parents:
            with contextlib.suppress(OSError):
                if above.samefile(folder):
                    yield list(spelling.relative_to(above).parts)
