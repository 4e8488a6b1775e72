"""Any tree of nodes in the window."""

import functools
import itertools
from collections.abc import Callable, Mapping
from typing import Any

from PySide6.QtWidgets import QWidget

from runglass.backend.data.node_source import NodeSource
from runglass.views.browser.tab import BrowserTab, InspectorContent
from runglass.views.browser.view import Browser
from runglass.views.common.figure import Figure
from runglass.views.common.host import Host
from runglass.views.common.page import Page
from runglass.views.common.value_tree import ValueTree

_SECTIONS = ("first", "second", "third")


class BrowserPage(Page):
    """The page of every kind that has none of its own. A subclass adds tabs in `add_tabs`."""

    source: NodeSource

    def __init__(self, source: NodeSource, host: Host) -> None:
        super().__init__(source, host)
        self._built: dict[str, BrowserTab] = {}
        #: What a view is to select when it is built.
        self._selection: dict[str, Any] = {}
        self._values = ValueTree("Attributes")
        self._shown_tree: Any = None
        self.views_changed.connect(self._describe)
        self.tabs.setTabBarAutoHide(True)
        self.add_tabs()

    def add_tabs(self) -> None:
        """Called once, when the page is built."""
        self.add_tab(self.source.contents_title, functools.partial(Browser, self.source))

    def add_tab(self, name: str, make: Callable[[QWidget], BrowserTab]) -> None:
        """Add a tab, which `make` builds within a parent when it first shows."""

        def build() -> BrowserTab:
            view = self._built[name] = make(self.tabs.currentWidget())
            view.described.connect(self._describe)
            view.select(self._selection)
            return view

        self.add_view(name, build)

    def commands(self) -> Mapping[str, Callable[[], object]]:
        view = self._built.get(self.current_view)
        export = view.exporter() if view else None
        return {"export": export} if export else {}

    def selection(self) -> dict[str, Any]:
        selection = dict(self._selection)
        for view in self._built.values():
            selection |= view.selection()
        return selection

    def select(self, selection: Mapping[str, Any]) -> None:
        self._selection = self.selection() | dict(selection)
        for view in self._built.values():
            view.select(self._selection)

    def main_figure(self) -> Figure | None:
        view = self._built.get(self.current_view)
        return view.figure() if view else None

    def _describe(self) -> None:
        view = self._built.get(self.current_view)
        told = view.description if view else InspectorContent()
        with self.inspector.laid_out_once():
            for key, section in itertools.zip_longest(_SECTIONS, told.sections):
                title, facts = section or ("", ())
                self.inspector.show_facts(key, facts, title)
        if told.tree is not self._shown_tree:
            self._shown_tree = told.tree
            self._values.set_value(told.tree or {})
            self._values.setAccessibleName(told.tree_title or "Attributes")
        self.inspector.show_widget(
            "tree", self._values, told.tree_title, visible=bool(told.tree), grow=True
        )
