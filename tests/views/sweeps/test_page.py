"""A folder of training runs in the window."""

import json
import zipfile

import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtWidgets import QApplication

from tests.support.data import unpack
from tests.support.sweeps import falling_loss, write_run
from tests.support.window import (
    cells,
    click,
    click_row,
    drop,
    named,
    press,
    problems,
    settle,
    show_view,
    type_into,
    wait_until,
    wheel,
)


@pytest.fixture
def logs(tmp_path):
    return unpack("logs.zip", tmp_path)


@pytest.fixture
def grid(tmp_path):
    """Two rates by two seeds. The higher rate is the better."""
    for rate, floor in ((0.1, 1), (0.01, 2)):
        for seed in (0, 1):
            losses = falling_loss(floor=floor + seed / 4, seed=seed)
            write_run(tmp_path / "grid" / f"{rate}-{seed}", losses, {"lr": rate, "seed": seed})
    return tmp_path / "grid"


def listed(page):
    return [row[0] for row in cells(page.runs)]


def lines(page, plot=0):
    return {line.name: line for line in page.timeline.shown.tracks.tracks[plot].lines}


def click_box(table, row):
    area = table.visualRect(table.model().index(row, 0))
    click(table, QPoint(area.left() + 12, area.center().y()))


def test_a_drop_says_which_run_is_best_and_what_went_wrong(window, logs):
    page = drop(window, logs / "sweep.zip")
    assert page.verdict.headline.text().startswith("lr_0.003 is the best of 4 runs")
    assert listed(page) == ["lr_0.003", "lr_0.01", "lr_0.001", "lr_0.0003"]
    assert page.model.table.parameters == ["learning_rate"]
    assert page.timeline.plot_titles() == ["eval_loss", "loss"]
    assert problems(window) == []

    click(named(page, "Show lr_0.01: loss spikes from 3.0328 to 5.3624 at step 122"))
    assert page.timeline.shown.cursor == 122
    assert page.runs.selected_rows() == [1]
    assert [name for name, line in lines(page).items() if line.is_bold] == ["lr_0.01"]
    assert "train_loss: 3.21346" in page.inspector.text()
    assert cells(page.details.checkpoints) == [["checkpoint-100"], ["checkpoint-200"]]

    click_row(page.details.checkpoints, 1)
    press(page.details.checkpoints, Qt.Key.Key_Return)
    assert (window.page.source.kind, window.page.source.location.name) == (
        "weights",
        "checkpoint-200",
    )


def test_a_zip_tells_its_times_and_pickled_checkpoints_are_only_listed(window, tmp_path):
    log = "step,loss\n" + "".join(f"{step},{9 - step}\n" for step in range(5))
    with zipfile.ZipFile(tmp_path / "runs.zip", "w") as zipped:
        zipped.writestr(zipfile.ZipInfo("a/metrics.csv", (2024, 7, 1, 12, 30, 4)), log)
        zipped.writestr("a/checkpoints/last.ckpt", "")
        zipped.writestr(zipfile.ZipInfo("b/metrics.csv"), log)
    page = drop(window, tmp_path / "runs.zip")
    assert {row[0]: row[-1] for row in cells(page.runs)} == {"a": "2024-07-01 12:30:04", "b": ""}
    click_row(page.runs, listed(page).index("a"), 1)
    assert cells(page.details.checkpoints) == [["last.ckpt"]]
    assert page.details.pickle_note.isVisible()
    click_row(page.details.checkpoints, 0)
    press(page.details.checkpoints, Qt.Key.Key_Return)
    assert (window.page, problems(window)) == (page, [])


def test_all_findings_are_listed_and_lead_to_their_place(window, grid):
    write_run(grid / "0.01-1", falling_loss(floor=2.25)[150:], steps=range(150, 200))
    page = drop(window, grid)
    click_box(page.runs, 3)
    findings = show_view(page, "Findings")
    assert [row[:2] for row in cells(findings)] == [["0.01-1", "restarts at step 150"]]
    click_row(findings, 0)
    press(findings, Qt.Key.Key_Return)
    assert (page.current_view, page.timeline.shown.cursor) == ("Runs", 150)
    assert lines(page)["0.01-1"].is_bold


def test_metrics_are_found_and_chosen(window, logs):
    page = drop(window, logs / "sweep.zip")
    type_into(named(page, "Find a metric"), "grad")
    click_box(page.metrics, 0)
    assert page.timeline.plot_titles() == ["eval_loss", "loss", "grad_norm"]
    assert "grad_norm last" in [column.title for column in page.runs.rows.columns]


