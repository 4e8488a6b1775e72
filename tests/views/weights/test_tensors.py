import json
import os
import threading

import numpy as np
import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QImage
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QAbstractSlider,
    QComboBox,
    QDialog,
)
from safetensors.numpy import load_file, save_file

from runglass.backend.core.progress import Progress
from runglass.backend.data import array_statistics
from runglass.backend.weights import open_weights
from runglass.models.weights import survey
from runglass.views.array.view import ArrayView
from tests.backend.weights.files import (
    INCOMPLETE,
    K_PROJ,
    V_PROJ,
    decoded_from,
    fragments_of,
    hct,
    noise,
    plain,
    read_raw,
    stream_of,
    write_raw,
)
from tests.support.cli import runglass_child
from tests.support.window import (
    answer_file_dialogs,
    cells,
    choose,
    click,
    click_row,
    drop,
    hover,
    named,
    press,
    problems,
    settle,
    show_view,
    type_into,
    wait_until,
    wheel,
)


def pick(page, name):
    tree = page.tensors.tree
    index = tree.rows.index_of(tree.rows.layout.tensors[name])
    tree.scrollTo(index)
    click(tree, tree.visualRect(index).center())


def show_second_panel(page):
    tabs = page.tensors.details.tabs
    click(tabs, tabs.tabRect(1).center())


def array_view(page):
    return page.findChild(ArrayView)


def values_shown(page):
    plane = named(page, "Tensor values").picture.matrix
    return plane.block(*map(range, plane.shape), Progress()).values


def test_a_drop_shows_the_largest_matrix_with_its_figures(window, compressed, decoded):
    page, expected = drop(window, compressed), load_file(decoded)[K_PROJ]
    np.testing.assert_allclose(values_shown(page), expected, atol=1e-5)
    heatmap = named(page, "Tensor values")
    wheel(heatmap, 20, heatmap.position_of(100, 300))
    hover(heatmap, heatmap.position_of(100, 300))
    assert f"value:  {values_shown(page)[100, 300]!s}" in heatmap.readout.text()
    assert f"Maximum: {values_shown(page).max():.7g}" in page.inspector.text()
    assert "9.1× against float32" in page.inspector.text()
    assert f"L2 norm: {np.linalg.norm(expected):.4g}" in page.inspector.text()
    assert page.statistics.histogram.drawing.series[0].y.sum() == expected.size
    for name, axis in (("Row norms", 1), ("Column norms", 0)):
        ((_, line),) = named(page, name).shown.tracks.lines()
        np.testing.assert_allclose(line.series.y, np.linalg.norm(expected, axis=axis), rtol=1e-4)
    (problem,) = problems(window)
    assert f"{INCOMPLETE}: is incomplete" in problem


def test_a_lone_outlier_shows_when_zoomed_out(window, tmp_path):
    values = np.zeros((2000, 2000), "f2")
    values[1234, 777] = -5
    save_file({"w": values}, tmp_path / "m")
    rendering = named(drop(window, tmp_path / "m"), "Tensor values").rendering
    assert rendering.overview.rows.step > 1
    assert (rendering.scale.low, rendering.overview.indices.min()) == (-5, 0)


def test_the_tree_filters_and_sorts(window, compressed):
    page = drop(window, compressed)
    tree, header = page.tensors.tree, page.tensors.tree.header()
    assert [row[:2] for row in cells(tree)] == [
        ["cases", "7 tensors"],
        ["model.layers.0", "3 tensors"],
    ]
    click(named(page, "Flat list"))
    type_into(named(page, "Filter tensors"), "ATTN")
    retention = QPoint(header.sectionViewportPosition(6) + 20, 8)
    click(header, retention)
    assert [row[:7] for row in cells(tree)] == [
        [V_PROJ, "96 × 576", "hct_v3", "55,296", "75.7 kB", "2.9×", "0.70"],
        [K_PROJ, "192 × 576", "hct_v3", "110,592", "48.8 kB", "9.1×", "0.20"],
    ]
    click(header, retention)
    assert [row[0] for row in cells(tree)] == [K_PROJ, V_PROJ]
    assert page.selected.name == tree.currentIndex().data() == K_PROJ


