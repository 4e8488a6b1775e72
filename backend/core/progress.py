"""The progress-and-cancel object that all long work takes."""

import logging
import threading
import time
from collections.abc import Callable

from runglass.backend.core.errors import CancelledError
from runglass.backend.core.priority import wait_for_window

_log = logging.getLogger(__name__)


class Progress:
    """How far some long work has come, and the way to stop it. Safe to use from several threads.

    Parameters:
        on_change: Called with this object, on the working thread, after each report.

    Attributes:
        stage: What the work is doing now, in a few words.
        done, total: The finished units of this stage, and all of them, or None if unknown.
        unit: What they count. "B" is bytes.
    """

    def __init__(self, on_change: Callable[["Progress"], None] | None = None) -> None:
        self.stage = ""
        self.unit = ""
        self.done = 0
        self.total: int | None = None
        self._began = time.monotonic()
        self._on_change = on_change
        self._cancelled = False
        self._lock = threading.Lock()

    def begin(self, stage: str, total: int | None = None, unit: str = "") -> None:
        """Start a stage of `total` units, or of unknown length. The unit "B" shows as bytes."""
        _log.debug("%s (%s %s)", stage, "?" if total is None else total, unit or "units")
        with self._lock:
            self.stage, self.total, self.unit, self.done = stage, total, unit, 0
            self._began = time.monotonic()
        self.advance(0)

    def advance(self, amount: int = 1) -> None:
        """Count finished units. Raises `CancelledError` once the work is cancelled."""
        with self._lock:
            self.done += amount
            if self._on_change:
                self._on_change(self)
        self.check()

    def check(self) -> None:
        """Raise `CancelledError` if the work is cancelled."""
        wait_for_window()  # all long work comes by here often
        if self._cancelled:
            raise CancelledError

    def cancel(self) -> None:
        """Ask the work to stop, from any thread. It then raises `CancelledError`."""
        self._cancelled = True

    @property
    def cancelled(self) -> bool:
        """Whether `cancel` was called."""
        return self._cancelled

    @property
    def fraction(self) -> float | None:
        """The finished share of the stage, from 0 to 1, if its total is known."""
        total = self.total
        return min(1.0, self.done / total) if total else None

    @property
    def rate(self) -> float:
        """Units a second, over the stage so far."""
        return self.done / max(time.monotonic() - self._began, 1e-6)

    @property
    def seconds_left(self) -> float | None:
        """How long the stage will take at its rate so far, if that can be told."""
        total, rate = self.total, self.rate
        return max(0, total - self.done) / rate if total and rate else None
