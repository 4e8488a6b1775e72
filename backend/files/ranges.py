"""Reading many parts of one large file in any order, also where it is deflated in a zip."""

import bisect
import io
import threading
import zipfile
import zlib
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

from runglass.backend.core import limits
from runglass.backend.core.errors import DamagedError, UnsupportedError
from runglass.backend.core.waiting import one_look
from runglass.backend.files.location import Location
from runglass.backend.files.stamps import Stamps
from runglass.backend.files.tree import Tree
from runglass.backend.files.zipped import LOCAL_HEADER, ZipTree

#: A bookmark takes 40 kB, so a member has at most so many, and a small one fewer.
_MOST_BOOKMARKS = 512
_LEAST_BOOKMARK_SPACING = limits.MIB
_DEFLATED_BYTES_AT_ONCE = 2**16


class RangeReader(ABC):
    """The bytes of one file as it was when this was made, for any thread."""

    location: Location
    size: int

    @abstractmethod
    def read(self, start: int, length: int) -> bytes:
        """Fewer bytes come only at the end. Raises `DamagedError` once the file has changed."""

    @abstractmethod
    def add_stamps(self, stamps: Stamps) -> None:
        """Take the stamp of the file that is read. Raises `DamagedError` if it has changed."""


def range_reader(tree: Tree, name: str) -> RangeReader:
    """The quickest reader for a file of any tree."""
    size = tree.size(name)
    if size is None:
        raise tree.link_fault(name) or DamagedError(tree.label(name), "no such file")
    if isinstance(tree, ZipTree):
        tree.require_current()
        location = tree.location / name
        member = tree.archive.members[location.relative_to(tree.archive.location).as_posix()]
        return ZipMemberReader(reader_of_zip(tree), member, location)
    return _TreeFileReader(tree, name, size)


def reader_of_zip(tree: ZipTree) -> RangeReader:
    """A reader of the zip itself that a tree lies in."""
    return range_reader(tree.archive.file.folder, tree.archive.location.name)


class _TreeFileReader(RangeReader):
    def __init__(self, tree: Tree, name: str, size: int) -> None:
        self.location, self.size = tree.location / name, size
        self._tree, self._name, self._stamp = tree, name, tree.stamp(name)

    def read(self, start: int, length: int) -> bytes:
        data = self._tree.read_range(self._name, start, length)
        with one_look(recent_will_do=True):  # a server has told the stamp with the data
            self._require_unchanged()
        return data or b""

    def add_stamps(self, stamps: Stamps) -> None:
        stamps.add(self._tree, self._name)
        self._require_unchanged()

    def _require_unchanged(self) -> None:
        """In a file that was rewritten, the same bytes may be of another type or shape."""
        if self._tree.stamp(self._name) != self._stamp:
            raise DamagedError(self.location, "has changed since it was opened; open it again")


@dataclass
class _Bookmark:
    """A place from which inflating can go on."""

    inflated: int
    deflated: int
    inflater: Any

    def copy(self) -> "_Bookmark":
        return replace(self, inflater=self.inflater.copy())


