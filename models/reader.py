"""The lane for what is on screen: the latest request wins."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import shiboken6
from PySide6.QtCore import QObject, QTimer

from runglass.backend.core.errors import CancelledError, RequestError, RunglassError
from runglass.backend.core.progress import Progress
from runglass.models.thread_pool import Task, thread_pool

T = TypeVar("T")
OnError = Callable[[RunglassError], object]

#: A cancelled read usually ends at once. One that takes longer is left behind.
_PATIENCE_MS = 250
#: On a mount that hangs, each further request would leave another thread behind.
_MOST_LEFT_BEHIND = 4


class Reader(QObject):
    """Runs one request at a time on a worker thread, and drops results that have gone stale.

    A new request cancels the running one and replaces the waiting one, so give each thing on
    screen a reader of its own. A cancelled one that is stuck is not waited for, and may overlap
    the next. `work` must capture plain values and touch no widget. An error goes to `failed`, and
    is also listed under the Problems of the page that holds the reader.
    """

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._running: Task | None = None
        self._waiting: Task | None = None
        self._left_behind: list[Task] = []

    @property
    def busy(self) -> bool:
        """Whether a result is still to come."""
        is_wanted = self._running is not None and not self._running.progress.cancelled
        return is_wanted or self._waiting is not None

    @property
    def unfinished(self) -> list[Task]:
        """The tasks that are still at work, cancelled or not."""
        return [*self._left_behind, *filter(None, [self._running])]

    def request(
        self,
        work: Callable[[Progress], T],
        done: Callable[[T], object],
        failed: OnError | None = None,
    ) -> None:
        """Run `work` on a worker thread, and give its result to `done` on the GUI thread."""
        self._submit(Task(work, None), done, failed)

    def stream(
        self,
        work: Callable[[Progress], Iterable[T]],
        each: Callable[[T], object],
        done: Callable[[], object] = lambda: None,
        failed: OnError | None = None,
    ) -> None:
        """Like `request`, for results that come in batches and are shown as they come."""
        self._submit(
            Task(work, None, functools.partial(self._take, each)), lambda _: done(), failed
        )

    def cancel(self) -> None:
        """Drop whatever was asked for."""
        if self._waiting:
            self._waiting.finish = None  # it refers back to the task
        self._waiting = None
        if self._running:
            self._running.progress.cancel()

    def _submit(self, task: Task, done: Callable[[Any], object], failed: OnError | None) -> None:
        task.finish = functools.partial(self._finish, task, done, failed)
        was_waiting = self._waiting is not None
        self.cancel()
        self._waiting = task
        if self._running is None:
            self._start_waiting()
        elif not was_waiting:
            QTimer.singleShot(_PATIENCE_MS, self, functools.partial(self._leave, self._running))

    def _start_waiting(self) -> None:
        self._running, self._waiting = self._waiting, None
        if self._running:
            thread_pool().start(self._running)

    def _leave(self, stuck: Task) -> None:
        if stuck is self._running and len(self._left_behind) < _MOST_LEFT_BEHIND:
            self._left_behind.append(stuck)
            self._start_waiting()

    def _take(self, each: Callable[[Any], object], item: Any) -> None:
        if shiboken6.isValid(self):
            each(item)
        else:
            self.cancel()

    def _finish(
        self,
        ended: Task,
        done: Callable[[Any], object],
        failed: OnError | None,
        result: Any,
        error: RunglassError | None,
    ) -> None:
        if not shiboken6.isValid(self):
            return
        if ended is self._running:
            self._start_waiting()
        else:
            self._left_behind.remove(ended)
        if ended.progress.cancelled or isinstance(error, CancelledError):
            return
        if error is None:
            done(result)
            return
        # A request that cannot be met, such as a mistyped filter, says nothing about the data.
        if not (failed and isinstance(error, RequestError)):
            list_problem(self, error)
        if failed:
            failed(error)


def in_a_later_turn(owner: QObject, build: Callable[[], object]) -> None:
    """Put off a part of building a view, so that input and painting come in between.

    Until it is done, `owner` counts as reading. It is dropped if `owner` is deleted.
    """
    reader = Reader(owner)

    def run(_: None) -> None:
        reader.deleteLater()
        build()

    # As a worker's result, it takes its turn among the others, and does not pile onto them.
    reader.request(lambda _: None, run)


def list_problem(owner: QObject | None, error: RunglassError) -> None:
    """Hand the error to the nearest object, from `owner` up, that has `report_problem`."""
    while owner is not None:
        if report := getattr(owner, "report_problem", None):
            report(error)
            return
        owner = QObject.parent(owner)


def is_reading(*roots: QObject) -> bool:
    """Whether any reader below `roots` has a result still to come."""
    return any(reader.busy for root in roots for reader in root.findChildren(Reader))
