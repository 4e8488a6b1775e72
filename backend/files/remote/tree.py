"""A folder at a server, and a zip in one."""

import functools
import io
import math
import zipfile
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any, TypeVar

import xxhash

from runglass.backend.core import limits
from runglass.backend.core.cache import ByteCache
from runglass.backend.core.errors import DamagedError
from runglass.backend.core.waiting import one_look, seconds_looking
from runglass.backend.files.archive_file import ArchiveFile
from runglass.backend.files.ranges import SeekableStream
from runglass.backend.files.remote.catalog import UNKNOWN
from runglass.backend.files.remote.contents import ServerContents
from runglass.backend.files.remote.directory import (
    STAMP_AGE,
    SURVEYED_FILES,
    TRUSTED_AGE,
    Directory,
)
from runglass.backend.files.remote.line import Line
from runglass.backend.files.remote.service import FileVersion, Reach, below, split_path
from runglass.backend.files.remote.stored import BLOCK_BYTES
from runglass.backend.files.tree import FilePart, FolderEntry, Tree, as_parts, require_inside

T = TypeVar("T")
R = TypeVar("R")

#: A reader that has gone through so much of a file in order has as much again fetched ahead...
_LEAST_RUN_BYTES = 4 * BLOCK_BYTES
#: ...up to this, in requests of a quarter of it.
_MOST_AHEAD_BYTES = 16 * limits.MIB
_RUNS_WATCHED = 256
_BLOCKS_KEPT = 64
_SURELY_FILES = (".json", ".zarray", ".zattrs", ".zgroup", ".zmetadata")
#: More stamps than this are worth a listing of several pages, if it has at most so many for each.
_MANY_STAMPS, _LISTED_FOR_A_STAMP = 256, 16


