"""Finding training runs below a folder, by the names of files alone."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from posixpath import dirname, join
from typing import NamedTuple

from runglass.backend.core import limits
from runglass.backend.core.problems import Problems
from runglass.backend.core.progress import Progress
from runglass.backend.data.columns import natural_key
from runglass.backend.files import FolderEntry, Tree
from runglass.backend.formats.zarr.names import METADATA_FILES

TRAINER_STATE = "trainer_state.json"
PARAMETER_FILES = (
    *("config.json", "config.yaml", "config.yml", "args.json", "args.yaml", "params.json"),
    *("hparams.yaml", ".hydra/config.yaml"),
)
#: How the checkpoints of `torch.save` are named. They are listed, but never opened.
PICKLES = (".ckpt", ".pt", ".pth")

_TABLE = re.compile(r".*\.(jsonl|ndjson|csv|tsv|parquet)(\.gz|\.zst)?", re.IGNORECASE)
_LOG_WORD = re.compile(r"metric|scalar|history|progress|(?<![a-z])logs?(?![a-z])", re.IGNORECASE)
_CHECKPOINT = re.compile(r"checkpoint-\d+")
#: Keras logs each of these apart, with the same names for its metrics.
_SPLITS = ("train", "validation", "val", "eval", "test")
#: Where a run keeps its logs, or a second copy of them.
_LOG_FOLDERS = ("runs", "log", "logs", "tb", "tb_logs", "tensorboard", "summaries", "vis_data")
_SKIPPED = ("__pycache__", "node_modules", "site-packages")
_MOST_LOGS_OF_A_RUN = 8


class LogPlace(NamedTuple):
    """One log: a file, or a folder's event files. Paths start at the top of the sweep."""

    path: str
    files: tuple[str, ...]
    #: What goes before the names of its metrics, such as `validation/`.
    prefix: str = ""
    #: Whether the user named this file, so that it counts as a log whatever its name.
    is_given: bool = False

    @property
    def is_events(self) -> bool:
        return self.files != (self.path,)


@dataclass
class RunPlace:
    """A folder that holds logs, with what lies beside them. Paths start at the top of the sweep."""

    path: str
    logs: list[LogPlace] = field(default_factory=list)
    parameter_files: list[str] = field(default_factory=list)
    checkpoints: list[str] = field(default_factory=list)
    #: Whether Hugging Face's `Trainer` wrote it, so that all its logs are of one run.
    is_trainer_output: bool = False


def is_named_like_a_log(name: str) -> bool:
    """Whether a file's name says that it is a training log, rather than any table."""
    if "tfevents" in name or name == TRAINER_STATE:
        return True
    may_be_records = _TABLE.fullmatch(name) or name.endswith((".json", ".txt", ".log"))
    return bool(may_be_records and _LOG_WORD.search(name))


def find_runs(tree: Tree, problems: Problems, progress: Progress) -> Iterator[RunPlace]:
    """The folders with logs, at any depth and in order of name. Each folder is entered once."""
    waiting, seen = [""], set()
    while waiting:
        progress.check()
        path = waiting.pop()
        with problems.recording():
            identity = tree.child(path).identity()
            if identity in seen or path.count("/") >= limits.FOLDER_DEPTH:
                continue
            seen.add(identity)
            place, below = _look_at(tree, path)
            waiting += reversed(below)
            yield from _runs_at(place)


def is_table_file(name: str) -> bool:
    return _TABLE.fullmatch(name) is not None


def _runs_at(place: RunPlace) -> list[RunPlace]:
    """Many tables side by side are a run each, and can be read one by one."""
    own = [log for log in place.logs if not log.is_events and dirname(log.path) == place.path]
    if len(own) > _MOST_LOGS_OF_A_RUN and own == place.logs and not place.is_trainer_output:
        return [RunPlace(log.path, [log], place.parameter_files) for log in own]
    return [place] if place.logs else []


def _look_at(tree: Tree, path: str) -> tuple[RunPlace, list[str]]:
    """A folder as a run, and those of its folders that are no part of that run."""
    entries = _entries(tree, path)
    names = {entry.name for entry in entries}
    if names.intersection(METADATA_FILES):
        return RunPlace(path), []
    folders = [name for name, is_dir in entries if is_dir and _is_worth_entering(name)]
    saved = [join(path, name) for name in folders if _CHECKPOINT.fullmatch(name)]
    place = RunPlace(
        path,
        _logs_among(entries, path),
        [join(path, name) for name in PARAMETER_FILES if name.split("/")[0] in names],
        saved + _weight_files(entries, path),
        is_trainer_output=TRAINER_STATE in names or bool(saved),
    )
    if saved and TRAINER_STATE not in names:  # it is still running, or it was killed
        state = join(saved[-1], TRAINER_STATE)
        if tree.is_file(state):
            place.logs.insert(0, LogPlace(state, (state,)))
    is_run = bool(place.logs or place.parameter_files or saved)
    others = []
    for name in folders:
        inner = join(path, name)
        if name == "checkpoints":
            place.checkpoints += _weight_files(_entries(tree, inner), inner)
        if name in _SPLITS or (is_run and name in _LOG_FOLDERS):
            others += _take_logs(tree, inner, f"{name}/" if name in _SPLITS else "", place)
        elif inner not in saved:
            others.append(inner)
    return place, others


def _take_logs(tree: Tree, path: str, prefix: str, place: RunPlace) -> list[str]:
    """Give a run the logs in one of its folders. Returns the folders that remain to be searched."""
    entries = _entries(tree, path)
    place.logs += [log._replace(prefix=prefix) for log in _logs_among(entries, path)]
    below = [join(path, name) for name, is_dir in entries if is_dir and _is_worth_entering(name)]
    if not place.is_trainer_output:
        return below
    for inner in below:  # `Trainer` makes one each time that it starts
        place.logs += _logs_among(_entries(tree, inner), inner)
    return []


def _entries(tree: Tree, path: str) -> list[FolderEntry]:
    return sorted(tree.child(path).entries(), key=lambda entry: natural_key(entry.name))


def _is_worth_entering(name: str) -> bool:
    return not name.startswith(".") and name not in _SKIPPED


def _logs_among(entries: list[FolderEntry], path: str) -> list[LogPlace]:
    """Event files come last, since the other logs have the same numbers with more digits."""
    names = [name for name, is_dir in entries if not is_dir and not name.startswith(".")]
    events = sorted(join(path, name) for name in names if "tfevents" in name)
    files = [
        join(path, name)
        for name in names
        if "tfevents" not in name and (is_named_like_a_log(name) or is_table_file(name))
    ]
    logs = [LogPlace(file, (file,)) for file in files]
    return [*logs, LogPlace(path, tuple(events))] if events else logs


def _weight_files(entries: list[FolderEntry], path: str) -> list[str]:
    return [join(path, name) for name, _ in entries if name.endswith((".safetensors", *PICKLES))]
