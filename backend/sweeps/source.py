"""A folder of training runs as a source, which reads again only what has changed."""

import math
import statistics
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from runglass.backend.core.errors import RunglassError, UnsupportedError
from runglass.backend.core.priority import give_way
from runglass.backend.core.problems import Problems
from runglass.backend.core.progress import Progress
from runglass.backend.files import FetchError, Place
from runglass.backend.formats.folder import FolderSource
from runglass.backend.formats.registry import SWEEP
from runglass.backend.sweeps.discovery import PARAMETER_FILES, LogPlace, RunPlace, find_runs
from runglass.backend.sweeps.logs import LogShelf
from runglass.backend.sweeps.points import CurvePages
from runglass.backend.sweeps.reading import read_runs
from runglass.backend.sweeps.run import TrainingRun
from runglass.backend.telemetry.findings import (
    FINISHED_SHARE,
    QUIET_SECONDS,
    FindingKind,
    RunFinding,
    describe_x,
)


class _ReadFolder(NamedTuple):
    stamp: object
    runs: list[TrainingRun]
    problems: Problems


class _ReadingProblems(Problems):
    """It also tells whether a server failed, which says nothing of the logs."""

    has_fetch_error = False

    def record(self, error: RunglassError) -> None:
        self.has_fetch_error |= isinstance(error, FetchError)
        super().record(error)


class Sweep(FolderSource):
    """The training runs below a folder, or the one run of a log. Opening reads nothing.

    It is still a folder, so it verifies, and guards its files against outputs, as one does.
    """

    def __init__(self, place: Place) -> None:
        super().__init__(place.location, place.tree)
        self.kind = SWEEP
        #: Those that have been read so far, in the order in which they were first found.
        self.runs: Sequence[TrainingRun] = ()
        #: Whether every run has been read at least once.
        self.is_read = False
        self._log_name = place.name
        self._folders: dict[str, _ReadFolder] = {}
        self._pages, self._shelf = CurvePages(), LogShelf(place.tree)
        self._refreshing = threading.Lock()

    def refresh(self, progress: Progress, *, growing: bool = False) -> Sequence[TrainingRun]:
        """Read what is new or has changed, setting `runs` as it goes."""
        with self._refreshing:
            walking, present = Problems(), set()
            progress.begin("Reading", None, "runs")
            for place in self._places(walking, progress):
                present.add(place.path)
                stamp, known = self._stamp_of(place), self._folders.get(place.path)
                if known is None or known.stamp != stamp:
                    problems = _ReadingProblems()
                    runs = read_runs(
                        self._shelf, place, self._pages, problems, progress, growing=growing
                    )
                    if problems.has_fetch_error:  # the next refresh tries again
                        stamp, runs = None, known.runs if known and known.runs else runs
                    self._folders[place.path] = _ReadFolder(stamp, runs, problems)
                    self.runs = [run for each in self._folders.values() for run in each.runs]
                progress.advance()
            self._folders = {path: each for path, each in self._folders.items() if path in present}
            self._list_problems(walking)
            self._shelf.close_idle()
            self.runs, self.is_read = self._with_silences(self._now()), True
            return self.runs

    def stamp(self) -> object:
        """Changes when a `refresh` would find something new, a silence included."""
        stamps = [self._stamp_of(place) for place in self._places(Problems(), Progress())]
        return stamps, [_is_silent(run, self._now()) for run in self.runs]

    def require_runs(self) -> None:
        if not self.runs:
            raise UnsupportedError(self.location, "holds no training log with numbers")

    def info(self, progress: Progress) -> dict[str, Any]:
        return {"runs": len(self.refresh(progress))}

    def close(self) -> None:
        self._shelf.close()
        super().close()

    def _now(self) -> float:
        """A zip will not be written again, however lately it was made."""
        return time.time() if self.tree.may_grow else math.inf

    def _places(self, problems: Problems, progress: Progress) -> Iterator[RunPlace]:
        if not self._log_name:
            return find_runs(self.tree, problems, progress)
        log = LogPlace(self._log_name, (self._log_name,), is_given=True)
        return iter([RunPlace("", [log], list(PARAMETER_FILES))])

    def _stamp_of(self, place: RunPlace) -> object:
        give_way()
        files = [*(file for log in place.logs for file in log.files), *place.parameter_files]
        rested = list(filter(self._shelf.has_come_to_rest, place.logs))
        return place, [self.tree.stamp(file) for file in files], rested

    def _list_problems(self, walking: Problems) -> None:
        now = [*walking, *(found for each in self._folders.values() for found in each.problems)]
        if not set(self.problems) <= set(now):
            self.problems.forget()
        for problem in now:
            self.problems.add(*problem)

    def _with_silences(self, now: float) -> list[TrainingRun]:
        runs = [run for each in self._folders.values() for run in each.runs]
        ends: dict[str, list[float]] = {}
        for run in runs:
            ends.setdefault(run.x_name, []).append(run.x_range[1])
        usual = {name: statistics.median_high(each) for name, each in ends.items()}
        return [_with_silence(run, usual[run.x_name], now) for run in runs]


def _is_silent(run: TrainingRun, now: float) -> bool:
    return run.last_write is None or now - run.last_write > QUIET_SECONDS


def _with_silence(run: TrainingRun, usual_end: float, now: float) -> TrainingRun:
    # `Trainer` logs its runtime when it ends, which it may do early on purpose.
    if run.clock.is_date or not _is_silent(run, now) or run.spelling("train_runtime"):
        return run
    planned = None if "epoch" in run.x_name else run.planned_steps
    end, expected = run.x_range[1], planned or usual_end
    if end >= FINISHED_SHARE * expected:
        return run
    short_of = f"of {planned:,} planned" if planned else f"where others reach {usual_end:,}"
    text = f"has gone quiet at {describe_x(run.clock, end)}, {short_of}"
    return replace(run, findings=[*run.findings, RunFinding(FindingKind.QUIET, "", end, text)])
