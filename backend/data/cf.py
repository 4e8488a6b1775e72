"""What stored values stand for by the CF conventions: packing, missing values and times.

The attributes are applied as xarray applies them.
"""

import base64
import contextlib
import math
import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runglass.backend.core import limits
from runglass.backend.core.errors import DamagedError
from runglass.backend.data.array import ArrayData, ChunkIndex, ChunkResult
from runglass.backend.data.cf_time import TimeCoding, date_coding, duration_coding
from runglass.backend.data.indexing import Subscript
from runglass.backend.files import Stamps

_PACKING = ("scale_factor", "add_offset")
_APPLIED = (*_PACKING, "_FillValue", "missing_value", "_Unsigned")
#: Packing with more decimals than this was computed, and was not chosen to give round values.
_MOST_DECIMALS = 9


@dataclass(frozen=True)
class CfCoding:
    """The steps from an array's stored values to their meaning."""

    #: The type that is meant by the stored bits, whose sign `_Unsigned` may change.
    source: np.dtype[Any]
    #: The type of the numbers, before they become times.
    number: np.dtype[Any]
    #: The values of type `source` that stand for a missing one.
    markers: tuple[Any, ...] = ()
    scale: Any = None
    offset: Any = None
    times: TimeCoding | None = None
    #: What the attributes ask for and is not done, to be said on screen.
    note: str = ""

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the decoded values."""
        return self.times.dtype if self.times else self.number

    @property
    def is_packed(self) -> bool:
        return self.scale is not None or self.offset is not None

    def rounded(self, values: NDArray[Any]) -> NDArray[Any]:
        """Decoded values as people read them: 298.12, where unpacking gives 298.11999999999995."""
        if not self.is_packed or self.source.kind == "f" or values.dtype != np.float64:
            return values
        count = max(_decimals(term) for term in (self.scale, self.offset) if term is not None)
        if count > _MOST_DECIMALS:
            return values
        with np.errstate(all="ignore"):
            return np.where(np.abs(values) < 10.0 ** (15 - count), values.round(count), values)

    def decode(self, stored: NDArray[Any]) -> NDArray[Any]:
        """Raises `ValueError` for a time that numpy cannot hold."""
        stored = stored.astype(self.source, copy=False)
        missing = np.zeros(stored.shape, bool)
        for marker in self.markers:
            missing |= stored == marker
        numbers = stored.astype(self.number)
        with np.errstate(all="ignore"):
            if self.scale is not None:
                numbers *= self.scale
            if self.offset is not None:
                numbers += self.offset
        if self.times:
            return self.times.decode(numbers, missing)
        if self.markers:
            numbers[missing] = np.nan
        return numbers


class DecodedArray(ArrayData):
    """The meaning of another array's values. Missing ones are NaN, or NaT among times."""

    def __init__(self, stored: ArrayData, coding: CfCoding) -> None:
        self.stored, self.coding = stored, coding
        applied = (*_APPLIED, "units", "calendar") if coding.times else _APPLIED
        try:
            fill_value = coding.decode(np.array([stored.fill_value], stored.dtype))[0]
        except ValueError:
            fill_value = np.array("NaT", coding.dtype)[()]
        super().__init__(
            stored.location,
            stored.shape,
            coding.dtype,
            chunks=stored.chunks,
            axes=stored.axes,
            attributes={k: v for k, v in stored.attributes.items() if k not in applied},
            fill_value=fill_value,
        )

    # Chunks are cached by their array, and decoding the same one again gives the same chunks.
    def __eq__(self, other: object) -> bool:
        return isinstance(other, DecodedArray) and other.stored is self.stored

    def __hash__(self) -> int:
        return hash(self.stored)

    def chunk(self, index: ChunkIndex) -> NDArray[Any] | None:
        stored = self.stored.chunk(index)
        return None if stored is None else self._decode(index, stored)

    def read_chunks(self, indices: Sequence[ChunkIndex]) -> Iterator[ChunkResult]:
        for index, chunk in zip(indices, self.stored.read_chunks(indices), strict=True):
            try:
                yield self._decode(index, chunk) if isinstance(chunk, np.ndarray) else chunk
            except DamagedError as error:
                yield error

    def add_stamps(self, stamps: Stamps, selection: Subscript = ()) -> None:
        self.stored.add_stamps(stamps, selection)

    def sibling(self, name: str) -> ArrayData | None:
        return self.stored.sibling(name)

    def stored_chunks(self) -> Iterator[ChunkIndex]:
        return self.stored.stored_chunks()

    def absent_chunks(self) -> int:
        return self.stored.absent_chunks()

    def _decode(self, index: ChunkIndex, chunk: NDArray[Any]) -> NDArray[Any]:
        # What lies past the array's end may be anything, and so no valid time.
        used = tuple(slice(part.stop - part.start) for part in self.region(index))
        try:
            return self.coding.decode(np.asarray(chunk[used]))
        except ValueError as error:
            raise DamagedError(self.location, str(error)) from error


def decoded(array: ArrayData) -> ArrayData:
    """The array with its CF attributes applied, or the array itself if they change nothing.

    It reads no values. `coding_of(array).note` says what could not be applied.
    """
    coding = coding_of(array)
    if coding.dtype == array.dtype and not coding.markers and not coding.is_packed:
        return array
    return DecodedArray(array, coding)


