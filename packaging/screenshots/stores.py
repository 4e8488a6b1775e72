"""A calculation of the merged sample store, with its slice of a ragged array."""

from pathlib import Path

from runglass.app.window import MainWindow
from tests.backend.stores.making import sample
from tests.support.window import click_row, drop, show_view


def stage(window: MainWindow, scratch: Path) -> None:
    view = show_view(drop(window, sample("merged", scratch)), "Calculations")
    click_row(view.table, 3)
