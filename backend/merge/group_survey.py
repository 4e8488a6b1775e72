"""What planning needs to know of one source group. It is small, since there are thousands."""

import itertools
import json
import math
import operator
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from runglass.backend.core.errors import DamagedError, RunglassError, UnsupportedError
from runglass.backend.core.problems import Problem
from runglass.backend.files import FetchError, Location, Tree
from runglass.backend.formats.zarr.array import ZarrArray
from runglass.backend.formats.zarr.metadata import (
    ArrayMetadata,
    Codec,
    ZarrNode,
    parse_codecs,
    read_node,
)
from runglass.backend.merge.attributes import DROPPED, shared_attributes
from runglass.backend.merge.listing import SourceListing, digest, in_waves, list_folder, source_tree
from runglass.backend.stores.layout import LISTS

OFFSETS_SUFFIX = "_offsets"
#: Metadata and offsets are fetched ahead if their files are smaller than this.
_SMALL_BYTES = 2**18


@dataclass(frozen=True)
class ListedKeys:
    """The chunk files that an array had. It holds those or the others, whichever are fewer."""

    keys: frozenset[str] = frozenset()
    are_the_others: bool = True

    def __contains__(self, key: object) -> bool:
        return (key in self.keys) != self.are_the_others


_ALL_KEYS = ListedKeys()


class ArraySurvey(NamedTuple):
    length: int
    chunk_length: int
    item_bytes: int
    stored_bytes: int
    chunks: int
    #: How many of the chunks are not stored, and read as the fill value.
    absent_chunks: int
    listed_keys: ListedKeys
    #: The last entry of an offsets array, and None for any other.
    last_offset: int | None
    #: All the rest of its metadata, as JSON text that like arrays share.
    form: str


@dataclass
class GroupSurvey:
    #: Within the store.
    path: str
    stamp: str = ""
    files: int = 0
    size: int = 0
    n_calc: int | None = None
    #: A digest of each per-calculation list.
    lists: dict[str, str] = field(default_factory=dict)
    list_bytes: int = 0
    #: The attributes that all sources must share, as JSON text.
    attributes: str = "{}"
    dropped: tuple[str, ...] = ()
    arrays: dict[str, ArraySurvey] = field(default_factory=dict)
    #: Files and folders that are no part of any array.
    strays: list[str] = field(default_factory=list)
    conflicts: list[Problem] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


def survey_groups(source: Location, paths: list[str]) -> list[GroupSurvey]:
    with source_tree(source) as tree:
        return list(in_waves(tree, partial(_surveyed, tree), paths))


def _surveyed(tree: Tree, path: str) -> GroupSurvey:
    group = GroupSurvey(path)
    try:
        _survey_group(tree.child(path), group)
    except RunglassError as error:
        _note_conflict(group, error)
    return group


def _note_conflict(group: GroupSurvey, error: RunglassError) -> None:
    if isinstance(error, FetchError):  # it says nothing about the group
        raise error
    group.conflicts.append(Problem(error.where, error.cause))


def _survey_group(tree: Tree, group: GroupSurvey) -> None:
    # The stamp comes first, so that any change after it is noticed.
    listing = list_folder(tree)
    group.stamp, group.files = listing.stamp, len(listing.files)
    group.size = sum(listing.files.values())
    if listing.unreadable:
        cause = "is a broken link, or is no file"
        group.conflicts += [Problem(tree.label(name), cause) for name in listing.unreadable]
        return
    tree.prefetch(
        name
        for name, size in listing.files.items()
        if size < _SMALL_BYTES and (name.endswith("zarr.json") or f"{OFFSETS_SUFFIX}/" in name)
    )
    node = _v3_node(tree)
    if node.is_array:
        raise UnsupportedError(tree.location, "is an array, where a group of arrays is needed")
    _survey_attributes(node, group)
    for name, files in _by_child(listing).items():
        if "" in files or not files or (name.startswith(".") and "zarr.json" not in files):
            group.strays += [] if name == "zarr.json" else [name]
            continue
        try:
            group.arrays[name] = _survey_array(tree.child(name), files, group)
        except RunglassError as error:
            _note_conflict(group, error)


def _by_child(listing: SourceListing) -> dict[str, dict[str, int]]:
    """The files and sizes below each child. A child that is itself a file has the one name ""."""
    children: dict[str, dict[str, int]] = {p.split("/")[0]: {} for p in listing.empty_folders}
    for path, size in listing.files.items():
        child, _, rest = path.partition("/")
        children.setdefault(child, {})[rest] = size
    return children


def _v3_node(tree: Tree) -> ZarrNode:
    node = read_node(tree)
    if node is None:
        raise DamagedError(tree.location, "has no Zarr metadata")
    if node.zarr_format != 3:
        raise UnsupportedError(tree.location, "is in Zarr v2, and only v3 is merged")
    return node


