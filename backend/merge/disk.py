"""Writing files within the staging folder, and getting them onto the disk."""

import contextlib
import os
import secrets
import threading
from collections.abc import Iterable
from pathlib import Path


def write_file(staged: Path, name: str, blocks: Iterable[bytes]) -> Path:
    """Write the file `name` within the staged folder. The name "" is `staged` itself.

    A cluster may kill this, or run it twice at once, so the temporary file lies beside `staged`.
    The staging folder is never made here: taking it away is how a leftover task is stopped.
    """
    temporary = staged.with_name(secrets.token_hex(8))
    with temporary.open("xb") as file:
        file.writelines(blocks)
    if name:
        make_folder(staged, name.rpartition("/")[0])
    return temporary.replace(staged / name)


def make_folder(staged: Path, name: str) -> None:
    """Make `staged` and the folder `name` within it, but nothing above."""
    staged.mkdir(exist_ok=True)
    for part in Path(name).parts:
        (staged := staged / part).mkdir(exist_ok=True)


def sync_file(path: Path) -> None:
    """Wait until the disk has it. Some systems report a failed write only now."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def sync_folder(path: Path) -> None:
    """Make the folder's entries survive a power cut, on the systems that have a way to ask."""
    with contextlib.suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def start_sync(path: Path) -> None:
    """Set the disk to work on the file without waiting, so that `sync_file` has little to do."""
    if hasattr(os, "posix_fadvise"):
        threading.Thread(target=_advise_writing, args=(path,), daemon=True).start()


def _advise_writing(path: Path) -> None:
    with contextlib.suppress(OSError), path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
