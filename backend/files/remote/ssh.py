"""Files on a machine that `ssh` reaches. `ssh://host/~/runs` starts in the home folder."""

import os
import re
import shlex
import stat
import struct
import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import PurePosixPath

from runglass.backend.files.location import Location
from runglass.backend.files.remote.service import (
    Download,
    FileVersion,
    FolderListing,
    Service,
    ServiceError,
    below,
    is_log,
    no_folder,
)
from runglass.backend.files.remote.sftp import Ask, FileStatus, SftpChannel, SftpPacket
from runglass.backend.files.tree import leads_outside

# Names that could pass for options, or mean something to a shell, are refused.
_AUTHORITY = re.compile(r"(?:(\w[\w.@-]*)@)?(\w[\w.-]*|\[[0-9A-Fa-f:.]+\])(?::(\d{1,5}))?")
_OPTIONS = (
    "BatchMode=yes",
    "ClearAllForwardings=yes",
    "ForwardAgent=no",
    "ForwardX11=no",
    "PermitLocalCommand=no",
    "RemoteCommand=none",
    "RequestTTY=no",
)
_FOR_READING = struct.pack(">II", 1, 0)
#: Every server takes reads of this size.
_READ_BYTES = 32768
_READS_UNDER_WAY = 128
_PAGES_UNDER_WAY = 4


class SshService(Service):
    """A host. The connection is made at the first call, and again after it is lost."""

    has_coarse_tags = has_links = has_cheap_stats = True

    def __init__(self, location: Location) -> None:
        self._command = _command_for(location.server.partition("://")[2])
        self._channel: SftpChannel | None = None
        self._is_closed = False
        self._lock = threading.Lock()
        if location.path.parts[1:2] == ("~",):
            self.top = "/~"

    def stat(self, path: str) -> FileVersion | None:
        (status,) = self._statuses(Ask.STAT, [path])
        return _version_of(status) if status else self._broken_link_to(path)

    def is_folder(self, path: str) -> bool:
        (status,) = self._statuses(Ask.STAT, [path])
        return status is not None and stat.S_ISDIR(status.mode)

    @contextmanager
    def get(self, path: str, start: int, stop: int | None) -> Iterator[Download | None]:
        # The status comes first, since opening a named pipe would stall the server.
        version = self.stat(path)
        end = min(version.size, stop or version.size) if version else 0
        if version is None or start >= end:
            yield Download(version, start, start, ()) if version else None
            return
        channel = self._connected()
        with _opened(channel, Ask.OPEN, path, _FOR_READING) as handle:
            if handle is None:
                raise ServiceError("was removed while it was being read", transient=True)
            yield Download(version, start, end, _pieces(channel, handle, path, version, start, end))

    @contextmanager
    def get_seen(self, path: str, start: int, stop: int | None) -> Iterator[Download | None]:
        channel = self._connected()
        sent = channel.send(Ask.STAT, _native(path))
        with _opened(channel, Ask.OPEN, path, _FOR_READING) as handle:
            packet = channel.answer(sent)
            version = _version_of(packet.status()) if packet else None
            end = min(version.size, stop or version.size) if version else 0
            if handle is not None and version and start < end:
                pieces = _pieces(channel, handle, path, version, start, end)
                yield Download(version, start, end, pieces)
                return
        with self.get(path, start, stop) as download:
            yield download

    def listing(self, path: str) -> FolderListing:
        channel = self._connected()
        sent = channel.send(Ask.STAT, _native(path))  # some servers open what is no folder
        with _opened(channel, Ask.OPENDIR, path) as handle:
            packet = channel.answer(sent)
            if handle is None or packet is None or not stat.S_ISDIR(packet.status().mode):
                return no_folder()
            found = dict(_folder_entries(channel, handle))
        links = [name for name, status in found.items() if stat.S_ISLNK(status.mode)]
        targets = self._statuses(Ask.STAT, [below(path, name) for name in links])
        listing = FolderListing({}, set())
        for name, status in {**found, **dict(zip(links, targets, strict=True))}.items():
            if status is None:
                listing.files[name] = FileVersion(0, "", broken_link=below(path, name))
            elif version := _version_of(status):
                listing.files[name] = version
            elif stat.S_ISDIR(status.mode) and not (name in links and self._is_loop(path, name)):
                listing.folders.add(name)
        return listing._replace(others=frozenset(found).difference(listing.files, listing.folders))

    def close(self) -> None:
        self._is_closed = True
        if channel := self._channel:
            channel.close()

    def _connected(self) -> SftpChannel:
        with self._lock:
            if not self._is_closed and (self._channel is None or self._channel.fault):
                self._channel = SftpChannel(self._command)
            if self._is_closed or self._channel is None:
                self.close()
                raise ServiceError("has been closed")
            return self._channel

    def _statuses(self, request: Ask, paths: list[str]) -> list[FileStatus | None]:
        channel = self._connected()
        sent = [channel.send(request, _native(path)) for path in paths]
        return [packet.status() if packet else None for packet in map(channel.answer, sent)]

    def _broken_link_to(self, path: str) -> FileVersion | None:
        """What is not found behind a link that leads nowhere is not absent."""
        way = [path, *map(str, PurePosixPath(path).parents)]
        for step, status in zip(way, self._statuses(Ask.LSTAT, way), strict=True):
            if status:
                is_broken = stat.S_ISLNK(status.mode) and not self._statuses(Ask.STAT, [step])[0]
                return FileVersion(0, "", broken_link=step) if is_broken else None
        return None

    def _is_loop(self, folder: str, link: str) -> bool:
        channel = self._connected()
        sent = [channel.send(Ask.REALPATH, _native(path)) for path in (folder, below(folder, link))]
        real = [packet.text() for packet in map(channel.answer, sent) if packet and packet.number()]
        return len(real) == 2 and PurePosixPath(real[0]).is_relative_to(real[1])


