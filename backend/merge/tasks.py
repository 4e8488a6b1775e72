"""What workers do. They write only within the staging folder, and read back all they write."""

import itertools
import json
import math
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runglass.backend import limits
from runglass.backend.arrays import Array, open_array, read_node
from runglass.backend.errors import DamagedError, OutputError, writing
from runglass.backend.files import Folder, Tree
from runglass.backend.merge.attributes import merged_attributes
from runglass.backend.merge.disk import make_folder, sync_file, sync_folder, write_file
from runglass.backend.merge.encode import identical, shard_blocks
from runglass.backend.merge.listing import (
    Listing,
    changed_meanwhile,
    folders_above,
    list_folder,
    list_travelling,
    source_tree,
)
from runglass.backend.merge.merged_array import Piece, Shard
from runglass.backend.merge.record import Extent, extent_of
from runglass.backend.stores.layout import join


@dataclass(frozen=True)
class Site:
    """Where one output comes from, where it is put together, and where it will go."""

    source: Path
    staged: Path
    final: Path


@dataclass(frozen=True)
class WriteShards:
    site: Site
    shards: tuple[Shard, ...]
    #: On one machine `FinishGroup` waits for the disk, once. It cannot do so for other machines.
    sync: bool

    def __call__(self) -> list[str]:
        """Returns the files that it wrote."""
        if not self.site.staged.is_dir():
            cause = "is not there for the workers, which need the same file system and paths"
            raise OutputError(self.site.staged, cause)
        with source_tree(self.site.source) as tree:
            names = [name for shard in self.shards if (name := self._write(tree, shard))]
        with writing(self.site.final):
            for name in names if self.sync else ():
                sync_file(self.site.staged / name)
        return names

    def _write(self, tree: Tree, shard: Shard) -> str | None:
        folder = Folder(self.site.staged / shard.array)
        final = self.site.final / shard.array
        array = open_array(folder)
        limits.require_memory(final, shard.size)
        rows = _gather(tree, shard, array)
        name = join(shard.array, array.metadata.key((shard.number, *[0] * (rows.ndim - 1))))
        blocks = shard_blocks(array, rows, final)
        if first := next(blocks, None):
            with writing(final):
                write_file(self.site.staged, name, itertools.chain([first], blocks))
        start = shard.number * (array.metadata.shards or array.chunks)[0]
        _verify(array, start, rows, final)
        return name if first else None


def _gather(tree: Tree, shard: Shard, merged: Array) -> NDArray[Any]:
    length = sum(piece.stop - piece.start for piece in shard.pieces)
    rows = np.empty((length, *merged.shape[1:]), merged.dtype)
    at = 0
    for piece in shard.pieces:
        source = _open_piece(tree, piece, shard.array, merged)
        for start, stop in _steps(source, piece.start, piece.stop):
            part = rows[at : at + stop - start]
            part[...] = _read(source, start, stop)
            if piece.base:
                part += piece.base
            at += len(part)
    return rows


def _open_piece(tree: Tree, piece: Piece, name: str, merged: Array) -> Array:
    source = open_array(tree.child(join(piece.group, name)))
    same_rows = source.shape[1:] == merged.shape[1:] and source.shape[:1] >= (piece.stop,)
    integers = source.dtype.kind in "iu" and merged.dtype.kind in "iu"
    if not same_rows or not (integers or source.dtype == merged.dtype):
        raise changed_meanwhile(source.node.tree.label())
    return source


