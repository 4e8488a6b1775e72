"""The panel of details about a source and its selection."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from PySide6.QtCore import QPointF, QSize, Qt
from PySide6.QtGui import QAction, QGuiApplication, QPainter, QPaintEvent, QTextLayout, QTextOption
from PySide6.QtWidgets import QFrame, QScrollArea, QSizePolicy, QVBoxLayout, QWidget

from runglass.backend.data.columns import format_cell
from runglass.models.items import one_line
from runglass.views.common.controls import LineLabel
from runglass.views.common.theme import appearance

_GAP = 10
_NAME_SHARE = 0.46
_MOST_CHARACTERS = 600
_WIDTHS_KEPT = 8
#: Where the parts of a key meet, as in `train_loss`, `mlp.weight` and `learningRate`.
_JOINTS = re.compile(r"(?<=[^\W_]_)(?=[^\W_])|(?<=\w\.)(?=[^\W\d])|(?<=[a-z]{2})(?=[A-Z][a-z])")
_ZERO_WIDTH_SPACE = "\u200b"

#: A name and a value. With no name, the value takes the whole width.
Fact = tuple[str, object]


class Facts(QWidget):
    """Names and values that wrap to any width. Painted, so that a change costs next to nothing."""

    def __init__(self, facts: Iterable[Fact] = ()) -> None:
        super().__init__()
        self.facts: list[tuple[str, str]] = []
        policy = QSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Preferred)
        policy.setHeightForWidth(True)
        self.setSizePolicy(policy)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        copy = QAction("Copy", self)
        copy.triggered.connect(self._copy)
        self.addAction(copy)
        # By width: a scroll area tries several in turn, with and without its bar.
        self._laid_out: dict[int, tuple[list[tuple[QTextLayout, str]], int]] = {}
        self.set_facts(facts)

    def set_facts(self, facts: Iterable[Fact]) -> None:
        shown = [(name, format_cell(value)) for name, value in facts]
        if shown != self.facts:
            self.facts, self._laid_out = shown, {}
            self.setAccessibleDescription(self.text()[:2000])
            self.updateGeometry()
            self.update()

    def text(self) -> str:
        return "\n".join(f"{name}: {value}" if name else value for name, value in self.facts)

    def heightForWidth(self, width: int) -> int:
        return self._layouts(width)[1]

    def sizeHint(self) -> QSize:
        return QSize(200, 0)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            for layout, color in self._layouts(self.width())[0]:
                painter.setPen(appearance().theme.color(color))
                layout.draw(painter, QPointF())

    def _layouts(self, width: int) -> tuple[list[tuple[QTextLayout, str]], int]:
        if width not in self._laid_out:
            if len(self._laid_out) >= _WIDTHS_KEPT:
                self._laid_out.clear()
            layouts, top = [], 0.0
            for cells in self._cells(width):
                row = [(self._set(text, x, top, room), color) for text, x, room, color in cells]
                top += max(layout.boundingRect().height() for layout, _ in row) + 3
                layouts += row
            self._laid_out[width] = (layouts, int(top))
        return self._laid_out[width]

    def _cells(self, width: int) -> Iterator[list[tuple[str, float, float, str]]]:
        advance = self.fontMetrics().horizontalAdvance
        widest = max((advance(name[:60]) + 2 for name, _ in self.facts), default=0)
        values = max((advance(value[:60]) + 2 for name, value in self.facts if name), default=0)
        names = min(widest, max(width * _NAME_SHARE, width - _GAP - values))
        for name, value in self.facts:
            left = names + _GAP if name else 0
            yield [(name, 0, names, "muted"), (value, left, width - left, "text")]

    def _set(self, text: str, left: float, top: float, width: float) -> QTextLayout:
        text = self._breakable(one_line(text, _MOST_CHARACTERS), width)
        layout, option = QTextLayout(text, self.font()), QTextOption()
        option.setWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
        layout.setTextOption(option)
        layout.setCacheEnabled(True)
        layout.beginLayout()
        while (line := layout.createLine()).isValid():
            line.setLineWidth(max(width, 20))
            line.setPosition(QPointF(left, top))
            top += line.height()
        layout.endLayout()
        return layout

    def _breakable(self, text: str, width: float) -> str:
        """Lets a word that is too wide for a line break at its joints, and not just anywhere."""
        advance = self.fontMetrics().horizontalAdvance
        return " ".join(
            _JOINTS.sub(_ZERO_WIDTH_SPACE, word) if advance(word) + 1 > width else word
            for word in text.split(" ")
        )

    def _copy(self) -> None:
        QGuiApplication.clipboard().setText(self.text())


class Inspector(QScrollArea):
    """Sections, in the order in which their keys were first used."""

    def __init__(self) -> None:
        super().__init__(widgetResizable=True)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setAccessibleName("Inspector")
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._sections: dict[str, tuple[LineLabel, QWidget]] = {}
        self.setWidget(content := QWidget())
        self._layout = QVBoxLayout(content)
        self._layout.setContentsMargins(12, 0, 12, 8)
        self._layout.setSpacing(4)
        self._layout.addStretch()

    @contextmanager
    def laid_out_once(self) -> Iterator[None]:
        """Around many changes, since Qt would lay all sections out anew for each that it shows."""
        self._layout.setEnabled(False)
        try:
            yield
        finally:
            self._layout.setEnabled(True)
            self._layout.invalidate()

    def show_facts(self, key: str, facts: Iterable[Fact], title: str = "") -> None:
        """Fill the section `key`, headed by `title` or else the key. With no facts it hides."""
        body = self._sections[key][1] if key in self._sections else Facts()
        assert isinstance(body, Facts)
        body.set_facts(facts)
        self.show_widget(key, body, title, visible=bool(body.facts))

    def show_widget(
        self, key: str, body: QWidget, title: str = "", *, visible: bool = True, grow: bool = False
    ) -> None:
        """A key keeps the widget that it was first given. With `grow` that takes the spare room."""
        if key not in self._sections:
            heading = LineLabel(role="section")
            heading.setContentsMargins(0, 9, 0, 0)
            self._sections[key] = (heading, body)
            self._layout.insertWidget(self._layout.count() - 1, heading)
            self._layout.insertWidget(self._layout.count() - 1, body, 1 if grow else 0)
        self._sections[key][0].setText(title or key)
        self.set_section_visible(key, visible)

    def set_section_visible(self, key: str, visible: bool) -> None:
        for widget in self._sections.get(key, ()):
            widget.setVisible(visible)

    def text(self) -> str:
        """The facts that show."""
        return "\n".join(
            f"{heading.text()}\n{body.text()}"
            for heading, body in self._sections.values()
            if isinstance(body, Facts) and not body.isHidden()
        )
