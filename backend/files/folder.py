"""A folder on disk."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from runglass.backend import limits
from runglass.backend.errors import DamagedError, LimitError, cause_of, reading
from runglass.backend.files.tree import Entry, Tree, require_inside

# Without O_NONBLOCK, opening a named pipe would wait for ever. Each flag exists on some systems.
_READ_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0)
_ABSENT = (FileNotFoundError, NotADirectoryError, IsADirectoryError)


class Folder(Tree):
    """Chunk reads go through here, so it works on strings and descriptors: pathlib is slow."""

    on_disk = True

    def __init__(self, path: Path) -> None:
        self.path = path
        self._root = os.path.join(path, "")  # noqa: PTH118

    def child(self, name: str) -> "Folder":
        require_inside(self, name)
        return Folder(self.path / name)

    def parent(self) -> "Folder | None":
        return None if self.path.parent == self.path else Folder(self.path.parent)

    def entries(self) -> list[Entry]:
        return [Entry(entry.name, _is_dir(entry)) for entry in self._scan("")]

    def walk(self) -> Iterator[tuple[str, int]]:
        return self._walk("", (os.path.realpath(self.path),))

    def is_dir(self, name: str = "") -> bool:
        status = self._stat(name)
        return status is not None and stat.S_ISDIR(status.st_mode)

    def size(self, name: str) -> int | None:
        status = self._stat(name)
        return status.st_size if status and stat.S_ISREG(status.st_mode) else None

    def stamp(self, name: str = "") -> str:
        status = self._stat(name)
        return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ino}" if status else ""

    def read(self, name: str, limit: int = limits.WHOLE_FILE_BYTES) -> bytes | None:
        return self._read(name, 0, None, limit)

    def read_range(self, name: str, start: int, length: int) -> bytes | None:
        return self._read(name, start, length, limits.WHOLE_FILE_BYTES)

    def open(self, name: str) -> IO[bytes]:
        require_inside(self, name)
        with reading(self.label(name)):
            return os.fdopen(os.open(self._root + name, _READ_FLAGS), "rb")

    def close(self) -> None:
        """A folder holds nothing open."""

    def _read_block(self, stream: IO[bytes], name: str, length: int) -> bytes:
        with reading(self.label(name)):
            return stream.read(length)

    def _read(self, name: str, start: int, length: int | None, limit: int) -> bytes | None:
        require_inside(self, name)
        try:
            descriptor = os.open(self._root + name, _READ_FLAGS)
            try:
                size = os.fstat(descriptor).st_size
                start = max(0, size + start) if start < 0 else min(start, size)
                length = size if length is None else min(length, size - start)
                if length > limit:
                    limits.require_at_most(self.label(name), "the file", length, limit)
                if start:
                    os.lseek(descriptor, start, os.SEEK_SET)
                return _read_fully(descriptor, length)
            finally:
                os.close(descriptor)
        except _ABSENT:
            # An absent chunk reads as the fill value, which a vanished folder must never do.
            if not self.is_dir():
                raise DamagedError(self.path, "the folder is not there any more") from None
            return None
        except OSError as error:
            raise DamagedError(self.label(name), f"cannot be read ({cause_of(error)})") from error

    def _stat(self, name: str) -> os.stat_result | None:
        require_inside(self, name)
        try:
            return os.stat(self._root + name)  # noqa: PTH116
        except OSError:
            return None

    def _scan(self, folder: str) -> list[os.DirEntry[str]]:
        with reading(self.label(folder)):
            try:
                with os.scandir(self._root + folder) as entries:
                    return sorted(entries, key=lambda entry: entry.name)
            except _ABSENT:
                return []

    def _walk(self, folder: str, above: tuple[str, ...]) -> Iterator[tuple[str, int]]:
        """`above` holds the real paths of `folder` and its parents, to notice link loops."""
        if len(above) > limits.FOLDER_DEPTH:
            cause = f"folders are nested over {limits.FOLDER_DEPTH} deep"
            raise LimitError(self.label(folder), cause)
        for entry in self._scan(folder):
            if _is_dir(entry):
                linked = entry.is_symlink()
                real = os.path.realpath(entry) if linked else above[-1] + os.sep + entry.name
                if not (linked and any(Path(path).is_relative_to(real) for path in above)):
                    yield from self._walk(f"{folder}{entry.name}/", (*above, real))
            elif (size := self.size(folder + entry.name)) is not None:
                yield folder + entry.name, size


def _is_dir(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link to itself
        return False


def _read_fully(descriptor: int, length: int) -> bytes:
    data = os.read(descriptor, length)
    while len(data) < length and (more := os.read(descriptor, length - len(data))):
        data += more
    return data
