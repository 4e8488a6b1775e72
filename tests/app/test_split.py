import json

import pytest

from tests.backend.jsonl.logs import telemetry, write
from tests.support.cli import runglass, runglass_child
from tests.support.data import fingerprint
from tests.support.faults import disk_full_at, killed_after


@pytest.fixture
def log(tmp_path):
    return write(tmp_path / "log.jsonl", b'{"a": 10}\n' * 25)


@pytest.mark.parametrize(
    ("options", "ranges"),
    [
        ([], [[0, 25]]),
        (["--samples-per-chunk", 10], [[0, 10], [10, 20], [20, 25]]),
        (["--chunk-bytes", 125, "--max-samples", 20], [[0, 12], [12, 20]]),
        (["--max-samples", 0], []),
    ],
)
def test_split(log, tmp_path, options, ranges):
    out = tmp_path / "out"
    assert runglass("split", log, "-o", out, *options).status == 0
    assert json.loads((out / "index.json").read_text())["chunk_ranges"] == ranges
    sizes = [path.stat().st_size for path in sorted(out.glob("chunk_*.jsonl"))]
    assert sizes == [10 * (stop - start) for start, stop in ranges]


def test_another_split_needs_overwrite(log, tmp_path):
    out = tmp_path / "out"
    runglass("split", log, "-o", out, "--samples-per-chunk", 2)
    assert runglass("split", log, "-o", out).status == 1
    assert runglass("split", log, "-o", out, "--overwrite").status == 0
    assert sorted(path.name for path in out.iterdir()) == ["chunk_000000.jsonl", "index.json"]


def test_the_two_sizes_exclude_each_other(log, tmp_path):
    options = ["--samples-per-chunk", 2, "--chunk-bytes", 9]
    assert runglass("split", log, "-o", tmp_path / "out", *options).status == 2


@pytest.mark.parametrize("fault", [lambda: killed_after(4), lambda: disk_full_at(5000)])
def test_a_failed_split_has_no_final_name(tmp_path, fault):
    log = write(tmp_path / "log.jsonl", telemetry(500))
    before, out = fingerprint(log), tmp_path / "out"
    outcome = runglass_child("split", log, "-o", out, "--samples-per-chunk", 100, before=fault())
    assert outcome.status != 0
    assert not out.exists()
    assert fingerprint(log) == before
