"""A plan on screen: before and after, the space, and every conflict and notice."""

from pathlib import PurePath

from PySide6.QtCore import Qt
from PySide6.QtGui import QTextBlockFormat, QTextCharFormat, QTextListFormat
from PySide6.QtWidgets import QFrame, QHeaderView, QStackedWidget, QTextEdit, QVBoxLayout, QWidget

from runglass.backend.core import limits
from runglass.backend.core.problems import Problem
from runglass.backend.core.units import format_bytes, format_count
from runglass.backend.data.columns import MemoryColumn, format_cell
from runglass.backend.merge.plan import Plan
from runglass.models.items import one_line
from runglass.views.common.controls import label, placeholder, set_role
from runglass.views.common.table import Table
from runglass.views.common.theme import appearance


class PlanView(QStackedWidget):
    def __init__(self) -> None:
        super().__init__()
        self.message = placeholder()
        self.table = Table("Plan")
        self.table.setMinimumHeight(110)
        self.table.rows.modelReset.connect(self._widen_names)
        self.summary = label(wrap=True)
        self.warning = label(role="warning", wrap=True)
        self.findings = QTextEdit(readOnly=True, tabChangesFocus=True)
        self.findings.setAccessibleName("Conflicts and notices")
        self.findings.setTextInteractionFlags(Qt.TextInteractionFlag.TextBrowserInteraction)
        self.findings.setMinimumHeight(60)
        self.findings.setFrameShape(QFrame.Shape.NoFrame)
        self.findings.document().setIndentWidth(16)
        self._heading = label(role="section")
        self._plan = QWidget()
        layout = QVBoxLayout(self._plan)
        layout.setSpacing(8)
        layout.setContentsMargins(0, 0, 0, 0)
        for widget in (self.table, self.summary, self.warning, self._heading, self.findings):
            layout.addWidget(widget)
        self.addWidget(self.message)
        self.addWidget(self._plan)

    def say(self, text: str, role: str = "placeholder") -> None:
        self.message.setText(one_line(text, 600))
        set_role(self.message, role)
        self.setCurrentWidget(self.message)

    def show_plan(self, plan: Plan) -> None:
        self.table.set_columns(_columns(plan))
        self.summary.setText(" ".join(plan.remarks()))
        self.summary.setVisible(plan.laid_out)
        self.warning.setText(plan.absence_warning())
        self.warning.setVisible(bool(plan.survey.absences.arrays))
        self._show_findings(plan)
        self.setCurrentWidget(self._plan)

    def _widen_names(self) -> None:
        if self.table.rows.columns:
            self.table.horizontalHeader().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)

    def _show_findings(self, plan: Plan) -> None:
        conflicts, notices = plan.findings.conflicts, plan.findings.notices
        counts = format_count(len(conflicts), "conflict") if conflicts else "No conflicts"
        self._heading.setText(f"{counts}, {format_count(len(notices), 'notice')}")
        set_role(self._heading, "bad" if conflicts else "section")
        self.findings.clear()
        listed = [*((c, "bad") for c in conflicts), *((n, "text") for n in notices)]
        if (more := len(listed) - limits.PROBLEMS_LISTED) > 0:
            rest = Problem("", f"and {more:,} more, which the command prints with --dry-run")
            listed[limits.PROBLEMS_LISTED :] = [(rest, "muted")]
        cursor, style, spaced = self.findings.textCursor(), QTextCharFormat(), QTextBlockFormat()
        spaced.setBottomMargin(5)
        cursor.beginEditBlock()
        for index, (problem, color) in enumerate(listed):
            if index:
                cursor.insertBlock()
            else:
                cursor.setBlockFormat(spaced)
                cursor.createList(QTextListFormat.Style.ListDisc)
            style.setForeground(appearance().theme.color(color))
            cursor.setBlockCharFormat(style)
            cursor.insertText(one_line(_short(problem, plan), 2000), style)
        cursor.endEditBlock()
        self.findings.moveCursor(cursor.MoveOperation.Start)


def _columns(plan: Plan) -> list[MemoryColumn]:
    names, before, after = zip(*plan.rows(), strict=True)
    known = plan.laid_out
    estimate = "An estimate, from the sources' chunks"
    return [
        MemoryColumn("Dataset", names, is_text=True),
        MemoryColumn("Groups", [t.groups for t in before], help="A group's two sides count as one"),
        MemoryColumn("Merged groups", [t.groups for t in after]),
        MemoryColumn("Files", [t.files for t in before]),
        MemoryColumn("Merged files", [t.files if known else None for t in after], help=estimate),
        MemoryColumn("Size", [t.size for t in before], format_bytes),
        MemoryColumn(
            "Merged size", [t.size if known else None for t in after], _about, help=estimate
        ),
    ]


def _about(size: int | None) -> str:
    return format_cell(None) if size is None else f"≈ {format_bytes(size)}"


def _short(problem: Problem, plan: Plan) -> str:
    """The fields above already show where the store and the destination are."""
    for root in (PurePath(str(plan.request.source)), plan.request.destination):
        if (where := PurePath(problem.where)).is_relative_to(root) and root.name:
            return f"{where.relative_to(root.parent)}: {problem.cause}"
    return str(problem)
