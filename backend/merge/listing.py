"""Every file below a folder, and a stamp that changes when any of them does."""

import hashlib
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from runglass.backend.core import limits
from runglass.backend.core.errors import DamagedError, LimitError, UnsupportedError, reading
from runglass.backend.core.waiting import one_look
from runglass.backend.files import Location, Tree, locate

T = TypeVar("T")
R = TypeVar("R")


@dataclass
class SourceListing:
    #: Name and size.
    files: dict[str, int] = field(default_factory=dict)
    stamp: str = ""
    empty_folders: list[str] = field(default_factory=list)
    #: Broken links, link loops, pipes and the like.
    unreadable: list[str] = field(default_factory=list)


@contextmanager
def source_tree(source: Location) -> Iterator[Tree]:
    with ExitStack() as stack:
        if source.is_remote:
            from runglass.backend.merge.served import served_place

            place = stack.enter_context(served_place(source))
        else:
            place = locate(source)
            stack.enter_context(closing(place.tree))
        if place.name:
            raise UnsupportedError(source, "is a file; a store is a folder, or a zip of one")
        yield place.tree


def in_waves(
    tree: Tree,
    function: Callable[[T], R],
    items: Iterable[T],
    share: Callable[[T], float] = lambda item: 1 / 8,
) -> Iterator[R]:
    """Like `map`. At a server, items whose shares add up to 1 are done side by side."""
    if not tree.location.is_remote:
        yield from map(function, items)
        return
    wave, load = [], 0.0
    for item in items:
        wave.append(item)
        if (load := load + share(item)) >= 1:
            yield from tree.side_by_side(function, wave)
            wave, load = [], 0.0
    yield from tree.side_by_side(function, wave)


def list_folder(tree: Tree) -> SourceListing:
    """Unlike `Tree.walk`, it passes over nothing, so that the plan can name it all."""
    listing = SourceListing()
    if tree.is_local:
        with reading(tree.location):
            listing.stamp = digest(_scan(str(tree.location), "", (), listing))
        return listing
    with one_look():
        listing.files = files = dict(tree.walk())
        if tree.location.is_remote:
            from runglass.backend.merge.served import passed_over

            listing.empty_folders, listing.unreadable = passed_over(tree)
        listing.unreadable += [name for name in tree.names() if name not in files]
        # All members of a zip have the zip's own stamp.
        stamps = tree.stamps(files) if tree.may_grow else [tree.stamp()] * len(files)
    listing.stamp = digest(map("{}:{}".format, files, stamps))
    return listing


def list_travelling(tree: Tree, name: str) -> SourceListing:
    """Names are relative to `name`, so a file has the one name ""."""
    if tree.is_dir(name):
        return list_folder(tree.child(name))
    return SourceListing({"": tree.size(name) or 0}, tree.stamp(name))


def folders_above(paths: Iterable[str]) -> dict[str, None]:
    """The folders that lead to the paths, each once, from the root ""."""
    folders = {"": None}
    for path in paths:
        while (path := path.rpartition("/")[0]) not in folders:
            folders[path] = None
    return folders


def digest(texts: Iterable[str]) -> str:
    joined = "\0".join(texts).encode(errors="surrogatepass")
    return hashlib.blake2b(joined, digest_size=16).hexdigest()


def changed_meanwhile(where: str) -> DamagedError:
    return DamagedError(where, "changed during the merge; run it again once it is left alone")


def _scan(path: str, prefix: str, above: tuple[str, ...], listing: SourceListing) -> Iterator[str]:
    """Fills in the listing, and yields what goes into its stamp."""
    if len(above) > limits.FOLDER_DEPTH:
        raise LimitError(path, f"folders are nested over {limits.FOLDER_DEPTH} deep")
    with os.scandir(path) as found:
        entries = sorted(found, key=lambda entry: entry.name)
    if prefix and not entries:
        listing.empty_folders.append(prefix[:-1])
    above = (*above, path)
    for entry in entries:
        name, status = prefix + entry.name, _status(entry)
        if status and stat.S_ISREG(status.st_mode):
            listing.files[name] = status.st_size
            yield f"{name}:{status.st_size}:{status.st_mtime_ns}:{status.st_ino}"
        elif status and stat.S_ISDIR(status.st_mode) and not _loops(entry, above):
            yield from _scan(entry.path, f"{name}/", above, listing)
        else:
            listing.unreadable.append(name)


def _status(entry: os.DirEntry[str]) -> os.stat_result | None:
    try:
        return entry.stat()
    except OSError:
        return None


def _loops(entry: os.DirEntry[str], above: tuple[str, ...]) -> bool:
    if not entry.is_symlink():
        return False
    return any(Path(path).resolve().is_relative_to(os.path.realpath(entry)) for path in above)
