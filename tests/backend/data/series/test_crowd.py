import numpy as np
import pytest

from runglass.backend.data.series.crowd import frontmost, series_extents
from runglass.backend.data.series.series import PyramidSeries


@pytest.mark.parametrize("height", [1, 7, 64, 100])
def test_the_pixels_are_those_of_painting_one_line_after_the_other(height):
    rng = np.random.default_rng(height)
    tops = rng.uniform(-20, height + 5, (30, 40))
    bottoms = tops + rng.exponential(height / 5, tops.shape)
    gaps = rng.random(tops.shape) < 0.3
    tops[gaps] = bottoms[gaps] = np.nan
    expected = np.zeros((height, 40), int)
    for (line, column), top in np.ndenumerate(tops):
        if not gaps[line, column] and bottoms[line, column] >= 0:
            expected[int(max(top, 0)) : int(bottoms[line, column]) + 1, column] = line + 1
    ranks = np.arange(1, 31, dtype=np.uint8)[:, None]
    extents = np.stack((-bottoms, -tops), axis=1)
    assert (frontmost(extents, ranks, height, np.negative) == expected).all()


@pytest.mark.parametrize("points", [1000, 100_000])
def test_a_line_reaches_its_spikes_and_leaves_its_gaps(points):
    x, y = np.linspace(0, 100, points), np.ones(points)
    y[np.searchsorted(x, [20.3, 40.3])] = 9, -9
    y[(x > 59.9) & (x < 70.1)] = np.inf
    low, high = series_extents(PyramidSeries(x, y), np.arange(101.0), log=False)
    assert (np.nanargmax(high), np.nanmax(high)) == (20, 9)
    assert (np.nanargmin(low), np.nanmin(low)) == (40, -9)
    assert np.flatnonzero(np.isnan(low)).tolist() == list(range(60, 70))


def test_few_points_are_joined():
    series = PyramidSeries.of([1, 3], [10, 30])
    low, high = series_extents(series, np.array([1.0, 2, 3]), log=False)
    assert (low.tolist(), high.tolist()) == ([10, 20], [20, 30])
