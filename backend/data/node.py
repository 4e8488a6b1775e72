"""The tree of nodes that a format gives: groups, arrays, tables, and links to other sources."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from runglass.backend.core.errors import RunglassError
from runglass.backend.core.progress import Progress
from runglass.backend.data.array import ArrayData
from runglass.backend.data.table import TableData
from runglass.backend.files import Location

#: A name and its value, as people read them.
TextFact = tuple[str, str]


class SourceLink(NamedTuple):
    """Something that opens as a source of its own, such as a run within a folder."""

    location: Location
    #: The kind that it seems to be. Opening it finds out for certain.
    kind: str


@dataclass(frozen=True, eq=False, kw_only=True)
class Node:
    """One item in a source's tree. It holds an array, a table, a link to a source, or other nodes.

    Parameters:
        array: Its values, if it is an array.
        table: Its records, if it is a table. Only a root can be one, and then has nothing else.
        link: The source that it stands for, if it opens as one of its own.
        children: The nodes below it by name, in the order to show. Names have no `/`. A
            dictionary will do, and `LazyChildren` is for large trees.
        attributes: JSON values for the inspector. An array's own need not be repeated here.
        kind: What it is, in a word or two, such as "Zarr group".
        summary: What follows its name in the tree, where that is not an array's shape and type.
        facts: Pairs of a name and a text that say how it is stored, for the inspector.
        measure: Gives further facts that take time to find, such as the size on disk.
        fault: The error that says why it cannot be read. A group may still have intact children.
        identity: The same for all ways to one group, so that links are not followed for ever.
        close: On a root, releases whatever the format holds open.
    """

    array: ArrayData | None = None
    table: TableData | None = None
    link: SourceLink | None = None
    children: Mapping[str, "Node"] | None = None
    attributes: Mapping[str, Any] = field(default_factory=dict)
    kind: str = ""
    summary: str = ""
    facts: Sequence[TextFact] = ()
    measure: Callable[[Progress], Sequence[TextFact]] | None = None
    fault: RunglassError | None = None
    identity: str = ""
    close: Callable[[], object] | None = None

    @property
    def is_inert(self) -> bool:
        """Whether it has nothing to show or open, as a file that no format reads."""
        return self.children is None and not (self.array or self.link or self.fault)

    @property
    def description(self) -> str:
        """A line for the tree: why it cannot be read, its summary, or its shape and type."""
        if self.fault:
            return self.fault.cause
        if self.array and not self.summary:
            return f"{format_shape(self.array.shape)}  {type_name(self.array.dtype)}"
        return self.summary


class LazyChildren(Mapping[str, Node]):
    """A group's children, which are listed and opened only when they are asked for.

    Parameters:
        names: Lists the children.
        child: Opens one by its name, or gives None if there is none. It may raise one of our
            errors, which then shows in that child's place.
    """

    def __init__(
        self, names: Callable[[], Iterable[str]], child: Callable[[str], Node | None]
    ) -> None:
        self._names, self._child = names, child

    def __getitem__(self, name: str) -> Node:
        node = self._child(name)
        if node is None:
            raise KeyError(name)
        return node

    def __iter__(self) -> Iterator[str]:
        return iter(self._names())

    def __len__(self) -> int:
        return sum(1 for _ in self)


def item_path(item: str | None) -> str:
    """The path of a node, from an item as a user typed it: with either slash, or none at all."""
    return (item or "").replace("\\", "/").strip("/")


def join(*parts: str) -> str:
    """A node's path within its source, from its parts. The root's is empty."""
    return "/".join(filter(None, parts))


def format_shape(shape: tuple[int, ...]) -> str:
    """A shape as people read it: `12 × 1,024`."""
    return " × ".join(f"{length:,}" for length in shape) or "scalar"


def type_name(dtype: np.dtype[Any]) -> str:
    """A type as people read it, with words in place of numpy's letters for text."""
    match dtype.kind:
        case "T":
            return "string"
        case "O":
            return "bytes"
        case "U":
            return f"string[{dtype.itemsize // 4}]"
        case "S":
            return f"bytes[{dtype.itemsize}]"
    return str(dtype)
