import csv
import json
import threading

import numpy as np
import pytest
from PySide6.QtCore import QPointF, Qt

from runglass.backend.traces import summary
from runglass.backend.traces.diagnostics import describe
from tests.backend.traces.made import (
    expected,
    make_trace,
    netcdf_sample,
    normal,
    odd_sample,
    sample,
)
from tests.support.cli import runglass
from tests.support.window import (
    answer_file_dialogs,
    cells,
    choose,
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

SCHOOLS = "eight_schools_centered"


def plotted(timeline):
    return timeline.shown.tracks.tracks[0]


def column_of(table, title):
    place = [column.title for column in table.rows.columns].index(title)
    return [row[place] for row in cells(table)]


def test_a_drop_gives_the_verdict_and_the_worst_element(window):
    page = drop(window, sample("interrupted"))
    overview = page.show_view("Overview")
    assert overview.verdict.headline.text().endswith("fail so far")
    assert "the first 304 draws of chains 0, 1 and 2" in overview.verdict.basis.text()
    assert column_of(overview.chains, "Sampling") == [f"{n} / 400" for n in (304, 304, 400, 0)]
    assert column_of(overview.chains, "Warm-up")[3] == "16 / 200"
    assert ["maxdepth", "10"] in cells(overview.settings)
    track = plotted(overview.trace)
    assert track.title == "tau"
    assert [len(line.series) for line in track.lines] == [504, 504, 600, 16]
    assert overview.trace.shown.tracks.bands[0].start == -200
    click(named(overview, "Show evidence: Chains"))
    assert overview.chains.selected_items() == [3]
    assert not problems(window)


def test_links_lead_to_the_evidence(window):
    page, right = drop(window, sample(SCHOOLS)), expected(SCHOOLS)

    def follow(name):
        click(named(show_view(page, "Overview"), f"Show evidence: {name}"))
        return page.show_view(page.current_view)

    draws = follow("Ranks")
    assert "rank of tau" in draws.ranks.drawing.x_title
    assert [series.y.sum() for series in draws.ranks.drawing.series] == [550] * 4
    assert "chain 2 never moved" in draws.density.drawing.note
    assert "chain 2 never moved" in draws.autocorrelation.drawing.note
    marks = draws.trace.shown.tracks.tracks[1].lines[0].series.x
    assert sorted(marks[marks >= 0]) == sorted(np.concatenate(right["divergent_draw_indices"]))
    pairs = follow("Pair plot")
    assert [len(series.x) for series in pairs.chart.drawing.series] == [2200 - 35, 35]
    click(pairs.log)
    assert pairs.chart.drawing.x_title == "log tau"
    assert pairs.chart.drawing.y_title.startswith("theta[")
    assert f"{min(right['ebfmi']):.3f}" in follow("Energy").energy.drawing.note
    tracks = follow("Tree depth").timeline.shown.tracks.tracks
    assert [track.title for track in tracks] == ["depth", "maxdepth_reached"]


def test_the_summary_sorts_filters_selects_and_exports(window, tmp_path, monkeypatch):
    page = drop(window, sample(SCHOOLS))
    view = show_view(page, "Summary")
    assert column_of(view.table, "Element")[0] == "tau"
    view.table.sort_by(0)
    settle()
    assert column_of(view.table, "Element")[0] == "mu"
    click(named(view, "Worst first"))
    assert column_of(view.table, "Element")[0] == "tau"
    type_into(view.filter, "hermon")
    right = expected(SCHOOLS)["elements"][-1]
    assert column_of(view.table, "R-hat") == [f"{right['r_hat']:.3f}"]
    answer_file_dialogs(monkeypatch, tmp_path / "summary.csv")
    click(named(view, "Export…"))
    (row,) = csv.DictReader((tmp_path / "summary.csv").read_text().splitlines())
    assert float(row["94% high"]) == pytest.approx(right["hdi94"][1])
    assert row["Draws used"] == "550"
    press(named(view, "HDI, in percent"), Qt.Key.Key_PageDown)
    assert float(column_of(view.table, "84% high")[0]) < right["hdi94"][1] - 1
    click_row(view.table, 0)
    assert page.inspector.text().startswith("theta[Mt. Hermon]")
    press(view.table, Qt.Key.Key_Return)
    assert page.current_view == "Draws"
    assert plotted(page.show_view("Draws").trace).title == "theta[Mt. Hermon]"


def test_the_pickers_move_every_view(window, tmp_path, monkeypatch):
    values = normal(2, 32, 40) + np.arange(40)
    page = drop(
        window, make_trace(tmp_path / "t", {"a": normal(2, 32), "v": values}) / "posterior/a"
    )
    view = show_view(page, "Draws")
    assert plotted(view.trace).title == "a"
    for name in ("Selected variable", "Selected element", "Chain", "Chain"):
        press(named(view, name), Qt.Key.Key_Down)
    (line,) = plotted(view.trace).lines
    np.testing.assert_array_equal(line.series.y, values[1, :, 1])
    forest = show_view(page, "Forest")
    np.testing.assert_allclose(forest.chart.drawing.series[-1].x, values[1, :, :30].mean(axis=0))
    click(named(forest, "Next"))
    assert forest.chart.drawing.y_labels == [str(number) for number in range(30, 40)]
    means = forest.chart.drawing.series[-1]
    view_box = forest.chart.panel.view
    click(forest.chart, view_box.mapViewToScene(QPointF(means.x[4], means.y[4])))
    assert page.inspector.text().startswith("v[34]")
    answer_file_dialogs(monkeypatch, tmp_path / "v.npy")
    choose(window, "export")
    np.testing.assert_array_equal(np.load(tmp_path / "v.npy"), values)


def test_the_pooled_forest_has_the_summarys_intervals(window):
    forest = show_view(drop(window, sample("truncated_events")), "Forest")
    click(forest.by_chain)
    right = [e for e in expected("truncated_events")["elements"] if e["variable"] == "theta"]
    assert forest.chart.drawing.y_labels == [element["coords"]["school"] for element in right]
    wide = forest.chart.drawing.series[0].x.reshape(-1, 2)
    np.testing.assert_allclose(wide, [element["hdi94"] for element in right])


def test_divergences_are_listed_with_their_messages(window):
    view = show_view(drop(window, sample("truncated_events")), "Sampler")
    click(named(view, "Warm-up"))
    assert len(cells(view.events)) == 9
    assert cells(view.events)[0] == ["0", "77", "Divergence due to large energy error: 1584.4086"]
    click_row(view.events, 1)
    assert view.timeline.shown.cursor == 383
    click(view.timeline, view.timeline.position_of(160, "diverging"))
    assert view.events.selected_items() == [4]


def test_odd_and_damaged_variables_say_why(window, tmp_path):
    variables = {
        "<b>ok": normal(2, 32),
        "broken": normal(2, 32),
        "constant": np.ones((2, 32)),
        "count": np.arange(64).reshape(2, 32) % 3,
        "huge": normal(2, 32, 2) * 1e307,
        "nan": np.where(normal(2, 32) > 0, np.nan, 1),
        "text": np.full((2, 32), "a", np.dtypes.StringDType()),
    }
    chunk = make_trace(tmp_path, variables) / "posterior/broken/c/0/1"
    chunk.write_bytes(b"broken")
    page = drop(window, tmp_path)
    table = show_view(page, "Summary").table
    notes = dict(zip(column_of(table, "Element"), column_of(table, "Note"), strict=True))
    assert not table.isColumnHidden(1)
    assert notes["<b>ok"] == ""
    assert notes["broken"] == "has a corrupt chunk"
    assert notes["constant"] == "constant"
    assert notes["nan"] == "has non-finite values"
    assert column_of(table, "R-hat")[:2] == ["–", "–"]
    for name in variables:
        page.select({"element": [name, 0]})
        for view in ("Forest", "Pairs", "Sampler", "Draws"):
            show_view(page, view)
    assert page.show_view("Draws").density.message == "text: not numeric"
    (problem,) = problems(window)
    assert "broken/c/0/1" in problem.replace("\\", "/")


def test_a_trace_without_variables_opens(window, tmp_path):
    (tmp_path / "posterior").mkdir()
    root = {"zarr_format": 3, "node_type": "group", "attributes": {"sampler_settings": {}}}
    (tmp_path / "zarr.json").write_text(json.dumps(root))
    page = drop(window, tmp_path)
    for name in page.view_names:
        show_view(page, name)
    assert "no variable" in page.show_view("Draws").trace.message


def test_the_summary_can_be_cancelled_and_resumed(window, tmp_path, monkeypatch):
    go_on = threading.Event()
    monkeypatch.setattr(summary, "describe", lambda *given: go_on.wait(20) and describe(*given))
    drop(window, make_trace(tmp_path, {"x": normal(2, 32)}), wait=False)
    wait_until(lambda: window.page and window.page.model.summariser.latest)
    window.jobs.running[0].cancel()
    go_on.set()
    view = show_view(window.page, "Summary")
    assert "stopped" in view.status.text()
    assert column_of(view.table, "Mean") == ["–"]
    click(named(view, "Resume"))
    assert column_of(view.table, "Mean") == [f"{normal(2, 32).mean():.4g}"]


def test_selection_and_zoom_come_back(window, tmp_path):
    page = drop(window, make_trace(tmp_path, {"a": np.exp(normal(2, 32)), "v": normal(2, 32, 3)}))
    page.select({"element": ["a", 0], "partner": ["v", 2], "chain": 1, "hdi": 0.5, "log": True})
    chart = show_view(page, "Pairs").chart
    wheel(chart, 2)
    zoom, selection = chart.zoom_state(), json.loads(json.dumps(page.selection()))
    choose(window, "reload")
    chart = window.page.show_view(window.page.current_view).chart
    wait_until(lambda: chart.zoomed)
    assert window.page.selection() == selection
    assert (chart.drawing.x_title, chart.drawing.y_title) == ("log a", "v[2]")
    np.testing.assert_allclose(chart.zoom_state(), zoom)


def test_filters_and_scales_come_back_in_views_that_were_not_showing(window, tmp_path):
    page = drop(window, make_trace(tmp_path, {"a": normal(2, 32), "v": normal(2, 32, 3)}))
    type_into(show_view(page, "Summary").filter, "a")
    sampler = show_view(page, "Sampler")
    type_into(sampler.filter, "logp")
    click(sampler.controls.log)
    press(sampler.controls.smoothing, Qt.Key.Key_Right)
    show_view(page, "Overview")
    for _ in range(2):  # the second time, neither view has been built
        choose(window, "reload")
    assert column_of(show_view(window.page, "Summary").table, "Element") == ["a"]
    sampler = show_view(window.page, "Sampler")
    assert sampler.filter.text() == "logp"
    assert sampler.controls.log.isChecked() and sampler.controls.smoothing.value() == 1


def test_a_narrow_interval_shows_two_different_ends(window, tmp_path):
    make_trace(tmp_path, {"wide": normal(2, 40) / 3, "year": 2024 + normal(2, 40) / 100})
    page = drop(window, tmp_path / "posterior/year")
    table = show_view(page, "Summary").table
    assert sorted(column_of(table, "94% low")) == ["-0.4401", "2023.9868"]
    assert sorted(column_of(table, "94% high")) == ["0.6073", "2024.0182"]
    assert "2024.0182" in page.inspector.text()


def test_render_draws_a_trace(window, tmp_path):
    folder = make_trace(tmp_path / "t", {"theta": normal(2, 32, 2)})
    for view, word in (("Overview", "chain 1"), ("Forest", "HDI")):
        output = tmp_path / f"{view}.svg"
        assert runglass("render", folder, "-o", output, "--view", view).status == 0
        assert word in output.read_text()


def test_chains_go_by_their_labels(window):
    page = drop(window, odd_sample("chains_0_2_3"))
    chains = page.show_view("Overview").chains
    assert column_of(chains, "Chain") == ["0", "2", "3"]
    assert column_of(chains, "Divergences") == ["0", "0", "7"]
    draws = show_view(page, "Draws")
    names = ["chain 0", "chain 2", "chain 3"]
    assert [line.name for line in plotted(draws.trace).lines] == names
    assert [series.name for series in draws.density.drawing.series] == names
    assert named(draws, "Chain").itemText(3) == "Chain 3"
    assert column_of(show_view(page, "Sampler").events, "Chain") == ["3"] * 7


def test_pymcs_warm_up_is_shaded_and_its_divergences_are_marked(window):
    page = drop(window, odd_sample("pymc_zarrtrace_midway"))
    lines = plotted(show_view(page, "Draws").trace).lines
    assert [(line.series.x[0], line.series.x[-1]) for line in lines] == [(-100, 99), (-100, -1)]
    assert [len(s.x) for s in show_view(page, "Pairs").chart.drawing.series] == [78, 22]
    assert show_view(page, "Sampler").events.rows.rowCount() == 22 + 27 + 31
    assert not problems(window)


def test_the_pair_plot_does_not_hold_a_variable_against_its_twin(window, tmp_path):
    log_tau = normal(2, 200) + np.array([[0], [3]])
    variables = {"tau": np.exp(log_tau), "tau_log__": log_tau, "theta": normal(2, 200, seed=1)}
    drawing = show_view(drop(window, make_trace(tmp_path / "t", variables)), "Pairs").chart.drawing
    assert (drawing.x_title, drawing.y_title) == ("tau", "theta")


def test_the_inspector_shows_the_variable_that_the_forest_does(window):
    page = drop(window, sample(SCHOOLS))
    assert show_view(page, "Forest").chart.drawing.x_title == "theta"
    assert page.inspector.text().startswith("theta[Choate]")
    assert plotted(show_view(page, "Draws").trace).title == "tau"
    assert page.inspector.text().startswith("tau")


def test_a_netcdf_trace_shows_what_its_zarr_twin_does(window, tmp_path):
    def contents(path):
        page = drop(window, path)
        assert "follow" not in page.commands()
        return (
            show_view(page, "Overview").verdict.findings,
            cells(show_view(page, "Summary").table),
            [line.series.y.tolist() for line in plotted(show_view(page, "Draws").trace).lines],
            show_view(page, "Forest").chart.drawing.y_labels,
            [series.x.tolist() for series in show_view(page, "Pairs").chart.drawing.series],
            cells(show_view(page, "Sampler").events),
            [(t.title, t.is_lane) for t in page.show_view("Sampler").timeline.shown.tracks.tracks],
        )

    trace = netcdf_sample(tmp_path)
    assert contents(trace) == contents(odd_sample("pymc"))
    assert not problems(window)
    assert runglass("render", trace, "-o", tmp_path / "f.svg", "--view", "Forest").status == 0
    assert "HDI" in (tmp_path / "f.svg").read_text()


def test_a_verdicts_lines_show_whole_in_a_low_window(window):
    window.resize(960, 510)
    verdict = drop(window, sample(SCHOOLS)).show_view("Overview").verdict
    settle()
    assert verdict.height() >= verdict.heightForWidth(verdict.width())
