"""The destination folder: its lock, the staging folder, and giving outputs their final names."""

import contextlib
import itertools
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path

from runglass.backend.core.atomic import overlaps, replace_path
from runglass.backend.core.errors import OutputError, writing
from runglass.backend.data.node import join
from runglass.backend.files import Folder, local_paths
from runglass.backend.merge.disk import sync_file, sync_folder, write_file
from runglass.backend.merge.listing import folders_above
from runglass.backend.merge.survey import Survey
from runglass.backend.stores.merge_record import (
    RECORD_FILE,
    WORK_FOLDER,
    FinishedOutput,
    MergeRecord,
    line_of,
)

_LOCK_FILE = "lock"
# Planning elsewhere takes the lock for a moment, to see whether it is free.
_LOCK_SECONDS = 0.3


def check_destination(survey: Survey, destination: Path, *, locked: bool) -> None:
    """Refuse a place that no merge of this source may write to. Links count on both sides."""
    folders = [join(side, dataset) for dataset, sides in survey.groups.items() for side in sides]
    inner = (destination / folder for folder in (*folders, WORK_FOLDER))
    pairs = itertools.product((destination, *inner), local_paths([survey.source]))
    clash = any(itertools.starmap(overlaps, pairs))
    real = Path(os.path.realpath(destination))
    if clash or any(real.is_relative_to(p) or p.is_relative_to(real) for p in survey.linked):
        raise OutputError(destination, f"overlaps the source {survey.source}; choose another place")
    with writing(destination):
        nearest = next((p for p in (destination, *destination.parents) if os.path.lexists(p)), None)
        if nearest is None or not nearest.is_dir():
            raise OutputError(nearest or destination, "is not a folder")
        if not os.access(nearest, os.W_OK):
            raise OutputError(nearest, "cannot be written (it is read-only)")
        if not locked and (destination / WORK_FOLDER / _LOCK_FILE).exists():
            with _lock(destination):
                pass


@contextlib.contextmanager
def claim(destination: Path) -> Iterator["Staging"]:
    """Hold the lock. The work folder stays after a failure, to mark the store as unfinished."""
    work = destination / WORK_FOLDER
    with writing(destination):
        work.mkdir(parents=True, exist_ok=True)
    with _lock(destination):
        _sweep(work)
        try:
            yield Staging(destination)
        finally:
            _sweep(work)
        # The lock file goes while it is still ours. On Windows and NFS it goes as it is closed.
        shutil.rmtree(work, ignore_errors=True)
    with contextlib.suppress(OSError):
        work.rmdir()


class Staging:
    """A folder with a new name for each run, so that an earlier run's tasks cannot reach it."""

    def __init__(self, destination: Path) -> None:
        self._destination = destination
        self._folder = destination / WORK_FOLDER / secrets.token_hex(8)
        self._numbers = itertools.count(1)
        with writing(destination):
            self._folder.mkdir()

    def new_place(self) -> Path:
        """Numbered, so that no search for `*.zarr` finds a half-written group."""
        return self._folder / str(next(self._numbers))

    def begin(self, record: MergeRecord) -> None:
        """Start from a record without outdated or cut-off lines."""
        if Folder(self._destination).read(RECORD_FILE) != (text := record.text()):
            with writing(self._destination):
                sync_file(staged := write_file(self.new_place(), "", [text]))
                staged.replace(self._destination / RECORD_FILE)

    def publish(self, staged: Path, entry: FinishedOutput) -> None:
        """In this order, a kill at any point leaves the name free or the record true of it."""
        final = self._destination / entry.path
        with writing(final):
            _sync(staged, files=bool(entry.members))
            old = self._set_aside(final)
            with (self._destination / RECORD_FILE).open("ab") as record:
                record.write(line_of(entry))
                record.flush()
                os.fsync(record.fileno())
            final.parent.mkdir(parents=True, exist_ok=True)
            replace_path(staged, final)
            for folder in Path(entry.path).parents:
                sync_folder(self._destination / folder)
        shutil.rmtree(old, ignore_errors=True)

    def remove(self, path: str) -> None:
        with writing(self._destination / path):
            self._set_aside(self._destination / path)

    def _set_aside(self, path: Path) -> Path:
        aside = self.new_place()
        if os.path.lexists(path):
            replace_path(path, aside)
        return aside


@contextlib.contextmanager
def _lock(destination: Path) -> Iterator[None]:
    """The system releases it when its holder dies, so a killed merge leaves no stale lock."""
    from filelock import FileLock, Timeout

    lock = FileLock(destination / WORK_FOLDER / _LOCK_FILE, timeout=_LOCK_SECONDS)
    with writing(destination):
        try:
            lock.acquire()
        except Timeout:
            raise OutputError(destination, "is in use by another merge") from None
    try:
        yield
    finally:
        lock.release()


def _sync(staged: Path, *, files: bool) -> None:
    """Copies may be read-only by now, so their files were synced as they were written."""
    names = [name for name, _ in Folder(staged).walk()]
    for name in names if files else ():
        sync_file(staged / name)
    for folder in folders_above(names):
        sync_folder(staged / folder)


def _sweep(work: Path) -> None:
    """Remove staging folders. They are renamed first, which stops tasks still on a cluster."""
    with contextlib.suppress(OSError):
        for folder in [path for path in work.iterdir() if path.is_dir()]:
            with contextlib.suppress(OSError):
                folder = folder.rename(work / secrets.token_hex(8))
            shutil.rmtree(folder, ignore_errors=True)
