"""What deleting a run takes away."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from runglass.backend.core.errors import OutputError, cause_of
from runglass.backend.files import Tree, ZipTree
from runglass.backend.files.bundle import BOOKMARKS, MANIFEST
from runglass.backend.formats.zarr.names import CHUNK_KEY_PART, NODE_FILES
from runglass.backend.runs.layout import EXPLANATION, PARTS, PROMPTS, RUN_ID, TENSORS
from runglass.backend.runs.run import Run

_ARRAY_DOCUMENTS = (".zarray", "zarr.json")


def removable_path(run: Run) -> Path | None:
    """The run's folder, or its bundle if that holds nothing else. Nothing at a server is."""
    if run.location.is_remote:
        return None
    if not isinstance(run.tree, ZipTree):
        return None if run.bare else run.path
    archive = run.tree.archive
    within = run.path.relative_to(archive.path).parts
    alone = not within or (len(within) == 1 and len(archive.folders[""]) == 1)
    return archive.path if alone and not run.bare else None


def foreign_entries(run: Run) -> list[str]:
    """What else is in the run's folder, at any depth, and would go with it.

    A folder that is foreign as a whole is named once, with a slash at its end.
    """
    grids = (one.key_axis.grid for one in run.contents.attention_sets.values())
    pictures = {grid.image for grid in grids if grid}
    return [name for name in _foreign_to_run(run.tree) if name not in pictures]


def _foreign_to_run(run: Tree) -> Iterator[str]:
    for name, is_dir in run.entries():
        if is_dir and name == TENSORS:
            yield from (f"{name}/{other}" for other in _foreign_to_tensors(run.child(name)))
        elif is_dir and name == PROMPTS and run.is_file(EXPLANATION):
            yield from (f"{name}/{other}" for other in _foreign_to_prompts(run.child(name)))
        elif is_dir or name not in (*PARTS, MANIFEST, BOOKMARKS):
            yield _entry_name(name, is_dir)


def _foreign_to_prompts(prompts: Tree) -> Iterator[str]:
    for name, is_dir in prompts.entries():
        if is_dir and RUN_ID.fullmatch(name):
            yield from (f"{name}/{other}" for other in _foreign_to_run(prompts.child(name)))
        else:
            yield _entry_name(name, is_dir)


def _foreign_to_tensors(tensors: Tree) -> Iterator[str]:
    for name, is_dir in tensors.entries():
        if is_dir and _is_array(folder := tensors.child(name)):
            yield from (f"{name}/{other}" for other in _foreign_to_array(folder))
        elif is_dir or name not in NODE_FILES:
            yield _entry_name(name, is_dir)


def _is_array(folder: Tree) -> bool:
    """Whether a folder is an array. A killed writer leaves chunks without their metadata."""
    return folder.location.suffix == ".zarr" or any(map(folder.is_file, _ARRAY_DOCUMENTS))


def _foreign_to_array(folder: Tree) -> Iterator[str]:
    for name, is_dir in folder.entries():
        if CHUNK_KEY_PART.fullmatch(name):
            if is_dir:
                yield from (f"{name}/{other}" for other in _foreign_to_array(folder.child(name)))
        elif is_dir or name not in NODE_FILES:
            yield _entry_name(name, is_dir)


def _entry_name(name: str, is_dir: bool) -> str:
    return f"{name}/" if is_dir else name


def delete_for_good(path: Path) -> None:
    """Delete a folder or a file without the trash. Of a link, only the link goes."""
    try:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()
    except OSError as error:
        raise OutputError(path, f"cannot be deleted ({cause_of(error)})") from error
