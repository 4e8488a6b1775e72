"""Workspace files: what is open, and how it is arranged. The last session is one too."""

import contextlib
import os
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec

from runglass.backend.core.atomic import atomic_file
from runglass.backend.core.errors import DamagedError, UnsupportedError
from runglass.backend.core.jsontext import strict_json
from runglass.backend.core.user_folders import config_folder
from runglass.backend.data.source import path_on_disk
from runglass.backend.files import Folder, Location

FORMAT = "runglass-workspace"
VERSION = 1
SUFFIX = ".runglass"


@dataclass(frozen=True)
class WorkspaceEntry:
    """A source to open, and the state that its page had."""

    paths: tuple[str, ...]
    kind: str | None = None
    state: dict[str, Any] = field(default_factory=dict)
    #: Whether it came from a workspace whose servers the user has not agreed to contact.
    awaits_consent: bool = False

    @property
    def name(self) -> str:
        """What to call the source while it is not open."""
        locations = map(Location.of, self.paths)
        return ", ".join(each.name or str(each) for each in locations)

    def servers(self) -> list[str]:
        """Those that opening it could contact. A state may name a source to compare with."""
        texts = [*self.paths, *_texts_in(self.state)]
        return sorted({Location.of(text).server for text in texts if "://" in text} - {""})


@dataclass(frozen=True)
class Bookmark(WorkspaceEntry):
    """A view of a source with its selection, and a sentence about it."""

    note: str = ""
    #: What the source was called when the bookmark was made, or when it was last renamed.
    source_name: str = ""


@dataclass(frozen=True)
class Workspace:
    """What is open, how it is arranged, and the bookmarks."""

    sources: tuple[WorkspaceEntry, ...] = ()
    current: int = 0
    layout: dict[str, Any] = field(default_factory=dict)
    bookmarks: tuple[Bookmark, ...] = ()

    def servers(self) -> list[str]:
        return sorted(
            {server for entry in (*self.sources, *self.bookmarks) for server in entry.servers()}
        )

    def with_consent(self, is_given: bool) -> "Workspace":
        """The same, in which the sources at servers open, or else wait for the user."""
        return self.with_each(
            lambda entry: {"awaits_consent": not is_given and bool(entry.servers())}
        )

    def with_each(self, changes: Callable[[WorkspaceEntry], dict[str, Any]]) -> "Workspace":
        """The same, with some fields of each source and each bookmark changed."""
        sources = tuple(replace(each, **changes(each)) for each in self.sources if each.paths)
        bookmarks = tuple(replace(each, **changes(each)) for each in self.bookmarks if each.paths)
        return replace(self, sources=sources, bookmarks=bookmarks)


def session_path() -> Path:
    return config_folder() / f"session{SUFFIX}"


def is_workspace(path: Path) -> bool:
    folder = Folder(path.parent)
    if not folder.is_file(path.name):
        return False
    head = b"".join((folder.read_range(path.name, 0, 200) or b"").split())
    return path.suffix == SUFFIX or f'"format":"{FORMAT}"'.encode() in head


def read_workspace(path: Path) -> Workspace:
    """Its paths come back absolute."""
    stored = Folder(path.parent).read_json(path.name)
    if not isinstance(stored, dict) or stored.get("format") != FORMAT:
        raise DamagedError(path, "is not a Runglass workspace")
    if stored.get("version") != VERSION:
        cause = f"has version {stored.get('version')}, and this Runglass reads version {VERSION}"
        raise UnsupportedError(path, cause)
    try:
        workspace = msgspec.convert(stored, Workspace)
    except (msgspec.ValidationError, ValueError) as error:
        raise DamagedError(path, f"the workspace is damaged ({error})") from error
    entries = (*workspace.sources, *workspace.bookmarks)
    if any("\0" in listed for entry in entries for listed in entry.paths):
        raise DamagedError(path, "the workspace is damaged (a path holds a null character)")
    from_real_folder = stored.get("from_real_folder") is True
    return workspace.with_each(
        lambda entry: {"paths": tuple(_absolute(p, path, from_real_folder) for p in entry.paths)}
    )


def write_workspace(workspace: Workspace, path: Path, *, relative: bool = True) -> None:
    """Paths are relative to the file, so that it can move along with its data."""
    if relative:
        workspace = workspace.with_each(
            lambda entry: {"paths": tuple(_relative(p, path.parent) for p in entry.paths)}
        )
    stored = {"format": FORMAT, "version": VERSION, "from_real_folder": True, **asdict(workspace)}
    with atomic_file(path, overwrite=True) as file:
        file.write(strict_json(stored, indent=1).encode())


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(member)


def _relative(path: str, folder: Path) -> str:
    """A way from `folder` to `path` that holds through whichever link the folder is reached."""
    if Location.of(path).is_remote:
        return path
    if Path(path).is_relative_to(folder):
        return Path(path).relative_to(folder).as_posix()
    # The source keeps its own name, which may be that of a link.
    in_real_parent = Path(os.path.realpath(Path(path).parent), Path(path).name)
    ways = []
    for target in (path, in_real_parent):
        with contextlib.suppress(ValueError):  # another drive, on Windows
            ways.append(Path(os.path.relpath(target, os.path.realpath(folder))))
    return min(ways, key=lambda way: way.parts.count(".."), default=Path(path)).as_posix()


def _absolute(listed: str, file: Path, from_real_folder: bool) -> str:
    """Where a path that the workspace `file` lists leads.

    Through a linked folder, `..` has two meanings. The one that the file was written with is
    tried first. The last try is for a `file` that is itself a link.
    """
    if (location := Location.of(listed)).is_remote:
        return str(location)
    if Path(listed).is_absolute():
        return os.path.normpath(listed)
    folders = (
        file.parent.absolute(),
        os.path.realpath(file.parent),
        Path(os.path.realpath(file)).parent,
    )
    named, real, beside_target = (os.path.normpath(Path(folder, listed)) for folder in folders)
    tries = [named, real, beside_target]
    if from_real_folder and os.path.realpath(named) != os.path.realpath(real):
        tries = [real, beside_target]
    return next((path for path in tries if os.path.lexists(path_on_disk(Path(path)))), tries[0])
