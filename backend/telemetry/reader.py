"""A table's records as a timeline: a lane for each event, and lines for each numeric field."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runglass.backend.core.progress import Progress
from runglass.backend.data.fields import as_float, flatten
from runglass.backend.data.series.disk_array import kept
from runglass.backend.data.series.pyramid import Floats
from runglass.backend.data.series.series import PyramidSeries
from runglass.backend.data.series.tracks import TrackLine
from runglass.backend.data.table import TableRecords
from runglass.backend.telemetry.clock import RecordClock
from runglass.backend.telemetry.columns import LogColumns, sample_of
from runglass.backend.telemetry.curves import RecordPlaces, lines_of
from runglass.backend.telemetry.lanes import LogLanes, none_last
from runglass.backend.telemetry.passes import XRemark
from runglass.backend.telemetry.roles import FieldChoice, FieldRoles

DURATION = "duration (s)"

_SAMPLE_RECORDS = 1000
_PUBLISH_SECONDS = 0.5
_MOST_TIES = 256


@dataclass(frozen=True)
class FieldOptions:
    """The fields that the user may choose for each role."""

    time: tuple[str, ...] = ()
    event: tuple[str, ...] = ()
    split: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Telemetry:
    """A table's timeline, as far as it was read at one moment."""

    roles: FieldRoles = field(default_factory=FieldRoles)
    #: Each record's x, or NaN, and how that differs from what the clock's field holds.
    places: Floats = field(default_factory=lambda: np.empty(0))
    remark: XRemark = XRemark.NONE
    #: The least x of any record, and the x at which each later pass starts.
    start: float | None = None
    restarts: tuple[float, ...] = ()
    #: Together they hold each wanted record that has an x. A point's y is the record's number.
    lanes: Mapping[str, TrackLine] = field(default_factory=dict)
    #: A line for each group and pass.
    fields: Mapping[str, list[TrackLine]] = field(default_factory=dict)
    #: The values of the field that the log is split by, if it has several.
    groups: tuple[str, ...] = ()
    #: The fields that have one value in the whole log.
    constants: Mapping[str, float] = field(default_factory=dict)
    #: How many records a filter lets through, or None without one.
    matching: int | None = None
    #: How many records have no x.
    untimed: int = 0
    omits_fields: bool = False
    options: FieldOptions = FieldOptions()
    #: The name of each field that was seen, and whether it holds any number.
    columns: tuple[tuple[str, bool], ...] = ()
    #: That of the `TableRecords` that it was read from.
    generation: int = 0

    @property
    def clock(self) -> RecordClock:
        return self.roles.clock

    @property
    def records(self) -> int:
        return len(self.places)

    @property
    def origin(self) -> float:
        """Dates are counted from the first."""
        return (self.start or 0.0) if self.clock.is_date else 0.0

    def record_near(
        self,
        x: float,
        records: TableRecords,
        progress: Progress,
        lane: str = "",
        having: str = "",
        value: float | None = None,
    ) -> int | None:
        """The record nearest to `x`: in one `lane`, or by preference one `having` a field.

        Of several with the field, as from several ranks or passes, it is the one with this `value`.
        """
        lanes = [line.series for name, line in self.lanes.items() if lane in (name, "")]
        lanes = lanes or [line.series for line in self.lanes.values()]
        times = [float(s.x[place]) for s in lanes if (place := s.nearest(x)) is not None]
        if not times:
            return None
        x = min(times, key=lambda other: abs(other - x))
        tied = np.concatenate([series.y[series.between(x, x)][:_MOST_TIES] for series in lanes])
        numbers = np.sort(tied).astype(np.int64)[:_MOST_TIES]
        found = int(numbers[0])
        for batch in records.pick(numbers, progress) if having and len(numbers) > 1 else ():
            for number, record in enumerate(batch.values(), batch.first):
                if having in (fields := flatten(record)):
                    found = number
                    if as_float(fields[having]) == value:
                        return number
        return found

    def field_of(self, series: PyramidSeries) -> str:
        """The field that a plotted series is of, or "" if it is of none."""
        found = (name for name, lines in self.fields.items() for n in lines if n.series is series)
        return next(found, "")

    def place_of(self, number: int, record: Any) -> float:
        """A record's x, even if it has not been read for the timeline yet. NaN if it has none."""
        is_read = number < self.records
        return float(self.places[number]) if is_read else self.clock.of_record(number, record)


