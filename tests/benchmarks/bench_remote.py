"""Sources at servers on loopback that add 50 ms to each request, and on a slow mount."""

import multiprocessing
import threading
import time
from collections import Counter
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest
from PySide6.QtCore import QEventLoop, Qt, QTimer
from PySide6.QtTest import QTest
from safetensors.numpy import save_file

from runglass.backend.analysis.scores import head_scores
from runglass.backend.core.disk_cache import clear_cache
from runglass.backend.core.progress import Progress
from runglass.backend.formats.registry import open_source
from runglass.backend.runs.thumbnails import read_thumbnails
from runglass.models import follower
from tests.benchmarks.bench_runs import make_large_run
from tests.benchmarks.harness import Result, faster, seconds, under
from tests.support.data import unpack
from tests.support.servers import Lockstep, SlowMount, WebServer, keep_to_loopback, serving, settle
from tests.support.window import choose, loaded, shown_window

LATENCY, MOUNT_LATENCY = 0.05, 0.02
STEPS, LAYERS, HEADS, SIZE = 8, 32, 32, 512
SHARDS = 8
TITLES = {
    "http": "HTTP",
    "bare": "HTTP without index pages",
    "s3": "S3",
    "hf": "the hub",
    "ssh": "SSH",
}


def measure(scratch):
    with pytest.MonkeyPatch.context() as patch:
        keep_to_loopback(patch, scratch)
        patch.setattr(follower, "POLL_MS", 3_600_000)  # following is no part of a visit
        run, trace, model = make_sources(scratch)
        with shown_window() as window:
            for kind in TITLES:
                yield first_heatmap(window, kind, run)
            yield from (all_heads(run, work) for work in (thumbnails, scores))
            yield next_head(window, run)
            yield from (verdict(window, kind, trace) for kind in ("http", "s3"))
            yield tensor_table(window, model)
            yield from second_visits(window, (run, trace, model))
            yield on_a_mount(window, run)


def make_sources(scratch):
    """Each lies alone in a folder, which a server can show."""
    run = make_large_run(scratch / "runs", STEPS, LAYERS, HEADS, SIZE)
    (trace,) = unpack("eight_schools_centered.zarr.zip", scratch).iterdir()
    (model := scratch / "models" / "model").mkdir(parents=True)
    for shard in range(1, SHARDS + 1):
        tensors = {f"layers.{shard}.part_{n}": np.ones((512, 256), "f4") for n in range(40)}
        save_file(tensors, model / f"model-{shard:05}-of-{SHARDS:05}.safetensors")
    for source in (run, trace, model):
        settle(source.parent)
    return run, trace, model


@contextmanager
def served(kind, source):
    """A server with the source, and its URL. Nothing is in the cache."""
    clear_cache()
    with pytest.MonkeyPatch.context() as patch, serving(kind, source.parent, patch) as server:
        yield server, server.url(source.name)


@contextmanager
def opened(window, location, is_shown):
    """Yields once the page shows something. It looks seldom, so that `Lockstep` sees it idle."""
    loop, poll = QEventLoop(), QTimer(interval=15)
    poll.timeout.connect(lambda: window.page and is_shown(window.page) and loop.exit(0))
    deadline = QTimer(singleShot=True, interval=200_000, timeout=lambda: loop.exit(1))
    poll.start()
    deadline.start()
    window.open(location)
    assert loop.exec() == 0, "timed out"
    poll.stop()
    deadline.stop()
    yield window.page
    assert not list(window.page.source.problems)
    choose(window, "close")


def has_heatmap(page):
    return page.main_figure() and page.main_figure().picture


def has_verdict(page):
    summary = page.model.summariser.latest
    return summary and summary.done == 1 and not page.is_loading


def is_loaded(page):
    return not page.is_loading


def round_trips(window, kind, source, is_shown):
    """All of them, and how many of those were an SSH login."""
    with served(kind, source) as (server, url):
        server.gate = lockstep = Lockstep()
        with opened(window, url, is_shown):
            server.gate = None
            return lockstep.trips, server.login_trips if kind == "ssh" else 0


def first_heatmap(window, kind, run):
    trips, login = round_trips(window, kind, run, has_heatmap)
    title = TITLES[kind] + (f", after the login's {login}" if login else "")
    return under(f"A run's first heatmap from {title}", trips - login, 8, "round trips")


