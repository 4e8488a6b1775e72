"""What the dialogs share that have a model make a new run."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QTimer
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QDialogButtonBox, QPushButton, QWidget

from runglass.backend.core.errors import CancelledError, RunglassError
from runglass.backend.core.progress import Progress
from runglass.backend.recording.options import INSTALL_COMMAND, missing_extra
from runglass.models.explain.asking import ModelAbsentError, ModelQuestions
from runglass.models.explain.figures import sentence
from runglass.models.items import shortened
from runglass.models.recording.job import ask_if_downloaded, write_outside
from runglass.models.runs.new_run import NewRunJob, RunWork
from runglass.views.common.controls import button, label, set_role
from runglass.views.common.dialogs import Dialog
from runglass.views.common.host import host_of
from runglass.views.common.layouts import column
from runglass.views.common.notice import Notice

_TYPING_REST_MS = 200


class NewRunDialog(Dialog):
    """Stays until the run exists, so that what the model refuses can be put right in place.

    It is not modal, since that can take as long as a download. A subclass previews its form when
    the typing rests, with `_ask`, and starts its work with `_start_job`.
    """

    #: Offers to download enough of a model for the preview.
    _DOWNLOAD_OFFER = ""

    def __init__(self, window: QWidget, title: str, verb: str, fields: QWidget) -> None:
        super().__init__(window, title)
        self._window, self._host, self._fields = window, host_of(window), fields
        self._job: NewRunJob | None = None
        #: The model last asked about, and the one that the user has agreed to download.
        self._asked_about = self._downloadable = ""
        self.notice, self.status = Notice(), label(role="muted", wrap=True)
        self.status.setMinimumWidth(100)  # a long path must not widen the dialog
        self._go = button(verb, self._start)
        self._questions = ModelQuestions(self, self._host.jobs, "Tokenize the prompt")
        self._questions.answered.connect(self._take_answer)
        self._rest = QTimer(self, singleShot=True, interval=_TYPING_REST_MS)
        self._rest.timeout.connect(self._preview)

    def reject(self) -> None:
        if self._job:
            self._job.cancel()
        super().reject()

    def _preview(self) -> None:
        raise NotImplementedError

    def _show_answer(self, outcome: Any) -> None:
        """Gets the result of `_ask`, its error, or None for a model that is not at hand."""
        raise NotImplementedError

    def _start(self) -> None:
        raise NotImplementedError

    def _lay_out(self, *parts: QWidget, aside: QPushButton) -> None:
        """The parts stand above the messages, and the button `aside` apart from the others."""
        roles, buttons = QDialogButtonBox.ButtonRole, QDialogButtonBox()
        buttons.addButton(aside, roles.ResetRole)
        buttons.addButton(button("Cancel", self.reject), roles.RejectRole)
        buttons.addButton(self._go, roles.AcceptRole)
        self._go.setDefault(True)
        column(*parts, self.notice, self.status, buttons, grow=self._fields, into=self, margin=18)

    def _await_rest(self) -> None:
        self._say("")
        self._questions.ask(None)
        self._rest.start()

    def _ask(self, model_name: str, question: Callable[[Progress], object]) -> None:
        self._asked_about = model_name
        if advice := missing_extra():
            self._show_answer(None)
            copy = ("Copy", lambda: QGuiApplication.clipboard().setText(INSTALL_COMMAND))
            self.notice.say(sentence(advice), action=copy)
        elif model_name == self._downloadable:
            self._questions.ask(question)
        else:
            self._questions.ask(partial(ask_if_downloaded, model_name, question))

    def _take_answer(self, outcome: object) -> None:
        if isinstance(outcome, ModelAbsentError):
            words = f"{outcome}. {self._go.text()} downloads it from Hugging Face."
            self.notice.say(words, action=(self._DOWNLOAD_OFFER, self._allow_download))
            self._show_answer(None)
        else:
            self.notice.say("")
            self._show_answer(outcome)

    def _allow_download(self) -> None:
        self._downloadable = self._asked_about
        self.notice.say("")
        self._preview()

    def _set_ready(self, ready: bool) -> None:
        self._fields.setEnabled(ready)
        self._go.setEnabled(ready and not missing_extra())
        if ready:
            self._fields.setFocus()

    def _start_job(self, title: str, model_name: str, base: Path, work: RunWork) -> NewRunJob:
        self._set_ready(False)
        host, self._downloadable = self._host, model_name
        work = partial(write_outside, host.sources(), base, work)
        self._job = job = NewRunJob(self._window, host.jobs, title, work)
        job.waiting.connect(self._show_stage)
        job.failed.connect(self._fail)
        job.began.connect(self.accept)

        def open_run(path: Path) -> None:  # no method, since the dialog is then going
            host.open(path)

        job.began.connect(open_run)
        return job

    def _show_stage(self, stage: str) -> None:
        self._say(f"{stage}…")

    def _fail(self, error: RunglassError) -> None:
        self._job = None
        self._set_ready(True)
        if isinstance(error, CancelledError):
            self._say("Cancelled.")
        else:
            self._say(error_words(error), "bad")

    def _say(self, text: str, role: str = "muted") -> None:
        self.status.setText(shortened(text, 600))
        set_role(self.status, role)


def error_words(error: RunglassError) -> str:
    """With a capital, unless it starts with the name of a file or a model."""
    return str(error) if error.where else sentence(str(error))
