"""The worker's side of the comparison's heatmaps."""

import contextlib

from runglass.backend.compare.alignment import Alignment
from runglass.backend.compare.attention import AttentionPair, Changes
from runglass.backend.errors import DamagedError
from runglass.backend.matrix import Axis, DenseMatrix, Picture
from runglass.backend.runs.attention import as_float32
from runglass.backend.shading import finite_range
from runglass.models.compare.model import Selection

SIDES = ("A", "B")


def side_picture(
    pair: AttentionPair, alignment: Alignment, which: int, selection: Selection
) -> Picture:
    """One run's head, on the colour scale that both runs share."""
    matrix = pair.side(which, selection.layer, selection.head)
    low, high = _range_of(matrix, selection)
    with contextlib.suppress(DamagedError):  # the other run's heatmap says so
        other = _range_of(pair.side(1 - which, selection.layer, selection.head), selection)
        low, high = min(low, other[0]), max(high, other[1])
    labels = (alignment.first, alignment.second)[which].labels
    return Picture(
        matrix,
        Axis("query", labels[: pair.length]),
        Axis("key", labels[: pair.length]),
        unit="attention weight",
        title=f"{SIDES[which]} · head {selection.layer}.{selection.head}",
        note="first token left out of the scale" * selection.skip_first,
        signed=low < 0,
        limits=(min(low, 0.0), high),
        square=True,
    )


def difference_picture(pair: AttentionPair, alignment: Alignment, selection: Selection) -> Picture:
    matrix = pair.difference(selection.layer, selection.head)
    runs = zip(alignment.first.labels, alignment.second.labels, pair.compared, strict=False)
    labels = [a if same or a == b else f"{a} ≠ {b}" for a, b, same in runs]
    left_out = pair.length - int(pair.compared.sum())
    return Picture(
        matrix,
        Axis("query", labels),
        Axis("key", labels),
        unit="change in weight",
        title=f"B − A · head {selection.layer}.{selection.head}",
        note=f"{left_out:,} of {pair.length:,} positions not compared" * bool(left_out),
        signed=True,
        limits=_range_of(matrix, selection),
        square=True,
    )


def ranking_picture(changes: Changes) -> Picture:
    limits = (0.0, finite_range(changes.moved)[1])
    matrix = DenseMatrix(changes.moved)
    return Picture(matrix, Axis("layer"), Axis("head"), unit="attention moved", limits=limits)


def _range_of(matrix: DenseMatrix, selection: Selection) -> tuple[float, float]:
    skipped = int(selection.skip_first and matrix.shape[1] > 1)
    values = as_float32(matrix.values)[:, skipped:]
    return finite_range(values if matrix.masked is None else values[~matrix.masked[:, skipped:]])
