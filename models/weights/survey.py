"""The statistics of all of a model's tensors, measured in the background."""

import threading
import time
from collections.abc import Iterator

from PySide6.QtCore import QObject, QTimer, Signal

from runglass.backend.core.priority import give_way
from runglass.backend.core.progress import Progress
from runglass.backend.data.statistics import RunningStatistics
from runglass.backend.weights.measures import measure_tensors
from runglass.backend.weights.source import Weights
from runglass.models.jobs import Job, Jobs
from runglass.models.weights.selection import TensorSelection

#: A local model up to this size, uncompressed, is measured without being asked.
UNASKED_BYTES = 2_000_000_000
#: How long a tensor that was just opened has the disk and the processor to itself.
_HEAD_START_MS = 150
#: Each batch has the tree laid out again.
_BATCH_SECONDS = 1

#: By the tensor's name. None for a tensor that has no values to measure.
TensorStatistics = dict[str, RunningStatistics | None]


class TensorSurvey(QObject):
    """Reads one tensor after the other, and waits whenever the selected one is being opened."""

    #: It began or ended, or `statistics` has grown.
    changed = Signal()

    def __init__(self, selection: TensorSelection, jobs: Jobs, parent: QObject) -> None:
        super().__init__(parent)
        #: Replaced rather than changed, so that a worker may hold it.
        self.statistics: TensorStatistics = {}
        self.job: Job | None = None
        self._selection, self._weights, self._jobs = selection, selection.weights, jobs
        #: Whether it is going to start by itself, once the first tensor shows.
        self.is_due = self._weights.is_local and self._weights.original_bytes <= UNASKED_BYTES
        self._may_read = may_read = threading.Event()
        self._head_start = QTimer(self, singleShot=True, interval=_HEAD_START_MS)
        self._head_start.timeout.connect(lambda: may_read.set())
        selection.values_changed.connect(self._follow_selection)

    @property
    def is_complete(self) -> bool:
        return len(self.statistics) == len(self._weights.tensors)

    def start(self) -> None:
        """Measure the tensors that have not been measured yet."""
        self.is_due = False
        if self.job or self.is_complete:
            return
        weights, measured, may_read = self._weights, self.statistics, self._may_read
        self.job = self._jobs.start(
            self,
            f"Measure the tensors of {weights.title}",
            lambda progress: _batches(weights, measured, may_read, progress),
            self._end,
            failed=self._end,
            each=self._take,
            quiet=True,
        )
        self.changed.emit()

    def _follow_selection(self) -> None:
        if self._selection.busy:
            self._head_start.stop()
            self._may_read.clear()
            return
        self._head_start.start()
        if self.is_due:
            self.start()

    def _take(self, batch: TensorStatistics) -> None:
        self.statistics = self.statistics | batch
        self.changed.emit()

    def _end(self, _error: object) -> None:
        self.job = None
        self.changed.emit()


def _batches(
    weights: Weights, measured: TensorStatistics, may_read: threading.Event, progress: Progress
) -> Iterator[TensorStatistics]:
    def pause() -> None:
        while not may_read.wait(0.05):
            progress.check()
        give_way()

    names = (name for name in weights.tensors if name not in measured)
    batch: TensorStatistics = {}
    began = time.monotonic()
    for name, found in measure_tensors(weights, names, progress, pause):
        batch[name] = found
        if time.monotonic() - began > _BATCH_SECONDS:
            yield batch
            batch, began = {}, time.monotonic()
    yield batch
