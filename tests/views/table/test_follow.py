import pytest
from PySide6.QtCore import QFileSystemWatcher

from runglass.backend.formats import resting
from runglass.models import follower
from tests.backend.jsonl.logs import START, append, telemetry, text_of, write
from tests.support.window import (
    cells,
    choose,
    click,
    click_row,
    drop,
    named,
    problems,
    settle,
    wait_until,
    wheel,
)
from tests.views.table.test_page import enter, headers, status


@pytest.fixture(autouse=True)
def quick_polling(monkeypatch):
    monkeypatch.setattr(follower, "POLL_MS", 30)


@pytest.fixture
def log(tmp_path):
    return write(tmp_path / "log.jsonl", telemetry(100))


def wait_for(page, count):
    wait_until(lambda: page.feed.telemetry.records == count and not page.feed.scan.running)
    settle()


@pytest.mark.parametrize("events", [True, False])
def test_zoom_and_selection_stay_as_the_file_grows(window, log, monkeypatch, events):
    if events:
        monkeypatch.setattr(follower, "POLL_MS", 100_000)
    else:
        monkeypatch.setattr(QFileSystemWatcher, "addPaths", lambda *_: [])
    page = drop(window, log)
    table, timeline = named(page, "Records"), named(page, "Timeline")
    click_row(table, 2)
    wheel(timeline, 3)
    span = timeline.shown.span
    choose(window, "verify")
    append(log, telemetry(50, 100))
    wait_for(page, 150)
    assert (table.rows.total, table.current, table.rows.window.start) == (150, 2, 0)
    assert (timeline.shown.span, timeline.shown.cursor) == (span, 0.5)


def test_an_earlier_time_does_not_move_the_view(window, log):
    page = drop(window, log)
    timeline = named(page, "Timeline")
    wheel(timeline, 3)
    start, stop = timeline.shown.span
    append(log, [{"event": "late", "timestamp": START - 10}])
    wait_for(page, 101)
    assert timeline.shown.span == pytest.approx((start + 10, stop + 10))


def test_a_table_at_its_end_stays_there_and_a_search_goes_on(window, log):
    page = drop(window, log)
    table = named(page, "Records")
    enter(page, "Search records", "cache.evict")
    wheel(table, -50)
    append(log, telemetry(400, 100))
    wait_for(page, 500)
    assert table.rows.total == 50
    assert cells(table)[-1][2] == "499"


def test_a_half_written_line_waits_for_its_end(window, log):
    page, line = drop(window, log), text_of(telemetry(1, 100))
    append(log, line[:30])
    wait_until(lambda: "still being written" in status(page))
    assert (page.feed.records.count, problems(window)) == (100, [])
    append(log, line[30:])
    wait_for(page, 101)
    assert status(page) == "101 records"


def test_a_last_row_without_its_line_end_shows_once_the_file_rests(window, tmp_path, monkeypatch):
    monkeypatch.setattr(resting, "REST_SECONDS", 1000)
    log = write(tmp_path / "log.csv", b"step,loss\n1,0.5\n2,0.2")
    page = drop(window, log)
    assert "still being written" in status(page)
    append(log, b"5\n3,0.125")
    wait_for(page, 2)
    monkeypatch.setattr(resting, "REST_SECONDS", 0)
    wait_for(page, 3)
    assert [row[1] for row in cells(named(page, "Records"))] == ["0.5", "0.25", "0.125"]
    assert (status(page), page.view.notice.isVisible()) == ("3 records", False)


@pytest.mark.parametrize("by_rename", [False, True])
def test_truncation_and_replacement_are_noticed(window, log, by_rename):
    page = drop(window, log)
    click_row(named(page, "Records"), 2)
    wheel(named(page, "Timeline"), 3)
    other = [{"loss": n} for n in range(3)]
    write(log.with_suffix(".new"), other).replace(log) if by_rename else write(log, other)
    wait_for(page, 3)
    assert (headers(page), cells(named(page, "Records"))) == (["loss"], [["0"], ["1"], ["2"]])
    assert "truncated or replaced" in page.view.notice.label.text()
    assert page.view.selection.number is None
    assert not page.view.timeline.zoomed


def test_an_empty_file_fills_and_one_that_vanishes_comes_back(window, tmp_path):
    log = write(tmp_path / "log.jsonl", b"")
    page = drop(window, log)
    assert problems(window) == ["log.jsonl: is empty"]
    assert named(page, "Records").empty_text.startswith("This file is empty")
    append(log, telemetry(5))
    wait_for(page, 5)
    assert not problems(window)
    assert named(page, "Timeline").height() > 200
    log.unlink()
    wait_until(lambda: len(page.source.problems))
    assert len(cells(named(page, "Records"))) == 5
    write(log, telemetry(7))
    wait_for(page, 7)
    assert not problems(window)


def test_following_can_be_switched_off(window, log):
    page = drop(window, log)
    click(named(page, "Follow"))
    append(log, telemetry(5, 100))
    other = drop(window, write(log.with_name("other.jsonl"), telemetry(1)))
    append(other.source.path, telemetry(1))
    wait_for(other, 2)
    assert page.feed.records.count == 100
    window.open(log)
    settle()
    click(named(page, "Follow"))
    wait_for(page, 105)
