"""The QThreads that run all backend work, and hand its results back to the GUI thread."""

import atexit
import functools
import queue
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from PySide6.QtCore import QObject, Qt, QThread, QTimer, Signal

from runglass.backend.core.errors import DamagedError, LimitError, RunglassError, cause_of
from runglass.backend.core.priority import (
    PULSE_SECONDS,
    expect_no_window_turn,
    lower_thread_priority,
    note_window_turn,
)
from runglass.backend.core.progress import Progress
from runglass.backend.core.waiting import cancelled_by

_SPARE_THREADS = 6
_ITEMS_IN_FLIGHT = 4
_TURN_S = 0.008
_BREATHER_MS = 2
#: The GUI thread has slept if it did so little work in so long a time.
_IDLE_WORK_S, _ASLEEP_S = 0.001, 0.03
#: How long quitting waits for cancelled work: for a read, and for what may have to clean up.
_READ_GRACE_S, _WRITE_GRACE_S = 1.0, 20.0


@dataclass(eq=False)
class Task:
    """`work` runs on a worker thread, and the callbacks on the GUI thread."""

    work: Callable[[Progress], Any] | None
    #: Gets the result and None, or None and the error.
    finish: Callable[[Any, RunglassError | None], None] | None
    #: With this, `work` returns an iterator, whose items arrive here one by one.
    each: Callable[[Any], object] | None = None
    #: Whether it may leave a partial output behind, unless it gets time to end.
    may_write: bool = False
    progress: Progress = field(default_factory=Progress)
    ended: threading.Event = field(default_factory=threading.Event)


class ThreadPool(QObject):
    """The worker threads. They grow in number, so that a read never waits behind a long job."""

    _produced = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self._queue: queue.SimpleQueue[Task | None] = queue.SimpleQueue()
        self._threads: list[QThread] = []
        self._running: set[Task] = set()
        self._free = 0
        self._arrived: deque[Callable[[], None]] = deque()
        self._held: deque[Task] = deque()
        self._handing_out = False
        self._next_turn = QTimer(self, singleShot=True)
        self._next_turn.timeout.connect(self._hand_out)
        self._pulse = _Pulse(self)
        self._produced.connect(self._deliver, Qt.ConnectionType.QueuedConnection)

    @property
    def busy(self) -> bool:
        return bool(self._running)

    def start(self, task: Task) -> None:
        self._running.add(task)
        self._pulse.keep_beating()
        if self._free:
            self._free -= 1
        else:
            self._threads = [thread for thread in self._threads if not thread.isFinished()]
            self._threads.append(_Worker(self._serve))
            self._threads[-1].start(QThread.Priority.LowPriority)
        self._held.append(task)
        if self._handing_out:
            # A result may be building a page, which new work would slow by taking the GIL.
            QTimer.singleShot(0, self, self._release)
        else:
            self._release()

    def stop_work(self) -> bool:
        """Cancel everything, and say whether it ended in time. A read can hang with its mount."""
        for task in self._running:
            task.progress.cancel()
        self._release()
        expect_no_window_turn()
        began = time.monotonic()
        grace = {
            task: _WRITE_GRACE_S if task.may_write else _READ_GRACE_S for task in self._running
        }
        ended = [task.ended.wait(began + wait - time.monotonic()) for task, wait in grace.items()]
        return all(ended)

    def shut_down(self) -> None:
        """Cancel everything and wait for it, so that unfinished outputs are cleaned away."""
        self.stop_work()
        self._pulse.stop()
        for _ in self._threads:
            self._queue.put(None)
        for thread in self._threads:
            thread.wait()
        self._queue, self._threads, self._running, self._free = queue.SimpleQueue(), [], set(), 0

    def _release(self) -> None:
        while self._held:
            self._queue.put(self._held.popleft())

    def _serve(self) -> None:
        while task := self._queue.get():
            self._run(task)

    def _run(self, task: Task) -> None:
        try:
            with cancelled_by(task.progress):
                ending = functools.partial(self._finish, task, self._result_of(task), None)
        except BaseException as error:  # even a library's `sys.exit`, or a panic in Rust
            if isinstance(error, RunglassError | OSError | MemoryError):
                # Only its message is shown, and its frames would hold on to what was being read.
                error.__traceback__ = error.__cause__ = error.__context__ = None
            ending = functools.partial(self._finish, task, None, error)
        task.ended.set()
        self._produced.emit([ending])

    def _result_of(self, task: Task) -> Any:
        task.progress.check()
        result = task.work(task.progress) if task.work else None
        if task.each is None or result is None:
            return result
        # A quick producer must neither flood the event loop nor fill the memory.
        room = threading.Semaphore(_ITEMS_IN_FLIGHT)
        for item in result:
            while not room.acquire(timeout=0.05):
                task.progress.check()
            task.progress.check()
            self._produced.emit([functools.partial(_hand_over, task, item, room)])
        return None

    def _deliver(self, box: list[Callable[[], None]]) -> None:
        # Taken out of its box, so that the worker's copy of the signal keeps nothing alive.
        self._arrived.append(box.pop())
        if not self._next_turn.isActive():
            self._next_turn.start(0)  # not at once, since the window may just have been painted

    def _hand_out(self) -> None:
        """After half a frame of results, input and painting get a turn before the next."""
        deadline = time.monotonic() + _TURN_S
        self._handing_out = True
        try:
            while self._arrived and time.monotonic() < deadline:
                self._arrived.popleft()()
        finally:
            self._handing_out = False
            if self._arrived or time.monotonic() >= deadline:
                self._next_turn.start(_BREATHER_MS)

    def _finish(self, task: Task, result: Any, error: BaseException | None) -> None:
        finish = task.finish
        # The callbacks hold widgets, whose last reference must never go on a worker thread.
        task.work = task.finish = task.each = None
        if task not in self._running:
            return
        self._running.remove(task)
        if not self._running:
            self._pulse.stop()
        if self._free < _SPARE_THREADS:
            self._free += 1
        else:
            self._queue.put(None)
        if finish:
            finish(result, None if error is None else _as_ours(error))


