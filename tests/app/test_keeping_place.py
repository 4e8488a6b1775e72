"""Sources' names, bookmarks, going back, and the main actions."""

import json
import time
import zipfile
from types import SimpleNamespace

import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QPushButton

from runglass.app.application import DEMO_RUN
from runglass.app.bundled_bookmarks import carried_bookmarks
from runglass.backend.core.errors import RunglassError
from runglass.backend.files import Folder, Location
from runglass.backend.files.bundle import BOOKMARKS
from runglass.backend.formats.registry import open_source
from runglass.models.source_names import names_apart
from tests.support.cli import runglass
from tests.support.data import DATA, unpack
from tests.support.mutate import mutations
from tests.support.window import (
    answer_file_dialogs,
    answer_questions,
    answer_texts,
    cells,
    choose,
    click,
    click_row,
    drop,
    loaded,
    named,
    press,
    problems,
    show_view,
    shown_window,
    wait_until,
    wheel,
)

NOTE = "<b>This</b> head copies the list"


def names(window):
    window.refresh()
    return [row[0] for row in cells(window.panels.sources)]


def head_of(page):
    return page.selection()["layer"], page.selection()["head"]


def bookmark_head(window, monkeypatch, layer, head, note=NOTE):
    window.page.select({"layer": layer, "head": head})
    answer_texts(monkeypatch, note)
    click(named(window.toolbar, "Bookmark"))


def test_runs_are_named_by_their_model_and_ablation(window):
    drop(window, DATA / "gpt2_baseline.zip")
    drop(window, DATA / "gpt2_ablated.zip")
    window.refresh()
    click(named(window.toolbar, "Compare"))
    loaded(window)
    assert names(window) == ["gpt2", "gpt2 · without 6 heads", "gpt2 vs gpt2 · without 6 heads"]


def test_prompts_are_named_from_where_they_part_and_twins_by_their_folders():
    def run(folder, model, prompt):
        traits = {"model": model, "prompt": prompt}
        return SimpleNamespace(traits=lambda: traits, location=Location.of(f"/runs/{folder}"))

    runs = [
        run("a", "gpt2", "When Mary and John went"),
        run("b", "gpt2", "When Mary and Tom went"),
        run("c", "qwen", "Hello"),
        run("d", "qwen", "Hello"),
    ]
    assert names_apart(runs) == [
        ("gpt2 · …John went", ""),
        ("gpt2 · …Tom went", ""),
        ("c · qwen", "Hello"),
        ("d · qwen", "Hello"),
    ]


def test_files_of_one_name_are_told_apart_and_a_given_name_is_kept(qtbot, tmp_path, monkeypatch):
    with shown_window() as window:
        for folder in ("lr_1", "lr_2"):
            path = tmp_path / folder / "logs" / "metrics.jsonl"
            path.parent.mkdir(parents=True)
            path.write_text('{"step": 1, "loss": 2}\n')
            drop(window, path)
        assert names(window) == ["lr_1 · metrics.jsonl", "lr_2 · metrics.jsonl"]
        answer_texts(monkeypatch, " <i>best</i> ")
        choose(window, "rename")
    with shown_window() as window:
        window.restore_session()
        loaded(window)
        assert names(window) == ["lr_1 · metrics.jsonl", "<i>best</i>"]
        answer_texts(monkeypatch, "")
        choose(window, "rename")
        assert names(window)[1] == "lr_2 · metrics.jsonl"


def test_a_bookmark_moves_with_its_workspace_and_opens_its_source(qtbot, tmp_path, monkeypatch):
    run = unpack("gpt2_baseline.zip", tmp_path / "here")
    with shown_window() as window:
        show_view(drop(window, run), "Heads")
        bookmark_head(window, monkeypatch, 5, 1)
        bookmark_head(window, monkeypatch, 6, 2, note=None)
        choose(window, "close")
        answer_file_dialogs(monkeypatch, tmp_path / "here" / "w.runglass")
        choose(window, "workspace.save")
    moved = (tmp_path / "here").rename(tmp_path / "there")
    with shown_window() as window:
        drop(window, moved / "w.runglass")
        listed = window.panels.bookmarks
        assert [listed.item(row).text() for row in range(listed.count())] == [NOTE]
        click_row(listed, 0)
        loaded(window)
        page = window.page
        assert (page.source.path.parent, page.current_view, head_of(page)) == (
            moved,
            "Heads",
            (5, 1),
        )
        page.select({"layer": 0})
        click_row(listed, 0)
        assert (window.page, head_of(page)) == (page, (5, 1))
        press(listed, Qt.Key.Key_Delete)
        assert not (window.workspace().bookmarks or listed.isVisible())


def test_a_bookmark_of_a_whole_plot_undoes_a_zoom_and_so_does_0(window, monkeypatch):
    plot = drop(window, DEMO_RUN).main_figure()
    bookmark_head(window, monkeypatch, 5, 1)
    wheel(plot, 3)
    assert plot.zoomed
    click_row(window.panels.bookmarks, 0)
    assert window.status.message.text() == NOTE
    wait_until(lambda: not plot.zoomed)
    wheel(plot, 3)
    press(window.panels.sources, Qt.Key.Key_0)
    assert not plot.zoomed


def test_a_bookmark_takes_its_sources_new_name_and_says_its_note_on_reopening(window, monkeypatch):
    drop(window, DEMO_RUN)
    bookmark_head(window, monkeypatch, 5, 1)
    answer_texts(monkeypatch, "baseline")
    choose(window, "rename")
    assert [each.source_name for each in window.bookmarks.all] == ["baseline"]
    choose(window, "close")
    click_row(window.panels.bookmarks, 0)
    assert window.status.message.text() == NOTE


