import csv
import shutil

import numpy as np
import pytest
import scipy.stats
from PySide6.QtCore import QPointF, Qt

from runglass.backend.recording import RunWriter
from runglass.views.common.printing import to_file
from tests.backend.analysis.made import peaked_attention, write_run
from tests.backend.runs.made import byte_tokens, corrupt_head, make_run, write_tokenizer
from tests.support.data import DATA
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
    wait_until,
    wheel,
)

SAMPLES = (DATA / "gpt2_baseline.zip", DATA / "gpt2_ablated.zip")


@pytest.fixture(autouse=True)
def no_cached_tokenizers(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "empty"))


def compare(window, *paths):
    window.open(*paths, kind="run-comparison")
    settle()
    return window.page


def run_of(base, ids, seed=0, **options):
    return write_run(base, peaked_attention(2, 4, len(ids) - 1, seed), ids, **options)


def test_two_dropped_samples_part_at_the_first_generated_token(window):
    drop(window, *SAMPLES)
    choose(window, "compare")
    page = window.page
    view = show_view(page, "Text")
    assert "part at the first generated token" in view.summary.text()
    assert view.summary.text().startswith("P(␣orbit) fell from 0.89 in A to under 0.015 in B")
    assert cells(view.candidates)[0] == ["␣orbit", "0.888", "< 0.015", "< -0.873"]
    assert view.text.selected == 27
    logprobs = [series.y[0] for series in named(page, "Log-probability").drawing.series]
    assert logprobs == pytest.approx([-0.11832, -2.36837], abs=1e-4)
    assert named(page, "Entropy").drawing.rules[0].x == 0
    assert "none  →  4.11, 5.1" in page.inspector.text()
    assert cells(show_view(page, "Metadata"))[0][:3] == ["Ablated heads", "no", "none"]
    assert problems(window) == []


def test_tokens_are_chosen_by_mouse_and_keys(window, tmp_path):
    ids = list(range(400))
    page = compare(window, run_of(tmp_path, ids), run_of(tmp_path, [*ids[:-1], 7, 8], generated=2))
    text = show_view(page, "Text").text
    assert text.viewport().rect().contains(text.box_of(399)), "scrolled to the difference"
    click(text, text.box_of(398).center())
    assert "Position 398" in page.inspector.text()
    for _ in range(3):
        press(text, Qt.Key.Key_Right)
    assert "Position 400\nB: ␣t8" in page.inspector.text()
    below = text.box_of(400)
    press(text, Qt.Key.Key_Up)
    assert text.box_of(text.selected).top() < text.box_of(400).top()
    assert abs(text.box_of(text.selected).left() - below.left()) < below.width()


def test_the_parting_of_long_texts_stays_in_view_as_they_wrap(window, tmp_path):
    paths = (write_run(tmp_path, None, [*range(1500), last]) for last in (1, 2))
    text = show_view(compare(window, *paths), "Text").text
    assert text.viewport().rect().contains(text.box_of(1500))
    window.resize(window.width() - 150, window.height())
    settle()
    assert text.viewport().rect().contains(text.box_of(1500))


def test_long_prompts_are_cut_short_in_the_inspector(window, tmp_path):
    paths = (write_run(tmp_path, None, [first, *range(300)]) for first in (1, 2))
    text = compare(window, *paths).inspector.text()
    assert "→   t2 t0" in text and "t99" not in text


def test_the_cursor_goes_to_the_clicked_step_of_a_run_with_a_longer_prompt(window, tmp_path):
    paths = (run_of(tmp_path, list(range(length)), generated=3) for length in (5, 7))
    page = compare(window, *paths)
    chart = named(page, "Entropy")
    click(chart, chart.panel.view.mapViewToScene(QPointF(1, chart.drawing.series[1].y[1])))
    assert (page.selection()["position"], chart.cursor_x) == (5, 1)


def test_the_most_changed_head_opens_and_others_can_be_chosen(window):
    page = compare(window, *SAMPLES)
    view = show_view(page, "Attention")
    first, second, difference = view.heatmaps
    assert view.compared.text().endswith("same tokens: 0–26")
    assert [row[:2] for row in cells(view.ranking)[:2]] == [["8", "1"], ["9", "0"]]
    assert difference.picture.title == "B − A · head 8.1" and difference.picture.signed
    assert first.picture.limits == second.picture.limits
    assert first.picture.matrix.shape == (27, 27)
    click(named(view, "Whole texts"))
    hover(difference, difference.position_of(29, 3))
    assert difference.readout.text().startswith("no value")

    click_row(view.ranking, 1)
    assert first.picture.title == "A · head 9.0"
    a, b, change = (heatmap.picture.matrix.value(20, 3) for heatmap in view.heatmaps)
    assert change == pytest.approx(float(b) - float(a)) and change != 0
    press(second, Qt.Key.Key_Right)
    press(second, Qt.Key.Key_Down)
    assert second.picture.title == "B · head 10.1"
    assert view.ranking.selected_items() == [10 * 12 + 1]

    show_view(page, "Text")
    click(page.overview, page.overview.position_of(5, 6))
    assert (page.current_view, first.picture.title) == ("Attention", "A · head 5.6")


