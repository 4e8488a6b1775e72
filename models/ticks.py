"""The ticks and the words of every axis: numbers, logarithms, clocks, dates and positions.

Each kind of tick has a function that takes the range in view and about how many ticks are wanted
at most. `fitting_ticks` finds how many have room.
"""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runglass.backend.data.axis import Axis
from runglass.backend.data.shading import ColorScale

#: A place on the axis, and its label.
Tick = tuple[float, str]

_CLOCK_STEPS = (10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200)
_DAY = 86_400
_MONTH = 30.44 * _DAY
_MICROSECONDS = 10**6
#: About 250,000 years, in seconds. Beyond it, numpy's dates in microseconds overflow.
_LAST_DATE = 8e12
#: So many coordinates stand for all that are in view, which places a tick to within a pixel.
_COORDINATE_SAMPLE = 2048


def fitting_ticks(
    find: Callable[[float], list[Tick]],
    span: float,
    pixels: float,
    room: Callable[[str], float],
) -> list[Tick]:
    """The most ticks of `find` whose labels keep apart, where `span` is shown on `pixels`.

    `room` gives the pixels that a label needs along the axis.
    """
    most = max(1.0, pixels / room("0"))
    while most >= 1:
        ticks = find(most)
        gap = min((abs(b[0] - a[0]) for a, b in itertools.pairwise(ticks)), default=span)
        if all(room(text) <= gap / span * pixels for _, text in ticks):
            return ticks
        most /= 1.3
    return ticks[:1]


def linear_ticks(low: float, high: float, most: float, *, whole: bool = False) -> list[Tick]:
    """Round numbers, with `whole` only whole ones."""
    step = round_step(high / max(most, 1) - low / max(most, 1))
    step = max(step, 1.0) if whole else step
    reach = max(abs(low), abs(high))
    return [(value, _label(value, step, reach)) for value in _multiples(step, low, high, most)]


def clock_ticks(low: float, high: float, most: float) -> list[Tick]:
    """Seconds, written as `h:mm:ss`."""
    step = _clock_step((high - low) / max(most, 1))
    decimals = max(0, -math.floor(math.log10(step) + 1e-9))
    return [(value, _clock_label(value, decimals)) for value in _multiples(step, low, high, most)]


def log_ticks(low: float, high: float, most: float) -> list[Tick]:
    """Round numbers on a log scale. `low`, `high` and the ticks' places are logarithms."""
    low, high = max(low, -307), min(high, 308)
    if low >= high:
        return []
    if high - low < 1:
        ticks = linear_ticks(10**low, 10**high, most)
        return [(math.log10(value), text) for value, text in ticks if value > 0]
    if 3 * (high - low) <= most + 1:
        values = [m * 10.0**p for p in range(math.floor(low), math.ceil(high)) for m in (1, 2, 5)]
    else:
        every = math.ceil((high - low) / max(most, 1))
        values = [10.0**p for p in range(math.ceil(low), math.floor(high) + 1) if p % every == 0]
    ticks = [(math.log10(value), _label(value, value, value)) for value in values]
    return [tick for tick in ticks if low <= tick[0] <= high]


def date_ticks(low: float, high: float, most: float) -> list[Tick]:
    """Round dates and times. `low`, `high` and the ticks' places are seconds since 1970."""
    least = (high - low) / max(most, 1)
    if least > _MONTH / 3:
        months = next((n for n in (1, 2, 3, 6) if n * _MONTH >= least), 0)
        months = months or 12 * max(1, round(round_step(least / _MONTH / 12)))
        first, last = (int(_date_at(end).astype("M8[M]").astype(int)) for end in (low, high))
        # Counted from the year 0, so that the years are round.
        starts = range(first - (first + 1970 * 12) % months, last + 1, months)
        dates, unit = np.array(starts, "M8[M]"), "M" if months < 12 else "Y"
    else:
        step = max(_clock_step(least), 1 / _MICROSECONDS)
        dates = np.array([_date_at(time) for time in _multiples(step, low, high, most)], "M8[us]")
        units = ((_DAY, "D"), (60, "m"), (1, "s"), (1e-3, "ms"), (0, "us"))
        unit = next(name for length, name in units if step >= length)
    ticks = zip(_seconds_of(dates).tolist(), _date_labels(dates, unit), strict=True)
    return [tick for tick in ticks if low <= tick[0] <= high]


