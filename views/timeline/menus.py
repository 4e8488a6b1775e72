"""A timeline's context menu, and the small form for a plot's y range."""

import functools
import math
from typing import TYPE_CHECKING

from PySide6.QtCore import QPoint, Qt
from PySide6.QtWidgets import QFrame, QLineEdit, QMenu

from runglass.backend.data.series.tracks import Track
from runglass.views.common.controls import add_switch, button, label, set_role
from runglass.views.common.layouts import captioned, column, row
from runglass.views.common.saving import save_csv

if TYPE_CHECKING:
    from runglass.views.timeline.timeline import Timeline

#: A menu is no way to find one plot among more.
_MOST_LISTED = 40


class ValueRangeForm(QFrame):
    """A pop-up that sets the ends of one plot's y axis."""

    def __init__(self, timeline: "Timeline", title: str) -> None:
        super().__init__(timeline, Qt.WindowType.Popup)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setFrameShape(QFrame.Shape.StyledPanel)
        self._set_limits = functools.partial(timeline.set_limits, title)
        low, high = timeline.shown.limits.get(title, (None, None))
        self._boxes = self._box("Lowest value", low), self._box("Highest value", high)
        self._hint = label("An empty end follows the data.", "muted")
        ends = captioned("From", self._boxes[0]), captioned("to", self._boxes[1])
        column(row(*ends, button("Set", self._apply)), self._hint, into=self, margin=10)
        self._boxes[0].setFocus()

    def _box(self, name: str, limit: float | None) -> QLineEdit:
        box = QLineEdit("" if limit is None else f"{limit:.6g}", placeholderText="auto")
        box.setAccessibleName(name)
        box.setFixedWidth(90)
        box.returnPressed.connect(self._apply)
        return box

    def _apply(self) -> None:
        low, high = (_number_in(box.text()) for box in self._boxes)
        if not all(end is None or math.isfinite(end) for end in (low, high)):
            self._hint.setText("Give numbers, such as 2.5 or 1e-4.")
        elif low is not None and high is not None and low >= high:
            self._hint.setText("The first must be less than the second.")
        else:
            self._set_limits((low, high))
            self.close()
        set_role(self._hint, "warning")


def extend_menu(timeline: "Timeline", menu: QMenu, here: Track | None, position: QPoint) -> None:
    """`here` is the track that the menu was opened on."""
    plot = here.title if here and not here.is_lane else ""
    if plot:
        menu.addAction("Set the y range…", lambda: _ask_for_range(timeline, plot, position))
    if len(timeline.plot_titles()) > 1:
        _add_plot_actions(timeline, menu, plot)
    menu.addSeparator()
    select = timeline.select_range
    menu.addAction("Statistics of the range in view", lambda: select(timeline.shown.span))
    if span := timeline.shown.selected:
        rows = functools.partial(timeline.shown.tracks.statistics_rows, span)
        menu.addAction("Zoom to the selected range", lambda: timeline.set_span(*span))
        menu.addAction("Export range statistics…", lambda: save_csv(timeline, "statistics", rows))
        menu.addAction("Clear the selected range", lambda: select(None))


def _add_plot_actions(timeline: "Timeline", menu: QMenu, here: str) -> None:
    titles, hidden, hide = timeline.plot_titles(), timeline.hidden, timeline.hide_plots
    if here:
        fill = functools.partial(timeline.toggle_filling, here)
        add_switch(menu, "Fill the view", fill, is_on=timeline.shown.filling == here)
        menu.addAction("Show only this plot", lambda: hide(set(titles) - {here}))
        menu.addAction("Hide this plot", lambda: hide(hidden | {here}))
    if hidden:
        menu.addAction("Show all plots", lambda: hide(set()))
    if len(titles) > _MOST_LISTED:
        titles = titles[titles.index(here) if here else 0 :][:_MOST_LISTED]
    shown, scales = menu.addMenu("Plots"), menu.addMenu("Log scale")
    for title in titles:
        toggle = functools.partial(hide, hidden ^ {title})
        add_switch(shown, title, toggle, is_on=title not in hidden)
        if title not in hidden:
            flip = functools.partial(timeline.flip_scale, title)
            add_switch(scales, title, flip, is_on=timeline.shown.is_log(title))


def _ask_for_range(timeline: "Timeline", title: str, position: QPoint) -> None:
    form = ValueRangeForm(timeline, title)
    form.adjustSize()
    left = max(0, min(position.x(), timeline.width() - form.width()))
    form.move(timeline.mapToGlobal(QPoint(left, position.y())))
    form.show()


def _number_in(text: str) -> float | None:
    """None for no text, and NaN for text that is no number."""
    try:
        return float(text.replace("−", "-")) if text.strip() else None
    except ValueError:
        return math.nan