def test_the_latest_of_quick_choices_wins(window, compressed, decoded):
    page = drop(window, compressed)
    click(named(page, "Flat list"))
    click_row(page.tensors.tree, 0)
    for _ in range(9):
        QTest.keyClick(page.tensors.tree, Qt.Key.Key_Down)
    settle()
    np.testing.assert_allclose(values_shown(page), load_file(decoded)[V_PROJ], atol=1e-5)
    assert named(page, "Fragments to decode").maximum() == 8


def test_a_wrong_checksum_is_shown_and_the_slider_decodes_what_is_before_it(window, tmp_path):
    fragments, held = fragments_of(noise(30, 40), 400)
    path = write_raw(tmp_path / "m", {"<s>w": hct((30, 40), stream_of(fragments, wrong_sum=3))})
    page = drop(window, path)
    view = array_view(page)
    assert (view.plane, view.message.text()) == (None, "<s>w: fragment 3 has a wrong checksum")
    assert len(problems(window)) == 1
    press(named(page, "Fragments to decode"), Qt.Key.Key_Left)
    np.testing.assert_allclose(values_shown(page), decoded_from(held[:3]), atol=1e-5)
    assert "first 3 fragments" in named(page, "Tensor values").picture.note
    show_second_panel(page)
    assert [row[-1] for row in cells(named(page, "Fragments"))] == ["ok", "ok", "ok", "wrong"]
    retained = ~named(page, "Retained coefficients").picture.matrix.masked
    np.testing.assert_array_equal(retained, held.any(axis=0))


def test_a_click_on_the_quality_curve_sets_the_retention_that_compress_uses(
    window, original, tmp_path, monkeypatch
):
    page = drop(window, original)
    show_second_panel(page)
    chart = named(page, "Quality against retention")
    assert "at 0.90" in chart.drawing.note
    named(page, "Retention").setValue(0.2)
    assert "at 0.20: cosine 0.8166" in chart.drawing.note
    click(chart, chart.panel.view.mapViewToScene(QPointF(0.7, chart.drawing.series[0].y[69])))
    assert named(page, "Retention").value() == 0.7
    answer_file_dialogs(monkeypatch, tmp_path / "small.safetensors")
    click(named(page, "Compress…"))
    click(named(page.findChild(QDialog), "Compress"))
    assert round(open_weights(tmp_path / "small.safetensors").retention(K_PROJ), 3) == 0.7
    pick(page, "cases.empty_detail_fragments")
    assert "under 256 elements" in chart.message


def test_decompress_export_and_verify_run_as_jobs(
    window, compressed, decoded, tmp_path, monkeypatch
):
    page, ended = drop(window, compressed), []
    window.jobs.ended.connect(lambda job: ended.append(job.outcome.message))
    press(named(page, "Type to decompress to"), Qt.Key.Key_End)
    answer_file_dialogs(monkeypatch, tmp_path / "out.safetensors")
    choose(window, "weights.decompress")
    assert {dtype for dtype, _, _ in read_raw(tmp_path / "out.safetensors").values()} == {"BF16"}
    answer_file_dialogs(monkeypatch, tmp_path / "w.npy")
    click(named(page, "Export .npy…"))
    np.testing.assert_allclose(np.load(tmp_path / "w.npy"), load_file(decoded)[K_PROJ], atol=1e-5)
    choose(window, "verify")
    assert ended[0] == "10 tensors, 138 kB to 352 kB"
    assert "1 problem" in ended[2]


def test_closing_the_source_lets_a_job_finish(window, compressed, tmp_path, monkeypatch):
    drop(window, compressed)
    answer_file_dialogs(monkeypatch, tmp_path / "out.safetensors")
    choose(window, "weights.decompress", wait=False)
    choose(window, "close")
    assert len(load_file(tmp_path / "out.safetensors")) == 10


