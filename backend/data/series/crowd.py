"""Hundreds of lines as pixels. Each is a run of rows in every column, and the last is in front."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runglass.backend.data.series.outline import log_of
from runglass.backend.data.series.pyramid import Floats
from runglass.backend.data.series.series import PyramidSeries

#: With more points than this in a column, the pyramid is quicker than the points.
_POINTS_A_COLUMN = 32
#: So few that their arrays stay in the processor's cache.
_LINES_AT_ONCE = 24

Ranks = NDArray[np.unsignedinteger[Any]]


def series_extents(series: PyramidSeries, edges: Floats, *, log: bool) -> Floats:
    """The `line_extents` of a series, of its values or of their logarithms."""
    inside = series.between(edges[0], edges[-1])
    part = slice(max(0, inside.start - 1), inside.stop + 1)
    x, y = series.x[part], series.y[part]
    if len(x) > _POINTS_A_COLUMN * len(edges):
        nodes = series.envelope(edges[0], edges[-1], len(edges) - 1)
        low = nodes.lowest_positive if log else nodes.low
        x = nodes.first_x.repeat(4)
        y = np.column_stack((nodes.first, low, nodes.high, nodes.last)).ravel()
    elif series.non_finite:
        y = np.where(np.isfinite(y), y, np.nan)
    return line_extents(x, log_of(y) if log else y, edges)


def line_extents(x: Floats, y: Floats, edges: Floats) -> Floats:
    """Two rows: how low and how high a line goes between each two edges, or NaN if not at all."""
    found = np.full((2, len(edges) - 1), np.nan)
    if not len(x):
        return found
    places = x.searchsorted(edges)
    places[-1] = x.searchsorted(edges[-1], "right")
    filled = places[1:] > places[:-1]
    starts, crossings = places[:-1][filled], np.interp(edges, x, y, np.nan, np.nan)
    for row, extreme in zip(found, (np.fmin, np.fmax), strict=True):
        row[filled] = extreme.reduceat(y[: places[-1]], starts)
        extreme(row, extreme(crossings[:-1], crossings[1:]), out=row)
    return found


def frontmost(
    extents: Floats, ranks: Ranks, height: int, row_of: Callable[[Floats], Floats]
) -> Ranks:
    """For each pixel, the highest rank of the runs that cover it, or 0.

    `extents` are those of each line, and `row_of` turns them into rows of pixels. The cost
    does not depend on the runs' lengths: a run is two blocks of 2ⁿ rows that may overlap, and all
    blocks of one size are then halved together, down to single rows.
    """
    blocks = np.zeros((height.bit_length(), height, extents.shape[2]), ranks.dtype)
    for start in range(0, len(extents), _LINES_AT_ONCE):
        part = slice(start, start + _LINES_AT_ONCE)
        _enter_runs(blocks, row_of(extents[part]), ranks[part])
    for size in range(len(blocks) - 1, 0, -1):
        whole, halves, half = blocks[size], blocks[size - 1], 1 << (size - 1)
        np.maximum(halves, whole, out=halves)
        np.maximum(halves[half:], whole[:-half], out=halves[half:])
    return np.array(blocks[0])


def _enter_runs(blocks: Ranks, rows: Floats, ranks: Ranks) -> None:
    """`blocks` has the highest rank by a block's size, its first row and its column."""
    _, height, width = blocks.shape
    ranks = ranks * ((rows[:, 0] >= 0) & (rows[:, 1] < height))
    with np.errstate(invalid="ignore"):  # a gap has no rank, so any row will do for it
        last, first = rows.astype(np.int32).clip(0, height - 1).swapaxes(0, 1)
    # By a run's length less one: where the blocks of its size begin, and where its second block is.
    lengths = np.arange(1, height + 1)
    levels = np.frexp(lengths)[1] - 1
    origins, seconds = levels * (height * width), (lengths - (1 << levels)) * width
    reach = (last - first).astype(np.intp)
    places = origins.take(reach) + (first * width + np.arange(width, dtype=np.int32))
    for each in (places, places + seconds.take(reach)):
        np.maximum.at(blocks.reshape(-1), each.ravel(), ranks.ravel())
