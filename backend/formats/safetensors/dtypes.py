"""The type names of safetensors, and how their bytes become numbers.

numpy has no BF16 or FP8, so those are widened to float32, which holds them exactly. ml_dtypes
would add them, but importing it holds the GIL for about a second, which would freeze the window.
"""

import math
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runglass.backend.data.float16 import float16_table

HCT = "hct_v3"

_NATIVE = {
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    "BOOL": "bool",
    HCT: "float32",
}
# Bits of mantissa, the exponent's bias, and the codes that mean NaN.
_FP8 = {
    "F8_E4M3": (3, 7, [0x7F, 0xFF]),
    "F8_E4M3FNUZ": (3, 8, [0x80]),
    "F8_E5M2": (2, 15, [0x7D, 0x7E, 0x7F, 0xFD, 0xFE, 0xFF]),
    "F8_E5M2FNUZ": (2, 16, [0x80]),
    "F8_E8M0": (0, 127, [0xFF]),
}
_WIDENED = {"BF16": "uint16", **dict.fromkeys(_FP8, "uint8")}
# Packed or complex, with their bits an element. They are listed and copied, but not read.
_OPAQUE = {"F4": 4, "F6_E2M3": 6, "F6_E3M2": 6, "C64": 64}


def is_known(dtype: str) -> bool:
    return is_readable(dtype) or dtype in _OPAQUE


def is_readable(dtype: str) -> bool:
    return dtype in _NATIVE or dtype in _WIDENED


def is_float(dtype: str) -> bool:
    return is_readable(dtype) and loaded_type(dtype).kind == "f"


def is_fp8(dtype: str) -> bool:
    return dtype in _FP8


def bits_of(dtype: str) -> int:
    return _OPAQUE.get(dtype) or 8 * stored_type(dtype).itemsize


def stored_type(dtype: str) -> np.dtype[Any]:
    """For BF16 and FP8, the unsigned integer that holds their bits."""
    return np.dtype(_NATIVE.get(dtype) or _WIDENED[dtype])


def loaded_type(dtype: str) -> np.dtype[Any]:
    return np.dtype(_NATIVE.get(dtype, "float32"))


def from_stored(stored: NDArray[Any], dtype: str) -> NDArray[Any]:
    if dtype == "BF16":
        shifted: NDArray[np.uint32] = np.left_shift(stored, 16, dtype=np.uint32)
        return shifted.view(np.float32)
    if dtype == "BOOL":
        return stored.view(np.uint8).astype(bool)  # any byte but zero is true
    return _fp8_values(dtype).take(stored) if dtype in _FP8 else stored


def to_stored(values: NDArray[np.float32], dtype: str) -> NDArray[Any]:
    """As F32, F16 or BF16, rounded to the nearest, and to the even one of two."""
    if dtype != "BF16":
        with np.errstate(over="ignore", invalid="ignore"):
            return values.astype(stored_type(dtype), copy=False)
    bits = values.view(np.uint32)
    rounded: NDArray[np.uint16] = ((bits + (0x7FFF + (bits >> 16 & 1))) >> 16).astype(np.uint16)
    rounded[np.isnan(values)] = 0x7FC0
    return rounded


def as_float32(values: NDArray[Any]) -> NDArray[np.float32]:
    if values.dtype == np.float16:  # a table is several times faster than numpy's cast
        return float16_table().take(values.view(np.uint16))
    return values.astype(np.float32, copy=False)


def as_matrix(tensor: NDArray[Any]) -> NDArray[Any]:
    return tensor.reshape(matrix_shape(tensor.shape))


def matrix_shape(shape: tuple[int, ...]) -> tuple[int, int]:
    """The last axis gives the columns, and all others the rows."""
    return math.prod(shape[:-1]), shape[-1] if shape else 1


@cache
def _fp8_values(dtype: str) -> NDArray[np.float32]:
    """The value of each of the 256 codes."""
    mantissa_bits, bias, nan_codes = _FP8[dtype]
    codes = np.arange(256)
    if dtype == "F8_E8M0":  # a bare exponent, without sign or zero
        values = 2.0 ** (codes - bias)
    else:
        exponent, mantissa = np.divmod(codes & 0x7F, 2**mantissa_bits)
        significand = (exponent > 0) + mantissa / 2**mantissa_bits
        values = np.where(codes & 0x80, -1, 1) * significand * 2.0 ** (exponent.clip(1) - bias)
    if dtype == "F8_E5M2":
        values[[0x7C, 0xFC]] = np.inf, -np.inf
    values[nan_codes] = np.nan
    return values.astype(np.float32)
