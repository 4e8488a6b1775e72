"""A tree of nodes as a source. It gives any format `info`, `verify`, `extract` and the browser."""

import itertools
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from runglass.backend.core import limits
from runglass.backend.core.errors import CancelledError, LimitError, RequestError, RunglassError
from runglass.backend.core.problems import Problems
from runglass.backend.core.progress import Progress
from runglass.backend.data.array import ArrayData
from runglass.backend.data.array_part import ArrayPart, ChunkCache
from runglass.backend.data.indexing import Subscript
from runglass.backend.data.node import Node, SourceLink, item_path, join, type_name
from runglass.backend.data.source import Source
from runglass.backend.data.whole_array import extract_array, verify_array
from runglass.backend.files import Location, Tree
from runglass.backend.files.tree import require_inside

_NODES_SEARCHED = 200
_ARRAYS_SUGGESTED = 5


class NodeSource(Source):
    """The nodes below `root`, by their paths. Each is read alone, so a bad one spoils no other.

    It closes `tree`, and whatever the root holds open.
    """

    #: What messages call the whole.
    noun = "file"
    #: The name of the browser's tab, and what its tree says under a node without children.
    contents_title = "Arrays"
    empty_text = "No groups or arrays"
    #: What the browser says in place of a plot, for a node with children.
    group_hint = "{name} is a group. Open it in the tree, and choose an array."

    def __init__(self, kind: str, location: Location, tree: Tree, root: Node) -> None:
        super().__init__(location.name, location)
        self.kind, self.tree, self.root = kind, tree, root
        self._chunks = ChunkCache()
        #: Of the groups that were passed through, so that their metadata is not read again.
        self._children: dict[str, Mapping[str, Node]] = {}
        if root.fault:
            self.problems.record(root.fault)

    def node(self, path: str) -> Node | None:
        """The node at a path, or None if there is none. Its fault is listed under `problems`."""
        if not path:
            return self.root
        group, _, name = path.rpartition("/")
        return _child(self._children_of(group), name, self.problems)

    def child_names(self, path: str) -> list[str]:
        """The names of a group's children, in the order to show."""
        return list(iter(self._children_of(path)))  # asked for its length, it would list twice

    def walk(self, path: str = "", problems: Problems | None = None) -> Iterator[tuple[str, Node]]:
        """The node at `path` and all below it, parents first. Link loops are not followed."""
        if node := self.node(path):
            yield from self._walk(path, node, (), self.problems if problems is None else problems)

    def first_array(self, progress: Progress) -> str | None:
        """The path of an array to show at first: the largest of the first few."""
        sizes = {}
        for path, node in itertools.islice(self.walk(), _NODES_SEARCHED):
            progress.check()
            if node.array:
                sizes[path] = (node.array.dtype.kind in "iuf", math.prod(node.array.shape))
        return max(sizes, key=sizes.__getitem__, default=None)

    def preview(self, link: SourceLink, progress: Progress) -> "NodeSource | None":
        """The source behind one of its links, if that can show in place. It stays ours to close."""
        return None

    def part(self, array: ArrayData, rows: range | int | None = None) -> ArrayPart:
        """An array as views read it: chunks are cached, and corrupt ones are listed and marked."""
        return ArrayPart(array, rows, self._chunks, self.problems)

    def info(self, progress: Progress) -> dict[str, Any]:
        progress.begin("Reading metadata", unit="items")
        arrays, groups = {}, 0
        for path, node in self.walk():
            if node.array:
                arrays[path] = array_info(node.array)
            groups += node.children is not None
            progress.advance()
        if self.root.array:
            return {**arrays[""], "attributes": dict(self.root.array.attributes)}
        items = [{"path": path, **facts} for path, facts in arrays.items()]
        counts = {"groups": groups, "arrays": len(arrays)}
        return {**counts, "items": items, "attributes": dict(self.root.attributes)}

    def forget_fetched(self) -> None:
        self.tree.forget()

    def verify(self, progress: Progress) -> None:
        progress.begin("Decoding", unit="chunks")
        for _, node in self.walk():
            progress.check()
            if node.array:
                with self.problems.recording():
                    verify_array(node.array, self.problems, progress)

    def extract(
        self,
        item: str | None,
        selection: Subscript,
        output: Path,
        progress: Progress,
        *,
        overwrite: bool = False,
    ) -> None:
        array = self.require_array(item_path(item))
        sources = self.protected_from(output)
        extract_array(array, selection, output, progress, overwrite=overwrite, sources=sources)

    def require_array(self, path: str) -> ArrayData:
        """The array at a path. The error for anything else suggests some arrays that there are."""
        require_inside(self.tree, path)
        node = self.node(path)
        if node and node.array:
            return node.array
        if node and node.fault:
            raise node.fault
        nodes = itertools.islice(self.walk(path if node else "", Problems()), _NODES_SEARCHED)
        arrays = [found for found, below in nodes if below.array and found]
        cause = "is not an array" if node else f"is not in the {self.noun}"
        if arrays:
            cause += f"; name an array, such as {', '.join(arrays[:_ARRAYS_SUGGESTED])}"
        raise RequestError(self.location / path, cause)

    def close(self) -> None:
        self._chunks.clear()
        with self.problems.recording():
            if self.root.close:
                self.root.close()
        self.tree.close()

    def _children_of(self, path: str) -> Mapping[str, Node]:
        if path not in self._children:
            node = self.node(path)
            if node is None or node.children is None:
                return {}
            self._children[path] = node.children
        return self._children[path]

    def _walk(
        self, path: str, node: Node, above: tuple[str, ...], problems: Problems
    ) -> Iterator[tuple[str, Node]]:
        if node.identity and node.identity in above:
            return
        yield path, node
        if node.children is None:
            return
        with problems.recording():
            if len(above) > limits.FOLDER_DEPTH:
                cause = f"folders are nested over {limits.FOLDER_DEPTH} deep"
                raise LimitError(self.location / path, cause)
            for name in node.children:
                if child := _child(node.children, name, problems):
                    below = (*above, node.identity)
                    yield from self._walk(join(path, name), child, below, problems)


def array_info(array: ArrayData) -> dict[str, Any]:
    """What `runglass info` says of an array in any format."""
    return {
        "shape": list(array.shape),
        "dtype": type_name(array.dtype),
        "dimension_names": [axis.name or None for axis in array.axes],
    }


def _child(children: Mapping[str, Node], name: str, problems: Problems) -> Node | None:
    """One that cannot be opened comes back as a node with a fault, which is also listed."""
    try:
        node = children.get(name)
    except CancelledError:
        raise
    except RunglassError as error:
        node = Node(fault=error)
    if node and node.fault:
        problems.record(node.fault)
    return node
