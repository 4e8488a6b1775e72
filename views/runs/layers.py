"""The Layers tab: norms and times by token and layer, and the selected token's profile."""

from runglass.backend.data.shading import CURVES
from runglass.models.runs.head_names import HeadNames
from runglass.models.runs.layers import LAYER_TITLES, layer_picture, layer_profile
from runglass.models.runs.model import RunModel
from runglass.models.runs.selection import RunSelection
from runglass.views.common.chart import Chart
from runglass.views.common.controls import choice, show_quietly
from runglass.views.common.heatmap import Heatmap
from runglass.views.common.layouts import column, split, toolbar
from runglass.views.runs.view import RunView

_BY_TITLE = {title: name for name, title in LAYER_TITLES.items()}
_SINGLE_ROW, _ANY_HEIGHT = 190, 2**24 - 1


class RunLayersView(RunView):
    """A run's Layers tab."""

    def __init__(self, model: RunModel) -> None:
        super().__init__(model)
        self.heatmap = Heatmap("Values by token and layer")
        self.profile = Chart("Profile of the selected token")
        self._value = choice("Value", _BY_TITLE, lambda t: model.select(layer_value=_BY_TITLE[t]))
        self._curve = choice("Colour scale", CURVES, lambda curve: model.select(layer_curve=curve))
        body = split((self.heatmap, 3), (self.profile, 2), vertical=True)
        column(toolbar(self._value, self._curve), body, grow=body, into=self)
        self.heatmap.cell_chosen.connect(self._choose_cell)
        self.profile.point_chosen.connect(lambda _, column: self._choose_column(column))
        self.heatmap.loaded.connect(self._mark)

    def follow(self, before: RunSelection | None) -> None:
        run, contents, selection = self.model.run, self.model.contents, self.model.selection
        name, step, names = selection.layer_value, self.model.generated, self.model.names
        if before is None:  # a single row needs little room
            is_single = len(contents.generated) == 1 and not contents.unfinished
            self.heatmap.setMaximumHeight(_SINGLE_ROW if is_single else _ANY_HEIGHT)
        if before is None or selection.layer_curve != before.layer_curve:
            show_quietly(self._curve, selection.layer_curve)
            self.heatmap.set_curve(selection.layer_curve)
        if before is None or name != before.layer_value:
            show_quietly(self._value, LAYER_TITLES[name])
            self.heatmap.set_color_map(selection.colors or None)
            self.heatmap.load(lambda _: layer_picture(run, contents, names, name))
        if before is None or selection.differs(before, "layer_value", "step", "tokens"):
            self.profile.load(lambda _: layer_profile(run, contents, names, name, step))
        self._mark()
        self.model.finish_opening()

    def _column_names(self) -> HeadNames:
        picture, names = self.heatmap.picture, self.model.names
        return names.among(picture.matrix.shape[1]) if picture else names

    def _mark(self) -> None:
        block = self.model.names.block(self.model.selection.layer)
        column = self._column_names().layer_near(block) if self.model.contents.attention else None
        self.heatmap.mark(self.model.generated, column)
        self.profile.set_cursor(column)

    def _choose_column(self, column: int) -> None:
        self.model.select(layer=self.model.names.layer_near(self._column_names().block(column)))

    def _choose_cell(self, step: int, column: int) -> None:
        self._choose_column(column)
        self.model.select_generated(step)
