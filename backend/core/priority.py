"""Letting the window be built and drawn before background work goes on.

The GUI thread lets go of the GIL hundreds of times in a frame. A busy worker would take it every
time, and turn one frame into five. On few cores, workers also take the GUI thread's core.
"""

import contextlib
import math
import os
import sys
import threading
import time
from collections.abc import Iterator

#: While work is running, the GUI thread calls `note_window_turn` this often.
PULSE_SECONDS = 0.006

_LATE_SECONDS = 2 * PULSE_SECONDS
#: After this long, the GUI thread may itself be waiting for a worker.
_LONGEST_WAIT_SECONDS = 0.15
_WORK_SECONDS, _PAUSE_SECONDS = 0.001, 0.00001
#: With this, a thread gets a third as much of a busy core as the GUI thread does.
_NICENESS = 5


class _Gate:
    """Holds up workers from a given time on, until that time is moved or is long past."""

    def __init__(self) -> None:
        self.shuts_at = -math.inf
        self._moved = threading.Condition()

    def shut_at(self, moment: float) -> None:
        with self._moved:
            self.shuts_at = moment
            if self.is_open():
                self._moved.notify_all()

    def is_open(self) -> bool:
        return not 0 <= time.monotonic() - self.shuts_at < _LONGEST_WAIT_SECONDS

    def pass_through(self) -> None:
        if not self.is_open() and not _is_main_thread():
            with self._moved:
                self._moved.wait_for(self.is_open, _LONGEST_WAIT_SECONDS)


_lateness, _drawing = _Gate(), _Gate()
_worker = threading.local()


def note_window_turn() -> None:
    """Say that the event loop is turning. Whenever the next turn is late, workers wait for it."""
    _lateness.shut_at(time.monotonic() + _LATE_SECONDS)


def expect_no_window_turn() -> None:
    """Let the workers go on until the next `note_window_turn`, however long that takes."""
    _lateness.shut_at(-math.inf)


@contextlib.contextmanager
def window_first() -> Iterator[None]:
    """For the GUI thread: within this, workers that `give_way` wait even if it is not late."""
    before = _drawing.shuts_at
    _drawing.shut_at(time.monotonic())
    try:
        yield
    finally:
        _drawing.shut_at(before)


def wait_for_window() -> None:
    """On a worker, wait while the window is late."""
    _lateness.pass_through()


def give_way() -> None:
    """For work that holds the GIL to call between blocks. It also pauses now and then.

    A thread that lets go of the GIL very often takes it back before a waiting thread has woken,
    and Python never makes it stop. The window could then wait for a tenth of a second.
    """
    if _is_main_thread():
        return  # the window's own thread, or a command's or a worker's: no window waits for it
    wait_for_window()
    _drawing.pass_through()
    if time.monotonic() > getattr(_worker, "pauses_at", 0):
        time.sleep(_PAUSE_SECONDS)
        _worker.pauses_at = time.monotonic() + _WORK_SECONDS


def lower_thread_priority() -> None:
    """For this thread, and the threads and processes that it starts.

    Only on Linux, where Qt's thread priorities have no effect, and each thread has a niceness.
    """
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            os.nice(_NICENESS)


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
