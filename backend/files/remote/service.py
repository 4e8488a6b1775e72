"""What each protocol has to offer. A call is one attempt, and waits until it is answered."""

import enum
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import NamedTuple

from runglass.backend.core import limits

_TRANSIENT_STATUSES = (408, 425, 429, 500, 502, 503, 504)
_LOG = re.compile(r"(\.(jsonl|ndjson|csv|tsv|log|out|err)|tfevents[^/]*)$", re.IGNORECASE)
#: An answer's body is taken in pieces of this size, between which it can be cancelled.
PIECE_BYTES = limits.MIB // 4


class ServiceError(Exception):
    """A failed call. `cause` is in our words, since a library's may quote a signed URL."""

    def __init__(
        self, cause: str, *, transient: bool = False, silent: bool = False, status: int = 0
    ) -> None:
        super().__init__(cause)
        self.cause, self.status = cause, status
        #: Whether another try may succeed.
        self.transient = transient or silent
        #: Whether the server as a whole is out of reach.
        self.silent = silent


def status_error(status: int, advice: str = "") -> ServiceError:
    """The error for an HTTP status. `advice` is added if it is a refusal."""
    phrase = next((known.phrase for known in HTTPStatus if known == status), "")
    cause = f"the server answered {status} {phrase}".strip()
    if advice and status in (401, 403):
        cause += f"; {advice}"
    return ServiceError(cause, transient=status in _TRANSIENT_STATUSES, status=status)


def timeout_error() -> ServiceError:
    cause = f"the server did not answer within {limits.SERVER_SECONDS} seconds"
    return ServiceError(cause, silent=True)


def cut_off_error() -> ServiceError:
    return ServiceError("the server's answer was cut off", transient=True)


@dataclass(frozen=True, slots=True)
class FileVersion:
    """One state of a file."""

    size: int
    #: Its ETag, or what stands for one. It is empty if the server tells nothing of the kind.
    tag: str
    written_at: float | None = field(default=None, compare=False)
    #: The link that the path is, or lies below, if that leads nowhere.
    broken_link: str = ""


class Reach(enum.Enum):
    """Which of a folder's names a listing is sure to have."""

    ALL = enum.auto()
    #: Index pages leave out the names that begin with a dot.
    VISIBLE = enum.auto()
    #: The server lists nothing, so these are the names that were guessed.
    SOME = enum.auto()


class FolderListing(NamedTuple):
    """What lies directly in a folder. A file's version is None if the listing does not tell it."""

    files: dict[str, FileVersion | None]
    folders: set[str]
    reach: Reach = Reach.ALL
    exists: bool = True
    #: What is neither a file nor a folder to enter: pipes, link loops and the like.
    others: frozenset[str] = frozenset()

    def rules_out(self, name: str) -> bool:
        if name in self.files or name in self.folders:
            return False
        return self.reach is Reach.ALL or (self.reach is Reach.VISIBLE and name[:1] != ".")


def no_folder(reach: Reach = Reach.ALL) -> FolderListing:
    return FolderListing({}, set(), reach, exists=False)


class Download(NamedTuple):
    """Bytes of a file as they arrive: those asked for, or all if the server ignores ranges."""

    version: FileVersion
    start: int
    stop: int
    pieces: Iterable[bytes]


class Service(ABC):
    """One server. Paths are absolute, with `/`. Only "not found" gives None; all else raises."""

    #: The highest folder that can be read.
    top = "/"
    #: Whether `files_below` works.
    lists_deeply = False
    #: Whether a tag may stay the same when a file is rewritten within a second.
    has_coarse_tags = False
    #: Whether it has symbolic links, which may be broken.
    has_links = False
    #: Whether it can tell that a folder is there, without a guess at the folder's files.
    shows_folders = True
    #: Whether many questions about files cost hardly more than one.
    has_cheap_stats = False

    @abstractmethod
    def stat(self, path: str) -> FileVersion | None:
        """The version of a file. A folder gives None."""

    @abstractmethod
    def get(
        self, path: str, start: int, stop: int | None
    ) -> AbstractContextManager[Download | None]:
        """A range of a file, which may reach past its end."""

    def get_seen(
        self, path: str, start: int, stop: int | None
    ) -> AbstractContextManager[Download | None]:
        """As `get`, for what was seen to be a file a moment ago."""
        return self.get(path, start, stop)

    @abstractmethod
    def listing(self, path: str) -> FolderListing | None:
        """None if the server will not list the folder."""

    def files_below(self, path: str) -> Iterator[tuple[str, FileVersion]]:
        """The path and the version of every file at any depth, fetched page by page."""
        raise NotImplementedError

    def is_folder(self, path: str) -> bool | None:
        """None if only its listing can tell."""
        return None

    def close(self) -> None:  # noqa: B027
        """Let go of connections, without waiting."""

    def _past_the_end(self, path: str, start: int) -> Download | None:
        """The answer for a range that was refused as lying outside the file."""
        version = self.stat(path)
        if version and version.size > start:
            raise ServiceError("has changed while it was being read", transient=True)
        return Download(version, start, start, ()) if version else None


def is_log(path: str) -> bool:
    """Whether a file is only ever appended to. Others, such as HDF5, change within as they grow."""
    return _LOG.search(path) is not None


def below(folder: str, name: str) -> str:
    """The path of a name, which may be empty, in a folder."""
    parts = [part for part in name.split("/") if part not in ("", ".")]
    return "/".join([folder.rstrip("/"), *parts]) or "/"


def split_path(path: str) -> tuple[str, str]:
    """The folder and the name."""
    folder, _, name = path.rpartition("/")
    return folder or "/", name
