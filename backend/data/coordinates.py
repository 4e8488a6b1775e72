"""Giving an axis the coordinates or the labels of the array that it is named after."""

import contextlib
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runglass.backend.core import limits
from runglass.backend.core.errors import DamagedError, LimitError
from runglass.backend.core.progress import Progress
from runglass.backend.data.array import ArrayData, ChunkIndex
from runglass.backend.data.axis import Axis
from runglass.backend.data.cf import coding_of, decoded, stated_unit
from runglass.backend.data.cf_time import calendar_dates, coarsest
from runglass.backend.data.tiling import as_slice

_UP_UNITS = ("degrees_north", "degree_north", "degrees_n", "degree_n", "degreesn", "degreen")
_UP_NAMES = ("lat", "latitude", "y", "northing", "height", "altitude")
#: Room for any date, since one that is cut short would read as another.
_DATE_CHARACTERS = 40


def described_axis(array: ArrayData, number: int, indices: range, progress: Progress) -> Axis:
    """One of an array's axes, cut to `indices`, with coordinates or labels if there are any.

    They are the format's own, or else those of the sibling that has the axis's name. Raises
    `DamagedError` or `LimitError` for a sibling that cannot be used.
    """
    axis, cut = array.axes[number], as_slice(indices)
    if axis.labels is not None or axis.coordinates is not None:
        labels = None if axis.labels is None else axis.labels[cut]
        coordinates = None if axis.coordinates is None else axis.coordinates[cut]
        return replace(axis, labels=labels, coordinates=coordinates)
    stored = array.sibling(axis.name) if axis.name else None
    if stored is None or stored.location == array.location or len(stored.shape) != 1:
        return axis
    if stored.shape[0] != array.shape[number]:
        cause = f"has {stored.shape[0]:,} coordinates for an axis of {array.shape[number]:,}"
        raise DamagedError(stored.location, cause)
    values = _read_coordinates(decoded(stored), indices, progress)
    if values.dtype.kind in "Mm":
        return replace(axis, coordinates=coarsest(values))
    if values.dtype.kind not in "iuf":
        return replace(axis, labels=[_as_label(value) for value in values])
    coding, unit = coding_of(stored), stated_unit(stored)
    if coding.note and isinstance(calendar := stored.attributes.get("calendar"), str):
        if dates := _date_labels(values, unit, calendar):
            return replace(axis, labels=dates, label_characters=_DATE_CHARACTERS, unit=calendar)
        unit = f"{unit}, {calendar} calendar"
    return replace(axis, coordinates=coding.rounded(values), unit=unit)


def rises_upward(axis: Axis) -> bool:
    """Whether a picture has the axis's first position at the bottom, so that north is up."""
    values = axis.coordinates
    if values is None or values.dtype.kind not in "iuf" or len(values) < 2:
        return False
    points_up = axis.unit.lower() in _UP_UNITS or axis.name.lower() in _UP_NAMES
    return points_up and bool(values[0] < values[-1])


def _read_coordinates(array: ArrayData, indices: range, progress: Progress) -> NDArray[Any]:
    count, are_labels = len(indices), array.dtype.kind not in "iufMm"
    if (
        count * array.dtype.itemsize > limits.COORDINATE_BYTES
        or count > limits.COORDINATE_CHUNKS * array.chunks[0]
        or (are_labels and count > limits.COORDINATE_LABELS)
    ):
        raise LimitError(array.location, "is too long to label an axis, which is numbered instead")

    def stored_chunk(index: ChunkIndex) -> NDArray[Any] | None:
        chunk, (part,) = array.chunk(index), array.region(index)
        # Writers leave out a chunk that is all fill value, but coordinates differ from each other.
        if chunk is None and part.stop - part.start > 1:
            raise DamagedError(array.location, "lacks a chunk, so its axis is numbered instead")
        return chunk

    return array.read((as_slice(indices),), progress, stored_chunk)


def _date_labels(counts: NDArray[Any], units: str, calendar: str) -> list[str]:
    """Dates that numpy lacks, as text. Empty where the counts have to stay numbers."""
    if len(counts) <= limits.COORDINATE_LABELS:
        with contextlib.suppress(ValueError):
            return calendar_dates(counts, units, calendar)
    return []


def _as_label(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes | np.bytes_) else str(value)