@pytest.mark.parametrize("mishap", [lambda path: os.truncate(path, 1000), os.remove])
def test_a_file_that_shrinks_or_vanishes_is_reported(window, original, mishap):
    page = drop(window, original)
    mishap(original)
    pick(page, V_PROJ)
    assert array_view(page).plane is None
    assert len(problems(window)) == 1


def test_every_kind_of_tensor_shows_values_or_a_reason(window, tmp_path):
    odd = np.float64([[np.nan, np.inf], [1e308, -1e308]])
    shown = {
        "scalar": plain(noise()),
        "bool": ("BOOL", (2, 2), b"\0\1\1\7"),
        "big integers": ("U64", (2,), np.uint64([1, 2**64 - 1]).tobytes()),
        "fp8": ("F8_E5M2", (16, 16), bytes(range(256))),
        "extremes": ("F64", (2, 2), odd.tobytes()),
        "all NaN": plain(np.full((20, 20), np.nan)),
        "zeros": plain(np.zeros((20, 20))),
    }
    refused = {
        "empty": plain(noise(0, 3)),
        "packed": ("F4", (2,), b"\1"),
        "mislabelled": ("BF16", (100,), b"\x28\xb5\x2f\xfd"),
    }
    page = drop(window, write_raw(tmp_path / "m", shown | refused))
    for name in [*shown, *refused]:
        pick(page, name)
        view = array_view(page)
        assert (view.plane is not None, view.shown is view.message) == (
            name in shown,
            name in refused,
        )
        assert name in shown or name in view.message.text()
        window.grab()
    show_second_panel(page)
    for name in [*shown, *refused]:
        pick(page, name)
        assert (named(page, "Quality against retention").drawing is not None) == (name == "zeros")


def test_a_file_without_tensors_says_so(window, tmp_path):
    page = drop(window, write_raw(tmp_path / "m", {}))
    assert "no tensors" in array_view(page).message.text()
    assert "no layer numbers" in show_view(page, "Layers").heatmap.message


def test_the_selection_and_the_zoom_come_back(window, compressed, original, monkeypatch):
    page = drop(window, compressed)
    answer_file_dialogs(monkeypatch, original)
    choose(window, "weights.compare")
    wait_until(lambda: page.current_view == "Compare")
    show_view(page, "Layers").measure.setCurrentText("true ratio")
    show_view(page, "Tensors")
    pick(page, V_PROJ)
    type_into(named(page, "Filter tensors"), "proj")
    press(named(page, "Fragments to decode"), Qt.Key.Key_Left)
    wheel(named(page, "Tensor values"), 5)
    state = json.loads(json.dumps(page.state()))
    zoom = named(page, "Tensor values").zoom_state()
    choose(window, "reload")
    page = window.page
    wait_until(lambda: named(page, "Tensor values").zoomed)
    np.testing.assert_allclose(named(page, "Tensor values").zoom_state(), zoom)
    assert named(page, "Fragments to decode").value() == 7
    assert show_view(page, "Compare").heatmap.picture.title == V_PROJ
    assert show_view(page, "Layers").heatmap.picture.unit == "true ratio"
    assert page.selection() == state["selection"]
    page.restore({"selection": dict.fromkeys(state["selection"], "nonsense")})
    settle()
    assert page.selected.name == V_PROJ


@pytest.mark.parametrize("view", ["Tensors", "Layers", "Compare"])
def test_controls_have_names_and_take_the_focus(window, compressed, view):
    shown = show_view(drop(window, compressed), view)
    kinds = QAbstractButton, QAbstractItemView, QAbstractSlider, QComboBox
    controls = [c for kind in kinds for c in shown.findChildren(kind) if c.isVisible()]
    controls = [c for c in controls if not (c.inherits("QScrollBar") or c.inherits("QHeaderView"))]
    assert controls
    assert all(c.accessibleName() and c.focusPolicy() & Qt.FocusPolicy.TabFocus for c in controls)