def _command_for(authority: str) -> list[str]:
    """RUNGLASS_SSH may name another program, with arguments, as GIT_SSH_COMMAND does for git."""
    parts = _AUTHORITY.fullmatch(authority)
    if parts is None:
        raise ServiceError("names no valid host")
    user, host, port = parts.groups()
    command = shlex.split(os.environ.get("RUNGLASS_SSH") or "ssh", posix=os.name != "nt")
    command += [f"-o{option}" for option in _OPTIONS]
    command += ["-l", user] if user else []
    command += ["-p", port] if port else []
    return [*command, "-s", "--", host.strip("[]"), "sftp"]


def _native(path: str) -> str:
    """The server takes a relative path from the home folder."""
    return "." + path[2:] if path == "/~" or path.startswith("/~/") else path


def _version_of(status: FileStatus) -> FileVersion | None:
    is_file = stat.S_ISREG(status.mode)
    return FileVersion(status.size, str(status.modified), status.modified) if is_file else None


@contextmanager
def _opened(
    channel: SftpChannel, request: Ask, path: str, rest: bytes = b""
) -> Iterator[bytes | None]:
    packet = channel.answer(channel.send(request, _native(path), rest))
    handle = packet.string() if packet else None
    try:
        yield handle
    finally:
        if handle is not None:
            channel.send(Ask.CLOSE, handle)


def _folder_entries(channel: SftpChannel, handle: bytes) -> Iterator[tuple[str, FileStatus]]:
    sent = deque(channel.send(Ask.READDIR, handle) for _ in range(_PAGES_UNDER_WAY))
    while page := channel.answer(sent.popleft()):
        sent.append(channel.send(Ask.READDIR, handle))
        for _ in range(page.number()):
            name, _, status = page.text(), page.string(), page.status()
            if name not in ("", ".") and "/" not in name and not leads_outside(name):
                yield name, status


def _pieces(
    channel: SftpChannel, handle: bytes, path: str, version: FileVersion, start: int, stop: int
) -> Iterator[bytes]:
    """A range of an open file, which has to be `version`, or a log that has grown from it."""

    def ask(offset: int, length: int) -> tuple[int, int, Future[SftpPacket]]:
        return offset, length, channel.send(Ask.READ, handle, struct.pack(">QI", offset, length))

    sent: deque[tuple[int, int, Future[SftpPacket]]] = deque()
    afterwards = None
    while sent or start < stop:
        while start < stop and len(sent) < _READS_UNDER_WAY:
            sent.append(ask(start, min(_READ_BYTES, stop - start)))
            start += _READ_BYTES
        if start >= stop and afterwards is None:
            afterwards = channel.send(Ask.FSTAT, handle)
        offset, length, future = sent.popleft()
        packet = channel.answer(future)
        if not (data := packet.string() if packet else b""):
            break
        if len(data) < length:  # a server may send less than it has
            sent.appendleft(ask(offset + len(data), length - len(data)))
        yield data
    packet = channel.answer(afterwards) if afterwards else None
    now = _version_of(packet.status()) if packet else None
    if now != version and not (now and now.size > version.size and is_log(path)):
        raise ServiceError("has changed while it was being read", transient=True)
