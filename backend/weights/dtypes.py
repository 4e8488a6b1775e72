"""The type names of safetensors, and what they are in numpy."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

HCT = "hct_v3"

# Bits an element, and the type's name in numpy or ml_dtypes. Those without a name are packed or
# complex: they are listed and copied, but not read as numbers.
_TYPES = {
    "F64": (64, "float64"),
    "F32": (32, "float32"),
    "F16": (16, "float16"),
    "BF16": (16, "bfloat16"),
    "F8_E4M3": (8, "float8_e4m3fn"),
    "F8_E4M3FNUZ": (8, "float8_e4m3fnuz"),
    "F8_E5M2": (8, "float8_e5m2"),
    "F8_E5M2FNUZ": (8, "float8_e5m2fnuz"),
    "F8_E8M0": (8, "float8_e8m0fnu"),
    **{f"I{bits}": (bits, f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"U{bits}": (bits, f"uint{bits}") for bits in (8, 16, 32, 64)},
    "BOOL": (8, "bool"),
    "F4": (4, ""),
    "F6_E2M3": (6, ""),
    "F6_E3M2": (6, ""),
    "C64": (64, ""),
    HCT: (32, "float32"),
}


def is_known(dtype: str) -> bool:
    return dtype in _TYPES


def is_readable(dtype: str) -> bool:
    return is_known(dtype) and bool(_TYPES[dtype][1])


def is_float(dtype: str) -> bool:
    return is_known(dtype) and "float" in _TYPES[dtype][1]


def bits_of(dtype: str) -> int:
    return _TYPES[dtype][0]


def numpy_type(dtype: str) -> np.dtype[Any]:
    name = _TYPES[dtype][1]
    if not _is_foreign(dtype):
        return np.dtype(name)
    import ml_dtypes

    return np.dtype(getattr(ml_dtypes, name))


def portable_type(dtype: str) -> np.dtype[Any]:
    """A type of numpy's own that holds every value exactly."""
    return np.dtype(np.float32) if _is_foreign(dtype) else numpy_type(dtype)


def as_matrix(tensor: NDArray[Any]) -> NDArray[Any]:
    """The last axis gives the columns, and all others the rows."""
    return tensor.reshape(matrix_shape(tensor.shape))


def matrix_shape(shape: tuple[int, ...]) -> tuple[int, int]:
    return int(np.prod(shape[:-1], dtype=np.int64)), shape[-1] if shape else 1


def _is_foreign(dtype: str) -> bool:
    return dtype == "BF16" or dtype.startswith("F8")