class Visit:
    """What the trees that come from one `locate` share. Another visit asks the server anew."""

    def __init__(self, line: Line) -> None:
        self.line = line
        self.directory = Directory(line)
        self.contents = ServerContents(line, self.directory)
        #: For a file and the end of its last read: where that run began, and what is asked for.
        self._runs: dict[tuple[str, int], tuple[int, int]] = {}

    def read_range(
        self, path: str, start: int, length: int, pinned: FileVersion | None = None
    ) -> bytes | None:
        """As `ServerContents.read_range`, and fetching ahead of a reader that goes in order."""
        stop = start + length
        began, asked = self._runs.pop((path, start), (start, stop))
        if start - began >= _LEAST_RUN_BYTES:
            step = max(BLOCK_BYTES, min(start - began, _MOST_AHEAD_BYTES) // 4)
            asked = max(asked, stop)
            while asked + step <= stop + 4 * step:
                self.line.ahead(
                    functools.partial(self.contents.read_range, path, asked, step, pinned)
                )
                asked += step
        if len(self._runs) > _RUNS_WATCHED:
            self._runs = {}
        if start >= 0:
            self._runs[path, stop] = (began, asked)
        return self.contents.read_range(path, start, length, pinned)


class RemoteTree(Tree):
    """A folder at a server.

    A stamp is at most a second old. Other answers come from earlier listings and reads for a
    minute, or until a stamp shows that something has changed.
    """

    is_local, may_grow = False, True

    def __init__(self, visit: Visit, path: str) -> None:
        self.location = visit.line.location(path)
        self._visit, self._path = visit, path
        self._line, self._directory = visit.line, visit.directory

    @property
    def can_list(self) -> bool:
        if self._line.service.lists_deeply:
            return True
        return self._directory.listing(self._path, self._path).reach is not Reach.SOME

    def listing_gap(self) -> str:
        return self._directory.guesser.gap_at(self._path)

    def refuse_guesses(self) -> None:
        """From now on, listing a folder that the server will not list raises `UnsupportedError`."""
        self._directory.guesser.refuses = True

    def hides_dotted_names(self) -> bool:
        return self._directory.listing(self._path, self._path).reach is Reach.VISIBLE

    def passed_over(self) -> tuple[list[str], list[str]]:
        """What `names` leaves out: the empty folders, and pipes, link loops and the like."""
        folders = sorted(self._directory.folders(self._path))
        empty = [at[:-1] for at, each in folders if at and not (each.files or each.folders)]
        return empty, [at + name for at, each in folders for name in sorted(each.others)]

    def child(self, name: str) -> "RemoteTree":
        return RemoteTree(self._visit, self._path_of(name))

    def parent(self) -> "RemoteTree | None":
        is_top = self._path == self._line.service.top
        return None if is_top else RemoteTree(self._visit, split_path(self._path)[0])

    def entries(self) -> list[FolderEntry]:
        files, folders, *_ = self._directory.listing(self._path, self._path)
        return sorted(FolderEntry(name, name in folders) for name in (*files, *folders))

    def walk(self) -> Iterator[tuple[str, int]]:
        files = self._directory.files(self._path)
        asked = self.side_by_side(self.version, [name for name, told in files if not told])
        versions = ((name, told or next(asked)) for name, told in files)
        return ((name, each.size) for name, each in versions if each and not each.broken_link)

    def names(self) -> Iterator[str]:
        return (name for name, _ in self._directory.files(self._path))

    def broken_links(self) -> Iterator[DamagedError]:
        if not self._line.service.has_links:
            return iter(())
        return filter(None, (self._fault_of(each) for _, each in self._directory.files(self._path)))

    def link_fault(self, name: str = "") -> DamagedError | None:
        return self._fault_of(self.version(name)) if self._line.service.has_links else None

    def require_current(self) -> None:
        """A folder is always read as it is now."""

    def is_dir(self, name: str = "") -> bool:
        return self._directory.is_folder(self._path, self._path_of(name))

    def is_file(self, name: str) -> bool:
        is_listed = self._directory.catalog.is_listed_file(self._path_of(name), TRUSTED_AGE)
        return is_listed or self.version(name) is not None

    def size(self, name: str) -> int | None:
        version = self.version(name)
        return version.size if version and not version.broken_link else None

    def stamp(self, name: str = "") -> str:
        path, catalog = self._path_of(name), self._directory.catalog
        was_folder, age = catalog.is_folder(path, math.inf) if name else True, _stamp_age()
        if not was_folder and (version := self.version(name, age)):
            return _stamp_of(version)
        # Where a folder shows only by guessing its files, an absent name is not worth that.
        if not was_folder and not (
            self._line.service.shows_folders
            and not name.endswith(_SURELY_FILES)
            and self._directory.is_folder(self._path, path, age)
        ):
            return ""
        files, folders, _, exists, _ = self._directory.listing(self._path, path, age)
        return f"0:{_hashed('/'.join(sorted([*files, *folders])))}:0" if exists else ""

    def stamps(self, names: Iterable[str]) -> list[str]:
        wanted, catalog = list(names), self._directory.catalog
        with one_look():
            lacking = sum(catalog.file(self._path_of(n), _stamp_age()) is UNKNOWN for n in wanted)
            most = _LISTED_FOR_A_STAMP * lacking if lacking > _MANY_STAMPS else SURVEYED_FILES
            if lacking < 2 or self._directory.survey(self._path, _stamp_age(), most):
                return list(map(self.stamp, wanted))
            return super().stamps(wanted)

    def written_at(self, name: str = "") -> float | None:
        version = self.version(name)
        return version.written_at if version else None

    def version(self, name: str, age: float = TRUSTED_AGE) -> FileVersion | None:
        return self._directory.version(self._path, self._path_of(name), age)

    def read(self, name: str, limit: int = limits.WHOLE_FILE_BYTES) -> bytes | None:
        return self._visit.contents.read_whole(self._path_of(name), limit)

    def read_range(self, name: str, start: int, length: int) -> bytes | None:
        return self._visit.read_range(self._path_of(name), start, length)

    def side_by_side(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        return self._line.batch().map(function, items)

    def prefetch(self, parts: Iterable[FilePart | str]) -> None:
        for part in as_parts(parts):
            self._line.ahead(functools.partial(self._read_ahead, part))

    def prefetch_stamps(self, names: Iterable[str]) -> None:
        catalog, age = self._directory.catalog, _stamp_age()
        for path in map(self._path_of, names):
            if catalog.file(path, age) is UNKNOWN and catalog.file(path, math.inf) is not UNKNOWN:
                self._line.ahead(functools.partial(self._directory.stat, path, age))

    def prefetch_listing(self) -> None:
        self._line.ahead(self.entries)

    def forget(self) -> None:
        self._directory.catalog.forget()

    def changes_noticed(self) -> int:
        return self._directory.catalog.changes

    def open(self, name: str) -> IO[bytes]:
        return io.BufferedReader(self.pinned(name), BLOCK_BYTES)

    def pinned(self, name: str) -> "PinnedFile":
        version = self.version(name)
        if version is None or version.broken_link:
            raise self._fault_of(version) or DamagedError(self.label(name), "no such file")
        return PinnedFile(self._visit, self._path_of(name), version)

    def close(self) -> None:
        self._line.close()

    def _path_of(self, name: str) -> str:
        require_inside(self, name)
        return below(self._path, name)

    def _fault_of(self, version: FileVersion | None) -> DamagedError | None:
        if version is None or not version.broken_link:
            return None
        return DamagedError(self._line.location(version.broken_link), "is a broken link")

    def _read_ahead(self, part: FilePart) -> None:
        if part.length is None:
            self._visit.contents.read_ahead(self._path_of(part.name))
        else:
            self._read_part(part)

    def _read_part(self, part: FilePart) -> bytes | DamagedError | None:
        """A part of a batch, which says itself what is to come."""
        name, start, length = part
        if length is None:
            return super()._read_part(part)
        try:
            return self._visit.contents.read_range(self._path_of(name), start, length)
        except DamagedError as error:
            return error

    def _read_block(self, stream: IO[bytes], name: str, length: int) -> bytes:
        return stream.read(length)


class PinnedFile(SeekableStream):
    """One version of a file at a server. Once it is another, only the cache can supply more."""

    def __init__(self, visit: Visit, path: str, version: FileVersion) -> None:
        super().__init__(version.size)
        self.version = version
        self._visit, self._path = visit, path
        # A block of a zip may hold hundreds of members, which are read one by one.
        self._blocks: ByteCache[int, memoryview] = ByteCache(_BLOCKS_KEPT * BLOCK_BYTES)

    def part(self, start: int, length: int) -> bytes:
        """For any thread."""
        number, within = divmod(start, BLOCK_BYTES)
        if not 0 < length <= BLOCK_BYTES - within:
            return self._read(start, length)
        block = self._blocks.fetch(
            number, lambda: memoryview(self._read(start - within, BLOCK_BYTES))
        )
        return bytes(block[within : within + length])

    def prefetch(self, start: int, length: int) -> None:
        numbers = range(start // BLOCK_BYTES, (start + length) // BLOCK_BYTES + 1)
        if any(self._blocks.get(number) is None for number in numbers):
            self._visit.line.ahead(functools.partial(self.part, start, length))

    def _read(self, start: int, length: int) -> bytes:
        return self._visit.contents.read_range(self._path, start, length, self.version) or b""

    def readinto(self, buffer: Any) -> int:
        data = self._visit.read_range(self._path, self.position, len(buffer), self.version) or b""
        buffer[: len(data)] = data
        self.position += len(data)
        return len(data)

    def readall(self) -> bytes:
        data = self.part(self.position, self.size)
        self.position += len(data)
        return data


class RemoteArchive(ArchiveFile):
    """The zip `name` in a folder at a server, read by ranges. Closing it calls `release`."""

    def __init__(self, folder: Tree, name: str, release: Callable[[], None] = lambda: None) -> None:
        assert isinstance(folder, RemoteTree)
        self.location, self.folder = folder.location / name, folder
        self._file, self._release = folder.pinned(name), release
        self.size, self.opened_stamp = self._file.size, _stamp_of(self._file.version)

    def open_zip(self) -> zipfile.ZipFile:
        # One request for the end usually brings the list of members too.
        self.read(max(0, self.size - 4 * BLOCK_BYTES), 4 * BLOCK_BYTES)
        return zipfile.ZipFile(self._file)

    def read(self, start: int, length: int) -> bytes:
        if start < 0:
            raise ValueError("a place before the start of the file")
        return self._file.part(start, length)

    def stamp(self) -> str:
        now = self.folder.stamp(self.location.name)
        return now if now == self.opened_stamp else f"{self.opened_stamp}:{now or 'gone'}"

    def prefetch(self, spans: Iterable[tuple[int, int]]) -> None:
        for start, length in spans:
            self._file.prefetch(start, length)

    def close(self) -> None:
        self._release()


def _stamp_age() -> float:
    return STAMP_AGE + seconds_looking()


def _stamp_of(version: FileVersion) -> str:
    """As on disk it has the size first, and last what stays the same while a file grows."""
    return "" if version.broken_link else f"{version.size}:{_hashed(version.tag)}:0"


def _hashed(text: str) -> str:
    return xxhash.xxh3_64_hexdigest(text.encode(errors="backslashreplace"))
