"""The jobs that write a model anew, as HCT or as standard safetensors, tensor by tensor."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from runglass.backend.atomic import atomic_file
from runglass.backend.errors import RequestError
from runglass.backend.progress import Progress
from runglass.backend.units import format_bytes, format_count
from runglass.backend.weights import dtypes
from runglass.backend.weights.encode import Encoding, Kept, coefficients_of, encode, kept_by_header
from runglass.backend.weights.header import TensorInfo, ratio_of
from runglass.backend.weights.reader import TensorReader, needing_memory
from runglass.backend.weights.source import Weights
from runglass.backend.weights.writer import Writer

OUTPUT_DTYPES = ("F32", "F16", "BF16")
# The coefficients and their magnitudes, in float32.
_ENCODING_BYTES_EACH = 8


@dataclass(frozen=True)
class Conversion:
    """What a job wrote. The sizes are those of the tensors as stored, before and after."""

    output: Path
    tensor_count: int
    input_bytes: int
    output_bytes: int
    #: The tensors that were not converted as asked, each with the reason.
    kept: dict[str, str]

    @property
    def ratio(self) -> float:
        return ratio_of(self.input_bytes, self.output_bytes)

    @property
    def summary(self) -> str:
        sizes = f"{format_bytes(self.input_bytes)} to {format_bytes(self.output_bytes)}"
        smaller = f" ({self.ratio:.2f}× smaller)" if self.ratio > 1 else ""
        return f"{format_count(self.tensor_count, 'tensor')}, {sizes}{smaller}"

    @property
    def exceptions(self) -> list[str]:
        """A line for each reason in `kept`, with the first few names."""
        by_reason: dict[str, list[str]] = {}
        for name, reason in self.kept.items():
            by_reason.setdefault(reason, []).append(name)
        return [
            f"{format_count(len(names), 'tensor')} not converted ({reason}): "
            + ", ".join(names[:3] + ["…"] * (len(names) > 3))
            for reason, names in by_reason.items()
        ]


def compress(
    weights: Weights,
    output: str | os.PathLike[str],
    encoding: Encoding | None = None,
    *,
    progress: Progress | None = None,
    overwrite: bool = False,
) -> Conversion:
    """Write `weights` as one HCT file. What HCT would spoil, or not shrink, is copied instead."""
    progress, encoding = progress or Progress(), encoding or Encoding()

    def write(reader: TensorReader, writer: Writer) -> Kept | None:
        tensor = reader.info
        if kept := kept_by_header(tensor):
            return _copy(reader, writer, kept, progress)
        size = tensor.loaded_bytes + _ENCODING_BYTES_EACH * tensor.parameters
        with needing_memory(reader.where, size):
            coefficients = coefficients_of(reader.load(progress), progress)
            if isinstance(coefficients, Kept):
                return _copy(reader, writer, coefficients, progress)
            writer.add(tensor, dtypes.HCT, encode(coefficients, encoding, progress))
        return None

    def alignment(tensor: TensorInfo) -> int:
        return (
            dtypes.bits_of(tensor.dtype) if kept_by_header(tensor) and not tensor.compressed else 0
        )

    return _convert(weights, Path(output), "Compressing", write, alignment, progress, overwrite)


def decompress(
    weights: Weights,
    output: str | os.PathLike[str],
    dtype: str = "F32",
    *,
    progress: Progress | None = None,
    overwrite: bool = False,
) -> Conversion:
    """Write `weights` as standard safetensors, with HCT, F32, F16 and BF16 tensors as `dtype`."""
    if dtype not in OUTPUT_DTYPES:
        raise RequestError("", f"the dtype must be one of {', '.join(OUTPUT_DTYPES)}")
    progress = progress or Progress()

    def target(tensor: TensorInfo) -> str:
        return dtype if tensor.compressed or tensor.dtype in OUTPUT_DTYPES else tensor.dtype

    def write(reader: TensorReader, writer: Writer) -> Kept | None:
        tensor = reader.info
        if target(tensor) == tensor.dtype:
            return _copy(reader, writer, None, progress)
        try:
            writer.add(tensor, dtype, _cast(reader, dtype, progress))
        except OverflowError:
            writer.add(tensor, "F32", _cast(reader, "F32", progress))
            return Kept(f"values overflow {dtype}; written as F32")
        return None

    def alignment(tensor: TensorInfo) -> int:
        return dtypes.bits_of(target(tensor))

    return _convert(weights, Path(output), "Decompressing", write, alignment, progress, overwrite)


def _convert(
    weights: Weights,
    output: Path,
    stage: str,
    write: Callable[[TensorReader, Writer], Kept | None],
    alignment: Callable[[TensorInfo], int],
    progress: Progress,
    overwrite: bool,
) -> Conversion:
    weights.require_whole()
    # The format allows no gaps, so only writing the widest types first keeps each aligned.
    tensors = sorted(weights.tensors.values(), key=alignment, reverse=True)
    kept = {}
    progress.begin(stage, weights.original_bytes, "B")
    with atomic_file(output, overwrite=overwrite, sources=weights.input_paths) as file:
        writer = Writer(file, tensors, weights.metadata)
        for tensor in tensors:
            with weights.reading(tensor.name) as reader:
                if outcome := write(reader, writer):
                    kept[tensor.name] = outcome.reason
            progress.advance(tensor.original_bytes)
        writer.finish()
    return Conversion(output, len(tensors), weights.stored_bytes, writer.data_bytes, kept)


def _copy(
    reader: TensorReader, writer: Writer, kept: Kept | None, progress: Progress
) -> Kept | None:
    def pieces() -> Iterator[bytes]:
        for block in reader.stored_blocks():
            progress.check()
            yield block

    if reader.info.compressed:
        reader.coefficients(progress)  # damage is not to be passed on
    writer.add(reader.info, reader.info.dtype, pieces())
    return kept


def _cast(reader: TensorReader, dtype: str, progress: Progress) -> Iterator[bytes]:
    """Raises OverflowError where a finite value would become infinite."""
    for block in reader.value_blocks(progress):
        progress.check()
        values = dtypes.as_float32(block)
        stored = dtypes.to_stored(values, dtype)
        if not np.abs(values).max() <= np.finfo(np.float16).max:
            written = dtypes.from_stored(stored, dtype)
            if (np.isinf(written) & np.isfinite(values)).any():
                raise OverflowError
        yield stored.tobytes()
