"""Telling weights from other content, and finding the files that make up a model."""

import re
from typing import TYPE_CHECKING

from runglass.backend.core.errors import DamagedError, UnsupportedError
from runglass.backend.core.progress import Progress
from runglass.backend.files import LocationLike, Place, Tree, locate
from runglass.backend.files.tree import FolderEntry
from runglass.backend.formats.safetensors.header import (
    LFS_POINTER,
    lfs_pointer_error,
    starts_like_weights,
)
from runglass.backend.formats.zarr.names import METADATA_FILES
from runglass.backend.weights.hub import current_snapshot, is_hub_folder

# The reader is imported on first use, since every format is probed at each start.
if TYPE_CHECKING:
    from runglass.backend.weights.source import Weights

_SUFFIX = ".safetensors"
_INDEX_SUFFIX = ".safetensors.index.json"
_SHARD = re.compile(r"(.+)-\d+-of-(\d{1,5})\.safetensors")
_WEIGHT_MAP = re.compile(rb'(\xef\xbb\xbf)?\s*\{.*"weight_map"\s*:\s*\{', re.DOTALL)
_SAVED_MODEL = re.compile(r"(adapter_|diffusion_pytorch_)?model[.-]")
_STANDALONE_HCT = b"HCTN"
# In transformers' order: saving a model whole over a sharded one leaves the index behind.
_USUAL_NAMES = ("model" + _SUFFIX, "model" + _INDEX_SUFFIX)
#: What lies beside a model without being data of another kind: settings, tokenizers and notes.
_COMPANION_SUFFIXES = (".json", ".txt", ".md", ".model", ".jinja", "LICENSE")
_FITS = 80


def open_weights(path: LocationLike, *, cache_bytes: int | None = None) -> "Weights":
    """Open a model's weights for reading. Only the headers are read.

    Parameters:
        path: A safetensors or HCT file, a model's folder, its index, or its `models--org--name`
            folder in the Hugging Face cache. The path may go on inside a zip.
        cache_bytes: How much memory the cache of loaded tensors may take. By default 256 MB.

    Raises a `RunglassError` if no file of the model can be read. Lesser damage is listed in the
    result's `problems`. Close the result, or use it in a `with` statement.
    """
    place = locate(path)
    try:
        weights = open_weights_at(place, forced=True, cache_bytes=cache_bytes)
        if weights is None:
            raise UnsupportedError(place.location, "holds no safetensors file")
    except BaseException:
        place.tree.close()
        raise
    return weights


def probe(place: Place) -> int:
    """How well a place fits, from a file's name and first bytes or from a folder's listing."""
    if place.name:
        return _FITS if _may_be_weights(place) else 0
    if is_hub_folder(place.tree):
        return _FITS
    entries = _visible_entries(place.tree)
    fits = _is_model_folder(entries) if place.exact else bool(_candidates(entries))
    return _FITS if fits else 0


def load(place: Place, progress: Progress) -> "Weights | None":
    return open_weights_at(place, place.forced)


def open_weights_at(place: Place, forced: bool, cache_bytes: int | None = None) -> "Weights | None":
    """The model at a place, or None if the place is better left to another format."""
    from runglass.backend.weights.source import Weights

    if not place.name and is_hub_folder(place.tree):
        return _open_snapshot(place, cache_bytes)
    name = place.name or _chosen_in_folder(place.tree, forced)
    if name is None:
        return None
    if starts_like_weights(place.head):
        return Weights(place, [name], cache_bytes=cache_bytes)
    _refuse_lookalikes(place)
    if (index := _read_index(place, name)) is not None:
        files = sorted(set(index.values()))
        return Weights(place, files, index=(name, index), cache_bytes=cache_bytes)
    if not place.name:
        return Weights(place, _shards_beside(name), cache_bytes=cache_bytes)
    # Only its name says so. Reading the header tells what the file is instead.
    if forced or (name.lower().endswith(_SUFFIX) and not place.head.startswith(b'{"')):
        return Weights(place, [name], cache_bytes=cache_bytes)
    return None


def _open_snapshot(place: Place, cache_bytes: int | None) -> "Weights":
    snapshot = current_snapshot(place.tree)
    weights = open_weights_at(Place(place.location, snapshot), forced=True, cache_bytes=cache_bytes)
    if weights is None:
        raise UnsupportedError(snapshot.location, "holds no safetensors file")
    return weights


