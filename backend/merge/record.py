"""The resume record: a JSON line for the merge, and then one for each finished output."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec

from runglass.backend.errors import DamagedError, UnsupportedError, reading
from runglass.backend.files import Folder
from runglass.backend.files.tree import leads_outside
from runglass.backend.jsontext import parse_json

RECORD_FILE = ".runglass-merge"
#: Holds the lock and the staged outputs. It is there until the merge has finished.
WORK_FOLDER = ".runglass-merge.unfinished"
VERSION = 1


class Extent(NamedTuple):
    """Enough to tell that an output has lost a file, or has been edited."""

    files: int
    size: int
    newest_ns: int


class Finished(msgspec.Struct, frozen=True):
    path: str
    members: list[str]
    recipe: str
    options: list[str]
    extent: Extent


class _Header(msgspec.Struct, frozen=True):
    format: Literal["runglass-merge"]
    version: int
    source: str = ""


@dataclass
class Record:
    #: The real path of the store that was merged.
    source: str
    finished: dict[str, Finished] = field(default_factory=dict)

    def text(self) -> bytes:
        header = _Header("runglass-merge", VERSION, self.source)
        return b"".join(map(line_of, (header, *self.finished.values())))


def line_of(item: msgspec.Struct) -> bytes:
    # msgspec cannot write the file names that are not valid Unicode.
    return json.dumps(msgspec.structs.asdict(item)).encode() + b"\n"


def read_record(destination: Path) -> Record | None:
    data = Folder(destination).read(RECORD_FILE)
    if data is None:
        return None
    where = str(destination / RECORD_FILE)
    # What follows the last newline was being written when a merge was stopped.
    values: list[Any] = [parse_json(line, where) for line in data.split(b"\n")[:-1]]
    try:
        header = msgspec.convert(values[0] if values else None, _Header)
        if header.version != VERSION:
            raise UnsupportedError(where, f"has version {header.version}; update Runglass")
        finished = msgspec.convert(values[1:], list[Finished])
    except (msgspec.ValidationError, UnicodeError) as error:
        raise DamagedError(where, f"is not a merge's record ({error})") from error
    if any(leads_outside(entry.path) or not entry.path.strip("./") for entry in finished):
        raise DamagedError(where, "names an output outside the destination")
    return Record(header.source, {entry.path: entry for entry in finished})


def extent_of(path: Path) -> Extent:
    with reading(path):
        files = [path / name for name, _ in Folder(path).walk()] if path.is_dir() else [path]
        statuses = [os.lstat(file) for file in files]
    newest = max((status.st_mtime_ns for status in statuses), default=0)
    return Extent(len(files), sum(status.st_size for status in statuses), newest)
