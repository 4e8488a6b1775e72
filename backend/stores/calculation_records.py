"""A store's calculations as the records of a table, with a field for each scalar."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runglass.backend.core.priority import give_way
from runglass.backend.core.progress import Progress
from runglass.backend.data.array_part import ArrayPart, ChunkCache
from runglass.backend.data.coded_column import CodedColumn
from runglass.backend.data.fields import unique_name
from runglass.backend.data.table import FieldColumn, RecordBatch, TableRecords
from runglass.backend.data.table_arrays import ArrayBatch, FieldArrays
from runglass.backend.stores.calculations import Calculation, CalculationGroup, Calculations
from runglass.backend.stores.layout import StoreLayout
from runglass.backend.stores.ragged import ONE_EACH
from runglass.backend.stores.source import StoreSource
from runglass.backend.tables.search import Matcher

#: The names of the entries of a `Calculation`.
CALCULATION_FIELDS = ("calc_id", "Dataset", "Group", "Row", "hftyp", "rel_path")
_BATCH_RECORDS = 2048


@dataclass(frozen=True, kw_only=True)
class CalculationRecords(TableRecords):
    """The calculations that were known at one moment."""

    table: Calculations = field(compare=False)
    scalars: FieldArrays = field(compare=False)

    def batches(self, start: int, stop: int | None, progress: Progress) -> Iterator[RecordBatch]:
        stop = self.count if stop is None else min(stop, self.count)
        for first in range(start, stop, _BATCH_RECORDS):
            progress.check()
            give_way()
            yield _CalculationBatch(first, min(stop - first, _BATCH_RECORDS), self)


@dataclass(eq=False)
class _CalculationBatch(RecordBatch):
    """Consecutive calculations. Their texts are taken apart only if they are asked for."""

    first: int
    length: int
    records: CalculationRecords

    def values(self) -> list[Any]:
        pairs = zip(self._calculations(), self._scalars().values(), strict=True)
        return [dict(zip(CALCULATION_FIELDS, row, strict=True)) | more for row, more in pairs]

    def columns(self) -> Mapping[str, FieldColumn]:
        return self.columns_for(frozenset(CALCULATION_FIELDS))

    def columns_for(self, names: frozenset[str]) -> Mapping[str, FieldColumn]:
        table, stop = self.records.table, self.first + self.length
        listed = {
            name: CodedColumn.of_values(table.column(entry, self.first, stop))
            for name, entry in zip(CALCULATION_FIELDS, Calculation._fields, strict=True)
            if name in names
        }
        scalars = self._scalars()
        flags = {
            name: CodedColumn.of_booleans(values)
            for name, values in scalars.arrays.items()
            if name in names and values.dtype == bool
        }
        return {**listed, **scalars.columns(), **flags}

    def singles(self, numbers: list[int]) -> Iterator[RecordBatch]:
        return (_CalculationBatch(number, 1, self.records) for number in numbers)

    def _calculations(self) -> list[Calculation]:
        return list(self.records.table.between(self.first, self.first + self.length))

    def _scalars(self) -> ArrayBatch:
        whole = ArrayBatch(0, self.records.count, self.records.scalars)
        return whole.part(self.first, self.first + self.length)


def word_matcher(query: str) -> Matcher:
    """Finds the calculations of a batch as `Calculations.search` does."""

    def match(batch: RecordBatch, progress: Progress) -> NDArray[np.intp]:
        assert isinstance(batch, _CalculationBatch)
        first, table = batch.first, batch.records.table
        return table.search(query, progress, first, first + batch.length) - first

    return match


def read_scalars(
    source: StoreSource, layout: StoreLayout, table: Calculations, progress: Progress
) -> FieldArrays:
    """The arrays with one number for each calculation, by label, joined across the groups.

    A calculation is masked if its group lacks the array, or its chunk is corrupt.
    """
    scalars: dict[str, NDArray[Any]] = {}
    progress.begin("Reading scalars", len(table.groups), "groups")
    first, taken = 0, dict.fromkeys(CALCULATION_FIELDS)
    for group in table.groups:
        for label, values in _scalars_of(source, layout, group, progress):
            name = unique_name(label, taken)
            if name not in scalars:
                scalars[name] = np.ma.array(np.zeros(len(table), values.dtype), mask=True)
            elif not np.can_cast(values.dtype, scalars[name].dtype):
                scalars[name] = scalars[name].astype(np.result_type(values, scalars[name]))
            scalars[name][first : first + len(group)] = values
        first += len(group)
        progress.advance()
        give_way()
    return scalars


def _scalars_of(
    source: StoreSource, layout: StoreLayout, group: CalculationGroup, progress: Progress
) -> Iterator[tuple[str, NDArray[Any]]]:
    arrays = source.arrays_of(layout, group)
    for member in arrays.members:
        array = member.array
        if array is None or array.shape != (len(group),) or array.dtype.kind not in "biuf":
            continue
        if not member.is_offsets and arrays.ranked_choices(member, array)[0][1] == ONE_EACH:
            with source.problems.recording():
                # The source's own cache would keep every group's arrays open.
                uncached = ArrayPart(array, None, ChunkCache(0), source.problems)
                values, corrupt, _ = uncached.read_intact((), progress)
                yield member.label, np.ma.array(values, mask=False if corrupt is None else corrupt)
