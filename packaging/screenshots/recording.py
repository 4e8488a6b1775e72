"""The dialog, set to record the sample's prompt without two induction heads."""

from pathlib import Path

from PySide6.QtWidgets import QWidget

from runglass.app.window import MainWindow
from runglass.backend.recording.options import Recording
from runglass.views.recording.dialog import RecordDialog
from tests.support.window import choose

WORDS = "violet anchor muffin glacier tiger pencil"


def stage(window: MainWindow, scratch: Path) -> QWidget:
    choose(window, "record")
    dialog = window.findChild(RecordDialog)
    prompt = f"List: {WORDS} orbit velvet cactus lantern harbor walnut. List: {WORDS}"
    heads = ((5, 5), (6, 9))
    dialog.form.fill(Recording("openai-community/gpt2", prompt, Path("~/runs"), 6, ablate=heads))
    return dialog
