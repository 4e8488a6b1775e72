from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from runglass.backend.core import priority
from runglass.backend.core.priority import (
    give_way,
    note_window_turn,
    window_first,
)
from runglass.backend.core.progress import Progress


@pytest.fixture
def worker(monkeypatch):
    for gate in ("_lateness", "_drawing"):
        monkeypatch.setattr(priority, gate, priority._Gate())
    monkeypatch.setattr(priority, "_LONGEST_WAIT_SECONDS", 20)
    with ThreadPoolExecutor(1) as pool:
        yield pool


def is_held_up(future):
    return not wait([future], 0.05).done


def test_a_worker_that_gives_way_waits_until_the_outermost_drawing_ends(worker):
    with window_first():
        with window_first():
            worker.submit(Progress().check).result(10)
            waiting = worker.submit(give_way)
            give_way()  # the drawing thread itself goes on
        assert is_held_up(waiting)
    waiting.result(10)


def test_a_worker_waits_for_a_turn_of_the_window_only_once_that_is_late(worker, monkeypatch):
    def turn(next_in):
        monkeypatch.setattr(priority, "_LATE_SECONDS", next_in)
        note_window_turn()

    turn(next_in=0)
    check = worker.submit(Progress().check)
    assert is_held_up(check)
    turn(next_in=60)
    check.result(10)
    worker.submit(Progress().check).result(10)


def test_a_window_that_waits_for_a_worker_gets_its_answer(worker, monkeypatch):
    monkeypatch.setattr(priority, "_LONGEST_WAIT_SECONDS", 0.05)
    with window_first():  # if each call waited, they would take 50 s
        assert not wait([worker.submit(lambda: [give_way() for _ in range(1000)])], 10).not_done
