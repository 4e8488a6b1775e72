"""A Parquet file as a table, without the row groups that are damaged."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runglass.backend.core import limits
from runglass.backend.core.errors import DamagedError, LimitError
from runglass.backend.core.priority import give_way
from runglass.backend.core.progress import Progress
from runglass.backend.data.fields import flatten, unique_name
from runglass.backend.data.table import FieldColumn, RecordBatch, TableRecords
from runglass.backend.data.table_arrays import ArrayBatch
from runglass.backend.files import Tree
from runglass.backend.formats.described import FileTable
from runglass.backend.formats.parquet.file import ParquetFile, RowRange, windows

_BATCH_RECORDS = 8192
#: A map can have other keys in every row. As in JSON Lines, only so many become columns.
_MOST_FIELDS = 1024


class _NestedBatch(ArrayBatch):
    """A batch in which the fields of a column of objects are columns too."""

    def columns(self) -> Mapping[str, FieldColumn]:
        flat: dict[str, NDArray[Any]] = {}
        for name, array in self.arrays.items():
            for field, values in _flattened(name, array).items():
                flat[unique_name(field, flat)] = values
        return ArrayBatch(self.first, self.length, flat).columns()

    def part(self, start: int, stop: int) -> "_NestedBatch":
        part = super().part(start, stop)
        return _NestedBatch(part.first, part.length, part.arrays)


@dataclass(frozen=True, kw_only=True)
class ParquetRecords(TableRecords):
    """The rows of a file that were found intact so far."""

    file: ParquetFile | None = None
    intact: tuple[RowRange, ...] = ()

    def batches(self, start: int, stop: int | None, progress: Progress) -> Iterator[RecordBatch]:
        stop = self.count if stop is None else stop
        for file, rows, lost in self._stretches():
            wanted = RowRange(max(rows.start, start + lost), min(rows.stop, stop + lost))
            for window in windows(wanted, file.read_rows):
                with file.connected(progress) as connection:
                    arrays = file.read(connection, window)
                whole = _NestedBatch(window.start - lost, window.stop - window.start, arrays)
                for first, last in windows(window, _BATCH_RECORDS):
                    progress.check()
                    give_way()
                    yield whole.part(first - lost, last - lost)

    def pick(self, numbers: NDArray[np.int64], progress: Progress) -> Iterator[RecordBatch]:
        """Many with one query, since a query costs as much as thousands of rows."""
        for file, rows, lost in self._stretches():
            low, high = (numbers + lost).searchsorted(rows)
            for first, last in windows(RowRange(low, high), min(file.read_rows, _BATCH_RECORDS)):
                only = (numbers[first:last] + lost).tolist()
                with file.connected(progress) as connection:
                    arrays = file.read(connection, RowRange(only[0], only[-1] + 1), only)
                for place, row in enumerate(only):
                    single = {name: array[place : place + 1] for name, array in arrays.items()}
                    yield _NestedBatch(row - lost, 1, single)

    def require_unchanged(self) -> None:
        if self.file:
            self.file.require_unchanged()

    def _stretches(self) -> Iterator[tuple[ParquetFile, RowRange, int]]:
        """Each stretch of intact rows, and how many rows before it are no records."""
        records = 0
        for rows in self.intact:
            assert self.file
            yield self.file, rows, rows.start - records
            records += rows.stop - rows.start


class ParquetTable(FileTable):
    """The file `name` of `tree`. Each row group is decoded once before its rows count."""

    records: ParquetRecords

    def __init__(self, tree: Tree, name: str) -> None:
        super().__init__(tree, name)
        self.records = ParquetRecords()
        #: The row groups that are still to be checked, in runs, and the next one last.
        self._unchecked: list[list[RowRange]] = []

    def update(self, progress: Progress, until: int | None, *, growing: bool) -> None:
        stamp = self._required_stamp()
        if stamp != self.records.stamp:
            self._start(ParquetFile(self._tree, self._name, stamp, progress))
        if self._unchecked:
            left = self._unchecked[0][-1].stop - self._unchecked[-1][0].start
            progress.begin("Checking", left, "records")
        while self._unchecked and (until is None or self.records.count < until):
            self._check_next(progress)

    def close(self) -> None:
        self.records, self._unchecked = ParquetRecords(generation=self.records.generation), []

    def _start(self, file: ParquetFile) -> None:
        runs: list[list[RowRange]] = []
        for group in file.groups:
            if runs and group.stop - runs[-1][0].start <= 4 * file.read_rows:
                runs[-1].append(group)
            else:
                runs.append([group])
        self._unchecked = runs[::-1]
        self.records = ParquetRecords(
            complete=not runs,
            generation=self.records.generation + 1,
            stamp=file.stamp,
            stored_bytes=file.size,
            file=file,
        )

    def _check_next(self, progress: Progress) -> None:
        records, run = self.records, self._unchecked[-1]
        rows = RowRange(run[0].start, run[-1].stop)
        count, file = rows.stop - rows.start, records.file
        assert file
        file.fetch(rows, progress)
        try:
            with file.connected(progress) as connection:
                file.check(connection, rows)
        except (DamagedError, LimitError) as error:
            file.require_unchanged()
            if len(run) > 1:
                self._unchecked[-1:] = [run[len(run) // 2 :], run[: len(run) // 2]]
                return
            fault = f"rows {rows.start:,} to {rows.stop - 1:,} are left out: it {error.cause}"
            faults = (*records.faults, fault)[: limits.INVALID_LINES_LISTED]
            records = replace(records, invalid_lines=records.invalid_lines + count, faults=faults)
        else:
            intact = list(records.intact)
            start = intact.pop().start if intact and intact[-1].stop == rows.start else rows.start
            intact.append(RowRange(start, rows.stop))
            records = replace(records, count=records.count + count, intact=tuple(intact))
        self._unchecked.pop()
        self.records = replace(records, complete=not self._unchecked)
        progress.advance(count)


def _flattened(name: str, array: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """A column by the dotted names of its fields. One without objects is its only field."""
    values = array.tolist() if array.dtype == object else []
    if dict not in map(type, values):
        return {name: array}
    records = [flatten({name: value}, _MOST_FIELDS) for value in values]
    names = dict.fromkeys(field for record in records for field in record)
    fields: dict[str, NDArray[Any]] = {}
    for field in itertools.islice(names, _MOST_FIELDS):
        inner = [record.get(field) for record in records]
        if not all(is_absent := [value is None for value in inner]):
            fields[field] = np.ma.MaskedArray(np.fromiter(inner, object), is_absent)
    return fields
