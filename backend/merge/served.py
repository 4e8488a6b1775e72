"""A merge's source at a server. It is imported only for a link."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator

from runglass.backend.core.budget import budget
from runglass.backend.core.errors import RequestError, UnsupportedError
from runglass.backend.files import Location, Place, Tree, locate
from runglass.backend.files.remote.tree import RemoteTree
from runglass.backend.files.urls import LinkSecrets, keep_secrets, secrets_of
from runglass.backend.stores.merge_record import WORK_FOLDER

#: What an open tree remembers of its files grows, so a worker opens it anew after so long.
_KEPT_SECONDS = 120


class _Kept:
    """The source that a local worker keeps open, since a login can take longer than a task."""

    is_wanted = False
    place: Place | None = None
    until = 0.0


def worker_setup(source: Location) -> Callable[[], None]:
    """What a local worker runs first. It holds the link's secrets, so it goes only down a pipe."""
    return functools.partial(_set_up, source.server, secrets_of(source.server), budget.disk_bytes)


def _set_up(server: str, secrets: LinkSecrets, cache_bytes: int) -> None:
    keep_secrets(server, secrets)
    budget.disk_bytes, _Kept.is_wanted = cache_bytes, True


def require_no_secrets(source: Location) -> None:
    """For a cluster, whose scheduler shows and logs its tasks."""
    secrets = secrets_of(source.server)
    if secrets.login or secrets.query_for(source.path.as_posix()):
        cause = "the link's password or signature is not sent to a cluster; use local workers"
        raise RequestError(source, cause)


@contextlib.contextmanager
def served_place(source: Location) -> Iterator[Place]:
    """The source as it is now. Listing a folder that its server will not list is an error."""
    place, _Kept.place = _Kept.place, None
    if place is None:
        place, _Kept.until = locate(source), time.monotonic() + _KEPT_SECONDS
    try:
        if isinstance(place.tree, RemoteTree):
            place.tree.refuse_guesses()
        place.tree.forget()
        yield place
        if _Kept.is_wanted and time.monotonic() < _Kept.until:
            _Kept.place = place
    finally:
        if _Kept.place is None:
            place.tree.close()


def passed_over(tree: Tree) -> tuple[list[str], list[str]]:
    """As `RemoteTree.passed_over`. A zip has none."""
    return tree.passed_over() if isinstance(tree, RemoteTree) else ([], [])


def hides_names(tree: Tree) -> bool:
    """Whether the folder's listing is an index page, which may leave out names with a dot."""
    return isinstance(tree, RemoteTree) and tree.hides_dotted_names()


def has_hidden_work_folder(tree: Tree) -> bool:
    """Whether the mark of an unfinished merge is there, though the index page leaves it out."""
    with contextlib.suppress(UnsupportedError):
        return (WORK_FOLDER, True) not in tree.entries() and tree.child(WORK_FOLDER).can_list
    return False
