"""`runglass merge`, with real worker processes."""

import json
import os
import signal
import subprocess
import sys
import time
import warnings

import numpy as np
import psutil
import pytest
import zarr.codecs.numcodecs

from tests.backend.merge.making import (
    WORK,
    assert_concatenated,
    check,
    contents,
    groups_in,
    replace_array,
    write_group,
)
from tests.benchmarks.bench_merge import BASELINES
from tests.support.cli import runglass, runglass_child
from tests.support.data import fingerprint, unpack
from tests.support.faults import disk_full_at, killed_after


@pytest.fixture
def source(tmp_path):
    return unpack("sharded.zip", tmp_path) / "sharded"


def command(source, destination, *flags):
    return ["merge", "--src", source, "--dst", destination, "--workers", "2", *flags]


def test_it_needs_no_qt_and_takes_relative_paths(source, tmp_path):
    no_qt = "sys.modules.update(PySide6=None, shiboken6=None, pyqtgraph=None, zarr=None)"
    outcome = runglass_child(*command(".", "../../out"), before=no_qt, cwd=source)
    assert (outcome.status, outcome.err) == (0, "")
    assert "2 groups, every stored element verified" in outcome.out
    assert_concatenated(source, tmp_path / "out")


def test_each_column_of_the_plan_has_a_name_of_its_own(source, tmp_path):
    heading = runglass(*command(source, tmp_path / "out", "--dry-run")).out.splitlines()[0]
    names = [name.strip() for name in heading.split("  ") if name]
    assert len(set(names)) == len(names) == 7


@pytest.mark.skipif(not BASELINES.is_dir(), reason="the original script is not there")
@pytest.mark.skipif(sys.platform == "win32", reason="the original script forks")
def test_the_flags_mean_what_they_do_in_the_original_script(source, tmp_path):
    flags = ["--group-bytes", "1.7e4", "--chunks-per-shard", "1", "--datasets", "ani2x"]
    script = [sys.executable, BASELINES / "merge_store.py"]
    theirs = command(source, tmp_path / "theirs", *flags)[1:]
    subprocess.run(script + theirs, check=True, capture_output=True)
    assert runglass(*command(source, tmp_path / "ours", *flags)).status == 0
    ours, theirs = (
        {n: json.loads(data) if n.endswith(".json") else data for n, data in contents(p).items()}
        for p in (tmp_path / "ours", tmp_path / "theirs")
    )
    assert len(groups_in(tmp_path / "ours")) == 6
    assert ours == theirs


def test_a_dry_run_prints_the_plan_and_writes_nothing(source, tmp_path):
    outcome = runglass(*command(source, tmp_path / "out", "--dry-run", "--json"))
    assert outcome.status == 0 and not (tmp_path / "out").exists()
    size = sum(map(len, contents(source).values()))
    assert outcome.json["before"] == {"groups": 8, "files": 178, "bytes": size}
    assert outcome.json["datasets"]["ani2x"]["after"]["groups"] == 1
    assert outcome.json["free_bytes"] > outcome.json["needed_bytes"] > 0


def test_a_conflict_exits_1_even_in_a_dry_run(source, tmp_path):
    replace_array(source / "p1/ani2x/shard_0001.zarr/gap", lambda values: values.astype("f8"))
    outcome = runglass(*command(source, tmp_path / "out", "--dry-run"))
    assert outcome.status == 1
    assert '"float64" in shard_0001.zarr' in outcome.err


def test_a_reader_that_leaves_does_not_stop_the_merge(source, tmp_path):
    program = [sys.executable, "-m", "runglass.app", *command(source, tmp_path / "out")]
    with subprocess.Popen(program, stdout=subprocess.PIPE) as merge:
        merge.stdout.close()
    assert merge.returncode == 0
    assert_concatenated(source, tmp_path / "out")


def test_workers_print_no_warnings_about_rare_types_and_codecs(tmp_path):
    with warnings.catch_warnings(action="ignore"):
        options = {"x": {"compressors": [zarr.codecs.numcodecs.LZMA()]}}
    write_group(tmp_path / "in/a.zarr", {}, options, x=[1, 2], y=["a", "bc"], z=[b"a", b"bc"])
    outcome = runglass_child(*command(tmp_path / "in", tmp_path / "out"))
    assert (outcome.status, outcome.err) == (0, "")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_its_workers_are_forked(source, tmp_path):
    """An import that started a thread would put an end to that."""
    no_new_python = "from runglass.backend.core import worker; del worker._start"
    flags = "--src", source, "--dst", tmp_path / "merged", "--workers", "1"
    assert runglass_child("merge", *flags, before=no_new_python).status == 0


