"""The overview of a sampler that was killed half-way."""

from pathlib import Path

from runglass.app.window import MainWindow
from tests.support.data import DATA
from tests.support.window import drop


def stage(window: MainWindow, scratch: Path) -> None:
    drop(window, DATA / "interrupted.zarr.zip")
