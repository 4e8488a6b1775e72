"""Small controls, made so that users' text stays text and each has an accessible name."""

from collections.abc import Callable, Iterable, Sequence

from PySide6.QtCore import QSignalBlocker, QSize, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QCompleter,
    QLabel,
    QLineEdit,
    QMenu,
    QPushButton,
    QSlider,
    QSpinBox,
    QWidget,
)

from runglass.models.items import one_line, tooltip
from runglass.views.common.theme import appearance

_INT_MAX = 2**31 - 1


def label(text: str = "", role: str = "", *, wrap: bool = False) -> QLabel:
    """`role` is one of muted, section, strong, title, good, warning and bad."""
    made = QLabel(textFormat=Qt.TextFormat.PlainText, wordWrap=wrap)
    made.setProperty("role", role)
    made.setText(text)
    return made


def set_role(widget: QWidget, role: str) -> None:
    if widget.property("role") != role:
        widget.setProperty("role", role)
        widget.style().polish(widget)


def placeholder(text: str = "") -> QLabel:
    """What an empty view shows in place of data: why it is empty, and what to do next."""
    made = label(text, "placeholder", wrap=True)
    made.setAlignment(Qt.AlignmentFlag.AlignCenter)
    made.setMargin(24)
    made.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    return made


class LineLabel(QLabel):
    """One line that is cut short rather than widen the window. Its tooltip has all of it."""

    def __init__(self, text: str = "", role: str = "") -> None:
        super().__init__(textFormat=Qt.TextFormat.PlainText)
        self.setProperty("role", role)
        self.setText(text)

    def setText(self, text: str) -> None:
        super().setText(one_line(text))
        self.setToolTip(tooltip(text))

    def minimumSizeHint(self) -> QSize:
        return QSize(20, super().minimumSizeHint().height())

    def paintEvent(self, event: QPaintEvent) -> None:
        area = self.contentsRect()
        text = self.fontMetrics().elidedText(
            self.text(), Qt.TextElideMode.ElideMiddle, area.width()
        )
        with QPainter(self) as painter:
            painter.drawText(area, self.alignment(), text)


def literal(text: str) -> str:
    """For menus, tabs and buttons, where `&` would mark a shortcut."""
    return one_line(text).replace("&", "&&")


def button(text: str, clicked: Callable[[], object], tip: str = "") -> QPushButton:
    made = QPushButton(literal(text), autoDefault=False)
    made.setAccessibleName(text)
    made.setToolTip(tooltip(tip))
    made.clicked.connect(lambda: clicked())
    return made


def link(text: str, clicked: Callable[[], object], tip: str = "") -> QPushButton:
    made = button(text, clicked, tip)
    made.setFlat(True)
    made.setCursor(Qt.CursorShape.PointingHandCursor)
    return made


def check(
    text: str, toggled: Callable[[bool], object], *, checked: bool = False, tip: str = ""
) -> QCheckBox:
    made = QCheckBox(literal(text))
    made.setAccessibleName(text)
    made.setToolTip(tooltip(tip))
    made.setChecked(checked)
    made.toggled.connect(toggled)
    return made


def add_switch(menu: QMenu, text: str, toggle: Callable[[], object], *, is_on: bool) -> None:
    """Add a menu entry that is ticked while `is_on`."""
    action = menu.addAction(literal(text), lambda: toggle())
    action.setCheckable(True)
    action.setChecked(is_on)


def choice(
    name: str, options: Iterable[str], changed: Callable[[str], object], current: str = ""
) -> QComboBox:
    made = QComboBox(sizeAdjustPolicy=QComboBox.SizeAdjustPolicy.AdjustToContents)
    made.setMaximumWidth(240)
    _name(made, name)
    set_options(made, options, current)
    made.currentTextChanged.connect(changed)
    return made


def set_options(box: QComboBox, options: Iterable[str], current: str = "") -> None:
    """Without signalling a change."""
    with QSignalBlocker(box):
        box.clear()
        box.addItems(list(options))
        box.setCurrentText(current)


def offer(box: QComboBox, options: Sequence[str]) -> None:
    """As `set_options`, but leaves a box alone that has these options, whose list may be open."""
    if list(options) != [box.itemText(index) for index in range(box.count())]:
        set_options(box, options)


def spin(name: str, lowest: int, highest: int, changed: Callable[[int], object]) -> QSpinBox:
    made = QSpinBox(minimum=lowest, maximum=min(highest, _INT_MAX))
    made.setKeyboardTracking(False)
    _name(made, name)
    made.valueChanged.connect(changed)
    return made


def slider(name: str, lowest: int, highest: int, changed: Callable[[int], object]) -> QSlider:
    made = QSlider(Qt.Orientation.Horizontal)
    made.setRange(lowest, min(highest, _INT_MAX))
    made.setMinimumWidth(100)
    _name(made, name)
    made.valueChanged.connect(changed)
    return made


def set_quietly(control: QSpinBox | QSlider, value: int) -> None:
    """Follow the selection without signalling back to it."""
    with QSignalBlocker(control):
        control.setValue(value)


def check_quietly(switch: QCheckBox, is_on: bool) -> None:
    """As `set_quietly`, for a check box."""
    with QSignalBlocker(switch):
        switch.setChecked(is_on)


def show_quietly(box: QComboBox, text: str) -> None:
    """As `set_quietly`, for the option with this text."""
    with QSignalBlocker(box):
        box.setCurrentText(text)


def pick_quietly(box: QComboBox, position: int) -> None:
    """As `set_quietly`, for the option at this position."""
    with QSignalBlocker(box):
        box.setCurrentIndex(position)


def search_box(hint: str, changed: Callable[[str], object] | None = None) -> QLineEdit:
    """Edit > Find puts the cursor in the first one that is visible."""
    made = QLineEdit(placeholderText=hint, clearButtonEnabled=True)
    made.setObjectName("search")
    made.setAccessibleName(hint)
    made.setMinimumWidth(160)
    made.setAcceptDrops(False)  # a dropped file is for the window
    if changed:
        made.textChanged.connect(changed)
    return made


def suggest(field: QLineEdit, texts: Iterable[str]) -> None:
    """While the user types, offer those of `texts` that hold what is typed."""
    completer = QCompleter(list(texts), field)
    completer.setFilterMode(Qt.MatchFlag.MatchContains)
    if popup := completer.popup():
        popup.setStyleSheet(appearance().style_sheet)  # it has no parent to get that from
    field.setCompleter(completer)


def _name(control: QWidget, name: str) -> None:
    control.setAccessibleName(name)
    control.setToolTip(tooltip(name))
