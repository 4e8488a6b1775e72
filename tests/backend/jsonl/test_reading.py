import gzip
import json
import math
import tracemalloc
import zipfile

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from runglass.backend.core import limits
from runglass.backend.core.errors import DamagedError, LimitError, RunglassError, UnsupportedError
from runglass.backend.core.progress import Progress
from runglass.backend.files import Folder
from runglass.backend.formats.jsonl.lines import judge_block
from runglass.backend.formats.registry import open_source
from runglass.backend.jsonl import JsonlFile, open_jsonl
from tests.backend.jsonl.logs import (
    lines_of,
    listed_lines,
    plain_reading,
    telemetry,
    text_of,
    write,
)
from tests.support.cli import runglass_child
from tests.support.data import DATA, fingerprint
from tests.support.faults import memory_capped
from tests.support.mutate import mutations

RECORDS = [
    *telemetry(60),
    {"text": "a\u2028b\x85c 😀 עברית", "nested": {"a": [1, {"b": None}]}},
    [1, 2],
    "text",
    7,
    None,
    {"entropy": "now text", "loss": math.inf, "gain": -math.inf},
]
PLAIN = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS).encode()
FORMS = {
    "plain": PLAIN,
    "escaped": text_of(RECORDS),
    "crlf": PLAIN.replace(b"\n", b"\r\n"),
    "bom": b"\xef\xbb\xbf" + PLAIN,
    "joined boms": PLAIN.replace(b"\n", b"\n\xef\xbb\xbf"),
    "blank lines": b"\n" + PLAIN.replace(b"\n", b"\n\n \t\r\n"),
    "padded": PLAIN.replace(b"\n", b" \n\t"),
    "no final newline": PLAIN[:-1],
    "utf-16": PLAIN.decode().encode("utf-16"),
    "utf-16 be": ("\ufeff" + PLAIN.decode()).encode("utf-16-be"),
    "utf-16 without bom": PLAIN.decode().encode("utf-16-le"),
    "utf-32": PLAIN.decode().encode("utf-32"),
    "gzip": gzip.compress(PLAIN),
    "gzip members": gzip.compress(PLAIN[:100]) + gzip.compress(PLAIN[100:]) + bytes(9),
    "gzip of utf-16": gzip.compress(PLAIN.decode().encode("utf-16")),
    "zstd": zstandard.compress(PLAIN),
    "zstd frames": zstandard.compress(PLAIN[:100]) + zstandard.compress(PLAIN[100:]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_alike_whatever_its_name(tmp_path, form):
    path = write(tmp_path / "log.dat", FORMS[form])
    before = fingerprint(tmp_path)
    for _ in ("built", "cached"):
        with open_source(path) as file:
            assert file.kind == "jsonl"
            assert list(file.read()) == RECORDS
            assert list(file.read(50, 51)) == RECORDS[50:51]
            assert not list(file.problems)
    assert fingerprint(tmp_path) == before


def test_a_file_in_a_zip_and_a_zip_of_one_file(tmp_path):
    with open_jsonl(DATA / "gpt2_baseline.zip" / "telemetry.jsonl") as file:
        assert [record["event"] for record in file.read(0, 2)] == ["run.start", "token.emit"]
    with zipfile.ZipFile(tmp_path / "log.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("log.jsonl", PLAIN)
    with open_source(tmp_path / "log.zip") as file:
        assert list(file.read()) == RECORDS


def test_values_that_only_pythons_parser_takes(tmp_path):
    path = write(tmp_path / "a.jsonl", b'{"a": NaN}\n"\\ud800"\n1e999\n' + b"9" * 5000 + b"\n")
    nan, surrogate, large, long = open_jsonl(path).read()
    assert math.isnan(nan["a"])
    assert (surrogate, large, long) == ("\ud800", math.inf, math.inf)


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        (b'{"a": 1, "b": "to', "is cut off"),
        (b'{"a": 1}{"a": 2}', "has more after its first value"),
        (b'{"a": 1}\r{"a": 2}', "has several values, with carriage returns"),
        (b'{"a": "\xff"}', "is not valid UTF-8"),
        (b'{"a": nan}', "is not valid JSON"),
        (b'{"a": -NaN}', "is not valid JSON"),
        (b"\0\0\0\0", "is not valid JSON"),
        (b"[" * 201 + b"]" * 201, "is nested over 200 deep"),
        (b"[" * 100_000, "is nested over 200 deep"),
    ],
    ids=lambda value: str(value[:12]),
)
def test_an_invalid_line_is_listed_and_gets_no_number(tmp_path, line, fault):
    path = write(tmp_path / "a.jsonl", b'{"a": 0}\n\n' + line + b'\n{"a": 3}\n')
    for _ in ("built", "cached"):
        file = open_jsonl(path)
        assert list(file.read()) == [{"a": 0}, {"a": 3}]
        assert file.records.invalid_lines == 1
        (problem,) = file.problems
        assert str(problem).startswith(f"{path}: line 3 {fault}")


def test_nesting_at_the_limit_and_brackets_in_text_are_valid(tmp_path):
    data = b"[" * 200 + b"]" * 200 + b' \n{"a": "' + b"[" * 500 + b'"}\n'
    assert open_jsonl(write(tmp_path / "a.jsonl", data)).count() == 2


def test_a_long_line_that_nests_too_deep_is_never_held(tmp_path):
    file = open_jsonl(write(tmp_path / "a.jsonl", b"1\n" + b"[" * 40 * limits.MIB + b"\n2\n"))
    tracemalloc.start()
    try:
        assert list(file.read()) == [1, 2]
        assert tracemalloc.get_traced_memory()[1] < 20 * limits.MIB
    finally:
        tracemalloc.stop()
    assert [problem.cause for problem in file.problems] == ["line 2 is nested over 200 deep"]


def test_two_values_on_a_line_do_not_make_up_for_one_over_two_lines():
    verdict = judge_block(b'{"a": 1} {"a": 2}\n{"a":\n3}\n')
    assert (len(verdict.starts), len(verdict.invalid)) == (0, 3)


PIECES = [*'{}[],:"\\1-.eé\ufeff', '"a"', "NaN", "aN", "Infinity", "true", '{"a":1}', "[1]"]


@given(st.lists(st.lists(st.sampled_from([*PIECES, " ", "\r"]), max_size=4), max_size=6))
def test_lines_are_judged_as_pythons_parser_does(lines):
    data = "".join("".join(line) + "\n" for line in lines).encode() + b"\n"
    records, invalid = plain_reading(data)
    verdict = judge_block(data)
    assert [data[start:].split(b"\n")[0] for start in verdict.starts] == records
    assert [place + 1 for place, _ in verdict.invalid] == invalid


@pytest.mark.parametrize("text", ["N", "Na", "NaN", "NaNaN", "NaNNaN", "NNaN", "NaN,NaN", "NbN"])
@pytest.mark.parametrize("around", ["%s", "[%s]", '["%s", NaN]'])
@pytest.mark.parametrize("lines", [1, 9000])
def test_only_a_whole_nan_counts_as_a_value(text, around, lines):
    data = ((around % text).encode() + b"\n") * lines
    assert len(judge_block(data).starts) == len(plain_reading(data)[0])


def test_all_invalid_lines_are_counted_and_the_first_are_listed(tmp_path):
    file = open_jsonl(write(tmp_path / "a.jsonl", b"{}\nx\n" * 2000))
    assert file.info(Progress())["invalid_lines"] == 2000
    assert listed_lines(file) == list(range(2, 1001, 2))
    assert list(file.problems)[-1].cause == "has 1,500 more invalid lines"


def test_long_lines_between_short_ones(tmp_path):
    records = [{"a": 1}, {"text": "x" * 1_500_000}, {"a": 2}, {"text": "y" * 700_000}]
    file = open_jsonl(write(tmp_path / "a.jsonl", text_of(records)[:-1]))
    assert list(file.read()) == records
    assert list(file.read(2, 3)) == [{"a": 2}]


def test_a_line_past_the_limit_is_never_held(tmp_path):
    path = tmp_path / "a.jsonl"
    with path.open("wb") as file:
        file.write(b'{"a": 1}\n"')
        file.seek(700 * limits.MIB)
        file.write(b'"\n{"a": 2}\n')
    outcome = runglass_child("records", path, before=memory_capped(600 * limits.MIB))
    assert outcome.out == '{"a": 1}\n{"a": 2}\n'
    assert "line 2 is longer than 64 MiB" in outcome.err


@pytest.mark.parametrize("data", [b"", b"\n \n", b"\xef\xbb\xbf", gzip.compress(b"", mtime=0)])
def test_an_empty_file_says_so(tmp_path, data):
    file = open_source(write(tmp_path / "a.jsonl", data))
    assert file.count() == 0
    assert [problem.cause for problem in file.problems] == ["is empty"]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("count", [3, 40_000])
def test_a_json_array_says_so(tmp_path, indent, count):
    path = write(
        tmp_path / "a.jsonl", json.dumps([{"text": "a, " * 40}] * count, indent=indent).encode()
    )
    with pytest.raises(UnsupportedError, match="is one JSON array, not JSON Lines"):
        open_jsonl(path)
    with open_source(path) as table:
        assert (table.kind, table.update().count) == ("json", count)


@pytest.mark.parametrize("first", [{"a": 1, "b": 2}, [{"a": 1}, {"b": "\ud800"}]])
def test_long_lines_are_not_taken_for_one_document(tmp_path, first):
    path = write(tmp_path / "data", [first, *[{"text": "x" * 200_000}] * 2])
    assert open_source(path).count() == 3


@pytest.mark.parametrize("data", [b"a,b\n1,2\n", b"Notes\n1\nmore\n", bytes(range(256))])
def test_other_files_are_not_taken_for_jsonl(tmp_path, data):
    with pytest.raises(UnsupportedError, match="is not a run"):
        open_source(write(tmp_path / "a.txt", data))


@pytest.mark.parametrize("compress", [gzip.compress, zstandard.compress])
def test_a_cut_off_archive_shows_what_is_intact(tmp_path, compress):
    records = telemetry(9000)
    packed = compress(text_of(records))
    path = write(tmp_path / "a.jsonl.gz", packed[: len(packed) // 2])
    for _ in ("built", "cached"):
        file = open_jsonl(path)
        found = list(file.read())
        assert len(found) > 2000
        assert found == records[: len(found)]
        assert list(file.problems)[-1].cause.endswith("data is cut off")


def test_a_damaged_character_in_utf_16_costs_one_line(tmp_path):
    data = '{"a": 1}\n{"a": "\ud800"}\n{"a": 3}\n'.encode("utf-16", "surrogatepass")
    file = open_jsonl(write(tmp_path / "a.jsonl", data))
    assert list(file.read()) == [{"a": 1}, {"a": 3}]
    assert listed_lines(file) == [2]


def test_an_archive_that_inflates_enormously_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "INFLATION_FLOOR_BYTES", 8 * limits.MIB)
    path = write(tmp_path / "a.jsonl.zst", zstandard.compress(b"{}\n" + b" " * 2**20) * 2000)
    with pytest.raises(LimitError, match="inflates"):
        open_jsonl(path).count()


def test_a_file_that_vanishes_is_named(tmp_path):
    path = write(tmp_path / "a.jsonl", telemetry(5))
    file = open_jsonl(path)
    records = file.update()
    path.unlink()
    for read in (file.count, lambda: lines_of(records)):
        with pytest.raises(DamagedError, match=r"a\.jsonl: is not there any more"):
            read()


def test_mutated_text_reads_as_pythons_parser_reads_it(tmp_path):
    clean = text_of([*telemetry(4), {"a": math.nan, "b": [-math.inf]}]) + PLAIN[-200:]
    for number, data in enumerate(mutations(b"{}\n{}\n" + clean, 300)):
        if b"\0" in data[:4]:
            continue  # which reads as UTF-16
        name = f"{number % 50}.jsonl"
        (tmp_path / name).unlink(missing_ok=True)
        write(tmp_path / name, data)
        file = JsonlFile(Folder(tmp_path), name)
        records, invalid = plain_reading(data)
        assert lines_of(file.update()) == records
        assert listed_lines(file) == invalid
        assert repr(list(file.read())) == repr([json.loads(line) for line in records])


@pytest.mark.parametrize("form", ["gzip", "zstd frames", "utf-16", "utf-32", "plain"])
def test_mutated_files_give_records_or_our_error(tmp_path, form):
    opened = 0
    for data in mutations(FORMS[form], 40):
        try:
            with open_source(write(tmp_path / "a.jsonl", data)) as file:
                assert len(list(file.read())) == file.count()
                opened += 1
        except RunglassError:
            pass
    assert opened