class TelemetryReader:
    """Reads a table's columns into a `Telemetry`.

    It goes on where it stopped, as the table grows. Any thread may take `telemetry` meanwhile.
    """

    def __init__(self, choice: FieldChoice) -> None:
        self._choice = choice
        self._generation = -1
        self._options = FieldOptions()
        self._sample_is_full = False
        self._columns = LogColumns(FieldRoles())
        self._lanes = LogLanes(self._columns)
        #: The lines last made of all records, as long as new points only come at their ends.
        self._growing: dict[str, list[TrackLine]] = {}
        self.telemetry = Telemetry()

    def catch_up(
        self, records: TableRecords, progress: Progress, matches: NDArray[np.int64] | None = None
    ) -> Telemetry:
        """With `matches`, only the records with those numbers are drawn."""
        self._guess(records, progress)
        due = time.monotonic() + _PUBLISH_SECONDS
        for _ in self._columns.read(records, progress):
            if (now := time.monotonic()) > due:
                self._publish(matches, progress)
                # Publishing goes over all that was read, and must not become most of the work.
                due = time.monotonic() + max(_PUBLISH_SECONDS, 20 * (time.monotonic() - now))
        self._publish(matches, progress)
        return self.telemetry

    def _guess(self, records: TableRecords, progress: Progress) -> None:
        """A young file's few records may mislead, so the guess is made again as it grows."""
        if self._sample_is_full and records.generation == self._generation:
            return
        sample = sample_of(records, _SAMPLE_RECORDS, progress)
        choices = sample.time_choices(), sample.event_choices(), sample.split_choices()
        self._options = FieldOptions(*map(tuple, choices))
        self._columns, self._growing = LogColumns(sample.roles(self._choice)), {}
        self._lanes = LogLanes(self._columns)
        self._generation, self._sample_is_full = records.generation, sample.size < records.count

    def _publish(self, matches: NDArray[np.int64] | None, progress: Progress) -> None:
        columns, wanted = self._columns, None
        if matches is not None:
            wanted = np.zeros(columns.count, np.bool_)
            wanted[matches[matches < columns.count]] = True
        places = RecordPlaces(columns)
        curves, lanes = places.curves(progress, wanted), self._lanes.lines(places, wanted)
        only_grows = places.is_in_order and wanted is None
        earlier = self._growing if only_grows else {}
        fields = {
            name: lines_of(passes, earlier=earlier.get(name, ()))
            for name, passes in curves.metrics.items()
        }
        self._growing = dict(fields) if only_grows else self._growing
        if columns.roles.end:
            fields[DURATION] = _durations(lanes)
        self.telemetry = Telemetry(
            roles=columns.roles,
            places=places.x,
            remark=curves.remark,
            start=curves.x_range[0] if curves.x_range else None,
            restarts=curves.restarts,
            lanes=lanes,
            fields=fields,
            groups=tuple(none_last(columns.groups.names)) if len(columns.groups.names) > 1 else (),
            constants=columns.constants(),
            matching=None if wanted is None else int(wanted.sum()),
            untimed=0 if places.is_in_order else int(np.isnan(places.x).sum()),
            omits_fields=columns.omits_fields,
            options=self._options,
            columns=tuple(columns.has_numbers.items()),
            generation=self._generation,
        )


def _durations(lanes: Mapping[str, TrackLine]) -> list[TrackLine]:
    lines = []
    for name, lane in lanes.items():
        if lane.ends:
            series = PyramidSeries(lane.ends.x, kept(lane.ends.y - lane.ends.x))
            lines.append(TrackLine(series, color=lane.color, label=name if len(lanes) > 1 else ""))
    return lines
