"""10,000 random actions in the window. An exception or a leaked widget ends the benchmark."""

import os

from runglass.backend.core.duck import duck_connection
from runglass.backend.core.progress import Progress
from tests.benchmarks.harness import under
from tests.support.monkey import Monkey
from tests.support.window import shown_window

ACTIONS = 10_000
WARM_UP = 2_000


def measure(scratch):
    with shown_window() as window:
        # DuckDB loads at the first sort, once. By chance that can come after the warm-up.
        with duck_connection("", Progress()):
            pass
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
