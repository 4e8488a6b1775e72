"""Telling from the time of a file's last change whether its writer has finished."""

import time

from runglass.backend.files import Tree

REST_SECONDS = 5.0
#: A writer with a buffer stops wherever that is full, even within a number, until it fills again.
_BUFFER_BYTES = 4096
_BUFFERED_REST_SECONDS = 600.0


def has_rested(tree: Tree, name: str, *, changed_at: float) -> bool:
    """Whether a file is known to have been left alone for so long that it seems finished.

    `changed_at` is when we last saw it change, by `time.monotonic`: a server's clock may be wrong.
    """
    if time.monotonic() - changed_at < REST_SECONDS:
        return False
    written_at, size = tree.written_at(name), tree.size(name)
    if written_at is None or size is None:
        return False
    rest = REST_SECONDS if size % _BUFFER_BYTES else _BUFFERED_REST_SECONDS
    return abs(time.time() - written_at) >= rest
