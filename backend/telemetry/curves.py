"""A log as curves: its x, its passes and restarts, and each metric's points."""

import math
import weakref
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from runglass.backend.core import limits
from runglass.backend.core.priority import give_way
from runglass.backend.core.progress import Progress
from runglass.backend.data.series.disk_array import kept
from runglass.backend.data.series.pyramid import Floats
from runglass.backend.data.series.series import PyramidSeries
from runglass.backend.data.series.tracks import TrackLine
from runglass.backend.data.table import TableRecords
from runglass.backend.telemetry import names
from runglass.backend.telemetry.clock import RecordClock
from runglass.backend.telemetry.columns import FieldValues, LogColumns, sample_of
from runglass.backend.telemetry.passes import Numbers, XRemark, is_in_order, pass_starts, untangled
from runglass.backend.telemetry.roles import FieldChoice, FieldRoles, XGuess

_SAMPLE_RECORDS = 256
_BY_STEP = FieldChoice(event="", guess=XGuess.STEP)

_shared_x: "weakref.WeakValueDictionary[bytes, Floats]" = weakref.WeakValueDictionary()


class CurvePass(NamedTuple):
    """The points that one writer logged for a metric between two restarts, in order of x."""

    x: Floats
    #: May be NaN or infinite.
    y: Floats
    #: The value of the field that the log is split by, such as a rank, if it has several.
    group: str = ""
    #: From this x on, a later pass went over the same ground.
    superseded_from: float = math.inf


@dataclass(frozen=True)
class LogCurves:
    """A log's metrics on one x axis."""

    #: Its `field` is that of x, or "" for the record's number. Dates are seconds since 1970.
    clock: RecordClock = field(default_factory=RecordClock)
    #: How x differs from what that field holds, if it does.
    remark: XRemark = XRemark.NONE
    x_range: tuple[float, float] | None = None
    #: The x at which each later pass starts.
    restarts: tuple[float, ...] = ()
    #: Each numeric field's passes: group by group, and then in the order in which they were logged.
    metrics: Mapping[str, list[CurvePass]] = field(default_factory=dict)


class CurveReader:
    """Reads a table as curves, going on where it stopped as the table grows.

    Its x is a step if it has one. Metrics with equal x share that array.
    """

    def __init__(self) -> None:
        self._columns = LogColumns(FieldRoles())
        #: That of the records from which the roles were guessed, once those were enough.
        self._generation: int | None = None

    def catch_up(self, records: TableRecords, progress: Progress) -> LogCurves:
        if records.generation != self._generation:
            sample = sample_of(records, _SAMPLE_RECORDS, progress)
            self._columns = LogColumns(sample.roles(_BY_STEP))
            self._generation = records.generation if sample.size < records.count else None
        for _ in self._columns.read(records, progress):
            pass
        return RecordPlaces(self._columns).curves(progress)


def lines_of(
    passes: list[CurvePass],
    name: str = "",
    color: int = 0,
    *,
    compact: bool = False,
    earlier: Sequence[TrackLine] = (),
) -> list[TrackLine]:
    """A metric's passes as a timeline draws them, with what was superseded faded.

    `compact` is for hundreds of runs: values are held to seven digits, and equal x is held once.
    `earlier` lines are those of the same metric before more points were added at its end.
    """
    totals, seen, lines = Counter(each.group for each in passes), Counter[str](), []
    for x, y, group, superseded_from in passes:
        seen[group] += 1
        if compact:
            x = _shared_x.setdefault(xxhash.xxh3_128_digest(x.tobytes()), x)
            is_in_range = not (np.isfinite(y) & (np.abs(y) > 1e38)).any()
            y = y.astype(np.float32) if is_in_range else y
        detail = f"pass {seen[group]}" if totals[group] > 1 else ""
        series = PyramidSeries(x, y, next((n.series for n in earlier if n.label == group), None))
        lines.append(
            TrackLine(series, name, color, label=group, detail=detail, faded_from=superseded_from)
        )
    return lines


