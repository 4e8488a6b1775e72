"""The base of all dialogs, and the few modal questions. Everything else is said in place."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QFileDialog, QInputDialog, QMessageBox, QWidget

from runglass.backend.core.atomic import safe_name
from runglass.backend.core.units import format_count
from runglass.models.items import one_line, tooltip
from runglass.views.common.forgetting import have_styles_forgotten


class Dialog(QDialog):
    """A dialog that is shown once. Closing deletes it, and has the style sheet forget it."""

    def __init__(self, parent: QWidget, title: str) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)

    def done(self, result: int) -> None:
        have_styles_forgotten(self)
        super().done(result)


class _Last:
    """The folder of the last answer, where the next question starts."""

    folder = Path()


def ask_save_path(parent: QWidget, title: str, name: str, kinds: dict[str, str]) -> Path | None:
    """Where to write. The user has agreed to replace the file, if there is one.

    `kinds` maps suffixes to their names, as in `{".csv": "CSV"}`. `name` has no suffix.
    """
    filters = {f"{kind} (*{suffix})": suffix for suffix, kind in kinds.items()}
    suggestion = _Last.folder / (safe_name(name) + next(iter(kinds)))
    answer, chosen = QFileDialog.getSaveFileName(parent, title, str(suggestion), ";;".join(filters))
    path = _remembered(answer)
    if path is None or path.suffix.lower() in kinds:
        return path
    path = path.with_name(path.name + filters.get(chosen, next(iter(kinds))))
    # The dialog asked about the name as typed, not about this one.
    if path.exists() and not confirm(parent, f"Replace {path.name}?", str(path), "Replace"):
        return None
    return path


def ask_open_paths(parent: QWidget, title: str) -> list[Path]:
    answers, _ = QFileDialog.getOpenFileNames(parent, title, str(_Last.folder))
    return [path for path in map(_remembered, answers) if path]


def ask_open_path(parent: QWidget, title: str, name_filter: str = "") -> Path | None:
    return _remembered(
        QFileDialog.getOpenFileName(parent, title, str(_Last.folder), name_filter)[0]
    )


def ask_folder(parent: QWidget, title: str) -> Path | None:
    return _remembered(QFileDialog.getExistingDirectory(parent, title, str(_Last.folder)))


def confirm(
    parent: QWidget, question: str, detail: str, verb: str, refusal: str = "Cancel"
) -> bool:
    """Ask before something risky. `verb` says yes, and `refusal`, Enter and Escape say no."""
    box = QMessageBox(QMessageBox.Icon.Question, "Runglass", "", parent=parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setText(f"{question}\n\n{detail}")
    yes = box.addButton(verb, QMessageBox.ButtonRole.DestructiveRole)
    no = box.addButton(QMessageBox.StandardButton.Cancel)
    no.setText(refusal)
    box.setDefaultButton(no)
    box.exec()
    box.deleteLater()
    return box.clickedButton() is yes


def confirm_connecting(parent: QWidget, servers: Sequence[str]) -> bool:
    """Ask before contacting servers that a workspace names, since it may be anyone's."""
    question = f"This workspace reads from {format_count(len(servers), 'server')}. Connect?"
    risk = "A server learns your address, and you sign in with your credentials for it."
    detail = "\n".join([*map(one_line, servers), "", risk])
    return confirm(parent, question, detail, "Connect", "Not now")


def ask_text(parent: QWidget, title: str, question: str, text: str = "") -> str | None:
    """One line, without spaces at its ends, or None if the user cancels."""
    answer, is_given = QInputDialog.getText(parent, title, tooltip(question), text=text)
    return answer.strip() if is_given else None


def _remembered(answer: str) -> Path | None:
    if not answer:
        return None
    _Last.folder = Path(answer).parent
    return Path(answer)
