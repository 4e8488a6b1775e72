"""The sample's compressed weights, compared with their original."""

from pathlib import Path

from runglass.app.window import MainWindow
from tests.support.data import unpack
from tests.support.window import drop, settle


def stage(window: MainWindow, scratch: Path) -> None:
    folder = unpack("hct.zip", scratch)
    page = drop(window, folder / "compressed.safetensors")
    page.comparison.start(folder / "original.safetensors")
    settle()
