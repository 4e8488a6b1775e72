"""The resume record in a merged store: a JSON line for the merge, and one for each output."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec

from runglass.backend.core.errors import DamagedError, UnsupportedError, reading
from runglass.backend.core.jsontext import parse_json
from runglass.backend.core.problems import Problems
from runglass.backend.core.progress import Progress
from runglass.backend.files import Folder, Tree
from runglass.backend.files.tree import leads_outside

RECORD_FILE = ".runglass-merge"
#: Holds the lock and the staged outputs. It is there until the merge has finished.
WORK_FOLDER = ".runglass-merge.unfinished"
#: Version 2 adds `incomplete`. A record without any is written as version 1.
VERSION = 2


class OutputExtent(NamedTuple):
    """An output's files in sum: enough to tell that it has lost one, or has been edited."""

    files: int
    size: int
    newest_ns: int


class FinishedOutput(msgspec.Struct, frozen=True):
    """An output that is whole, and what it was made from."""

    path: str
    members: list[str]
    recipe: str
    options: list[str]
    extent: OutputExtent


class _Header(msgspec.Struct, frozen=True):
    format: Literal["runglass-merge"]
    version: int
    source: str = ""
    incomplete: tuple[str, ...] = ()


@dataclass
class MergeRecord:
    """What the merges into a store have written so far."""

    #: The real path or the URL of the store that was merged.
    source: str
    finished: dict[str, FinishedOutput] = field(default_factory=dict)
    #: The datasets of which the store holds only a part, and that its last merge did not take up.
    incomplete: tuple[str, ...] = ()

    def text(self) -> bytes:
        header = {"format": "runglass-merge", "version": 1, "source": self.source}
        later = {"version": VERSION, "incomplete": self.incomplete} if self.incomplete else {}
        return line_of(header | later) + b"".join(map(line_of, self.finished.values()))


def line_of(item: FinishedOutput | dict[str, Any]) -> bytes:
    fields = item if isinstance(item, dict) else msgspec.structs.asdict(item)
    # msgspec cannot write the file names that are not valid Unicode.
    return json.dumps(fields).encode() + b"\n"


def read_record(destination: Tree) -> MergeRecord | None:
    """The record in a store, or None if no merge has written there."""
    data = destination.read(RECORD_FILE)
    if data is None:
        return None
    where = destination.label(RECORD_FILE)
    # What follows the last newline was being written when a merge was stopped.
    values: list[Any] = [parse_json(line, where) for line in data.split(b"\n")[:-1]]
    try:
        header = msgspec.convert(values[0] if values else None, _Header)
        if not 1 <= header.version <= VERSION:
            raise UnsupportedError(where, f"has version {header.version}; update Runglass")
        finished = msgspec.convert(values[1:], list[FinishedOutput])
    except (msgspec.ValidationError, UnicodeError) as error:
        raise DamagedError(where, f"is not a merge's record ({error})") from error
    if any(leads_outside(entry.path) or not entry.path.strip("./") for entry in finished):
        raise DamagedError(where, "names an output outside the destination")
    return MergeRecord(header.source, {entry.path: entry for entry in finished}, header.incomplete)


def check_against_record(store: Tree, problems: Problems, progress: Progress) -> None:
    """List the half-merged datasets of a merged store, and its groups that have lost files."""
    record = read_record(store)
    if record is None:
        return
    for dataset in record.incomplete:
        cause = f"the dataset {dataset or '.'} is only partly merged; merge it again to finish it"
        problems.add(store.location, cause)
    for path, entry in record.finished.items():
        progress.check()
        # A group that is gone altogether may have been removed on purpose, or by a later merge.
        if entry.members and store.is_dir(path):
            files = sum(1 for _ in store.child(path).names())
            if files < entry.extent.files:
                cause = f"has {files:,} of the {entry.extent.files:,} files that its merge wrote"
                problems.add(store.label(path), cause)


def extent_of(path: Path) -> OutputExtent:
    with reading(path):
        files = [path / name for name, _ in Folder(path).walk()] if path.is_dir() else [path]
        statuses = [os.lstat(file) for file in files]
    newest = max((status.st_mtime_ns for status in statuses), default=0)
    return OutputExtent(len(files), sum(status.st_size for status in statuses), newest)
