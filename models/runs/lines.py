"""Choosing the links that the line view draws."""

from typing import NamedTuple

import numpy as np

from runglass.backend.shading import Scale
from runglass.models.runs.pictures import AttentionPicture

#: Links are drawn in this many strengths, each with one pen.
LEVELS = 12
_MOST_LINES = 500


class Lines(NamedTuple):
    #: For each level from the faintest, its queries and keys.
    levels: list[list[tuple[int, int]]]
    #: How many links are strong enough to see, of which only the strongest may be drawn.
    seen: int


def strongest_links(picture: AttentionPicture, queries: range | list[int], curve: str) -> Lines:
    values = picture.cells[queries]
    low, high = picture.limits or (0, 1)
    scale = Scale.fitting((0, max(high, -low)), curve)
    levels = np.nan_to_num(scale.position(np.abs(values)) * LEVELS).round().astype(np.uint8)
    if picture.skips_first:
        levels[:, 0] = 0
    cells = np.flatnonzero(levels)
    seen = len(cells)
    if seen > _MOST_LINES:
        cells = cells[np.argpartition(np.abs(values.ravel()[cells]), -_MOST_LINES)[-_MOST_LINES:]]
    found: list[list[tuple[int, int]]] = [[] for _ in range(LEVELS)]
    for cell in cells.tolist():
        row, key = divmod(cell, values.shape[1])
        found[levels[row, key] - 1].append((queries[row], key))
    return Lines(found, seen)
