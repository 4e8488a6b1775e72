"""Finding out what is at a server, with as few requests as will do."""

import itertools
import math
import time
from collections import Counter, deque
from collections.abc import Iterator

from runglass.backend.core import limits
from runglass.backend.core.errors import LimitError
from runglass.backend.files.remote.catalog import UNKNOWN, Catalog, listings_of
from runglass.backend.files.remote.guessing import Guesser
from runglass.backend.files.remote.line import Line
from runglass.backend.files.remote.service import (
    FileVersion,
    FolderListing,
    Reach,
    ServiceError,
    below,
    no_folder,
    split_path,
)

#: A stamp is at most so many seconds old. It is just under the pause between two polls.
STAMP_AGE = 0.9
#: Any other answer is trusted for so long, unless a change is noticed.
TRUSTED_AGE = 60.0
#: A folder with up to so many files below it is listed whole, which answers all questions on it.
#: They fit one page, since pages can only be fetched one after another.
SURVEYED_FILES = 999
#: After so many questions about single files within a stamp's age, a listing is cheaper.
_SINGLE_QUESTIONS = 2


class Directory:
    """The files and folders of a server. `root` is the folder of the tree that asks."""

    def __init__(self, line: Line) -> None:
        self.catalog = Catalog()
        self.guesser = Guesser(line, self.stat)
        self._line, self._service = line, line.service
        #: The folders that were listed whole, and how many files they had.
        self._surveyed: dict[str, int] = {}
        #: Folders that seem to have more files below them than this, or may not be listed.
        self._too_large: dict[str, float] = {}
        self._asked_at: deque[float] = deque([-math.inf] * _SINGLE_QUESTIONS, _SINGLE_QUESTIONS)

    def version(self, root: str, path: str, age: float = TRUSTED_AGE) -> FileVersion | None:
        known = self.catalog.file(path, age)
        if known is UNKNOWN and self._is_worth_surveying(path) and self.survey(root, age):
            known = self.catalog.file(path, TRUSTED_AGE)
        return self.stat(path, age) if known is UNKNOWN else known

    def stat(self, path: str, age: float = TRUSTED_AGE) -> FileVersion | None:
        """The version of a file, by a question about it alone."""
        with self._line.claim(("stat", path)):
            version = self.catalog.file(path, age, surely=True)
            if version is UNKNOWN:
                self._asked_at.append(time.monotonic())
                version = self._line.call(path, lambda: self._service.stat(path))
                self.catalog.note_file(path, version)
            return version

    def is_folder(self, root: str, path: str, age: float = TRUSTED_AGE) -> bool:
        for surveyed in (root, path):
            if (known := self.catalog.is_folder(path, age)) is not None:
                return known
            self.survey(surveyed, age)
        if (known := self.catalog.is_folder(path, age)) is not None:
            return known
        if self._too_large.get(path, math.inf) < math.inf:
            return True
        above, name = split_path(path)
        if not self._service.shows_folders and path != root:
            # The index page above is needed anyway, and an array's own may be very long.
            listing = self.listing(root, above, age)
            if name in listing.folders or listing.rules_out(name):
                return name in listing.folders
        if self._service.shows_folders and self.catalog.holds_a_file(path, age):
            return True
        told = self._line.call(path, lambda: self._service.is_folder(path))
        return self.listing(root, path, age).exists if told is None else told

    def listing(self, root: str, path: str, age: float = TRUSTED_AGE) -> FolderListing:
        if known := self.catalog.listing(path, age):
            return known
        if self.survey(root, age) and (known := self.catalog.listing(path, TRUSTED_AGE)):
            return known
        with self._line.claim(("listing", path)):
            if known := self.catalog.listing(path, age):
                return known
            told = self._line.call(path, lambda: self._service.listing(path))
            is_file = told is None and isinstance(self.catalog.file(path, age), FileVersion)
            listing = no_folder(Reach.SOME) if is_file else self.guesser.completed(path, told)
            self.catalog.note_listings({path: listing})
            return listing

    def survey(self, root: str, age: float = TRUSTED_AGE, most: int = SURVEYED_FILES) -> bool:
        """List all below `root`, unless that is more than `most` files. Says whether it did."""
        if not self._service.lists_deeply:
            return False
        # One listing of a folder that is known to be small serves all the folders in it.
        small = [each for each, count in list(self._surveyed.items()) if count <= SURVEYED_FILES]
        root = min((each for each in small if _holds(each, root)), key=len, default=root)
        with self._line.claim(("survey", root)):
            if root in self._surveyed and self.catalog.listing(root, age):
                return True
            if self._too_large.get(root, 0) >= most:
                return False
            files = self._line.call(root, lambda: self._files_below(root, most + 1))
            if files is None or len(files) > most:
                self._surveyed.pop(root, None)
                self._too_large[root] = math.inf if files is None else most
                for folder in _crowded_folders(root, [path for path, _ in files or ()]):
                    self._too_large.setdefault(folder, SURVEYED_FILES)
                return False
            self.catalog.note_listings(listings_of(root, files, Reach.ALL))
            self._surveyed[root] = len(files)
            return True

    def files(
        self, root: str, most: int = limits.REMOTE_FILES
    ) -> list[tuple[str, FileVersion | None]]:
        """The name of each file below `root`, in the order of a walk, and its version if told."""
        found = {
            at + name: version
            for at, listing in self.folders(root, most)
            for name, version in listing.files.items()
        }
        return sorted(found.items(), key=lambda file: file[0].split("/"))

    def folders(
        self, root: str, most: int = limits.REMOTE_FILES
    ) -> Iterator[tuple[str, FolderListing]]:
        """The listing of `root` and of each folder below it, after the prefix of its names."""
        self.survey(root, most=most)
        level, count = [""], 0
        for _ in range(limits.FOLDER_DEPTH):
            listings = list(zip(level, self._listings(root, level), strict=True))
            for at, listing in listings:
                files = listing.files | self._unlisted_chunks(below(root, at), listing)
                count += len(files)
                yield at, listing._replace(files=files)
            level = [f"{at}{name}/" for at, each in listings for name in each.folders]
            if count + len(level) > most:
                cause = f"has over {most:,} files, which is too many to list at a server"
                raise LimitError(self._line.location(root), cause)
            if not level:
                return
        cause = f"folders are nested over {limits.FOLDER_DEPTH} deep"
        raise LimitError(self._line.location(root), cause)

    def _listings(self, root: str, names: list[str]) -> Iterator[FolderListing]:
        paths = [below(root, name) for name in names]
        known = [self.catalog.listing(path, TRUSTED_AGE) for path in paths]
        lacking = [path for path, listing in zip(paths, known, strict=True) if not listing]
        fetched = self._line.batch().map(lambda path: self.listing(path, path), lacking)
        return (listing or next(fetched) for listing in known)

    def _unlisted_chunks(self, path: str, listing: FolderListing) -> dict[str, FileVersion]:
        chunks: dict[str, FileVersion] = {}
        if listing.reach is Reach.SOME:
            for document in listing.files.keys() & {"zarr.json", ".zarray"}:
                chunks |= self.guesser.chunk_files(path, document)
        return chunks

    def _is_worth_surveying(self, path: str) -> bool:
        """Not for the one file that is being followed, since its folder may be vast."""
        is_familiar = isinstance(self.catalog.file(path, math.inf), FileVersion)
        return not is_familiar or time.monotonic() - self._asked_at[0] < STAMP_AGE

    def _files_below(self, root: str, most: int) -> list[tuple[str, FileVersion]] | None:
        """None if listing is forbidden, where reading may well be allowed."""
        found = []
        try:
            for file in itertools.islice(self._service.files_below(root), most):
                self._line.check()
                found.append(file)
        except ServiceError as error:
            if error.status not in (401, 403):
                raise
            return None
        return found


def _crowded_folders(root: str, paths: list[str]) -> Iterator[str]:
    """The folders within `root` that hold most of the files, and likely more that follow."""
    depth = root.rstrip("/").count("/") + 2
    while inner := [path.split("/")[:depth] for path in paths if path.count("/") >= depth]:
        ((folder, count),) = Counter(map("/".join, inner)).most_common(1)
        if 2 * count <= len(paths):
            return
        yield folder
        depth += 1


def _holds(folder: str, path: str) -> bool:
    while len(path) > len(folder):
        path = split_path(path)[0]
    return path == folder
