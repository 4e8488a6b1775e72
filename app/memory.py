"""Collecting garbage on the GUI thread, at moments when the pause does least harm."""

import contextlib
import ctypes
import functools
import gc
import sys

from PySide6.QtCore import QObject, QTimer
from PySide6.QtGui import QPixmapCache

from runglass.backend.core.progress import Progress
from runglass.models.thread_pool import Task, thread_pool

_INTERVAL_MS = 250
#: Objects that outlived a quick pass, before a full one is worth its pause.
_SURVIVORS = 200_000
#: While work is running, a full pass waits until this many times as much has piled up.
_PATIENCE = 10
#: The option of glibc's `mallopt` that limits its number of heaps.
_M_ARENA_MAX = -8


class Collector(QObject):
    """Takes over from Python's collector, which would destroy Qt objects on any thread."""

    def __init__(self) -> None:
        super().__init__()
        gc.disable()
        self._survivors = 0
        self._timer = QTimer(self, interval=_INTERVAL_MS)
        self._timer.timeout.connect(self._collect)
        self._timer.start()

    def expect_garbage(self) -> None:
        """A closed page is full of reference cycles, which hold on to its arrays."""
        self._survivors += _SURVIVORS

    def _collect(self) -> None:
        young = gc.get_count()[0]
        if young > gc.get_threshold()[0]:
            self._survivors += young - gc.collect(0)
        if self._survivors >= _SURVIVORS * (_PATIENCE if thread_pool().busy else 1):
            self._survivors = 0
            free_what_is_unused()
            thread_pool().start(Task(return_free_memory, None))


@functools.cache
def collector() -> Collector:
    return Collector()


def free_what_is_unused() -> None:
    """Collect Python's garbage, and drop Qt's cached pictures of controls, of up to 10 MB."""
    gc.collect()
    QPixmapCache.clear()


def share_one_heap() -> None:
    """Have all threads allocate from glibc's main heap. Call this before any thread starts.

    By default a thread gets a heap of its own, whose free end `return_free_memory` cannot give
    back. Each would stay as large as the largest arrays that it ever held, up to 64 MB.
    """
    if sys.platform == "linux":
        with contextlib.suppress(AttributeError):  # musl has no such call, nor the need
            ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def return_free_memory(progress: Progress | None = None) -> None:
    """glibc keeps what has been freed, which over a day adds up to hundreds of megabytes."""
    if sys.platform == "linux":
        with contextlib.suppress(AttributeError):  # musl has no such call, nor the need
            ctypes.CDLL(None).malloc_trim(0)
