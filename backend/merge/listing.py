"""Every file below a folder, and a stamp that changes when any of them does."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from runglass.backend.errors import DamagedError, UnsupportedError
from runglass.backend.files import Tree, locate
from runglass.backend.stores.layout import identity, join


@dataclass
class Listing:
    #: Name and size.
    files: dict[str, int]
    stamp: str
    empty_folders: list[str] = field(default_factory=list)
    #: Broken links, link loops, pipes and the like.
    unreadable: list[str] = field(default_factory=list)


@contextmanager
def source_tree(path: Path) -> Iterator[Tree]:
    place = locate(path)
    with closing(place.tree) as tree:
        if place.name:
            raise UnsupportedError(path, "is a file; a store is a folder, or a zip of one")
        yield tree


def list_folder(tree: Tree) -> Listing:
    files = dict(tree.walk())
    listing = Listing(files, _stamp(tree, files))
    # A walk passes over what is no file. A chunk behind a broken link would then read as zeros.
    for folder in (folders := folders_above(files)):
        for name, is_dir in tree.child(folder).entries():
            path = join(folder, name)
            if path not in files and path not in folders:
                _note_fileless(tree, path, is_dir, listing)
    return listing


def list_travelling(tree: Tree, name: str) -> Listing:
    """Names are relative to `name`, so a file has the one name ""."""
    if tree.is_dir(name):
        return list_folder(tree.child(name))
    return Listing({"": tree.size(name) or 0}, _stamp(tree, [name]))


def folders_above(paths: Iterable[str]) -> dict[str, None]:
    """The folders that lead to the paths, in order, from the root ""."""
    folders = {"": None}
    for path in paths:
        while (path := path.rpartition("/")[0]) not in folders:
            folders[path] = None
    return folders


def _stamp(tree: Tree, names: Iterable[str]) -> str:
    return digest(f"{name}:{tree.stamp(name)}" for name in names)


def digest(texts: Iterable[str]) -> str:
    joined = "\0".join(texts).encode(errors="surrogatepass")
    return hashlib.blake2b(joined, digest_size=16).hexdigest()


def changed_meanwhile(where: str) -> DamagedError:
    return DamagedError(where, "changed during the merge; run it again once it is left alone")


def _note_fileless(tree: Tree, path: str, is_dir: bool, listing: Listing) -> None:
    above = (identity(tree.child(folder)) for folder in folders_above([path]))
    here = Path(identity(tree.child(path)))
    if not is_dir or any(Path(folder).is_relative_to(here) for folder in above):
        listing.unreadable.append(path)
    elif entries := tree.child(path).entries():
        for entry in entries:
            _note_fileless(tree, join(path, entry.name), entry.is_dir, listing)
    else:
        listing.empty_folders.append(path)
