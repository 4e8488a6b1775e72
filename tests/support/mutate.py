"""Seeded damage for parsers. `MUTATIONS=100 make test` makes each such test 100 times longer."""

import os
import random
import re

_ODD_VALUES = [b"null", b"-1", b"0", b"1e999", b"NaN", b'""', b"[]", b"{}", b"true", b"9" * 20]
_JSON_VALUE = re.compile(rb'-?\d+(\.\d+)?|"[^"]*"|\[[^\[\]]*\]')


def mutations(data, count, seed=0):
    """Yield damaged copies of `data`."""
    rng = random.Random(seed)
    for _ in range(count * int(os.environ.get("MUTATIONS", "1"))):
        damaged = bytearray(data)
        for _ in range(rng.choice([1, 1, 1, 2, 5])):
            if damaged:
                rng.choice([_flip, _cut, _drop, _repeat, _extreme, _swap_value])(damaged, rng)
        yield bytes(damaged)


def _place(data, rng):
    """Headers and directories sit at the ends of a file, so the ends get a good share."""
    near = rng.randrange(min(len(data), 200))
    return rng.choice(
        [rng.randrange(len(data)), rng.randrange(len(data)), near, len(data) - 1 - near]
    )


def _flip(data, rng):
    data[_place(data, rng)] ^= 1 << rng.randrange(8)


def _cut(data, rng):
    del data[_place(data, rng) :]


def _drop(data, rng):
    start = _place(data, rng)
    del data[start : start + rng.randint(1, 16)]


def _repeat(data, rng):
    start = _place(data, rng)
    data[start:start] = data[start : start + rng.randint(1, 32)]


def _extreme(data, rng):
    start = _place(data, rng)
    data[start : start + 4] = rng.choice([b"\xff\xff\xff\xff", b"\xff\xff\xff\x7f", bytes(4)])


def _swap_value(data, rng):
    """Leaves JSON valid but wrong, which gets past the parser to the code behind it."""
    if match := _JSON_VALUE.search(bytes(data), _place(data, rng)):
        data[match.start() : match.end()] = rng.choice(_ODD_VALUES)
