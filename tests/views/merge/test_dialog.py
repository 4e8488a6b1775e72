import shlex
import shutil

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractSpinBox, QComboBox, QLineEdit, QPushButton

from runglass.backend.core.progress import Progress
from runglass.backend.files import urls
from runglass.backend.merge import launch
from runglass.models.jobs import JobState
from runglass.views.merge.dialog import MergeDialog, merge_store
from tests.backend.merge.making import (
    Inline,
    assert_concatenated,
    edit_metadata,
    groups_in,
    merged,
    replace_array,
)
from tests.support.cli import runglass
from tests.support.data import unpack
from tests.support.servers import serving
from tests.support.window import (
    answer_file_dialogs,
    cells,
    choose,
    click,
    named,
    press,
    problems,
    settle,
    type_into,
)

ENTER = Qt.Key.Key_Return


@pytest.fixture(autouse=True)
def no_earlier_merge(monkeypatch):
    monkeypatch.setattr(MergeDialog, "_last", None)


@pytest.fixture(autouse=True)
def inline_workers(request, monkeypatch):
    """Starting processes would take most of the time, so only `real_workers` does."""
    if "real_workers" not in request.fixturenames:
        monkeypatch.setattr(launch, "LocalPool", lambda *options: Inline())


@pytest.fixture
def real_workers():
    """Asking for it switches `inline_workers` off."""


@pytest.fixture
def source(tmp_path):
    return unpack("sharded.zip", tmp_path) / "sharded"


@pytest.fixture
def destination(source):
    """The one that the dialog suggests."""
    return source.with_name("sharded_merged")


def opened(window, source=None):
    merge_store(window, window, source)
    settle()
    return window.findChild(MergeDialog)


@pytest.mark.usefixtures("real_workers")
def test_from_the_menu_to_the_open_result(window, source, destination, monkeypatch):
    choose(window, "store.merge")
    dialog = window.findChild(MergeDialog)
    assert not named(dialog, "Merge").isEnabled()
    answer_file_dialogs(monkeypatch, source)
    click(named(dialog, "Choose the store"))
    whole, first, _ = cells(dialog.plan_view.table)
    assert whole[:6] == ["total", "8", "2", "178", "46", "126 kB"]
    assert first[:3] == ["ani2x", "4", "1"]
    assert "free" in dialog.plan_view.summary.text()
    assert not destination.exists()

    click(named(dialog, "Merge"))
    assert window.findChild(MergeDialog) is None
    assert_concatenated(source, destination)
    click(named(window, "Open result"))
    assert window.page.source.path == destination


def test_the_plan_follows_the_fields_and_the_command_does_the_same(window, source, tmp_path):
    dialog = opened(window, source)
    type_into(named(dialog, "Destination"), str(tmp_path / "my result"))
    type_into(datasets := named(dialog, "Datasets"), "ani2x")
    assert not named(dialog, "Merge").isEnabled()
    press(datasets, ENTER)
    press(named(dialog, "Unit of the group size"), Qt.Key.Key_Home)
    type_into(size := named(dialog, "Group size"), "17")
    press(size, ENTER)
    assert [row[:3] for row in cells(dialog.plan_view.table)][1:] == [["ani2x", "4", "3"]]
    assert not window.panels.jobs.rows()
    click(named(dialog, "Copy as command"))
    assert runglass(*shlex.split(QGuiApplication.clipboard().text())[1:]).status == 0
    assert len(groups_in(tmp_path / "my result")) == 6


def test_conflicts_show_as_typed_and_block_the_merge(window, source):
    group = source / "p1/ani2x/shard_0001.zarr"
    replace_array(group / "gap", lambda values: values.astype("f8"))
    edit_metadata(group, lambda meta: meta["attributes"].update(energy_unit="<b>eV"))
    dialog = opened(window, source)
    text = dialog.plan_view.findings.toPlainText()
    assert "gap differs in dtype" in text and '"<b>eV" in shard_0001.zarr' in text
    assert not named(dialog, "Merge").isEnabled()
    shutil.rmtree(group)
    shutil.copytree(
        unpack("sharded.zip", source.parent / "new") / "sharded/p1/ani2x" / group.name, group
    )
    click(named(dialog, "Check again"))
    assert named(dialog, "Merge").isEnabled()


