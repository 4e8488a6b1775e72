"""Workspace files: what is open, and how it is arranged. The last session is one too."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from runglass.backend.atomic import atomic_file
from runglass.backend.errors import DamagedError, UnsupportedError
from runglass.backend.files import Folder
from runglass.backend.jsontext import strict_json
from runglass.backend.user_folders import config_folder

FORMAT = "runglass-workspace"
VERSION = 1
SUFFIX = ".runglass"


@dataclass(frozen=True)
class Entry:
    """A source to open, and the state that its page had."""

    paths: tuple[str, ...]
    kind: str | None = None
    state: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Workspace:
    sources: tuple[Entry, ...] = ()
    current: int = 0
    layout: dict[str, Any] = field(default_factory=dict)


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
    sources = tuple(
        Entry(
            tuple(os.path.normpath(path.parent / p) for p in entry.paths), entry.kind, entry.state
        )
        for entry in workspace.sources
        if entry.paths
    )
    return Workspace(sources, workspace.current, workspace.layout)


def write_workspace(workspace: Workspace, path: Path, *, relative: bool = True) -> None:
    """Paths are relative to the file, so that it can move along with its data."""
    sources = [
        {
            "kind": entry.kind,
            "paths": [_relative(p, path.parent) if relative else p for p in entry.paths],
            "state": entry.state,
        }
        for entry in workspace.sources
    ]
    stored = {"format": FORMAT, "version": VERSION, "sources": sources}
    stored |= {"current": workspace.current, "layout": workspace.layout}
    with atomic_file(path, overwrite=True) as file:
        file.write(strict_json(stored, indent=1).encode())


def _relative(path: str, folder: Path) -> str:
    try:
        return Path(os.path.relpath(path, folder)).as_posix()
    except ValueError:  # another drive, on Windows
        return path
