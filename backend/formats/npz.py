"""numpy's `.npz` files: a zip of `.npy` files, each stored or deflated."""

import functools
import struct
import zipfile
from typing import Any

from runglass.backend.core.errors import DamagedError, cause_of
from runglass.backend.core.progress import Progress
from runglass.backend.core.units import format_bytes, format_count
from runglass.backend.data.node import LazyChildren, Node
from runglass.backend.files import Place, Tree, ZipTree
from runglass.backend.files.place import is_whole_zip
from runglass.backend.files.ranges import (
    RangeReader,
    SeekableStream,
    ZipMemberReader,
    range_reader,
    reader_of_zip,
)
from runglass.backend.files.tree import leads_outside
from runglass.backend.formats.npy import npy_node

_SUFFIX = ".npy"
#: Members by the parts of their names, since a key such as `layer/kernel` has a `/`.
_Members = dict[tuple[str, ...], zipfile.ZipInfo]


def probe(place: Place) -> int:
    """A zip on disk comes as a folder. One within a zip, or at a server, comes as a file."""
    is_named = place.location.suffix.lower() == ".npz"
    if place.name:
        return 90 if is_named and place.head.startswith(b"PK") else 0
    if not is_whole_zip(place):
        return 0
    return 90 if is_named and _holds_npy(place.tree) else 0


def load(place: Place, progress: Progress) -> Node | None:
    if place.name:
        archive = range_reader(place.tree, place.name)
    elif isinstance(place.tree, ZipTree) and is_whole_zip(place):
        archive = reader_of_zip(place.tree)
    else:
        return None
    return _group(place.tree, archive, _members(archive))


def _holds_npy(tree: Tree) -> bool:
    """Or nothing at all. A run or a store that was merely named `.npz` is left to its format."""
    return not tree.entries() or any(name.endswith(_SUFFIX) for name in tree.names())


class _RangeStream(SeekableStream):
    def __init__(self, file: RangeReader) -> None:
        super().__init__(file.size)
        self._file = file

    def readinto(self, buffer: Any) -> int:
        data = self._file.read(self.position, len(buffer))
        buffer[: len(data)] = data
        self.position += len(data)
        return len(data)


def _members(archive: RangeReader) -> _Members:
    try:
        with zipfile.ZipFile(_RangeStream(archive)) as listing:
            files = [member for member in listing.infolist() if not member.filename.endswith("/")]
    except (zipfile.BadZipFile, struct.error, OSError, RuntimeError, ValueError) as error:
        cause = f"the zip is cut off or damaged ({cause_of(error)})"
        raise DamagedError(archive.location, cause) from error
    parts = ((tuple(filter(None, member.filename.split("/"))), member) for member in files)
    return {name: member for name, member in parts if name and not leads_outside("/".join(name))}


def _group(tree: Tree, archive: RangeReader, members: _Members) -> Node:
    """An array is named as `np.load` names it, unless a group has that name too."""
    folders = {parts[0] for parts in members if len(parts) > 1}
    children: dict[str, _Members] = {}
    for (first, *rest), member in members.items():
        short = first.removesuffix(_SUFFIX)
        name = first if rest or not short or short in folders else short
        children.setdefault(name, {})[tuple(rest)] = member

    @functools.cache  # a reader keeps its bookmarks
    def child(name: str) -> Node | None:
        below = children.get(name)
        if below is None:
            return None
        return _array(tree, archive, below[()]) if () in below else _group(tree, archive, below)

    summary = format_count(len(members), "array")
    return Node(kind="NumPy archive", summary=summary, children=LazyChildren(children.keys, child))


def _array(tree: Tree, archive: RangeReader, member: zipfile.ZipInfo) -> Node:
    location = archive.location / member.filename.lstrip("/").removesuffix(_SUFFIX)
    facts = []
    if member.compress_type == zipfile.ZIP_DEFLATED:
        facts.append(("Deflated", format_bytes(member.compress_size)))
    return npy_node(tree, ZipMemberReader(archive, member, location), facts)
