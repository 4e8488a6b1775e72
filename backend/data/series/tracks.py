"""What a timeline shows: lanes of events and plots of values, on one x axis."""

import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from runglass.backend.core.progress import Progress
from runglass.backend.core.units import format_count
from runglass.backend.data.series.series import PyramidSeries
from runglass.backend.data.series.statistics import SeriesStatistics, statistics

Span = tuple[float, float]
#: By the track's title and whether it is a lane; then one for each of its lines.
RangeStatistics = dict[tuple[str, bool], list[SeriesStatistics]]

_EXPORT_POINTS = 8192


@dataclass(frozen=True)
class TrackLine:
    """One series as a track shows it."""

    series: PyramidSeries
    #: Lines with names get a legend, which all tracks share.
    name: str = ""
    #: A series colour's number, or the name of one of the theme's colours.
    color: int | str = 0
    #: The series' own x at the axis's zero.
    origin: float = 0.0
    #: Tells it from the plot's other lines, in the plot's heading: a field, or a group.
    label: str = ""
    #: Tells it from lines that look the same, in a readout: which pass it is.
    detail: str = ""
    #: From this x of its own on, it was superseded and is drawn faintly.
    faded_from: float = math.inf
    #: The lower and upper edge of a band around it.
    band: tuple[PyramidSeries, PyramidSeries] | None = None
    #: In a lane: the x at which each event ends, which makes it a bar.
    ends: PyramidSeries | None = None
    #: Whether it stands out in front of the others, as a selected run does.
    is_bold: bool = False
    #: Tells validation from training where a colour stands for a whole log.
    is_dashed: bool = False

    @property
    def title(self) -> str:
        return ", ".join(filter(None, (self.name, self.label, self.detail)))

    @functools.cached_property
    def extent(self) -> Span | None:
        """From its first to its last x on the axis, with the ends of its bars."""
        ends = list(self.series.extent or ())
        if self.ends and math.isfinite(last := self.ends.highest_before(math.inf)):
            ends.append(last)
        return (min(ends) - self.origin, max(ends) - self.origin) if ends else None

    def own_span(self, span: Span) -> Span:
        return span[0] + self.origin, span[1] + self.origin

    def nearest(self, x: float) -> tuple[float, float] | None:
        """The point nearest to an x of the axis, with its x on the axis.

        Of bars it is the start and the length, and one that covers `x` is nearest.
        """
        own, series = x + self.origin, self.ends or self.series
        place = int(series.x.searchsorted(own, "right")) - 1 if self.ends else -1
        if place < 0 or not series.y[place] >= own:
            if (found := series.nearest(own)) is None:
                return None
            place = found
        at, value = float(series.x[place]), float(series.y[place])
        return at - self.origin, value - at if self.ends else value

    def distance(self, point: tuple[float, float], x: float) -> float:
        """How far a point of `nearest` is from an x of the axis."""
        is_covered = self.ends is not None and point[0] <= x <= point[0] + point[1]
        return 0.0 if is_covered else abs(point[0] - x)


@dataclass(frozen=True)
class Track:
    """One row of a timeline: a plot, or a lane of events."""

    title: str
    lines: Sequence[TrackLine]
    #: A lane has a mark at each x, and no y axis.
    is_lane: bool = False
    #: A plot's share of the height.
    weight: int = 1
    #: Whether all lines but the bold ones are drawn faintly.
    fades_others: bool = False

    @functools.cached_property
    def extent(self) -> Span | None:
        return _spanning({line.extent for line in self.lines})

    @functools.cached_property
    def largest_origin(self) -> float:
        return max((abs(line.origin) for line in self.lines), default=0.0)

    @functools.cached_property
    def names(self) -> dict[str, int | str]:
        """The colour of each name that its lines have."""
        return {line.name: line.color for line in self.lines if line.name}

    @functools.cached_property
    def labels(self) -> dict[str, int | str]:
        """The colour of each label, for its heading. Lines with names are in the legend."""
        return {line.label: line.color for line in self.lines if line.label and not line.name}

    @functools.cached_property
    def dashed(self) -> list[str]:
        """The labels of its dashed lines."""
        return list(dict.fromkeys(line.label for line in self.lines if line.is_dashed))

    def matches(self, query: str) -> bool:
        """Whether its title and labels hold each word, in any case."""
        text = " ".join((self.title, *self.labels, *self.dashed)).casefold()
        return all(word in text for word in query.casefold().split())

    @property
    def key(self) -> tuple[str, bool]:
        return self.title, self.is_lane


@dataclass(frozen=True)
class TimelineBand:
    """A shaded range behind all tracks, such as a sampler's warm-up."""

    start: float
    stop: float
    label: str = ""


