"""Writing files within the staging folder, and getting them onto the disk."""

import contextlib
import os
import secrets
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

_FLUSH_BYTES = 2**21


def write_file(staged: Path, name: str, blocks: Iterable[bytes]) -> Path:
    """Write the file `name` within the staged folder. The name "" is `staged` itself.

    A cluster may kill this, or run it twice at once, so the temporary file lies beside `staged`.
    The staging folder is never made here: taking it away is how a leftover task is stopped.
    """
    temporary = staged.with_name(secrets.token_hex(8))
    with temporary.open("xb") as file:
        flushed = 0
        for block in blocks:
            file.write(block)
            if file.tell() - flushed >= _FLUSH_BYTES:
                flushed = _start_flush(file, flushed)
        _start_flush(file, flushed)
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


def _start_flush(file: BinaryIO, start: int) -> int:
    """This advice sets the disk to work without waiting, so `sync_file` has little left to do."""
    file.flush()
    if hasattr(os, "posix_fadvise"):
        with contextlib.suppress(OSError):
            os.posix_fadvise(file.fileno(), start, 0, os.POSIX_FADV_DONTNEED)
    return file.tell()