class RecordPlaces:
    """Where the records that were read lie on the x axis, and at which the run was restarted."""

    def __init__(self, columns: LogColumns) -> None:
        limits.require_memory("the timeline", 48 * columns.count)
        self._columns = columns
        #: For each record. NaN for one that has no place.
        self.x = columns.times
        self.remark = XRemark.NONE
        self.is_in_order = is_in_order(self.x)
        self._may_restart = not (self.is_in_order or columns.roles.clock.is_date)
        self._restarts: Numbers = np.empty(0, np.intp)
        if not self.is_in_order:
            self.x = np.where(np.isfinite(self.x), self.x, np.nan)
            if self._may_restart:
                self._untangle()
            self.x = kept(self.x)

    def curves(self, progress: Progress, wanted: NDArray[np.bool_] | None = None) -> LogCurves:
        """Of all records, or of those that are `wanted`. The axis is the same either way."""
        metrics = {}
        for name, values in self._columns.fields.items():
            progress.check()
            give_way()
            if passes := list(self.passes(values, wanted)):
                metrics[name] = passes
        ends = self.x[[0, -1]] if self.is_in_order and len(self.x) else self.x
        low, high = (float(end.reduce(ends, initial=math.nan)) for end in (np.fmin, np.fmax))
        x_range = None if math.isnan(low) else (low, high)
        restarts = tuple(self.x[self._restarts].tolist())
        return LogCurves(self._columns.roles.clock, self.remark, x_range, restarts, metrics)

    def passes(self, field: FieldValues, wanted: NDArray[np.bool_] | None) -> Iterator[CurvePass]:
        groups = self._columns.groups.names
        if self.is_in_order and len(field) == len(self.x) and len(groups) == 1 and wanted is None:
            yield CurvePass(self.x, field.values)
            return
        for group, numbers in self._lines_of(field):
            starts = self._starts(numbers)
            for start, stop in pairwise([0, *starts, len(numbers)]):
                later = self.x[np.append(numbers[starts[starts > start]], self._undoing(numbers))]
                if len(part := self.arranged(numbers[start:stop], wanted)):
                    x, y = kept(self.x[part]), kept(field.at(part))
                    name = groups[group] if len(groups) > 1 else ""
                    yield CurvePass(x, y, name, float(later.min(initial=math.inf)))

    def arranged(self, numbers: Numbers, wanted: NDArray[np.bool_] | None) -> Numbers:
        """Those of the records that are wanted and have an x, in order of it."""
        if wanted is not None:
            numbers = numbers[wanted[numbers]]
        if self.is_in_order:
            return numbers
        x = self.x[numbers]
        return numbers[x.argsort(kind="stable")[: np.isfinite(x).sum()]]

    def _lines_of(self, field: FieldValues) -> Iterator[tuple[int, Numbers]]:
        """Each group that has the field, with its records that have an x."""
        numbers = field.numbers
        codes, is_placed = self._columns.groups.codes[numbers], np.isfinite(self.x[numbers])
        for group in range(len(self._columns.groups.names)):
            if len(own := numbers[(codes == group) & is_placed]):
                yield group, own

    def _starts(self, numbers: Numbers) -> Numbers:
        """Where a line goes back, and where a restart of the run has left points of it behind."""
        if not self._may_restart:
            return numbers[:0]
        own = pass_starts(self.x[numbers])
        if len(own) >= len(self._restarts):  # ranks restart together, but not at the same record
            return own
        after = numbers.searchsorted(self._restarts)
        is_cut = (after > 0) & (after < len(numbers))
        is_cut &= self.x[numbers[after - 1]] >= self.x[self._restarts]
        return np.union1d(own, after[is_cut])

    def _undoing(self, numbers: Numbers) -> Numbers:
        """The restarts that came after a line's last record, and went back to before it."""
        later = self._restarts[self._restarts > numbers[-1]]
        return np.asarray(later[self.x[later] <= self.x[numbers[-1]]])

    def _untangle(self) -> None:
        fields = self._columns.fields
        name = names.lead_field({name: len(values) for name, values in fields.items()})
        lines = [numbers for _, numbers in self._lines_of(fields[name])] if name else []
        if not lines:
            return
        longest = max(lines, key=len)
        are_ranks = names.named([self._columns.roles.split], names.RANK_WORDS)
        lead = np.sort(np.concatenate(lines)) if are_ranks else longest
        epochs = None
        if found := names.named(fields, ["epoch"], last_word=True):
            epochs = np.full(len(self.x), np.nan)
            epochs[fields[found[0]].numbers] = fields[found[0]].values
            epochs = epochs[lead]
        curves = (numbers for each in fields.values() for _, numbers in self._lines_of(each))
        self.x, self.remark = untangled(self.x, lead, epochs, curves)
        self._restarts = longest[pass_starts(self.x[longest])]
