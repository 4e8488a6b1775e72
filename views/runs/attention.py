"""The Attention tab: the text, all heads, the chosen one at large, and the steps."""

from collections.abc import Callable
from functools import cached_property, partial
from importlib import import_module
from itertools import pairwise
from typing import TYPE_CHECKING, TypeVar

from PySide6.QtCore import QPoint, QPointF, Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QMenu, QStackedWidget, QVBoxLayout, QWidget

from runglass.models.reader import Reader
from runglass.models.runs.export import export_picture
from runglass.models.runs.measures import HeadMeasures
from runglass.models.runs.model import RunModel
from runglass.models.runs.patches import neighbour
from runglass.models.runs.pictures import (
    PICTURE_FIELDS,
    AttentionPicture,
    attention_picture,
    checked_picture,
    title_of_picture,
)
from runglass.models.runs.selection import RunSelection, clamp
from runglass.views.common.heatmap import Heatmap
from runglass.views.common.layouts import column, split
from runglass.views.common.plot import ARROWS
from runglass.views.common.saving import save_as
from runglass.views.runs.attention_controls import AttentionControls
from runglass.views.runs.menus import add_head_actions
from runglass.views.runs.side_by_side import head_panels
from runglass.views.runs.view import RunView

if TYPE_CHECKING:
    from runglass.views.runs.grid_panel import HeadGridPanel
    from runglass.views.runs.lines import LineView
    from runglass.views.runs.patches import PatchOverlay
    from runglass.views.runs.steps import StepStrip
    from runglass.views.runs.text_panel import TextPanel

W = TypeVar("W", bound=QWidget)

#: A worker imports them after the first picture.
_LATER_MODULES = ("steps", "text_panel", "grid_panel", "lines")
_STEP_KEYS = {Qt.Key.Key_Comma: -1, Qt.Key.Key_Period: 1}


class _AttentionMap(Heatmap):
    """A heatmap that tells when it has lost its picture."""

    #: Carries the message that shows in place of a picture.
    cleared = Signal(str)

    def clear(self, message: str = "") -> None:
        super().clear(message)
        self.cleared.emit(message)


class _LaterPart(QWidget):
    """Keeps the room for a part that is built later."""

    def __init__(self, height: int = 0) -> None:
        super().__init__()
        self.setMinimumHeight(height)
        self._layout = QVBoxLayout(self)
        self._layout.setContentsMargins(0, 0, 0, 0)

    def fill(self, part: W) -> W:
        self.setMinimumHeight(0)
        self._layout.addWidget(part)
        part.resize(self.size())
        part.show()
        return part


