"""Questions to a table: a filter, a sort and the timeline against DuckDB, reopening, and stalls."""

import duckdb
import numpy as np

from runglass.backend.core.disk_cache import clear_cache
from runglass.backend.core.progress import Progress
from runglass.backend.jsonl import open_jsonl
from runglass.backend.tables.cells import TableColumn
from runglass.backend.tables.ordering import RecordOrder, order_records
from runglass.backend.tables.search import RecordSearch, SearchMode, SearchQuery
from runglass.backend.telemetry.reader import TelemetryReader
from runglass.backend.telemetry.roles import FieldChoice
from tests.backend.stores.making import rows_named, write_group
from tests.benchmarks.bench_jsonl import FIELDS, FIRST_STEP, write_log
from tests.benchmarks.harness import best_time, faster, under, watching_stalls, within

LINES = 5_000_000
GROUPS, GROUP_ROWS = 2000, 400


def filtered(path):
    search = RecordSearch(SearchQuery(SearchMode.FILTER, 'event == "token.emit" and entropy > 2'))
    search.catch_up(open_jsonl(path).update(), Progress())
    return search.matches


def ordered(path):
    order = RecordOrder(TableColumn("entropy"))
    return order_records(open_jsonl(path).update(), None, order, Progress()).numbers


def timeline(path):
    TelemetryReader(FieldChoice()).catch_up(open_jsonl(path).update(), Progress())


#: A record's `step` is its number, from `FIRST_STEP` on.
QUERIES = {
    filtered: "SELECT step FROM read_json(?) WHERE event = 'token.emit' AND entropy > 2",
    ordered: "SELECT step FROM read_json(?) ORDER BY entropy, step",
    timeline: f"SELECT {', '.join(FIELDS)} FROM read_json(?)",
}
TITLES = {filtered: "Filter", ordered: "Sort", timeline: "All timeline columns"}


def by_duckdb(work, path, reader="read_json(?)"):
    with duckdb.connect() as database:
        database.execute("SET enable_progress_bar = false")
        query = QUERIES[work].replace("read_json(?)", reader)
        return database.execute(query, [str(path)]).fetchnumpy()["step"]


def from_nothing(work, path):
    """The seconds that the index takes with an empty cache, and those that `work` then takes."""
    clear_cache()
    return best_time(lambda: open_jsonl(path).count(), 1), best_time(lambda: work(path), 1)


def measure(scratch):
    yield from on_lines(write_log(scratch / "log.jsonl", LINES))
    yield from on_calculations(scratch / "store")


def on_lines(path):
    baselines = {work: best_time(lambda work=work: by_duckdb(work, path), 2) for work in QUERIES}
    for work, title in TITLES.items():
        index, first = np.min([from_nothing(work, path) for _ in range(2)], axis=0)
        yield within(f"{title}, 5 M indexed lines, against DuckDB", first, baselines[work], 1.5)
    # By default DuckDB takes fields and types from the first lines, and fails or rounds after them.
    exact = best_time(lambda: by_duckdb(timeline, path, "read_json(?, sample_size = -1)"), 1)
    yield faster("The same, against DuckDB with the types of all lines", first, exact, 1)
    again = best_time(lambda: timeline(path))
    yield faster("Reopening 5 M lines with their timeline", again, index + first, 10)
    whole = index + first
    for work in (filtered, ordered):
        assert np.array_equal(work(path) + FIRST_STEP, by_duckdb(work, path))
        took = best_time(lambda work=work: work(path), 2)
        yield within(
            f"{TITLES[work]} after the timeline, against DuckDB", took, baselines[work], 1.5
        )
        whole += took
    title = "Index, timeline, filter and sort together, against DuckDB"
    yield within(title, whole, sum(baselines.values()), 1.5)


def on_calculations(root):
    from tests.support.window import drop, settle, shown_window

    rng = np.random.default_rng(0)
    for number in range(GROUPS):
        rows = rows_named(*(f"calc_{number}_{row}" for row in range(GROUP_ROWS)))
        scalars = {"energy": rng.normal(size=GROUP_ROWS), "converged": rng.random(GROUP_ROWS) < 0.9}
        write_group(root / f"g{number}.zarr", rows, **scalars)
    with shown_window() as window:
        view = drop(window, root).show_view("Calculations")
        listing = view.listed.listing
        with watching_stalls() as gaps:
            for ask in (
                lambda: None,  # the scalars are being read
                lambda: listing.set_order(RecordOrder(TableColumn("energy"))),
                lambda: listing.set_order(RecordOrder(TableColumn("calc_id"))),
                lambda: listing.set_counted(TableColumn("Group")),
                lambda: view.search.setText("converged == false"),
            ):
                ask()
                settle()
        assert 0 < view.table.rows.total < GROUPS * GROUP_ROWS // 5
    title = "Longest stall while sorting, counting and filtering 800,000 calculations"
    yield under(title, max(gaps), 50, "ms")
