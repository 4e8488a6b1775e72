"""A head's weights in their stored precision, and the quick way from there to float32."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runglass.backend.data.float16 import float16_table

Matrix = NDArray[np.floating[Any]]

_BLOCK_CELLS = 2**17


def as_float32(values: Matrix) -> NDArray[np.float32]:
    """The values as float32. A table converts float16 several times faster than numpy does."""
    if values.dtype != np.float16:
        with np.errstate(over="ignore"):
            return values.astype(np.float32, copy=False)
    # In blocks, since numpy first widens all the indices to eight bytes.
    converted, bits = np.empty(values.shape, np.float32), values.view(np.uint16)
    for rows in _row_slices(values):
        float16_table().take(bits[rows], out=converted[rows], mode="wrap")
    return converted


def float32_blocks(values: Matrix) -> Iterator[tuple[slice, NDArray[np.float32]]]:
    """Some rows at a time, with their place, so that a large head is never converted whole."""
    return ((rows, as_float32(values[rows])) for rows in _row_slices(values))


def _row_slices(values: Matrix) -> Iterator[slice]:
    count = max(1, _BLOCK_CELLS * len(values) // max(1, values.size))
    return (slice(start, start + count) for start in range(0, len(values), count))
