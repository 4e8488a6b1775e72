"""Counts such as `days since 2020-01-01`, as numpy's dates and durations, or as text."""

import re
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

#: From the coarsest unit to the finest, as numpy names them.
_NANOSECONDS = {
    "D": 86_400 * 10**9,
    "h": 3600 * 10**9,
    "m": 60 * 10**9,
    "s": 10**9,
    "ms": 10**6,
    "us": 10**3,
    "ns": 1,
}
_SPELLINGS = {
    "D": ("day", "d"),
    "h": ("hour", "hr", "h"),
    "m": ("minute", "min"),
    "s": ("second", "sec", "s"),
    "ms": ("millisecond", "msec", "ms"),
    "us": ("microsecond", "us"),
    "ns": ("nanosecond", "ns"),
}
_REFERENCE = re.compile(
    r"(?P<year>-?\d{1,6})(?:-(?P<month>\d\d?)(?:-(?P<day>\d\d?))?)?"
    r"(?:[ T]+(?P<h>\d\d?)(?::(?P<m>\d\d?)(?::(?P<s>\d\d?)(?:\.(?P<fraction>\d*))?)?)?)?"
    r" *(?:Z|UTC|GMT)? *(?:(?P<sign>[+-])(?P<zone_h>\d\d?)(?::?(?P<zone_m>\d\d))?)?"
)
_MIXED_CALENDARS = ("standard", "gregorian")
_NO_LEAP_CALENDARS = ("noleap", "365_day")
#: The mixed calendar is Julian before this day.
_FIRST_GREGORIAN_DAY = (1582, 10, 15)
#: By so many days the Julian 1970-01-01 came after the Gregorian.
_JULIAN_DELAY_IN_1970 = 13
_COMMON_YEAR = (31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
_LEAP_YEAR = (31, 29, *_COMMON_YEAR[2:])
#: The lengths of a calendar's months from January 1970 on, until they repeat.
_MONTH_LENGTHS: dict[str, tuple[int, ...]] = {
    "noleap": _COMMON_YEAR,
    "365_day": _COMMON_YEAR,
    "all_leap": _LEAP_YEAR,
    "366_day": _LEAP_YEAR,
    "360_day": (30,) * 12,
    "julian": (*_COMMON_YEAR, *_COMMON_YEAR, *_LEAP_YEAR, *_COMMON_YEAR),
}
_NOT_A_TIME = np.iinfo(np.int64).min
#: A little under the largest 64-bit integer, since the check is made with floats.
_MOST_TICKS = 9.223e18


class TimeCoding(NamedTuple):
    """How counts become dates or durations: `origin + count * step`, in ticks of `dtype`."""

    dtype: np.dtype[Any]
    step: int
    origin: int = 0
    #: Whether every year has 365 days.
    no_leap: bool = False

    def decode(self, counts: NDArray[Any], missing: NDArray[np.bool_]) -> NDArray[Any]:
        """Raises `ValueError` for a time that numpy cannot hold."""
        missing = missing | (
            np.isnan(counts) if counts.dtype.kind == "f" else counts == _NOT_A_TIME
        )
        counts = np.where(missing, 0, counts)
        ends = (float(counts.min(initial=0)), float(counts.max(initial=0)))
        if any(abs(end * self.step + self.origin) > _MOST_TICKS for end in ends):
            raise ValueError("holds times beyond the range of numpy's dates")
        # The whole part is kept apart, since a float has too few digits for the ticks.
        whole = counts.astype(np.int64)
        ticks = whole * self.step + self.origin
        if counts.dtype.kind == "f":
            ticks = ticks + np.rint((counts - whole) * self.step).astype(np.int64)
        if self.no_leap:
            ticks = _with_leap_days(ticks, np.datetime_data(self.dtype)[0])
        return np.where(missing, _NOT_A_TIME, ticks).view(self.dtype)


def date_coding(units: str, calendar: str, *, whole: bool) -> TimeCoding:
    """The coding of `UNIT since DATE`, for `whole` counts or for any.

    Raises `ValueError`, with the reason, where numpy's dates cannot show the times.
    """
    calendar = calendar.lower()
    if calendar not in (*_MIXED_CALENDARS, *_NO_LEAP_CALENDARS, "proleptic_gregorian"):
        raise ValueError(f"the calendar {calendar[:40]} has dates that numpy lacks")
    coding = _elapsed_coding(units, calendar, whole=whole)
    return coding._replace(no_leap=calendar in _NO_LEAP_CALENDARS)


def calendar_dates(counts: NDArray[Any], units: str, calendar: str) -> list[str]:
    """Counts of `UNIT since DATE` as text, for calendars with dates such as `2000-02-30`.

    Raises `ValueError` if the counts have no such dates.
    """
    calendar = calendar.lower()
    if calendar not in _MONTH_LENGTHS:
        raise ValueError(f"the calendar {calendar[:40]} has no fixed cycle of months")
    coding = _elapsed_coding(units, calendar, whole=counts.dtype.kind != "f")
    elapsed = coarsest(coding.decode(counts, np.zeros(counts.shape, bool)))
    months, ages = _months_and_days(elapsed.astype("M8[D]").astype(np.int64), calendar)
    if calendar == "julian" and (months[~np.isnat(elapsed)] < np.datetime64("0001-01")).any():
        raise ValueError("the julian calendar has no year before 1")
    dates = []
    for month, age, moment in zip(months.astype(str), ages, elapsed.astype(str), strict=True):
        # Days are equally long in all calendars, so numpy's time of day holds.
        _, mark, time_of_day = moment.partition("T")
        dates.append("NaT" if moment == "NaT" else f"{month}-{age + 1:02}{mark}{time_of_day}")
    return dates


def duration_coding(units: str, *, whole: bool) -> TimeCoding:
    """The coding of a unit such as `hours`. Raises `ValueError` if it is no unit of time."""
    step = _NANOSECONDS[_unit_named(units)]
    tick = _tick_for(step, 0, whole=whole, units=tuple(_NANOSECONDS))
    return TimeCoding(np.dtype(f"m8[{tick}]"), step // _NANOSECONDS[tick])


def coarsest(times: NDArray[Any]) -> NDArray[Any]:
    """Times in the largest unit that loses nothing: `2024-01-08`, not `2024-01-08T00:00:00`."""
    known = times[~np.isnat(times)]
    for unit in _NANOSECONDS:
        coarse = np.dtype(f"{times.dtype.kind}8[{unit}]")
        if np.can_cast(times.dtype, coarse):
            break
        if coarse != "M8[h]" and (known.astype(coarse).astype(times.dtype) == known).all():
            return times.astype(coarse)
    return times


def _elapsed_coding(units: str, calendar: str, *, whole: bool) -> TimeCoding:
    """The coding whose ticks are the time since the calendar's own 1970-01-01."""
    spelling, _, reference = units.partition(" since ")
    if calendar == "360_day" and spelling.strip().lower() in ("month", "months"):
        step = 30 * _NANOSECONDS["D"]
    else:
        step = _NANOSECONDS[_unit_named(spelling)]
    origin = _nanoseconds_from_1970(reference.strip(), calendar)
    tick = _tick_for(step, origin, whole=whole, units=("D", "m", "s", "ms", "us", "ns"))
    length = _NANOSECONDS[tick]
    if abs(origin // length) > _MOST_TICKS:
        raise ValueError("the reference is beyond the range of numpy's dates")
    return TimeCoding(np.dtype(f"M8[{tick}]"), step // length, origin // length)


def _unit_named(spelling: str) -> str:
    name = spelling.strip().lower()
    for unit, names in _SPELLINGS.items():
        if name in names or name.removesuffix("s") in names:
            return unit
    raise ValueError(f"{name[:40]} is no unit of time with a fixed length")


def _tick_for(step: int, origin: int, *, whole: bool, units: tuple[str, ...]) -> str:
    """The coarsest of `units` that holds every time. Fractions are kept to the microsecond."""
    lengths = (step, origin) if whole else (step, origin, _NANOSECONDS["us"])
    return next(unit for unit in units if not any(n % _NANOSECONDS[unit] for n in lengths))


def _nanoseconds_from_1970(reference: str, calendar: str) -> int:
    match = _REFERENCE.fullmatch(reference)
    if match is None:
        raise ValueError(f"{reference[:40]} is no date")
    date = int(match["year"]), int(match["month"] or 1), int(match["day"] or 1)
    total = _days_from_1970(*date, calendar) * _NANOSECONDS["D"]
    total += sum(int(match[unit] or 0) * _NANOSECONDS[unit] for unit in "hms")
    total += int((match["fraction"] or "").ljust(9, "0")[:9])
    zone = sum(int(match[f"zone_{unit}"] or 0) * _NANOSECONDS[unit] for unit in "hm")
    return total + zone if match["sign"] == "-" else total - zone


def _days_from_1970(year: int, month: int, day: int, calendar: str) -> int:
    """The days since the calendar's own 1970-01-01."""
    if calendar in (*_MIXED_CALENDARS, "julian") and year < 1:
        raise ValueError(f"the {calendar} calendar has no year {year}")
    if calendar in _MIXED_CALENDARS and (year, month, day) < _FIRST_GREGORIAN_DAY:
        return _days_from_1970(year, month, day, "julian") + _JULIAN_DELAY_IN_1970
    if calendar not in _MONTH_LENGTHS:
        return int(np.datetime64(f"{year:04}-{month:02}-{day:02}").astype(np.int64))
    lengths = _MONTH_LENGTHS[calendar]
    cycles, place = divmod((year - 1970) * 12 + month - 1, len(lengths))
    if not (1 <= month <= 12 and 1 <= day <= lengths[place]):
        raise ValueError(f"the calendar {calendar} has no {year:04}-{month:02}-{day:02}")
    return cycles * sum(lengths) + sum(lengths[:place]) + day - 1


def _months_and_days(days: NDArray[np.int64], calendar: str) -> tuple[NDArray[Any], NDArray[Any]]:
    """For days since a calendar's 1970-01-01, their months and how many days those are old."""
    lengths = _MONTH_LENGTHS[calendar]
    starts = np.cumsum([0, *lengths])
    cycles, rest = np.divmod(days, starts[-1])
    place = starts.searchsorted(rest, "right") - 1
    return np.asarray(cycles * len(lengths) + place).astype("M8[M]"), rest - starts[place]


def _with_leap_days(ticks: NDArray[np.int64], tick: str) -> NDArray[np.int64]:
    """From a calendar of 365 days to the Gregorian date with the same year, month and day."""
    per_day = _NANOSECONDS["D"] // _NANOSECONDS[tick]
    days, time_of_day = np.divmod(ticks, per_day)
    months, ages = _months_and_days(days, "noleap")
    return np.asarray((months.astype("M8[D]").astype(np.int64) + ages) * per_day + time_of_day)
