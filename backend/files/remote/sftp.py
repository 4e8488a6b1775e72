"""The reading half of SFTP version 3, spoken through the system's `ssh`.

The system's program is used because it alone knows all of the user's settings: jump hosts, agents,
Kerberos, and the shared connections on which a second factor has been given.
"""

import contextlib
import itertools
import struct
import subprocess
import threading
import time
from concurrent.futures import Future
from enum import IntEnum
from typing import NamedTuple

from runglass.backend.core import limits
from runglass.backend.core.errors import cause_of
from runglass.backend.files.remote.service import ServiceError, timeout_error

_VERSION = 3
_MOST_PACKET_BYTES = 4 * limits.MIB
_END_OF_FILE, _NO_SUCH_FILE, _PERMISSION_DENIED = 1, 2, 3
_HAS_SIZE, _HAS_OWNER, _HAS_MODE, _HAS_TIMES, _HAS_MORE = 1, 2, 4, 8, 2**31


class Ask(IntEnum):
    """The requests that we send."""

    INIT = 1
    OPEN = 3
    CLOSE = 4
    READ = 5
    LSTAT = 7
    FSTAT = 8
    OPENDIR = 11
    READDIR = 12
    REALPATH = 16
    STAT = 17


_GREETING, _STATUS = 2, 101


class FileStatus(NamedTuple):
    size: int
    mode: int
    modified: int


class SftpPacket:
    """An answer, whose fields are taken in order."""

    def __init__(self, data: bytes) -> None:
        self._data, self._at = data, 0

    def number(self, size: int = 4) -> int:
        return int.from_bytes(self._take(size))

    def string(self) -> bytes:
        return self._take(self.number())

    def text(self) -> str:
        return self.string().decode(errors="surrogateescape")

    def status(self) -> FileStatus:
        flags = self.number()
        size = self.number(8) if flags & _HAS_SIZE else 0
        self._take(8 if flags & _HAS_OWNER else 0)
        mode = self.number() if flags & _HAS_MODE else 0
        modified = self.number(8) & 0xFFFFFFFF if flags & _HAS_TIMES else 0
        for _ in range(2 * self.number() if flags & _HAS_MORE else 0):
            self.string()
        return FileStatus(size, mode, modified)

    def _take(self, size: int) -> bytes:
        self._at += size
        if self._at > len(self._data):
            raise ServiceError("the server's answer cannot be understood")
        return self._data[self._at - size : self._at]


class SftpChannel:
    """One `ssh` process. Any thread may send, and many requests may be under way."""

    def __init__(self, command: list[str]) -> None:
        self._numbers = itertools.count(1)
        self._waiting: dict[int, Future[SftpPacket]] = {0: Future()}
        self._greeting = self._waiting[0]
        self._sending = threading.Lock()
        self._heard_at = time.monotonic()
        #: Why it has ended.
        self.fault: ServiceError | None = None
        try:
            # Without a terminal of its own, ssh cannot stop to ask anything.
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        except OSError as error:
            raise ServiceError(f"{command[0]} cannot be started ({cause_of(error)})") from None
        self._last_words: list[str] = []
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()
        threading.Thread(target=self._receive, daemon=True).start()
        self._write(struct.pack(">IBI", 5, Ask.INIT, _VERSION))

    def send(self, request: Ask, subject: str | bytes, rest: bytes = b"") -> Future[SftpPacket]:
        """Ask about a path or a handle, without waiting, even for the server's greeting."""
        if isinstance(subject, str):
            subject = subject.encode(errors="surrogateescape")
        number = next(self._numbers)
        future = self._waiting[number] = Future()
        body = struct.pack(">BII", request, number, len(subject)) + subject + rest
        self._write(struct.pack(">I", len(body)) + body)
        return future

    def answer(self, future: Future[SftpPacket]) -> SftpPacket | None:
        """None for "no such file" and for the end of one."""
        packet = self._wait(future)
        kind, _ = packet.number(1), packet.number()
        if kind != _STATUS:
            return packet
        code = packet.number()
        if code in (_END_OF_FILE, _NO_SUCH_FILE):
            return None
        raise ServiceError(
            "permission denied" if code == _PERMISSION_DENIED else "the server cannot read it"
        )

    def close(self, fault: ServiceError | None = None) -> None:
        self.fault = self.fault or fault or ServiceError("has been closed")
        self._process.kill()

    def _wait(self, future: Future[SftpPacket]) -> SftpPacket:
        """A request may wait long behind others, so only silence counts as a timeout."""
        began = time.monotonic()
        while True:
            with contextlib.suppress(TimeoutError):
                return future.result(0.1)
            if time.monotonic() - max(began, self._heard_at) > limits.SERVER_SECONDS:
                self.close(timeout_error())
            if self.fault:
                raise self.fault

    def _write(self, packet: bytes) -> None:
        assert self._process.stdin
        # If ssh has ended, the receiving thread finds out why.
        with self._sending, contextlib.suppress(OSError, ValueError):
            self._process.stdin.write(packet)
            self._process.stdin.flush()

    def _receive(self) -> None:
        stream = self._process.stdout
        assert stream and self._process.stdin
        while 5 <= (length := int.from_bytes(stream.read(4))) <= _MOST_PACKET_BYTES:
            data = stream.read(length)
            if len(data) < length:
                break
            self._heard_at = time.monotonic()
            number = 0 if data[0] == _GREETING else int.from_bytes(data[1:5])
            if future := self._waiting.pop(number, None):
                future.set_result(SftpPacket(data))
        self._listener.join(1)
        self.close(self._cause_of_ending())
        self._process.wait()
        for pipe in (stream, self._process.stdin):
            with contextlib.suppress(OSError):
                pipe.close()

    def _listen(self) -> None:
        assert self._process.stderr
        with self._process.stderr as stream:
            for line in stream:
                self._last_words = [*self._last_words[-3:], line.decode(errors="replace").strip()]

    def _cause_of_ending(self) -> ServiceError:
        words = " ".join(self._last_words)
        if "Host key verification failed" in words:
            cause = "the host's key is unknown or has changed; connect once with ssh to check it"
            return ServiceError(cause)
        if "Permission denied" in words:
            return ServiceError("ssh could not log in without asking; use a key, or an agent")
        last = next(filter(None, reversed(self._last_words)), "no SFTP on the line")[:200]
        if self._greeting.done():
            return ServiceError("the connection was lost", transient=True)
        return ServiceError(f"the server cannot be reached ({last})", silent=True)
