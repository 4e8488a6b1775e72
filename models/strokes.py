"""One track's data, reduced to the strokes that draw it."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from runglass.backend.core.priority import give_way
from runglass.backend.data.series import crowd, outline
from runglass.backend.data.series.outline import SeriesOutline
from runglass.backend.data.series.pyramid import Floats
from runglass.backend.data.series.series import NonFinite
from runglass.backend.data.series.tracks import Span, Track, TrackLine
from runglass.models.ticks import Tick, linear_ticks, log_ticks

_INSET = 3
_TICK_PIXELS = 19
_FARTHEST_PIXEL = 20_000
#: How far from a spike the pointer may be, and how high a stroke must be to count as one.
_AIM_PIXELS, _SPIKE_PIXELS = 3, 8
#: An outlier lies beyond the middle 80 % of what is drawn by this many times their range.
_OUTLIER_REACH = 1.5
#: A plot with more lines than this is a *crowd*, which is drawn as pixels and not as strokes.
_CROWD_LINES = 48
_NEAREST_OF_A_CROWD = 5

#: The lowest and the highest value of a y axis. None leaves that end to the data.
ValueLimits = tuple[float | None, float | None]


class StrokeSettings(NamedTuple):
    """All that a track's strokes depend on, beside its data."""

    span: Span
    width: int
    height: int
    log: bool
    #: The smoothing's sigma, as a share of the span.
    smoothing: float
    ignores_outliers: bool = False
    limits: ValueLimits = (None, None)


class LaneStrokes:
    """A lane's events as upright marks, or as bars if they have ends."""

    def __init__(self, track: Track, settings: StrokeSettings) -> None:
        self.track, self.settings = track, settings
        #: Each line's colour, and its marks as rows of x, y, x, y in pixels.
        self.marks: list[tuple[int | str, Floats]] = []
        #: Likewise, as rows of x, y, width, height.
        self.bars: list[tuple[int | str, Floats]] = []
        height = (settings.height - 4) / max(1, len(track.lines))
        for place, line in enumerate(track.lines):
            view, top = (*line.own_span(settings.span), settings.width), 2 + place * height
            if line.ends:
                left, right = outline.bars(line.ends, *view)
                widths = np.maximum(right - left - 1, 1)  # so that bars in a row stay apart
                sides = np.broadcast_arrays(left, top, widths, max(1, height - 1))
                self.bars.append((line.color, np.column_stack(sides)))
            else:
                x = outline.marks(line.series, *view)
                ends = np.broadcast_arrays(x, top, x, top + height - 1)
                self.marks.append((line.color, np.column_stack(ends)))


class LineStrokes:
    """One line of a plot. Its x counts columns, and its y is a value or a logarithm."""

    def __init__(self, line: TrackLine, settings: StrokeSettings, *, log: bool) -> None:
        view = *line.own_span(settings.span), settings.width
        self.raw = outline.outline(line.series, *view, log=log)
        self.smooth: SeriesOutline | None = None
        if settings.smoothing:
            self.smooth = outline.smoothed_outline(line.series, *view, settings.smoothing, log=log)
        #: The corners of the band around it, as rows of x, y.
        self.band = np.empty((0, 2))
        if line.band:
            low, high = line.band
            self.band = outline.band(low, high, *view, log=log)
        self.heights = np.concatenate((self.raw.heights(), self.band[:, 1]))
        self.hides_values = self.raw.hides_values


class LineColumns:
    """One line of a crowd: its lowest and its highest value, or logarithm, in each column."""

    def __init__(self, line: TrackLine, settings: StrokeSettings, *, log: bool) -> None:
        start, stop = line.own_span(settings.span)
        edges = start + (stop - start) / settings.width * np.arange(settings.width + 1)
        self.heights = crowd.series_extents(line.series, edges, log=log)
        self.smooth: Floats | None = None
        if settings.smoothing:
            x, y = outline.smoothed(line.series, start, stop, settings.smoothing)
            self.smooth = crowd.line_extents(x, outline.log_of(y) if log else y, edges)
        shown = line.series.y[line.series.between(start, stop)] if log else np.empty(0)
        self.hides_values = bool((shown <= 0).any())


