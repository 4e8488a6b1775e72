"""`python -m tests.benchmarks [NAME ...]` runs the benchmarks and prints one table."""

import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tests.benchmarks.harness import run_one


def main(names):
    found = sorted(p.stem.removeprefix("bench_") for p in Path(__file__).parent.glob("bench_*.py"))
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # users' start-up has cached bytecode
    print("| Measure | Runglass | Baseline | Result | Target | Met |\n" + "|---" * 6 + "|")
    missed = 0
    for name in names or found:
        # A process for each, so that none inherits another's memory or imports.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            results = pool.submit(run_one, name).result()
        for *cells, met in results:
            print(f"| {' | '.join(cells)} | {'yes' if met else 'no'} |", flush=True)
            missed += not met
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
