"""Turning blocks of records into columns, without making a dictionary for each record.

The decoder is typed with the keys seen so far, and refuses anything else. A refusal is the only
time that records are looked through, to learn what is new.
"""

import functools
import operator
import re
import struct
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec
import numpy as np

from runglass.backend.data.coded_column import ABSENT, NUMBER, OPAQUE, CodedColumn, TextCodes
from runglass.backend.data.fields import WHOLE_RECORD, unique_name
from runglass.backend.data.table import FieldColumn
from runglass.backend.formats.jsonl.lines import REFUSALS, parse_record, split_at_nan, split_lines

#: Stands for a key that a record lacks. It is a float, so that a column converts in one call.
_ABSENT = -1.2345678987654321e308

_MOST_KEYS = 1024
_DEEPEST = 8
_NEEDS_ESCAPE = re.compile(r'["\\\x00-\x1f\ud800-\udfff]')  # msgspec cannot name such a key


#: The type of a place where no value was seen. It refuses whatever comes, so that it is learned.
_NothingYet = Literal["\x7f\x7f nothing yet"]


class _AnyList(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """Stands for any list, whose items the decoder then skips."""


@dataclass
class _KeyShape:
    """What was seen at one place in the records."""

    types: set[type] = field(default_factory=set)
    keys: dict[str, "_KeyShape"] = field(default_factory=dict)
    ignores_keys: bool = False
    struct: type[msgspec.Struct] | None = None


class JsonlColumnReader:
    """Reads blocks of one file by column, and remembers the keys that it has met.

    With `only`, it steps over the keys of a record that do not lead to one of these fields.
    """

    def __init__(self, only: frozenset[str] | None = None) -> None:
        self._root = _KeyShape(ignores_keys=only is not None)
        for name in only or ():
            steps = name.split(".")  # a key may have dots of its own
            self._root.keys |= {".".join(steps[: n + 1]): _KeyShape() for n in range(len(steps))}
        self._keys = 0
        #: Whether any key was past a limit.
        self.skips_keys = False
        self._lock = threading.Lock()
        self._narrowed: tuple[frozenset[str], JsonlColumnReader] | None = None
        self._retype()

    def narrowed(self, names: frozenset[str]) -> "JsonlColumnReader":
        """A reader of only these fields. The last one is kept, with what it has learned."""
        if any(map(_NEEDS_ESCAPE.search, names)):
            return self  # such a key is found only by being refused
        last = self._narrowed
        if last is None or last[0] != names:
            last = self._narrowed = (names, JsonlColumnReader(names))
        return last[1]

    def read(self, block: bytes, length: int) -> dict[str, FieldColumn]:
        """A column for each field seen so far, by its dotted name.

        Raises one of `REFUSALS` unless the block holds just `length` records.
        """
        columns: dict[str, FieldColumn] = {}
        with self._lock:
            if not self._root.types:  # most logs need only their first record to be learned
                self._decode(block.partition(b"\n")[0])
            rows, all_fit = self._decode(block)
            if len(rows) != length:
                raise ValueError("the block holds another number of records")
            are_objects = self._root.types == {dict}
            if not are_objects:
                wholes = [_ABSENT if isinstance(row, msgspec.Struct) else row for row in rows]
                columns[WHOLE_RECORD] = CodedColumn.of_values(wholes, _ABSENT)
            _add_columns(columns, rows, self._root, "", are_objects=are_objects and all_fit)
        if not all_fit:  # such as a record with a number that no float can hold
            unfit = [place for place, row in enumerate(rows) if row is _ABSENT]
            for column in columns.values():
                CodedColumn.of(column).codes[unfit] = OPAQUE
        return columns

    def _decode(self, block: bytes) -> tuple[list[Any], bool]:
        """The rows, and whether all records could be made to fit the type."""
        try:
            return self._decoder.decode_lines(block), True
        except REFUSALS:
            rows, unknown = list[Any](), list[Any]()
        for piece in split_at_nan(block):
            try:
                rows += self._decoder.decode_lines(piece)
            except REFUSALS:
                rows += [self._decode_line(line, unknown) for line in split_lines(piece)]
        if sum(self._learn(value, self._root, 0) for value in unknown):
            self._retype()
            return self._decode(block)
        return rows, not unknown

    def _decode_line(self, line: bytes, unknown: list[Any]) -> Any:
        """A value that does not fit the type goes to `unknown`, and has no fields."""
        try:
            return self._decoder.decode(line)
        except REFUSALS:
            value = parse_record(line)
        try:
            # Only this way does msgspec take NaN, and keys with escapes.
            return msgspec.convert(_with_aliases(value) if b"\\" in line else value, self._type)
        except REFUSALS:
            unknown.append(value)
            return _ABSENT

    def _learn(self, value: Any, shape: _KeyShape, depth: int) -> bool:
        """Returns whether anything was new."""
        kind = float if type(value) is int else type(value)
        learned = kind not in shape.types
        shape.types.add(kind)
        for key, item in value.items() if kind is dict else ():
            if key not in shape.keys:
                if shape.ignores_keys:
                    continue
                if self._keys >= _MOST_KEYS or depth >= _DEEPEST:
                    learned = shape.ignores_keys = self.skips_keys = True
                    continue
                self._keys += 1
                shape.keys[key] = _KeyShape()
            learned |= self._learn(item, shape.keys[key], depth + 1)
        return learned

    def _retype(self) -> None:
        self._type = _type_of(self._root)
        self._decoder = msgspec.json.Decoder(self._type)


def _alias(key: str) -> str:
    return f"\x7f{key.encode('utf-8', 'surrogatepass').hex()}" if _NEEDS_ESCAPE.search(key) else key


def _with_aliases(value: Any) -> Any:
    if type(value) is not dict:
        return value
    return {_alias(key): _with_aliases(item) for key, item in value.items()}


def _type_of(shape: _KeyShape) -> Any:
    types: list[Any] = [kind for kind in shape.types if kind not in (list, dict)]
    if dict in shape.types:
        # Keys can be any text, so the attributes are numbered.
        shape.struct = msgspec.defstruct(
            "Row",
            [(f"k{i}", _type_of(child), _ABSENT) for i, child in enumerate(shape.keys.values())],
            rename={f"k{i}": _alias(key) for i, key in enumerate(shape.keys)},
            forbid_unknown_fields=not shape.ignores_keys,
            gc=False,
        )
        types.append(shape.struct)
    if list in shape.types:
        types.append(list if shape.struct else _AnyList)
    return functools.reduce(operator.or_, types) if types else _NothingYet


def _add_columns(
    columns: dict[str, FieldColumn],
    rows: list[Any],
    shape: _KeyShape,
    prefix: str,
    *,
    are_objects: bool = False,
) -> None:
    if shape.struct is None:
        return
    if not are_objects and set(map(type, rows)) != {shape.struct}:
        empty = shape.struct()
        rows = [row if type(row) is shape.struct else empty for row in rows]
    for place, (key, child) in enumerate(shape.keys.items()):
        if not child.types:
            continue
        values = _values_getter(place)(rows)
        if not (child.types == {dict} and child.keys):
            columns[unique_name(prefix + key, columns)] = _coded(values, child.types)
        _add_columns(columns, values, child, f"{prefix}{key}.")


@functools.cache
def _values_getter(place: int) -> Callable[[list[Any]], list[Any]]:
    """Python reads an attribute that the code names over twice as fast as `attrgetter` does."""
    getter: Callable[[list[Any]], list[Any]] = eval(f"lambda rows: [r.k{place:d} for r in rows]")
    return getter


def _coded(values: list[Any], types: set[type]) -> CodedColumn:
    """Fields of only numbers, and of only text, are converted without a loop in Python."""
    if types == {float}:
        floats = np.empty(len(values))
        struct.pack_into(f"{len(values)}d", floats.data, 0, *values)  # quicker than numpy
        codes = np.full(len(values), NUMBER, np.uint8)
        if (absent := floats == _ABSENT).any():
            floats[absent], codes[absent] = np.nan, ABSENT
        return CodedColumn(codes, floats)
    if types.isdisjoint((float, list, dict)):
        known = TextCodes()
        known[_ABSENT] = ABSENT
        return CodedColumn(known.of_all(values), None, known.texts)
    return CodedColumn.of_values(values, _ABSENT)
