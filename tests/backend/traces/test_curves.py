import numpy as np
import pytest
from scipy import stats

from runglass.backend.traces import curves
from tests.backend.traces.made import normal


@pytest.mark.parametrize("law", [stats.norm(3, 2), stats.uniform(1, 4)])
def test_the_density_is_the_laws_also_at_a_bound(law):
    x, y = curves.density(law.rvs(50_000, random_state=0))
    assert y.sum() * (x[1] - x[0]) == pytest.approx(1)
    np.testing.assert_allclose(y, law.pdf(x), atol=0.02)


def test_equal_values_have_no_density():
    assert curves.density(np.ones(9)) is None


def test_ranks_tell_chains_apart_but_not_ties():
    assert curves.rank_counts(np.arange(40.0).reshape(2, 20))[1][0].tolist() == [2] * 10 + [0] * 10
    counts = curves.rank_counts((normal(4, 2000) > 0).astype(float))[1]
    assert 70 < counts.min() <= counts.max() < 130


def test_autocorrelation_is_the_plain_sum():
    values = normal(200).cumsum()
    centred = values - values.mean()
    plain = np.correlate(centred, centred, "full")[199:220] / (centred @ centred)
    np.testing.assert_allclose(curves.autocorrelation(values, 20), plain)
