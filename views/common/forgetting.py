"""Keeping Qt's style sheets from holding memory for widgets that are gone."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QAbstractItemView, QAbstractSpinBox, QComboBox, QWidget


def have_styles_forgotten(root: QWidget) -> None:
    """Make Qt forget the parts of `root` when they are deleted. Call this just before that.

    Qt's style sheets keep a kilobyte for good about each part that they look at but do not style,
    such as a table's viewport. A part with a sheet of its own is styled, and so is forgotten.
    """
    for kind in (QAbstractItemView, QAbstractSpinBox, QComboBox):
        for part in (part for each in root.findChildren(kind) for part in each.children()):
            if isinstance(part, QWidget) and _is_unstyled(part):
                part.setStyleSheet(" ")


def _is_unstyled(part: QWidget) -> bool:
    was_looked_at = part.testAttribute(Qt.WidgetAttribute.WA_WState_Polished)
    return was_looked_at and not part.testAttribute(Qt.WidgetAttribute.WA_StyleSheet)
