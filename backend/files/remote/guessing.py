"""What a folder holds where the server will not say: known names, and what index files name."""

import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from runglass.backend.core import limits
from runglass.backend.core.errors import DamagedError, LimitError, UnsupportedError
from runglass.backend.core.jsontext import parse_json
from runglass.backend.files.remote.catalog import listings_of
from runglass.backend.files.remote.line import Line
from runglass.backend.files.remote.service import (
    FileVersion,
    FolderListing,
    Reach,
    below,
    no_folder,
)
from runglass.backend.files.tree import FetchError, leads_outside

_HIDDEN_NAMES = (".zarray", ".zattrs", ".zgroup", ".zmetadata")
#: The known names that a folder's own listing does not reach.
DEEP_NAMES = ("tensors/attention.zarr/.zarray", "tensors/attention.zarr/zarr.json")
#: What the kinds of source that are folders call their files.
_KNOWN_NAMES = (
    *_HIDDEN_NAMES,
    "zarr.json",
    "runglass-manifest.json",
    "metadata.json",
    "tokens.json",
    "layer_metadata.json",
    "telemetry.jsonl",
    *DEEP_NAMES,
    "config.json",
    "model.safetensors",
    "model.safetensors.index.json",
    "adapter_config.json",
    "adapter_model.safetensors",
    "trainer_state.json",
    "metrics.csv",
    "metrics.jsonl",
)
#: With one of these, the known names are all that a source needs.
_WHOLE_SOURCES = (".zarray", "tokens.json", "model.safetensors", "adapter_model.safetensors")
#: All that comes of reading a document that is not what its name promises.
_NO_INDEX = (
    DamagedError,
    LimitError,
    ArithmeticError,
    AttributeError,
    LookupError,
    TypeError,
    ValueError,
)
_CHUNK_FOLDER = re.compile(r".*/c(/\d+)*")


def _in_zarr_3(document: Any) -> Iterator[str]:
    return (f"{node}/zarr.json" for node in document["consolidated_metadata"]["metadata"])


#: The files that name other files, and how to get at those names.
_INDEXES: dict[str, Callable[[Any], Iterable[str]]] = {
    "runglass-manifest.json": lambda document: document["sha256"],
    "zarr.json": _in_zarr_3,
    ".zmetadata": lambda document: document["metadata"],
    "model.safetensors.index.json": lambda document: document["weight_map"].values(),
}


