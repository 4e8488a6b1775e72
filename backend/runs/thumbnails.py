"""A first look at a run's heads: small pictures of them, and the one to open on."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runglass.backend.core.errors import DamagedError
from runglass.backend.core.progress import Progress
from runglass.backend.data.matrix import reduce_row_groups
from runglass.backend.files import FetchError
from runglass.backend.runs.attention import Attention, Head, map_heads
from runglass.backend.runs.precision import Matrix, as_float32
from runglass.backend.runs.soundness import NOT_FINITE

THUMBNAIL_SIDE = 64

# Reading this much takes a few hundredths of a second.
_MOST_HEADS_SEARCHED = 600
_MOST_CELLS_SEARCHED = 2_000_000
_FLOAT16_INFINITY = 0x7C00


def read_thumbnails(
    attention: Attention, step: int, heads: Sequence[Head], progress: Progress
) -> Iterator[tuple[Head, Matrix | None]]:
    """Each of `heads` with its thumbnail, or with None if it is corrupt or lost."""

    def pool(head: Head, weights: Matrix) -> Matrix:
        if (pooled := _pool_by_bits(weights, THUMBNAIL_SIDE)) is not None:
            return pooled
        pooled = max_pool(weights, THUMBNAIL_SIDE)
        if not np.isfinite(pooled).all():
            attention.note_fault(step, *head, NOT_FINITE)
        return pooled

    return zip(heads, map_heads(pool, heads, [(attention, step)], progress), strict=True)


def opening_head(attention: Attention) -> Head:
    """The head that a run opens on.

    In a small run it is the one that most follows the token before: anyone can read its stripe.
    A larger run would keep its first picture waiting, so it opens on its first head.
    """
    count = attention.layers * attention.heads
    is_large = count > _MOST_HEADS_SEARCHED or count * attention.size**2 > _MOST_CELLS_SEARCHED
    if is_large or not attention.is_self_attention:
        return 0, 0
    try:
        return _clearest_stripe(attention)
    except FetchError:  # the heads that the server does give still show, and the others say why not
        return 0, 0


def _clearest_stripe(attention: Attention) -> Head:
    best, strongest, heads = (0, 0), 0.0, list(attention.all_heads())
    attention.prefetch(attention.steps - 1, heads)
    length = attention.length(attention.steps - 1)
    for head, values in zip(heads, attention.padded_heads(attention.steps - 1, heads), strict=True):
        if not isinstance(values, DamagedError):
            stripe = sum(as_float32(values.diagonal(-1)[: length - 1]).tolist())
            if stripe > strongest:
                best, strongest = head, stripe
    return best


def max_pool(values: Matrix, side: int) -> Matrix:
    """A new matrix of at most `side` cells a side. NaN wins, so that it is seen."""
    with np.errstate(invalid="ignore"):
        return _pool(values, side) if (pooled := _pool_by_bits(values, side)) is None else pooled


def _pool_by_bits(values: Matrix, side: int) -> Matrix | None:
    """`max_pool` for finite float16 without a sign, which orders as its bits do. Else None.

    Integers compare far faster.
    """
    if values.dtype != np.float16:
        return None
    pooled = _pool(values.view(np.uint16), side)
    return pooled.view(np.float16) if pooled.max() < _FLOAT16_INFINITY else None


def _pool(values: NDArray[Any], side: int) -> NDArray[Any]:
    rows = _pool_rows(values, side)
    factor = -(-rows.shape[1] // side)
    if rows.shape[1] % factor:
        return _pool_rows(rows.T.copy(), side).T.copy()
    return _pool_runs(rows.reshape(-1), factor).reshape(len(rows), -1)


def _pool_runs(values: NDArray[Any], length: int) -> NDArray[Any]:
    """The maximum of each `length` neighbours.

    numpy is quick only on long, unbroken stretches. So every value takes in its next neighbour,
    then the next two, and so on, until two values cover a whole run.
    """
    covered = 1
    while 2 * covered < length:
        values = np.maximum(values[:-covered], values[covered:])
        covered *= 2
    pooled: NDArray[Any] = np.maximum(values[::length], values[length - covered :: length])
    return pooled


def _pool_rows(values: NDArray[Any], side: int) -> NDArray[Any]:
    return reduce_row_groups(np.maximum, values, -(-len(values) // side))
