"""What a URL points at."""

import pkgutil
from functools import partial
from typing import NamedTuple

from runglass.backend.core.errors import DamagedError, UnsupportedError
from runglass.backend.files.location import Location
from runglass.backend.files.remote.guessing import DEEP_NAMES
from runglass.backend.files.remote.line import Line
from runglass.backend.files.remote.service import Service, ServiceError, below, split_path
from runglass.backend.files.remote.tree import RemoteTree, Visit
from runglass.backend.files.tree import FetchError

#: The class that serves each scheme. It takes the location, and contacts nothing yet.
_SERVICES = {
    "https": "web:WebService",
    "http": "web:WebService",
    "s3": "buckets:S3Service",
    "gs": "buckets:GoogleService",
    "ssh": "ssh:SshService",
    "hf": "hub:HubService",
}
#: A path goes on inside a file only if that is named like a zip, or many would have to be tried.
_ZIP_SUFFIXES = (".zip", ".npz")


class Found(NamedTuple):
    """A folder, or the file `name` in it, with its first bytes."""

    tree: RemoteTree
    name: str = ""
    head: bytes = b""


def find(location: Location, head_bytes: int) -> Found:
    """The file or the folder at a location, or else the zip that it goes on inside."""
    visit = Visit(Line(location.server, _service_for(location)))
    try:
        return _find(visit, location, head_bytes)
    except BaseException:
        visit.line.close()
        raise


def _service_for(location: Location) -> Service:
    scheme, _, host = location.server.partition("://")
    if scheme not in _SERVICES:
        known = ", ".join(f"{name}://" for name in _SERVICES)
        raise UnsupportedError(location, f"is of no scheme that Runglass reads ({known})")
    if not host or "\0" in str(location):
        raise UnsupportedError(location, "is no valid URL")
    try:
        service: Service = pkgutil.resolve_name(f"{__package__}.{_SERVICES[scheme]}")(location)
    except ServiceError as error:
        raise FetchError(location, error.cause) from None
    return service


def _find(visit: Visit, location: Location, head_bytes: int) -> Found:
    path, service = location.path.as_posix(), visit.line.service
    zips = [
        each for each in reversed(location.path.parents) if each.suffix.lower() in _ZIP_SUFFIXES
    ]
    files = [each.as_posix() for each in (*zips, location.path)]
    folder, refusal = RemoteTree(visit, path), None
    if location.suffix in ("", ".zarr") and not zips:
        _look_ahead(visit, path)
    for file in (each for each in files if len(each) > len(service.top)):
        above, name = split_path(file)
        try:
            head = visit.contents.read_range(file, 0, head_bytes)
        except FetchError as error:
            if error.status not in (401, 403):
                raise
            refusal = refusal or error  # many servers say so of a folder
        else:
            if head is not None:
                return Found(RemoteTree(visit, above), name, head)
    try:
        is_folder = visit.directory.listing(path, path).exists
    except FetchError as error:
        raise refusal or error from None
    if is_folder:
        return Found(folder)
    cause = "no such file or folder"
    if not folder.can_list:
        cause = "no such file, nor a folder that the server lists or that has the usual names"
    raise refusal or DamagedError(location, cause)


def _look_ahead(visit: Visit, path: str) -> None:
    """Begin to ask what formats will want to know, if the path turns out to be a folder."""
    RemoteTree(visit, path).prefetch_listing()
    for name in DEEP_NAMES if visit.line.service.has_cheap_stats else ():
        visit.line.ahead(partial(visit.directory.stat, below(path, name)))