def verdict(window, kind, trace):
    trips, _ = round_trips(window, kind, trace, has_verdict)
    return under(f"The sample trace's verdict from {TITLES[kind]}", trips, 25, "round trips")


def thumbnails(attention):
    heads = list(attention.all_heads())
    assert all(v is not None for _, v in read_thumbnails(attention, STEPS - 1, heads, Progress()))


def scores(attention):
    assert np.isfinite(head_scores(attention, STEPS - 1, None, Progress())["entropy"]).all()


def serve_apart(folder, pipe):
    """In a process of its own, as a real server is."""
    server = WebServer(folder)
    server.latency = LATENCY
    pipe.send(server.origin)
    pipe.recv()


def all_heads(run, work):
    """The baseline is only the waiting of one request after another."""
    times, (ours, theirs) = [], multiprocessing.Pipe()
    context = multiprocessing.get_context("spawn")
    server = context.Process(target=serve_apart, args=(run.parent, theirs), daemon=True)
    server.start()
    theirs.close()
    url = f"{ours.recv()}/{run.name}"
    for _ in range(3):
        clear_cache()
        with open_source(url) as source:
            began = time.perf_counter()
            work(source.require_attention())
            times.append(time.perf_counter() - began)
    ours.send("stop")
    server.join()
    measured = f"{work.__name__.title()} of 1,024 heads from HTTP"
    return faster(measured, min(times), LAYERS * HEADS * LATENCY, 20)


def next_head(window, run):
    """The server is silent during each move. The thumbnails have brought no other step's heads."""
    waits = 0
    with served("http", run) as (server, url), opened(window, url, has_heatmap) as page:
        server.latency, heatmap = LATENCY, page.main_figure()
        keys = (Qt.Key.Key_Right, Qt.Key.Key_Down)
        moves = [partial(QTest.keyClick, heatmap, key) for key in keys]
        moves += [partial(page.model.select_step, STEPS - back) for back in (2, 3)]
        for move in moves:
            loaded(window)
            time.sleep(1)
            server.gate = threading.Event()
            waits += not shows_soon(heatmap, move)
            server.gate.set()
    return under("Moves to the next head or step that waited, of 4", waits, 0, "moves")


def shows_soon(heatmap, move):
    loop = QEventLoop()
    heatmap.loaded.connect(loop.quit)
    deadline = QTimer(singleShot=True, interval=3000, timeout=lambda: loop.exit(1))
    deadline.start()
    move()
    return loop.exec() == 0


def tensor_table(window, model):
    headers = 0
    for path in model.iterdir():
        with path.open("rb") as file:
            headers += 8 + int.from_bytes(file.read(8), "little")
    with served("hf", model) as (server, url), opened(window, url, is_loaded) as page:
        assert len(page.source.tensors) == 40 * SHARDS
        beyond = (server.data_sent - headers) / SHARDS / 1e6
    return under("A model's tensor table, beyond each file's header", beyond, 1, "MB")


def second_visits(window, sources):
    most, data = 0, 0
    for source, is_shown in zip(sources, (is_loaded, has_verdict, is_loaded), strict=True):
        with served("http", source) as (server, url):
            for latency in (0, LATENCY):
                server.latency = latency
                server.requests.clear()
                with opened(window, url, is_shown):
                    loaded(window)
                    time.sleep(1)  # for what is fetched ahead
            counts = Counter(request.path for request in server.requests)
            most, data = max(most, *counts.values()), data + server.data_sent
    yield under("A second visit to those three: most for one file", most, 1, "requests")
    yield under("A second visit to those three: data", data, 0, "bytes")


def on_a_mount(window, run):
    def first_picture(latency):
        with pytest.MonkeyPatch.context() as patch:
            mount, began = SlowMount(run.parent, patch, latency), time.perf_counter()
            with opened(window, run, has_heatmap):
                mount.latency = 0
                return time.perf_counter() - began

    tries = [[first_picture(latency) for latency in (MOUNT_LATENCY, 0)] for _ in range(3)]
    slow, quick = np.min(tries, axis=0)
    measured, more = "A run's first picture on a mount with 20 ms a call", slow - quick
    return Result(
        measured, seconds(slow), seconds(quick), f"{more:.2f} s more", "1 s", bool(more <= 1)
    )