class Guesser:
    """Completes listings. It only ever asks for names below the folder, at the same server."""

    #: Gives a file's content. Reading needs a directory in turn, so it is set afterwards.
    read: Callable[[str, int], bytes | None]

    def __init__(self, line: Line, stat: Callable[[str], FileVersion | None]) -> None:
        self._line, self._stat = line, stat
        #: The folders that an index file above them has described.
        self._described: dict[str, FolderListing] = {}
        #: The folders of which only the usual names are known.
        self._unlisted: set[str] = set()
        #: Whether a folder that the server will not list is an error.
        self.refuses = False

    def gap_at(self, path: str) -> str:
        if path not in self._unlisted:
            return ""
        return "cannot be listed by its server, so only files with the usual names were found"

    def chunk_files(self, folder: str, document_name: str) -> dict[str, FileVersion]:
        """The chunk files of a Zarr array, each of which has to be asked for by name."""
        path = below(folder, document_name)
        try:
            grid, name_of = _chunk_grid(self._document(path))
        except _NO_INDEX:
            return {}
        if math.prod(grid) > limits.GUESSED_CHUNKS:
            cause = f"has over {limits.GUESSED_CHUNKS:,} chunks, which its server cannot list"
            raise LimitError(self._line.location(folder), cause)
        names = list(map(name_of, itertools.product(*map(range, grid)))) if all(grid) else []
        versions = self._line.batch().map(lambda name: self._stat(below(folder, name)), names)
        return {name: each for name, each in zip(names, versions, strict=True) if each}

    def completed(self, path: str, told: FolderListing | None) -> FolderListing:
        """The server's listing with what index pages hide, or else all that can be guessed."""
        if told is None and self.refuses:
            cause = "cannot be listed by its server, so files could be missed; a zip needs no list"
            raise UnsupportedError(self._line.location(path), cause)
        if told is None:
            return self._described.get(path) or self._guess(path)
        may_hide = told.reach is Reach.VISIBLE and "zarr.json" not in told.files
        if may_hide and not _CHUNK_FOLDER.fullmatch(path):
            told.files.update(self._existing(path, _HIDDEN_NAMES))
        return told

    def _guess(self, path: str) -> FolderListing:
        found = self._existing(path, _KNOWN_NAMES)
        names = {name for index in _INDEXES.keys() & found for name in self._named_in(path, index)}
        if (
            found
            and not names
            and found.keys().isdisjoint(_WHOLE_SOURCES)
            and not self._is_array(path, found)
        ):
            self._unlisted.add(path)
        described = listings_of(path, ((below(path, name), None) for name in names), Reach.SOME)
        self._described.update((at, each) for at, each in described.items() if at != path)
        files = ((below(path, name), found.get(name)) for name in {*names, *found})
        listings = listings_of(path, files, Reach.SOME)
        for inner, listing in listings.items():
            if inner != path and listing.folders:  # such as a run's `tensors`
                self._described.setdefault(inner, listing)
        return listings.get(path) or no_folder(Reach.SOME)

    def _existing(self, path: str, names: tuple[str, ...]) -> dict[str, FileVersion]:
        def look(name: str) -> FileVersion | FetchError | None:
            try:
                return self._stat(below(path, name))
            except FetchError as error:
                if error.status not in (401, 403):
                    raise
                return error  # many servers refuse all names with a dot

        answers = dict(zip(names, self._line.batch().map(look, names), strict=True))
        refusals = [answer for answer in answers.values() if isinstance(answer, FetchError)]
        if len(refusals) == len(_KNOWN_NAMES):
            raise FetchError(self._line.location(path), refusals[0].cause, refusals[0].status)
        return {name: each for name, each in answers.items() if isinstance(each, FileVersion)}

    def _named_in(self, folder: str, index: str) -> list[str]:
        """A damaged index names nothing. The format that reads it says what is wrong."""
        try:
            document = self._document(below(folder, index))
            return [name for name in _INDEXES[index](document) if _is_plain(name)]
        except _NO_INDEX:
            return []

    def _is_array(self, folder: str, found: dict[str, FileVersion]) -> bool:
        try:
            return "zarr.json" in found and "shape" in self._document(below(folder, "zarr.json"))
        except _NO_INDEX:
            return False

    def _document(self, path: str) -> Any:
        return parse_json(self.read(path, limits.JSON_BYTES) or b"", path)


def _chunk_grid(document: Any) -> tuple[list[int], Callable[[tuple[int, ...]], str]]:
    """The number of files along each axis of a Zarr array, and what gives a file's name."""
    if "chunk_grid" in document:
        lengths = document["chunk_grid"]["configuration"]["chunk_shape"]
        encoding = document["chunk_key_encoding"]
        prefix = ["c"] if encoding["name"] == "default" else []
        separator = encoding.get("configuration", {}).get("separator", "/" if prefix else ".")
    else:
        lengths, prefix, separator = document["chunks"], [], document.get("dimension_separator")
    between = "/" if separator == "/" else "."
    axes = zip(document["shape"], lengths, strict=True)
    grid = [max(0, -(-int(size) // max(1, int(length)))) for size, length in axes]
    return grid, lambda index: between.join([*prefix, *map(str, index)]) or "0"


def _is_plain(name: object) -> bool:
    return (
        isinstance(name, str)
        and not leads_outside(name)
        and name.count("/") < limits.FOLDER_DEPTH
        and not {"", "."} & set(name.split("/"))
    )
