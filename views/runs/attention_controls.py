"""The toolbar above the attention."""

from collections.abc import Callable

from PySide6.QtWidgets import QComboBox

from runglass.backend.data.shading import CURVES
from runglass.models.runs.model import RunModel
from runglass.models.runs.selection import VIEWS, RunSelection
from runglass.views.common.color_maps import SEQUENTIAL
from runglass.views.common.controls import (
    check,
    check_quietly,
    choice,
    offer,
    set_quietly,
    show_quietly,
)
from runglass.views.common.layouts import captioned, column, toolbar
from runglass.views.common.theme import appearance
from runglass.views.runs.block_box import BlockBox
from runglass.views.runs.view import RunView

_VIEW_NAMES = {view: name for name, view in VIEWS.items()}


class SetChooser(QComboBox):
    """Chooses one of a run's sets of attention. It hides where there is only one."""

    def __init__(self, model: RunModel) -> None:
        super().__init__(sizeAdjustPolicy=QComboBox.SizeAdjustPolicy.AdjustToContents)
        self._model = model
        self.setAccessibleName("Set of attention")
        self.setToolTip("Set of attention")
        self.currentIndexChanged.connect(lambda index: model.select_set(list(model.sets)[index]))

    def follow(self) -> None:
        sets, shown = self._model.sets, self._model.shown
        offer(self, [one.title for one in sets.values()])
        show_quietly(self, shown.title if shown else "")
        self.setVisible(len(sets) > 1)


class AttentionControls(RunView):
    """The controls that choose the head, and how its attention is shown."""

    def __init__(self, model: RunModel) -> None:
        super().__init__(model)

        def set_to(name: str) -> Callable[[object], None]:
            return lambda value: model.select(**{name: value})

        self._set = SetChooser(model)
        self._numbers = {name: BlockBox(set_to(name), name.title()) for name in ("layer", "head")}
        self._view = choice("Show", (), lambda name: model.select(view=VIEWS[name]))
        self._curve = choice("Colour scale", CURVES, set_to("curve"))
        self._colors = choice("Colour map", SEQUENTIAL, set_to("colors"))
        self._switches = {
            name: check(text, set_to(name), tip=tip)
            for name, text, tip in (
                ("skip_first", "Skip first", "Leave the first token out of the colour scale"),
                ("words", "Words", "Merge sub-word tokens into words"),
                ("lines", "Lines", "Draw a line from each token to those it attends to"),
                ("over_image", "Over the picture", "Show one query's weights on the patches"),
            )
        }
        numbers = [captioned(name.title(), box) for name, box in self._numbers.items()]
        choices = self._view, self._curve, self._colors
        column(toolbar(self._set, *numbers, *choices, *self._switches.values()), into=self)
        appearance().changed.connect(self._show_colors)
        self.follow(None)

    def follow(self, before: RunSelection | None) -> None:
        selection = self.model.selection
        if before is None:
            self._offer()
        for name, box in self._numbers.items():
            if box.value() != getattr(selection, name):
                set_quietly(box, getattr(selection, name))
        self._numbers["head"].setEnabled(selection.view == "head")
        for name, switch in self._switches.items():
            check_quietly(switch, getattr(selection, name))
        show_quietly(self._view, _VIEW_NAMES[selection.view])
        show_quietly(self._curve, selection.curve)
        self._show_colors()

    def _offer(self) -> None:
        """Only what applies to the set."""
        shown, names = self.model.shown, self.model.names
        self._set.follow()
        self._numbers["layer"].set_numbers(names.blocks)
        self._numbers["head"].set_numbers(names.heads)
        has_rollout = shown is not None and shown.has_rollout
        offer(self._view, [name for name in VIEWS if has_rollout or VIEWS[name] != "rollout"])
        has_patches = shown is not None and shown.keys.grid is not None
        self._switches["words"].setVisible(shown is None or shown.has_words)
        self._switches["lines"].setVisible(not has_patches)
        self._switches["over_image"].setVisible(has_patches)

    def _show_colors(self) -> None:
        show_quietly(self._colors, self.model.selection.colors or appearance().color_map)
