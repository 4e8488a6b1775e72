"""The Preferences dialog. Each change takes effect at once."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from PySide6.QtWidgets import QDialogButtonBox, QFormLayout, QLineEdit, QSpinBox

from runglass.app.settings import RANGES
from runglass.backend.core.disk_cache import cache_size, clear_cache
from runglass.backend.core.errors import UnsupportedError
from runglass.backend.core.progress import Progress
from runglass.backend.core.units import format_bytes
from runglass.backend.core.user_folders import cache_folder
from runglass.backend.core.worker import WorkerDiedError
from runglass.backend.recording.resident import start_in_python
from runglass.models.items import shortened, tooltip
from runglass.models.reader import Reader
from runglass.views.common.color_maps import SEQUENTIAL
from runglass.views.common.controls import button, choice, label, set_quietly, set_role, spin
from runglass.views.common.dialogs import Dialog, ask_folder
from runglass.views.common.layouts import row
from runglass.views.common.theme import THEME_CHOICES

if TYPE_CHECKING:
    from runglass.app.window import MainWindow

_PYTHON_HINT = "A Python that has runglass[record], or the folder of its environment."


class Preferences(Dialog):
    def __init__(self, window: "MainWindow") -> None:
        super().__init__(window, "Preferences")
        self._window = window
        self._reader = Reader(self)
        self._in_use = label(role="muted")
        self._in_use.setToolTip(tooltip(str(cache_folder())))
        settings = window.settings
        form = QFormLayout(self, horizontalSpacing=16, verticalSpacing=10)
        form.setContentsMargins(18, 18, 18, 14)
        for control in (
            choice("Theme", THEME_CHOICES, lambda v: self._set(theme=v), settings.theme),
            choice("Colour map", SEQUENTIAL, lambda v: self._set(color_map=v), settings.color_map),
            self._number("Workers for each job", "workers", ""),
            self._number("Memory for each source's cache", "memory_megabytes", " MB"),
            self._number("Cache on disk", "cache_gigabytes", " GB"),
        ):
            form.addRow(control.accessibleName(), control)
        form.addRow("", row(self._in_use, button("Clear", self._clear), grow=self._in_use))
        self._add_python(form)
        # Not a default button, or Enter would close the dialog before a Python's check shows.
        buttons = QDialogButtonBox()
        buttons.addButton(button("Close", self.reject), QDialogButtonBox.ButtonRole.RejectRole)
        form.addRow(buttons)
        self._reader.request(lambda _: cache_size(), self._show_size)

    def _add_python(self, form: QFormLayout) -> None:
        self._python = QLineEdit(self._window.settings.python, placeholderText="Runglass's own")
        self._python.setAccessibleName("Python for models")
        self._python.editingFinished.connect(self._use_python)
        self._verdict, self._checker = label(_PYTHON_HINT, "muted", wrap=True), Reader(self)
        self._verdict.setAccessibleName("About that Python")
        self._verdict.setMinimumWidth(340)
        choose = button("Choose…", self._choose_python, "Choose an environment's folder")
        form.addRow("Python for models", row(self._python, choose, grow=self._python))
        form.addRow("", self._verdict)

    def _choose_python(self) -> None:
        # A dialog for files would follow a virtual environment's link to the Python outside it.
        if folder := ask_folder(self, "The folder of a Python environment"):
            self._python.setText(str(folder))
            self._use_python()

    def _use_python(self) -> None:
        python = self._python.text().strip()
        self._set(python=python)
        if not python:
            self._checker.cancel()
            self._say(_PYTHON_HINT, "muted")
            return
        self._say("Checking…", "muted")
        self._checker.request(
            lambda progress: _judge_python(python, progress), lambda verdict: self._say(*verdict)
        )

    def _say(self, verdict: str, role: str) -> None:
        self._verdict.setText(shortened(verdict, 300))
        set_role(self._verdict, role)
        self.adjustSize()

    def _number(self, name: str, field: str, unit: str) -> QSpinBox:
        control = spin(name, *RANGES[field], lambda value: self._set(**{field: value}))
        control.setSuffix(unit)
        set_quietly(control, getattr(self._window.settings, field))
        return control

    def _set(self, **changes: Any) -> None:
        self._window.change_settings(replace(self._window.settings, **changes))

    def _clear(self) -> None:
        self._reader.request(lambda _: (clear_cache(), cache_size())[1], self._show_size)

    def _show_size(self, size: int) -> None:
        self._in_use.setText(f"{format_bytes(size)} in use")


def _judge_python(python: str, progress: Progress) -> tuple[str, str]:
    """The verdict and its role. It is not raised, which would leave it under Problems."""
    try:
        start_in_python(python, progress).close()
    except (UnsupportedError, WorkerDiedError) as error:
        return f"{error.cause[0].upper()}{error.cause[1:]}.", "bad"
    return "Models will run in this Python.", "good"