def color_bar_ticks(scale: ColorScale) -> list[Tick]:
    """The ends of a colour bar and round values between them, the most wanted first."""
    low, high = scale.low, scale.high
    reach = max(abs(low), abs(high))
    powers = [10.0 ** (math.floor(math.log10(reach)) - n) for n in range(12)]
    decades = [sign * power for power in powers for sign in (1, -1)]
    values = _multiples(round_step((high - low) / 5), low, high, 5)
    if scale.curve == "log":
        values = decades + values
    elif scale.curve == "sqrt":
        values += decades[:6]
    values = [high, low, *(value for value in (0.0, *values) if low < value < high)]
    digits = min(12, 3 + max(0, math.floor(math.log10(reach / (high - low)))))
    return [(value, short_label(value, digits)) for value in values]


def position_ticks(axis: Axis, length: int, low: float, high: float, most: float) -> list[Tick]:
    """The ticks of an array's axis. `low`, `high` and the ticks' places are positions.

    Coordinates get round values where those spread evenly, and else some positions' own values.
    """
    positions = labelled_positions(axis, length, low, high, most)
    ticks = []
    if positions.step > 1 and axis.coordinates is not None and has_coordinates(axis):
        ticks = _round_coordinates(axis.coordinates, low, high, most)
    return ticks or list(zip(positions, position_labels(axis, positions), strict=True))


def labelled_positions(axis: Axis, length: int, low: float, high: float, most: float) -> range:
    """Evenly spaced positions. Where they are labelled by their numbers, those are round."""
    least = (high - low) / max(most, 1)
    if is_numbered(axis):
        step, offset = max(1, round(round_step(least if least <= 1 else 1.8 * least))), axis.first
    else:
        step, offset = max(1, math.ceil(least)), 0
    first = math.ceil((max(0, low) + offset) / step) * step - offset
    return range(first, min(length, math.floor(high) + 1), step)


def position_labels(axis: Axis, positions: range) -> list[str]:
    """Short labels for some positions, exact enough to tell each from those a step away."""
    coordinates, step = axis.coordinates, positions.step
    if coordinates is None or not has_coordinates(axis) or positions.stop > len(coordinates):
        return [axis.label(position) for position in positions]
    if coordinates.dtype.kind == "M":
        dates = coordinates[positions.start : positions.stop : step]
        known = dates[~np.isnat(dates)]
        exact = (u for u in ("D", "m", "s", "ms") if (known.astype(f"M8[{u}]") == known).all())
        return _date_labels(dates, next(exact, "auto"))
    return [
        _coordinate_label(coordinates[position].item(), _around(coordinates, position, step))
        for position in positions
    ]


def short_label(value: float, digits: int) -> str:
    """A number that need not be round, to about `digits` significant digits."""
    if value and not 0.001 <= abs(value) < 1e6:
        decimals = 1 if digits <= 3 else digits - 1
        mantissa, exponent = f"{value:.{decimals}e}".split("e")
        text = f"{mantissa.rstrip('0').rstrip('.')}e{int(exponent)}"
    elif abs(value) >= 10**digits - 0.5:
        text = f"{value:.0f}"
    else:
        text = f"{value:.{digits - 1 if abs(value) < 0.01 else digits}g}"
    return text.replace("-", "−")


def is_numbered(axis: Axis) -> bool:
    """Whether the positions have nothing but their numbers."""
    return axis.labels is None and axis.coordinates is None


def has_coordinates(axis: Axis) -> bool:
    """Whether the positions stand for numbers or dates."""
    return (
        axis.labels is None
        and axis.coordinates is not None
        and axis.coordinates.dtype.kind in "iufM"
    )


def describe_position(axis: Axis, index: int) -> str:
    """A position's line in a hover text: `key 3:  the`, or `depth:  2.5 m  (index 3)`."""
    label, number = axis.label(index), str(axis.first + index)
    if axis.labels is None and axis.coordinates is not None:
        return f"{axis.name}:  {label} {axis.unit}".rstrip() + f"  (index {number})"
    return f"{axis.name} {number}" if label in ("", number) else f"{axis.name} {number}:  {label}"


