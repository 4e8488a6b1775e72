"""What deleting a run takes away."""

import shutil
from pathlib import Path

from runglass.backend.errors import OutputError, cause_of
from runglass.backend.files import ZipTree
from runglass.backend.runs.layout import PARTS
from runglass.backend.runs.run import Run


def removable_path(run: Run) -> Path | None:
    """The run's folder, or its bundle if that holds nothing else."""
    if not isinstance(run.tree, ZipTree):
        return None if run.bare else run.path
    archive = run.tree.archive
    within = run.path.relative_to(archive.path).parts
    alone = not within or (len(within) == 1 and len(archive.folders[""]) == 1)
    return archive.path if alone and not run.bare else None


def foreign_entries(run: Run) -> list[str]:
    """What else is in the run's folder, and would go with it."""
    names = (entry.name for entry in run.tree.entries())
    return [name for name in names if name not in PARTS and not name.startswith("runglass-")]


def delete_for_good(path: Path) -> None:
    """Of a link, only the link goes."""
    try:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()
    except OSError as error:
        raise OutputError(path, f"cannot be deleted ({cause_of(error)})") from error
