"""The whole `runglass merge` command against the script that it replaces."""

import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil

from tests.benchmarks.harness import faster, under

BASELINES = Path(__file__).parents[3] / "shared" / "baselines"
# The arguments of make_store.py, and the target.
STORES = {"many small groups": ("40 40 200", 3), "a few large groups": ("6 60 1200 1", 1.5)}
OURS = [sys.executable, "-m", "runglass.app", "merge"]
SCRIPT = [sys.executable, "-W", "ignore", BASELINES / "merge_store.py"]
FOCK_CHUNK_BYTES = 65536 * 4


def measure(scratch):
    if not BASELINES.is_dir():
        print("merge: skipped, since the original merge script is not there", file=sys.stderr)
        return
    source, destination = scratch / "source", scratch / "merged"
    paths = ["--src", source, "--dst", destination, "--workers", "2"]
    for name, (arguments, target) in STORES.items():
        shutil.rmtree(source, ignore_errors=True)
        make = [sys.executable, BASELINES / "make_store.py", source, *arguments.split()]
        subprocess.run(make, check=True)
        # In turns, so that a busy spell of the machine hits both.
        turns = [[seconds(c + paths, destination) for c in (OURS, SCRIPT)] for _ in range(3)]
        ours, script = map(min, zip(*turns, strict=True))
        yield faster(f"Merge {name}, verified", ours, script, target)
    # With shards of one chunk, nearly all of a worker's memory is Python and its libraries.
    idle, busy = (worker_peak([*paths, "--chunks-per-shard", n], destination) for n in ("1", "256"))
    shards = (busy - idle) / (256 * FOCK_CHUNK_BYTES)
    yield under("Merge: a worker's memory for data", shards, 2, "shards")


def seconds(command, destination):
    shutil.rmtree(destination, ignore_errors=True)
    began = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def worker_peak(arguments, destination):
    """The highest peak of resident memory among the workers. Linux only."""
    shutil.rmtree(destination)
    peak = 0
    with psutil.Popen(OURS + arguments, stdout=subprocess.DEVNULL) as merge:
        while merge.poll() is None:
            try:
                for worker in merge.children():
                    status = Path(f"/proc/{worker.pid}/status").read_text()
                    peak = max(peak, int(status.split("VmHWM:")[1].split()[0]) * 1024)
            except (psutil.Error, OSError, IndexError):  # it has just ended
                pass
            time.sleep(0.05)
    assert merge.returncode == 0
    return peak
