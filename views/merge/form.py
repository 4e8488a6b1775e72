"""The fields of a merge."""

import os
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QDoubleSpinBox, QFormLayout, QLineEdit, QWidget

from runglass.backend.core.budget import budget
from runglass.backend.files import Location, LocationLike
from runglass.backend.merge.request import (
    CHUNKS_PER_SHARD,
    GROUP_BYTES,
    MergeRequest,
    parse_datasets,
)
from runglass.models.items import tooltip
from runglass.views.common.controls import button, choice, set_quietly, spin
from runglass.views.common.dialogs import ask_folder
from runglass.views.common.layouts import captioned, row

_UNITS = {"kB": 10**3, "MB": 10**6, "GB": 10**9, "TB": 10**12}
_MOST = 10**6


class MergeForm(QWidget):
    #: The fields are worth planning for.
    changed = Signal()
    #: The store or its datasets are being typed. Half a path could lead to a whole disk.
    editing = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._source = _line("Store", "A folder of groups or a zip of one, as a path or a URL")
        self._destination = _line("Destination", "A new or empty folder, or a merge to resume")
        self._datasets = _line("Datasets", "all, or a list such as ani2x, spice")
        self._scheduler = _line("Dask scheduler", "none, or tcp://host:8786")
        self._size = QDoubleSpinBox(minimum=0.1, maximum=9999, decimals=1)
        self._size.setKeyboardTracking(False)
        self._size.setAccessibleName("Group size")
        self._size.setToolTip(tooltip("The most that a merged group's p2 side takes on disk"))
        self._unit = choice("Unit of the group size", _UNITS, self._announce)
        self._chunks = spin("Chunks in a shard", 1, _MOST, self._announce)
        self._workers = spin("Worker processes", 1, 1024, self._announce)
        self._suggestion = ""
        self._show_options(GROUP_BYTES, CHUNKS_PER_SHARD, budget.workers)
        self._lay_out()
        for field in (self._source, self._datasets):
            field.textEdited.connect(self.editing)
            field.editingFinished.connect(self._source_chosen)
        for field in (self._destination, self._scheduler):
            field.textEdited.connect(self._announce)
        self._size.valueChanged.connect(self._announce)
        self.setFocusProxy(self._source)

    def set_source(self, source: LocationLike) -> None:
        self._source.setText(str(source))
        self._source_chosen()

    def fill(self, request: MergeRequest) -> None:
        self._destination.setText(str(request.destination))
        self._datasets.setText(", ".join(request.datasets))
        self._scheduler.setText(request.scheduler)
        self._show_options(request.group_bytes, request.chunks_per_shard, request.workers)
        self.set_source(request.source)

    def request(self, *, overwrite: bool) -> MergeRequest | None:
        """None until there is a store and a destination on this machine."""
        if not (self._source.text().strip() and self._destination.text().strip()):
            return None
        if (destination := _typed(self._destination)).is_remote:
            return None
        return MergeRequest(
            _typed(self._source),
            destination.local_path,
            group_bytes=round(self._size.value() * _UNITS[self._unit.currentText()]),
            chunks_per_shard=self._chunks.value(),
            datasets=parse_datasets(self._datasets.text()),
            overwrite=overwrite,
            workers=self._workers.value(),
            scheduler=self._scheduler.text().strip(),
        )

    def _show_options(self, group_bytes: float, chunks: int, workers: int) -> None:
        unit = next((u for u in reversed(_UNITS) if 10 * group_bytes % _UNITS[u] == 0), "kB")
        self._unit.setCurrentText(unit)
        self._size.setValue(group_bytes / _UNITS[unit])
        set_quietly(self._chunks, chunks)
        set_quietly(self._workers, workers)

    def _lay_out(self) -> None:
        find_source = button("Choose…", self._choose_source, "Choose the store")
        find_destination = button("Choose…", self._choose_destination, "Choose the destination")
        find_source.setAccessibleName("Choose the store")
        find_destination.setAccessibleName("Choose the destination")
        chunks = captioned("Chunks in a shard", self._chunks)
        scheduler = captioned("or a Dask scheduler", self._scheduler)
        for second in (chunks, scheduler):
            second.setContentsMargins(12, 0, 0, 0)
        rows = {
            "Store": row(self._source, find_source, grow=self._source),
            "Merge into": row(self._destination, find_destination, grow=self._destination),
            "Datasets": self._datasets,
            "Groups of up to": row(self._size, self._unit, chunks, spare := QWidget(), grow=spare),
            "Workers": row(self._workers, scheduler, grow=scheduler),
        }
        form = QFormLayout(self, horizontalSpacing=16, verticalSpacing=8)
        form.setContentsMargins(0, 0, 0, 0)
        form.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        for title, widget in rows.items():
            form.addRow(title, widget)

    def _choose_source(self) -> None:
        if folder := ask_folder(self, "The store to merge"):
            self.set_source(folder)

    def _choose_destination(self) -> None:
        if folder := ask_folder(self, "A new or empty folder to merge into"):
            self._destination.setText(str(folder))
            self._announce()

    def _source_chosen(self) -> None:
        if (source := _typed(self._source)).is_remote:
            self._source.setText(str(source))  # without its password and its query
        if self._source.text().strip() and self._destination.text() in ("", self._suggestion):
            beside = Path.home() / (source.name or "store") if source.is_remote else source
            self._suggestion = f"{str(beside).removesuffix('.zip')}_merged"
            self._destination.setText(self._suggestion)
        self._announce()

    def _announce(self, *value: object) -> None:
        self._workers.setEnabled(not self._scheduler.text().strip())
        self.changed.emit()


def _line(name: str, hint: str) -> QLineEdit:
    field = QLineEdit(placeholderText=hint)
    field.setAccessibleName(name)
    return field


def _typed(field: QLineEdit) -> Location:
    return Location.of(os.path.expanduser(field.text().strip()))  # noqa: PTH111 (never raises)