class PlotStrokes:
    """A plot's lines as outlines, and its ticks. Unless it is set, the y axis fits what shows.

    The outlines of the strokes made `before` are taken over, as far as they still hold.
    """

    def __init__(
        self, track: Track, settings: StrokeSettings, before: "PlotStrokes | None" = None
    ) -> None:
        self.track, self.settings = track, settings
        self.is_crowd = len(track.lines) > _CROWD_LINES and not any(n.band for n in track.lines)
        self._made: dict[object, Any] = {}
        self.log = settings.log
        heights, self.hides_values = self._reduce(before)
        if self.hides_values and np.isnan(heights).all():
            self.log = False
            heights, self.hides_values = self._reduce(before)
        #: Of a crowd: by line, then the lowest and the highest, then by column.
        self._extents = heights.reshape(len(track.lines), 2, -1) if self.is_crowd else heights
        lowest, highest = _extremes(heights)
        self.is_empty = math.isnan(lowest)
        if settings.ignores_outliers and not self.is_empty:
            self._low, self._high = self._y_range(*_extremes(_without_outliers(heights)))
        else:
            self._low, self._high = self._y_range(*np.nan_to_num([lowest, highest]).tolist())
        #: Whether some values lie beyond the y axis.
        self.cuts_values = lowest < self._low or highest > self._high
        self.ticks = [] if self.is_empty else self._ticks()
        #: For each kind of value that is not finite and in view: how many, and the first one's x.
        self.non_finite: dict[NonFinite, tuple[int, float]] = {}
        #: The columns in which a line has values of such a kind.
        self.non_finite_marks: list[tuple[TrackLine, NonFinite, Floats]] = []
        for line in track.lines:
            if line.series.non_finite:
                self._note_non_finite(line)

    def strokes_of(self, line: TrackLine) -> LineStrokes:
        """Of a crowd, they are made only when a line is to stand out."""
        found: LineStrokes = self._reduced(LineStrokes, line, None)
        return found

    def crowd_pixels(self) -> crowd.Ranks:
        """What is in front at each pixel.

        0 is nothing. With n lines, 1 to n are these where they are faint, and the next n where not.
        """
        lines, settings = self.track.lines, self.settings
        faint = np.arange(1, len(lines) + 1, dtype=np.min_scalar_type(2 * len(lines)))[:, None]
        edges = np.array([self.faded_from(line) for line in lines])[:, None]
        is_whole = np.isinf(edges).all()  # so each line has one rank, and not one for each column
        columns = np.arange(1 if is_whole else settings.width)
        ranks = np.where(columns >= edges, faint, faint + len(lines))
        if not settings.smoothing:
            return self._frontmost(self._extents, ranks)
        smooth = np.array([self._reduced(LineColumns, line, None).smooth for line in lines])
        return np.maximum(self._frontmost(self._extents, faint), self._frontmost(smooth, ranks))

    def lines_near(self, x: float, y: float) -> Sequence[TrackLine]:
        """All lines, or of a crowd the few that come nearest to the pixel `y` at `x`."""
        if not self.is_crowd:
            return self.track.lines
        (start, stop), width = self.settings.span, self.settings.width
        column = int(min(max((x - start) / (stop - start), 0), 1) * (width - 1))
        near = self.pixel_of(self._extents[:, :, max(0, column - 2) : column + 3])
        gaps = np.fmin.reduce(np.maximum(np.maximum(near[:, 1] - y, y - near[:, 0]), 0), axis=1)
        from_the_front = gaps[::-1].argsort(kind="stable")[:_NEAREST_OF_A_CROWD]
        return [self.track.lines[-1 - place] for place in from_the_front.tolist()]

    def pixel_of(self, y: Floats) -> Floats:
        """From the area's top. Halves keep the largest floats from overflowing."""
        room = self.settings.height - 2 * _INSET
        with np.errstate(over="ignore"):
            pixels = y * -0.5
            pixels += self._high / 2
            pixels *= room / (self._high / 2 - self._low / 2)
        pixels += _INSET
        return pixels.clip(-_FARTHEST_PIXEL, _FARTHEST_PIXEL, out=pixels)

    def place_of(self, value: float) -> float | None:
        """None for a value that this scale does not show."""
        place = float(self.places_of(np.array([value]))[0])
        return None if math.isnan(place) else place

    def places_of(self, values: Floats) -> Floats:
        """NaN for a value that this scale does not show."""
        values = np.where(np.isfinite(values), values, np.nan)
        return self.pixel_of(outline.log_of(values) if self.log else values)

    def faded_from(self, line: TrackLine) -> float:
        """The column from which on a line is faint. A tenth allows for rounding."""
        if self.track.fades_others and not line.is_bold:
            return -math.inf
        start, stop = line.own_span(self.settings.span)
        return (line.faded_from - start) / (stop - start) * self.settings.width - 0.1

    def value_at(self, pixel: float) -> float:
        share = 1 - (pixel - _INSET) / max(1, self.settings.height - 2 * _INSET)
        height = self._low * (1 - share) + self._high * share
        return 10 ** min(height, 308) if self.log else min(max(height, -1e308), 1e308)

    def limits_scaled(self, factor: float, around: float) -> ValueLimits:
        """The y axis's ends after zooming about a pixel."""
        ends = self.settings.height - _INSET, _INSET
        low, high = (self.value_at(around + (end - around) * factor) for end in ends)
        return low, high

    def aim(self, x: float, y: float) -> float:
        """The x of the tip of a spike that passes `x` at the pixel `y`, or else `x` itself.

        Zoomed out, a pixel holds many points, and the nearest to the pointer is seldom the spike.
        """
        start, stop = self.settings.span
        reach = (stop - start) * _AIM_PIXELS / max(1, self.settings.width)
        for line in self.lines_near(x, y)[: 1 if self.is_crowd else None]:
            near = line.series.between(*line.own_span((x - reach, x + reach)))
            values = line.series.y[near]
            sample = values[:: 1 + len(values) // 1000]
            usual = np.sort(sample[np.isfinite(sample)])
            base = self.place_of(float(usual[len(usual) // 2])) if len(usual) > 2 else None
            if base is not None and abs(y - base) >= _SPIKE_PIXELS:
                end = float((np.fmax if y < base else np.fmin).reduce(values))
                tip = self.place_of(end)
                if tip is not None and abs(tip - base) + _AIM_PIXELS >= abs(y - base):
                    return float(line.series.x[near][np.argmax(values == end)]) - line.origin
        return x

    def in_pixels(self, drawn: SeriesOutline) -> tuple[Floats, Floats]:
        """An outline's segments and dots, from the area's top left corner."""
        return self.placed(drawn.segments), self.placed(drawn.dots)

    def placed(self, rows: Floats) -> Floats:
        """Rows of x and y in turn, with y in pixels."""
        if len(rows):
            rows = rows.copy()
            rows[:, 1::2] = self.pixel_of(rows[:, 1::2])
        return rows

    def _frontmost(self, extents: Floats, ranks: crowd.Ranks) -> crowd.Ranks:
        give_way()
        return crowd.frontmost(extents, ranks, self.settings.height, self.pixel_of)

    def _reduce(self, before: "PlotStrokes | None") -> tuple[Floats, bool]:
        """The heights of all that is drawn, some of them NaN, and whether a log scale hides any."""
        kind = LineColumns if self.is_crowd else LineStrokes
        lines = [self._reduced(kind, line, before) for line in self.track.lines]
        heights = np.concatenate([np.empty(0), *(each.heights.ravel() for each in lines)])
        return heights, any(each.hides_values for each in lines)

    def _reduced(
        self, kind: Callable[..., Any], line: TrackLine, before: "PlotStrokes | None"
    ) -> Any:
        settings = self.settings
        view = settings.span, settings.width, settings.smoothing, self.log
        key = kind, line.series, line.origin, line.band, view
        made = (before._made.get(key) if before else None) or self._made.get(key)
        if made is None:
            give_way()
            made = kind(line, settings, log=self.log)
        self._made[key] = made
        return made

    def _y_range(self, low: float, high: float) -> Span:
        lowest, highest = (self._height_of(limit) for limit in self.settings.limits)
        if lowest is not None:
            low, high = lowest, max(high, lowest)
        if highest is not None:
            low, high = min(low, highest), highest
        if high - low > max(1e-13 * abs(high), 1e-290):
            return low, high
        margin = abs(high) / 10 if abs(high) > 1e-280 else 1.0
        return max(low - margin, -1.79e308), min(high + margin, 1.79e308)

    def _height_of(self, limit: float | None) -> float | None:
        if limit is None or not self.log:
            return limit
        return math.log10(limit) if limit > 0 else None

    def _note_non_finite(self, line: TrackLine) -> None:
        for kind, x in line.series.non_finite.items():
            start, stop = line.own_span(self.settings.span)
            if len(shown := x[x.searchsorted(start) : x.searchsorted(stop, "right")]):
                count, first = self.non_finite.get(kind, (0, math.inf))
                first = min(first, float(shown[0]) - line.origin)
                self.non_finite[kind] = count + len(shown), first
                columns = outline.occupied(shown, start, stop, self.settings.width)
                self.non_finite_marks.append((line, kind, columns))

    def _ticks(self) -> list[Tick]:
        """Round steps can leave a low plot with one tick, which would tell nothing of its scale."""
        find = log_ticks if self.log else linear_ticks
        room = self.settings.height / (
            _TICK_PIXELS if self.settings.height < 120 else 2 * _TICK_PIXELS
        )
        tries = (find(self._low, self._high, room * more) for more in (1, 1.5, 2.5))
        ticks = next((ticks for ticks in tries if len(ticks) > 1), [])
        places = self.pixel_of(np.array([value for value, _ in ticks])).tolist()
        every = 2 if len(places) > 2 and places[0] - places[1] < 0.7 * _TICK_PIXELS else 1
        return [(place, text) for place, (_, text) in zip(places, ticks, strict=True)][::every]


def _extremes(heights: Floats) -> Span:
    """NaN if there is no number."""
    low, high = (float(end.reduce(heights, initial=np.nan)) for end in (np.fmin, np.fmax))
    return low, high


def _without_outliers(heights: Floats) -> Floats:
    """All of them if nearly all are equal, since the others are then all that there is to see."""
    heights = heights[~np.isnan(heights)]
    sample = np.sort(heights[:: 1 + len(heights) // 20_000])
    low, high = float(sample[len(sample) // 10]), float(sample[-1 - len(sample) // 10])
    reach = (high - low) * _OUTLIER_REACH
    return heights[(heights >= low - reach) & (heights <= high + reach)] if reach else heights
