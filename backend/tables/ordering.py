"""Sorting records by a column, counting its values and finding duplicates, all in DuckDB.

Each record's value becomes a *key* of a kind, a number and a text, which sort and group as the
values do. DuckDB gets only those keys, and moves them to disk if memory is short.
"""

import contextlib
import json
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from runglass.backend.core.duck import duck_connection
from runglass.backend.core.progress import Progress
from runglass.backend.data.coded_column import INEXACT_FROM, NUMBER, OPAQUE, nearest_float
from runglass.backend.data.columns import natural_text
from runglass.backend.data.fields import printable
from runglass.backend.data.series.disk_array import DiskArray, kept
from runglass.backend.data.table import RecordBatch, TableRecords
from runglass.backend.tables.batch_filter import coded_columns, names_with_columns
from runglass.backend.tables.cells import TableColumn
from runglass.backend.tables.conditions import MISSING, exact_number

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

MOST_VALUES = 1000

#: The kinds of key, in the order in which they are listed, whichever way the values run.
_NUMBER, _TEXT, _BOOLEAN, _NESTED, _NAN, _NULL, _MISSING = range(7)
_SORTED_CHARACTERS = 256
#: Text that is its own key: it is short, spells no number, and can be handed to DuckDB.
_PLAIN_TEXT = re.compile(rf"(?![-+.\deE]+\Z)[^\0\ud800-\udfff]{{1,{_SORTED_CHARACTERS}}}")
_KEYS_AT_ONCE = 131_072
#: These are few enough that no call on them holds the GIL for long.
_TEXTS_AT_ONCE, _TEXTS_FOLDED_AT_ONCE = 16_384, 512
_NUMBERS_AT_ONCE = 1_000_000
#: The parameters are a row of their own, since DuckDB is slow to split a constant.
_INSERT_WITH_TEXTS = """
    INSERT INTO keys SELECT record, kind, number, nullif(text, ''), nullif(folded, '')
    FROM waiting JOIN (
        SELECT unnest(range(size)) AS code,
            unnest(string_split(all_texts, chr(0))) AS text,
            unnest(string_split(all_folded, chr(0))) AS folded
        FROM (SELECT ? AS size, ? AS all_texts, ? AS all_folded)
    ) USING (code)"""

RecordNumbers = NDArray[np.int64]


class RecordOrder(NamedTuple):
    """How records are to be listed."""

    column: TableColumn
    descending: bool = False
    #: Whether to list only the records whose value another one has too.
    duplicates_only: bool = False


@dataclass(frozen=True, eq=False)
class OrderedRecords:
    """Records' numbers in a `RecordOrder`."""

    numbers: RecordNumbers
    #: For each record of the table: its place in `numbers` plus one, or zero.
    _places: NDArray[Any]

    def place_of(self, number: int) -> int | None:
        place = int(self._places[number]) if number < len(self._places) else 0
        return place - 1 if place else None


@dataclass(frozen=True)
class ValueCounts:
    """How often each value of a column occurs."""

    #: The commonest `MOST_VALUES`, each with its count. One may be `MISSING`.
    commonest: list[tuple[Any, int]]
    records: int
    #: These leave out the records that lack the field.
    distinct: int
    repeats: int


class _BatchKeys(NamedTuple):
    """The keys of a batch's records."""

    #: Each one's `record`, `kind` and `number`, and as `code` its place in `texts`.
    arrays: dict[str, NDArray[Any]]
    texts: Sequence[str]


def order_records(
    records: TableRecords, among: RecordNumbers | None, order: RecordOrder, progress: Progress
) -> OrderedRecords:
    """Sort all records, or those `among` these rising numbers. Equal ones stay in their order."""
    numbers = DiskArray(np.int64)
    places = np.zeros(records.count, np.min_scalar_type(records.count))
    way = "DESC" if order.descending else "ASC"
    repeated = (
        f"WHERE kind < {_MISSING} QUALIFY count(*) OVER (PARTITION BY kind, number, text) > 1"
    )
    with _keys_of(records, among, order.column, progress, to_sort=True) as database:
        progress.begin("Sorting")
        # With keys of text DuckDB's sort takes 1.5 times as long, even if they are all empty.
        has_texts = database.execute("SELECT 1 FROM keys WHERE text NOT NULL LIMIT 1").fetchall()
        by_text = f"folded {way}, text {way}, " if has_texts else ""
        database.execute(
            f"CREATE TABLE sorted AS SELECT record FROM keys "
            f"{repeated if order.duplicates_only else ''} "
            f"ORDER BY kind, number {way}, {by_text}record"
        )
        for first in range(0, records.count, _NUMBERS_AT_ONCE):
            stop = first + _NUMBERS_AT_ONCE
            query = f"SELECT record FROM sorted WHERE rowid >= {first} AND rowid < {stop}"
            part = np.asarray(database.execute(query).fetchnumpy()["record"], np.int64)
            places[part] = np.arange(first, first + len(part)) + 1
            numbers.append(part)
            progress.check()
    return OrderedRecords(numbers.view(), kept(places))


