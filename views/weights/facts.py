"""The inspector's sections: the selected tensor, the model, and its file's metadata."""

from collections.abc import Iterator, Mapping
from itertools import islice

from runglass.backend.core.units import format_bytes, format_count
from runglass.backend.formats.safetensors.header import TensorInfo, format_shape
from runglass.backend.weights.comparison import Difference
from runglass.backend.weights.source import Weights
from runglass.views.common.inspector import Fact

_MOST_METADATA = 20


def tensor_facts(
    tensor: TensorInfo, retentions: Mapping[str, float], difference: Difference | None
) -> Iterator[Fact]:
    yield "Shape", format_shape(tensor.shape)
    yield "Stored", f"{format_bytes(tensor.stored_bytes)} of {tensor.dtype}"
    if tensor.name in retentions:
        yield "Retention", f"{retentions[tensor.name]:.3g}"
    if difference:
        yield "True ratio", f"{difference.ratio:.2f}×"
        yield "Cosine", f"{difference.cosine:.6f}"
        yield "Relative error", difference.relative_error
    elif tensor.compressed and not tensor.fault:
        yield "Ratio", _against_float32(tensor.ratio)


def model_facts(weights: Weights) -> Iterator[Fact]:
    yield "Tensors", len(weights.tensors)
    yield "Parameters", weights.parameters
    yield (
        "Stored",
        f"{format_bytes(weights.stored_bytes)} in {format_count(len(weights.files), 'file')}",
    )
    if forms := weights.quantisation.forms:
        yield "Quantised", ", ".join(forms[:3])
    if weights.compressed:
        yield "Decoded", format_bytes(weights.original_bytes)
        yield "Ratio", _against_float32(weights.ratio)


def metadata_facts(weights: Weights) -> Iterator[Fact]:
    """The file's own keys, as its writer spelled them."""
    return islice(weights.metadata.items(), _MOST_METADATA)


def _against_float32(ratio: float) -> str:
    return f"{ratio:.1f}× against float32"
