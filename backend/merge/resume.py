"""What an earlier merge left in the destination, and which of it can stay."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from runglass.backend.core.errors import OutputError
from runglass.backend.data.node import join
from runglass.backend.files import Folder, Location
from runglass.backend.files.naming import some
from runglass.backend.formats.zarr.names import has_metadata
from runglass.backend.merge.checks import MergeFindings
from runglass.backend.merge.listing import folders_above
from runglass.backend.merge.outputs import Output
from runglass.backend.merge.request import MergeRequest
from runglass.backend.merge.survey import Survey
from runglass.backend.stores.merge_record import (
    WORK_FOLDER,
    FinishedOutput,
    MergeRecord,
    extent_of,
    read_record,
)

# Systems put these into folders that their users think of as empty.
_LITTER = (WORK_FOLDER, ".DS_Store", "Thumbs.db", "desktop.ini", "lost+found")


@dataclass
class DestinationState:
    #: Without the outputs that are not there any more.
    record: MergeRecord
    kept: set[str] = field(default_factory=set)
    #: Groups that the plan no longer has. Their rows go into others, and would be there twice.
    surplus: list[str] = field(default_factory=list)
    #: Whether the plan replaces something that only `overwrite` allows.
    risky: bool = False

    @classmethod
    def fresh(cls, source: Location) -> Self:
        return cls(MergeRecord(str(source) if source.is_remote else os.path.realpath(source.path)))


def take_stock(
    survey: Survey, outputs: list[Output], request: MergeRequest, findings: MergeFindings
) -> DestinationState:
    standing, destination = DestinationState.fresh(survey.source), request.destination
    record = _own_record(destination, standing.record.source)
    if record is None or survey.findings.conflicts:
        return standing
    finished = {p: e for p, e in record.finished.items() if os.path.lexists(destination / p)}
    standing.record.finished = finished
    planned = {output.path: output for output in outputs}
    folders = {
        join(side, dataset): {group.name for group in groups}
        for dataset, sides in survey.groups.items()
        for side, groups in sides.items()
    }
    for path in _foreign(destination, planned, finished, list(folders)):
        findings.conflict(destination / path, "is in the way, and was not written by this merge")
    for path, entry in finished.items():
        sources = folders.get(path.rpartition("/")[0])
        if path in planned or (entry.members and sources is not None):
            _judge(entry, planned.get(path), sources or set(), request, standing, findings)
        elif not request.datasets:
            findings.notice(destination / path, "is not in the source any more, and stays as it is")
    partly_merged = list(_partly_merged(survey, finished))
    # What has left the source can never be finished, and stays marked.
    stranded = [name for name in record.incomplete if name not in survey.layout.datasets]
    standing.record.incomplete = (*partly_merged, *stranded)
    for dataset in partly_merged:
        cause = "was not asked for, and an earlier merge left it incomplete or out of date"
        findings.notice(destination, f"the dataset {dataset or '.'} {cause}; merge it too")
    return standing


def _partly_merged(survey: Survey, finished: dict[str, FinishedOutput]) -> Iterator[str]:
    """The datasets outside this merge. Its end would otherwise make them look whole."""
    members: dict[str, list[str]] = {}
    for path, entry in finished.items():
        members.setdefault(path.rpartition("/")[0], []).extend(entry.members)
    layout = survey.layout
    for dataset in (name for name in layout.datasets if name not in survey.groups):
        merged = [sorted(members.get(join(side, dataset), ())) for side in layout.sides]
        if any(merged) and any(names != sorted(layout.names(dataset)) for names in merged):
            yield dataset


def _own_record(destination: Path, source: str) -> MergeRecord | None:
    if not destination.is_dir():
        return None
    record = read_record(Folder(destination))
    if record is None:
        if names := [e.name for e in Folder(destination).entries() if e.name not in _LITTER]:
            cause = f"holds something else ({some(names, 3)}); choose a new or empty folder"
            raise OutputError(destination, cause)
    elif record.source != source:
        raise OutputError(destination, f"holds a merge of another store, {record.source}")
    return record


def _foreign(
    destination: Path,
    planned: dict[str, Output],
    finished: dict[str, FinishedOutput],
    folders: list[str],
) -> list[str]:
    """What we would have to overwrite, and groups that a loader would take for part of ours."""
    tree = Folder(destination)
    found = {path for path in planned if os.path.lexists(destination / path)}
    for folder in folders:
        names = (join(folder, entry.name) for entry in tree.child(folder).entries())
        found.update(name for name in names if name.endswith(".zarr") or has_metadata(tree, name))
    for folder in filter(None, folders_above(planned)):
        if os.path.lexists(destination / folder) and not tree.is_dir(folder):
            found.add(folder)
    return sorted(found - set(finished))


def _judge(
    entry: FinishedOutput,
    output: Output | None,
    sources: set[str],
    request: MergeRequest,
    standing: DestinationState,
    findings: MergeFindings,
) -> None:
    where = request.destination / entry.path
    extent = extent_of(where)
    current = output is not None and output.recipe == entry.recipe
    if current and extent == entry.extent:
        standing.kept.add(entry.path)
        return
    risky = True
    if extent.newest_ns > entry.extent.newest_ns or extent.files > entry.extent.files:
        reason = "has been changed since it was written"
    elif gone := [name for name in entry.members if name not in sources]:
        reason = f"holds the rows of {some(gone, 3)}, which the source no longer has"
    elif entry.members and entry.options != request.layout_flags():
        reason = f"was merged with other options ({' '.join(entry.options)})"
    else:
        risky, reason = False, "has lost files" if current else "has sources that changed"
    standing.risky |= risky
    if risky and not request.overwrite:
        findings.conflict(where, f"{reason}, and is not overwritten unasked")
    elif output is None:
        standing.surplus.append(entry.path)
        findings.notice(where, f"{reason}, and is removed, since the plan now has fewer groups")
    else:
        findings.notice(where, f"{reason}, and is written again")
