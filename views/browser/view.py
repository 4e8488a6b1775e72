"""The browser: a source's tree, and the selected array."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec
from PySide6.QtWidgets import QWidget

from runglass.backend.core.errors import CancelledError, DamagedError, RunglassError
from runglass.backend.core.progress import Progress
from runglass.backend.data.cf import readable_attributes
from runglass.backend.data.node import Node
from runglass.backend.data.node_source import NodeSource
from runglass.models.array.content import is_like_attention
from runglass.models.reader import Reader
from runglass.models.selection import ViewState
from runglass.views.array.statistics import StatisticsPane
from runglass.views.array.view import ArrayView
from runglass.views.browser.tab import BrowserTab, InspectorContent
from runglass.views.browser.tree import NodeTree
from runglass.views.common.controls import LineLabel, button
from runglass.views.common.figure import Figure
from runglass.views.common.host import host_of
from runglass.views.common.inspector import Fact
from runglass.views.common.layouts import column, split, toolbar


class BrowserState(ViewState, frozen=True):
    """The selected item's path, and how its array is sliced."""

    item: str | None = None
    slice: dict[str, Any] = msgspec.field(default_factory=dict)


class _ChosenItem(NamedTuple):
    """A node that has been read, and what shows for it."""

    path: str
    node: Node
    #: The node itself, or for a link the array that is previewed, with its source and its path.
    shown: Node
    owner: NodeSource
    inner_path: str = ""
    is_empty: bool = False


class Browser(BrowserTab):
    """The tree beside the array view. A link shows its first array, and opens as its own kind."""

    def __init__(self, source: NodeSource, parent: QWidget) -> None:
        super().__init__(parent)
        self.path = ""
        #: The node whose array shows, or would.
        self.node: Node | None = None
        self._source = source
        self._asked = BrowserState()
        self._facts: tuple[str, list[Fact]] = ("", [])
        self._storage: Sequence[Fact] = []
        self._reader, self._measurer, self._opener = Reader(self), Reader(self), Reader(self)
        self._attention = button("Open as attention", self._open_as_attention)
        whole, shown = split(), split(vertical=True)
        column(whole, grow=whole, into=self)
        self.tree = NodeTree(whole, source) if source.root.children is not None else None
        whole.addWidget(shown)
        beside = QWidget(shown)
        self._link_title = LineLabel(role="strong")
        opening = button("Open", lambda: self._open(self.path), "Open it as a source (Enter)")
        self._link_bar = toolbar(self._link_title, opening, grow=self._link_title)
        self._link_bar.hide()
        self.array = ArrayView(beside, source, self._attention)
        column(self._link_bar, self.array, grow=self.array, into=beside)
        self.statistics = StatisticsPane(shown)
        self.statistics.hide()
        shown.setSizes([3000, 1000])
        if self.tree:
            whole.setSizes([3000, 7000])
            self.tree.chosen.connect(lambda path: self._load(BrowserState(path)))
            self.tree.opened.connect(self._open)
            self.setFocusProxy(self.tree)
        self.array.changed.connect(self._follow_slice)
        self.statistics.counted.connect(self._describe)

    def figure(self) -> Figure | None:
        return self.array.figure

    def exporter(self) -> Callable[[], object] | None:
        return self.array.export if self.array.plane else None

    def selection(self) -> dict[str, Any]:
        if self._reader.busy or self.node is None:
            return {} if self._asked.item is None else self._asked.saved()
        return BrowserState(self.path, self.array.selection()).saved()

    def select(self, selection: Mapping[str, Any]) -> None:
        state = BrowserState().restored(selection)
        if state.item is not None or self.node is None:
            self._load(state, reveal=True)

    def _load(self, state: BrowserState, *, reveal: bool = False) -> None:
        self._asked = state
        self._measurer.cancel()
        self._reader.request(
            functools.partial(_read, self._source, state.item, may_be_stale=reveal),
            functools.partial(self._show, state.slice, reveal),
            self._show_failure,
        )

    def _show_failure(self, error: RunglassError) -> None:
        self._link_bar.hide()
        self.array.clear(str(error))

    def _show(self, saved: Mapping[str, Any], reveal: bool, item: _ChosenItem) -> None:
        path, node = self.path, self.node = item.path, item.shown
        if reveal and self.tree:
            self.tree.reveal(path)
        name = path.rpartition("/")[2] or self._source.title
        self._facts, self._storage = (name, _facts_of(item)), []
        self._link_bar.setVisible(item.node.link is not None and not node.fault)
        self._link_title.setText(" › ".join(filter(None, [name, item.inner_path])))
        if node.array:
            self._attention.setVisible(is_like_attention(node.array))
            self.array.show_values(item.owner.part(node.array), saved)
        else:
            self.array.clear(_instead_of_a_plot(name, item))
        self._describe()
        if node.measure:
            self._measurer.request(node.measure, self._show_storage)

    def _show_storage(self, facts: Sequence[Fact]) -> None:
        self._storage = facts
        self._describe()

    def _describe(self) -> None:
        counted = (self.statistics.title, self.statistics.facts)
        attributes = _attributes_of(self.node) if self.node else None
        sections = [self._facts, ("Storage", self._storage), counted]
        self.describe(InspectorContent(sections, "Attributes", attributes))

    def _follow_slice(self) -> None:
        values = self.array.values if self.array.values and self.array.values.size > 1 else None
        self.statistics.show_values(values, self.array.controls.slicing.part)
        self.statistics.setVisible(values is not None)
        if values:
            self.statistics.come_after(self.array.shown)

    def _open(self, path: str) -> None:
        source = self._source
        self._opener.request(lambda _: source.node(path), self._follow_link)

    def _follow_link(self, node: Node | None) -> None:
        if node and node.link:
            host_of(self).open(node.link.location)

    def _open_as_attention(self) -> None:
        if array := self.node and self.node.array:
            # A square Zarr array is what a run stores, and gets that reader's quicker ways.
            is_as_in_runs = self._source.kind == "store" and array.shape[-1] == array.shape[-2]
            host_of(self).open(array.location, kind="run" if is_as_in_runs else "attention")