def test_in_a_small_window_the_cells_get_most_of_the_room(window):
    window.resize(800, 600)
    for heatmap in show_view(compare(window, *SAMPLES), "Attention").heatmaps:
        diagonal = heatmap.position_of(26, 26) - heatmap.position_of(0, 0)
        assert diagonal.x() > 200 and diagonal.y() > 100


def test_zoom_is_linked_and_comes_back_with_the_selection(window):
    page = compare(window, *SAMPLES)
    view = show_view(page, "Attention")
    click_row(view.ranking, 2)
    click(named(view, "Skip first"))
    wheel(view.heatmaps[2], 4)
    zoom = view.heatmaps[2].view.viewRange()
    assert zoom[0][1] - zoom[0][0] < 25
    assert np.allclose([heatmap.view.viewRange() for heatmap in view.heatmaps], zoom)

    press(named(view, "Heatmaps to show"), Qt.Key.Key_Down)
    assert [heatmap.isVisible() for heatmap in view.heatmaps] == [True, True, False]

    saved, selection = window.workspace(), page.selection()
    choose(window, "close")
    window.restore(saved)
    settle()
    view = window.page.show_view("Attention")
    wait_until(lambda: view.heatmaps[0].zoomed)
    assert window.page.selection() == selection
    assert np.allclose([heatmap.view.viewRange() for heatmap in view.heatmaps], zoom)


def test_a_damaged_selection_is_ignored_or_brought_within_bounds(window):
    page = compare(window, *SAMPLES)
    page.select({"layer": 99, "head": "1", "position": -4, "curve": "wavy", "skip_first": None})
    expected = {"layer": 11, "head": 1, "position": 0, "curve": "sqrt", "skip_first": True}
    unchanged = {"attention_set": "", "whole": False, "layout": "all", "by_position": False}
    assert page.selection() == expected | unchanged


def test_a_corrupt_head_is_named_and_the_other_run_still_shows(window, tmp_path):
    paths = run_of(tmp_path, [1, 2, 3]), run_of(tmp_path, [1, 2, 3], seed=1)
    corrupt_head(paths[1], 0, 0, 1)
    view = show_view(compare(window, *paths), "Attention")
    click_row(view.ranking, 7)
    first, second, difference = view.heatmaps
    assert cells(view.ranking)[7] == ["0", "1", "–", "–"]
    assert first.picture and "corrupt" in second.message and "corrupt" in difference.message
    assert len(problems(window)) == 1


@pytest.mark.parametrize("lack", ["attention", "No position"])
def test_what_cannot_be_compared_says_why_and_is_no_problem(window, tmp_path, lack):
    other = write_run(tmp_path, None, [4, 5]) if lack == "attention" else run_of(tmp_path, [4, 5])
    view = show_view(compare(window, run_of(tmp_path, [1, 2]), other), "Attention")
    assert lack in view.heatmaps[2].message and lack in view.ranking.empty_text
    assert problems(window) == []


def test_a_chosen_tokenizer_reveals_where_the_prompts_differ(window, tmp_path, monkeypatch):
    paths = make_run(tmp_path, name="one"), make_run(tmp_path, name="two", prompt="a b x d")
    page = compare(window, *paths)
    answer_file_dialogs(monkeypatch, write_tokenizer(tmp_path / "tokenizer.json", "abcdx"))
    click(page.notice.button)
    assert "position 2: c in A, x in B" in show_view(page, "Text").summary.text()
    assert page.notice.isHidden()


def test_it_follows_a_growing_run_and_outlives_a_vanished_one(window, tmp_path):
    done, weights = run_of(tmp_path, [1, 2, 3], generated=2), peaked_attention(2, 4, 2, seed=1)
    facts = {"model_name": "made/up", "prompt": " t1", "prompt_tokens": [(1, " t1")]}
    with RunWriter(tmp_path, max_tokens=2, **facts) as growing:
        page = compare(window, done, growing.path)
        summary = show_view(page, "Text").summary
        assert "A has 2 more" in summary.text()
        growing.add_step(2, " t2", attention=weights[..., :1, :1])
        growing.add_step(9, " t9", attention=weights)
    wait_until(lambda: "part at generated token 2" in summary.text())
    settle()
    shutil.rmtree(growing.path)
    view = show_view(page, "Attention")
    assert "not there any more" in view.heatmaps[1].message and view.heatmaps[0].picture


