"""The sample files, and a way to tell that nothing touched them."""

import hashlib
import zipfile
from pathlib import Path

DATA = Path(__file__).parents[1] / "data"


def unpack(name, folder):
    """Unzip a sample into a new folder of its own name, and return that."""
    target = Path(folder) / name.removesuffix(".zip")
    with zipfile.ZipFile(DATA / name) as archive:
        archive.extractall(target)
    return target


def fingerprint(path):
    """The name, content and modification time of every file at or below `path`."""
    files = [path] if path.is_file() else sorted(p for p in path.rglob("*") if p.is_file())
    return {str(p): (hashlib.sha256(p.read_bytes()).digest(), p.stat().st_mtime_ns) for p in files}
