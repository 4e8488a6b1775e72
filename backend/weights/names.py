"""What tensors' dotted names tell: their order, their layer and their module."""

import re

_DIGITS = re.compile(r"([0-9]+)")
_LAYER = re.compile(r"(?:^|\.)([0-9]{1,9})(?=\.|$)")


def natural_key(name: str) -> str:
    """Sorts `layers.2` before `layers.10`."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(20), name)


def layer_and_module(name: str) -> tuple[int, str] | None:
    """The first number in the name, and the name with `*` in its place."""
    match = _LAYER.search(name)
    if match is None:
        return None
    return int(match[1]), f"{name[: match.start(1)]}*{name[match.end(1) :]}"
