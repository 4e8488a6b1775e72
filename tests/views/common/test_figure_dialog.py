"""Figures for a paper, read back by programs that are not Qt."""

import re
import threading

import numpy as np
import pypdfium2
import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QFontDatabase, QGuiApplication
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractScrollArea, QSplitter

from runglass.app.application import DEMO_EXPLANATION, DEMO_RUN
from runglass.backend.data.axis import Axis
from runglass.backend.data.matrix import DenseMatrix, Picture
from runglass.views.common.figure_dialog import FigureDialog
from runglass.views.common.heatmap import Heatmap
from tests.support.data import DATA
from tests.support.figures import fill_in, open_dialog, pdf_page, pixels_of, save_figure, svg_texts
from tests.support.window import choose, click, drop, named, press, settle, show_view

VIRIDIS_ENDS = np.array([[68, 1, 84], [253, 231, 37]])
WORDS = ["<s>", "a&b", 'font-family="x"', "Mary"]


@pytest.fixture
def heatmap(window):
    made = Heatmap("Board")
    made.setParent(window)
    made.resize(300, 200)
    made.show()
    return made


def show(heatmap, matrix, labels=None, **options):
    picture = Picture(matrix, Axis("query", labels), Axis("key"), "weight", "Own", **options)
    heatmap.load(lambda _: picture)
    settle()


def board(side):
    return DenseMatrix((np.add.outer(np.arange(side), np.arange(side)) % 2).astype(float))


def is_cell(pixels):
    return (np.abs(pixels[..., None, :] - VIRIDIS_ENDS).max(axis=-1) <= 1).any(axis=-1)


def cell_area(pixels):
    """The rows and the columns that the heatmap takes."""
    cells = is_cell(pixels)
    rows, columns = (np.flatnonzero(sums > sums.max() / 2) for sums in (cells.sum(1), cells.sum(0)))
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)


def status(dialog):
    return named(dialog, "About the figure").text()


@pytest.mark.parametrize("outlines", [False, True])
@pytest.mark.parametrize("suffix", [".pdf", ".svg"])
def test_other_renderers_show_the_labels_and_sharp_cells_at_the_size_asked_for(
    heatmap, monkeypatch, tmp_path, suffix, outlines
):
    show(heatmap, board(4), WORDS)
    choices = {"Width": 101.6, "Fit": False, "Height": 76.2, "Text_as_outlines": outlines}
    path = save_figure(heatmap, monkeypatch, tmp_path / f"f{suffix}", **choices)
    ours = pixels_of(save_figure(heatmap, monkeypatch, tmp_path / "f.png"), 300)
    theirs = pixels_of(path, 300)
    assert ours.shape == (900, 1200, 3) and theirs.shape == pytest.approx(ours.shape, abs=1)
    rows, columns = cell_area(ours)
    assert is_cell(theirs[rows, columns]).mean() > 0.98
    for words in (np.s_[:, : columns.start - 15], np.s_[: rows.start - 15, :]):
        ink = [(255 - pixels[words]).sum() for pixels in (ours, theirs)]
        assert ink[0] > 100_000 and ink[1] == pytest.approx(ink[0], rel=0.25)


def test_an_svg_keeps_text_as_text_in_a_font_that_exists(heatmap, monkeypatch, tmp_path):
    show(heatmap, board(4), WORDS)
    path = save_figure(heatmap, monkeypatch, tmp_path / "f.svg", Title="<b>Mine</b>")
    assert {*WORDS, "<b>Mine</b>"} <= set(svg_texts(path)) and "Own" not in svg_texts(path)
    (fonts,) = set(re.findall(r'<text [^>]*font-family="([^"]*)"', path.read_text()))
    first, *others = (name.strip(" '") for name in fonts.split(","))
    assert first == "DejaVu Sans" and first in QFontDatabase.families()
    assert {"Arial", "sans-serif"} <= set(others)


def test_a_pdf_has_the_font_size_asked_for_and_no_jpeg(heatmap, monkeypatch, tmp_path):
    show(heatmap, board(4), WORDS)
    widths = []
    for points in (6, 12):
        path = save_figure(heatmap, monkeypatch, tmp_path / "f.pdf", Font_size=points, Title="Hand")
        page = pdf_page(path)
        text = page.get_textpage()
        left, _, right, _ = text.get_charbox(text.get_text_range().index("H"), loose=True)
        widths.append(right - left)
    assert widths == pytest.approx([6 * 0.837, 12 * 0.837], rel=0.05)  # DejaVu's bold H
    images = [each for each in page.get_objects() if isinstance(each, pypdfium2.PdfImage)]
    assert images and all(image.get_filters() == ["FlateDecode"] for image in images)


def test_a_small_plot_is_read_again_in_the_detail_of_the_paper(heatmap, monkeypatch, tmp_path):
    threads = set()

    class Watched(DenseMatrix):
        def tile(self, *arguments, **options):
            threads.add(threading.current_thread())
            return super().tile(*arguments, **options)

    show(heatmap, Watched(board(600).values))
    before = heatmap.grab().toImage()
    pixels = pixels_of(save_figure(heatmap, monkeypatch, tmp_path / "f.png", Width=150), 300)
    rows, columns = cell_area(pixels)
    line = pixels[rows.start + 9, columns, 0]
    assert np.count_nonzero(np.diff(line)) == 599
    assert threads and threading.main_thread() not in threads
    assert heatmap.grab().toImage() == before


