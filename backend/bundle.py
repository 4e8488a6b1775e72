"""Bundles: a folder's content as one zip, with a manifest of SHA-256 sums."""

import hashlib
import json
import re
import zipfile
from pathlib import Path

from runglass.backend.atomic import PARTIAL_SUFFIX, atomic_file
from runglass.backend.errors import DamagedError, UnsupportedError
from runglass.backend.files import Tree
from runglass.backend.files.tree import leads_outside
from runglass.backend.problems import Problems
from runglass.backend.progress import Progress

MANIFEST = "runglass-manifest.json"
FORMAT = "runglass-bundle"
VERSION = 1

# A backslash, or bytes that are not UTF-8.
_UNFIT_FOR_ZIP = re.compile(r"[\\\ud800-\udfff]")


def write_bundle(tree: Tree, output: Path, progress: Progress, *, overwrite: bool = False) -> None:
    """Zip all of `tree`. If it is a bundle already, its own sums must hold."""
    expected = _read_manifest(tree) or {}
    files = _content(tree)
    for name in files:
        if _UNFIT_FOR_ZIP.search(name) or leads_outside(name):
            raise UnsupportedError(tree.label(name), "has a name that a zip cannot hold")
    progress.begin("Bundling", sum(files.values()), "B")
    origin = tree.path if tree.on_disk else _zip_of(tree)
    with (
        atomic_file(output, overwrite=overwrite, sources=[origin]) as file,
        zipfile.ZipFile(file, "w") as bundle,
    ):
        sums = {name: _add(bundle, tree, name, size, progress) for name, size in files.items()}
        # New sums over damaged files would vouch for the damage.
        for name, digest in expected.items():
            if sums.get(name) != digest:
                raise DamagedError(tree.label(name), _mismatch(name in sums))
        manifest = {"format": FORMAT, "version": VERSION, "sha256": sums}
        bundle.writestr(MANIFEST, json.dumps(manifest, indent=1), zipfile.ZIP_DEFLATED)


def verify_manifest(tree: Tree, problems: Problems, progress: Progress) -> None:
    """Hold the files against the manifest, if there is one."""
    with problems.recording():
        sums = _read_manifest(tree)
        if sums is None:
            return
        files = _content(tree)
        progress.begin("Checking sums", sum(files.values()), "B")
        for name in sorted(files.keys() - sums.keys()):
            problems.add(tree.label(name), "is not in the bundle's manifest")
        for name, digest in sums.items():
            with problems.recording():
                if name not in files or _digest(tree, name, progress) != digest:
                    problems.add(tree.label(name), _mismatch(name in files))


def _content(tree: Tree) -> dict[str, int]:
    return {n: size for n, size in tree.walk() if n != MANIFEST and not n.endswith(PARTIAL_SUFFIX)}


def _zip_of(tree: Tree) -> Path:
    while parent := tree.parent():
        tree = parent
    return tree.path


def _mismatch(present: bool) -> str:
    if present:
        return "does not match its SHA-256 sum in the bundle's manifest"
    return "is in the bundle's manifest, but missing"


def _add(bundle: zipfile.ZipFile, tree: Tree, name: str, size: int, progress: Progress) -> str:
    member = zipfile.ZipInfo(name)
    member.file_size = size  # lets zipfile choose the 64-bit form where it is needed
    member.external_attr = 0o644 << 16
    # Chunks are compressed already.
    is_text = name.endswith((".json", ".jsonl"))
    member.compress_type = zipfile.ZIP_DEFLATED if is_text else zipfile.ZIP_STORED
    digest = hashlib.sha256()
    with bundle.open(member, "w") as stream:
        for block in tree.blocks(name):
            stream.write(block)
            digest.update(block)
            progress.advance(len(block))
    return digest.hexdigest()


def _digest(tree: Tree, name: str, progress: Progress) -> str:
    digest = hashlib.sha256()
    for block in tree.blocks(name):
        digest.update(block)
        progress.advance(len(block))
    return digest.hexdigest()


def _read_manifest(tree: Tree) -> dict[str, str] | None:
    if not tree.is_file(MANIFEST):
        return None
    match tree.read_json(MANIFEST):
        case {"version": int(version)} if version > VERSION:
            raise UnsupportedError(tree.label(MANIFEST), "was written by a newer Runglass")
        case {"version": int(), "sha256": dict(sums)}:
            return sums
    raise DamagedError(tree.label(MANIFEST), "is not a bundle manifest")