class _Pulse(QTimer):
    """Tells the workers that the event loop is turning, so that they notice when it is late."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent, interval=round(PULSE_SECONDS * 1000))
        self._last_beat = 0.0
        self._worked = 0.0
        self.timeout.connect(self._beat)

    def keep_beating(self) -> None:
        if not self.isActive():
            self.start()
            self._last_beat = time.monotonic()
            note_window_turn()

    def _beat(self) -> None:
        now, worked = time.monotonic(), time.thread_time()
        # A system may slow a hidden program's timers. Workers must not wait for a sleeping window.
        has_slept = now - self._last_beat > _ASLEEP_S and worked - self._worked < _IDLE_WORK_S
        self._last_beat, self._worked = now, worked
        if has_slept:
            expect_no_window_turn()
        else:
            note_window_turn()


class _Worker(QThread):
    def __init__(self, serve: Callable[[], None]) -> None:
        super().__init__()
        self._serve = serve

    def run(self) -> None:
        lower_thread_priority()
        self._serve()


def _hand_over(task: Task, item: Any, room: threading.Semaphore) -> None:
    room.release()
    if task.each and not task.progress.cancelled:
        task.each(item)


def _as_ours(error: BaseException) -> RunglassError:
    if isinstance(error, RunglassError):
        return error
    if isinstance(error, MemoryError):
        return LimitError("", "there is not enough memory")
    if isinstance(error, OSError):
        return DamagedError(str(error.filename or ""), cause_of(error))
    sys.excepthook(type(error), error, error.__traceback__)
    return RunglassError("", f"unexpected {type(error).__name__}: {error}")


@functools.cache
def thread_pool() -> ThreadPool:
    made = ThreadPool()
    atexit.register(made.shut_down)  # Qt aborts if a running thread is destroyed
    return made
