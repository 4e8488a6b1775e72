"""Reading files at a server, through the disk cache."""

import functools
import math
import threading
from collections.abc import Iterator
from typing import NamedTuple

from runglass.backend.core import limits
from runglass.backend.core.budget import budget
from runglass.backend.core.errors import DamagedError
from runglass.backend.core.waiting import idle_progress
from runglass.backend.files.remote.catalog import UNKNOWN, Unknown
from runglass.backend.files.remote.directory import STAMP_AGE, TRUSTED_AGE, Directory
from runglass.backend.files.remote.line import Line
from runglass.backend.files.remote.lineage import Lineage
from runglass.backend.files.remote.service import (
    Download,
    FileVersion,
    ServiceError,
    cut_off_error,
    split_path,
)
from runglass.backend.files.remote.stored import (
    BLOCK_BYTES,
    Piece,
    StoredRanges,
    gaps_between,
    joined,
)
from runglass.backend.files.traffic import count_fetched

_TRIES_OF_A_CHANGING_FILE = 3
#: What was fetched ahead serves one read within this time without a question, as after a pause.
_EXPECTED_AGE = 3600.0
_EXPECTED_BYTES = 64 * limits.MIB


class _Fetched(NamedTuple):
    version: FileVersion
    piece: Piece


class _ChangedError(DamagedError):
    """A file is not the one that the rest of a read was from."""


