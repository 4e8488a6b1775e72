"""Widening float16 by a table, which is several times faster than numpy's cast."""

from functools import cache

import numpy as np
from numpy.typing import NDArray


@cache
def float16_table() -> NDArray[np.float32]:
    """The value of each of the 65,536 patterns of bits. It is shared, so do not change it."""
    with np.errstate(invalid="ignore"):
        return np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)
