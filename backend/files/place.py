"""What a path points at."""

import os
import stat
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from runglass.backend.core.errors import DamagedError, UnsupportedError, reading
from runglass.backend.files.archive_file import LocalArchive
from runglass.backend.files.folder import Folder
from runglass.backend.files.location import Location, LocationLike
from runglass.backend.files.mount import folder_at
from runglass.backend.files.tree import Tree
from runglass.backend.files.zipped import OpenZip, ZipTree

HEAD_BYTES = 65536
_ZIP_STARTS = (b"PK\x03\x04", b"PK\x05\x06")


@dataclass(frozen=True)
class Place:
    """What a format is asked about: a folder, or the file `name` in the folder `tree`.

    A zip counts as a folder.

    Parameters:
        location: The path as it was given, for messages and errors.
        tree: The folder, or the folder that holds the file.
        name: The file's name in `tree`. It is empty for a folder.
        head: The file's first 65,536 bytes, to tell its kind by.
        forced: Whether the format was named, and so also takes what it would leave to others.
        exact: Whether only what the place itself is counts. Otherwise a folder may also stand
            for a source that lies somewhere below it, as commands expect.
    """

    location: Location
    tree: Tree
    name: str = ""
    head: bytes = b""
    forced: bool = False
    exact: bool = False


def is_whole_zip(place: Place) -> bool:
    """Whether a place is a zip itself, and not something in one."""
    return isinstance(place.tree, ZipTree) and place.tree.archive.location == place.location


def locate(location: LocationLike) -> Place:
    """Find a folder, a file, a zip, or a path that goes on inside a zip, here or at a server.

    The caller closes `tree`.
    """
    given = Location.of(location)
    return _locate_at_server(given) if given.is_remote else _locate_on_disk(given.local_path)


def _locate_on_disk(path: Path) -> Place:
    on_disk = next((p for p in (path, *path.parents) if os.path.lexists(p)), path)
    if fault := Folder(on_disk).link_fault():
        raise fault
    with reading(path):
        mode = on_disk.stat().st_mode
    if stat.S_ISREG(mode):
        folder = folder_at(on_disk.parent)
        head = folder.read_range(on_disk.name, 0, HEAD_BYTES) or b""
        if head.startswith(_ZIP_STARTS):
            return _locate_in_zip(Location(path), OpenZip(LocalArchive(on_disk)))
        if on_disk == path:
            return Place(Location(path), folder, path.name, head)
    if on_disk != path:
        raise DamagedError(path, "no such file or folder")
    if not stat.S_ISDIR(mode):
        raise UnsupportedError(path, "is neither a file nor a folder")
    return Place(Location(path), folder_at(path))


def _locate_at_server(location: Location) -> Place:
    from runglass.backend.files.remote.finding import find
    from runglass.backend.files.remote.tree import RemoteArchive

    tree, name, head = find(location, HEAD_BYTES)
    try:
        if head.startswith(_ZIP_STARTS):
            return _locate_in_zip(location, OpenZip(RemoteArchive(tree, name, tree.close)))
        if tree.location / name != location:
            raise DamagedError(location, "no such file or folder")
    except BaseException:
        tree.close()
        raise
    return Place(location, tree, name, head)


@contextmanager
def place_in(tree: Tree, name: str) -> Iterator[Place]:
    """What `locate` finds for a file of a tree that is open already, and stays so."""
    location = tree.location / name
    if tree.is_local:
        place = locate(location)
    else:
        head = tree.read_range(name, 0, HEAD_BYTES) or b""
        if isinstance(tree, ZipTree) or not head.startswith(_ZIP_STARTS):
            yield Place(location, tree, name, head)
            return
        from runglass.backend.files.remote.tree import RemoteArchive

        place = _locate_in_zip(location, OpenZip(RemoteArchive(tree, name)))
    with closing(place.tree):
        yield place


def _locate_in_zip(location: Location, archive: OpenZip) -> Place:
    root = ZipTree(archive)
    inner = "/".join(location.relative_to(archive.location).parts)
    if not inner:
        return Place(location, _unwrapped(root))
    if root.is_dir(inner):
        return Place(location, root.child(inner))
    try:
        head = root.read_range(inner, 0, HEAD_BYTES)
        if head is None:
            raise DamagedError(location, "no such file or folder in the zip")
    except BaseException:
        archive.close()
        raise
    folder, _, name = inner.rpartition("/")
    return Place(location, root.child(folder), name, head)


def _unwrapped(root: ZipTree) -> ZipTree:
    """Zipping a folder wraps its content in a folder of that name."""
    entries = [entry for entry in root.entries() if entry.name != ".DS_Store"]
    return root.child(entries[0].name) if len(entries) == 1 and entries[0].is_dir else root
