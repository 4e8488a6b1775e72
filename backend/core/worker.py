"""The one worker process: Python code run in a child that never outlives its parent.

The standard library's pools cannot stop a running task, cannot use another Python, need a guarded
main module, and survive a `kill -9` of the parent. A worker here watches a pipe that only its
parent holds open.
"""

import _thread
import contextlib
import contextvars
import copyreg
import io
import logging
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple, Self, TypeVar

from runglass.backend.core.errors import CancelledError, RunglassError, cause_of
from runglass.backend.core.progress import Progress

#: With this as its only argument, the frozen app is a worker.
WORKER_FLAG = "--serve-as-worker"

_POLL_SECONDS = 0.05
#: For work that is cancelled or orphaned to close what it writes, before it is killed.
_GRACE_SECONDS = 2.0
_CANCEL = b""

_log = logging.getLogger(__name__)

T = TypeVar("T")


class WorkerDiedError(RunglassError):
    """A worker process could not start, crashed or was killed."""


class ParentLink:
    """What work in a worker is given: a `progress` that the parent follows, and `tell`."""

    def __init__(self, send: Callable[[str, Any], None]) -> None:
        self._send = send
        self.progress = Progress(lambda p: send("progress", (p.stage, p.done, p.total, p.unit)))

    def tell(self, note: object) -> None:
        """Pass something to the parent's `on_note` while the work goes on."""
        self._send("note", note)


class WorkerReply(NamedTuple):
    """A message from a worker."""

    worker: "WorkerProcess"
    kind: Literal["progress", "note", "result", "error", "died"]
    value: Any

    def outcome(self) -> Any:
        """The result that ended a piece of work. Raises its error, or `WorkerDiedError`."""
        if self.kind == "died":
            raise WorkerDiedError("", f"a worker process died (status {self.worker.close()})")
        if self.kind == "error":
            raise self.value
        return self.value


class WorkerProcess:
    """A child process that does one piece of work at a time, and keeps its state between them.

    Work is a callable that can be pickled, and takes a `ParentLink`.

    Parameters:
        python: Another Python that has Runglass installed. By default this one.
        environment: Variables to set for the child.
        replies: Where its messages go, for a caller that waits on several workers with `submit`.
        fork: If `can_fork`, start as a copy of this process, with its imports and its variables.
            Make all such workers before giving any of them work, since that starts a thread.
    """

    def __init__(
        self,
        *,
        python: str | None = None,
        environment: Mapping[str, str] | None = None,
        replies: "queue.SimpleQueue[WorkerReply] | None" = None,
        fork: bool = False,
    ) -> None:
        self._replies = replies or queue.SimpleQueue()
        self._sending = threading.Lock()
        try:
            self._process = _fork() if fork and can_fork() else _start(python, environment or {})
        except OSError as error:
            cause = f"a worker process cannot be started ({cause_of(error)})"
            raise WorkerDiedError(python or "", cause) from error
        self.pid = self._process.pid
        _log.debug("Started worker %d", self.pid)
        self._listener = threading.Thread(target=self._listen, daemon=True)

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def call(
        self,
        work: Callable[[ParentLink], T],
        progress: Progress,
        on_note: Callable[[Any], object] = lambda note: None,
    ) -> T:
        """Do the work there, and return its result here.

        A cancel is passed on. Work that does not heed it soon is killed with its process.
        """
        self.submit(work)
        try:
            reply = self._follow(progress, on_note)
        except BaseException:
            self._stop_work()
            raise
        result: T = reply.outcome()
        return result

    def submit(self, work: Callable[[ParentLink], object]) -> None:
        """Hand over work without waiting. Its outcome arrives among the `replies`."""
        self._send(_pickled(work))

    def dismiss(self) -> None:
        """Tell the process to stop its work and end, without waiting for that."""
        with contextlib.suppress(OSError):
            assert self._process.stdin
            self._process.stdin.close()

    def close(self) -> int:
        """End the process, and return its exit status. May be called again."""
        self.dismiss()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_GRACE_SECONDS)
        self._process.kill()
        if self._listener.ident is None and self._process.stdout:
            self._process.stdout.close()  # otherwise the listener does
        return self._process.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _send(self, message: bytes) -> None:
        assert self._process.stdin
        # A worker that has died says so among its replies.
        with self._sending, contextlib.suppress(OSError, ValueError):
            if self._listener.ident is None:
                self._listener.start()
            _write_message(self._process.stdin, message)

    def _listen(self) -> None:
        assert self._process.stdout
        # Whatever is no message, as from a program that is no Python of ours, ends the worker.
        with self._process.stdout as stream, contextlib.suppress(Exception):
            while (message := _read_message(stream)) is not None:
                self._replies.put(WorkerReply(self, *pickle.loads(message)))
        self._replies.put(WorkerReply(self, "died", None))

    def _follow(self, progress: Progress, on_note: Callable[[Any], object]) -> WorkerReply:
        while True:
            progress.check()
            reply = self._next_reply(_POLL_SECONDS)
            if reply is None:
                continue
            if reply.kind == "note":
                on_note(reply.value)
            elif reply.kind == "progress":
                stage, done, total, unit = reply.value
                if (stage, total) != (progress.stage, progress.total) or done < progress.done:
                    progress.begin(stage, total, unit)
                progress.advance(done - progress.done)
            else:
                return reply

    def _stop_work(self) -> None:
        self._send(_CANCEL)
        deadline = time.monotonic() + _GRACE_SECONDS
        while (left := deadline - time.monotonic()) > 0 and (reply := self._next_reply(left)):
            if reply.kind in ("result", "error"):
                return
            if reply.kind == "died":
                break
        self._process.kill()
        self.close()

    def _next_reply(self, timeout: float) -> WorkerReply | None:
        try:
            return self._replies.get(timeout=timeout)
        except queue.Empty:
            return None if self.is_alive else self._last_reply()

    def _last_reply(self) -> WorkerReply:
        """Of a process that has ended, whose pipe a child of its own may be holding open."""
        try:
            return self._replies.get(timeout=_GRACE_SECONDS)
        except queue.Empty:
            return WorkerReply(self, "died", None)


