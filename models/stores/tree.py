"""The store's tree. A folder is listed when it opens, and a row is read when it shows."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

from PySide6.QtCore import QModelIndex, QObject, Qt, Signal
from PySide6.QtGui import QStandardItem, QStandardItemModel

from runglass.backend.errors import RunglassError
from runglass.backend.stores.items import Item, Kind
from runglass.backend.stores.source import StoreSource
from runglass.models.items import ALERT_ROLE, Index, one_line, tooltip
from runglass.models.reader import Reader

#: What follows the name in a row. None until the row has been read.
SUMMARY_ROLE = Qt.ItemDataRole.UserRole.value + 1
_BATCH_ROWS = 1000


class _Summary(NamedTuple):
    """An item without its metadata, which can be megabytes."""

    path: str
    text: str
    is_branch: bool
    is_unreadable: bool

    @classmethod
    def of(cls, item: Item) -> "_Summary":
        return cls(item.path, item.summary, item.is_branch, item.kind is Kind.UNREADABLE)


class StoreTreeModel(QStandardItemModel):
    """Qt asks about every row of an open folder. Its own model answers without calling Python."""

    #: All of a folder's rows are there.
    listed = Signal()
    #: `describe` is free for more rows.
    described = Signal()

    def __init__(self, parent: QObject, source: StoreSource) -> None:
        super().__init__(parent)
        self._source = source
        #: For each folder that has been opened, its rows so far.
        self._names: dict[str, list[str]] = {}
        self._listing: set[str] = set()
        self._describer = Reader(self)
        self.appendRow(QStandardItem(one_line(source.title)))
        self._show_summary(_Summary.of(source.root))

    def path_of(self, index: Index) -> str | None:
        """None for a row that only stands in for others."""
        above = index.parent()
        if not above.isValid():
            return "" if index.isValid() else None
        folder = self.path_of(above)
        names = self._names.get(folder, []) if folder is not None else []
        if index.row() >= len(names):
            return None
        return f"{folder}/{names[index.row()]}" if folder else names[index.row()]

    def index_of(self, path: str) -> QModelIndex:
        """Not valid until the folder above it has been listed."""
        if not path:
            return self.index(0, 0)
        folder, _, name = path.rpartition("/")
        names = self._names.get(folder, [])
        found = name in names
        return self.index(names.index(name), 0, self.index_of(folder)) if found else QModelIndex()

    def is_listed(self, path: str) -> bool:
        return path in self._names and path not in self._listing

    def list_folder(self, path: str) -> None:
        if path in self._names:
            return
        self._names[path] = []
        self._listing.add(path)
        reader, source = Reader(self), self._source
        reader.stream(
            lambda _: _batches(source.children(path)),
            functools.partial(self._add_rows, path),
            functools.partial(self._end_listing, path, reader),
            functools.partial(self._end_listing, path, reader),
        )

    def describe(self, indexes: list[QModelIndex]) -> None:
        """Read the rows that have not been read, unless others are being read."""
        unread = [index for index in indexes if index.data(SUMMARY_ROLE) is None]
        paths = [path for path in map(self.path_of, unread) if path is not None]
        if paths and not self._describer.busy:
            source = self._source
            self._describer.stream(
                lambda _: (_Summary.of(source.item(path)) for path in paths),
                self._show_summary,
                self.described.emit,
            )

    def _show_summary(self, summary: _Summary) -> None:
        row = self.itemFromIndex(self.index_of(summary.path))
        row.setData(one_line(summary.text), SUMMARY_ROLE)
        row.setData(summary.is_unreadable, ALERT_ROLE)
        row.setToolTip(tooltip(f"{summary.path or self._source.title}\n{summary.text}".strip()))
        if summary.is_branch and summary.path not in self._names and not row.rowCount():
            row.appendRow(_stand_in("Loading…"))

    def _add_rows(self, path: str, names: list[str]) -> None:
        folder = self.itemFromIndex(self.index_of(path))
        is_first = not self._names[path]
        stand_ins = folder.rowCount() if is_first else 0
        folder.appendRows([QStandardItem(one_line(name)) for name in names])
        folder.removeRows(0, stand_ins)
        self._names[path] += names

    def _end_listing(self, path: str, reader: Reader, error: RunglassError | None = None) -> None:
        reader.deleteLater()
        self._listing.discard(path)
        folder = self.itemFromIndex(self.index_of(path))
        if not self._names[path] and folder.rowCount():
            folder.child(0).setText(one_line(error.cause) if error else "No groups or arrays")
        self.listed.emit()


def _batches(names: list[str]) -> Iterator[list[str]]:
    return (names[start : start + _BATCH_ROWS] for start in range(0, len(names), _BATCH_ROWS))


def _stand_in(text: str) -> QStandardItem:
    row = QStandardItem(text)
    row.setFlags(Qt.ItemFlag.NoItemFlags)
    return row
