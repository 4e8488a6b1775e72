"""Training runs laid over each other: a plot for each metric, with a line for each run or group."""

import math
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from runglass.backend.core.priority import give_way
from runglass.backend.core.progress import Progress
from runglass.backend.core.units import format_count
from runglass.backend.data.series.series import PyramidSeries
from runglass.backend.data.series.tracks import TimelineMark, Track, TrackLine, Tracks
from runglass.backend.sweeps.metrics import Curve, surviving
from runglass.backend.sweeps.run import TrainingRun
from runglass.backend.telemetry.curves import CurvePass, lines_of
from runglass.backend.telemetry.findings import FINDING_WORDS
from runglass.backend.telemetry.tracks import with_phases_together

#: With more findings than this, only those of the selected run are marked.
_MOST_MARKS = 4
#: With more runs than this, the best one is drawn bold while none is selected.
_FEW_RUNS = 8
#: Where runs log at different x, their mean has at most so many points, or those of the longest.
_MOST_MEAN_POINTS = 20_000
#: Among more plots than this, the one that ranks the runs gets more room.
_EQUAL_PLOTS = 2
_GROUP_NOTE = "The mean of each group's finite values, in a band from the lowest to the highest"

_KeptLines = dict[Hashable, Sequence[TrackLine]]
#: What makes the lines of a run or a group for a metric, by all else that those depend on.
_LineMakers = dict[Hashable, Callable[[str], list[TrackLine]]]


class PlotRequest(NamedTuple):
    """What to draw. Runs go by their names."""

    runs: Sequence[TrainingRun]
    metrics: Sequence[str]
    colors: Mapping[str, int]
    #: Each run's group, as a label and a colour. It is empty if runs are drawn one by one.
    groups: Mapping[str, tuple[str, int]]
    #: The run that stands out from the others, if any.
    selected: str = ""
    best: str = ""


class SweepPlots:
    """Makes the tracks, and keeps the lines of the last ones, so that a change reads little."""

    def __init__(self) -> None:
        #: By metric, and then by a run's points or by a group.
        self._kept: dict[str, _KeptLines] = {}
        self._lock = threading.Lock()

    def tracks(self, request: PlotRequest, progress: Progress) -> Tracks:
        bold = "" if request.groups else _bold_run(request)
        makers = _group_makers(request) if request.groups else _run_makers(request)
        with self._lock:
            self._kept = {name: self._kept.get(name, {}) for name in request.metrics}
            plots = {name: self._lines(name, makers, bold, progress) for name in request.metrics}
        if len(request.runs) == 1:  # to see it overfit. Many runs are compared metric by metric.
            plots = with_phases_together(plots)
        fades = bool(bold) and bold == request.selected
        tracks = [Track(name, lines, fades_others=fades) for name, lines in plots.items()]
        if len(tracks) > _EQUAL_PLOTS:
            tracks[0] = replace(tracks[0], weight=2)
        axes = sorted({_x_title(run) for run in request.runs})
        notes = [_GROUP_NOTE] if request.groups else []
        if bold:
            notes.append(
                f"Bold: {bold}, the {'selected' if bold == request.selected else 'best'} run"
            )
        if len(axes) > 1:
            notes.append("These runs count x in different ways: see the inspector")
        return Tracks(
            tracks,
            " or ".join(axes),
            note="\n".join(notes),
            x_in_seconds=all(run.clock.is_date for run in request.runs),
            marks=[] if request.groups else _marks(request),
        )

    def _lines(
        self, metric: str, makers: _LineMakers, bold: str, progress: Progress
    ) -> list[TrackLine]:
        kept = self._kept[metric]
        for key in kept.keys() - makers.keys():
            del kept[key]
        for key in makers.keys() - kept.keys():
            progress.check()
            give_way()
            kept[key] = makers[key](metric)
        lines = (line for key in makers for line in kept[key])
        return [replace(line, is_bold=True) if line.name == bold else line for line in lines]


def _run_makers(request: PlotRequest) -> _LineMakers:
    return {
        run.points: partial(_lines_of_run, run, request.colors[run.name]) for run in request.runs
    }


def _group_makers(request: PlotRequest) -> _LineMakers:
    members = defaultdict(list)
    for run in request.runs:
        members[request.groups[run.name]].append(run)
    return {
        (label, color, *(run.points for run in runs)): partial(_lines_of_group, runs, label, color)
        for (label, color), runs in sorted(members.items(), key=lambda item: item[0][1])
    }


def _bold_run(request: PlotRequest) -> str:
    names = {run.name for run in request.runs}
    if request.selected in names:
        return request.selected if len(names) > 1 else ""
    return request.best if request.best in names and len(names) > _FEW_RUNS else ""


def _curve(run: TrainingRun, metric: str) -> Curve:
    name = run.spelling(metric)
    return () if name is None else run.points.curve(name)


def _lines_of_run(run: TrainingRun, color: int, metric: str) -> list[TrackLine]:
    lines = lines_of(list(_curve(run, metric)), run.name, color, compact=True)
    return [replace(line, origin=run.origin) for line in lines] if run.origin else lines


def _lines_of_group(
    runs: Sequence[TrainingRun], label: str, color: int, metric: str
) -> list[TrackLine]:
    """One line, or one for each rank or phase that the logs are split by."""
    parts = defaultdict(list)
    for run in runs:
        curve = _curve(run, metric)
        for split in dict.fromkeys(part.group for part in curve):
            x, y, *_ = surviving([part for part in curve if part.group == split])
            parts[split].append(CurvePass(x - run.origin, y))
    name = f"{label} ({format_count(len(runs), 'run')})"
    return [
        replace(_mean(each), name=name, color=color, label=split) for split, each in parts.items()
    ]


def _mean(curves: Sequence[CurvePass]) -> TrackLine:
    """Each curve counts from its first x to its last, and is joined up between its points."""
    x = max((each.x for each in curves), key=len)
    if not all(np.array_equal(each.x, x[: len(each.x)]) for each in curves):
        most, x = max(_MOST_MEAN_POINTS, len(x)), np.unique(np.concatenate([c.x for c in curves]))
        x = np.union1d(x[:: math.ceil(len(x) / most)], x[-1:])
    total, count = np.zeros(len(x)), np.zeros(len(x))
    low, high = np.full(len(x), np.nan), np.full(len(x), np.nan)
    with np.errstate(all="ignore"):
        for each in curves:
            give_way()
            y = np.interp(x, each.x, each.y, left=np.nan, right=np.nan)
            is_finite = np.isfinite(y)
            y[~is_finite] = np.nan
            total += np.nan_to_num(y)
            count += is_finite
            low, high = np.fmin(low, y), np.fmax(high, y)
        mean = total / count
    band = (PyramidSeries(x, low), PyramidSeries(x, high)) if len(curves) > 1 else None
    return TrackLine(PyramidSeries(x, mean), band=band)


def _marks(request: PlotRequest) -> list[TimelineMark]:
    selected = [run for run in request.runs if run.name == request.selected]
    runs = selected or request.runs
    if not selected and sum(len(run.findings) for run in runs) > _MOST_MARKS:
        return []
    return [
        TimelineMark(found.x - run.origin, FINDING_WORDS[found.kind], request.colors[run.name])
        for run in runs
        for found in run.findings
    ]


def _x_title(run: TrainingRun) -> str:
    return "time since each run's start" if run.clock.is_date else run.x_name