def test_the_aligned_texts_export_as_text(window, tmp_path, monkeypatch):
    paths = (run_of(tmp_path, [1, i], texts=["<s>", t]) for i, t in [(2, "=1+1"), (3, "b")])
    text = show_view(compare(window, *paths), "Text").text
    answer_file_dialogs(monkeypatch, tmp_path / "out.csv")
    text.export_figure_data()
    settle()
    rows = list(csv.reader((tmp_path / "out.csv").read_text().splitlines()))
    assert rows[1:] == [["0", "<s>", "<s>", "True"], ["1", "'=1+1", "b", "False"]]
    assert b"&lt;s&gt;" in to_file(text.sketch(), ".svg")


def test_tokens_of_different_widths_stay_above_each_other(window, tmp_path):
    texts = (["a", " i", " wonderful", " day"], ["a", " mammoth", " b", " day"])
    paths = (write_run(tmp_path, None, [1, n, n, 4], texts=texts[n]) for n in (0, 1))
    tokens = show_view(compare(window, *paths), "Text").text.tokens
    above, below = ([box.left() for _, box in tokens.boxes(0, row)] for row in (0, 1))
    assert above == pytest.approx(below, abs=1) and len(above) == 4


def test_a_line_break_in_one_text_may_part_the_bytes_of_a_character_in_the_other(window, tmp_path):
    paths = [
        make_run(tmp_path / str(number), texts=texts, prompt_texts=list("abcd"))
        for number, texts in enumerate([byte_tokens("我"), [".", "\n", "The"]])
    ]
    page = compare(window, *paths)
    text = show_view(page, "Text").text
    assert [len(list(text.tokens.boxes(1, row))) for row in (0, 1)] == [0, 1]
    for _ in range(2):
        press(text, Qt.Key.Key_Right)
    assert page.model.selection.position == 6


def written(base, names, probabilities, *, logits=True, **metadata):
    """A run of two steps that both take " Mary", with these probabilities in the second."""
    vocabulary, prompt = [" Mary", " John", " the", " a"], [(sum(map(ord, n)), n) for n in names]
    options = {"model_name": "toy", "prompt": "".join(names), "max_tokens": 2}
    with RunWriter(base, prompt_tokens=prompt, **options, **metadata) as run:
        for step, p in enumerate(([0.7, 0.2, 0.06, 0.04], probabilities)):
            weights = np.tril(np.ones((1, 2, len(names) + step, len(names) + step)))
            run.add_step(
                0,
                " Mary",
                attention=weights / weights.sum(-1, keepdims=True),
                logits=np.log(p) if logits else None,
                logprob=np.log(p[0]),
                top_k_tokens=[(vocabulary[i], p[i]) for i in np.argsort(p)[::-1][:2]],
            )
    return run.path


@pytest.mark.parametrize("logits", [True, False])
def test_a_changed_prediction_leads_though_the_texts_are_the_same(window, tmp_path, logits):
    before, after = [0.6, 0.06, 0.3, 0.04], [0.58, 0.31, 0.08, 0.03]
    runs = [written(tmp_path, ["a", "b"], p, logits=logits) for p in (before, after)]
    view = show_view(compare(window, *runs), "Text")
    assert "the same 4 tokens" in view.summary.text() and view.text.selected == 3
    assert view.divergence.isVisible() == logits
    if logits:
        assert view.summary.text().startswith("P(␣John) rose from 0.06 in A to 0.31 in B")
        assert cells(view.candidates)[1] == ["␣John", "0.060", "0.310", "+0.250"]
        divergences = view.divergence.drawing.series[0].y
        assert divergences == pytest.approx([0, scipy.stats.entropy(before, after)], abs=1e-6)
    else:
        assert view.summary.text().startswith("P(␣Mary) fell from 0.6 in A to 0.58 in B")
        assert cells(view.candidates)[1] == ["␣John", "< 0.300", "0.310", "> +0.010"]


def test_a_minimal_pair_is_compared_by_position_and_an_ablated_head_is_marked(window, tmp_path):
    p = [0.7, 0.2, 0.06, 0.04]
    first = written(tmp_path, ["to", " Mary", "!"], p, blocks=[4])
    second = written(tmp_path, ["to", " John", "!"], p, blocks=[4], ablated_heads=[[4, 0]])
    view = show_view(compare(window, first, second), "Attention")
    titles = [heatmap.picture.title for heatmap in view.heatmaps]
    assert titles == ["A · head 4.0", "B · head 4.0 (ablated)", "B − A · head 4.0"]
    assert view.heatmaps[2].picture.matrix.value(1, 1) is None
    click(named(view, "By position"))
    difference = view.heatmaps[2].picture
    assert (difference.matrix.value(1, 1), difference.rows.label(1)) == (0, "␣Mary|␣John")