class ServerContents:
    """The bytes of a server's files. One read never mixes two versions of a file."""

    def __init__(self, line: Line, directory: Directory) -> None:
        self._line, self._directory = line, directory
        self._lineage = Lineage(line, self._uncached)
        self._ignores_ranges = False
        self._expected: dict[str, tuple[FileVersion, bytes]] = {}
        self._expected_bytes = 0
        self._lock = threading.Lock()
        directory.guesser.read = self.read_whole

    def read_ahead(self, path: str) -> None:
        """Fetch a file, and hold it in memory for its next read."""
        with self._line.claim(("ahead", path)):
            catalog = self._directory.catalog
            changes = catalog.changes
            data = self._read(path, 0, None, limits.WHOLE_FILE_BYTES, None)
            version = catalog.file(path, TRUSTED_AGE, surely=True)
            if data and isinstance(version, FileVersion) and catalog.changes == changes:
                self._hold(path, version, data)

    def _hold(self, path: str, version: FileVersion, data: bytes) -> None:
        with self._lock:
            self._release(path)
            self._expected[path] = (version, data)
            self._expected_bytes += len(data)
            while self._expected_bytes > _EXPECTED_BYTES:
                self._release(next(iter(self._expected)))

    def _release(self, path: str) -> tuple[FileVersion, bytes] | None:
        held = self._expected.pop(path, None)
        self._expected_bytes -= len(held[1]) if held else 0
        return held

    def read_whole(self, path: str, limit: int) -> bytes | None:
        with self._line.claim(("ahead", path)), self._lock:
            held = self._release(path)
        version = self._directory.catalog.file(path, _EXPECTED_AGE)
        if held and held[0] == version and len(held[1]) <= limit:
            return held[1]
        for _ in range(_TRIES_OF_A_CHANGING_FILE - 1):
            try:
                return self._read(path, 0, None, limit, None)
            except _ChangedError:
                continue
        return self._read(path, 0, None, limit, None)

    def read_range(
        self, path: str, start: int, length: int, pinned: FileVersion | None = None
    ) -> bytes | None:
        """With `pinned`, the bytes are of that version, or it raises."""
        return self._read(path, start, length, limits.WHOLE_FILE_BYTES, pinned)

    def _read(
        self, path: str, start: int, length: int | None, limit: int, pinned: FileVersion | None
    ) -> bytes | None:
        version = pinned or self._version_before_reading(path, start, length)
        if version is None:
            return None
        if version is not UNKNOWN:
            start, stop = self._range_in(path, version, start, length, limit)
            kept = self._lineage.stored(path, version).pieces(start, stop)
            if (data := joined(kept, start, stop)) is not None:
                return data
        wide = _widened(start, math.inf if length is None else start + length)
        with self._line.claim(path, *((0, math.inf) if self._ignores_ranges else wide)):
            pieces: list[Piece] = []
            if version is UNKNOWN:
                end = None if length is None else int(wide[1])
                version, pieces = self._first_fetch(path, int(wide[0]), end, limit)
            if version is None:
                return None
            return self._completed(
                path, version, pieces, *self._range_in(path, version, start, length, limit)
            )

    def _first_fetch(
        self, path: str, start: int, stop: int | None, limit: int
    ) -> tuple[FileVersion | None, list[Piece]]:
        """It tells the version too, so a question about that waits for it."""
        with self._line.claim(("stat", path)):
            version = self._directory.catalog.file(path, TRUSTED_AGE, surely=True)
            if version is not UNKNOWN:  # whoever was waited for has found out
                return version, []
            first = self._fetch(path, start, stop, limit)
        return (first.version, [first.piece]) if first else (None, [])

    def _version_before_reading(
        self, path: str, start: int, length: int | None
    ) -> FileVersion | Unknown | None:
        """It is worth a question of its own if the answer may spare the data."""
        version = self._directory.catalog.file(path, TRUSTED_AGE, surely=True)
        if version is not UNKNOWN:
            return version
        is_plain = start >= 0 and (length is None or 0 < length <= limits.WHOLE_FILE_BYTES)
        if is_plain and not StoredRanges(str(self._line.location(path))).has_any_near(start):
            return UNKNOWN
        return self._directory.stat(path)

    def _range_in(
        self, path: str, version: FileVersion, start: int, length: int | None, limit: int
    ) -> tuple[int, int]:
        if version.broken_link:
            raise DamagedError(self._line.location(version.broken_link), "is a broken link")
        start = max(0, version.size + start) if start < 0 else min(start, version.size)
        stop = version.size if length is None else min(version.size, start + length)
        if stop - start > limit:
            limits.require_at_most(self._line.location(path), "the file", stop - start, limit)
        return start, stop

    def _completed(
        self, path: str, version: FileVersion, pieces: list[Piece], start: int, stop: int
    ) -> bytes:
        """A range, from `pieces`, the cache and the server."""
        if (data := joined(pieces, start, stop)) is not None:
            return data
        stored = self._lineage.stored(path, version)
        begin, end = _widened(start, stop)
        wide = int(begin), int(min(end, version.size))
        pieces = sorted(pieces + stored.pieces(*wide))
        for gap in list(gaps_between(pieces, *wide)):
            if gap[0] < stop and start < gap[1]:
                fetched = self._fetch(path, *gap)
                if (
                    fetched is None
                    or self._lineage.stored(path, fetched.version).content != stored.content
                ):
                    raise self._changed(path)
                pieces.append(fetched.piece)
        if (data := joined(pieces, start, stop)) is None:
            raise self._changed(path)
        return data

    def _changed(self, path: str) -> DamagedError:
        cause = "has changed while it was being read; open it again"
        return _ChangedError(self._line.location(path), cause)

    def _fetch(
        self, path: str, start: int, stop: int | None, limit: int = limits.WHOLE_FILE_BYTES
    ) -> _Fetched | None:
        """Ask for a range, note its version, and keep it."""
        attempt = functools.partial(self._download, path, start, stop, limit)
        fetched, is_kept = self._line.call(path, attempt)
        self._directory.catalog.note_file(path, fetched.version if fetched else None)
        if fetched and not is_kept:
            self._lineage.stored(path, fetched.version).add(fetched.piece)
        return fetched

    def _uncached(self, path: str, start: int, stop: int) -> bytes | None:
        def attempt() -> bytes | None:
            with self._line.service.get(path, start, stop) as download:
                if download is None or _is_more_than(download, start, stop):
                    return None
                return b"".join(self._arriving(download))

        return None if self._ignores_ranges else self._line.call(path, attempt)

    def _download(
        self, path: str, start: int, stop: int | None, limit: int
    ) -> tuple[_Fetched | None, bool]:
        """One attempt. It also says whether the bytes are in the cache already."""
        service, seen = self._line.service, self._directory.catalog.file(path, STAMP_AGE)
        get = service.get_seen if isinstance(seen, FileVersion) and seen.size else service.get
        with get(path, start, stop) as download:
            if download is None:
                return None, False
            if stop is not None and _is_more_than(download, start, stop):
                self._ignores_ranges = True
                if self._line.is_working_ahead():  # where no progress shows, and none can cancel
                    raise ServiceError("ignores ranges")
                return _Fetched(download.version, self._keep_all(path, download, start, stop)), True
            if stop is None:
                limits.require_at_most(self._line.location(path), "the file", download.stop, limit)
            piece = Piece(download.start, b"".join(self._arriving(download)))
            return _Fetched(download.version, piece), False

    def _keep_all(self, path: str, download: Download, start: int, stop: int) -> Piece:
        """Put all of a file into the cache, and give the range that was wanted."""
        what = "its server ignores ranges, so it has to fit into the cache, but it"
        limits.require_at_most(self._line.location(path), what, download.stop, budget.disk_bytes)
        stored = self._lineage.stored(path, download.version)
        stored.discard(download.stop)
        progress, position, wanted = idle_progress(), download.start, []
        progress.begin(f"Downloading {split_path(path)[1]}", download.stop, "B")
        try:
            for data in self._arriving(download):
                stored.add(Piece(position, data))
                wanted.append(data[max(0, start - position) : max(0, stop - position)])
                position += len(data)
                progress.advance(len(data))
        except BaseException:
            stored.discard(download.stop)
            raise
        finally:
            progress.stage = ""  # so that the next download may use it
        return Piece(start, b"".join(wanted))

    def _arriving(self, download: Download) -> Iterator[bytes]:
        """Exactly the bytes that were announced."""
        left = download.stop - download.start
        for data in download.pieces:
            count_fetched(self._line.server, len(data))
            self._line.check()
            left -= len(data)
            if left < 0:
                break
            yield data
        if left:
            raise cut_off_error()


def _is_more_than(download: Download, start: int, stop: int) -> bool:
    return download.stop > download.start and (download.start < start or download.stop > stop)


def _widened(start: float, stop: float) -> tuple[float, float]:
    """A small range as whole blocks, since its neighbours are often read next."""
    if stop - start >= BLOCK_BYTES:
        return start, stop
    return start - start % BLOCK_BYTES, stop + -stop % BLOCK_BYTES