def count_values(
    records: TableRecords, among: RecordNumbers | None, column: TableColumn, progress: Progress
) -> ValueCounts:
    """Count in all records, or in those `among` these rising numbers."""
    with _keys_of(records, among, column, progress, to_sort=False) as database:
        progress.begin("Counting")
        database.execute(
            "CREATE TABLE counts AS SELECT kind, min(record) AS example, count(*) AS times "
            "FROM keys GROUP BY kind, number, text"
        )
        ((distinct, having),) = database.execute(
            f"SELECT count(*), coalesce(sum(times), 0) FROM counts WHERE kind < {_MISSING}"
        ).fetchall()
        commonest = database.execute(
            f"SELECT example, times FROM counts ORDER BY times DESC, example LIMIT {MOST_VALUES}"
        ).fetchall()
    examples = np.array(sorted(example for example, _ in commonest), np.int64)
    values = {
        number: column.value_in(record)
        for batch in records.pick(examples, progress)
        for number, record in enumerate(batch.values(), batch.first)
    }
    total = records.count if among is None else len(among)
    counted = [(values[example], times) for example, times in commonest]
    return ValueCounts(counted, total, distinct, having - distinct)


@contextlib.contextmanager
def _keys_of(
    records: TableRecords,
    among: RecordNumbers | None,
    column: TableColumn,
    progress: Progress,
    *,
    to_sort: bool,
) -> Iterator["DuckDBPyConnection"]:
    """A database whose table `keys` has a row for each record. Only a sort needs `folded`."""
    with duck_connection("the table", progress) as database:
        database.execute(
            "CREATE TABLE keys "
            "(record BIGINT, kind TINYINT, number DOUBLE, text VARCHAR, folded VARCHAR)"
        )
        progress.begin("Reading the column", records.count, "records")
        waiting: list[_BatchKeys] = []
        for batch in records.query_batches(0, names_with_columns({column.name}), progress):
            if among is None:
                places = np.arange(batch.length)
            else:
                low, high = among.searchsorted([batch.first, batch.first + batch.length])
                places = among[low:high] - batch.first
            if len(places):
                waiting.append(_batch_keys(batch, places, column))
            if _are_enough(waiting):
                _insert(database, waiting, to_sort=to_sort)
                waiting = []
            progress.advance(batch.length)
        if waiting:
            _insert(database, waiting, to_sort=to_sort)
        yield database


def _are_enough(waiting: list[_BatchKeys]) -> bool:
    records = sum(len(keys.arrays["record"]) for keys in waiting)
    return records >= _KEYS_AT_ONCE or sum(len(keys.texts) for keys in waiting) >= _TEXTS_AT_ONCE


def _insert(database: "DuckDBPyConnection", waiting: list[_BatchKeys], *, to_sort: bool) -> None:
    """The texts go as one string. DuckDB would take an array of them one by one, with the GIL."""
    texts: list[str] = []
    for keys in waiting:
        keys.arrays["code"] += len(texts)
        texts += keys.texts
    names = waiting[0].arrays
    database.register("waiting", {n: np.concatenate([k.arrays[n] for k in waiting]) for n in names})
    if any(texts):
        folded = "\0".join(_folded(texts)) if to_sort else ""
        database.execute(_INSERT_WITH_TEXTS, [len(texts), "\0".join(texts), folded])
    else:
        database.execute("INSERT INTO keys SELECT record, kind, number, NULL, NULL FROM waiting")
    database.unregister("waiting")


def _folded(texts: list[str]) -> Iterator[str]:
    for start in range(0, len(texts), _TEXTS_FOLDED_AT_ONCE):
        yield natural_text("\0".join(texts[start : start + _TEXTS_FOLDED_AT_ONCE]))


def _batch_keys(batch: RecordBatch, places: NDArray[np.intp], column: TableColumn) -> _BatchKeys:
    coded = coded_columns(batch, {column.name})[column.name]
    codes, floats = coded.codes[places].astype(np.intp), coded.floats_or_nan()[places]
    by_code = [MISSING, 0, MISSING, None, False, True, *coded.texts]
    keys = [_key(MISSING)] * len(by_code)
    for code in np.flatnonzero(np.bincount(codes)).tolist():
        keys[code] = _key(column.measure(by_code[code]))
    # The other records each get a key of their own.
    read = np.flatnonzero((codes == OPAQUE) | (np.abs(floats) >= INEXACT_FROM))
    codes[read] = len(keys) + np.arange(len(read))
    keys += [_key(column.value_in(record)) for record in batch.values_at(places[read])]
    kinds, numbers, texts = zip(*keys, strict=True)
    arrays: dict[str, NDArray[Any]] = {
        "record": places + batch.first,
        "kind": np.array(kinds, np.int8)[codes],
        "number": np.array(numbers, np.float64)[codes],
        "code": codes,
    }
    if not column.is_length:
        np.copyto(arrays["number"], floats, where=codes == NUMBER)
        arrays["kind"][np.isnan(arrays["number"])] = _NAN
    return _BatchKeys(arrays, texts)


def _key(value: Any) -> tuple[int, float, str]:
    if type(value) is str and _PLAIN_TEXT.fullmatch(value):
        return _TEXT, 0, value
    if value is MISSING or value is None:
        return (_NULL if value is None else _MISSING), 0, ""
    if isinstance(value, bool):
        return _BOOLEAN, value, ""
    if (number := exact_number(value)) is not None:
        nearest = nearest_float(number)
        is_rounded = INEXACT_FROM <= abs(nearest) < math.inf
        digits = f"{int(number) + 10**40:041}" if is_rounded else ""  # these sort as text too
        return _NUMBER, nearest, digits + (value if isinstance(value, str) else "")
    if isinstance(value, str):
        return _TEXT, 0, _shortened(value)
    return _NESTED, 0, _shortened(json.dumps(value, sort_keys=True))


def _shortened(text: str) -> str:
    """It ends in a digest of the whole text, so that it is short and still exact."""
    start = printable(text[:_SORTED_CHARACTERS]).replace("\0", "\x01")
    return f"{start}\x01\x01{xxhash.xxh3_128_hexdigest(text.encode('utf-8', 'surrogatepass'))}"
