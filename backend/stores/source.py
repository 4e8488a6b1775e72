"""A Zarr store, opened for reading."""

from pathlib import Path
from typing import Any

from runglass.backend.files import Tree
from runglass.backend.progress import Progress
from runglass.backend.source import Source


class StoreSource(Source):
    kind = "store"

    def __init__(self, tree: Tree, path: Path) -> None:
        super().__init__(path.name, path)
        self.tree = tree

    def info(self, progress: Progress) -> dict[str, Any]:
        raise NotImplementedError

    def verify(self, progress: Progress) -> None:
        raise NotImplementedError

    def close(self) -> None:
        self.tree.close()
