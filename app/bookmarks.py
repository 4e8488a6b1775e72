"""The window's bookmarks: making them, going to them, and taking in those of a bundle."""

from collections.abc import Iterable
from dataclasses import replace

from PySide6.QtCore import QObject

from runglass.app.bundled_bookmarks import bundled_tree_of, carried_bookmarks
from runglass.app.open_pages import OpenPages, entry_of
from runglass.app.panels import Panels
from runglass.app.workspace import Bookmark, WorkspaceEntry
from runglass.models.reader import Reader
from runglass.views.common.dialogs import ask_text, confirm_connecting
from runglass.views.common.host import host_of
from runglass.views.common.page import Page
from runglass.views.shell.sources_tree import page_names

_QUESTION = "What is there to see in this view? The bookmark keeps its selection and zoom."


class Bookmarks(QObject):
    """A bookmark outlives the closing of its source, which going to it opens again."""

    def __init__(self, pages: OpenPages, panels: Panels) -> None:
        super().__init__(panels)
        self.all: tuple[Bookmark, ...] = ()
        self._pages, self._panels = pages, panels
        panels.bookmarks.chosen.connect(lambda position: self.go_to(self.all[position]))
        panels.bookmarks.edit_asked.connect(self._edit)
        panels.bookmarks.removal_asked.connect(self._remove)
        pages.opened_afresh.connect(self._read_carried)

    def mark(self, page: Page) -> None:
        """Ask for a note, and bookmark what the page shows."""
        entry, name = entry_of(page), self._name_of(page)
        note = ask_text(self._panels, "Bookmark this view", _QUESTION)
        if note is not None:
            view = page.current_view
            layout = {view: entry.state["views"].get(view, {})}
            state = {"view": view, "selection": entry.state["selection"], "views": layout}
            self.add([Bookmark(entry.paths, entry.kind, state, note=note, source_name=name)])
            self._panels.reveal_side("sources")

    def add(self, bookmarks: Iterable[Bookmark]) -> None:
        """Those that are there already are left out."""
        kept = list(self.all)
        for new in bookmarks:
            if not any(_is_same(new, old) for old in kept):
                kept.append(new)
        self._replace(kept)

    def of(self, page: Page) -> list[Bookmark]:
        return [each for each in self.all if self._pages.page_of(each) is page]

    def go_to(self, bookmark: Bookmark) -> None:
        if bookmark.awaits_consent and not confirm_connecting(self._panels, bookmark.servers()):
            return
        if page := self._pages.page_of(bookmark):
            page.restore(bookmark.state)
            self._pages.choose(page)
        else:
            self._pages.open(WorkspaceEntry(bookmark.paths, bookmark.kind, bookmark.state))
        host_of(self._panels).show_status(bookmark.note)  # in full, which the list has no room for

    def follow_name(self, page: Page) -> None:
        """Have the page's bookmarks call its source what it is called now."""
        own, name = self.of(page), self._name_of(page)
        self._replace(replace(each, source_name=name) if each in own else each for each in self.all)

    def _replace(self, bookmarks: Iterable[Bookmark]) -> None:
        self.all = tuple(bookmarks)
        self._panels.show_bookmarks([_row_of(each) for each in self.all])

    def _edit(self, position: int) -> None:
        old = self.all[position]
        note = ask_text(self._panels, "Edit the note", _QUESTION, old.note)
        if note is not None:
            self._replace(replace(old, note=note) if each is old else each for each in self.all)

    def _remove(self, position: int) -> None:
        self._replace(self.all[:position] + self.all[position + 1 :])

    def _name_of(self, page: Page) -> str:
        return page_names(self._pages.pages)[page].name

    def _read_carried(self, page: Page) -> None:
        source = page.source
        if tree := bundled_tree_of(source):
            Reader(page).request(
                lambda _: carried_bookmarks(source, tree),
                lambda carried: self._take_carried(page, carried),
            )

    def _take_carried(self, page: Page, carried: list[Bookmark]) -> None:
        """A bundle opens on its first bookmark, with the sender's note."""
        if carried:
            name = self._name_of(page)
            self.add(replace(each, source_name=name) for each in carried)
            page.restore(carried[0].state)
            self._panels.notice.say(carried[0].note and f"Bookmark: {carried[0].note}")


def _is_same(first: Bookmark, second: Bookmark) -> bool:
    return (first.paths, first.note, first.state) == (second.paths, second.note, second.state)


def _row_of(bookmark: Bookmark) -> tuple[str, str]:
    view = str(bookmark.state.get("view", ""))
    return bookmark.note or view, f"{bookmark.source_name or bookmark.name} · {view}"
