"""Sparing a loop over large blocks the cost of fresh memory for each."""

import functools


@functools.cache
def keep_freed_blocks(largest_bytes: int) -> None:
    """Have glibc keep the memory of freed blocks of up to this size, for the next ones to use.

    glibc returns free memory to the system above its trim threshold, which it sets to twice the
    largest allocation freed so far. This one raises it, and costs nothing as it is never touched.
    """
    bytes(largest_bytes)
