"""Only "not found" is an absent chunk, and a dead server holds up nothing."""

import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import zarr

from runglass.backend.core import limits
from runglass.backend.core.errors import CancelledError, DamagedError
from runglass.backend.core.progress import Progress
from runglass.backend.core.waiting import cancelled_by
from runglass.backend.files import FetchError, locate
from runglass.backend.formats.zarr.array import open_array
from tests.support.cli import runglass
from tests.support.servers import Reply

LARGE = random.Random(1).randbytes(300_000)
FILES = {"d/large": LARGE, "d/small": b"abc"}
VALUES = np.arange(1, 9, dtype="i4")
CAUSES = {403: "403 Forbidden", 500: "500 Internal", "short": "cut off", "drop": "cut off"}


@pytest.fixture
def array_in(folder):
    zarr.create_array(folder / "a.zarr", data=VALUES, chunks=(4,))


@pytest.mark.parametrize("kind", ["http", "s3", "hf"])
def test_a_fault_is_named_and_is_neither_zeros_nor_kept(kind, array_in, serve, tree_at):
    server = serve(kind)
    array = open_array(tree_at(server.url("a.zarr")))
    for fault, cause in CAUSES.items():
        server.fail("c/1", fault)
        with pytest.raises(FetchError, match=cause) as raised:
            array.read()
        assert raised.value.where == server.url("a.zarr/c/1")
        server.heal()
    assert array.read().tolist() == VALUES.tolist()


def test_not_found_is_the_fill_value(array_in, serve, tree_at):
    server = serve("bare")
    server.fail("c/1", 404)
    assert open_array(tree_at(server.url("a.zarr"))).read().tolist() == [1, 2, 3, 4, 0, 0, 0, 0]


def test_a_failed_extract_writes_nothing_and_verify_fails(array_in, serve, tmp_path):
    server = serve("http")
    server.fail("c/1", 503)
    url, output = server.url("a.zarr"), tmp_path / "out.npy"
    for outcome in (runglass("extract", url, "-o", output), runglass("verify", url)):
        assert outcome.status == 1 and f"{url}/c/1: the server answered 503" in outcome.err
    assert not output.exists()


@pytest.mark.parametrize("kind", ["http", "s3"])
def test_only_what_is_transient_is_tried_again(kind, serve, tree_at):
    server = serve(kind, FILES)
    tree = tree_at(server.url("d"))
    for fault in (503, "short", 429):
        server.fail("large", fault, times=1)
    assert tree.read("large") == LARGE
    server.fail("small", 403)
    with pytest.raises(FetchError):
        tree.read("small")
    assert sum("small" in request.target for request in server.requests) == 1


def test_another_range_than_was_asked_for_is_refused(serve, tree_at):
    server = serve("http", FILES)
    tree = tree_at(server.url("d"))
    server.fail("large", Reply(206, LARGE[:70_000], {"Content-Range": "bytes 0-69999/300000"}))
    with pytest.raises(FetchError, match="another range"):
        tree.read_range("large", 100_000, 70_000)


@pytest.mark.parametrize("kind", ["http", "s3", "ssh", "hf"])
def test_a_file_that_changes_between_ranges_is_an_error(kind, serve, folder, tree_at):
    server = serve(kind, FILES)
    tree = tree_at(server.url("d/large"))
    stream = tree.open("large")
    (folder / "d/large").write_bytes(LARGE[::-1])
    server.sync()
    for read in (lambda: tree.read_range("large", 0, 200_000), stream.read):
        with pytest.raises(DamagedError, match="large: has changed while it was being read"):
            read()
    assert tree_at(server.url("d/large")).read("large") == LARGE[::-1]


@pytest.mark.parametrize("kind", ["http", "s3", "ssh"])
def test_a_silent_server_times_out_once_and_opening_again_recovers(
    kind, serve, tree_at, monkeypatch
):
    server = serve(kind, FILES)
    patience = limits.SERVER_SECONDS
    monkeypatch.setattr(limits, "SERVER_SECONDS", 1)
    server.fail("", "hang")
    with pytest.raises(FetchError, match="did not answer within 1 second"):
        locate(server.url("d/small"))
    server.heal()
    monkeypatch.setattr(limits, "SERVER_SECONDS", patience)
    assert tree_at(server.url("d")).read("small") == b"abc"


@pytest.mark.parametrize("kind", ["http", "s3"])
def test_a_server_that_has_gone_is_named(kind, serve, tree_at):
    server = serve(kind, FILES)
    tree = tree_at(server.url("d"))
    server.close()
    with pytest.raises(FetchError, match="d/small: the server cannot be reached"):
        tree.read("small")


def test_a_lost_ssh_connection_is_made_again(serve, tree_at):
    server = serve("ssh", FILES)
    tree = tree_at(server.url("d"))
    server.fail("", "drop")
    assert tree.read("large") == LARGE


def test_a_missing_bucket_or_repository_is_not_an_empty_one(serve):
    serve("s3")
    with pytest.raises(FetchError, match="no such bucket"):
        locate("s3://other/a")
    serve("hf")
    with pytest.raises(FetchError, match="no such revision"):
        locate("hf://org/model@other")


@pytest.mark.parametrize("kind", ["http", "s3", "ssh"])
@pytest.mark.parametrize("ending", ["cancel", "close"])
def test_a_wait_for_a_dead_server_can_be_ended(kind, ending, serve, tree_at, monkeypatch):
    monkeypatch.setattr(limits, "SERVER_SECONDS", 200)
    server, progress = serve(kind, FILES), Progress()
    tree, other = tree_at(server.url("d")), tree_at(serve("http").url("d"))
    server.fail("", "hang")

    def read():
        with cancelled_by(progress):
            tree.read("large")

    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(read)
        assert server.hanging.wait(20)
        assert other.read("small") == b"abc"
        progress.cancel() if ending == "cancel" else tree.close()
        error = reading.exception(20)
    assert isinstance(error, CancelledError if ending == "cancel" else FetchError)


@pytest.mark.parametrize("kind", ["http", "s3"])
def test_a_dead_server_does_not_hold_up_the_end_of_the_process(kind, serve):
    server = serve(kind, FILES)
    server.fail("large", "hang")
    code = (
        "import sys; from runglass.backend.core import limits; limits.SERVER_SECONDS = 200\n"
        "from runglass.backend.files import locate\n"
        "locate(sys.argv[1]).tree.prefetch(['large']); sys.stdin.read()"
    )
    command = [sys.executable, "-c", code, server.url("d")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        assert server.hanging.wait(60)
        assert (child.communicate(timeout=30)[1], child.returncode) == (b"", 0)


def test_ssh_reads_a_listed_name_as_it_is_now_and_opens_no_pipe(serve, folder, tree_at):
    os.mkfifo(folder / "pipe")
    tree = tree_at(serve("ssh", dict.fromkeys(("same", "rewritten", "gone"), b"old")).url())
    (folder / "rewritten").write_bytes(b"longer")
    (folder / "gone").unlink()
    assert tree.read("same") == b"old" and tree.read("rewritten") == b"longer"
    assert tree.read("gone") is None and tree.read("pipe") is None
