"""A Zarr store in the window."""

import functools
from collections.abc import Callable, Mapping

from PySide6.QtWidgets import QWidget

from runglass.backend.formats.zarr.nodes import FOLDER
from runglass.backend.stores.source import StoreSource
from runglass.models.stores.calculations import CalculationIndex
from runglass.views.browser.page import BrowserPage
from runglass.views.stores.calculations import CalculationsView
from runglass.views.stores.overview import StoreOverview

OVERVIEW, CALCULATIONS = "Overview", "Calculations"


class StorePage(BrowserPage):
    """The browser, after an overview and a table of the calculations if the store has any."""

    source: StoreSource

    def add_tabs(self) -> None:
        if self.source.has_calculations:
            index = CalculationIndex(self, self.source, self.host.jobs)
            self.add_tab(OVERVIEW, functools.partial(self._overview, index))
            self.add_tab(CALCULATIONS, functools.partial(CalculationsView, self.source, index))
        super().add_tabs()

    def commands(self) -> Mapping[str, Callable[[], object]]:
        commands = dict(super().commands())
        if merge := self._merger():
            commands["store.merge"] = merge
        return commands

    def _overview(self, index: CalculationIndex, parent: QWidget) -> StoreOverview:
        overview = StoreOverview(index, self._merger(), parent)
        overview.dataset_opened.connect(self._show_dataset)
        return overview

    def _show_dataset(self, name: str) -> None:
        self.show_view(CALCULATIONS).search.setText(name and f"{name}/")

    def _merger(self) -> Callable[[], None] | None:
        """A merge reads a folder of groups, not a single group or array."""
        return self._merge if self.source.root.kind == FOLDER else None

    def _merge(self) -> None:
        from runglass.views.merge.dialog import merge_store

        merge_store(self.host, self, self.source.location)
