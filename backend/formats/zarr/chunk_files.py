"""Which of an array's chunk files exist, told from their names."""

import functools
import itertools
import operator
from collections.abc import Iterable, Iterator

from runglass.backend.core.errors import DamagedError
from runglass.backend.core.units import format_count
from runglass.backend.files import Tree
from runglass.backend.files.naming import some
from runglass.backend.formats.zarr.metadata import ArrayMetadata

#: A file's position in the grid of files. A folder of them has only the leading numbers.
FileIndex = tuple[int, ...]

METADATA_NAMES = ("zarr.json", ".zarray", ".zattrs")
# After so many absent files, a short listing is cheaper than looking for each one's other name.
_MISSES_BEFORE_LISTING = 64
_SHORT_LISTING = 4096


class ChunkFiles:
    """The files that hold an array's chunks, or its shards.

    A file is *misplaced* if it is named with the other separator, such as `0/1` for `0.1`.
    Zarr readers take its chunk for absent, and so for fill value.
    """

    def __init__(self, tree: Tree, metadata: ArrayMetadata) -> None:
        self._tree, self._metadata = tree, metadata
        self._last_fault: tuple[frozenset[FileIndex], str] = (frozenset(), "")
        self._misses = itertools.count()

    @functools.cached_property
    def _other(self) -> ArrayMetadata:
        return self._metadata.with_other_separator()

    @functools.cached_property
    def _has_few_files_all_in_place(self) -> bool:
        if self._tree.location.is_remote:  # there, a listing cannot be cut short
            return False
        names = list(itertools.islice(self._tree.names(), _SHORT_LISTING))
        in_place = (n in METADATA_NAMES or self._metadata.index(n) is not None for n in names)
        return len(names) < _SHORT_LISTING and all(in_place)

    def present(self, names: Iterable[str]) -> Iterator[FileIndex]:
        """The files among `names`, misplaced ones too, and the folders that are broken links."""
        for name in names:
            index = self._metadata.index(name)
            if index is None:
                index = self._misplaced_index(name)
            if index is None:
                index = self._broken_folder_index(name)
            if index is not None and self._is_in_grid(index):
                yield index

    def prefetch(self, indices: Iterable[FileIndex], *, may_be_sparse: bool) -> None:
        """Begin to fetch files, and what `require_not_misplaced` will ask of the absent ones."""
        is_nested = self._metadata.key_separator == "/"

        def names() -> Iterator[str]:
            for count, index in enumerate(indices):
                yield self._metadata.key(index)
                if may_be_sparse and not is_nested:
                    yield self._other.key(index)
                elif may_be_sparse and not count:
                    self._tree.prefetch_listing()  # it is short, and has all the other names

        self._tree.prefetch(names())

    def require_not_misplaced(self, index: FileIndex) -> None:
        """For a file that was not found. It costs at most one look for the file's other name."""
        if next(self._misses) >= _MISSES_BEFORE_LISTING and self._has_few_files_all_in_place:
            return
        name = self._other.key(index)
        if not self._tree.is_file(name) or self._misplaced_index(name) is None:
            return
        # The files are listed once, and not for each chunk that a view goes on to ask for.
        if index not in self._last_fault[0]:
            self._last_fault = self._find_misplaced(self._tree.names())
        if self._last_fault[1]:
            raise DamagedError(self._tree.location, self._last_fault[1])
        raise self._tree.link_fault(name) or DamagedError(self._tree.label(name), "is misplaced")

    def require_none_misplaced(self, names: Iterable[str]) -> None:
        if cause := self._find_misplaced(names)[1]:
            raise DamagedError(self._tree.location, cause)

    def _find_misplaced(self, names: Iterable[str]) -> tuple[frozenset[FileIndex], str]:
        """Their indices, and a cause that names them, which is empty if there are none."""
        indices = {name: self._misplaced_index(name) for name in names}
        found = {name: index for name, index in indices.items() if index is not None}
        if not found:
            return frozenset(), ""
        cause = (
            f"has {format_count(len(found), 'chunk file')} named with the separator "
            f"'{self._other.key_separator}', where its metadata says "
            f"'{self._metadata.key_separator}': {some(found)}"
        )
        return frozenset(found.values()), cause

    def _misplaced_index(self, name: str) -> FileIndex | None:
        """None also for a leftover beside a file of the right name."""
        index = self._other.index(name)
        if index is None or not self._is_in_grid(index):
            return None
        key = self._metadata.key(index)
        return None if key == name or self._tree.is_file(key) else index

    def _broken_folder_index(self, name: str) -> FileIndex | None:
        dimensions = len(self._metadata.shape)
        for missing in range(1, dimensions + 1):
            index = self._metadata.index(name + "/0" * missing)
            if index is not None:
                return index[: dimensions - missing] if self._tree.link_fault(name) else None
        return None

    def _is_in_grid(self, index: FileIndex) -> bool:
        return all(map(operator.lt, index, self._metadata.file_grid))
