"""What a heatmap shows, and how it is reduced to the screen without losing a strong cell."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from runglass.backend.core.progress import Progress
from runglass.backend.data.axis import Axis, without_isolates

#: Those of a colour picture, in order.
CHANNEL_NAMES = ("red", "green", "blue", "opacity")
_LONG_ROW = 1024
_STRIDED_UP_TO = 32
_FLOAT16_INFINITY = 0x7C00


@dataclass(frozen=True)
class Tile:
    """A part of a matrix. Each value stands for a block of cells, as long as the ranges' steps."""

    rows: range
    columns: range
    values: NDArray[Any]
    #: Cells that hold no data at all, such as the causal half.
    masked: NDArray[np.bool_] | None = None
    #: Said on screen, as when the cells are sampled rather than pooled.
    note: str = ""


class Matrix(Protocol):
    """Rows and columns of numbers. Its methods run on worker threads, so may read from disk."""

    @property
    def shape(self) -> tuple[int, int]: ...

    def tile(self, rows: range, columns: range, progress: Progress, *, signed: bool) -> Tile:
        """One value for each index of the ranges: see `strongest_of_blocks`."""

    def value(self, row: int, column: int) -> Any:
        """The exact value, or None where the cell is masked."""

    def lines(self, progress: Progress) -> Iterator[Sequence[Any]]:
        """Every row, for export."""


@dataclass(frozen=True)
class Picture:
    """A matrix with all that a heatmap needs to show it."""

    matrix: Matrix
    rows: Axis
    columns: Axis
    #: What the colour bar measures.
    unit: str
    title: str = ""
    note: str = ""
    #: A diverging map centred on zero, and pooling by magnitude.
    signed: bool = False
    #: The ends of the colour bar, else the range of the values.
    limits: tuple[float, float] | None = None
    #: Whether cells are drawn as squares.
    square: bool = False
    #: Whether row 0 is at the bottom, as for latitudes that rise.
    upward: bool = False
    #: Red, green, blue and perhaps opacity, for a colour picture. `matrix` is then the first, and
    #: `limits` are the values of black and of full brightness: by default 0 and 1, or 0 and 255.
    channels: tuple[Matrix, ...] = ()
    #: The least and the greatest value, if known. Pooling can hide that one lies beyond `limits`.
    extent: tuple[float, float] | None = None
    #: Whether values above `limits` get a colour of their own, in place of the brightest.
    marks_off_scale: bool = False
    #: For the rows and for the columns, a number to write beside each label.
    numbers: tuple[Sequence[int] | None, Sequence[int] | None] = (None, None)
    #: How many digits of a value the hover text gives. By default all that are stored.
    digits: int | None = None


class DenseMatrix:
    """A matrix in memory. `values` is not copied."""

    def __init__(self, values: NDArray[Any], masked: NDArray[np.bool_] | None = None) -> None:
        self.values = values
        self.masked = masked

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[0], self.values.shape[1]

    def tile(self, rows: range, columns: range, progress: Progress, *, signed: bool) -> Tile:
        part = np.s_[rows.start : rows.stop, columns.start : columns.stop]
        values, steps, masked = self.values[part], (rows.step, columns.step), None
        if self.masked is not None:
            values = np.where(self.masked[part], np.nan, as_float(values))
            masked = reduce_blocks(np.logical_and, self.masked[part], steps)
        return Tile(rows, columns, strongest_of_blocks(values, steps, signed=signed), masked)

    def value(self, row: int, column: int) -> Any:
        if self.masked is not None and self.masked[row, column]:
            return None
        return self.values[row, column]

    def lines(self, progress: Progress) -> Iterator[Sequence[Any]]:
        for row, values in enumerate(self.values):
            if self.masked is None:
                yield values.tolist()
            else:
                yield np.where(self.masked[row], np.array(None), values.astype(object)).tolist()


def as_float(values: NDArray[Any]) -> NDArray[Any]:
    """The values as floats: float32 where that loses nothing, since float16 is slow."""
    return values.astype(np.float32 if np.can_cast(values.dtype, "f4") else np.float64, copy=False)


def strongest_of_blocks(
    values: NDArray[Any], steps: tuple[int, int], *, signed: bool
) -> NDArray[Any]:
    """The largest value of each block, by magnitude if `signed`. NaN only if all are NaN."""
    if values.dtype == np.float16 and values.size:
        # Without a sign, float16 orders as its bits do, and integers compare far faster.
        bits = reduce_blocks(np.maximum, values.view(np.uint16), steps)
        if bits.max() <= _FLOAT16_INFINITY:
            return as_float(bits.view(np.float16))
    values = as_float(values)
    highest = reduce_blocks(np.fmax, values, steps)
    if not signed or steps == (1, 1):
        return highest
    lowest = reduce_blocks(np.fmin, values, steps)
    return np.where(-lowest > highest, lowest, highest)


def reduce_blocks(combine: np.ufunc, values: NDArray[Any], steps: tuple[int, int]) -> NDArray[Any]:
    """One value for each block of `steps` cells. Blocks at the far edges may be short."""
    return _reduce_rows(combine, _reduce_rows(combine, values, steps[0]).T, steps[1]).T


def reduce_row_groups(combine: np.ufunc, values: NDArray[Any], step: int) -> NDArray[Any]:
    """A new row for each `step` rows, in one pass. The last group may be short."""
    groups, rest = divmod(len(values), step)
    whole = values[: groups * step].reshape(groups, step, values.shape[1])
    reduced: NDArray[Any] = combine.reduce(whole, axis=1)
    return np.vstack([reduced, combine.reduce(values[-rest:])]) if rest else reduced


def _reduce_rows(combine: np.ufunc, values: NDArray[Any], step: int) -> NDArray[Any]:
    if step == 1 or not values.size:
        return values[::step]
    # numpy is quick along a long row. Otherwise it is best given few calls on many values.
    has_long_rows = values.shape[1] >= _LONG_ROW and values.strides[1] == values.itemsize
    if has_long_rows:
        return reduce_row_groups(combine, values, step)
    if step > _STRIDED_UP_TO:
        blocks = range(0, len(values), step)
        return np.stack([combine.reduce(values[start : start + step]) for start in blocks])
    reduced = values[::step].copy(order="K")
    for offset in range(1, step):
        part = values[offset::step]
        combine(reduced[: len(part)], part, out=reduced[: len(part)])
    return reduced


def picture_rows(picture: Picture, progress: Progress) -> Iterator[Sequence[Any]]:
    """The whole matrix with its labels, for CSV."""
    corner = f"{picture.rows.name} \\ {picture.columns.name}"
    yield [
        corner,
        *(without_isolates(picture.columns.label(n)) for n in range(picture.matrix.shape[1])),
    ]
    for row, values in enumerate(picture.matrix.lines(progress)):
        yield [without_isolates(picture.rows.label(row)), *values]
