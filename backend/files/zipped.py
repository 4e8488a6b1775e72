"""A folder within a zip, read in place."""

import stat
import struct
import time
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, TypeVar

from runglass.backend.core import limits
from runglass.backend.core.errors import DamagedError, UnsupportedError, cause_of
from runglass.backend.files.archive_file import ArchiveFile
from runglass.backend.files.tree import (
    FilePart,
    FolderEntry,
    Tree,
    as_parts,
    leads_outside,
    require_inside,
)

T = TypeVar("T")
R = TypeVar("R")

# All that `zipfile` raises on damaged input.
_ZIP_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
    EOFError,
    OSError,
    OverflowError,
    RuntimeError,
    ValueError,
)
LOCAL_HEADER = struct.Struct("<4s22xHH")  # signature, name length, extra length
_END_RECORD = struct.Struct("<4s8xI6x")  # signature, size of the list of members
#: A list of this size holds about ten thousand members.
_QUICK_LIST_BYTES = limits.MIB
#: The extra fields before a member's data, such as times and 64-bit sizes, are seldom longer.
_USUAL_EXTRA = 128
_FIRST_YEAR = 1980


class OpenZip:
    """An open zip. Members are inflated outside any lock, so that threads do not queue."""

    def __init__(self, file: ArchiveFile) -> None:
        self.file = file
        self.location = file.location
        self.path = Path(file.location.path)
        self.members: dict[str, zipfile.ZipInfo] = {}
        self.folders: dict[str, dict[str, bool]] = {"": {}}
        #: Members that were left out because their names lead outside the zip.
        self.refused: list[str] = []
        self._links: set[str] = set()
        try:
            self._zip = file.open_zip()
        except _ZIP_ERRORS as error:
            file.close()
            cause = f"the zip is cut off or damaged ({cause_of(error)})"
            raise DamagedError(self.location, cause) from error
        for member in self._zip.infolist():
            self._list(member)

    def require_current(self) -> None:
        if self.file.stamp() != self.file.opened_stamp:
            raise self._rewritten()

    def read(self, name: str, limit: int) -> bytes:
        member = self._checked(name)
        if member.file_size > limit:
            limits.require_at_most(self.location / name, "the file", member.file_size, limit)
        # Deflate never grows data by much, whatever a damaged entry claims.
        data = self._stored_bytes(name, 0, min(member.compress_size, 2 * member.file_size + 64))
        if member.compress_type == zipfile.ZIP_DEFLATED:
            try:
                data = zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, member.file_size + 1)
            except zlib.error as error:
                raise self.corrupt(name, error) from error
        if len(data) != member.file_size or zlib.crc32(data) != member.CRC:
            raise self.corrupt(name, ValueError("wrong checksum"))
        return data

    def read_range(self, name: str, start: int, length: int) -> bytes:
        member = self._checked(name)
        size = member.file_size
        start = max(0, size + start) if start < 0 else min(start, size)
        length = min(length, size - start)
        limits.require_at_most(self.location / name, "the part", length, limits.WHOLE_FILE_BYTES)
        if self.file.is_overwritten():  # a part has no checksum that would tell
            raise self._rewritten()
        if member.compress_type == zipfile.ZIP_STORED:
            return self._stored_bytes(name, start, length)
        try:
            with self._zip.open(member) as stream:
                stream.seek(start)
                return stream.read(length)
        except _ZIP_ERRORS as error:
            raise self.corrupt(name, error) from error

    def open(self, name: str) -> IO[bytes]:
        if name not in self.members:
            raise self.link_fault(name) or DamagedError(self.location / name, "is not in the zip")
        try:
            return self._zip.open(self._checked(name))
        except _ZIP_ERRORS as error:
            raise self.corrupt(name, error) from error

    def corrupt(self, name: str, error: Exception) -> DamagedError:
        if self.file.is_overwritten():
            return self._rewritten()
        return DamagedError(self.location / name, f"is corrupt in the zip ({cause_of(error)})")

    def link_fault(self, name: str) -> DamagedError | None:
        """`zip -y` stores a link's target path in place of the content."""
        link = name
        while self._links and link:
            if link in self._links:
                return DamagedError(
                    self.location / link, "is a link, zipped without what it leads to"
                )
            link = link.rpartition("/")[0]
        return None

    def stored_span(self, name: str, start: int, length: int | None) -> tuple[int, int]:
        """About where in the zip reading a part of a member begins, and how many bytes it takes."""
        member = self.members[name]
        header = LOCAL_HEADER.size + len(member.filename.encode(errors="replace")) + _USUAL_EXTRA
        if length is None or member.compress_type != zipfile.ZIP_STORED:
            return member.header_offset, header + member.compress_size
        start = max(0, member.file_size + start) if start < 0 else start
        return member.header_offset + start, header + min(length, member.file_size)

    def close(self) -> None:
        self.file.close()
        self._zip.close()

    def _rewritten(self) -> DamagedError:
        return DamagedError(self.location, "has changed since it was opened; open it again")

    def _list(self, member: zipfile.ZipInfo) -> None:
        name = member.filename.replace("\\", "/").removeprefix("./")  # Windows tools write \
        if leads_outside(name) or name.count("/") > limits.FOLDER_DEPTH:
            self.refused.append(member.filename)
        elif name and not name.endswith("/") and not name.startswith("__MACOSX/"):
            if stat.S_ISLNK(member.external_attr >> 16):
                self._links.add(name)
            else:
                self.members[name] = member
            self._add_entry(name, is_dir=False)

    def _add_entry(self, name: str, *, is_dir: bool) -> None:
        folder, _, last = name.rpartition("/")
        if folder not in self.folders:
            self.folders[folder] = {}
            self._add_entry(folder, is_dir=True)
        if last:
            self.folders[folder][last] = is_dir

    def _checked(self, name: str) -> zipfile.ZipInfo:
        member = self.members[name]
        if member.flag_bits & 1:
            raise UnsupportedError(self.location / name, "is encrypted")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            cause = f"uses zip method {member.compress_type}; unpack it, or zip it with deflate"
            raise UnsupportedError(self.location / name, cause)
        if member.file_size > limits.INFLATION_FLOOR_BYTES:
            stored = min(member.compress_size, self.file.size)
            limits.require_sane_inflation(self.location / name, stored, member.file_size)
        return member

    def _stored_bytes(self, name: str, start: int, length: int) -> bytes:
        try:
            offset = self.members[name].header_offset
            if self.location.is_remote:  # the data need not wait for its header
                self.file.prefetch([self.stored_span(name, start, length)])
            signature, *lengths = LOCAL_HEADER.unpack(self.file.read(offset, LOCAL_HEADER.size))
            data = self.file.read(offset + LOCAL_HEADER.size + sum(lengths) + start, length)
        except _ZIP_ERRORS as error:
            raise self.corrupt(name, error) from error
        if signature != b"PK\x03\x04":
            raise self.corrupt(name, ValueError("no header"))
        return data


