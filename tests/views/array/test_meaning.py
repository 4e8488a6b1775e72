"""Units, coordinates, colour limits and colour pictures in the array view."""

import csv

import numpy as np
import pytest
import xarray as xr
import zarr
from PySide6.QtCore import QPointF, Qt
from PySide6.QtTest import QTest

from runglass.backend.core.progress import Progress
from tests.backend.formats.zarr.making import STRING, write
from tests.backend.stores.making import write_group
from tests.support.cli import runglass
from tests.support.data import DATA
from tests.support.window import (
    answer_file_dialogs,
    cells,
    choose,
    click,
    drop,
    hover,
    named,
    press,
    problems,
    settle,
)
from tests.views.browser.test_browser import readout_at, set_choice

SST = DATA / "arrays/sst_v3.zarr.zip"
COLOUR = DATA / "arrays/channels_last.zarr.zip"


def array_view(window, path, item=None):
    page = drop(window, path)
    if item:
        page.select({"item": item})
        settle()
    return page.show_view("Arrays").array


def exported_rows(window, monkeypatch, path):
    answer_file_dialogs(monkeypatch, path)
    choose(window, "export")
    return list(csv.reader(path.read_text().splitlines()))


def write_variable(path, values, names, **attributes):
    write(path, np.asarray(values), dimension_names=names, attributes=attributes)


@pytest.mark.parametrize("version", [2, 3])
def test_a_packed_temperature_shows_in_kelvin_with_north_up(window, version):
    view = array_view(window, DATA / f"arrays/sst_v{version}.zarr.zip", "sst")
    heatmap = view.heatmap
    value, lat, lon = readout_at(heatmap, 18, 0).splitlines()
    assert value == "K:  298.12"
    assert lat.startswith("lat:  2.5 degrees_north")
    assert lon.startswith("lon:  2.5 degrees_east")
    assert heatmap.position_of(35, 0).y() < heatmap.position_of(0, 0).y()
    assert "Mean: 287.3" in window.page.inspector.text()
    click(named(view, "Stored values"), QPointF(8, 8).toPoint())
    assert readout_at(heatmap, 18, 0).startswith("stored value:  2497\nlat:  2.5")
    press(named(view, "time"), Qt.Key.Key_Right)
    assert named(view, "time coordinate").text() == "2020-02-01"
    assert heatmap.picture.title == "sst[1, :, :] at time 2020-02-01"


def test_tables_lines_and_csv_have_coordinates(window, tmp_path, monkeypatch):
    view = array_view(window, SST, "sst")
    header, *rows = exported_rows(window, monkeypatch, tmp_path / "map.csv")
    assert header[:2] == ["lat (degrees_north) \\ lon (degrees_east): K", "2.5"]
    assert (rows[0][0], rows[18][:2]) == ("-87.5", ["2.5", "298.12"])
    assert max(len(cell) for row in rows for cell in row) == len("298.12")
    from_menu = view.heatmap.figure_rows()(Progress())
    assert [list(map(str, row)) for row in from_menu] == [header, *rows]
    set_choice(view, "Show as", "Table")
    assert [column.title for column in view.table.rows.headers[:2]] == ["2.5", "7.5"]
    assert (view.table.rows.row(0).label, cells(view.table)[0][:9]) == ("-87.5", rows[0][1:10])
    assert "Values: K" in view.note.text()
    set_choice(view, "Show as", "Line")
    set_choice(view, "Line axis", "time")
    named(view, "lat index").setValue(18)
    settle()
    hover(view.line, view.line.panel.view.mapViewToScene(QPointF(0, 298.12)))
    assert view.line.readout.text().startswith("K:  298.12\ntime:  2020-01-01")
    lines = exported_rows(window, monkeypatch, tmp_path / "line.csv")
    assert lines[:2] == [["time", "value (K)"], ["2020-01-01", "298.12"]]