def _refuse_lookalikes(place: Place) -> None:
    if place.head.startswith(LFS_POINTER):
        raise lfs_pointer_error(str(place.location))
    if place.head.startswith(_STANDALONE_HCT) or place.name.lower().endswith(".hct"):
        cause = "is a standalone .hct file, a different container that Runglass does not read"
        raise UnsupportedError(
            place.location, f"{cause}; open the HCT-compressed .safetensors file"
        )


def _may_be_weights(file: Place) -> bool:
    """Lookalikes count, so that opening one says what it is instead."""
    return (
        file.name.lower().endswith((_SUFFIX, _INDEX_SUFFIX, ".hct"))
        or file.head.startswith((LFS_POINTER, _STANDALONE_HCT))
        or starts_like_weights(file.head)
        or _WEIGHT_MAP.match(file.head) is not None
    )


def _visible_entries(tree: Tree) -> list[FolderEntry]:
    """A folder's entries, without the `._` twins that macOS leaves on foreign disks."""
    return [entry for entry in tree.entries() if not entry.name.startswith("._")]


def _candidates(entries: list[FolderEntry]) -> list[str]:
    """For each model in a folder, the index or the file that stands for it."""
    names = [entry.name for entry in entries if not entry.is_dir]
    for usual in _USUAL_NAMES:
        if usual in names:
            return [usual]
    found = [name for name in names if name.endswith(_INDEX_SUFFIX)]
    found = found or [name for name in names if name.lower().endswith(_SUFFIX)]
    return found[:1] if found and set(found) <= set(_shards_beside(found[0])) else found


def _is_model_folder(entries: list[FolderEntry]) -> bool:
    """Whether the folder as a whole is one model, rather than a folder with weights in it."""
    candidates = _candidates(entries)
    if len(candidates) != 1:
        return False
    (name,) = candidates
    names = {entry.name for entry in entries if not entry.name.startswith(".")}
    # As transformers, PEFT and diffusers save a model, whatever else is put beside it.
    has_settings = not names.isdisjoint({"config.json", "adapter_config.json"})
    if name.endswith(_INDEX_SUFFIX) or (has_settings and _SAVED_MODEL.match(name)):
        return True
    return all(other.endswith(_COMPANION_SUFFIXES) for other in names - {*_shards_beside(name)})


def _chosen_in_folder(tree: Tree, forced: bool) -> str | None:
    """The index or the file that stands for the folder."""
    entries = _visible_entries(tree)
    if not forced and any(entry.name in METADATA_FILES for entry in entries):
        return None
    found = _candidates(entries)
    if len(found) == 1:
        return found[0]
    may_be_another_kind = any(entry.is_dir or ".jsonl" in entry.name for entry in entries)
    if not found or (may_be_another_kind and not forced):
        return None
    listed = ", ".join(found[:5]) + (", …" if len(found) > 5 else "")
    raise UnsupportedError(tree.location, f"holds several weight files; open one of them: {listed}")


def _shards_beside(name: str) -> list[str]:
    """Without an index, `model-00001-of-00003.safetensors` still tells what belongs to it."""
    match = _SHARD.fullmatch(name)
    if match is None:
        return [name]
    stem, count = match.groups()
    numbers = (str(number).zfill(len(count)) for number in range(1, int(count) + 1))
    shards = [f"{stem}-{number}-of-{count}{_SUFFIX}" for number in numbers]
    return shards if name in shards else [name]


def _read_index(place: Place, name: str) -> dict[str, str] | None:
    """The file that holds each tensor, or None if `name` is no index."""
    named_so = name.endswith(_INDEX_SUFFIX)
    if not named_so and not _WEIGHT_MAP.match(place.head):
        return None
    try:
        match place.tree.read_json(name):
            case {"weight_map": dict(files)} if files and all(
                isinstance(file, str) and file.isprintable() for file in files.values()
            ):
                return files
        raise DamagedError(place.tree.label(name), "has no weight_map of tensors and their files")
    except DamagedError:
        if named_so:
            raise
        return None  # such as JSONL records that have a field of that name
