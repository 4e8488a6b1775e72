import pytest

from tests.support.window import settle


@pytest.fixture
def place(window):
    """Puts a widget in the window, over the welcome page."""

    def put(widget, width=600, height=500):
        widget.setParent(window.welcome)
        widget.resize(width, height)
        widget.show()
        settle()
        return widget

    return put
