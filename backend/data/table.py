"""What a format gives for a table: records that may still be growing, read in batches.

A `TableData` finds the records. Its `TableRecords` are those that were known at one moment, and
give them by number as `RecordBatch`es, each of which can be taken by record or by column.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runglass.backend.core.progress import Progress
from runglass.backend.data.fields import is_logged_number, printable

#: Records whose numbers are at most this far apart are read together.
_NEAR = 64


class FieldColumn(ABC):
    """The values that one field has in the records of one batch."""

    @property
    @abstractmethod
    def has_numbers(self) -> bool:
        """Whether the field is known to hold any number."""

    @property
    @abstractmethod
    def has_only_numbers(self) -> bool:
        """Whether `numbers` says all that there is, since the field holds no text or the like."""

    @abstractmethod
    def numbers(self) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """The values, with NaN for what is no number, and which records have the field."""

    @abstractmethod
    def scalars(self) -> list[Any]:
        """The values, with None for a list, an object, or a record that lacks the field."""

    def non_numbers(self) -> NDArray[np.bool_] | None:
        """Of the records that have the field, those with a null, a word or the like. None: none.

        `numbers` gives NaN for these, as it does for a NaN that was logged.
        """
        if self.has_only_numbers:
            return None
        return ~np.fromiter(map(is_logged_number, self.scalars()), np.bool_)

    def labels(self) -> tuple[NDArray[np.intp], list[Any]]:
        """`scalars` as places in a list, which is short for a field with few values.

        So a name or a date is read once, and not for each record. A value may be listed twice.
        """
        places: dict[tuple[bool, Any], int] = {}
        keys = ((isinstance(value, bool), value) for value in self.scalars())  # true is not 1
        codes = np.fromiter((places.setdefault(key, len(places)) for key in keys), np.intp)
        return codes, [value for _, value in places]


class RecordBatch(ABC):
    """Consecutive records, few enough to be handled in some milliseconds."""

    #: The number of the first record, and how many there are.
    first: int
    length: int

    @abstractmethod
    def values(self) -> list[Any]:
        """Each record as a JSON value, which is usually a dictionary."""

    @abstractmethod
    def columns(self) -> Mapping[str, FieldColumn]:
        """A column for each field, by its dotted name."""

    @abstractmethod
    def singles(self, numbers: list[int]) -> Iterator["RecordBatch"]:
        """A batch of one for each of these records, by their numbers in the table."""

    def values_at(self, places: NDArray[np.intp]) -> Iterator[Any]:
        """The `values` at these rising places in the batch."""
        return map(self.values().__getitem__, places.tolist()) if len(places) else iter(())

    def columns_for(self, names: frozenset[str]) -> Mapping[str, FieldColumn]:
        """`columns`, less any that are neither these fields, nor within them, nor around them."""
        return self.columns()

    @property
    def omits_fields(self) -> bool:
        """Whether `columns` has left out any field, for being past a limit."""
        return False

    def json_lines(self) -> bytes:
        """The records as JSON Lines. A format that stores them so gives them byte for byte."""
        lines = (json.dumps(value, ensure_ascii=False) + "\n" for value in self.values())
        return printable("".join(lines)).encode()

    def lines(self) -> list[bytes]:
        """Each record's line of `json_lines`, without its line feed."""
        return self.json_lines().removesuffix(b"\n").split(b"\n")


@dataclass(frozen=True, kw_only=True)
class TableRecords:
    """The records that were known at one moment. Any thread may read them while the table grows.

    A format subclasses this and gives `batches`. By itself it stands for no records.
    """

    count: int = 0
    #: Whether the table was read to its end.
    complete: bool = False
    #: Whether a half-written last record is waiting for its end.
    waiting: bool = False
    #: Rises when earlier records no longer hold, as after a truncation.
    generation: int = 0
    #: How many lines, or other stored items, are damaged and so are no records.
    invalid_lines: int = 0
    #: What to list under Problems, each as words that follow the file's name.
    faults: tuple[str, ...] = ()
    #: What `TableData.stamp` gave when they were read.
    stamp: str = ""
    #: The size of the table's files, if it has any.
    stored_bytes: int | None = None

    def batches(self, start: int, stop: int | None, progress: Progress) -> Iterator[RecordBatch]:
        """The records from `start` up to, and without, `stop`, which may be None or too large."""
        return iter(())

    def column_batches(self, start: int, progress: Progress) -> Iterator[RecordBatch]:
        """The records from `start` on, for a reader that takes only their `columns`.

        These batches may be far longer than those of `batches`, and may come from a cache.
        """
        return self.batches(start, None, progress)

    def query_batches(
        self, start: int, names: frozenset[str], progress: Progress
    ) -> Iterator[RecordBatch]:
        """The records from `start` on, for a reader that takes only `columns_for` these fields."""
        return self.column_batches(start, progress)

    def require_unchanged(self) -> None:
        """Raise `DamagedError` if what was read may be from other data. Growth changes nothing."""

    def values(self, start: int, stop: int | None, progress: Progress) -> Iterator[Any]:
        """The records of `batches`, one by one."""
        for batch in self.batches(start, stop, progress):
            yield from batch.values()

    def pick(self, numbers: NDArray[np.int64], progress: Progress) -> Iterator[RecordBatch]:
        """The records with these rising numbers."""
        if not len(numbers):
            return
        for group in np.split(numbers, np.flatnonzero(np.diff(numbers) > _NEAR) + 1):
            for batch in self.batches(int(group[0]), int(group[-1]) + 1, progress):
                low, high = group.searchsorted([batch.first, batch.first + batch.length])
                if high - low == batch.length:
                    yield batch
                else:
                    yield from batch.singles(group[low:high].tolist())

    def pick_in_order(
        self, numbers: NDArray[np.int64], progress: Progress
    ) -> Iterator[RecordBatch]:
        """The records with these numbers, which need not rise. All are held at once."""
        if (np.diff(numbers) > 0).all():
            return self.pick(numbers, progress)
        found = {
            single.first: single
            for batch in self.pick(np.sort(numbers), progress)
            for single in batch.singles(list(range(batch.first, batch.first + batch.length)))
        }
        return (found[number] for number in numbers.tolist())


class TableData:
    """A table in any format. One that is whole from the start needs only to set `records`."""

    #: What is known so far. Any thread may take it at any time, also during an `update`.
    records = TableRecords()
    #: Whether records may be added while it is open, so that it is worth following.
    may_grow = False
    #: What the file holds beside its records, as JSON values by name. An update replaces it.
    attributes: Mapping[str, Any] = {}

    def update(self, progress: Progress, until: int | None, *, growing: bool) -> None:
        """Bring `records` up to date, or only `until` there are so many, setting it as it goes.

        One thread at a time calls this. With `growing`, a half-written last record is no fault.
        """

    def is_being_written(self) -> bool:
        """Whether a writer seems to be at work. If so, even the first update is `growing`."""
        return False

    def stamp(self) -> str:
        """Text that is quick to get, and changes whenever an `update` would find something new."""
        return ""

    def close(self) -> None:
        """Release whatever the table holds open."""
