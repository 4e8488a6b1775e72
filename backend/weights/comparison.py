"""How far one model's tensors are from another's."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from runglass.backend.errors import CancelledError, RequestError, RunglassError
from runglass.backend.progress import Progress
from runglass.backend.weights import dtypes
from runglass.backend.weights.blocks import for_each_run, map_runs, runs_of
from runglass.backend.weights.header import format_shape, ratio_of
from runglass.backend.weights.reader import needing_memory
from runglass.backend.weights.source import Weights


@dataclass(frozen=True)
class Difference:
    """Of one tensor, or of all as one long vector. NaN where NaN or infinity differ."""

    cosine: float
    #: ‖other − original‖ / ‖original‖.
    relative_error: float
    max_error: float
    #: The original's stored bytes over the other's.
    ratio: float


@dataclass(frozen=True)
class Comparison:
    #: By name, worst first.
    tensors: dict[str, Difference]
    #: None if no tensor could be compared.
    total: Difference | None
    #: The names that only the original has, and those that only the other has.
    missing: list[str]
    extra: list[str]
    #: The names that both have, but with different shapes or unreadable, each with the cause.
    not_compared: dict[str, str]


class _Sums(NamedTuple):
    """Sums of squares and of products, and the largest error."""

    original: float
    other: float
    product: float
    error: float
    max_error: float


def original_first(first: Weights, second: Weights) -> tuple[Weights, Weights]:
    """The first is taken as the original, unless it alone is compressed."""
    return (second, first) if first.compressed and not second.compressed else (first, second)


def compare(original: Weights, other: Weights, *, progress: Progress | None = None) -> Comparison:
    """Compare the tensors of the same name, one pair in memory at a time."""
    progress = progress or Progress()
    shared = [name for name in original.tensors if name in other.tensors]
    progress.begin("Comparing", sum(original.tensors[n].original_bytes for n in shared), "B")
    sums, not_compared = {}, {}
    for name in shared:
        try:
            sums[name] = _sums_of(*_load_pair(original, other, name, progress), progress)
        except CancelledError:
            raise
        except RunglassError as error:
            not_compared[name] = error.cause
        progress.advance(original.tensors[name].original_bytes)

    def difference(names: list[str]) -> Difference:
        sizes = (sum(side.tensors[n].stored_bytes for n in names) for side in (original, other))
        return _difference(_added([sums[name] for name in names]), ratio_of(*sizes))

    tensors = {name: difference([name]) for name in sums}
    return Comparison(
        tensors=dict(sorted(tensors.items(), key=lambda item: -_badness(item[1]))),
        total=difference(list(sums)) if sums else None,
        missing=[name for name in original.tensors if name not in other.tensors],
        extra=[name for name in other.tensors if name not in original.tensors],
        not_compared=not_compared,
    )


def _badness(difference: Difference) -> float:
    return math.inf if math.isnan(difference.relative_error) else difference.relative_error


def difference_matrix(
    original: Weights, other: Weights, name: str, progress: Progress
) -> NDArray[Any]:
    """`other − original`, as rows and columns."""
    before, after = _load_pair(original, other, name, progress)
    dtype = np.float64 if max(before.itemsize, after.itemsize) > 4 else np.float32
    with needing_memory(name, before.size * np.dtype(dtype).itemsize):
        result = np.empty(before.size, dtype)

    def subtract(run: slice) -> None:
        first, second = _comparable(before[run], after[run])
        with np.errstate(all="ignore"):
            result[run] = _error(before[run], after[run], first, second)

    for_each_run(subtract, runs_of(before.size), progress)
    return result.reshape(dtypes.matrix_shape(original.tensors[name].shape))


def _load_pair(
    original: Weights, other: Weights, name: str, progress: Progress
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Both tensors, flat."""
    first, second = original.tensors[name], other.tensors[name]
    if first.shape != second.shape and not (first.fault or second.fault):
        shapes = f"{format_shape(second.shape)}, and the original's {format_shape(first.shape)}"
        raise RequestError(name, f"its shape is {shapes}")
    before = original.load(name, cached=False, progress=progress)
    return before.reshape(-1), other.load(name, cached=False, progress=progress).reshape(-1)


def _comparable(first: NDArray[Any], second: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """In float64. Where both hold the same NaN or infinity, as masks do, there is no error."""
    with np.errstate(invalid="ignore"):
        first, second = first.astype(np.float64), second.astype(np.float64)
    if not np.isfinite(first).all():
        same = (np.isinf(first) & (first == second)) | (np.isnan(first) & np.isnan(second))
        first[same] = second[same] = 0
    return first, second


def _error(
    before: NDArray[Any], after: NDArray[Any], first: NDArray[Any], second: NDArray[Any]
) -> NDArray[Any]:
    """`after − before`. `first` and `second` are their float64 forms, and the second is used up."""
    if before.dtype == after.dtype and before.dtype in (np.int64, np.uint64):
        # Neighbouring integers above 2**53 are one float64.
        distance = (np.maximum(before, after) - np.minimum(before, after)).view(np.uint64)
        second[...] = distance
        second[after < before] *= -1
    else:
        second -= first
    return second


def _sums_of(before: NDArray[Any], after: NDArray[Any], progress: Progress) -> _Sums:
    def of_run(run: slice) -> _Sums:
        first, second = _comparable(before[run], after[run])
        with np.errstate(all="ignore"):
            sums = _dot(first, first), _dot(second, second), _dot(first, second)
            error = _error(before[run], after[run], first, second)
            return _Sums(*sums, _dot(error, error), float(np.abs(error, out=error).max()))

    return _added(list(map_runs(of_run, runs_of(before.size), progress)))


def _dot(first: NDArray[Any], second: NDArray[Any]) -> float:
    # Not `np.dot`, whose BLAS threads would fight with ours.
    return float(np.einsum("i,i->", first, second))


def _added(parts: list[_Sums]) -> _Sums:
    table = np.array(parts, np.float64).reshape(-1, len(_Sums._fields))
    with np.errstate(all="ignore"):
        return _Sums._make(
            [*table[:, :-1].sum(axis=0).tolist(), float(table[:, -1].max(initial=0))]
        )


def _difference(sums: _Sums, ratio: float) -> Difference:
    if sums.max_error == 0:
        return Difference(1.0, 0.0, 0.0, ratio)
    if not math.isfinite(sums.original + sums.other + sums.error):
        return Difference(math.nan, math.nan, sums.max_error, ratio)
    # Against a tensor of zeros there is no angle.
    norms = math.sqrt(sums.original) * math.sqrt(sums.other)
    cosine = sums.product / norms if norms else math.nan
    relative = math.sqrt(sums.error / sums.original) if sums.original else math.inf
    return Difference(float(np.clip(cosine, -1, 1)), relative, sums.max_error, ratio)
