"""The controls that choose an array's slice: its axes, and a position along each of the others."""

import functools
from collections.abc import Sequence

from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtWidgets import QComboBox, QWidget

from runglass.backend.data.array_part import COMPLEX_PARTS, ArrayPart
from runglass.backend.data.axis import Axis
from runglass.backend.data.shading import CURVES
from runglass.models.array.slicing import (
    COLOUR,
    HEATMAP,
    LINE,
    TABLE,
    TABLE_COLUMNS,
    Slicing,
    modes_for,
)
from runglass.models.items import one_line
from runglass.models.selection import SelectionModel
from runglass.views.common.controls import (
    check,
    choice,
    label,
    offer,
    pick_quietly,
    set_quietly,
    slider,
    spin,
)
from runglass.views.common.layouts import captioned, column, row, toolbar
from runglass.views.common.limits_control import LimitsControl

_AXES = {"rows": "Row axis", "columns": "Column axis", "along": "Line axis"}
_NAME_CHARACTERS = 22
_PLACE_CHARACTERS = 40
_INT_MAX = 2**31 - 1


class SliceControls(QWidget):
    """The toolbars of an array view, which hold its `Slicing`. `extras` follow its own controls."""

    #: The user changed `slicing`. Carries it as it was before.
    changed = Signal(object)

    def __init__(self, parent: QWidget, *extras: QWidget) -> None:
        super().__init__(parent)
        #: The array as it is stored, and what that means. They may be one and the same.
        self._forms: tuple[ArrayPart, ArrayPart] | None = None
        self._model = SelectionModel(self, Slicing(), self._fit)
        self._model.changed.connect(self._announce)
        select = self._model.select
        self._mode = choice("Show as", [], lambda mode: select(mode=mode))
        self._axes = {
            name: choice(title, [], functools.partial(self._choose_axis, name))
            for name, title in _AXES.items()
        }
        # Limits are numbers, which mean something else for another part or form.
        self._part = choice("Complex part", COMPLEX_PARTS, lambda to: select(part=to, limits=None))
        self._stored = check(
            "Stored values",
            lambda stored: select(stored=stored, limits=None),
            tip="Show the numbers in the file, without scaling, missing values or dates",
        )
        self._first = spin("First column", 0, 0, lambda first: select(first_column=first))
        self._first.setSingleStep(TABLE_COLUMNS)
        self._curve = choice("Colour scale", CURVES, lambda curve: select(curve=curve))
        self.limits = LimitsControl()
        self.limits.changed.connect(lambda limits: select(limits=limits))
        self._holders = {
            **{name: captioned(name.capitalize(), box) for name, box in self._axes.items()},
            "first": captioned(f"{TABLE_COLUMNS} columns from", self._first),
        }
        self._positions: list[_AxisSlider] = []
        self._sliders = toolbar()
        colours = (self._curve, self.limits)
        bar = toolbar(
            self._mode, *self._holders.values(), self._part, self._stored, *colours, *extras
        )
        column(bar, self._sliders, into=self)

    @property
    def slicing(self) -> Slicing:
        return self._model.current

    @property
    def values(self) -> ArrayPart | None:
        """The array in the form that is chosen."""
        return self._form_for(self.slicing)

    def show_array(self, stored: ArrayPart | None, saved: object = None) -> None:
        """Start from what suits the array, and whatever of `saved` fits it. Signals nothing."""
        self.setVisible(stored is not None)
        if stored is None:
            self._forms = None
            return
        self._forms = stored, stored.decoded()
        start = Slicing.suiting(self._forms[1]).replace(curve=self.slicing.curve)
        self._model.current = self._fit(start.restored(saved))
        while len(self._positions) < len(stored.shape) and (layout := self._sliders.layout()):
            position = _AxisSlider()
            position.moved.connect(functools.partial(self._move, len(self._positions)))
            self._positions.append(position)
            layout.addWidget(position)
        self.show_axes([Axis(name) for name in stored.names])

    def show_axes(self, axes: Sequence[Axis]) -> None:
        """Give the sliders their names, and their coordinates once those are read."""
        if values := self.values:
            for position, axis, length in zip(self._positions, axes, values.shape, strict=False):
                position.describe(axis, length)
            self._follow(values)

    def _form_for(self, slicing: Slicing) -> ArrayPart | None:
        return self._forms[0 if slicing.stored else 1] if self._forms else None

    def _fit(self, slicing: Slicing) -> Slicing:
        values = self._form_for(slicing)
        return slicing.fitted(values) if values else slicing

    def _choose_axis(self, name: str, _: str) -> None:
        """Choosing the other one's axis swaps the two."""
        slicing, axis = self.slicing, self._axes[name].currentIndex()
        if name == "along":
            self._model.select(along=axis)
        elif axis in (slicing.rows, slicing.columns):
            self._model.select(rows=slicing.columns, columns=slicing.rows, first_column=0)
        else:
            self._model.select(**{name: axis}, first_column=0)

    def _move(self, axis: int, index: int) -> None:
        position = self.slicing.position
        self._model.select(position=(*position[:axis], index, *position[axis + 1 :]))

    def _announce(self, before: Slicing) -> None:
        if values := self.values:
            self._follow(values)
            self.changed.emit(before)

    def _follow(self, values: ArrayPart) -> None:
        slicing, shape = self.slicing, values.shape
        is_line, has_choice = slicing.mode == LINE, len(shape) > 1
        width = shape[slicing.columns] if slicing.columns is not None else 0
        shown = {
            self._holders["rows"]: has_choice and not is_line,
            self._holders["columns"]: has_choice and not is_line,
            self._holders["along"]: has_choice and is_line,
            self._holders["first"]: slicing.mode == TABLE and width > TABLE_COLUMNS,
            self._part: values.dtype.kind == "c" and slicing.mode != TABLE,
            self._stored: self._forms is not None and self._forms[0] is not self._forms[1],
            self._curve: slicing.mode == HEATMAP,
            self.limits: slicing.mode in (HEATMAP, COLOUR),
        }
        for control, is_shown in shown.items():
            control.setVisible(is_shown)
        _offer(self._mode, modes_for(values), modes_for(values).index(slicing.mode))
        _offer(self._part, list(COMPLEX_PARTS), list(COMPLEX_PARTS).index(slicing.part))
        _offer(self._curve, CURVES, CURVES.index(slicing.curve))
        names = [one_line(name, _NAME_CHARACTERS) for name in values.names]
        for name, box in self._axes.items():
            _offer(box, names[: slicing.channel_axis], getattr(slicing, name) or 0)
        with QSignalBlocker(self._first), QSignalBlocker(self._stored):
            self._first.setMaximum(min(max(0, width - 1), _INT_MAX))
            self._first.setValue(slicing.first_column)
            self._stored.setChecked(slicing.stored)
        self.limits.set_limits(slicing.limits)
        drawn = (*slicing.axes, slicing.channel_axis)
        fixed = [axis for axis, length in enumerate(shape) if axis not in drawn and length > 1]
        for axis, position in enumerate(self._positions):
            position.setVisible(axis in fixed)
            if axis in fixed:
                position.follow(slicing.position[axis])
        self._sliders.setVisible(bool(fixed))


