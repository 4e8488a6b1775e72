"""What the item models share."""

import html
import re

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, Qt

Index = QModelIndex | QPersistentModelIndex
ROOT = QModelIndex()
LEFT = (Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter).value
RIGHT = (Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter).value
#: True for a cell that calls for attention. The view chooses the colour.
ALERT_ROLE = Qt.ItemDataRole.UserRole.value + 100

_CELL_CHARACTERS = 300
_TOOLTIP_CHARACTERS = 1500
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")
_VISIBLE = {"\n": "↵", "\t": "⇥"}


class Role:
    """Plain integers: `data` is called for each role of each cell, and Qt's enums are slow."""

    DISPLAY = Qt.ItemDataRole.DisplayRole.value
    TOOLTIP = Qt.ItemDataRole.ToolTipRole.value
    ALIGNMENT = Qt.ItemDataRole.TextAlignmentRole.value


#: How a table's cell looks: the values of `CELL_ROLES`.
Cell = tuple[str, int, bool]
CELL_ROLES = (Role.DISPLAY, Role.ALIGNMENT, ALERT_ROLE)


def one_line(text: str, most: int = _CELL_CHARACTERS) -> str:
    """Users' text for a cell or a label: short, with control characters made visible."""
    return _UNPRINTABLE.sub(_visible, shortened(text, most))


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[:most] + "…"


def tooltip(text: str) -> str:
    """Tooltips are read as HTML, in which `<s>` would vanish."""
    escaped = html.escape(shortened(text, _TOOLTIP_CHARACTERS))
    return f'<p style="white-space: pre-wrap">{escaped}</p>' if text else ""


def _visible(match: re.Match[str]) -> str:
    return _VISIBLE.get(match[0]) or ascii(match[0])[1:-1]