def test_a_mistyped_path_is_said_in_place(window, tmp_path):
    dialog = opened(window)
    type_into(store := named(dialog, "Store"), str(tmp_path / "absent"))
    press(store, ENTER)
    assert "absent: no such file or folder" in dialog.plan_view.message.text()
    assert problems(window) == []


def test_cancel_and_resume(window, source, destination, monkeypatch):
    advance = Progress.advance

    def cancel_in_the_last_group(progress, amount=1):
        if progress.unit == "B" and progress.done + amount > 0.99 * progress.total:
            progress.cancel()
        advance(progress, amount)

    dialog = opened(window, source)
    type_into(workers := named(dialog, "Worker processes"), "1")
    press(workers, Qt.Key.Key_Tab)
    with monkeypatch.context() as patch:
        patch.setattr(Progress, "advance", cancel_in_the_last_group)
        click(named(dialog, "Merge"))
    assert window.panels.jobs.rows()[0].job.state is JobState.CANCELLED
    dialog = opened(window)
    assert "1 of 2 groups kept" in dialog.plan_view.summary.text()
    click(named(dialog, "Resume"))
    assert_concatenated(source, destination)


def test_replacing_an_earlier_merge_takes_a_tick(window, source, destination):
    merged(source, destination, group_bytes=1)
    dialog = opened(window, source)
    assert not named(dialog, "Merge").isEnabled()
    click(named(dialog, "Replace those outputs all the same"))
    click(named(dialog, "Merge"))
    assert len(groups_in(destination)) == 4


def test_the_scheduler_goes_into_the_merge(window, source):
    dialog = opened(window, source)
    type_into(named(dialog, "Dask scheduler"), "nonsense://127.0.0.1")
    assert not named(dialog, "Worker processes").isEnabled()
    click(named(dialog, "Merge"))
    assert window.panels.jobs.rows()[0].job.status().startswith("nonsense://127.0.0.1: ")


@pytest.mark.usefixtures("real_workers")
def test_closing_while_it_reads_or_merges_is_clean(window, source, destination):
    merge_store(window, window, source)
    QTest.keyClick(window.findChild(MergeDialog), Qt.Key.Key_Escape)
    settle()
    assert window.findChild(MergeDialog) is None
    QTest.mouseClick(named(opened(window, source), "Merge"), Qt.MouseButton.LeftButton)
    assert window.jobs.running


def test_every_control_has_a_name(window):
    dialog = opened(window)
    for kind in (QAbstractSpinBox, QComboBox, QLineEdit, QPushButton):
        for control in dialog.findChildren(kind):
            assert control.accessibleName() or control.parent().accessibleName()


def test_emptying_the_store_asks_for_one_again(window, source):
    dialog = opened(window, source)
    type_into(named(dialog, "Store", QLineEdit), "")
    press(named(dialog, "Store", QLineEdit), ENTER)
    assert dialog.plan_view.message.text().startswith("Choose a store")


def test_the_plan_warns_of_absent_chunks_and_still_merges(window, source):
    (source / "p1/ani2x/shard_0002.zarr/energy/c/0").unlink()
    dialog = opened(window, source)
    assert dialog.plan_view.warning.isVisible()
    assert "absent chunks in 9 arrays" in dialog.plan_view.warning.text()
    first = dialog.plan_view.findings.toPlainText().splitlines()[0]
    assert "energy has absent chunks" in first and "shard_0002.zarr (1 of 1)" in first
    assert named(dialog, "Merge").isEnabled()


def test_a_link_is_planned_without_showing_its_secrets(window, source, monkeypatch):
    monkeypatch.setattr(urls, "_secrets", {})
    monkeypatch.setenv("HOME", str(source.parent))
    shutil.make_archive(source / "sharded", "zip", source / "p2")
    with serving("http", source, monkeypatch) as server:
        dialog = opened(window)
        type_into(named(dialog, "Store"), server.url("sharded.zip") + "?sig=secret")
        press(named(dialog, "Store"), ENTER)
        settle()
        assert named(dialog, "Store").text() == server.url("sharded.zip")
        assert named(dialog, "Destination").text() == f"{source}_merged"
        assert named(dialog, "Merge").isEnabled()
        type_into(named(dialog, "Destination"), server.url("merged"))
        assert not named(dialog, "Merge").isEnabled()
        dialog.reject()
