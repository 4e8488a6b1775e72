"""`python -m tests.benchmarks [NAME ...]` runs the benchmarks and prints one table."""

import importlib
import multiprocessing
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path


def main(names):
    found = sorted(p.stem.removeprefix("bench_") for p in Path(__file__).parent.glob("bench_*.py"))
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # users' start-up has cached bytecode
    print("| Measure | Runglass | Baseline | Result | Target | Met |\n" + "|---" * 6 + "|")
    missed = 0
    for name in names or found:
        # A process for each, so that none inherits another's memory or imports.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            results = pool.submit(importlib.import_module(__spec__.name).run, name).result()
        for *cells, met in results:
            print(f"| {' | '.join(cells)} | {'yes' if met else 'no'} |", flush=True)
            missed += not met
    return 1 if missed else 0


def run(name):
    with tempfile.TemporaryDirectory(prefix="runglass-bench-") as scratch:
        os.environ["RUNGLASS_HOME"] = str(Path(scratch, "home"))
        return list(
            importlib.import_module(f"tests.benchmarks.bench_{name}").measure(Path(scratch))
        )


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