def test_a_run_alone_has_its_losses_in_one_plot(window, logs):
    page = drop(window, logs / "sweep.zip")
    click_row(page.runs, 1, 1)
    press(page.runs, Qt.Key.Key_Return)
    (plot,) = page.timeline.shown.tracks.tracks
    assert {line.label: line.is_dashed for line in plot.lines} == {"loss": False, "eval_loss": True}


def test_colours_stay_through_hiding_and_filtering(window, grid):
    page = drop(window, grid)
    colors = {name: line.color for name, line in lines(page).items()}
    assert len(set(colors.values())) == 4
    click_box(page.runs, 0)
    assert set(colors) - set(lines(page)) == {"0.1-0"}
    click_row(page.runs, 3, 1)
    type_into(page.query, "seed == 1 and loss < 9")
    assert listed(page) == ["0.1-1", "0.01-1"]
    assert page.runs.selected_rows() == [1]
    assert {n: line.color for n, line in lines(page).items()} == {
        n: colors[n] for n in listed(page)
    }
    type_into(page.query, "0.01")
    assert page.verdict.headline.text().startswith("0.01-0 is the best of 2 matching runs")
    type_into(page.query, "seed >")
    assert (listed(page), "at its end" in page.runs.empty_text) == ([], True)


def test_a_group_is_a_mean_in_a_band(window, grid):
    write_run(grid / "short", [5.0, 7.0], {"lr": 0.1, "seed": 2}, steps=[0, 10])
    page = drop(window, grid)
    page.group_by.setCurrentText("lr")
    settle()
    assert list(lines(page)) == ["lr = 0.01 (2 runs)", "lr = 0.1 (3 runs)"]
    line = lines(page)["lr = 0.1 (3 runs)"]
    short = np.r_[np.linspace(5, 7, 11), np.full(189, np.nan)]
    members = np.array([falling_loss(floor=1), falling_loss(floor=1.25, seed=1), short])
    for series, reduce in zip(
        (line.series, *line.band), (np.nanmean, np.nanmin, np.nanmax), strict=True
    ):
        np.testing.assert_allclose(series.y, reduce(members, axis=0))


def test_new_points_and_runs_appear(window, grid):
    page = drop(window, grid)
    colors = {name: line.color for name, line in lines(page).items()}
    write_run(grid / "0.1-1", [0.25], steps=[200])
    write_run(grid / "0.001-0", falling_loss(floor=3))
    wait_until(lambda: len(lines(page)) == 5 and len(lines(page)["0.1-1"].series) == 201)
    settle()
    assert (listed(page)[0], listed(page)[-1]) == ("0.1-1", "0.001-0")
    assert {name: lines(page)[name].color for name in colors} == colors


def test_a_workspace_keeps_the_page(window, grid):
    page = drop(window, grid)
    click_box(page.runs, 0)
    click_row(page.runs, 2, 1)
    page.runs.sort_by(0, descending=True)
    type_into(page.query, "loss < 2.1")
    page.group_by.setCurrentText("seed")
    page.timeline.set_span(20, 60)
    page.runs.horizontalHeader().customContextMenuRequested.emit(QPoint(5, 5))
    menu = QApplication.activePopupWidget()
    next(action for action in menu.actions() if action.text() == "Steps").trigger()
    menu.close()
    settle()
    saved, rows, names = json.loads(json.dumps(page.state())), listed(page), list(lines(page))
    window.close_source(page.source)
    settle()

    page = drop(window, grid)
    assert listed(page) != rows
    page.restore(saved)
    wait_until(lambda: page.timeline.zoomed)
    settle()
    assert (listed(page), list(lines(page)), page.timeline.shown.span) == (rows, names, (20, 60))
    assert (page.query.text(), page.group_by.currentText()) == ("loss < 2.1", "seed")
    assert page.model.selected_run.name == "0.01-0"
    columns = enumerate(page.runs.rows.columns)
    assert [column.title for n, column in columns if page.runs.isColumnHidden(n)] == ["Steps"]


def test_the_files_are_a_click_away(window, grid):
    click(named(drop(window, grid), "Files"))
    assert window.page.source.kind == "folder"


def test_one_log_shows_its_findings(window, logs):
    page = drop(window, logs / "diverged.jsonl")
    click(named(page, "Show loss is first NaN at step 152 (25 points not finite)"))
    assert page.view.timeline.shown.cursor == 152
    click(named(page, "Show loss spikes from 2.9898 to 900 at step 140"))
    assert page.view.timeline.shown.cursor == 140


def test_0_in_the_table_of_runs_resets_the_zoom(window, grid):
    page = drop(window, grid)
    wheel(page.timeline, 3)
    assert page.timeline.zoomed
    press(page.runs, Qt.Key.Key_0)
    assert not page.timeline.zoomed
