import itertools
from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runglass.backend.data.axis import Axis
from runglass.backend.data.shading import CURVES, ColorScale
from runglass.models.ticks import (
    clock_ticks,
    color_bar_ticks,
    date_ticks,
    fitting_ticks,
    linear_ticks,
    log_ticks,
    position_ticks,
)

MOST = st.integers(2, 12)


def number(text):
    return float(text.replace(",", "").replace("−", "-"))


def texts(ticks):
    return [text for _, text in ticks]


@given(st.floats(-1e12, 1e12), st.floats(1e-9, 1e9), MOST)
def test_tick_labels_say_where_they_are(low, width, most):
    high = low + max(width, abs(low) * 1e-12)
    ticks = linear_ticks(low, high, most)
    assert len({text for _, text in ticks}) == len(ticks) <= most + 1
    for value, text in ticks:
        assert number(text) == pytest.approx(value, abs=(high - low) / 200)


@pytest.mark.parametrize("most", [0.3, 1, 2, 30])
def test_ticks_near_the_largest_float_lie_within_the_range(most):
    ends = [-1.7976931348623157e308, -9e307, 1.0, 9e307, 1.5e308, 1.7976931348623157e308]
    for low, high in itertools.combinations(ends, 2):
        assert all(low <= value <= high for value, _ in linear_ticks(low, high, most))
        if low > 0:
            low, high = np.log10([low, high])
            assert all(low <= place <= high for place, _ in log_ticks(low, high, most))


def test_clock_and_log_ticks():
    assert texts(clock_ticks(0, 4000, 3)) == ["0:00:00", "0:30:00", "1:00:00"]
    assert texts(clock_ticks(3599.9, 3600.6, 2)) == ["1:00:00.0", "1:00:00.5"]
    assert log_ticks(-2.5, 0.5, 3) == [(-2, "0.01"), (-1, "0.1"), (0, "1")]


@given(st.floats(-3e9, 3e9), st.floats(-3, 10), st.integers(7, 12))
def test_date_labels_say_when_they_are(low, power, most):
    high = low + 10**power
    ticks = date_ticks(low, high, most)
    assert 2 <= len(set(texts(ticks))) == len(ticks) <= most + 2
    for seconds, text in ticks:
        written = datetime.fromisoformat(text + "0000-01-01"[len(text) :]) - datetime(1970, 1, 1)
        assert written / timedelta(seconds=1) == pytest.approx(seconds, abs=2e-6, rel=0)


@given(st.integers(0, 2**32), st.integers(2, 5000), st.sampled_from([0, 0.3, 3]), MOST)
def test_a_coordinates_label_lies_where_it_has_that_value(seed, length, unevenness, most):
    rng = np.random.default_rng(seed)
    steps = np.exp(rng.normal(size=length) * unevenness) * rng.choice([-1, 1])
    coordinates = (steps.cumsum() + rng.choice([0, 50, 1e6])) * 10.0 ** rng.integers(-9, 9)
    low, high = sorted(rng.uniform(-0.5, length - 0.5, 2))
    ticks = position_ticks(Axis(coordinates=coordinates), length, low, high, most)
    assert len(set(texts(ticks))) == len(ticks) <= 2 * most + 1
    for place, text in ticks:
        reach = (high - low) / 500
        ends = np.interp([place - reach, place + reach], np.arange(length), coordinates)
        slack = np.ptp(coordinates[max(0, int(low) - 1) : int(high) + 3]) / 20
        assert low <= place <= high and min(ends) - slack <= number(text) <= max(ends) + slack


@pytest.mark.parametrize(
    ("coordinates", "expected"),
    [
        (np.linspace(88.75, -88.75, 72), ["50", "0", "−50"]),
        (np.array([1000, 850, 500, 10]), ["1,000", "850", "500", "10"]),
        (np.array([3.0, np.nan, 1.0] * 3), ["3", "1", "nan", "3", "1"]),
        (np.arange("1995-06", "2024-01", dtype="M8[M]"), ["2000", "2010", "2020"]),
        (np.array(["2020-01-01T06", "NaT"], "M8[ns]"), ["2020-01-01 06:00", "NaT"]),
        (np.array(["a", "b"]), ["a", "b"]),
    ],
)
def test_coordinates_that_fall_or_are_uneven_or_missing_or_dates(coordinates, expected):
    length = len(coordinates)
    ticks = position_ticks(Axis(coordinates=coordinates), length, -0.5, length - 0.5, 5)
    assert texts(ticks) == expected


@given(st.floats(-1e9, 1e9), st.floats(1e-3, 1e9), st.integers(1, 2000))
def test_labels_that_fit_do_not_touch(low, width, pixels):
    def find(most):
        return linear_ticks(low, low + width, most)

    ticks = fitting_ticks(find, width, pixels, lambda text: 7 * len(text))
    for (left, first), (right, second) in itertools.pairwise(ticks):
        assert (right - left) / width * pixels >= 7 * (len(first) + len(second)) / 2 - 1e-6


@given(st.floats(-1e9, 1e9), st.floats(1e-6, 1e9), st.sampled_from(CURVES))
def test_a_colour_bar_tells_its_ends_apart(low, width, curve):
    scale = ColorScale.fitting((low, low + max(width, abs(low) * 1e-9)), curve)
    ticks = color_bar_ticks(scale)
    assert [value for value, _ in ticks[:2]] == [scale.high, scale.low]
    for value, text in ticks:
        assert number(text) == pytest.approx(value, abs=(scale.high - scale.low) / 5)