def test_a_small_window_keeps_its_room_for_the_data(window, samples):
    window.resize(800, 570)
    drop(window, samples["weights"])
    assert problems(window)
    panels = window.panels
    assert not (panels.drawer.isVisible() or panels.sources.isVisible())
    click(named(window.toolbar, "Sources"))
    assert panels.sources.isVisible()
    assert window.size().toTuple() == (800, 570)


def test_a_bundle_opens_on_the_head_that_was_meant(qtbot, tmp_path, monkeypatch):
    sent, bare = tmp_path / "sent.zip", tmp_path / "bare.zip"
    with shown_window() as window:
        drop(window, DEMO_RUN)
        bookmark_head(window, monkeypatch, 7, 10)
        asked = answer_questions(monkeypatch, yes=True)
        answer_file_dialogs(monkeypatch, sent)
        choose(window, "bundle")
        assert NOTE in asked[0]
    assert runglass("verify", sent).status == 0
    assert str(DEMO_RUN.parent).encode() not in zipfile.ZipFile(sent).read(BOOKMARKS)
    with shown_window() as window:
        assert head_of(drop(window, sent)) == (7, 10)
        assert NOTE in window.panels.notice.label.text()
        assert [each.note for each in window.bookmarks.all] == [NOTE]
        answer_questions(monkeypatch, yes=False)
        answer_file_dialogs(monkeypatch, bare)
        choose(window, "bundle")
    assert BOOKMARKS not in zipfile.ZipFile(bare).namelist()
    assert runglass("verify", bare).status == 0


def test_damaged_bookmarks_are_a_problem_and_the_run_shows(window, tmp_path):
    run = unpack("gpt2_baseline.zip", tmp_path)
    with open_source(run) as source:
        (source.path / BOOKMARKS).write_text('{"version": 1, "bookmarks": [7]}')
    assert drop(window, run).main_figure().picture
    assert "does not hold bookmarks" in problems(window)[0]


def test_mutated_bookmarks_load_or_give_our_error(tmp_path):
    marks = [
        {"note": "a", "state": {"selection": {"layer": 1, "x": "ssh://host/a"}}},
        {"note": "b"},
    ]
    sound = json.dumps({"version": 1, "bookmarks": marks}).encode()
    source = SimpleNamespace(location=Location.of(tmp_path), kind="run")
    outcomes = set()
    for content in (sound, *mutations(sound, 200)):
        (tmp_path / BOOKMARKS).write_bytes(content)
        try:
            found = carried_bookmarks(source, Folder(tmp_path))
            assert not any(each.servers() for each in found)
            outcomes.add(len(found))
        except RunglassError:
            outcomes.add("refused")
    assert {1, "refused"} <= outcomes


def test_back_and_forward_step_through_selections_and_sources(window, samples):
    def stay():
        wait_until(lambda: window.history._here == window.history._current())

    run = drop(window, DEMO_RUN)
    run.select({"layer": 1, "head": 1})
    stay()
    run.select({"layer": 2, "head": 2})
    assert window.history.can_go_back
    stay()
    log = drop(window, samples["jsonl"])
    choose(window, "back")
    assert (window.page, head_of(run)) == (run, (2, 2))
    choose(window, "back")
    assert head_of(run) == (1, 1)
    stay()
    choose(window, "forward")
    choose(window, "forward")
    assert (window.page, window.history.can_go_forward) == (log, False)
    window.close_source(run.source)
    assert not window.history.can_go_back


def test_a_selection_soon_after_going_back_is_a_step_of_its_own(qtbot, monkeypatch):
    monkeypatch.setattr("runglass.app.history._LOOK_MS", 600_000)
    with shown_window() as window:
        run = drop(window, DEMO_RUN)
        run.select({"layer": 1, "head": 1})
        window.history.go_forward()  # nowhere, but it notes the place
        run.select({"layer": 2, "head": 2})
        choose(window, "back")
        wait_until(lambda: not window.history._has_stepped, timeout=10)
        run.select({"layer": 5, "head": 5})
        choose(window, "back")
        assert head_of(run) == (1, 1)


@pytest.mark.parametrize(("title", "kind"), [("Training runs", "sweep"), ("MCMC trace", "trace")])
def test_the_welcome_pages_samples_open_and_are_not_recent(window, title, kind):
    click(named(window.welcome, title, QPushButton))
    loaded(window)
    assert (window.page.source.kind, window.settings.recent, problems(window)) == (kind, (), [])


def test_only_a_job_that_lasts_opens_the_jobs_panel(window):
    def wait_for_cancel(progress):
        while True:
            progress.check()
            time.sleep(0.01)

    quick = window.jobs.start(window, "Quick", lambda _: None)
    wait_until(lambda: not quick.running)
    assert (window.panels.drawer.isVisible(), window.status.message.text()) == (
        False,
        "Quick: Done",
    )
    window.jobs.start(window, "Slow", wait_for_cancel)
    wait_until(window.panels.jobs.isVisible)


def test_a_narrow_window_folds_its_sides_until_they_are_asked_for(window):
    page = drop(window, DEMO_RUN)
    window.resize(800, 600)
    wait_until(lambda: not window.panels.sources.isVisible())
    assert not page.inspector.isVisible()
    assert window.workspace().layout["inspector"]
    choose(window, "panel.inspector")
    assert page.inspector.isVisible()
    window.resize(1280, 720)
    wait_until(window.panels.sources.isVisible)
