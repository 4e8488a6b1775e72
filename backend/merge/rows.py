"""Reading a shard's rows from its sources."""

import itertools
import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runglass.backend.data.node import join
from runglass.backend.files import Tree
from runglass.backend.formats.zarr.array import ZarrArray, open_array
from runglass.backend.merge.listing import changed_meanwhile, in_waves
from runglass.backend.merge.merged_array import Shard, SourceRows

#: Smaller chunks are handled several at a time.
_RUN_BYTES = 2**18
#: A shard's reads at a server are made side by side, up to so many chunks or their decoded bytes.
_WAVE_CHUNKS, _WAVE_BYTES = 64, 2**24
#: A source array, what its offsets gain, and the start and the stop of some rows.
_Run = tuple[ZarrArray, int, int, int]


def source_rows(tree: Tree, shard: Shard, merged: ZarrArray) -> Iterator[NDArray[Any]]:
    """In runs of whole merged chunks, but for the last."""
    length = sum(piece.stop - piece.start for piece in shard.pieces)
    parts, part = _parts(tree, shard, merged), np.empty(0)
    for start, stop in _runs(merged, 0, length):
        rows = unfilled = np.empty((stop - start, *merged.shape[1:]), merged.dtype)
        while len(unfilled):
            part = part if len(part) else next(parts)
            count = min(len(part), len(unfilled))
            unfilled[:count] = part[:count]
            part, unfilled = part[count:], unfilled[count:]
        yield rows


def read_rows(array: ZarrArray, start: int, stop: int) -> NDArray[Any]:
    """Rows that lie within one chunk are not copied."""
    number, skip = divmod(start, array.chunks[0])
    if skip + stop - start <= array.chunks[0] and array.chunks[1:] == array.shape[1:]:
        chunk = array.chunk((number, *[0] * len(array.shape[1:])))
        if chunk is not None:
            return chunk[skip : skip + stop - start]
    return array.read((slice(start, stop),))


def _parts(tree: Tree, shard: Shard, merged: ZarrArray) -> Iterator[NDArray[Any]]:
    def read(run: _Run) -> NDArray[Any]:
        source, base, start, stop = run
        rows = read_rows(source, start, stop)
        return rows.astype(merged.dtype) + base if base else rows

    opening = partial(_opened, tree, shard.array, merged)
    sources = in_waves(tree, opening, shard.pieces, lambda piece: 1 / _WAVE_CHUNKS)
    runs = (
        (source, piece.base, start, stop)
        for piece, source in zip(shard.pieces, sources, strict=True)
        for start, stop in _runs(source, piece.start, piece.stop)
    )
    return in_waves(tree, read, runs, _share_of_wave)


def _opened(tree: Tree, name: str, merged: ZarrArray, piece: SourceRows) -> ZarrArray:
    source = open_array(tree.child(join(piece.group, name)))
    same_rows = source.shape[1:] == merged.shape[1:] and source.shape[:1] >= (piece.stop,)
    widened = source.dtype.kind in "iu" and merged.dtype == np.int64
    if not same_rows or not (widened or source.dtype == merged.dtype):
        raise changed_meanwhile(source.node.tree.label())
    source.listed_keys = piece.listed_keys
    return source


def _share_of_wave(run: _Run) -> float:
    source, _, start, stop = run
    chunks = math.ceil((stop - start) / source.chunks[0]) * math.prod(source.grid[1:])
    chunk_bytes = math.prod(source.chunks) * source.dtype.itemsize
    return chunks * max(1 / _WAVE_CHUNKS, chunk_bytes / _WAVE_BYTES)


def _runs(array: ZarrArray, start: int, stop: int) -> Iterator[tuple[int, int]]:
    """They end where chunks do, so that no chunk is decoded twice."""
    chunk_bytes = array.chunks[0] * array.dtype.itemsize * math.prod(array.shape[1:])
    step = array.chunks[0] * max(1, _RUN_BYTES // chunk_bytes)
    return itertools.pairwise([start, *range(start - start % step + step, stop, step), stop])
