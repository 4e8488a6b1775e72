"""The workers of a Dask cluster that shares a file system with this machine."""

import concurrent.futures
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version
from typing import Any

from runglass.backend.core.errors import DamagedError, RunglassError, UnsupportedError, cause_of
from runglass.backend.core.progress import Progress
from runglass.backend.files import Location, locate
from runglass.backend.merge.executor import POLL_SECONDS, Executor, MergeTask

_CONNECT_SECONDS = 5
_RECOUNT_SECONDS = 1.0


class Cluster(Executor):
    """The scheduler gives a lost worker's tasks to the others. Workers may join at any time."""

    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            cause = "a cluster needs Dask: pip install 'runglass[cluster]'"
            raise UnsupportedError(address, cause) from None
        # Dask logs tracebacks for what we report in one line.
        logging.getLogger("distributed").setLevel(logging.CRITICAL)
        logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
        self._address = address
        with self._talking("no Dask scheduler answers there"):
            self._client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        self._futures = self._client.get_executor(pure=False)
        self._tasks: dict[concurrent.futures.Future[Any], MergeTask] = {}
        self._threads, self._counted = 0, -_RECOUNT_SECONDS

    def await_workers(self, source: Location, progress: Progress) -> None:
        """Wait out the batch system's queue, and make sure that the workers can do the job."""
        progress.begin("Waiting for the cluster's workers")
        check = partial(_check_worker, source, version("runglass"))
        self.run([check], lambda task, result: (), progress)

    def _capacity(self) -> int:
        if time.monotonic() - self._counted >= _RECOUNT_SECONDS:
            with self._talking("the Dask scheduler was lost"):
                self._threads = sum(self._client.nthreads().values())
            self._counted = time.monotonic()
        # A second task a thread hides the time that messages take.
        return max(1, 2 * self._threads)

    def _submit(self, task: MergeTask) -> None:
        with self._talking("the Dask scheduler was lost"):
            self._tasks[self._futures.submit(task)] = task

    def _collect(self) -> list[tuple[MergeTask, Any]]:
        done, _ = concurrent.futures.wait(self._tasks, POLL_SECONDS, "FIRST_COMPLETED")
        with self._talking("a task failed on the cluster, where each worker needs Runglass"):
            return [(self._tasks.pop(future), future.result()) for future in done]

    def close(self) -> None:
        # The scheduler cancels the tasks of a client that has left.
        self._client.close()

    @contextmanager
    def _talking(self, failure: str) -> Iterator[None]:
        try:
            yield
        except RunglassError:
            raise
        except Exception as error:  # Dask has no error family, and passes on the workers' errors
            raise RunglassError(self._address, f"{failure} ({cause_of(error)})") from error


def _check_worker(source: Location, wanted: str) -> None:
    if (found := version("runglass")) != wanted:
        raise UnsupportedError("", f"the cluster's workers have Runglass {found}, not {wanted}")
    try:
        locate(source).tree.close()
    except DamagedError as error:
        cause = "the cluster's workers do not see it; they need the same file system and paths"
        raise UnsupportedError(source, cause) from error
