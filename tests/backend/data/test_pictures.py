import itertools

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from runglass.backend.data.matrix import strongest_of_blocks
from runglass.backend.data.shading import (
    CURVES,
    MASKED_INDEX,
    NAN_INDEX,
    SHADES,
    ColorScale,
    finite_range,
    robust_limits,
)
from runglass.models.ticks import color_bar_ticks

SIDE, STEP = st.integers(1, 90), st.integers(1, 45)


@given(SIDE, SIDE, STEP, STEP, st.booleans())
@example(11, 1030, 4, 45, True)  # long rows take another way
@example(3, 1030, 4, 45, False)
def test_pooling_keeps_the_strongest_cell_of_each_block(height, width, down, across, signed):
    rng = np.random.default_rng(height * width)
    values = np.where(rng.random((height, width)) < 0.3, np.nan, rng.normal(size=(height, width)))
    pooled = strongest_of_blocks(values, (down, across), signed=signed)
    assert pooled.shape == (-(-height // down), -(-width // across))
    for row, column in itertools.product(*map(range, pooled.shape)):
        block = values[row * down :][:down, column * across :][:, :across]
        expected = max(block[~np.isnan(block)], key=abs if signed else None, default=np.nan)
        np.testing.assert_equal(pooled[row, column], expected)


@given(st.floats(), st.floats(), st.sampled_from(CURVES), st.booleans())
def test_any_limits_give_a_scale_that_rises(first, second, curve, signed):
    scale = ColorScale.fitting(finite_range(np.array([first, second])), curve, signed=signed)
    values = np.array([-np.inf, *sorted(value for value, _ in color_bar_ticks(scale)), np.inf])
    indices = scale.indices(values).astype(int)
    assert (indices[0], indices[-1]) == (0, SHADES - 1)
    assert (np.diff(indices) >= 0).all()


@pytest.mark.parametrize(("curve", "middle"), [("linear", 0.5), ("sqrt", 0.25), ("log", 0.01)])
def test_the_middle_of_each_curve(curve, middle):
    assert ColorScale.fitting((0, 1), curve).position(middle) == pytest.approx(0.5)
    assert ColorScale.fitting((-3, 1), curve, signed=True).position(0.0) == pytest.approx(0.5)


def test_nan_and_masked_cells_have_indices_of_their_own():
    indices = ColorScale(0, 1).indices(
        np.array([0, np.nan, 0], "f4"), np.array([False, False, True])
    )
    assert indices.tolist() == [0, NAN_INDEX, MASKED_INDEX]


def test_robust_limits_drop_outliers_and_nothing_else():
    ramp = np.arange(1000.0)
    assert robust_limits(ramp) == (0, 999)
    assert robust_limits(np.append(ramp, [1e9, np.inf, np.nan])) == (0, 990)
    assert robust_limits(np.append(np.zeros(1000), 5)) == (0, 5)
    assert robust_limits(np.array([np.nan])) == (0, 0)