class ZipMemberReader(RangeReader):
    """A member of the zip that `archive` reads.

    A deflated member is inflated from the nearest bookmark that an earlier read has left. A part
    has no checksum, so the member's is checked as soon as reads have covered it from start to end.
    """

    def __init__(self, archive: RangeReader, member: zipfile.ZipInfo, location: Location) -> None:
        self.location, self.size = location, member.file_size
        self._archive, self._member = archive, member
        if member.flag_bits & 1:
            raise UnsupportedError(location, "is encrypted")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            cause = f"uses zip method {member.compress_type}; unpack it, or zip it with deflate"
            raise UnsupportedError(location, cause)
        limits.require_sane_inflation(location, min(member.compress_size, archive.size), self.size)
        self._start = self._start_of_data()
        self._lock = threading.Lock()
        self._spacing = max(_LEAST_BOOKMARK_SPACING, self.size // _MOST_BOOKMARKS)
        self._bookmarks = [_Bookmark(0, 0, zlib.decompressobj(-zlib.MAX_WBITS))]
        self._latest: _Bookmark | None = None
        self._summed_bytes = self._checksum = 0

    def read(self, start: int, length: int) -> bytes:
        length = min(length, self.size - start)
        if length <= 0:
            return b""
        limits.require_at_most(self.location, "the part", length, limits.WHOLE_FILE_BYTES)
        with self._lock:
            if self._member.compress_type == zipfile.ZIP_DEFLATED:
                data = self._inflate(start, start + length)
            else:
                data = self._stored(start, length)
                self._add_to_checksum(start, data)
            if len(data) < length:
                raise self._corrupt("it ends early")
            if self._summed_bytes == self.size and self._checksum != self._member.CRC:
                raise self._corrupt("wrong checksum")
        return data

    def add_stamps(self, stamps: Stamps) -> None:
        self._archive.add_stamps(stamps)

    def _start_of_data(self) -> int:
        offset = self._member.header_offset
        header = self._archive.read(offset, LOCAL_HEADER.size) if offset >= 0 else b""
        if len(header) < LOCAL_HEADER.size or not header.startswith(b"PK\x03\x04"):
            raise self._corrupt("no header")
        _, name_length, extra_length = LOCAL_HEADER.unpack(header)
        return int(offset + LOCAL_HEADER.size + name_length + extra_length)

    def _stored(self, start: int, length: int) -> bytes:
        length = min(length, self._member.compress_size - start)
        return self._archive.read(self._start + start, max(0, length))

    def _inflate(self, start: int, stop: int) -> bytes:
        nearest = bisect.bisect_right(self._bookmarks, start, key=lambda mark: mark.inflated) - 1
        place, self._latest = self._latest, None
        if place is None or not self._bookmarks[nearest].inflated <= place.inflated <= start:
            place = self._bookmarks[nearest].copy()
        pieces = []
        while place.inflated < stop and not place.inflater.eof:
            piece_start = place.inflated
            piece = self._inflate_next(place, stop)
            self._add_to_checksum(piece_start, piece)
            pieces.append(piece[max(0, start - piece_start) :])
            if place.inflated >= self._bookmarks[-1].inflated + self._spacing:
                self._bookmarks.append(place.copy())
        self._latest = place
        return b"".join(pieces)

    def _inflate_next(self, place: _Bookmark, stop: int) -> bytes:
        """The next piece that does not go past `stop`. It moves `place` on."""
        data = self._stored(place.deflated, _DEFLATED_BYTES_AT_ONCE)
        most = min(stop - place.inflated, _LEAST_BOOKMARK_SPACING)
        try:
            piece: bytes = place.inflater.decompress(data, most)
        except zlib.error as error:
            raise self._corrupt(str(error)) from error
        if not data and not piece:
            raise self._corrupt("it ends early")
        place.deflated += len(data) - len(place.inflater.unconsumed_tail)
        place.inflated += len(piece)
        return piece

    def _add_to_checksum(self, start: int, data: bytes) -> None:
        if start <= self._summed_bytes < start + len(data):
            new = memoryview(data)[self._summed_bytes - start :]
            self._checksum = zlib.crc32(new, self._checksum)
            self._summed_bytes += len(new)

    def _corrupt(self, cause: str) -> DamagedError:
        return DamagedError(self.location, f"is corrupt in the zip ({cause})")


class SeekableStream(io.RawIOBase):
    """What libraries that take a file object need, less `readinto`, for `size` bytes."""

    def __init__(self, size: int) -> None:
        self.size, self.position = size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self.position, io.SEEK_END: self.size}
        if origins[whence] + offset < 0:
            raise OSError("a place before the start of the file")
        self.position = origins[whence] + offset
        return self.position