def _survey_attributes(node: ZarrNode, group: GroupSurvey) -> None:
    attributes, where = node.attributes, node.tree.label()
    count = attributes.get("n_calc")
    if "n_calc" in attributes and (type(count) is not int or count < 0):
        raise DamagedError(where, f"n_calc is {count!r:.40}, which is no count")
    for name in filter(attributes.__contains__, LISTS):
        values = attributes[name]
        if not isinstance(values, list):
            raise DamagedError(where, f"the attribute {name} is not a list")
        count = len(values) if count is None else count
        if len(values) != count:
            cause = f"{name} has {len(values):,} entries, for {count:,} calculations"
            raise DamagedError(where, cause)
        text = json.dumps(values)
        group.lists[name] = digest([text])
        group.list_bytes += len(text)
    group.n_calc = attributes.get("n_calc")
    group.attributes = sys.intern(json.dumps(shared_attributes(attributes)))
    group.dropped = tuple(filter(attributes.__contains__, DROPPED))


def _survey_array(tree: Tree, files: dict[str, int], group: GroupSurvey) -> ArraySurvey:
    node = _v3_node(tree)
    if not node.is_array:
        raise UnsupportedError(
            tree.location, "is a group within a group, and only flat groups merge"
        )
    array = ZarrArray(node)
    if not array.shape:
        raise UnsupportedError(tree.location, "is a 0-d array, which has no axis to concatenate on")
    name = tree.location.name
    chunks = {key for key in files if _is_chunk(key, array.metadata)}
    strays = [key for key in files if key not in chunks and key != "zarr.json"]
    array.require_stated_separator(strays)
    group.strays += [f"{name}/{key}" for key in strays]
    array.listed_keys = listed = _listed_keys(chunks, array.metadata)
    return ArraySurvey(
        length=array.shape[0],
        chunk_length=array.chunks[0],
        item_bytes=array.dtype.itemsize,
        stored_bytes=sum(files[key] for key in chunks),
        chunks=array.chunk_count,
        absent_chunks=array.absent_chunks(chunks),
        listed_keys=listed,
        last_offset=_last_offset(array, group.n_calc) if name.endswith(OFFSETS_SUFFIX) else None,
        form=sys.intern(json.dumps(_form(array))),
    )


def _listed_keys(stored: set[str], metadata: ArrayMetadata) -> ListedKeys:
    grid = metadata.file_grid
    if len(stored) == math.prod(grid):
        return _ALL_KEYS
    if 2 * len(stored) < math.prod(grid):
        return ListedKeys(frozenset(stored), are_the_others=False)
    return ListedKeys(frozenset(map(metadata.key, itertools.product(*map(range, grid)))) - stored)


def _is_chunk(key: str, metadata: ArrayMetadata) -> bool:
    parts = key.split(metadata.key_separator)[bool(metadata.key_prefix) :]
    if len(parts) != len(metadata.shape) or not all(part.isdecimal() for part in parts):
        return False
    index = tuple(map(int, parts))
    return metadata.key(index) == key and all(map(operator.lt, index, metadata.file_grid))


def _last_offset(array: ZarrArray, n_calc: int | None) -> int:
    where = array.node.tree.label()
    if array.dtype.kind not in "iu" or len(array.shape) != 1 or not array.shape[0]:
        cause = f"offsets must be a list of integers, not {array.dtype} of shape {array.shape}"
        raise DamagedError(where, cause)
    if n_calc is not None and array.shape[0] != n_calc + 1:
        cause = f"has {array.shape[0]:,} offsets, where n_calc = {n_calc:,} needs {n_calc + 1:,}"
        raise DamagedError(where, cause)
    offsets = array.read()
    if offsets[0] != 0:
        raise DamagedError(where, f"the offsets start at {offsets[0]}, not at 0")
    if (falls := np.flatnonzero(offsets[1:] < offsets[:-1])).size:
        at = falls[0] + 1
        cause = f"the offsets fall from {offsets[at - 1]} to {offsets[at]} at entry {at}"
        raise DamagedError(where, cause)
    return int(offsets[-1])


def _form(array: ZarrArray) -> dict[str, Any]:
    document = array.node.document
    return {
        "dtype": array.metadata.data_type,
        "trailing shape": array.shape[1:],
        "dimension names": document.get("dimension_names"),
        "attributes": array.node.attributes,
        "fill value": document.get("fill_value"),
        "codecs": list(_unsharded(array.metadata.codecs)),
    }


def _unsharded(codecs: Iterable[Codec]) -> Iterable[dict[str, Any]]:
    """Shards within shards have chunk shapes that need not divide ours, so they are undone."""
    for name, configuration in codecs:
        if name == "sharding_indexed":
            yield from _unsharded(parse_codecs(configuration["codecs"]))
        elif not configuration and name in ("bytes", "crc32c"):  # as zarr-python writes them
            yield {"name": name}
        else:
            yield {"name": name, "configuration": configuration}
