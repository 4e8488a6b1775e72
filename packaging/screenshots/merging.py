"""The merge dialog, with the plan for the sample store."""

from pathlib import Path

from PySide6.QtWidgets import QLineEdit, QWidget

from runglass.app.window import MainWindow
from runglass.views.merge.dialog import MergeDialog, merge_store
from tests.support.data import unpack
from tests.support.window import named, settle


def stage(window: MainWindow, scratch: Path) -> QWidget:
    store = (unpack("sharded.zip", scratch) / "sharded").rename(scratch / "omol")
    (store / "logs").mkdir()
    merge_store(window, window, store)
    settle()
    dialog = window.findChildren(MergeDialog)[0]
    # The scratch folder's path means nothing to the reader.
    named(dialog, "Store", QLineEdit).setText("/data/omol")
    named(dialog, "Destination", QLineEdit).setText("/data/omol_merged")
    return dialog