def can_fork() -> bool:
    """Whether a copy of this process would be sound: a lock of another thread would stay locked.

    Only Linux tells of the threads that libraries have started.
    """
    try:
        return sys.platform == "linux" and len(list(Path("/proc/self/task").iterdir())) == 1
    except OSError:
        return False


def _fork() -> "subprocess.Popen[bytes]":
    """`Popen` forks and sets up the pipes as usual, but the child never gets to run its program."""

    def become_worker() -> None:
        # Among them are other workers' pipes, which only the parent may hold open, and the one
        # whose closing tells `Popen` that the child has started.
        newest = max(int(path.name) for path in Path("/proc/self/fd").iterdir())
        os.closerange(3, newest + 1)
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked_before)
        contextvars.Context().run(serve)  # the parent's has its progress bar

    # Python would swallow a Ctrl+C that came while it runs its hooks for a fork.
    blocked_before = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        return subprocess.Popen(
            [os.devnull],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            process_group=0,
            restore_signals=False,
            preexec_fn=become_worker,
        )
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked_before)


def _start(python: str | None, environment: Mapping[str, str]) -> "subprocess.Popen[bytes]":
    variables = {**os.environ, **environment}
    command = [python or sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"]
    if getattr(sys, "frozen", False) and python is None:
        command = [sys.executable, WORKER_FLAG]
    elif python is None:
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
    elif getattr(sys, "frozen", False):  # the app's own libraries would not suit another Python
        variables.pop("LD_LIBRARY_PATH", None)
        if original := variables.get("LD_LIBRARY_PATH_ORIG"):
            variables["LD_LIBRARY_PATH"] = original
    # In a group of its own, since Ctrl+C and a hang-up are the parent's to handle.
    apart: dict[str, Any] = {"process_group": 0}
    if sys.platform == "win32":
        apart = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW}
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, env=variables, **apart)


def serve() -> None:
    """A worker's whole life: do each piece of work that arrives, until the parent's pipe closes."""
    requests, replies = _take_pipes()
    # numcodecs starts threads of its own for a thread that has the usual name.
    threading.current_thread().name = "Worker"
    waiting: queue.SimpleQueue[tuple[bytes, ParentLink] | None] = queue.SimpleQueue()
    sending = threading.Lock()

    def send(kind: str, value: Any) -> None:
        message = _pickled((kind, value))
        with sending, contextlib.suppress(OSError):
            _write_message(replies, message)

    def listen() -> None:
        link = ParentLink(send)
        while (message := _read_message(requests)) is not None:
            if message == _CANCEL:
                link.progress.cancel()
            else:
                link = ParentLink(send)
                waiting.put((message, link))
        waiting.put(None)
        _thread.interrupt_main(signal.SIGTERM)
        time.sleep(_GRACE_SECONDS)
        os._exit(1)

    try:
        signal.signal(signal.SIGTERM, _interrupt_once)
        threading.Thread(target=listen, daemon=True).start()
        while request := waiting.get():
            _do(*request, send)
    except KeyboardInterrupt:
        pass
    finally:
        os._exit(0)  # tearing down torch takes seconds, and nothing is left to flush


def _take_pipes() -> tuple[IO[bytes], IO[bytes]]:
    """Move the parent's pipes off the standard streams, which any library may use."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(nothing, 1)
    return requests, replies


def _interrupt_once(*signalled: object) -> None:
    """A second interruption would stop the clean-up that the first began."""
    signal.signal(signal.SIGTERM, lambda *_: None)
    raise KeyboardInterrupt


def _do(work: bytes, link: ParentLink, send: Callable[[str, Any], None]) -> None:
    try:
        if link.progress.cancelled:
            raise CancelledError
        send("result", pickle.loads(work)(link))
    except Exception as error:
        # Unpickling a library's own error would import that library into the parent.
        is_portable = type(error).__module__.partition(".")[0] in ("builtins", "runglass")
        sent = error if is_portable else RuntimeError(cause_of(error))
        sent.add_note(f"In a worker:\n{traceback.format_exc()}")
        send("error", sent)


def _pickled(value: object) -> bytes:
    """In a form that another version of Python can read."""
    buffer = io.BytesIO()
    pickler = pickle.Pickler(buffer, protocol=5)
    # Python 3.13 keeps the classes of paths in a module that the versions before it lack.
    pickler.dispatch_table = {
        **copyreg.dispatch_table,
        type(Path()): lambda path: (_path_from, (str(path),)),
    }
    pickler.dump(value)
    return buffer.getvalue()


def _path_from(text: str) -> Path:
    return Path(text)


def _write_message(stream: IO[bytes], message: bytes) -> None:
    stream.write(len(message).to_bytes(8, "little") + message)
    stream.flush()


def _read_message(stream: IO[bytes]) -> bytes | None:
    """None once the other side has gone."""
    header = stream.read(8)
    length = int.from_bytes(header, "little")
    message = stream.read(length)
    return message if len(header) == 8 and len(message) == length else None
