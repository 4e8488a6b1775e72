"""A merge's workers on this machine."""

import functools
import gc
import importlib
import os
import queue
from typing import Any

from runglass.backend.core.errors import RunglassError
from runglass.backend.core.heap import keep_freed_blocks
from runglass.backend.core.worker import (
    ParentLink,
    WorkerDiedError,
    WorkerProcess,
    WorkerReply,
    can_fork,
)
from runglass.backend.merge.executor import POLL_SECONDS, Executor, MergeTask
from runglass.backend.merge.request import usable_cores

_FIRST_WORKERS = 2
_LARGE_BLOCK_BYTES = 30 * 2**20
# No task does linear algebra, and numpy would start a thread a core in every worker.
_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1"}


class LocalPool(Executor):
    """Worker processes. The first start at once and import `preload`, the rest when needed.

    Each runs `setup` before its first task. A command, which has no other thread, imports
    `preload` itself and forks the first workers: imports are much of a small merge's time.
    """

    def __init__(self, workers: int, preload: str, setup: MergeTask | None = None) -> None:
        self._preload, self._size, self._setup = preload, workers, setup
        self._replies: queue.SimpleQueue[WorkerReply] = queue.SimpleQueue()
        self._workers: list[WorkerProcess] = []
        self._tasks: dict[WorkerProcess, MergeTask] = {}
        self._warming_up: set[WorkerProcess] = set()
        if can_fork():
            os.environ.update(_ENVIRONMENT)
            _load(preload)
        self._start_workers(min(workers, usable_cores() if can_fork() else _FIRST_WORKERS))

    def close(self) -> None:
        for worker in self._workers:
            worker.dismiss()
        while self._workers:
            self._workers.pop().close()

    def _capacity(self) -> int:
        return self._size

    def _submit(self, task: MergeTask) -> None:
        idle = (worker for worker in self._workers if worker not in self._tasks)
        worker = next(idle, None) or self._start_workers(1)[0]
        self._tasks[worker] = task
        worker.submit(functools.partial(_run, task))

    def _collect(self) -> list[tuple[MergeTask, Any]]:
        try:
            reply = self._replies.get(timeout=POLL_SECONDS)
            result = reply.outcome()
        except queue.Empty:
            return []
        except WorkerDiedError as error:
            advice = "if memory ran out, use fewer workers or fewer chunks in a shard"
            raise RunglassError("", f"{error.cause}; {advice}") from None
        if reply.worker in self._warming_up:
            self._warming_up.remove(reply.worker)
            return []
        return [(self._tasks.pop(reply.worker), result)]

    def _start_workers(self, count: int) -> list[WorkerProcess]:
        started = [
            WorkerProcess(environment=_ENVIRONMENT, replies=self._replies, fork=True)
            for _ in range(count)
        ]
        self._workers += started
        self._warming_up.update(started)
        for worker in started:
            worker.submit(functools.partial(_warm_up, self._preload, self._setup))
        return started


def _load(preload: str) -> None:
    """Import what the tasks need."""
    # What is imported stays, and need not be searched for garbage, now or later.
    gc.disable()
    for module in (preload, "numcodecs", "google_crc32c"):
        importlib.import_module(module)
    gc.freeze()
    gc.enable()


def _warm_up(preload: str, setup: MergeTask | None, link: ParentLink) -> None:
    keep_freed_blocks(_LARGE_BLOCK_BYTES)
    _load(preload)
    if setup:
        setup()
    # Each core has a worker already, so Blosc's own threads would only get in the way.
    from numcodecs import blosc

    blosc.use_threads = False


def _run(task: MergeTask, link: ParentLink) -> Any:
    return task()
