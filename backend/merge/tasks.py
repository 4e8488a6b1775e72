"""What workers do. They write only within the staging folder, and read back all they write."""

import itertools
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from runglass.backend.core import limits
from runglass.backend.core.errors import DamagedError, OutputError, writing
from runglass.backend.data.node import join
from runglass.backend.files import Folder, Location, Tree
from runglass.backend.formats.zarr.array import ZarrArray, open_array
from runglass.backend.formats.zarr.encode import identical, shard_blocks
from runglass.backend.formats.zarr.metadata import read_node
from runglass.backend.formats.zarr.write import metadata_text
from runglass.backend.merge.attributes import merged_attributes
from runglass.backend.merge.disk import make_folder, start_sync, sync_file, write_file
from runglass.backend.merge.listing import (
    SourceListing,
    changed_meanwhile,
    in_waves,
    list_folder,
    list_travelling,
    source_tree,
)
from runglass.backend.merge.merged_array import Shard
from runglass.backend.merge.rows import read_rows, source_rows
from runglass.backend.stores.merge_record import OutputExtent, extent_of


@dataclass(frozen=True)
class MergeFolders:
    """Where one output comes from, where it is put together, and where it will go."""

    source: Location
    staged: Path
    final: Path
    #: Publishing waits for the disk, but cannot flush the caches of other machines.
    remote: bool


@dataclass(frozen=True)
class WriteShards:
    site: MergeFolders
    shards: tuple[Shard, ...]

    def __call__(self) -> list[str]:
        """Returns the files that it wrote."""
        if not self.site.staged.is_dir():
            cause = "is not there for the workers, which need the same file system and paths"
            raise OutputError(self.site.staged, cause)
        with source_tree(self.site.source) as tree:
            names = list(filter(None, in_waves(tree, partial(self._write, tree), self.shards)))
        with writing(self.site.final):
            for name in names if self.site.remote else ():
                sync_file(self.site.staged / name)
        return names

    def _write(self, tree: Tree, shard: Shard) -> str | None:
        final = self.site.final / shard.array
        array = open_array(Folder(self.site.staged / shard.array))
        limits.require_memory(final, shard.size)
        name = join(shard.array, array.metadata.key((shard.number, *[0] * len(array.shape[1:]))))
        # Rows are encoded as they come, and are held until they have been read back.
        rows, held = itertools.tee(source_rows(tree, shard, array))
        blocks = shard_blocks(array, rows, final)
        if first := next(blocks, None):
            with writing(final):
                write_file(self.site.staged, name, itertools.chain([first], blocks))
        _verify(array, shard.number * (array.metadata.shards or array.chunks)[0], held, final)
        if first:
            start_sync(self.site.staged / name)
        return name if first else None


def _verify(array: ZarrArray, start: int, expected: Iterable[NDArray[Any]], final: Path) -> None:
    for rows in expected:
        stop = start + len(rows)
        failure = f"verification failed: rows {start:,} to {stop:,} read back"
        try:
            written = read_rows(array, start, stop)
        except DamagedError as error:
            raise OutputError(final, f"{failure} damaged: {error.cause}") from error
        if not identical(written, rows):
            raise OutputError(final, f"{failure} different from the sources")
        start = stop


@dataclass(frozen=True)
class FinishGroup:
    """Writes the group's own metadata, once all of its shards are verified."""

    site: MergeFolders
    #: The path and the stamp of each source group.
    sources: dict[str, str]
    #: Each array's metadata.
    arrays: dict[str, dict[str, Any]]
    shard_files: frozenset[str]

    def __call__(self) -> OutputExtent:
        with source_tree(self.site.source) as tree:
            attributes = merged_attributes(in_waves(tree, partial(self._read, tree), self.sources))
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
                (sync_file if self.site.remote else start_sync)(staged.path / name)
            return _seal(self.site, self.shard_files.union(texts))

    def _read(self, tree: Tree, path: str) -> tuple[str, dict[str, Any]]:
        """The name and the attributes of a source group, which has to be unchanged."""
        group = tree.child(path)
        node = read_node(group)
        if node is None or list_folder(group).stamp != self.sources[path]:
            raise changed_meanwhile(group.label())
        return path.rpartition("/")[2], node.attributes


@dataclass(frozen=True)
class CopyFiles:
    site: MergeFolders
    name: str
    listing: SourceListing

    def __call__(self) -> OutputExtent:
        with source_tree(self.site.source) as tree, writing(self.site.final):
            if tree.is_dir(self.name):
                for folder in ("", *self.listing.empty_folders):
                    make_folder(self.site.staged, folder)
            list(in_waves(tree, partial(self._copy, tree), self.listing.files))
            tree.forget()
            if list_travelling(tree, self.name).stamp != self.listing.stamp:
                raise changed_meanwhile(tree.label(self.name))
            return _seal(self.site, frozenset(self.listing.files))

    def _copy(self, tree: Tree, name: str) -> None:
        original = join(self.name, name)
        sync_file(copy := write_file(self.site.staged, name, tree.blocks(original)))
        pairs = itertools.zip_longest(tree.blocks(original), Folder(copy.parent).blocks(copy.name))
        if any(ours != theirs for ours, theirs in pairs):
            raise _unverified(self.site.final / name)
        if tree.is_local:
            shutil.copystat(tree.location.local_path / original, copy)


def _seal(site: MergeFolders, expected: frozenset[str]) -> OutputExtent:
    """Make sure that the output has the files that were verified, and no others."""
    if site.staged.is_dir():
        files = {name for name, _ in Folder(site.staged).walk()}
        if odd := files ^ expected:
            raise _unverified(site.final / min(odd))
    return extent_of(site.staged)


def _unverified(path: Path) -> OutputError:
    return OutputError(path, "verification failed: it does not read back as it was written")