def test_odd_coordinates_are_labels_numbers_or_problems(window, tmp_path):
    root = write_group(tmp_path / "s")
    write_variable(root / "a", np.ones((2, 3, 5, 6)), ["time", "site", "lat", "short"])
    model_time = {"units": "days since 2000-01-01", "calendar": "360_day"}
    write_variable(root / "time", [59, 60], ["time"], **model_time)
    write_variable(root / "site", np.array(["<b>", "b", "c"], STRING), ["site"])
    write_variable(root / "lat", [40, 20, 0, -20, -40], ["lat"])
    write_variable(root / "short", [1, 2], ["short"])
    view = array_view(window, root, "a")
    assert named(view, "time coordinate").text() == "2000-02-30 360_day"
    assert named(view, "site coordinate").text() == "<b>"
    assert view.heatmap.position_of(0, 0).y() < view.heatmap.position_of(4, 0).y()
    assert readout_at(view.heatmap, 0, 4).endswith("\nshort 4")
    (problem,) = problems(window)
    assert "2 coordinates for an axis of 6" in problem
    assert "360_day" in array_view(window, root, "time").note.text()


def test_a_fill_value_in_base64_shows_as_its_number(window, tmp_path):
    data, root = xr.Dataset({"a": ("x", np.ones(3, "f4"))}), tmp_path / "s"
    data.to_zarr(root, zarr_format=3, consolidated=False, encoding={"a": {"_FillValue": 1e20}})
    array_view(window, root, "a")
    assert cells(named(window, "Attributes")) == [["_FillValue", "1e+20"]]


def test_limits_start_robust_and_typed_ones_come_back(window, tmp_path):
    values = np.random.default_rng(0).uniform(1, 2, (2, 40, 50))
    values[0, 3, 3] = 1e6
    write(tmp_path / "a", values)
    view = array_view(window, tmp_path / "a")
    assert view.heatmap.rendering.limits == pytest.approx((1, 2), abs=0.03)
    assert view.heatmap.rendering.clipped == (False, True)
    for name, text in (("Low colour limit", "1.25"), ("High colour limit", "7")):
        named(view, name).selectAll()
        QTest.keyClicks(named(view, name), text)
        press(named(view, name), Qt.Key.Key_Return)
    press(named(view, "axis 0"), Qt.Key.Key_End)
    choose(window, "reload")
    view = window.page.show_view("Arrays").array
    assert view.heatmap.rendering.limits == (1.25, 7)
    assert view.heatmap.rendering.clipped == (True, False)
    click(named(view, "Auto limits"), QPointF(8, 8).toPoint())
    assert view.heatmap.rendering.limits == (values[1].min(), values[1].max())


def test_trailing_channels_are_a_colour_picture(window, tmp_path, monkeypatch):
    stored = zarr.open_array(zarr.storage.ZipStore(COLOUR), mode="r")[:]
    view = array_view(window, COLOUR)
    corner, far = view.heatmap.position_of(0, 0), view.heatmap.position_of(20, 20)
    assert far.x() - corner.x() == pytest.approx(far.y() - corner.y(), abs=2)
    on_screen = view.heatmap.grab().toImage().pixelColor(far.toPoint())
    assert list(on_screen.getRgb()[:3]) == stored[20, 20].tolist()
    rows = exported_rows(window, monkeypatch, tmp_path / "a.csv")
    assert rows[0][2:] == ["red", "green", "blue"]
    np.testing.assert_array_equal(np.array(rows[1:], int)[:, 2:], stored.reshape(-1, 3))
    answer_file_dialogs(monkeypatch, tmp_path / "a.npy")
    choose(window, "export")
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), stored, strict=True)
    set_choice(view, "Show as", "Heatmap")
    assert view.heatmap.picture.title.endswith("[:, :, 0]")


def test_vectors_are_not_taken_for_colours(window, tmp_path):
    write_variable(tmp_path / "a", np.ones((9, 9, 3)), ["frame", "atom", "xyz"])
    view = array_view(window, tmp_path / "a")
    assert not view.heatmap.picture.channels
    set_choice(view, "Show as", "Colour")
    assert view.heatmap.picture.matrix.shape == (9, 9)


def test_extract_decodes_only_when_asked(tmp_path):
    for name, flags, expected in (("a", [], 2497), ("b", ["--decode"], 298.12)):
        output = tmp_path / f"{name}.npy"
        assert runglass("extract", SST, "sst", "-o", output, "--slice", "0", *flags).status == 0
        assert np.load(output)[18, 0] == pytest.approx(expected)
    write_variable(tmp_path / "t", [1, 2], ["t"], units="months since 2000-01-01")
    result = runglass("extract", tmp_path / "t", "-o", tmp_path / "t.npy", "--decode")
    assert (result.status, "Times stay numbers" in result.err) == (0, True)
