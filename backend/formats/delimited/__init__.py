"""CSV and TSV, whatever their separator, decimal mark and encoding."""

import re
from typing import TYPE_CHECKING

from runglass.backend.core.errors import DamagedError
from runglass.backend.core.progress import Progress
from runglass.backend.data.source import Source
from runglass.backend.files import Place
from runglass.backend.formats.jsonl.detect import is_named_jsonl, text_start

# The reader is imported on first use, since every format is probed at each start.
if TYPE_CHECKING:
    from runglass.backend.formats.delimited.rows import RowCutter

_NAMED = re.compile(r"\.(csv|tsv|tab|psv)(\.(gz|zst|zstd))?$", re.IGNORECASE)
_JSON_START = re.compile(rb'\{\s*"|\[\s*[\[{]|\[.*\]\r?\n')
_BINARY = re.compile(rb"[^\r\n]{0,64}[\0-\x08\x0e-\x19]")
_NAMED_FIT = 30
#: Below JSON Lines, whose lines have commas too.
_GUESSED_FIT = 15


def probe(place: Place) -> int:
    """A file is known by its name, or else by being a header above even rows with numbers."""
    if not place.name or is_named_jsonl(place.name):
        return 0
    is_named = _NAMED.search(place.name) is not None
    try:
        text, is_whole = text_start(place)
    except DamagedError:
        return _NAMED_FIT if is_named else 0
    if _JSON_START.match(text) or _BINARY.match(text):
        return 0
    if is_named:
        return _NAMED_FIT
    from runglass.backend.formats.delimited.dialect import is_plain_table

    return _GUESSED_FIT if is_plain_table(text, is_whole) else 0


def load(place: Place, progress: Progress) -> Source | None:
    from runglass.backend.formats.described import DescribedSource
    from runglass.backend.formats.spans import FindCutter, SpanTable

    if not place.name:
        return None
    finder = FindCutter(_find_cutter, "has no row of a table")
    table = SpanTable(place.tree, place.name, finder, ends_at_rest=True)
    return DescribedSource("csv", place.location, place.tree, table)


def _find_cutter(sample: bytes, is_whole: bool) -> "RowCutter | None":
    from runglass.backend.formats.delimited.dialect import find_dialect
    from runglass.backend.formats.delimited.rows import RowCutter

    dialect = find_dialect(sample, is_whole)
    return RowCutter(dialect) if dialect else None
