import numpy as np
import pytest
import zarr
from PySide6.QtCore import Qt
from PySide6.QtGui import QColor
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from runglass.app.application import DEMO_RUN
from runglass.models.runs.thumbnails import Thumbnails
from runglass.views.runs.text import TokenText
from tests.backend.runs.made import (
    causal_attention,
    corrupt_head,
    edit_json,
    expected_of_sample,
    make_run,
)
from tests.support.data import DATA, unpack
from tests.support.window import (
    answer_file_dialogs,
    choose,
    click,
    drop,
    hover,
    named,
    press,
    problems,
    settle,
    wait_until,
    wheel,
)

Key, Modifier = Qt.Key, Qt.KeyboardModifier
BRIGHTEST, DARKEST = QColor("#fde724"), QColor("#440154")


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = unpack("gpt2_baseline.zip", tmp_path_factory.mktemp("sample"))
    return zarr.open(folder / "tensors" / "attention.zarr", mode="r")[...].astype("f4")


def color_at(heatmap, row, column):
    return (
        heatmap.viewport().grab().toImage().pixelColor(heatmap.position_of(row, column).toPoint())
    )


def is_near(color, other):
    return np.abs(np.subtract(color.getRgb(), other.getRgb())).max() < 16


def pick(view, name, text):
    named(view, name).setCurrentText(text)
    settle()


def test_dropping_the_sample_shows_the_stripe_and_the_timeline(window):
    view = drop(window, DATA / "gpt2_baseline.zip").show_view("Attention")
    heatmap = view.heatmap
    assert heatmap.picture.title == "Head 4.11 · step 5"
    assert all(is_near(color_at(heatmap, row, row - 1), BRIGHTEST) for row in range(10, 30))
    assert is_near(color_at(heatmap, 20, 5), DARKEST)
    assert not is_near(color_at(heatmap, 5, 20), DARKEST), "the causal half is not zero"
    assert [line.isVisible() for line in view.steps.charts] == [True] * 3
    assert len(view.heads.grid.images) == 144
    assert problems(window) == []


def test_arrow_keys_work_at_once_and_stop_at_the_edges(view, stored):
    for key in (Key.Key_Right, Key.Key_Left, Key.Key_Down, Key.Key_Comma):
        QTest.keyClick(QApplication.focusWidget(), key)
    settle()
    np.testing.assert_array_equal(view.picture.cells, stored[4, 5, 10, :31, :31])
    assert (named(view, "Layer").value(), named(view, "Head").value()) == (5, 10)
    assert view.steps.slider.value() == 4


def test_hover_gives_the_exact_value_and_both_tokens(view, stored):
    hover(view.heatmap, view.heatmap.position_of(3, 2))
    value, query, key = view.heatmap.readout.text().splitlines()
    assert np.float32(value.split()[-1]) == stored[5, 4, 11, 3, 2]
    assert (query.split()[-1], key.split()[-1]) == ("␣anchor", "␣violet")


def test_a_click_on_a_thumbnail_selects_its_head(view, stored):
    grid = view.heads.grid
    click(grid, grid.position_of((6, 9)))
    np.testing.assert_array_equal(view.picture.cells, stored[5, 6, 9])


def test_mean_max_and_rollout_of_a_layer(view, stored):
    pick(view, "Show", "Layer mean")
    np.testing.assert_allclose(view.picture.cells, stored[5, 4].mean(axis=0), atol=1e-6)
    pick(view, "Show", "Layer max")
    np.testing.assert_array_equal(view.picture.cells, stored[5, 4].max(axis=0))
    pick(view, "Show", "Rollout")
    named(view, "Layer").setValue(11)
    settle()
    expected = np.array(expected_of_sample()["rollout_last_row"])
    np.testing.assert_allclose(
        view.picture.cells[-1, 1:], expected[1:] / expected[1:].sum(), atol=1e-3
    )
    click(named(view, "Skip first"))
    np.testing.assert_allclose(view.picture.cells[-1], expected, atol=1e-4)


def test_the_scale_can_leave_the_first_token_out_and_bend(view, page, stored):
    page.model.select(layer=10, head=2)
    settle()
    assert view.heatmap.rendering.scale.high == stored[5, 10, 2, :, 1:].max() < 0.9
    click(named(view, "Skip first"))
    assert view.heatmap.rendering.scale.high == 1
    pick(view, "Colour scale", "log")
    pick(view, "Colour map", "grey")
    assert view.heatmap.rendering.scale.curve == "log"
    assert is_near(color_at(view.heatmap, 0, 0), QColor("white"))


def test_words_sum_over_keys_and_average_over_queries(view, stored):
    click(named(view, "Words"))
    assert view.picture.rows.labels[4:6] == ["␣muffin", "␣glacier"]
    assert view.picture.cells[4, 4] == pytest.approx(stored[5, 4, 11, 4:6, 4:6].sum() / 2)
    click(view.heatmap, view.heatmap.position_of(5, 4))
    assert view.model.selection.link == (range(6, 7), range(4, 6))


def test_lines_show_the_strong_links_and_a_click_chooses_one(view):
    click(named(view, "Lines"))
    assert view.lines.isVisible()
    assert {(q, q - 1) for q in range(10, 30)} <= set(view.lines.lines.levels[-1])
    click(view.lines, view.lines.position_of(9))
    assert view.model.selection.link == (range(9, 10), range(8, 9))
    assert view.lines.highlighted.levels[-1] == [(9, 8)]


def test_play_shows_every_step_and_stops(view):
    seen = []
    view.heatmap.loaded.connect(lambda picture: seen.append(len(picture.cells)))
    press(view.heatmap, Key.Key_Space)
    wait_until(lambda: not view.steps.play.isChecked())
    settle()
    assert seen == [27, 28, 29, 30, 31, 32]


