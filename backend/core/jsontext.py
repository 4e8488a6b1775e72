"""JSON documents: read as Python writes them (NaN allowed), written strictly (null for NaN)."""

import json
import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from runglass.backend.core import limits
from runglass.backend.core.errors import DamagedError, LimitError

_UNFINISHED_WORD = re.compile(r"[-+.A-Za-z]{0,8}")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
#: What each mark adds to the depth, as a signed byte.
_DEPTH_STEPS = bytes.maketrans(b'[{]}"', b"\x01\x01\xff\xff\x00")


def nests_too_deep(text: bytes) -> bool:
    """Checked before parsing, since parsers recurse."""
    if len(text) <= limits.MIB and text.count(b"[") + text.count(b"{") <= limits.JSON_DEPTH:
        return False
    return pieces_nest_too_deep(text[n : n + limits.MIB] for n in range(0, len(text), limits.MIB))


def pieces_nest_too_deep(pieces: Iterable[bytes]) -> bool:
    """For a text in pieces, which may be cut anywhere. It stops at the answer."""
    import numpy as np  # only here, so that a merge can start its workers before it loads

    depth, in_string, backslash = 0, False, b""
    for piece in pieces:
        text = (backslash + piece).replace(b"\\\\", b"")
        backslash = b"\\" if text.endswith(b"\\") else b""
        if marks := text.replace(b'\\"', b"").translate(_DEPTH_STEPS, _NOT_STRUCTURE):
            steps = np.frombuffer(marks, np.int8)
            quoted = np.logical_xor.accumulate(steps == 0) ^ in_string
            depths = depth + (steps * ~quoted).cumsum(dtype=np.int64)
            if depths.max() > limits.JSON_DEPTH:
                return True
            depth, in_string = int(depths[-1]), bool(quoted[-1])
    return False


def parse_json(text: bytes, where: str) -> Any:
    """The value of a document in UTF-8 or UTF-16, with or without a byte order mark."""
    try:
        encoding = json.detect_encoding(text)
        if encoding != "utf-8":
            text = text.decode(encoding).encode()
        if nests_too_deep(text):
            raise LimitError(where, f"JSON is nested over {limits.JSON_DEPTH} deep")
        try:
            return msgspec.json.decode(text)
        except msgspec.DecodeError:
            # The slower parser knows NaN and lone surrogates, and says where a fault is.
            return json.loads(text)
    except json.JSONDecodeError as error:
        raise DamagedError(where, _describe(error)) from error
    except ValueError as error:
        raise DamagedError(where, f"is not valid JSON ({error})") from error


def _describe(error: json.JSONDecodeError) -> str:
    if not error.doc.strip():
        return "is empty"
    rest = error.doc[error.pos : error.pos + 64].strip()
    if _UNFINISHED_WORD.fullmatch(rest) or error.msg.startswith("Unterminated"):
        return f"JSON is cut off at line {error.lineno}"
    return f"is not valid JSON ({error.msg}: line {error.lineno}, column {error.colno})"


def strict_json(value: Any, indent: int | None = None) -> str:
    """JSON that any parser takes. numpy values become plain ones."""
    return json.dumps(_plain(value), indent=indent, allow_nan=False, default=str)


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist") and _is_numpy_value(type(value)):
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value


def _is_numpy_value(kind: type) -> bool:
    """By name, so that numpy need not be loaded."""
    names = {f"{base.__module__}.{base.__name__}" for base in kind.__mro__}
    return not names.isdisjoint(("numpy.ndarray", "numpy.generic"))