def test_typing_a_title_reads_nothing_again(heatmap, monkeypatch):
    matrix = board(600)
    show(heatmap, matrix)
    dialog = open_dialog(heatmap)
    monkeypatch.setattr(matrix, "tile", None)
    fill_in(dialog, Title="Another")
    assert b">Another<" in dialog.sheet.content(".svg") and not heatmap.message


def test_settings_come_back_and_damaged_ones_do_not_matter(
    heatmap, monkeypatch, tmp_path, private_home
):
    show(heatmap, board(4))
    choices = {"Unit": "inches", "Width": 3.5, "Font_size": 7, "Format": "PNG", "Resolution": 200}
    assert (
        pixels_of(save_figure(heatmap, monkeypatch, tmp_path / "f.png", **choices), 0).shape[1]
        == 700
    )
    dialog = open_dialog(heatmap)
    assert [named(dialog, name).text() for name in ("Width", "Font size")] == ["3.50 in", "7.0 pt"]
    click(named(dialog, "Copy"))
    assert QGuiApplication.clipboard().image().width() == 700
    (private_home / "config" / "figure.json").write_text('{"width": -4}')
    assert named(open_dialog(heatmap), "Width").text() == "140.0 mm"


def test_too_many_pixels_are_refused_with_a_way_out(heatmap):
    show(heatmap, board(4))
    dialog = open_dialog(heatmap, Width=1000, Resolution=1200, Format="PNG")
    assert "lower dpi" in status(dialog) and not named(dialog, "Save…").isEnabled()


def test_heads_go_side_by_side_and_leave_the_selection_alone(window, monkeypatch, tmp_path):
    page = drop(window, DEMO_RUN)
    settle()
    selection, heatmap = page.selection(), page.main_figure()
    dialog = open_dialog(heatmap, Heads="5.5, 12.0")
    assert "no head 12.0" in status(dialog) and not named(dialog, "Save…").isEnabled()
    click(named(dialog, "Cancel"))
    path = save_figure(heatmap, monkeypatch, tmp_path / "f.svg", Heads="5.5, 4.11, 6.9")
    texts = svg_texts(path)
    assert [text for text in texts if "Head" in text] == ["Head 5.5", "Head 4.11", "Head 6.9"]
    assert (texts.count("query"), texts.count("key"), texts.count("step 5")) == (1, 3, 1)
    assert page.selection() == selection


def test_a_text_has_all_its_lines_however_few_show(window, monkeypatch, tmp_path):
    page = drop(window, DEMO_RUN)
    settle()
    text, splitters = named(page, "Text", QAbstractScrollArea), page.findChildren(QSplitter)
    before = text.geometry(), [splitter.sizes() for splitter in splitters]
    dialog = open_dialog(text, Title="", Width=60, Font_size=10, Fit=False, Height=20)
    assert "only with type of" in status(dialog)
    click(named(dialog, "Cancel"))
    assert (text.geometry(), [splitter.sizes() for splitter in splitters]) == before
    path = save_figure(text, monkeypatch, tmp_path / "f.pdf", Title="", Width=60, Font_size=14)
    words = "".join(pdf_page(path).get_textpage().get_text_range().split())
    assert words.endswith("".join("".join(t.text for t in page.model.contents.tokens).split()))
    assert (pixels_of(path, 200)[-3:] == 255).all()


def test_a_ramp_that_fades_also_fades_in_a_pdf(window, monkeypatch, tmp_path):
    page = drop(window, DEMO_EXPLANATION)
    settle()
    salience = named(page, "Salience")
    ours, theirs = (
        pixels_of(save_figure(salience, monkeypatch, tmp_path / name, Title=""), 300)
        for name in ("f.png", "f.pdf")
    )
    assert np.ptp(theirs, axis=-1).max() == pytest.approx(np.ptp(ours, axis=-1).max(), abs=10)


def test_all_plots_of_a_trace_make_one_figure(window, monkeypatch, tmp_path):
    page = drop(window, DATA / "eight_schools_centered.zarr.zip")
    show_view(page, "Draws")
    choose(window, "plot.save")
    fill_in(window.findChild(FigureDialog), Width=90)
    click(named(window, "Cancel"))
    path = save_figure(
        page.main_figure(), monkeypatch, tmp_path / "f.svg", All_plots_of_this_view=True
    )
    assert {"draw", "density", "correlation"} <= set(svg_texts(path))


def test_closing_the_source_closes_the_dialog(window):
    page = drop(window, DEMO_RUN)
    settle()
    page.main_figure().save_figure()
    choose(window, "close")
    assert window.findChild(FigureDialog) is None


def test_0_shows_everything_though_the_plot_was_never_clicked(window):
    page = drop(window, DEMO_RUN)
    settle()
    heatmap = page.main_figure()
    middle = QPointF(heatmap.mapTo(window, heatmap.rect().center()))
    for focus_then in (None, page.tabs.tabBar()):
        window.panels.sources.setFocus()
        QTest.wheelEvent(window.windowHandle(), middle, QPoint(0, 360))
        settle()
        assert heatmap.zoomed
        window.refresh()
        press(focus_then or window.focusWidget(), Qt.Key.Key_0)
        assert not heatmap.zoomed


def test_a_low_figure_shrinks_its_type_before_it_loses_its_cells(window, monkeypatch, tmp_path):
    figure = drop(window, DEMO_RUN).main_figure()
    size = {"Width": 60, "Fit": False, "Height": 35}
    dialog = open_dialog(figure, **size)
    assert "only with type of" in status(dialog)
    click(named(dialog, "Cancel"))
    path = save_figure(figure, monkeypatch, tmp_path / "f.pdf", **size)
    assert is_cell(pixels_of(path, 254)).sum() > 10 * 100  # ten square millimetres
