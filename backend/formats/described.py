"""A table whose file also holds what is no record, such as parameters or a title."""

from typing import Any

from runglass.backend.core.errors import DamagedError
from runglass.backend.core.progress import Progress
from runglass.backend.data.table import TableData
from runglass.backend.data.table_source import TableSource
from runglass.backend.files import Tree


class FileTable(TableData):
    """A table that is the file `name` of `tree`, which may change while it is open."""

    def __init__(self, tree: Tree, name: str) -> None:
        self._tree, self._name = tree, name
        self.may_grow = tree.may_grow

    def stamp(self) -> str:
        return self._tree.stamp(self._name)

    def _required_stamp(self) -> str:
        if stamp := self._tree.stamp(self._name):
            return stamp
        raise DamagedError(self._tree.label(self._name), "is not there any more")


class DescribedSource(TableSource):
    """A source whose `info` has its table's attributes too."""

    def info(self, progress: Progress) -> dict[str, Any]:
        return {**super().info(progress), **self.table.attributes}
