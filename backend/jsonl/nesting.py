"""How deep a line nests, where the line is too long to look at whole."""

from collections.abc import Iterable

import numpy as np

from runglass.backend import limits

_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))


def pieces_nest_too_deep(pieces: Iterable[bytes]) -> bool:
    """`nests_too_deep` for a text in pieces, which may be cut anywhere. It stops at the answer."""
    depth, in_string, backslash = 0, False, b""
    for piece in pieces:
        text = (backslash + piece).replace(b"\\\\", b"")
        backslash = b"\\" if text.endswith(b"\\") else b""
        marks = np.frombuffer(text.replace(b'\\"', b"").translate(None, _NOT_STRUCTURE), np.uint8)
        if len(marks):
            quoted = np.logical_xor.accumulate(marks == ord('"')) ^ in_string
            depths = depth + (_STEPS[marks] * ~quoted).cumsum(dtype=np.int64)
            if depths.max() > limits.JSON_DEPTH:
                return True
            depth, in_string = int(depths[-1]), bool(quoted[-1])
    return False
