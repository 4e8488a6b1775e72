"""Which parts of an axis are read for a picture: all of it, or windows at even distances."""

import math
from typing import NamedTuple

from runglass.backend.stores.values import Values

_LEAST_CHUNKS = 4
#: Small types fit more cells in the budget than can be pooled in a moment.
_MOST_CELLS = 64_000_000
_CELLS_AT_ONCE = 2_000_000
_WIDTH_AT_ONCE = 4096
_LONGEST_SAMPLE = 256
#: A window is more work than a small chunk within a larger read.
_MOST_SAMPLES = 1024


class Reading(NamedTuple):
    """Along one axis. Each window is read in one go, and reduced to a value every `step`."""

    windows: list[range]
    step: int
    #: How many of the blocks that were asked for share one value.
    shared_by: int
    chunks: int

    @property
    def cells(self) -> int:
        return sum(map(len, self.windows))


def plan_reading(
    values: Values, axes: tuple[int | None, int | None], blocks: tuple[range, range], budget: int
) -> tuple[Reading, Reading]:
    """Every cell of the `blocks`, if that decodes at most `budget` bytes. Otherwise the axis with
    more chunks is thinned out, again and again, until it does.
    """
    readings = [_whole(values, axis, wanted) for axis, wanted in zip(axes, blocks, strict=True)]
    thinned = [0, 0]
    allowed = max(_LEAST_CHUNKS, budget // values.chunk_cost)
    while True:
        counts = [reading.chunks for reading in readings]
        if math.prod(counts) <= allowed:
            counts = [reading.cells for reading in readings]
            if math.prod(counts) <= _MOST_CELLS:
                break
        allowed = min(allowed, _MOST_SAMPLES)
        side = int(counts[1] > counts[0])
        thinned[side] += 1 + thinned[side] // 8
        readings[side] = _sampled(values, axes[side] or 0, blocks[side], thinned[side])
    down, across = readings
    across = _in_pieces(across, max(_WIDTH_AT_ONCE, _CELLS_AT_ONCE // down.cells))
    return _in_pieces(down, _CELLS_AT_ONCE // len(across.windows[0])), across


def _whole(values: Values, axis: int | None, blocks: range) -> Reading:
    cells = range(blocks.start, blocks.stop)
    chunks = 1 if axis is None else values.chunks_touched(axis, cells)
    return Reading([cells], blocks.step, 1, chunks)


def _sampled(values: Values, axis: int, blocks: range, shared_by: int) -> Reading:
    """A window starts at every `shared_by`-th block, and ends with its chunk at the latest."""
    starts, length = blocks[::shared_by], values.chunks[axis]
    origin, longest = values.ranges[axis].start, min(starts.step, _LONGEST_SAMPLE)
    windows = [
        range(start, min(start + longest, start + length - (origin + start) % length, blocks.stop))
        for start in starts
    ]
    return Reading(windows, longest, shared_by, values.chunks_touched(axis, starts))


def _in_pieces(reading: Reading, length: int) -> Reading:
    """Of whole blocks, and short enough that memory stays small."""
    length = max(1, length // reading.step) * reading.step
    pieces = [w[at : at + length] for w in reading.windows for at in range(0, len(w), length)]
    return reading._replace(windows=pieces)
