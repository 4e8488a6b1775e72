"""Tables whose columns are numpy arrays, as columnar formats give them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from runglass.backend.core.priority import give_way
from runglass.backend.core.progress import Progress
from runglass.backend.data.fields import as_float, is_number
from runglass.backend.data.table import FieldColumn, RecordBatch, TableData, TableRecords

#: Arrays of one axis and one length, by field. In a masked array, a masked record lacks the field.
FieldArrays = Mapping[str, NDArray[Any]]

_BATCH_RECORDS = 8192


class ArrayTable(TableData):
    """A table that is held in memory.

    Parameters:
        columns: Each field's values, as for `numpy.asanyarray`. Mask those that records lack.
    """

    def __init__(self, columns: Mapping[str, ArrayLike]) -> None:
        arrays = {name: np.asanyarray(values) for name, values in columns.items()}
        shapes = {array.shape for array in arrays.values()} or {(0,)}
        if len(shapes) > 1 or len(shape := shapes.pop()) != 1:
            raise ValueError("a table's columns must have one axis and one length")
        self.records = ArrayRecords(count=shape[0], complete=True, arrays=arrays)


@dataclass(frozen=True, kw_only=True)
class ArrayRecords(TableRecords):
    """Records that are held in memory by column."""

    arrays: FieldArrays = field(compare=False)

    def batches(self, start: int, stop: int | None, progress: Progress) -> Iterator[RecordBatch]:
        stop = self.count if stop is None else min(stop, self.count)
        whole = ArrayBatch(0, self.count, self.arrays)
        for first in range(start, stop, _BATCH_RECORDS):
            progress.check()
            give_way()
            yield whole.part(first, min(stop, first + _BATCH_RECORDS))


@dataclass(eq=False)
class ArrayBatch(RecordBatch):
    """A batch that was read by column. Its records are put together only if they are asked for."""

    first: int
    length: int
    arrays: FieldArrays

    def values(self) -> list[Any]:
        records: list[dict[str, Any]] = [{} for _ in range(self.length)]
        for name, array in self.arrays.items():
            places = np.flatnonzero(~np.ma.getmaskarray(array))
            for place, value in zip(places.tolist(), _json_values(array[places]), strict=True):
                records[place][name] = value
        return records

    def columns(self) -> Mapping[str, FieldColumn]:
        return self.columns_for(frozenset())

    def columns_for(self, names: frozenset[str]) -> Mapping[str, FieldColumn]:
        """The arrays as they are, so that a field within an object is asked of its record."""
        return {name: _ArrayColumn(array) for name, array in self.arrays.items()}

    def singles(self, numbers: list[int]) -> Iterator[RecordBatch]:
        return (self.part(number, number + 1) for number in numbers)

    def part(self, start: int, stop: int) -> "ArrayBatch":
        """The records from `start` up to `stop`, by their numbers in the table."""
        places = slice(start - self.first, stop - self.first)
        arrays = {name: array[places] for name, array in self.arrays.items()}
        return ArrayBatch(start, stop - start, arrays)


class _ArrayColumn(FieldColumn):
    """One array as a field's column."""

    def __init__(self, array: NDArray[Any]) -> None:
        self._array = array

    @property
    def has_numbers(self) -> bool:
        if self._array.dtype == object:
            return any(map(is_number, self.scalars()))
        return self.has_only_numbers

    @property
    def has_only_numbers(self) -> bool:
        return self._array.dtype.kind in "iuf"

    def numbers(self) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        present = ~np.ma.getmaskarray(self._array)
        if self.has_only_numbers:
            return np.ma.filled(self._array.astype(np.float64), np.nan), present
        return np.fromiter(map(as_float, self.scalars()), np.float64), present

    def scalars(self) -> list[Any]:
        values = _json_values(self._array)
        return [None if isinstance(value, list | dict) else value for value in values]


def _json_values(array: NDArray[Any]) -> list[Any]:
    """None for what is masked, and text for what JSON has no type for, such as a date."""
    if array.dtype.kind == "S":
        return [None if item is None else item.decode(errors="replace") for item in array.tolist()]
    if array.dtype.kind not in "biufUTO":
        array = array.astype(str)
    return list(array.tolist())
