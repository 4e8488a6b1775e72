"""The sample run, as it opens."""

from pathlib import Path

from runglass.app.application import DEMO_RUN
from runglass.app.snapshot import settle
from runglass.app.window import MainWindow
from tests.support.window import drop


def stage(window: MainWindow, scratch: Path) -> None:
    drop(window, DEMO_RUN)
    settle()
