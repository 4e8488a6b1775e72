"""Reading a whole source, whatever the options, so that plans can then be made at once."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from runglass.backend.core.errors import RequestError, UnsupportedError
from runglass.backend.core.progress import Progress
from runglass.backend.data.node import join
from runglass.backend.files import Location, LocationLike, Tree, local_paths
from runglass.backend.files.naming import some
from runglass.backend.formats.zarr.names import METADATA_FILES
from runglass.backend.merge.absent import Absences, find_absences
from runglass.backend.merge.checks import MergeFindings, check_dataset
from runglass.backend.merge.executor import Executor, MergeTask
from runglass.backend.merge.group_survey import GroupSurvey, survey_groups
from runglass.backend.merge.listing import (
    SourceListing,
    folders_above,
    list_travelling,
    source_tree,
)
from runglass.backend.stores.layout import CODE_FOLDER, SIDES, StoreLayout, find_layout
from runglass.backend.stores.merge_record import RECORD_FILE, WORK_FOLDER

_GROUPS_A_TASK = 16
_UNFINISHED = "is itself a merge that has not finished"


@dataclass
class Survey:
    source: Location
    layout: StoreLayout
    #: Dataset, then side, then the groups in name order. Only the datasets that were asked for.
    groups: dict[str, dict[str, list[GroupSurvey]]] = field(default_factory=dict)
    #: The root's files and `code/`.
    travelling: dict[str, SourceListing] = field(default_factory=dict)
    #: Where the links among the sides, datasets and groups lead.
    linked: list[Path] = field(default_factory=list)
    absences: Absences = field(default_factory=Absences)
    findings: MergeFindings = field(default_factory=MergeFindings)


def survey_store(
    source: LocationLike, datasets: tuple[str, ...], executor: Executor, progress: Progress
) -> Survey:
    source = Location.of(source)
    with source_tree(source) as tree:
        survey = Survey(source, find_layout(tree, progress))
        if not survey.layout.datasets or (tree.is_file("zarr.json") and _holds_arrays(tree)):
            fault = next(tree.broken_links(), None)
            raise fault or UnsupportedError(source, "holds no Zarr groups to merge")
        chosen = _chosen(survey, datasets)
        _survey_surroundings(tree, survey, chosen if datasets else None)
        if source.is_remote:
            _survey_hidden(tree, survey.findings)
    _survey_datasets(survey, chosen, executor, progress)
    for dataset, sides in survey.groups.items():
        progress.check()
        check_dataset(source, dataset, sides, survey.findings)
    _note_losses(survey)
    return survey


def _holds_arrays(tree: Tree) -> bool:
    """Whether it is one group, in place of a folder of them."""
    folders = (name for name, is_dir in tree.entries() if is_dir)
    documents = (tree.read_json(f"{name}/zarr.json") for name in folders)
    kinds = {document.get("node_type") for document in documents if isinstance(document, dict)}
    return kinds == {"array"}


def _chosen(survey: Survey, datasets: tuple[str, ...]) -> list[str]:
    """Users know the dataset of the groups that lie directly in a side as `.`."""
    known = {dataset or ".": dataset for dataset in survey.layout.datasets}
    if unknown := [name for name in datasets if name not in known]:
        raise RequestError(survey.source, f"has no dataset {some(unknown)}; it has {some(known)}")
    if datasets and (others := [name for name in known if name not in datasets]):
        survey.findings.notice("", f"datasets that were not asked for are left out: {some(others)}")
    return [dataset for name, dataset in known.items() if name in datasets or not datasets]


def _group_paths(layout: StoreLayout, datasets: Iterable[str]) -> list[str]:
    return [
        join(side, dataset, name)
        for dataset in datasets
        for side, names in layout.groups.items()
        for name in names.get(dataset, ())
    ]


def _survey_surroundings(tree: Tree, survey: Survey, only: list[str] | None) -> None:
    """Sort whatever is no group into what travels and what stays behind.

    `only` has the datasets that were asked for, unless all were.
    """
    groups = _group_paths(survey.layout, survey.layout.datasets)
    folders = folders_above(groups)
    known = {*groups, *folders, RECORD_FILE}
    behind = []
    for folder in folders:
        for name, is_dir in tree.child(folder).entries():
            if (path := join(folder, name)) in known:
                continue
            if path == WORK_FOLDER:
                survey.findings.conflict(tree.location, _UNFINISHED)
            elif fault := tree.link_fault(path):
                if _may_hide_groups(path, survey.layout, only):
                    survey.findings.conflict(fault.where, fault.cause)
                else:
                    survey.findings.notice(fault.where, f"{fault.cause}, and is not carried over")
            elif not folder and _travels(tree, name, is_dir):
                survey.travelling[name] = listing = list_travelling(tree, name)
                behind += [join(name, unreadable) for unreadable in listing.unreadable]
            else:
                behind.append(f"{path}/" if is_dir else path)
                if is_dir and only is None and not name.startswith("."):
                    _refuse_broken_groups(tree.child(path), survey.findings)
    for path in behind:
        survey.findings.notice(tree.location / path, "is not carried over")
    places = (tree.location / path for path in (*known, *survey.travelling))
    survey.linked = [p.resolve() for p in local_paths(places) if tree.is_local and p.is_symlink()]


def _survey_hidden(tree: Tree, findings: MergeFindings) -> None:
    from runglass.backend.merge.served import has_hidden_work_folder, hides_names

    if hides_names(tree):
        cause = "index pages may hide names that begin with a dot, and those are not carried over"
        findings.notice(tree.location, cause)
        if has_hidden_work_folder(tree):
            findings.conflict(tree.location, _UNFINISHED)


def _refuse_broken_groups(folder: Tree, findings: MergeFindings) -> None:
    """A dataset whose groups are all broken links looks like a folder without groups."""
    for fault in folder.broken_links():
        if fault.where.endswith(".zarr"):
            findings.conflict(fault.where, fault.cause)


def _may_hide_groups(link: str, layout: StoreLayout, only: list[str] | None) -> bool:
    """Whether a broken link stands where a side, or a dataset or a group to merge, could."""
    folder, _, name = link.rpartition("/")
    if link in SIDES:
        return True
    if name.startswith(".") or link == CODE_FOLDER or (not folder and layout.sides[0]):
        return False
    if only is None:
        return True
    folders = {join(side, dataset) for side in layout.sides for dataset in only}
    return folder in folders or link in folders_above(f"{path}/" for path in folders)


def _travels(tree: Tree, name: str, is_dir: bool) -> bool:
    # The root's own Zarr metadata may list the source groups, and would be untrue of the result.
    return name == CODE_FOLDER if is_dir else tree.is_file(name) and name not in METADATA_FILES


def _survey_datasets(
    survey: Survey, datasets: list[str], executor: Executor, progress: Progress
) -> None:
    paths = _group_paths(survey.layout, datasets)
    found: dict[str, GroupSurvey] = {}

    def keep(task: MergeTask, groups: list[GroupSurvey]) -> tuple[()]:
        found.update((group.path, group) for group in groups)
        progress.advance(len(groups))
        return ()

    progress.begin("Reading groups", len(paths), "groups")
    starts = range(0, len(paths), _GROUPS_A_TASK)
    tasks = (partial(survey_groups, survey.source, paths[i : i + _GROUPS_A_TASK]) for i in starts)
    executor.run(tasks, keep, progress)
    for dataset in datasets:
        survey.groups[dataset] = {
            side: [found[join(side, dataset, name)] for name in names.get(dataset, ())]
            for side, names in survey.layout.groups.items()
        }


def _note_losses(survey: Survey) -> None:
    groups = [g for sides in survey.groups.values() for side in sides.values() for g in side]
    survey.absences = find_absences(survey.source, groups)
    survey.findings.notices += survey.absences.notices
    if dropped := sorted({name for group in groups for name in group.dropped}):
        cause = f"attributes that describe only a source group are dropped: {', '.join(dropped)}"
        survey.findings.notice("", cause)
    holders: dict[str, list[str]] = {}
    for group in groups:
        for stray in group.strays:
            holders.setdefault(stray, []).append(group.path)
    for stray, paths in holders.items():
        cause = f"{stray} is no part of any array, and is not carried over from {some(paths)}"
        survey.findings.notice("", cause)