def _read(
    source: NodeSource, path: str | None, progress: Progress, *, may_be_stale: bool
) -> _ChosenItem:
    node = None if path is None else source.node(path)
    if path is None or (node is None and may_be_stale):
        path = source.first_array(progress) or ""
        node = source.node(path)
    if node is None:
        raise DamagedError(source.location / path, "is not there any more")
    is_empty = False
    if not path and node.children is not None:
        with source.problems.recording():
            is_empty = not source.child_names(path)
    item = _ChosenItem(path, node, node, source, is_empty=is_empty)
    try:
        inner = source.preview(node.link, progress) if node.link else None
    except CancelledError:
        raise
    except RunglassError as error:
        source.problems.record(error)
        return item._replace(shown=replace(node, fault=error))
    first = inner.first_array(progress) if inner else None
    if inner and first is not None and (shown := inner.node(first)):
        return _ChosenItem(path, node, shown, inner, first)
    return item


def _attributes_of(node: Node) -> Mapping[str, Any]:
    return readable_attributes(node.array) if node.array else node.attributes


def _facts_of(item: _ChosenItem) -> list[Fact]:
    facts: list[Fact] = [("Path", item.path)] if "/" in item.path else []
    if item.shown.fault:
        facts.append(("Problem", item.shown.fault.cause))
    elif item.node.kind:
        facts.append(("Kind", item.node.kind))
    if item.inner_path:
        facts.append(("Preview of", item.inner_path))
    return [*facts, *item.shown.facts]


def _instead_of_a_plot(name: str, item: _ChosenItem) -> str:
    node = item.shown
    if node.fault:
        return f"{name} cannot be read: {node.fault.cause}."
    if node.link:
        return f"Press Enter or double-click to open {name} ({node.kind})."
    if node.is_inert:
        return f"Runglass does not read {name}."
    if item.is_empty:
        return f"{name} is empty."
    return item.owner.group_hint.format(name=name)
