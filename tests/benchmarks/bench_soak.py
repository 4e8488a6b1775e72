"""10,000 random actions in the window. An exception or a leaked widget ends the benchmark."""

import os

from runglass.backend.core.progress import Progress
from runglass.backend.jsonl import open_jsonl
from runglass.backend.tables.cells import TableColumn
from runglass.backend.tables.ordering import RecordOrder, count_values, order_records
from tests.benchmarks.harness import under
from tests.support.monkey import Monkey
from tests.support.window import shown_window

ACTIONS = 10_000
WARM_UP = 2_000


def load_duckdb(path):
    """Its code is read in at the first sort and count, which by chance can follow the warm-up."""
    path.write_text('{"a": 1}\n{"a": "b"}\n')
    with open_jsonl(path) as file:
        records, column = file.update(), TableColumn("a")
        order_records(records, None, RecordOrder(column), Progress())
        count_values(records, None, column, Progress())


def measure(scratch):
    with shown_window() as window:
        load_duckdb(scratch / "first.jsonl")
        monkey = Monkey(window, scratch, int(os.environ.get("SEED", "0")))
        monkey.run(WARM_UP)
        before = monkey.rest()
        monkey.run(ACTIONS - WARM_UP)
        after = monkey.rest()
    name = "10,000 random actions"
    yield under(f"{name}: widgets left behind", after.widgets - before.widgets, 0, "")
    yield under(f"{name}: threads left behind", after.threads - before.threads, 0, "")
    growth = 100 * (after.megabytes / before.megabytes - 1)
    yield under(f"{name}: memory gained after the first 2,000", growth, 5, "%")
