import csv
from xml.etree import ElementTree

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication, QImage

from runglass.backend.core.errors import DamagedError
from runglass.backend.data.axis import Axis
from runglass.backend.data.matrix import DenseMatrix, Picture
from runglass.views.common.heatmap import Heatmap
from runglass.views.common.limits_control import LimitsControl
from tests.support.figures import save_figure, svg_texts
from tests.support.window import (
    answer_file_dialogs,
    choose,
    click,
    hover,
    press,
    settle,
    type_into,
    wheel,
)

VIRIDIS_LOW, VIRIDIS_HIGH = 0xFF440154, 0xFFFDE725
TOKENS = ["<s>", "=cmd", "a&b"]


@pytest.fixture
def heatmap(place):
    return place(Heatmap("Test"))


def show(heatmap, values, masked=None, labels=None):
    picture = Picture(DenseMatrix(values, masked), Axis("query", labels), Axis("key", labels), "w")
    heatmap.load(lambda _: picture)
    settle()


def cell_pixels(heatmap):
    area = heatmap.view.mapRectToScene(heatmap.view.rect()).toAlignedRect()
    image = heatmap.grab(area).toImage().convertToFormat(QImage.Format.Format_ARGB32)
    return np.frombuffer(image.constBits(), np.uint32).copy()


def is_close(pixels, color):
    channels = pixels.view(np.uint8).reshape(-1, 4).astype(int)
    return (abs(channels - list(color.to_bytes(4, "little"))) < 4).all(axis=1)


@pytest.mark.parametrize("cell", [(0, 0), (1777, 613), (3000, 2502)])
def test_zooming_out_never_hides_a_strong_cell(heatmap, cell):
    values = np.zeros((3001, 2503), np.float32)
    values[cell] = 1
    show(heatmap, values)
    assert is_close(cell_pixels(heatmap), VIRIDIS_HIGH).any()


def test_zooming_in_ends_at_the_real_cells_and_a_double_click_goes_back(heatmap, qtbot):
    show(heatmap, np.arange(4e6).reshape(2000, 2000))
    wheel(heatmap, 15, heatmap.position_of(500, 1500))
    detail = heatmap.rendering.detail
    assert detail.rows.step == 1 and 500 in detail.rows and len(detail.rows) < 100
    hover(heatmap, heatmap.position_of(500, 1500))
    assert heatmap.readout.text().splitlines() == ["w:  1001500.0", "query 500", "key 1500"]
    qtbot.mouseDClick(heatmap.viewport(), Qt.MouseButton.LeftButton)
    settle()
    assert heatmap.rendering.detail.rows.stop == 2000


def test_after_zooming_out_again_a_larger_picture_shows_whole(heatmap):
    show(heatmap, np.eye(10))
    wheel(heatmap, 3)
    wheel(heatmap, -9)
    show(heatmap, np.eye(20))
    assert heatmap.view.viewRange() == [[0, 20], [0, 20]]


def test_masked_cells_look_different_from_zero(heatmap):
    show(heatmap, np.zeros((2, 1)), masked=np.array([[True], [False]]))
    assert is_close(cell_pixels(heatmap), VIRIDIS_LOW).mean() == pytest.approx(0.5, abs=0.02)


def test_cells_are_chosen_by_mouse_and_keyboard(heatmap):
    show(heatmap, np.eye(3), labels=TOKENS)
    chosen = []
    heatmap.cell_chosen.connect(lambda *cell: chosen.append(cell))
    click(heatmap, heatmap.position_of(1, 0))
    press(heatmap, Qt.Key.Key_Up)
    assert chosen == [(1, 0), (0, 0)]
    assert "query 0:  <s>" in heatmap.readout.text()


def test_a_failed_read_replaces_the_old_picture(heatmap, window):
    def corrupt(progress):
        raise DamagedError("0.1.2", "the chunk is corrupt")

    show(heatmap, np.eye(3))
    heatmap.load(corrupt)
    settle()
    assert heatmap.message == "0.1.2: the chunk is corrupt"
    assert not is_close(cell_pixels(heatmap), VIRIDIS_LOW).any()


def test_figures_are_white_in_the_dark_theme_and_keep_text_as_text(
    heatmap, window, monkeypatch, tmp_path
):
    choose(window, "theme")
    show(heatmap, np.eye(3), labels=TOKENS)
    for name in ("f.png", "f.svg", "f.pdf"):
        save_figure(heatmap, monkeypatch, tmp_path / name)
    heatmap.copy_figure()
    settle()
    for image in (QImage(str(tmp_path / "f.png")), QGuiApplication.clipboard().image()):
        assert image.pixelColor(40, 40).name() == "#ffffff" and image.width() > 1500
    drawing = ElementTree.parse(tmp_path / "f.svg")
    assert {*TOKENS, "query", "key", "w"} <= {e.text for e in drawing.findall(".//{*}text")}
    assert (tmp_path / "f.pdf").read_bytes().startswith(b"%PDF")
    assert heatmap.theme.is_dark