class AttentionView(RunView):
    """A run's Attention tab.

    The heatmap comes first. Built all at once, the parts around it would stall the window.
    """

    def __init__(
        self, model: RunModel, measures: HeadMeasures, choose_tokenizer: Callable[[], None]
    ) -> None:
        super().__init__(model)
        self.picture: AttentionPicture | None = None
        self.heatmap = _AttentionMap("Attention", curve=model.selection.curve, arrows=False)
        self.heatmap.panels_of = partial(head_panels, model, self.heatmap)
        self.lines: LineView | None = None
        self.patches: PatchOverlay | None = None
        self._measures, self._choose_tokenizer = measures, choose_tokenizer
        self._loading = self._has_grown = False
        self._turns, self._checker = Reader(self), Reader(self)
        self._stack = QStackedWidget()
        self._stack.addWidget(self.heatmap)
        line = self.fontMetrics().height()
        self._above, self._below = _LaterPart(line + 24), _LaterPart(2 * line + 35)
        self._top, self._left = _LaterPart(), _LaterPart()
        self._unbuilt = ["controls", "steps", "text", "heads"]
        pictures = split((self._left, 36), (self._stack, 64))
        self._body = split((self._top, 1), (pictures, 7), vertical=True)
        self._body.setStretchFactor(0, 0)
        column(self._above, self._body, self._below, grow=self._body, into=self)
        self.heatmap.loaded.connect(self._show)
        self.heatmap.cleared.connect(self._fail)
        self.heatmap.cell_chosen.connect(self._choose_cell)
        self.heatmap.menu_opening.connect(self._extend_menu)

    @cached_property
    def controls(self) -> AttentionControls:
        return self._above.fill(AttentionControls(self.model))

    @cached_property
    def heads(self) -> "HeadGridPanel":
        from runglass.views.runs.grid_panel import HeadGridPanel

        return self._left.fill(HeadGridPanel(self.model, self._measures))

    @cached_property
    def steps(self) -> "StepStrip":
        from runglass.views.runs.steps import StepStrip

        return self._below.fill(StepStrip(self.model, lambda: self._loading))

    @cached_property
    def text(self) -> "TextPanel":
        from runglass.views.runs.text_panel import TextPanel

        return self._top.fill(TextPanel(self.model, self._choose_tokenizer))

    @property
    def figure(self) -> "Heatmap | LineView | PatchOverlay":
        figures = {"lines": self.lines, "patches": self.patches}
        return figures.get(self._figure_kind()) or self.heatmap

    def follow(self, before: RunSelection | None) -> None:
        selection = self.model.selection
        if before is None or selection.colors != before.colors:
            self.heatmap.set_color_map(selection.colors or None)
        if before is None or selection.curve != before.curve:
            self.heatmap.set_curve(selection.curve)
        if before is None or selection.differs(before, "lines", "over_image"):
            self._switch_figure()
        if before is None:
            self._top.setVisible(bool(self.model.texts))
            self._below.setVisible(self.model.has_several_steps)
        if before is None and self._loading and self.model.contents.unfinished:
            self._has_grown = True  # a run may grow faster than its head is read
        elif before is None or selection.differs(before, *PICTURE_FIELDS):
            self._load()
        else:
            self._mark()
        if before is not None and selection.differs(before, "tokens", "queries", "cell"):
            self._reveal_mark()

    def export(self) -> None:
        """The picture's values as they are drawn, for numpy."""
        contents, picture = self.model.contents, self.picture
        if picture:
            write = partial(export_picture, contents, picture)
            save_as(self, "Export attention", picture.title, {".npy": "NumPy array"}, write)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key, selection = Qt.Key(event.key()), self.model.selection
        if key in ARROWS and event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            self._move_cell(*ARROWS[key])
        elif key in ARROWS:
            is_turned = not self._unbuilt and self.heads.grid.cells.is_turned
            across, down = ARROWS[key][::-1] if is_turned else ARROWS[key]
            view = "head" if across else selection.view
            self.model.select(layer=selection.layer + down, head=selection.head + across, view=view)
        elif key in _STEP_KEYS:
            self.model.select_step(selection.step + _STEP_KEYS[key])
        elif key == Qt.Key.Key_Space:
            self.steps.play.click()
        else:
            super().keyPressEvent(event)

    def _load(self) -> None:
        contents, selection = self.model.contents, self.model.selection
        attention, names, self._loading = self.model.attention, self.model.names, True
        self._has_grown = False
        self._checker.cancel()
        if attention:
            self.heatmap.load(partial(attention_picture, contents, attention, selection, names))
        else:
            self.heatmap.clear("The run has no readable attention any more.")

    def _show(self, picture: AttentionPicture) -> None:
        self.picture = picture
        if self.lines and self.figure is self.lines:
            self.lines.show_picture(picture, self.model.selection.curve)
        self._mark()
        if not picture.is_checked:
            self._checker.request(lambda _: checked_picture(picture), self._show_fault)
        self._after_loading()

    def _show_fault(self, faulty: AttentionPicture | None) -> None:
        if faulty:
            self.heatmap.load(lambda _: faulty)

    def _fail(self, message: str) -> None:
        self.picture = None
        if shown := self.model.shown:
            title = title_of_picture(shown, self.model.selection, self.model.names)
            self.heatmap.set_caption(title, "cannot be shown")
        for figure in (self.lines, self.patches):
            if figure:
                figure.clear(message)
        self._after_loading()

    def _after_loading(self) -> None:
        self._loading = False
        if self._unbuilt:
            # As `in_a_later_turn`, with an import on the way.
            self._turns.request(lambda _: _import_later_parts(), self._build_next)
        else:
            self.text.show_picture(self.picture)
            self.model.finish_opening()
            if self._has_grown:
                self._load()

    def _build_next(self, _: object) -> None:
        getattr(self, part := self._unbuilt.pop(0))
        if part == "text":  # before it is painted, or it would fill the page for a moment
            wanted = min(self.text.wanted_height(), self._body.height() // 4)
            self._body.setSizes([wanted, self._body.height() - wanted])
        if not self._unbuilt:
            self._settle_focus()
        self._after_loading()

    def _settle_focus(self) -> None:
        """The Tab key goes from top to bottom, and the arrow keys work at once."""
        parts = self.controls, self.text, self.heads, self._stack, self.steps
        inside = [widget for part in parts for widget in part.findChildren(QWidget)]
        stops = [
            w for w in inside if w.focusPolicy() & Qt.FocusPolicy.TabFocus and not w.focusProxy()
        ]
        for before, after in pairwise(w for w in stops if w.window() is self.window()):
            self.setTabOrder(before, after)
        if self.isVisible() and not self.isAncestorOf(self.window().focusWidget() or self.window()):
            self.figure.setFocus()

    def _figure_kind(self) -> str:
        shown, selection = self.model.shown, self.model.selection
        if shown and shown.keys.grid:
            return "patches" if selection.over_image else "heatmap"
        return "lines" if selection.lines else "heatmap"

    def _switch_figure(self) -> None:
        if self._figure_kind() == "patches" and self.patches is None:
            from runglass.views.runs.patches import PatchOverlay

            self.patches = PatchOverlay(self.model)
            self.patches.panels_of = partial(head_panels, self.model, None)
            self.patches.position_chosen.connect(self._choose_patch)
            self.patches.menu_opening.connect(self._extend_menu)
            self._stack.addWidget(self.patches)
        if self._figure_kind() == "lines" and self.lines is None:
            from runglass.views.runs.lines import LineView

            self.lines = LineView()
            self.lines.query_chosen.connect(self._choose_query)
            self.lines.menu_opening.connect(self._extend_menu)
            self._stack.addWidget(self.lines)
        self._stack.setCurrentWidget(self.figure)
        if self.lines and self.figure is self.lines:
            if self.picture:
                self.lines.show_picture(self.picture, self.model.selection.curve)
            else:
                self.lines.clear(self.heatmap.message)

    def _mark(self) -> None:
        picture, selection = self.picture, self.model.selection
        if picture is None:
            return
        queries = picture.selected_queries(selection)
        indices = dict.fromkeys(map(picture.queries.index_of, queries))
        rows = [row for row in indices if row is not None]
        key = picture.keys.index_of(selection.link[1].start) if selection.link and rows else None
        self.heatmap.mark(rows[-1] if rows else None, key)
        if self.lines and self.figure is self.lines:
            self.lines.select(rows)
        if self.patches and self.figure is self.patches and (grid := picture.shown.keys.grid):
            self.patches.show_picture(picture, grid, queries)

    def _reveal_mark(self) -> None:
        row, column = self.heatmap.marked
        if row is not None and self.heatmap.zoomed and not self._loading:
            self.heatmap.reveal(row, column)

    def _choose_cell(self, row: int, column: int) -> None:
        if picture := self.picture:
            queries, keys = picture.queries.positions_of(row), picture.keys.positions_of(column)
            self.model.select_cell(queries, keys)

    def _choose_patch(self, position: int) -> None:
        if shown := self.model.shown:
            self.model.select_on_axis(shown.keys.name, [position])

    def _choose_query(self, row: int) -> None:
        """Select a query's strongest link, which stands for it as a cell does in the heatmap."""
        if self.picture:
            self._choose_cell(row, self.picture.strongest_key(row))

    def _move_cell(self, across: int, down: int) -> None:
        if self.picture is None:
            return
        (rows, columns), (row, column) = self.picture.cells.shape, self.heatmap.marked
        row, shown = rows - 1 if row is None else row, self.picture.shown
        if self.figure is self.patches and (grid := shown.queries.grid):
            self.model.select_on_axis(shown.queries.name, [neighbour(grid, row, across, down)])
            return
        column = row if column is None else column
        row, column = clamp(row + down, rows), clamp(column + across, columns)
        self._choose_cell(row, column)
        self.heatmap.hover(self.heatmap.position_of(row, column))

    def _extend_menu(self, menu: QMenu, position: QPoint) -> None:
        cell = self.heatmap.cell_at(QPointF(position)) if self.figure is self.heatmap else None

        def find_links() -> None:
            if cell:
                self._choose_cell(*cell)
            self.model.order_by("link")

        action = menu.addAction("Which heads link these two tokens?", find_links)
        action.setEnabled(bool(cell or self.model.selection.cell))
        if self.model.selection.view == "head":
            add_head_actions(menu, self, self.model, self.model.selection.place)


def _import_later_parts() -> None:
    for name in _LATER_MODULES:
        import_module(f"{__package__}.{name}")