def _round_coordinates(
    coordinates: NDArray[Any], low: float, high: float, most: float
) -> list[Tick]:
    """No ticks where the coordinates in view are not in order, or are far from even."""
    first, last = max(0, math.floor(low)), min(len(coordinates) - 1, math.ceil(high))
    if last <= first:
        return []
    positions = np.linspace(first, last, min(last - first + 1, _COORDINATE_SAMPLE)).round()
    sample, are_dates = coordinates[positions.astype(np.intp)], coordinates.dtype.kind == "M"
    values = _seconds_of(sample) if are_dates else sample.astype(np.float64)
    if values[0] > values[-1]:
        positions, values = positions[::-1], values[::-1]
    reach = _LAST_DATE if are_dates else 1e300
    if not (np.abs(values) < reach).all() or not (np.diff(values) > 0).all():
        return []
    find = date_ticks if are_dates else linear_ticks
    ticks = find(float(values[0]), float(values[-1]), most)
    places = np.interp([value for value, _ in ticks], values, positions)
    gaps = np.abs(np.diff(places))
    if not len(gaps) or gaps.max() > 2 * gaps.min() or np.ptp(places) < (last - first) / 4:
        return []
    placed = zip(places.tolist(), (text for _, text in ticks), strict=True)
    return sorted(tick for tick in placed if low <= tick[0] <= high)


def _around(coordinates: NDArray[Any], position: int, step: int) -> list[float]:
    ends = max(0, position - step), min(len(coordinates) - 1, position + step)
    return [coordinates[end].item() for end in ends]


def _coordinate_label(value: float, others: list[float]) -> str:
    """With at least four digits, and off by no more than a hundredth of the way to `others`."""
    gap = min((abs(other - value) for other in others if abs(other - value) > 0), default=0)
    if 1000 <= abs(value) < 1e15:
        texts = [f"{value:,.{decimals}f}" for decimals in range(14)]
    else:
        texts = [f"{value:.{digits}g}" for digits in range(4, 18)]
    close = (text for text in texts if abs(float(text.replace(",", "")) - value) <= gap / 100)
    return next(close, str(value)).replace("-", "−")


def _date_at(seconds: float) -> np.datetime64:
    return np.datetime64(round(seconds * _MICROSECONDS), "us")


def _seconds_of(dates: NDArray[Any]) -> NDArray[np.float64]:
    """Since 1970. NaT is NaN."""
    if np.datetime_data(dates.dtype)[0] in ("Y", "M"):  # they have no fixed length
        dates = dates.astype("M8[D]")
    return np.asarray((dates - np.datetime64(0, "D")) / np.timedelta64(1, "s"))


def _date_labels(dates: NDArray[Any], unit: Any) -> list[str]:
    texts = np.datetime_as_string(dates, unit=unit).tolist()
    return [text if text == "NaT" else text.replace("T", " ") for text in texts]


def _clock_step(least: float) -> float:
    """The smallest round number of seconds, minutes, hours or days that is at least `least`."""
    if least <= _CLOCK_STEPS[0]:
        return round_step(least)
    days = max(1, round_step(least / _DAY))
    return next((step for step in _CLOCK_STEPS if step >= least), days * _DAY)


def _multiples(step: float, low: float, high: float, most: float) -> list[float]:
    first = math.ceil(low / step)
    return [(first + n) * step for n in range(int(most) + 2) if (first + n) * step <= high]


def _clock_label(seconds: float, decimals: int) -> str:
    whole, _, fraction = f"{abs(seconds):.{decimals}f}".partition(".")
    minutes, rest = divmod(int(whole), 60)
    text = f"{minutes // 60}:{minutes % 60:02}:{rest:02}.{fraction}".rstrip(".")
    return "−" + text if seconds < 0 else text


def _label(value: float, step: float, reach: float) -> str:
    """A multiple of `step`, on an axis whose largest magnitude is `reach`."""
    finest = math.floor(math.log10(step) + 1e-9)
    if abs(value) < step / 2:
        return "0"
    if reach < 1e-3 or reach >= (1e7 if finest >= 6 else 1e15):
        digits = max(0, math.floor(math.log10(abs(value)) + 1e-9) - finest)
        mantissa, exponent = f"{value:.{min(digits, 15)}e}".split("e")
        text = f"{mantissa}e{int(exponent)}"
    else:
        text = f"{value:,.{min(max(0, -finest), 18)}f}"
    return text.replace("-", "−")


def round_step(least: float) -> float:
    """The smallest of 1, 2, 5, 10, 20 and so on, or their fractions, that is at least `least`.

    It is at most 1e308, since the next is no float.
    """
    if least >= 1e308:
        return 1e308
    power = 10.0 ** math.floor(math.log10(max(least, 1e-300)))
    return next((m * power for m in (1, 2, 5) if m * power >= least), 10 * power)