def test_the_strip_and_the_slider_move_the_step(view):
    entropy = view.steps.charts[1]
    click(entropy, entropy.position_of(2))
    assert (len(view.picture.cells), view.model.selection.tokens) == (29, (29,))
    press(view.steps.slider, Key.Key_Home)
    assert len(view.picture.cells) == 27


def test_zooming_out_hides_no_strong_cell(window, tmp_path):
    values = causal_attention(steps=1, layers=1, heads=1, prompt=900)
    values[..., :50, 1:] = 0
    values[0, 0, 0, 701, 333] = 1
    view = drop(window, make_run(tmp_path, values)).show_view("Attention")
    assert view.heatmap.width() < 900
    image = view.heatmap.viewport().grab().toImage()
    x, y = view.heatmap.position_of(701, 333).toPoint().toTuple()
    around = [image.pixelColor(x + a, y + b) for a in range(-2, 3) for b in range(-2, 3)]
    assert any(is_near(color, BRIGHTEST) for color in around)
    thumbnail = view.heads.grid.images[0, 0]
    assert is_near(thumbnail.pixelColor(333 // 15, 701 // 15), BRIGHTEST)


def test_a_corrupt_head_is_marked_and_never_drawn(window, tmp_path):
    folder = make_run(tmp_path)
    corrupt_head(folder, 2, 1, 1)
    view = drop(window, folder).show_view("Attention")
    grid = view.heads.grid
    assert [head for head, image in grid.images.items() if image is None] == [(1, 1)]
    click(grid, grid.position_of((1, 1)))
    assert view.heatmap.picture is None
    assert "corrupt" in view.heatmap.message
    assert len(problems(window)) == 1
    pick(view, "Show", "Layer mean")
    assert "corrupt and left out: 1.1" in view.picture.note
    press(view.heatmap, Key.Key_Left)
    assert view.picture.title == "Head 1.0 · step 2"


def test_nan_is_shown_and_listed(window, tmp_path):
    values = causal_attention(layers=1, heads=1)
    values[2, 0, 0, 3, 1] = np.nan
    view = drop(window, make_run(tmp_path, values)).show_view("Attention")
    assert is_near(color_at(view.heatmap, 3, 1), QColor("#ff4fa3"))
    assert "head 0.0 of step 2 holds NaN" in problems(window)[0]


def test_a_large_grid_loads_what_is_in_sight_first(window, tmp_path):
    folder = make_run(tmp_path, np.eye(3, dtype="f2")[None, None, None])
    edit_json(
        folder / "tensors/attention.zarr/.zarray", lambda a: a.update(shape=[1, 80, 64, 3, 3])
    )
    page = drop(window, folder)
    grid = page.show_view("Attention").heads.grid
    page.model.select(layer=79, head=63)
    assert grid.head_at(grid.position_of((79, 63))) == (79, 63)
    batches = []
    grid.findChild(Thumbnails).arrived.connect(batches.append)
    page.model.select(curve="log")
    settle()
    order = [head for batch in batches for head in batch]
    assert len(order) == len(set(order)) == 80 * 64
    assert order.index((79, 63)) < 500 < order.index((20, 0))


def test_the_picture_exports_as_an_array(window, view, stored, tmp_path, monkeypatch):
    answer_file_dialogs(monkeypatch, tmp_path / "head.npy")
    choose(window, "export")
    np.testing.assert_array_equal(np.load(tmp_path / "head.npy"), stored[5, 4, 11])


def test_cells_can_be_reached_by_keyboard(view):
    press(view.heatmap, Key.Key_Left, Modifier.ControlModifier)
    press(view.heatmap, Key.Key_Up, Modifier.ControlModifier)
    assert view.heatmap.marked == (30, 30)
    assert "actus" in view.heatmap.readout.text()


def test_selection_and_zoom_come_back(window, page, view):
    page.model.select(layer=7, head=2, curve="log", order="entropy")
    page.model.select_tokens([28])
    wheel(view.heatmap, 4)
    side = view.heads.grid.cells.side
    press(view.heads.grid, Key.Key_Plus)
    assert view.heads.grid.cells.side > side
    selection, zoom = page.model.selection, view.heatmap.zoom_state()
    window.trigger("reload")
    wait_until(lambda: window.page and window.page.main_figure().zoomed)
    assert window.page.model.selection == selection
    np.testing.assert_allclose(window.page.main_figure().zoom_state(), zoom)


def test_lines_that_were_zoomed_out_again_grow_with_the_steps(page, view):
    page.model.select(step=0, lines=True)
    settle()
    wheel(view.lines, 1)
    wheel(view.lines, -3)
    page.model.select_step(5)
    settle()
    assert view.lines.view.viewRange()[1] == [0, 32]


def test_the_text_never_fills_the_page_while_a_run_opens(window, monkeypatch):
    heights, paint = set(), TokenText.paint

    def noting_height(text, *arguments):
        heights.add(text.height())
        paint(text, *arguments)

    monkeypatch.setattr(TokenText, "paint", noting_height)
    page = drop(window, DATA / "gpt2_baseline.zip")
    assert max(heights) < page.height() / 4


def test_the_selected_thumbnail_shows_whole_in_a_small_window(window):
    window.resize(900, 480)
    page = drop(window, DEMO_RUN)
    settle()
    grid = page.show_view("Attention").heads.grid
    assert grid.verticalScrollBar().maximum() > 0
    place = grid.cells.rect(page.model.selection.place).translated(grid._origin())
    assert grid._window().contains(place)