def is_quick_to_open(tree: Tree, name: str) -> bool:
    """False for a zip that says that it has a long list of members, all of which opening reads."""
    end = tree.read_range(name, -_END_RECORD.size, _END_RECORD.size) or b""
    signature, size = _END_RECORD.unpack(end.ljust(_END_RECORD.size))
    return signature != b"PK\x05\x06" or bool(size <= _QUICK_LIST_BYTES)


class ZipTree(Tree):
    """A folder within an open zip."""

    is_local = may_grow = False

    def __init__(self, archive: OpenZip, folder: str = "") -> None:
        self.archive = archive
        self.location = archive.location / folder
        self._folder = folder
        self._prefix = f"{folder}/" if folder else ""

    def child(self, name: str) -> "ZipTree":
        require_inside(self, name)
        return ZipTree(self.archive, (self._prefix + name).strip("/"))

    def parent(self) -> "ZipTree | None":
        return ZipTree(self.archive, self._folder.rpartition("/")[0]) if self._folder else None

    def entries(self) -> list[FolderEntry]:
        return sorted(map(FolderEntry._make, self.archive.folders.get(self._folder, {}).items()))

    def walk(self) -> Iterator[tuple[str, int]]:
        sizes = ((name, self.size(name)) for name in self.names())
        return ((name, size) for name, size in sizes if size is not None)

    def names(self) -> Iterator[str]:
        for name, is_dir in self.entries():
            if is_dir:
                yield from (f"{name}/{below}" for below in self.child(name).names())
            else:
                yield name

    def broken_links(self) -> Iterator[DamagedError]:
        return filter(None, map(self.link_fault, self.names()))

    def link_fault(self, name: str = "") -> DamagedError | None:
        return self.archive.link_fault(self._prefix + name)

    def require_current(self) -> None:
        self.archive.require_current()

    def is_file(self, name: str) -> bool:
        return self.size(name) is not None or self.link_fault(name) is not None

    def is_dir(self, name: str = "") -> bool:
        return (self._prefix + name).strip("/") in self.archive.folders

    def size(self, name: str) -> int | None:
        member = self.archive.members.get(self._prefix + name)
        return member.file_size if member else None

    def stamp(self, name: str = "") -> str:
        return self.archive.file.stamp() if self.is_file(name) or self.is_dir(name) else ""

    def written_at(self, name: str = "") -> float | None:
        """A zip has no time zone, so ours is taken. A writer that keeps no times gives 1980."""
        member = self.archive.members.get(self._prefix + name)
        if member is None or member.date_time[0] == _FIRST_YEAR:
            return None
        return time.mktime((*member.date_time, 0, 0, -1))

    def read(self, name: str, limit: int = limits.WHOLE_FILE_BYTES) -> bytes | None:
        return self.archive.read(self._prefix + name, limit) if self._is_member(name) else None

    def read_range(self, name: str, start: int, length: int) -> bytes | None:
        if not self._is_member(name):
            return None
        return self.archive.read_range(self._prefix + name, start, length)

    def open(self, name: str) -> IO[bytes]:
        return self.archive.open(self._prefix + name)

    def close(self) -> None:
        self.archive.close()

    def side_by_side(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        if self.location.is_remote:
            return self.archive.file.folder.side_by_side(function, items)
        return map(function, items)

    def prefetch(self, parts: Iterable[FilePart | str]) -> None:
        if self.location.is_remote:
            self.archive.file.prefetch(
                self.archive.stored_span(self._prefix + name, start, length)
                for name, start, length in as_parts(parts)
                if self.size(name)
            )

    def forget(self) -> None:
        self.archive.file.forget()

    def _is_member(self, name: str) -> bool:
        """Raises for a link, which is neither readable nor absent."""
        if fault := self.link_fault(name):
            raise fault
        return self._prefix + name in self.archive.members

    def _read_block(self, stream: IO[bytes], name: str, length: int) -> bytes:
        try:
            return stream.read(length)
        except _ZIP_ERRORS as error:
            raise self.archive.corrupt(self._prefix + name, error) from error
