import pytest
from PySide6.QtGui import QContextMenuEvent
from PySide6.QtWidgets import QApplication, QMenu

from runglass.app.application import DEMO_RUN
from tests.support.window import drop, settle


@pytest.fixture(autouse=True)
def no_cached_tokenizers(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))


@pytest.fixture
def page(window):
    """The sample run, with its prompt's tokens."""
    return drop(window, DEMO_RUN)


@pytest.fixture
def view(page):
    return page.show_view("Attention")


@pytest.fixture
def pick_from_menu():
    def pick(widget, point, text):
        place = widget.viewport().mapToGlobal(point)
        event = QContextMenuEvent(QContextMenuEvent.Reason.Mouse, point, place)
        QApplication.sendEvent(widget.viewport(), event)
        menu = next(menu for menu in widget.findChildren(QMenu) if menu.isVisible())
        action = next(action for action in menu.actions() if action.text().startswith(text))
        menu.hide()
        action.trigger()
        settle()

    return pick
