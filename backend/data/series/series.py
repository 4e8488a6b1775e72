"""Points in the order of their x, with a min/max pyramid over them."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from runglass.backend.core.priority import give_way
from runglass.backend.data.series.disk_array import kept
from runglass.backend.data.series.pyramid import (
    BASE,
    FAN,
    Floats,
    PyramidLevel,
    leaves,
    merge_by,
    node_size,
    summarise,
)

_BLOCK_POINTS = 2**17
#: A shorter series is drawn from its points at any zoom, and so needs no pyramid.
_PYRAMID_POINTS = 2**14

#: The value of a point at which a null or a word was logged. It is a NaN whose bits no arithmetic
#: gives, and which stay when it is copied or made a float32.
NO_NUMBER = np.uint64(0x7FFC_0000_0000_0000).view(np.float64)


class NonFinite(StrEnum):
    """The kinds of value that no y axis has a place for."""

    NAN = "NaN"
    ABOVE = "+∞"
    BELOW = "−∞"
    NO_NUMBER = "no number"


class PyramidSeries:
    """Points in order of x, with a min/max pyramid.

    It does not change, and holds the given arrays themselves, so series can share their x. Make one
    off the GUI thread. `x` is finite and sorted, and a `y` that is not finite is a gap. If an
    `earlier` series holds the first of these points, as in a growing log, its pyramid is built on.
    """

    def __init__(self, x: Floats, y: NDArray[Any], earlier: "PyramidSeries | None" = None) -> None:
        self.x, self.y = x, y
        #: The first and the last x.
        self.extent = (float(x[0]), float(x[-1])) if len(x) else None
        self._levels: Sequence[Floats] = ()
        if len(x) > _PYRAMID_POINTS and y.dtype.kind == "f":  # a lane's record numbers need none
            self._levels = _levels_of(x, y, [*earlier._levels[:1]] if earlier else [])
        #: The x of each value that is not finite.
        self.non_finite = _non_finite(x, y)

    @staticmethod
    def of(x: ArrayLike, y: ArrayLike | None = None) -> "PyramidSeries":
        """`x` may be in any order. Points without a finite x are left out. Events need no `y`."""
        x = np.asarray(x, np.float64)
        y = np.zeros_like(x) if y is None else np.asarray(y, np.float64)
        placed = np.flatnonzero(np.isfinite(x))
        order = placed[x[placed].argsort(kind="stable")]
        return PyramidSeries(x[order], y[order])

    def __len__(self) -> int:
        return len(self.x)

    def between(self, start: float, stop: float) -> slice:
        """The points with `start <= x <= stop`."""
        return slice(int(self.x.searchsorted(start)), int(self.x.searchsorted(stop, "right")))

    def nearest(self, x: float) -> int | None:
        """Of several points at the nearest x, the first."""
        if not len(self):
            return None
        after = min(int(self.x.searchsorted(x)), len(self) - 1)
        if after and x - self.x[after - 1] <= self.x[after] - x:
            after -= 1
        return int(self.x.searchsorted(self.x[after]))

    def highest_before(self, x: float) -> float:
        """The highest finite value of the points before `x`, or NaN."""
        stop = int(self.x.searchsorted(x))
        start, parts = 0, []
        for depth in reversed(range(len(self._levels))):
            size = node_size(depth)
            parts.append(PyramidLevel(*self._levels[depth][start // size : stop // size].T).high)
            start = stop // size * size
        values = np.concatenate([*parts, self.y[start:stop]])
        return float(np.fmax.reduce(values[np.isfinite(values)], initial=np.nan))

    def envelope(self, start: float, stop: float, columns: int) -> PyramidLevel:
        """A node for each of `columns` equal parts of the range that holds points.

        The nearest point on either side comes too, so that lines can leave the picture. The cost
        follows `columns`, not the points. A value is at most half a column before its own.
        """
        inside = self.between(start, stop)
        low, high = max(0, inside.start - 1), min(len(self), inside.stop + 1)
        width = (stop - start) / columns or 1.0
        level = -1
        while level + 1 < len(self._levels) and (high - low) // node_size(level + 1) > 4 * columns:
            level += 1
        if level < 0 and high - low > columns:
            edges = self.x.searchsorted(start + width * np.arange(columns)).clip(max=inside.stop)
            starts = np.concatenate(([low], edges, [inside.stop, high]))
            starts = starts[:-1][starts[1:] > starts[:-1]]
            return summarise(self.x[low:high], self.y[low:high], starts - low)
        nodes = self._narrow_nodes(low, high, inside, width / 2, level)
        with np.errstate(over="ignore", invalid="ignore"):
            groups = np.clip((nodes.first_x - start) / width + 1, 0, columns).astype(np.intp)
        groups[nodes.first_x < start] = -1
        groups[nodes.first_x > stop] = columns + 1
        return merge_by(nodes, groups)

    def _narrow_nodes(
        self, low: int, high: int, inside: slice, width: float, level: int
    ) -> PyramidLevel:
        """Cover the points from `low` to `high` with nodes no wider than `width`.

        Wider nodes are opened, level by level. There are few, since each takes up half a column.
        """
        if level < 0:
            return leaves(self.x[low:high], self.y[low:high])
        size = node_size(level)
        places = np.arange(low // size, -(-high // size))
        found, starts = [], []
        for depth in range(level, -1, -1):
            size = node_size(depth)
            whole = (places >= -(-inside.start // size)) & (places < inside.stop // size)
            rows = self._levels[depth].take(places, 0, mode="clip")
            narrow = whole & (rows[:, 1] - rows[:, 0] <= width)
            found.append(rows.compress(narrow, 0).T)
            starts.append(places[narrow] * size)
            fan = FAN if depth else BASE
            places = (places[~narrow, None] * fan + np.arange(fan)).ravel()
        places = places[(places >= low) & (places < high)]
        found.append(np.array(leaves(self.x[places], self.y[places])))
        order = np.concatenate([*starts, places]).argsort(kind="stable")
        return PyramidLevel(*np.concatenate(found, 1).take(order, 1))


def is_no_number(y: ArrayLike) -> NDArray[np.bool_]:
    """Which values are `NO_NUMBER`."""
    return np.asarray(np.asarray(y, np.float64).view(np.uint64) == NO_NUMBER.view(np.uint64))


def _non_finite(x: Floats, y: NDArray[Any]) -> dict[NonFinite, Floats]:
    if y.dtype.kind != "f" or np.isfinite(y).all():
        return {}
    places = np.flatnonzero(~np.isfinite(y))
    x, y = x[places], y[places]
    is_blank = is_no_number(y)
    found = {
        NonFinite.NAN: x[np.isnan(y) & ~is_blank],
        NonFinite.ABOVE: x[y > 0],
        NonFinite.BELOW: x[y < 0],
        NonFinite.NO_NUMBER: x[is_blank],
    }
    return {kind: kept(each) for kind, each in found.items() if len(each)}


def _levels_of(x: Floats, y: NDArray[Any], blocks: list[Floats]) -> list[Floats]:
    """Each has a row for each whole node. `blocks` are the first rows of the lowest, if known."""
    whole = len(x) // BASE * BASE
    for start in range(sum(map(len, blocks)) * BASE, whole, _BLOCK_POINTS):
        give_way()
        block = slice(start, min(whole, start + _BLOCK_POINTS))
        starts = np.arange(0, block.stop - start, BASE)
        blocks.append(np.column_stack(summarise(x[block], y[block], starts)))
    levels = [np.concatenate(blocks)]
    while whole := len(levels[-1]) // FAN * FAN:
        nodes = merge_by(PyramidLevel(*levels[-1][:whole].T), np.arange(whole) // FAN)
        levels.append(np.column_stack(nodes))
    return levels