def _steps(array: Array, start: int, stop: int) -> Iterator[tuple[int, int]]:
    """Small runs of rows that end where chunks do, so that no chunk is decoded twice."""
    chunk_bytes = array.chunks[0] * array.dtype.itemsize * math.prod(array.shape[1:])
    step = array.chunks[0] * max(1, limits.MIB // 4 // chunk_bytes)
    return itertools.pairwise([start, *range(start - start % step + step, stop, step), stop])


def _read(array: Array, start: int, stop: int) -> NDArray[Any]:
    """Rows that lie within one chunk are not copied."""
    number, skip = divmod(start, array.chunks[0])
    if skip + stop - start <= array.chunks[0] and array.chunks[1:] == array.shape[1:]:
        chunk = array.chunk((number, *[0] * len(array.shape[1:])))
        if chunk is not None:
            return chunk[skip : skip + stop - start]
    return array.read((slice(start, stop),))


def _verify(array: Array, first: int, rows: NDArray[Any], final: Path) -> None:
    for start, stop in _steps(array, first, first + len(rows)):
        failure = f"verification failed: rows {start:,} to {stop:,} read back"
        try:
            written = _read(array, start, stop)
        except DamagedError as error:
            raise OutputError(final, f"{failure} damaged: {error.cause}") from error
        if not identical(written, rows[start - first : stop - first]):
            raise OutputError(final, f"{failure} different from the sources")


@dataclass(frozen=True)
class FinishGroup:
    """Writes the group's own metadata, once all of its shards are verified."""

    site: Site
    #: The path and the stamp of each source group.
    sources: dict[str, str]
    #: Each array's metadata.
    arrays: dict[str, dict[str, Any]]
    shard_files: frozenset[str]

    def __call__(self) -> Extent:
        with source_tree(self.site.source) as tree:
            attributes = merged_attributes(self._unchanged_sources(tree))
        consolidated = {"kind": "inline", "must_understand": False, "metadata": self.arrays}
        group = {
            "attributes": attributes,
            "zarr_format": 3,
            "consolidated_metadata": consolidated,
            "node_type": "group",
        }
        documents = {"": group, **self.arrays}
        texts = {join(name, "zarr.json"): metadata_text(one) for name, one in documents.items()}
        staged = Folder(self.site.staged)
        with writing(self.site.final):
            for name, text in texts.items():
                write_file(staged.path, name, [text])
                if b"".join(staged.blocks(name)) != text:
                    raise _unverified(self.site.final / name)
            files = self.shard_files.union(texts)
            for name in files:
                sync_file(staged.path / name)
            return _seal(self.site, files)

    def _unchanged_sources(self, tree: Tree) -> Iterator[tuple[str, dict[str, Any]]]:
        for path, stamp in self.sources.items():
            group = tree.child(path)
            node = read_node(group)
            if node is None or list_folder(group).stamp != stamp:
                raise changed_meanwhile(group.label())
            yield path.rpartition("/")[2], node.attributes


def metadata_text(document: dict[str, Any]) -> bytes:
    return json.dumps(document, indent=2).encode()


@dataclass(frozen=True)
class CopyFiles:
    site: Site
    name: str
    listing: Listing

    def __call__(self) -> Extent:
        with source_tree(self.site.source) as tree, writing(self.site.final):
            if tree.is_dir(self.name):
                for folder in ("", *self.listing.empty_folders):
                    make_folder(self.site.staged, folder)
            for name in self.listing.files:
                self._copy(tree, name)
            if list_travelling(tree, self.name).stamp != self.listing.stamp:
                raise changed_meanwhile(tree.label(self.name))
            return _seal(self.site, frozenset(self.listing.files))

    def _copy(self, tree: Tree, name: str) -> None:
        original = join(self.name, name)
        sync_file(copy := write_file(self.site.staged, name, tree.blocks(original)))
        pairs = itertools.zip_longest(tree.blocks(original), Folder(copy.parent).blocks(copy.name))
        if any(ours != theirs for ours, theirs in pairs):
            raise _unverified(self.site.final / name)
        if tree.on_disk:
            shutil.copystat(tree.path / original, copy)


def _seal(site: Site, expected: frozenset[str]) -> Extent:
    """Make sure that the output has the files that were verified, and no others."""
    if site.staged.is_dir():
        files = {name for name, _ in Folder(site.staged).walk()}
        if odd := files ^ expected:
            raise _unverified(site.final / min(odd))
        for folder in folders_above(files):
            sync_folder(site.staged / folder)
    return extent_of(site.staged)


def _unverified(path: Path) -> OutputError:
    return OutputError(path, "verification failed: it does not read back as it was written")
