"""Asking how to split a JSONL file."""

from pathlib import Path

from PySide6.QtWidgets import (
    QDialogButtonBox,
    QDoubleSpinBox,
    QFormLayout,
    QLineEdit,
    QWidget,
)

from runglass.backend.core.progress import Progress
from runglass.backend.core.units import format_bytes, format_count
from runglass.backend.data.source import require_harmless
from runglass.backend.formats.jsonl.chunks import DEFAULT_CHUNK_BYTES, Chunks
from runglass.backend.formats.jsonl.file import JsonlFile
from runglass.models.jobs import JobOutcome
from runglass.models.table.feed import TableFeed
from runglass.views.common.controls import button, check, choice, label
from runglass.views.common.dialogs import Dialog, ask_folder
from runglass.views.common.host import Host
from runglass.views.common.layouts import row

_RECORDS = "records"
_BYTES_IN = {"MB": 10**6, "GB": 10**9, "MiB": 2**20, "GiB": 2**30}


class SplitDialog(Dialog):
    """Asks for the chunks' size and folder, and starts the split. The feed is a JSONL file's."""

    def __init__(self, parent: QWidget, host: Host, feed: TableFeed) -> None:
        super().__init__(parent, f"Split {feed.source.title}")
        assert isinstance(feed.source, JsonlFile)
        self._owner, self._host, self._file = parent, host, feed.source
        self.setMinimumWidth(520)
        self.amount = _number("Size of a chunk", 1, DEFAULT_CHUNK_BYTES // _BYTES_IN["GiB"])
        self.unit = choice("Unit", [_RECORDS, *_BYTES_IN], lambda _: self._preview(), "GiB")
        self.most = _number("Most records", 0, 0)
        self.most.setSpecialValueText("all")
        self.folder = QLineEdit(str(_suggested_folder(feed)))
        self.folder.setAccessibleName("Folder")
        self.overwrite = check("Replace an earlier split in this folder", lambda _: None)
        self.summary = label(role="muted", wrap=True)
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        self.start = buttons.addButton("Split", QDialogButtonBox.ButtonRole.AcceptRole)
        self.start.setAccessibleName("Split")
        self.start.setDefault(True)

        form = QFormLayout(self)
        form.addRow("Each chunk", row(self.amount, self.unit, grow=self.amount))
        form.addRow("Records to cover", self.most)
        form.addRow("Folder", row(self.folder, button("Choose…", self._browse), grow=self.folder))
        form.addRow("", self.overwrite)
        form.addRow("", self.summary)
        form.addRow(buttons)

        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        for signal in (self.amount.valueChanged, self.most.valueChanged, self.folder.textChanged):
            signal.connect(self._preview)
        feed.records_changed.connect(self._preview)
        self._preview()

    def accept(self) -> None:
        file, folder = self._file, Path(self.folder.text()).expanduser()
        (samples, size, most), overwrite = self._sizes(), self.overwrite.isChecked()
        sources = self._host.sources()

        def work(progress: Progress) -> JobOutcome:
            require_harmless(folder, sources)
            chunks = file.chunks(
                samples_per_chunk=samples, chunk_bytes=size, max_samples=most, progress=progress
            )
            chunks.split(folder, progress, overwrite=overwrite)
            return JobOutcome(f"{chunks}, in {folder}")

        self._host.jobs.start(self._owner, f"Split {file.title}", work)
        super().accept()

    def _sizes(self) -> tuple[int | None, int, int | None]:
        """Samples a chunk, bytes a chunk, and the most samples."""
        amount, unit, most = int(self.amount.value()), self.unit.currentText(), self.most.value()
        if unit == _RECORDS:
            return amount, DEFAULT_CHUNK_BYTES, int(most) or None
        return None, amount * _BYTES_IN[unit], int(most) or None

    def _preview(self) -> None:
        records = self._file.table.records
        chunks = Chunks(self._file.location, records, *self._sizes())
        text = str(chunks)
        if len(chunks) > 1:
            size = format_bytes(len(chunks[0]) * records.record_bytes / records.count)
            text += f" of up to {format_count(len(chunks[0]), 'record')}, about {size} each"
        self.summary.setText(text if records.complete else f"{text}, so far")
        self.start.setEnabled(bool(self.folder.text().strip() and records.count))

    def _browse(self) -> None:
        if folder := ask_folder(self, "A new or empty folder for the chunks"):
            self.folder.setText(str(folder))


def _number(name: str, lowest: int, value: int) -> QDoubleSpinBox:
    """The spin box for whole numbers ends at two billion."""
    box = QDoubleSpinBox(decimals=0, minimum=lowest, maximum=1e12)
    box.setGroupSeparatorShown(True)
    box.setValue(value)
    box.setAccessibleName(name)
    return box


def _suggested_folder(feed: TableFeed) -> Path:
    """Beside the file or the zip that holds it, or in the home folder if that is at a server."""
    tree, name = feed.source.tree, f"{feed.source.title.partition('.')[0]}_chunks"
    if tree.location.is_remote:
        return Path.home() / name
    while not tree.is_local and (parent := tree.parent()):
        tree = parent
    beside = tree.location if tree.is_local else tree.location.parent
    return beside.local_path / name