@dataclass(frozen=True)
class TimelineMark:
    """A place that is pointed out across all tracks, such as a restart."""

    x: float
    label: str
    color: int | str = "warning"


@dataclass(frozen=True)
class Tracks:
    """All that a timeline shows: its rows, and what their shared x axis means."""

    tracks: Sequence[Track] = ()
    x_title: str = ""
    title: str = ""
    #: Says what is guessed or incomplete.
    note: str = ""
    bands: Sequence[TimelineBand] = ()
    #: Whether x counts something, so that ticks fall on whole numbers.
    whole_x: bool = False
    #: Whether x is in seconds, so that long times read as on a clock. The axis adds the unit.
    x_in_seconds: bool = False
    #: The date at the axis's zero, in seconds since 1970. Long spans are then labelled with dates.
    zero_date: float | None = None
    date_title: str = "date"
    marks: Sequence[TimelineMark] = ()

    @property
    def x_label(self) -> str:
        """For plain numbers."""
        return f"{self.x_title} (s)" if self.x_in_seconds else self.x_title or "x"

    def lines(self) -> Iterator[tuple[Track, TrackLine]]:
        return ((track, line) for track in self.tracks for line in track.lines)

    def without(self, plots: set[str]) -> "Tracks":
        """Unless that would leave no plot."""
        kept = [track for track in self.tracks if track.is_lane or track.title not in plots]
        hidden = len(self.tracks) - len(kept)
        if not hidden or all(track.is_lane for track in kept):
            return self
        return replace(
            self, tracks=kept, note=f"{self.note}\n{format_count(hidden, 'plot')} hidden"
        )

    def matching(self, query: str) -> "Tracks":
        """Only the tracks that hold each word of a search."""
        if not query.strip():
            return self
        found = [track for track in self.tracks if track.matches(query)]
        return replace(
            self, tracks=found, note=f"{self.note}\n{len(found):,} of {len(self.tracks):,} found"
        )

    def only(self, title: str) -> "Tracks | None":
        """One plot by itself, if there is one with this title."""
        found = [track for track in self.tracks if track.key == (title, False)]
        return replace(self, tracks=found) if found else None

    def warmed(self) -> "Tracks":
        """Go over all lines now, on a worker thread, so that showing them need not."""
        for track in self.tracks:
            _ = track.extent, track.largest_origin, track.names, track.labels, track.dashed
        return self

    def extent(self) -> Span | None:
        return _spanning(track.extent for track in self.tracks)

    def legend(self) -> list[tuple[str, int | str]]:
        found: dict[str, int | str] = {}
        for track in self.tracks:
            found |= track.names
        return list(found.items())

    def next_point(self, x: float, direction: int) -> tuple[float, Track, TrackLine] | None:
        """The nearest point after `x`, or with a negative `direction` before it."""
        found = []
        for track, line in self.lines():
            here = line.series.between(x + line.origin, x + line.origin)
            place = here.stop if direction > 0 else here.start - 1
            if 0 <= place < len(line.series):
                found.append((float(line.series.x[place]) - line.origin, track, line))
        return min(found, key=lambda point: point[0] * direction, default=None)

    def statistics(self, span: Span, progress: Progress) -> RangeStatistics:
        return {
            track.key: [statistics(n.series, *n.own_span(span), progress) for n in track.lines]
            for track in self.tracks
        }

    def statistics_rows(self, span: Span, progress: Progress) -> Iterator[list[Any]]:
        yield ["track", "series", "from", "to", "points", "not finite", "min", "mean", "max", "sd"]
        found = self.statistics(span, progress)
        for track in self.tracks:
            for line, each in zip(track.lines, found[track.key], strict=True):
                yield [track.title, line.title, *span, *(each[:1] if track.is_lane else each)]

    def rows(self, span: Span, progress: Progress) -> Iterator[list[Any]]:
        """Every real point in `span`, for export."""
        yield ["track", "series", self.x_label, "value"]
        parts = [(t, n, n.series.between(*n.own_span(span))) for t, n in self.lines()]
        progress.begin("Exporting", sum(part.stop - part.start for *_, part in parts), "points")
        for track, line, part in parts:
            for start in range(part.start, part.stop, _EXPORT_POINTS):
                block = slice(start, min(start + _EXPORT_POINTS, part.stop))
                x, y = line.series.x[block] - line.origin, line.series.y[block]
                for at, value in zip(x.tolist(), y.tolist(), strict=True):
                    yield [track.title, line.title, at, None if track.is_lane else value]
                progress.advance(len(x))


def _spanning(extents: Iterable[Span | None]) -> Span | None:
    ends = [end for extent in extents for end in extent or ()]
    return (min(ends), max(ends)) if ends else None
