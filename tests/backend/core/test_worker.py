import functools
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from runglass.backend.core.errors import CancelledError, DamagedError
from runglass.backend.core.progress import Progress
from runglass.backend.core.worker import WorkerDiedError, WorkerProcess

_calls = []

ORPHANING = """
import os, sys
sys.path.insert(0, sys.argv[1])  # a worker is given this path, but not the current folder
from runglass.backend.core.progress import Progress
from runglass.backend.core.worker import WorkerProcess
from tests.backend.core.test_worker import hang

worker = WorkerProcess(fork=sys.argv[2] == "forked")
print(worker.pid, flush=True)
worker.call(hang, Progress(), lambda note: os._exit(9))
"""
FORKING = """
import sys
sys.path.insert(0, sys.argv[1])
from runglass.backend.core.progress import Progress
from runglass.backend.core.waiting import cancelled_by, idle_progress
from runglass.backend.core.worker import WorkerProcess
from tests.backend.core.test_worker import _calls, count_calls

def is_parents_progress(link):
    return idle_progress() is bar

print("begun")  # it waits in a buffer, which no copy may write out
_calls.append(1)
with cancelled_by(bar := Progress()):
    workers = [WorkerProcess(fork=True), WorkerProcess(fork=True)]
assert not workers[0].call(is_parents_progress, Progress())
counts = [worker.call(count_calls, Progress()) for worker in workers]
workers.append(WorkerProcess(fork=True))
counts.append(workers[-1].call(count_calls, Progress()))
print(counts, [worker.close() for worker in workers])
"""
INTERRUPTED_FORK = """
import os, signal
from runglass.backend.core.worker import WorkerProcess

os.register_at_fork(after_in_parent=lambda: signal.raise_signal(signal.SIGINT))
try:
    WorkerProcess(fork=True)
except KeyboardInterrupt:
    print("interrupted")
"""
only_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")


def count_calls(link):
    print("noise, which must not reach the pipe")
    _calls.append(1)
    link.progress.begin("Counting", 3, "things")
    link.tell("halfway")
    link.progress.advance(2)
    return len(_calls)


def until_cancelled(link):
    link.tell("began")
    while True:
        link.progress.check()
        time.sleep(0.001)


def hang(link):
    link.tell("began")
    time.sleep(600)


def fail(error, link):
    raise error


def test_a_worker_reports_keeps_its_state_and_survives_errors_and_cancels():
    progress, notes = Progress(), []
    with WorkerProcess() as worker:
        assert worker.call(count_calls, progress, notes.append) == 1
        assert (progress.stage, progress.done, progress.total) == ("Counting", 2, 3)
        with pytest.raises(DamagedError, match="a: torn"):
            worker.call(functools.partial(fail, DamagedError("a", "torn")), progress)
        with pytest.raises(CancelledError):
            worker.call(until_cancelled, progress, lambda _: progress.cancel())
        assert worker.call(count_calls, Progress(), notes.append) == 2
    assert notes == ["halfway"] * 2 and not psutil.pid_exists(worker.pid)


def test_work_that_ignores_a_cancel_is_killed():
    progress = Progress()
    with WorkerProcess() as worker:
        with pytest.raises(CancelledError):
            worker.call(hang, progress, lambda _: progress.cancel())
        assert not worker.is_alive


def test_a_crash_and_a_missing_python_are_errors(tmp_path):
    with WorkerProcess() as worker, pytest.raises(WorkerDiedError, match="died"):
        worker.call(hang, Progress(), lambda _: os.kill(worker.pid, 9))
    with pytest.raises(WorkerDiedError, match="cannot be started"):
        WorkerProcess(python=str(tmp_path / "python"))


@only_linux
def test_an_interrupt_during_a_fork_is_not_lost():
    command = [sys.executable, "-c", INTERRUPTED_FORK]
    done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60)
    assert (done.stdout, done.stderr) == ("interrupted\n", "")


@only_linux
def test_workers_are_forked_only_while_there_is_one_thread_and_share_no_pipes():
    command = [sys.executable, "-W", "error", "-c", FORKING, Path(__file__).parents[3]]
    done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60)
    # A copy has the parent's call. A worker whose pipe another held would have to be killed.
    assert (done.stdout, done.stderr) == ("begun\n[2, 2, 1] [0, 0, 0]\n", "")


@pytest.mark.parametrize("start", ["anew", "forked"])
def test_a_busy_worker_dies_with_its_parent(start):
    command = [sys.executable, "-c", ORPHANING, Path(__file__).parents[3], start]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as parent:
        worker = psutil.Process(int(parent.stdout.readline()))
    assert parent.returncode == 9
    deadline = time.monotonic() + 30
    while _is_running(worker) and time.monotonic() < deadline:
        psutil.wait_procs([worker], timeout=0.1)
    assert not _is_running(worker)


def _is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
