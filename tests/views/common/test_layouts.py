import shiboken6
from PySide6.QtWidgets import QLabel

from runglass.views.common.layouts import toolbar


def test_a_toolbar_leaves_none_of_its_layout_items_behind(qtbot):
    labels = [QLabel(text) for text in "abc"]
    bar = toolbar(*labels)
    items = [bar.layout().itemAt(place) for place in range(3)]
    assert [item.widget() for item in items] == labels
    shiboken6.delete(bar)
    assert not any(map(shiboken6.isValid, items))


def test_a_toolbar_goes_on_without_a_control_that_was_deleted(qtbot):
    labels = [QLabel(text) for text in "ab"]
    bar = toolbar(*labels)
    bar.show()
    shiboken6.delete(labels[0])
    bar.resize(300, 40)
    assert (bar.layout().count(), labels[1].x()) == (1, 10)
    shiboken6.delete(bar)
