"""A log's records as lanes of events, one for each label."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from runglass.backend.core.priority import give_way
from runglass.backend.data.series.disk_array import DiskArray, kept
from runglass.backend.data.series.pyramid import Floats
from runglass.backend.data.series.series import PyramidSeries
from runglass.backend.data.series.tracks import TrackLine
from runglass.backend.telemetry.columns import NO_LABEL, LogColumns
from runglass.backend.telemetry.curves import RecordPlaces
from runglass.backend.telemetry.passes import Numbers

_BLOCK_RECORDS = 2**16

#: Of a lane's records: their numbers, their x, and where they end if they are spans.
_LaneRecords = tuple[Numbers, Floats, Floats | None]


class LogLanes:
    """Makes the lanes of a log's columns. While x is in order, it goes over only what is new."""

    def __init__(self, columns: LogColumns) -> None:
        self._columns = columns
        self._sorted = 0
        #: By the label's code.
        self._numbers: dict[int, DiskArray] = defaultdict(lambda: DiskArray(np.intp))
        self._starts: dict[int, DiskArray] = defaultdict(lambda: DiskArray(np.float64))
        self._ends: dict[int, DiskArray] = defaultdict(lambda: DiskArray(np.float64))

    def lines(self, places: RecordPlaces, wanted: NDArray[np.bool_] | None) -> dict[str, TrackLine]:
        """A line for each label that a wanted record has. A point's y is the record's number."""
        names, roles, lanes = self._columns.events.names, self._columns.roles, {}
        only_grows = places.is_in_order and wanted is None
        records = self._extended() if only_grows else self._arranged(places, wanted)
        for name, (numbers, x, ends) in zip(names, records, strict=True):
            if len(numbers):
                # Elsewhere a colour would suggest a link to the plots' lines that is not there.
                has_color = ends is not None or roles.event == roles.split
                lanes[name] = TrackLine(
                    PyramidSeries(x, numbers),
                    color=none_last(names).index(name) if has_color else 0,
                    ends=None if ends is None else PyramidSeries(x, ends),
                )
        return lanes

    def _arranged(
        self, places: RecordPlaces, wanted: NDArray[np.bool_] | None
    ) -> Iterator[_LaneRecords]:
        events, ends = self._columns.events, self._columns.ends
        for code in range(len(events.names)):
            numbers = kept(places.arranged(np.flatnonzero(events.codes == code), wanted))
            yield numbers, kept(places.x[numbers]), None if ends is None else kept(ends[numbers])

    def _extended(self) -> Iterator[_LaneRecords]:
        columns, codes = self._columns, range(len(self._columns.events.names))
        for first in range(self._sorted, columns.count, _BLOCK_RECORDS):
            give_way()
            block = columns.events.codes[first : first + _BLOCK_RECORDS]
            for code in codes:
                self._numbers[code].append(np.flatnonzero(block == code) + first)
            self._sorted = first + len(block)
        for code in codes:
            numbers, ends = self._numbers[code].view(), columns.ends
            x = _taken(columns.times, numbers, self._starts[code])
            yield numbers, x, None if ends is None else _taken(ends, numbers, self._ends[code])


def none_last(labels: list[str]) -> list[str]:
    """The labels in the order of their colours: the first are for records that have one."""
    return sorted(labels, key=lambda label: label == NO_LABEL)


def _taken(values: Floats, numbers: Numbers, known: DiskArray) -> Floats:
    """The values of these records. `known` holds the first of them, and gains the rest."""
    if len(numbers) == len(values):
        return values
    for start in range(len(known), len(numbers), _BLOCK_RECORDS):
        give_way()
        known.append(values[numbers[start : start + _BLOCK_RECORDS]])
    return known.view()