def coding_of(array: ArrayData) -> CfCoding:
    """What an array's attributes say about its values."""
    as_stored = CfCoding(array.dtype, array.dtype)
    if array.dtype.kind not in "iuf" or isinstance(array, DecodedArray):
        return as_stored
    if array.attributes.get("dtype") == "bool":  # netCDF has no booleans
        return CfCoding(array.dtype, np.dtype(bool))
    try:
        coding = _with_times(_number_coding(array), array.attributes)
    except ValueError as error:
        return replace(as_stored, note=f"Values are as stored: {error}")
    if math.prod(array.chunks) * coding.dtype.itemsize > limits.CHUNK_BYTES:
        return replace(as_stored, note="Values are as stored: the chunks are too large to decode")
    return coding


def stated_unit(array: ArrayData) -> str:
    """The `units` attribute, or nothing."""
    unit = array.attributes.get("units")
    return unit.strip() if isinstance(unit, str) else ""


def readable_attributes(array: ArrayData) -> Mapping[str, Any]:
    """An array's attributes as people read them: a `_FillValue` in base64 becomes its number."""
    stated = array.attributes.get("_FillValue")
    if array.dtype.kind != "f" or not isinstance(stated, str):
        return array.attributes
    if not (numbers := _numbers_in(stated)):
        return array.attributes
    with np.errstate(over="ignore"):
        own = array.dtype.type(numbers[0])
    # In the array's own type it has the digits that its writer gave: 1e+20 for a float32.
    number = float(str(own)) if float(own) == numbers[0] else numbers[0]
    return {**array.attributes, "_FillValue": number}


def _number_coding(array: ArrayData) -> CfCoding:
    source, unsigned = array.dtype, str(array.attributes.get("_Unsigned")).lower()
    if source.kind in "iu" and unsigned in ("true", "false"):
        source = np.dtype(f"{'u' if unsigned == 'true' else 'i'}{source.itemsize}")
    markers = tuple(_markers(array, source))
    scale, offset = (_packing_term(array.attributes, name) for name in _PACKING)
    number = source
    if scale is not None or offset is not None:
        number = _unpacked_type(source, scale, offset)
    elif markers and source.kind != "f":
        number = np.dtype(np.float32 if source.itemsize <= 2 else np.float64)
    return CfCoding(source, number, markers, scale, offset)


def _with_times(coding: CfCoding, attributes: Mapping[str, Any]) -> CfCoding:
    units, calendar = attributes.get("units"), str(attributes.get("calendar", "standard"))
    is_duration = str(attributes.get("dtype")).startswith("timedelta64")
    if not isinstance(units, str) or not (is_duration or " since " in units):
        return coding
    whole = coding.source.kind != "f" and not coding.is_packed
    try:
        if is_duration:
            times = duration_coding(units, whole=whole)
        else:
            times = date_coding(units, calendar, whole=whole)
    except ValueError as error:
        return replace(coding, note=f"Times stay numbers: {error}")
    return replace(coding, number=coding.source if whole else np.dtype(np.float64), times=times)


def _markers(array: ArrayData, source: np.dtype[Any]) -> Iterator[Any]:
    """The stated missing values that can occur. NaN needs no marking."""
    stated = [array.attributes.get(name) for name in ("_FillValue", "missing_value")]
    if array.fill_marks_missing:
        stated.append(array.fill_value)
    for number in (number for value in stated for number in _numbers_in(value)):
        if source.kind == "f":
            with np.errstate(over="ignore"):
                marker = source.type(number)
            if np.isfinite(marker) or math.isinf(number):
                yield marker
        elif math.isfinite(number) and number == int(number):
            # Under `_Unsigned`, writers state it with either sign.
            for kind in {array.dtype, source}:
                if np.iinfo(kind).min <= int(number) <= np.iinfo(kind).max:
                    yield np.array(int(number), kind).astype(source)[()]


def _numbers_in(value: Any) -> list[Any]:
    """The numbers of an attribute. In Zarr 3, xarray writes a float's bytes in base64."""
    if isinstance(value, str):
        with contextlib.suppress(ValueError):
            return [float(value)]
        with contextlib.suppress(ValueError, struct.error):
            return list(struct.unpack("<d", base64.b64decode(value, validate=True)))
    items = value if isinstance(value, list | tuple | np.ndarray) else [value]
    return [item for item in items if _is_number(item)]


def _is_number(value: Any) -> bool:
    if type(value) is int:
        return abs(value) < 2**1023
    return isinstance(value, float | np.integer | np.floating)


def _packing_term(attributes: Mapping[str, Any], name: str) -> Any:
    if attributes.get(name) is None:
        return None
    numbers = _numbers_in(attributes[name])
    if len(numbers) != 1 or not math.isfinite(numbers[0]):
        raise ValueError(f"{name} is not a number")
    return numbers[0] if isinstance(numbers[0], np.float32) else float(numbers[0])


def _unpacked_type(source: np.dtype[Any], scale: Any, offset: Any) -> np.dtype[Any]:
    """CF gives unpacked values the type of the attributes, unless that would lose digits."""
    is_single = isinstance(scale, np.float32) and (offset is None or isinstance(offset, np.float32))
    return np.dtype(np.float32 if is_single and np.can_cast(source, np.float32) else np.float64)


def _decimals(term: Any) -> int:
    """A float32 attribute that came through JSON counts with the digits that it had."""
    with np.errstate(over="ignore"):
        single = np.float32(term)
    shortest = np.format_float_positional(single if float(single) == term else term, trim="-")
    return len(shortest.partition(".")[2])
