"""The window paints only what has changed, which keeps its turns short."""

from dataclasses import replace

from PySide6.QtCore import QEvent, QObject

from runglass.app.application import DEMO_RUN
from runglass.views.common.controls import label
from runglass.views.common.layouts import column
from runglass.views.common.page import Page
from runglass.views.common.theme import DARK, LIGHT
from tests.support.window import drop, settle


class Paints(QObject):
    def __init__(self, widget):
        super().__init__(widget)
        self.count = 0
        widget.installEventFilter(self)

    def eventFilter(self, watched, event):
        self.count += event.type() == QEvent.Type.Paint
        return False


def page_with_labels(window):
    page, still, changing = drop(window, DEMO_RUN), label("still"), label("a")
    page.add_view("Labels", lambda: column(still, changing))
    page.show_view("Labels")
    settle()
    return page, Paints(still), changing


def test_a_new_size_hint_does_not_paint_the_rest_of_a_page(window):
    _, of_the_rest, changing = page_with_labels(window)
    own = Paints(changing)
    changing.setText("a longer text")
    for _ in range(4):  # the news rises by one layout in each turn
        settle()
    assert own.count and not of_the_rest.count


def test_a_page_that_is_added_does_not_paint_the_one_that_shows(window):
    page, paints, _ = page_with_labels(window)
    Page(page.source, window)
    settle()
    assert not paints.count


def test_the_tabs_make_room_for_a_corner_that_grows(window):
    page, corner = drop(window, DEMO_RUN), label("a")
    page.tabs.setCornerWidget(corner)
    corner.show()
    for text in ("b", "a much longer text"):
        corner.setText(text)
        settle()
    assert corner.width() == corner.sizeHint().width()


def test_the_style_sheet_follows_the_theme(window):
    note = label("note", "bad")
    note.setParent(window)
    for name, theme in (("dark", DARK), ("light", LIGHT)):
        window.change_settings(replace(window.settings, theme=name))
        note.ensurePolished()
        assert note.palette().windowText().color().name() == theme.bad
