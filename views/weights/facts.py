"""The inspector's sections: the selected tensor, its statistics and histogram, and the model."""

import math
from collections.abc import Iterator, Mapping
from itertools import islice

from runglass.backend.units import format_bytes, format_count
from runglass.backend.weights import Difference, TensorInfo, Weights
from runglass.backend.weights.header import format_shape
from runglass.backend.weights.statistics import Statistics
from runglass.views.common.chart import Drawing, Series
from runglass.views.common.inspector import Fact

_MOST_METADATA = 20
_LOG_ABOVE = 300
_LARGEST_PLOTTED = 1e30
_STATISTICS = {
    "minimum": "minimum",
    "maximum": "maximum",
    "mean": "mean",
    "std": "deviation",
    "L2 norm": "norm",
    "zeros": "zeros",
}


def tensor_facts(
    tensor: TensorInfo, retentions: Mapping[str, float], difference: Difference | None
) -> Iterator[Fact]:
    yield "shape", format_shape(tensor.shape)
    yield "stored", f"{format_bytes(tensor.stored_bytes)} of {tensor.dtype}"
    if tensor.name in retentions:
        yield "retention", f"{retentions[tensor.name]:.3g}"
    if difference:
        yield "true ratio", f"{difference.ratio:.2f}×"
        yield "cosine", f"{difference.cosine:.6f}"
        yield "relative error", difference.relative_error
    elif tensor.compressed and not tensor.fault:
        yield "ratio", _against_float32(tensor.ratio)


def statistics_facts(statistics: Statistics | None) -> Iterator[Fact]:
    for name, field in _STATISTICS.items():
        yield name, getattr(statistics, field) if statistics else None
    if statistics and statistics.not_finite:
        yield "NaN or ∞", f"{statistics.not_finite:,}, left out"


def histogram(statistics: Statistics) -> Drawing:
    """Large counts go on a log scale, where a lone outlier still shows."""
    edges, counts = statistics.bin_edges, statistics.bin_counts
    # The width of F64's whole range is more than a plot can compute with.
    reach = max(-edges[0], edges[-1])
    unit = 10.0 ** math.floor(math.log10(reach)) if reach > _LARGEST_PLOTTED else 1
    bars = Series(edges / unit, counts, style="bars")
    title = "value" if unit == 1 else f"value / {unit:g}"
    return Drawing([bars], title, "count", log_y=bool(counts.max() > _LOG_ABOVE))


def model_facts(weights: Weights) -> Iterator[Fact]:
    yield "tensors", len(weights.tensors)
    yield "parameters", weights.parameters
    yield (
        "stored",
        f"{format_bytes(weights.stored_bytes)} in {format_count(len(weights.files), 'file')}",
    )
    if weights.compressed:
        yield "decoded", format_bytes(weights.original_bytes)
        yield "ratio", _against_float32(weights.ratio)
    yield from islice(weights.metadata.items(), _MOST_METADATA)


def _against_float32(ratio: float) -> str:
    return f"{ratio:.1f}× against float32"
