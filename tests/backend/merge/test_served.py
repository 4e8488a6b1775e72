"""Merges whose source lies at a server."""

import base64
import os
import shutil
import threading
from contextlib import ExitStack

import numpy as np
import pytest

from runglass.backend.core.errors import (
    CancelledError,
    DamagedError,
    RequestError,
    UnsupportedError,
)
from runglass.backend.core.progress import Progress
from runglass.backend.files import FetchError, urls
from runglass.backend.files.remote import line
from runglass.backend.merge.job import merge
from runglass.backend.merge.launch import local_pool, open_executor
from runglass.backend.merge.request import MergeRequest
from tests.backend.merge.making import (
    RECORD,
    WORK,
    Inline,
    assert_concatenated,
    conflicts,
    contents,
    groups_in,
    merged,
    notices,
    planned,
    replace_array,
    write_group,
)
from tests.support.cli import runglass
from tests.support.servers import Reply, serving, settle


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Three groups with plain chunks, shards, an absent chunk and offsets, and files to copy."""
    store = tmp_path_factory.mktemp("original")
    options = {"x": {"chunks": (2,)}, "y": {"chunks": (2,), "shards": (4,)}}
    for n in range(3):
        values = np.array([0, 0, 1 + n, 5])
        write_group(store / f"a/g{n}.zarr", {}, options, x=values, y=values + 1, x_offsets=[0, 4])
    (store / "code/empty").mkdir(parents=True)
    (store / "code/load.py").write_text("pass")
    (store / "README").write_text("read me")
    return store


@pytest.fixture
def source(original, tmp_path):
    return shutil.copytree(original, tmp_path / "served/store")


@pytest.fixture
def serve(source, monkeypatch):
    monkeypatch.setattr(line, "RETRY_PAUSES", (0.001,))
    monkeypatch.setattr(urls, "_secrets", {})
    settle(source.parent)
    with ExitStack() as stack:
        yield lambda kind: stack.enter_context(serving(kind, source.parent, monkeypatch))


@pytest.mark.parametrize("kind", ["http", "s3", "ssh"])
def test_the_result_is_that_from_disk_and_follows_the_source(kind, serve, source, destination):
    server = serve(kind)
    # Only a real worker keeps its login between tasks.
    request = MergeRequest(server.url("store"), destination, workers=1)
    with local_pool(request) if kind == "ssh" else Inline() as executor:
        plan = merge(request, executor, Progress())
        on_disk = merged(source, destination.with_name("from disk"))
        assert contents(destination) == contents(on_disk.request.destination)
        assert_concatenated(source, destination)
        assert plan.before == on_disk.before and len(plan.survey.absences.arrays) == 3
        assert (destination / "code/empty").is_dir() == (kind != "s3")
        replace_array(source / "a/g1.zarr/x", lambda values: values * 2, chunks=(2,))
        server.sync()
        assert [o.path for o in merge(request, executor, Progress()).to_do] == ["a/group_000.zarr"]
        assert_concatenated(source, destination)


def test_workers_get_a_links_secrets_and_nothing_else_does(serve, source, destination):
    shutil.make_archive(source, "zip", source)
    server, login = serve("bare"), "Basic " + base64.b64encode(b"me:hunter2").decode()
    server.allows = lambda request: (
        request.headers.get("authorization") == login and request.query == {"sig": "hunter3"}
    )
    plain = server.url("store.zip")
    link = plain.replace("://", "://me:hunter2@") + "?sig=hunter3"
    outcome = runglass("--verbose", "merge", "--src", link, "--dst", destination, "--workers", 1)
    assert_concatenated(source, destination)
    record, request = (destination / RECORD).read_text(), MergeRequest(link, destination)
    assert f'"{plain}"' in record
    assert "hunter" not in f"{outcome}{record}{contents(destination)}{request.as_command()}"
    with pytest.raises(RequestError, match="is not sent to a cluster"):
        open_executor(MergeRequest(link, destination, scheduler="tcp://127.0.0.1:0"), Progress())


def test_a_fault_is_named_and_the_merge_resumes(serve, source, destination):
    server = serve("http")
    reply, chunk = server.reply, "store/a/g2.zarr/x/c/1"
    server.reply = lambda r: Reply(503) if (r.method, r.path[1:]) == ("GET", chunk) else reply(r)
    with pytest.raises(FetchError, match=f"{server.url(chunk)}: .*503"):
        merged(server.url("store"), destination, group_bytes=1)
    assert groups_in(destination) == ["a/group_000.zarr", "a/group_001.zarr"]
    server.reply = reply
    assert merged(server.url("store"), destination, group_bytes=1).groups_kept == 2
    assert_concatenated(source, destination)


@pytest.mark.parametrize(("kind", "chunk"), [("http", "x/c/1"), ("", "x/c/1"), ("", "y/c/0")])
def test_a_file_that_goes_during_the_merge_is_no_fill_value(
    kind, chunk, serve, source, destination
):
    request = MergeRequest(serve(kind).url("store") if kind else source, destination)
    with pytest.raises(DamagedError, match=f"{chunk}: was listed, but is not found now"):
        merge(request, Inline(), Progress(), lambda plan: (source / "a/g1.zarr" / chunk).unlink())
    assert not groups_in(destination)


def test_a_listed_chunk_that_is_not_found_is_no_fill_value(serve, source, destination):
    server, chunk = serve("s3"), "x/c/1"
    server.fail(f"g1.zarr/{chunk}", 404)
    with pytest.raises(DamagedError, match=f"g1.zarr/{chunk}: was listed, but is not found"):
        merged(server.url("store"), destination)
    server.heal()
    merged(server.url("store"), destination)
    assert_concatenated(source, destination)


def test_cancel_ends_a_workers_wait_for_the_server(serve, destination):
    server, progress = serve("http"), Progress()
    server.fail("g1.zarr/x/c/1", "hang")
    threading.Thread(target=lambda: server.hanging.wait() and progress.cancel()).start()
    request = MergeRequest(server.url("store"), destination, workers=1)
    with pytest.raises(CancelledError), local_pool(request) as pool:
        merge(request, pool, progress)


@pytest.mark.parametrize("folder", ["store", "store/a", "store/a/g1.zarr/x/c", "store/code"])
def test_a_folder_that_cannot_be_listed_is_refused(folder, serve, source, destination):
    (source / "config.json").touch()  # a usual name, by which the folder itself is found
    server = serve("http")
    server.fail(f"/{folder}/$", 403)
    with pytest.raises((UnsupportedError, RequestError), match=f"{folder}: cannot be listed"):
        merged(server.url("store"), destination)
    assert not destination.exists()


def test_what_index_pages_hide_is_mentioned_and_may_stop_the_merge(serve, source, destination):
    (source / WORK).mkdir()
    plan = planned(serve("http").url("store"), destination)
    assert "names that begin with a dot" in notices(plan)
    assert "a merge that has not finished" in str(plan.findings.conflicts)


def test_a_pipe_is_no_absent_chunk(serve, source, destination):
    os.mkfifo(source / "a/g0.zarr/x/c/0")
    assert "x/c/0: is a broken link, or is no" in conflicts(serve("ssh").url("store"), destination)
