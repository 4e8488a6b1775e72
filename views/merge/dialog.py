"""Tools > Merge a store…"""

from functools import partial

from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QDialogButtonBox, QVBoxLayout, QWidget

from runglass.backend.core.errors import RunglassError
from runglass.backend.core.progress import Progress
from runglass.backend.data.source import Source, require_harmless
from runglass.backend.files import Location, LocationLike
from runglass.backend.merge.plan import Plan
from runglass.backend.merge.request import MergeRequest
from runglass.models.jobs import JobOutcome
from runglass.models.merge.planner import Planner, run_merge
from runglass.views.common.controls import button, check
from runglass.views.common.dialogs import Dialog
from runglass.views.common.host import Host
from runglass.views.common.layouts import resize_within_screen
from runglass.views.merge.form import MergeForm
from runglass.views.merge.plan_view import PlanView

_PROMPT = (
    "Choose a store, and a destination on this machine. "
    "The plan shows here before anything is written."
)


def merge_store(host: Host, parent: QWidget, source: LocationLike | None = None) -> None:
    MergeDialog(host, parent.window(), Location.of(source) if source else None).show()


class MergeDialog(Dialog):
    """Not modal, so that a conflict can be looked into while it is open."""

    #: Resuming takes the same options again.
    _last: MergeRequest | None = None

    def __init__(self, host: Host, window: QWidget, source: Location | None) -> None:
        super().__init__(window, "Merge a store")
        self._host, self._window = host, window
        self._request: MergeRequest | None = None
        self.form, self.plan_view = MergeForm(), PlanView()
        self._overwrite = check("Replace those outputs all the same", lambda _: self._plan())
        self._merge = button("Merge", self._start)
        tip = "Copy the line that runs this merge in a terminal or a batch job"
        self._copy = button("Copy as command", self._copy_command, tip)
        self._again = button("Check again", self._check_again, "Read the store again")
        self._lay_out()
        self._planner = Planner(self)
        self._planner.working.connect(self.plan_view.say)
        self._planner.planned.connect(self._show_plan)
        self._planner.failed.connect(self._show_error)
        last = MergeDialog._last
        if last and source in (None, last.source):
            self.form.fill(last)
        elif source:
            self.form.set_source(source)
        self.form.changed.connect(self._fields_changed)
        self.form.editing.connect(self._await_fields)
        self.form.setFocus()
        self._plan()

    def done(self, result: int) -> None:
        self.form.blockSignals(True)  # a field that loses the focus would ask for another plan
        self._planner.stop()
        super().done(result)

    def _lay_out(self) -> None:
        roles, buttons = QDialogButtonBox.ButtonRole, QDialogButtonBox()
        buttons.addButton(self._copy, roles.ResetRole)
        buttons.addButton(self._again, roles.ResetRole)
        buttons.addButton(button("Cancel", self.reject), roles.RejectRole)
        buttons.addButton(self._merge, roles.AcceptRole)
        self._merge.setDefault(True)
        layout = QVBoxLayout(self)
        layout.setSpacing(12)
        layout.setContentsMargins(18, 18, 18, 14)
        for widget in (self.form, self.plan_view, self._overwrite, buttons):
            layout.addWidget(widget, 1 if widget is self.plan_view else 0)
        self._overwrite.hide()
        resize_within_screen(self, 760, 590)

    def _fields_changed(self) -> None:
        request = self.form.request(overwrite=self._overwrite.isChecked())
        if request is None or request != self._request:
            # Leave to replace things was given for the plan that was on screen.
            self._overwrite.setChecked(False)
            self._overwrite.hide()
            self._plan()

    def _await_fields(self) -> None:
        self._set_request(None)
        self._planner.stop()
        self.plan_view.say("Press Enter to see the plan.")

    def _check_again(self) -> None:
        self._planner.stop()
        self._plan()

    def _plan(self) -> None:
        self._set_request(self.form.request(overwrite=self._overwrite.isChecked()))
        if self._request:
            self._planner.plan(self._request)
        else:
            self._planner.stop()
            self.plan_view.say(_PROMPT)

    def _set_request(self, request: MergeRequest | None) -> None:
        self._request = request
        self._merge.setEnabled(False)
        self._copy.setEnabled(request is not None)
        self._again.setEnabled(request is not None)

    def _show_plan(self, plan: Plan) -> None:
        self.plan_view.show_plan(plan)
        self._overwrite.setVisible(plan.standing.risky)
        self._merge.setText("Resume" if plan.groups_kept else "Merge")
        self._merge.setAccessibleName(self._merge.text())
        self._merge.setEnabled(not plan.findings.conflicts)

    def _show_error(self, error: RunglassError) -> None:
        self.plan_view.say(str(error), "bad")

    def _copy_command(self) -> None:
        if self._request:
            QGuiApplication.clipboard().setText(self._request.as_command())
            self._host.show_status("The command is on the clipboard")

    def _start(self) -> None:
        if request := self._request:
            MergeDialog._last = request
            title = f"Merge {request.source.name}"
            self._host.jobs.start(
                self._window, title, partial(_merge, request, self._host.sources())
            )
            self.accept()


def _merge(request: MergeRequest, sources: list[Source], progress: Progress) -> JobOutcome:
    """The destination may be open itself, as when a merge is resumed, but lie in nothing else."""
    destination = Location.of(request.destination)
    others = [source for source in sources if source.location != destination]
    require_harmless(request.destination / "group.zarr", others)
    return run_merge(request, progress)
