"""DuckDB, locked down: it downloads nothing, touches one scratch folder, and can be cancelled."""

import contextlib
import re
import tempfile
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from runglass.backend.core.budget import budget
from runglass.backend.core.errors import DamagedError, LimitError, Where, writing
from runglass.backend.core.progress import Progress
from runglass.backend.core.user_folders import cache_folder

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_LEAST_MEMORY_BYTES = 256_000_000
_CANCEL_POLL_SECONDS = 0.05


@contextlib.contextmanager
def duck_connection(
    where: Where, progress: Progress, files: Sequence[Path] = ()
) -> Iterator["DuckDBPyConnection"]:
    """An empty database that may read only `files`, and spills into the cache folder.

    Cancelling `progress` interrupts its query. Its errors become ours, and name `where`. Give it
    users' text only as bound parameters, or through `quoted_name` and `literal_path`.
    """
    import duckdb  # slow to import

    settings: dict[str, str | bool | int | float | list[str]] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "python_enable_replacements": False,
        "threads": budget.workers,
        "memory_limit": f"{max(budget.work_bytes, _LEAST_MEMORY_BYTES)}B",
    }
    with scratch_folder() as spill:
        try:
            with duckdb.connect(config=settings | {"temp_directory": str(spill)}) as connection:
                paths = [text for file in files for text in (str(file), literal_path(file))]
                connection.execute("SET enable_progress_bar = false")
                if paths:
                    connection.execute("SET allowed_paths = ?", [paths])
                connection.execute("SET enable_external_access = false")
                connection.execute("SET lock_configuration = true")
                with _interrupting(connection, progress):
                    yield connection
        except duckdb.Error as error:
            progress.check()
            cause = str(error).partition("\n")[0]
            if isinstance(error, duckdb.OutOfMemoryException):
                raise LimitError(where, f"needs more memory than is allowed ({cause})") from error
            raise DamagedError(where, f"cannot be read ({cause})") from error


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """A folder that is removed afterwards: in the cache, or else where the system has room."""
    try:
        cache_folder().mkdir(parents=True, exist_ok=True)
        folder = tempfile.TemporaryDirectory(prefix="scratch-", dir=cache_folder())
    except OSError:
        with writing(cache_folder()):
            folder = tempfile.TemporaryDirectory(prefix="runglass-")
    with folder as name:
        yield Path(name)


def quoted_name(name: str) -> str:
    """A name for SQL. DuckDB takes names that differ only in case for the same."""
    return '"' + name.replace('"', '""') + '"'


def literal_path(path: Path) -> str:
    """A path to bind for one of DuckDB's readers, which take `*`, `?` and `[` for a pattern."""
    return re.sub(r"[*?\[]", r"[\g<0>]", str(path))


@contextlib.contextmanager
def _interrupting(connection: "DuckDBPyConnection", progress: Progress) -> Iterator[None]:
    ended = threading.Event()

    def watch() -> None:
        while not ended.wait(_CANCEL_POLL_SECONDS):
            if progress.cancelled:
                connection.interrupt()

    watcher = threading.Thread(target=watch, name="duck-cancel", daemon=True)
    watcher.start()
    try:
        yield
    finally:
        ended.set()
        watcher.join()
