"""Light and dark, and the white of a figure for a paper."""

import functools
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from string import Template

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtGui import QColor, QGuiApplication, QIcon, QPalette
from PySide6.QtWidgets import QApplication

THEME_CHOICES = ("system", "light", "dark")
_ICONS = Path(__file__).with_name("icons")


@dataclass(frozen=True)
class Theme:
    is_dark: bool
    #: Behind the chrome.
    window: str
    #: Behind the data.
    base: str
    stripe: str
    border: str
    text: str
    muted: str
    faint: str
    accent: str
    link: str
    selection: str
    good: str
    warning: str
    bad: str
    #: Behind a warning, and behind an error.
    warning_ground: str
    bad_ground: str
    #: For lines and chains. The first eight, after Okabe and Ito, are safe for colour-blind
    #: readers. The others were picked to lie as far as possible from those and from each other.
    series: tuple[str, ...]

    def color(self, which: int | str) -> QColor:
        """The n-th series colour, or a colour by its field's name."""
        if isinstance(which, int):
            return QColor(self.series[which % len(self.series)])
        return QColor(getattr(self, which))


LIGHT = Theme(
    is_dark=False,
    window="#f5f6f8",
    base="#ffffff",
    stripe="#f8f9fb",
    border="#d9dce2",
    text="#1d2129",
    muted="#5f6672",
    faint="#a3a9b4",
    accent="#2f6fde",
    link="#2560c7",
    selection="#dfe9fb",
    good="#1a7f4b",
    warning="#a35f00",
    bad="#c92f3b",
    warning_ground="#fdf4e1",
    bad_ground="#fdeeee",
    series=(
        *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#7a68c9", "#7d8590"),
        *("#96004b", "#2d5a1e", "#5a3c87", "#87b400", "#874b1e", "#ff7869"),
        *("#787800", "#a53c96", "#007869", "#b487ff", "#87b496", "#c33c5a"),
    ),
)
DARK = Theme(
    is_dark=True,
    window="#202329",
    base="#17191e",
    stripe="#1c1f25",
    border="#363b45",
    text="#e3e6eb",
    muted="#9ba2ae",
    faint="#626977",
    accent="#3f7ee8",
    link="#7cacf8",
    selection="#2a3b5a",
    good="#55c58b",
    warning="#e8ae4d",
    bad="#f47a83",
    warning_ground="#352c1b",
    bad_ground="#3a2226",
    series=(
        *("#56a8ea", "#f0b032", "#2fc296", "#e092bd", "#9fd8f7", "#f07f3c", "#a596ee", "#a7aeb9"),
        *("#e15a78", "#69ffa5", "#6969e1", "#a5d23c", "#a5695a", "#ffd2b4"),
        *("#788700", "#b44ba5", "#3c8796", "#ffb4ff", "#a5a55a", "#f0e15a"),
    ),
)
PAPER = replace(LIGHT, window="#ffffff", text="#000000", muted="#333333")


class Appearance(QObject):
    """The theme and the colour map in force. Whatever paints by itself listens to `changed`."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.theme = LIGHT
        self.color_map = "viridis"
        self._choice = "system"
        #: Each main window sets it on itself. On the application, it would have Qt restyle a part
        #: of a page at every step of putting it together, and not once, as it joins the window.
        self.style_sheet = ""
        self._applied: Theme | None = None
        QGuiApplication.styleHints().colorSchemeChanged.connect(self._apply)

    def choose_theme(self, choice: str) -> None:
        self._choice = choice
        self._apply()

    def choose_color_map(self, name: str) -> None:
        if name != self.color_map:
            self.color_map = name
            self.changed.emit()

    def _apply(self) -> None:
        system_is_dark = QGuiApplication.styleHints().colorScheme() == Qt.ColorScheme.Dark
        is_dark = system_is_dark if self._choice == "system" else self._choice == "dark"
        self.theme = DARK if is_dark else LIGHT
        application = QApplication.instance()
        if self.theme is not self._applied and isinstance(application, QApplication):
            self._applied = self.theme
            application.setPalette(_palette(self.theme))
            self.style_sheet = _style_sheet(self.theme)
            self.changed.emit()


@functools.cache
def appearance() -> Appearance:
    return Appearance()


def icon(name: str) -> QIcon:
    """One of our icons. Their colours suit both themes."""
    return QIcon(str(_ICONS / f"{name}.svg"))


def _style_sheet(theme: Theme) -> str:
    template = Template(_ICONS.with_name("style.qss").read_text(encoding="utf-8"))
    return template.substitute(asdict(theme), icons=_ICONS.as_posix())


def _palette(theme: Theme) -> QPalette:
    role = QPalette.ColorRole
    palette = QPalette(QColor(theme.window), QColor(theme.window))
    texts = (role.WindowText, role.Text, role.ButtonText, role.HighlightedText, role.ToolTipText)
    colors = dict.fromkeys(texts, theme.text) | {
        role.Base: theme.base,
        role.ToolTipBase: theme.base,
        role.AlternateBase: theme.stripe,
        role.Highlight: theme.selection,
        role.Accent: theme.accent,
        role.Link: theme.link,
        role.PlaceholderText: theme.faint,
        role.Mid: theme.border,
    }
    for which, color in colors.items():
        palette.setColor(which, QColor(color))
    for which in texts:
        palette.setColor(QPalette.ColorGroup.Disabled, which, QColor(theme.faint))
    return palette