def test_a_missing_source_exits_1(tmp_path):
    outcome = runglass(*command(tmp_path / "absent", tmp_path / "out"))
    assert outcome.status == 1 and "absent: no such file" in outcome.err


@pytest.mark.parametrize("flag", ["--group-bytes=nan", "--chunks-per-shard=0", "--dst="])
def test_wrong_usage_exits_2(tmp_path, flag):
    assert runglass(*command(tmp_path / "in", tmp_path / "out", flag)).status == 2


def resumes(source, destination, *flags):
    """What has a final name is right, and the same command keeps it and finishes."""
    finished = groups_in(destination)
    assert (destination / WORK).exists()
    for name in finished:
        check(source, destination, name)
    before = [fingerprint(destination / name) for name in finished]
    assert runglass(*command(source, destination, *flags)).status == 0
    assert [fingerprint(destination / name) for name in finished] == before
    assert_concatenated(source, destination)
    return finished


def test_kill_9(source, tmp_path):
    before, flags = fingerprint(source), ["--group-bytes", "1"]
    # A busy disk could otherwise keep every group from its name until the kill.
    fault = "import os; os.fsync = lambda file: None" + killed_after(15)
    outcome = runglass_child(*command(source, tmp_path / "out", *flags), before=fault)
    assert outcome.status != 0
    assert 0 < len(resumes(source, tmp_path / "out", *flags)) < 16
    assert fingerprint(source) == before


def test_a_full_disk(source, tmp_path):
    # The shard of the second dataset's Fock matrices is the largest file by some way.
    for group in (source / "p2/electrolytes/solvated/300K").iterdir():
        replace_array(group / "fock", lambda values: np.tile(values[:, None], 4), compressors=None)
    before = fingerprint(source)
    flags = ["--workers", "1"]
    outcome = runglass_child(
        *command(source, tmp_path / "out", *flags), before=disk_full_at(50_000)
    )
    assert outcome.status == 1
    assert outcome.err.count("\n") == 1 and "fock: cannot be written" in outcome.err
    assert 0 < len(resumes(source, tmp_path / "out")) < 4
    assert fingerprint(source) == before


# Tests that were started in the background ignore SIGINT, and a child would inherit that.
AS_ON_A_TERMINAL = """import signal, sys
from runglass.app.cli import main
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.exit(main())"""


@pytest.fixture
def running(tmp_path):
    """A merge whose workers are in the middle of long tasks, and those workers."""
    for name in "ab":
        write_group(tmp_path / f"in/{name}.zarr", {}, {"x": {"chunks": (1,)}}, x=np.ones(1, "u1"))
        metadata = tmp_path / f"in/{name}.zarr/x/zarr.json"
        metadata.write_text(json.dumps(json.loads(metadata.read_text()) | {"shape": [10**7]}))
    arguments = command(tmp_path / "in", tmp_path / "out", "--chunks-per-shard", "1e7")
    program = [sys.executable, "-c", AS_ON_A_TERMINAL, *arguments]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with psutil.Popen(program, text=True, start_new_session=True, **pipes) as merge:
        while not list((tmp_path / "out").rglob("zarr.json")):
            assert merge.poll() is None
            time.sleep(0.02)
        children = merge.children()
        try:
            assert len(children) >= 2
            yield merge, children
        finally:
            for process in filter(psutil.Process.is_running, [merge, *children]):
                process.kill()


def ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_second_merge_is_refused_and_no_worker_outlives_a_killed_parent(running, tmp_path):
    merge, children = running
    second = runglass(*command(tmp_path / "in", tmp_path / "out", "--dry-run"))
    assert second.status == 1 and "in use by another merge" in second.err
    merge.kill()
    deadline = time.monotonic() + 20
    while not all(map(ended, children)):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    assert runglass(*command(tmp_path / "in", tmp_path / "out", "--dry-run")).status == 0


@pytest.mark.skipif(not hasattr(os, "killpg"), reason="needs process groups")
def test_ctrl_c_says_one_line(running, tmp_path):
    merge, _ = running
    os.killpg(merge.pid, signal.SIGINT)
    assert merge.communicate(timeout=20)[1] == "runglass: cancelled\n"
    assert merge.returncode == 1 and groups_in(tmp_path / "out") == []
