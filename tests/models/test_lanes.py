import os
import sys
import threading
import weakref

import pytest
import shiboken6
from PySide6.QtCore import QEventLoop, QObject, QTimer

from runglass.backend.core import priority
from runglass.backend.core.errors import DamagedError, RequestError, reading
from runglass.backend.core.progress import Progress
from runglass.models.follower import Follower
from runglass.models.jobs import Jobs, JobState
from runglass.models.reader import Reader, in_a_later_turn, is_reading
from runglass.models.thread_pool import Task, thread_pool
from tests.support.window import settle, wait_until


class Owner(QObject):
    def __init__(self):
        super().__init__()
        self.problems = []

    def report_problem(self, error):
        self.problems.append(str(error))


@pytest.fixture
def owner(qtbot):
    yield Owner()
    thread_pool().shut_down()


def until_cancelled(progress):
    while not threading.Event().wait(0.001):
        progress.check()


def failing(error):
    def work(progress):
        raise error

    return work


def test_the_latest_request_wins_and_runs_off_the_gui_thread(owner):
    reader, ran, shown = Reader(owner), [], []
    reader.request(until_cancelled, shown.append)
    for number in range(5):
        reader.request(lambda _, n=number: ran.append(n) or threading.get_ident(), shown.append)
    settle()
    assert ran == [4]
    assert len(shown) == 1 and shown[0] != threading.get_ident()


def test_reads_do_not_wait_behind_jobs(owner):
    jobs, shown = Jobs(owner), []
    started = [jobs.start(owner, "long", until_cancelled) for _ in range(10)]
    Reader(owner).request(lambda _: "read", shown.append)
    wait_until(lambda: shown)
    assert all(job.running for job in started)
    for job in started:
        job.cancel()
    settle()
    assert {job.state for job in started} == {JobState.CANCELLED}


def test_a_stream_arrives_whole_and_in_order(owner):
    seen = []
    Reader(owner).stream(lambda _: iter(range(50)), seen.append, lambda: seen.append("end"))
    settle()
    assert seen == [*range(50), "end"]


def test_a_deleted_reader_hears_nothing(owner):
    release, shown = threading.Event(), []
    reader = Reader(owner)
    reader.request(lambda _: release.wait(), shown.append)
    reader.destroyed.connect(release.set)
    reader.deleteLater()
    settle()
    assert release.is_set() and not shown


def test_damage_is_listed_but_a_bad_request_is_only_answered(owner):
    failures = []
    for error in (DamagedError("a", "torn"), RequestError("b", "no such head")):
        Reader(owner).request(failing(error), pytest.fail, failures.append)
    settle()
    assert (len(failures), owner.problems) == (2, ["a: torn"])


def test_a_bug_in_a_job_fails_the_job_and_reaches_the_hook(owner, qtbot):
    with qtbot.captureExceptions() as raised:
        job = Jobs(owner).start(owner, "buggy", failing(KeyError("k")))
        settle()
    assert (job.state, raised[0][0]) == (JobState.FAILED, KeyError)


def test_polling_notices_a_change_that_sends_no_event(owner, qtbot):
    state = ["old"]
    follower = Follower(owner, lambda: state[0], [], seen="old")
    follower.set_following(True)
    with qtbot.assertNotEmitted(follower.changed):
        settle()
    with qtbot.waitSignal(follower.changed):
        state[0] = "new"
    follower.set_following(False)


def test_a_new_read_does_not_wait_for_a_cancelled_one_that_is_stuck(owner):
    reader, began, release, shown = Reader(owner), threading.Event(), threading.Event(), []
    reader.request(lambda _: began.set() or release.wait(60), shown.append)
    began.wait()
    reader.request(lambda _: "new", shown.append)
    wait_until(lambda: shown)
    assert not reader.busy and len(reader.unfinished) == 1
    release.set()
    settle()
    assert shown == ["new"] and not reader.unfinished


def test_a_part_that_is_put_off_counts_as_reading_and_goes_with_its_owner(owner):
    built, gone = [], QObject(owner)
    in_a_later_turn(owner, lambda: built.append("kept"))
    in_a_later_turn(gone, lambda: built.append("dropped"))
    shiboken6.delete(gone)
    assert is_reading(owner) and not built
    settle()
    assert built == ["kept"]
    assert not owner.findChildren(Reader)


def test_workers_wait_for_a_busy_gui_thread_but_not_for_one_that_ends_them(owner, monkeypatch):
    monkeypatch.setattr(priority, "_LONGEST_WAIT_SECONDS", 20)
    monkeypatch.setattr(priority, "_LATE_SECONDS", 0)
    passed = threading.Event()
    monkeypatch.setattr(Progress, "check", lambda _: priority.wait_for_window() or passed.set())
    Reader(owner).request(lambda _: None, lambda _: None)
    assert not passed.wait(0.05)
    assert thread_pool().stop_work() and passed.is_set()


def test_workers_do_not_wait_for_a_gui_thread_whose_timers_are_slowed(owner, monkeypatch):
    monkeypatch.setattr(priority, "_LONGEST_WAIT_SECONDS", 20)
    monkeypatch.setattr(priority, "_LATE_SECONDS", 0)
    pulse, shown = thread_pool()._pulse, []
    usual = pulse.interval()
    pulse.setInterval(60)
    Reader(owner).request(lambda _: "read", shown.append)
    try:
        loop = QEventLoop()
        for _ in range(100):
            if not shown:
                QTimer.singleShot(100, loop, loop.quit)
                loop.exec()
    finally:
        pulse.setInterval(usual)
    assert shown == ["read"]


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, niceness is that of a process")
def test_workers_run_at_a_lower_priority(owner):
    found = []
    Reader(owner).request(lambda _: os.nice(0), found.append)
    settle()
    assert found == [min(os.nice(0) + 5, 19)]


def test_cancelled_work_lets_go_of_its_data_without_a_garbage_collection(owner):
    reader, began, references = Reader(owner), threading.Event(), []

    def work(progress):
        data = threading.Event()  # anything that can be referred to weakly
        references.append(weakref.ref(data))
        began.set()
        until_cancelled(progress)

    reader.request(work, lambda _: None)
    assert began.wait(10)
    reader.cancel()
    assert reader.unfinished[0].ended.wait(10)
    assert references[0]() is None


def test_an_error_that_is_kept_does_not_keep_the_data_of_its_work(owner):
    references, errors = [], []

    def work(progress):
        data = threading.Event()
        references.append(weakref.ref(data))
        with reading("a.zarr"):
            raise OSError("gone")

    thread_pool().start(Task(work, lambda _, error: errors.append(error)))
    settle()
    assert [str(error) for error in errors] == ["a.zarr: cannot be read (gone)"]
    assert references[0]() is None


def test_work_that_tries_to_end_the_program_fails_like_any_other(owner, monkeypatch):
    logged = []
    monkeypatch.setattr(sys, "excepthook", lambda kind, *_: logged.append(kind))
    Reader(owner).request(failing(SystemExit("no licence")), print)
    settle(timeout=10)
    assert (owner.problems, logged) == (["unexpected SystemExit: no licence"], [SystemExit])