def _offer(box: QComboBox, options: Sequence[str], current: int) -> None:
    """Set a box's options, if they differ, and its choice, without signalling a change."""
    offer(box, options)
    pick_quietly(box, current)


class _AxisSlider(QWidget):
    """A slider and a number for one axis, and the coordinate that they stand for."""

    moved = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self._axis = Axis()
        self._name, self._place = label(role="muted"), label()
        self._slider = slider("", 0, 0, self.moved.emit)
        self._slider.setFixedWidth(120)
        self._number = spin("", 0, 0, self.moved.emit)
        row(self._name, self._slider, self._number, self._place, into=self)

    def describe(self, axis: Axis, length: int) -> None:
        self._axis, name = axis, one_line(axis.name, _NAME_CHARACTERS)
        self._name.setText(name)
        self._slider.setAccessibleName(name)
        self._number.setAccessibleName(f"{name} index")
        self._place.setAccessibleName(f"{name} coordinate")
        self._place.setMinimumWidth(0)
        self._place.setVisible(bool(axis.place(0)))
        with QSignalBlocker(self._slider), QSignalBlocker(self._number):
            self._slider.setMaximum(min(max(0, length - 1), _INT_MAX))
            self._number.setMaximum(self._slider.maximum())
        self.setToolTip(f"0 to {length - 1:,}")

    def follow(self, index: int) -> None:
        set_quietly(self._slider, min(index, _INT_MAX))
        set_quietly(self._number, min(index, _INT_MAX))
        self._place.setText(one_line(self._axis.place(index), _PLACE_CHARACTERS))
        # It only grows, so that the next slider does not jump about while this one is dragged.
        self._place.setMinimumWidth(max(self._place.minimumWidth(), self._place.sizeHint().width()))