def test_exported_data_has_labels_and_leaves_masked_cells_empty(heatmap, monkeypatch, tmp_path):
    show(heatmap, np.eye(3), ~np.tri(3, dtype=bool), TOKENS)
    answer_file_dialogs(monkeypatch, tmp_path / "data")
    heatmap.export_figure_data()
    settle()
    rows = list(csv.reader((tmp_path / "data.csv").read_text().splitlines()))
    assert (rows[0][1:], rows[2]) == (["<s>", "'=cmd", "a&b"], ["'=cmd", "0.0", "1.0", ""])


def show_picture(heatmap, values, rows=None, **options):
    picture = Picture(DenseMatrix(values), rows or Axis("y"), Axis("x"), "K", **options)
    heatmap.load(lambda _: picture)
    settle()


def color_at(heatmap, row, column):
    return heatmap.grab().toImage().pixelColor(heatmap.position_of(row, column).toPoint())


def test_north_is_up_and_hover_gives_the_coordinate(heatmap):
    latitude = Axis("lat", coordinates=np.array([-30.0, 0.0, 30.0]), unit="degrees_north")
    show_picture(heatmap, np.array([[0.0], [0.0], [1.0]]), latitude, upward=True)
    assert heatmap.position_of(2, 0).y() < heatmap.position_of(0, 0).y()
    assert color_at(heatmap, 2, 0).rgba() == VIRIDIS_HIGH
    click(heatmap, heatmap.position_of(1, 0))
    press(heatmap, Qt.Key.Key_Up)
    lines = ["K:  1.0", "lat:  30.0 degrees_north  (index 2)", "x 0"]
    assert heatmap.readout.text().splitlines() == lines


@pytest.mark.parametrize("full", [np.uint8(255), np.float32(1)])
def test_channels_show_as_colours_in_square_pixels(heatmap, full):
    pixels = np.array([[[1, 0, 0], [0, 1, 1]]], full.dtype) * full
    channels = tuple(DenseMatrix(pixels[..., n]) for n in range(3))
    show_picture(heatmap, pixels[..., 0], channels=channels)
    assert [color_at(heatmap, 0, n).name() for n in (0, 1)] == ["#ff0000", "#00ffff"]
    assert heatmap.view.width() == pytest.approx(2 * heatmap.view.height(), abs=3)
    hover(heatmap, heatmap.position_of(0, 1))
    assert heatmap.readout.text().splitlines()[1:3] == [f"green:  {full}", f"blue:  {full}"]


def test_typed_limits_recolour_and_the_bar_says_where_they_clip(heatmap, place):
    control = place(LimitsControl(), 400, 30)
    control.changed.connect(heatmap.set_limits)
    heatmap.loaded.connect(lambda: control.show_automatic(*heatmap.rendering.limits))
    show_picture(heatmap, np.array([[1.0, 2.0, 100.0]]))
    assert (control.high.text(), heatmap.rendering.clipped) == ("100", (False, False))
    for text in ("2", "many", "nan"):
        type_into(control.high, text)
        press(control.high, Qt.Key.Key_Return)
        assert (control.limits, heatmap.rendering.clipped) == ((1, 2), (False, True))
    assert color_at(heatmap, 0, 1).rgba() == VIRIDIS_HIGH
    click(control.automatic)
    settle()
    assert heatmap.rendering.limits == (1, 100)


def test_zero_is_dark_in_the_dark_theme_alone(heatmap, window):
    show_picture(heatmap, np.array([[-1.0, 0.0, 1.0]]), signed=True)
    assert color_at(heatmap, 0, 1).lightness() > 200
    choose(window, "theme")
    assert color_at(heatmap, 0, 1).lightness() < 60 < color_at(heatmap, 0, 2).lightness()


def test_a_colour_bars_title_is_cut_to_fit_a_low_plot(heatmap, monkeypatch, tmp_path):
    unit = "change in the logit difference, for a head"
    picture = Picture(DenseMatrix(np.eye(4)), Axis("query"), Axis("key"), unit)
    heatmap.load(lambda _: picture)
    settle()
    whole, cut = (
        next(text for text in svg_texts(path) if text.startswith("change in"))
        for height in (100, 35)
        for path in [save_figure(heatmap, monkeypatch, tmp_path / f"{height}.svg", Height=height)]
    )
    assert whole == unit and cut.endswith("…")
