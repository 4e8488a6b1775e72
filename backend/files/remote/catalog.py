"""What a server has said about its files and folders, and when."""

import enum
import math
import threading
import time
from collections.abc import Iterable, Iterator
from typing import Final

from runglass.backend.files.remote.service import (
    FileVersion,
    FolderListing,
    Reach,
    below,
    no_folder,
    split_path,
)

#: With more files than this, it starts afresh.
_MOST_FILES = 300_000


class Unknown(enum.Enum):
    UNKNOWN = enum.auto()


UNKNOWN: Final = Unknown.UNKNOWN


class Catalog:
    """Answers from what is at most `age` seconds old. An infinite age takes all ever heard.

    A writer that has changed one file has likely changed others, so any change that is noticed
    outdates all that was heard before it.
    """

    def __init__(self) -> None:
        self._files: dict[str, tuple[FileVersion | None, float]] = {}
        self._folders: dict[str, tuple[FolderListing, float]] = {}
        #: By folder, the files that were asked about or read since it was last listed.
        self._heard_singly: dict[str, dict[str, FileVersion | None]] = {}
        self._outdated_before = -math.inf
        #: How often all was outdated.
        self.changes = 0
        self._lock = threading.Lock()

    def file(self, path: str, age: float, *, surely: bool = False) -> FileVersion | Unknown | None:
        """None if there is no such file. With `surely`, an index page's silence is not enough."""
        since = self._since(age)
        version, heard = self._files.get(path, (UNKNOWN, -math.inf))
        for listing, name, is_last in self._listings_above(path, max(since, heard)):
            if (link := listing.files.get(name)) and link.broken_link:
                return link
            is_believed = listing.reach is Reach.ALL or not surely
            if is_believed and (listing.rules_out(name) or (is_last and name in listing.folders)):
                return None
        return version if heard >= since else UNKNOWN

    def is_listed_file(self, path: str, age: float) -> bool:
        folder, name = split_path(path)
        listing = self.listing(folder, age)
        return listing is not None and listing.reach is Reach.VISIBLE and name in listing.files

    def holds_a_file(self, folder: str, age: float) -> bool:
        """Whether a file directly in the folder has been asked about, and was there."""
        names = list(self._heard_singly.get(folder, ()))
        versions = (self.file(below(folder, name), age) for name in names)
        return any(isinstance(each, FileVersion) and not each.broken_link for each in versions)

    def is_folder(self, path: str, age: float) -> bool | None:
        """None if that is not known."""
        if listing := self.listing(path, age):
            return listing.exists
        folder, name = split_path(path)
        if (above := self.listing(folder, age)) and name in above.folders:
            return True
        version, heard = self._files.get(path, (None, 0.0))
        return False if version and heard >= self._since(age) else None

    def listing(self, path: str, age: float) -> FolderListing | None:
        since = self._since(age)
        listing, heard = self._folders.get(path, (None, -math.inf))
        for above, name, _ in self._listings_above(path, max(since, heard)):
            if above.rules_out(name) or name in above.files:
                return no_folder()
        return listing if heard >= since else None

    def note_file(self, path: str, version: FileVersion | None) -> None:
        with self._lock:
            now = self._moment(is_change=self.file(path, math.inf) not in (UNKNOWN, version))
            self._files[path] = (version, now)
            folder, name = split_path(path)
            self._heard_singly.setdefault(folder, {})[name] = version

    def note_listings(self, listings: dict[str, FolderListing]) -> None:
        with self._lock:
            now = self._moment(is_change=any(map(self._shows_change, listings, listings.values())))
            for path, listing in listings.items():
                self._heard_singly.pop(path, None)
                self._folders[path] = (listing, now)
                prefix = path.rstrip("/") + "/"
                for name, version in listing.files.items():
                    if version:
                        self._files[prefix + name] = (version, now)

    def forget(self) -> None:
        self._outdated_before = time.perf_counter()
        self.changes += 1

    def _shows_change(self, path: str, listing: FolderListing) -> bool:
        """Whether it differs from the folder's last listing, or from what its files told."""
        if self.listing(path, math.inf) not in (None, listing):
            return True
        return any(
            listing.files[name] not in (None, version)
            if name in listing.files
            else version is not None and listing.reach is Reach.ALL
            for name, version in self._heard_singly.get(path, {}).items()
        )

    def _since(self, age: float) -> float:
        return -1e300 if age == math.inf else max(self._outdated_before, time.perf_counter() - age)

    def _moment(self, *, is_change: bool) -> float:
        if len(self._files) > _MOST_FILES:
            self._files, self._folders, self._heard_singly = {}, {}, {}
        if is_change:
            self.forget()
        return time.perf_counter()

    def _listings_above(self, path: str, since: float) -> Iterator[tuple[FolderListing, str, bool]]:
        """Each with the name that leads on to `path`, and whether that is its last."""
        is_last = True
        while path != "/":
            path, name = split_path(path)
            listing, heard = self._folders.get(path, (None, -math.inf))
            if listing and heard >= since:
                yield listing, name, is_last
            is_last = False


def listings_of(
    root: str, files: Iterable[tuple[str, FileVersion | None]], reach: Reach
) -> dict[str, FolderListing]:
    """The listing of `root` and of each folder in it, from the paths of the files below it."""
    listings = {root: FolderListing({}, set(), reach)}
    for path, version in files:
        folder, name = split_path(path)
        inner = folder
        missing = []
        while inner not in listings and inner != "/":
            missing.append(inner)
            inner = split_path(inner)[0]
        if inner not in listings:
            continue  # it is not below the root
        for new in reversed(missing):
            above, last = split_path(new)
            listings[above].folders.add(last)
            listings[new] = FolderListing({}, set(), reach)
        listings[folder].files[name] = version
    for listing in listings.values():
        for name in listing.folders:  # tools mark a folder with an empty object of its name
            listing.files.pop(name, None)
    if not (listings[root].files or listings[root].folders):
        listings[root] = no_folder(reach)
    return listings