def test_render_draws_the_heatmap(compressed, tmp_path):
    assert runglass_child("render", compressed, "-o", tmp_path / "w.png").status == 0
    image = QImage(str(tmp_path / "w.png"))
    colors = [image.pixelColor(x, image.height() // 2) for x in range(100, image.width() * 2 // 3)]
    assert any(c.red() > c.blue() + 20 for c in colors)
    assert any(c.blue() > c.red() + 20 for c in colors)


def test_further_axes_get_sliders_which_the_norms_follow_and_come_back(window, tmp_path):
    values = noise(20, 30, 3, 3)
    page = drop(window, write_raw(tmp_path / "m", {"conv": plain(values)}))
    press(named(page, "axis 2", QAbstractSlider), Qt.Key.Key_End)
    for _ in ("as moved", "as restored"):
        np.testing.assert_array_equal(values_shown(window.page), values[:, :, 2, 0])
        ((_, line),) = named(window.page, "Row norms").shown.tracks.lines()
        np.testing.assert_allclose(line.series.y, np.linalg.norm(values[:, :, 2, 0], axis=1), 1e-6)
        choose(window, "reload")


def test_the_zoom_stays_while_the_fragments_change(window, compressed):
    page = drop(window, compressed)
    wheel(heatmap := named(page, "Tensor values"), 5)
    zoom = heatmap.zoom_state()
    press(named(page, "Fragments to decode"), Qt.Key.Key_Left)
    np.testing.assert_allclose(heatmap.zoom_state(), zoom)


def test_a_sample_gives_way_to_the_figures_of_the_whole_tensor(window, tmp_path, monkeypatch):
    monkeypatch.setattr(array_statistics, "SAMPLE_BYTES", 1)
    values = noise(1100, 1000)
    page = drop(window, write_raw(tmp_path / "m", {"w": plain(values)}))
    assert page.statistics.histogram.drawing.series[0].y.sum() == values.size
    assert "sample" not in page.inspector.text()


@pytest.fixture
def layered(tmp_path):
    tensors = {f"h.{n}.w": np.full((20, 20), 1.0) for n in range(3)}
    tensors["h.0.w"][:10], tensors["h.1.w"][3, 4], tensors["h.2.w"][0, :2] = 3, -9, np.nan
    return write_raw(tmp_path / "m", {name: plain(values) for name, values in tensors.items()})


def test_the_table_and_the_map_show_each_tensors_figures(window, layered):
    page = drop(window, layered)
    tree, header = page.tensors.tree, page.tensors.tree.header()
    click(named(page, "Flat list"))
    assert [row[7:] for row in cells(tree)] == [
        ["3", "1", "0"],
        ["9", "0.499", "0"],
        ["1", "0", "2"],
    ]
    for column, first in ((7, "h.1.w"), (8, "h.0.w"), (9, "h.2.w")):
        click(header, QPoint(header.sectionViewportPosition(column) + 20, 8))
        assert cells(tree)[0][0] == first
    layers = show_view(page, "Layers")
    for measure, expected in (("largest magnitude", [3, 9, 1]), ("NaN count", [0, 0, 2])):
        layers.measure.setCurrentText(measure)
        settle()
        assert layers.heatmap.picture.matrix.values.tolist() == [expected]


def test_a_large_model_is_measured_only_when_asked_and_can_be_stopped(window, layered, monkeypatch):
    monkeypatch.setattr(survey, "UNASKED_BYTES", 100)
    page = drop(window, layered)
    assert cells(page.tensors.tree)[0][7:] == ["", "", ""]
    may_go_on = threading.Event()
    monkeypatch.setattr(survey, "give_way", lambda: may_go_on.wait(30))
    named(page, "Measure tensors").click()
    wait_until(
        lambda: any(
            b.text() == "Stop" and b.isVisible() for b in page.findChildren(QAbstractButton)
        )
    )
    named(page, "Stop").click()
    may_go_on.set()
    settle()
    assert not page.survey.is_complete
    click(named(page, "Measure tensors"))
    assert cells(page.tensors.tree)[0][7::2] == ["9", "2"]
