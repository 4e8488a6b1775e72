"""A row for each job, with its progress and a way to stop it."""

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QFrame, QProgressBar, QScrollArea, QVBoxLayout, QWidget

from runglass.models.jobs import Job, JobState
from runglass.views.common.controls import LineLabel, button, link, placeholder, set_role
from runglass.views.common.host import Host
from runglass.views.common.layouts import row

REFRESH_MS = 150
_BAR_STEPS = 1000
_MOST_ROWS = 30


class JobBar(QProgressBar):
    def __init__(self) -> None:
        super().__init__(textVisible=False)
        self.setAccessibleName("Progress")
        self.setFixedSize(140, 6)

    def show_job(self, job: Job) -> None:
        fraction = job.progress.fraction
        self.setRange(0, 0 if fraction is None else _BAR_STEPS)
        self.setValue(int((fraction or 0) * _BAR_STEPS))


class JobRow(QWidget):
    def __init__(self, job: Job, host: Host) -> None:
        super().__init__()
        self.job = job
        self._host = host
        title = LineLabel(job.title, "strong")
        title.setMaximumWidth(340)
        self.bar = JobBar()
        self.status = LineLabel(role="muted")
        self.cancel = button("Cancel", job.cancel)
        self.open_result = button("Open result", self._open_result)
        self.dismiss = link("Dismiss", self.deleteLater)
        buttons = (self.cancel, self.open_result, self.dismiss)
        row(title, self.bar, self.status, *buttons, grow=self.status, into=self)
        self.refresh()

    def refresh(self) -> None:
        job = self.job
        self.status.setText(job.status())
        set_role(self.status, "bad" if job.state is JobState.FAILED else "muted")
        self.bar.show_job(job)
        self.bar.setVisible(job.running)
        self.cancel.setVisible(job.running)
        self.open_result.setVisible(job.outcome.result is not None)
        self.dismiss.setVisible(not job.running)

    def _open_result(self) -> None:
        if self.job.outcome.result:
            self._host.open(self.job.outcome.result)


class JobsPanel(QScrollArea):
    def __init__(self, host: Host) -> None:
        super().__init__(widgetResizable=True)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setAccessibleName("Jobs")
        self._host = host
        self._empty = placeholder("Exports, merges and other long work show here.")
        self.setWidget(content := QWidget())
        self._layout = QVBoxLayout(content)
        self._layout.setContentsMargins(12, 6, 12, 6)
        self._layout.addWidget(self._empty)
        self._layout.addStretch()
        self._timer = QTimer(self, interval=REFRESH_MS)
        self._timer.timeout.connect(self._refresh)
        self._timer.start()
        host.jobs.started.connect(self._add)
        host.jobs.ended.connect(self._end)

    def rows(self) -> list[JobRow]:
        """The oldest first."""
        return list(self.findChildren(JobRow))

    def _add(self, job: Job) -> None:
        # Most quiet jobs are over before a row for them could be read.
        if not job.quiet:
            self._add_row(job)

    def _add_row(self, job: Job) -> None:
        for old in [r for r in self.rows() if not r.job.running][:-_MOST_ROWS]:
            old.deleteLater()
        self._empty.hide()
        self._layout.insertWidget(0, JobRow(job, self._host))

    def _end(self, job: Job) -> None:
        for job_row in self.rows():
            if job_row.job is job:
                job_row.refresh()
                if job.quiet:
                    job_row.deleteLater()

    def _refresh(self) -> None:
        if not self.isVisible():
            return
        rows = {job_row.job: job_row for job_row in self.rows()}
        self._empty.setVisible(not rows)
        for job in self._host.jobs.running:
            if job in rows:
                rows[job].refresh()
            else:
                self._add_row(job)
