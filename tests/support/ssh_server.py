"""An SSH server on loopback for `servers.serving`, behind a relay that delays or stalls it."""

import asyncio
import os
import shlex
import shutil
import threading
import time
from contextlib import suppress
from functools import partial

import asyncssh
import pytest

from tests.support.servers import Request


class SshServer:
    """asyncssh's SFTP server. The system's `ssh` gets settings, a key and known hosts in `home`."""

    def __init__(self, folder, home):
        if not shutil.which("ssh"):
            pytest.skip("there is no ssh")
        self.folder, self.home = folder, home
        self.latency = 0.0
        #: A `Lockstep` that holds what the client sends.
        self.gate = None
        #: The gate's trips before the one that began SFTP. They are the ssh protocol's own.
        self.login_trips = None
        #: Each look at a path, and each read.
        self.requests = []
        self.hanging = threading.Event()
        self._is_stalled = False
        self._writers = []
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._run(self._start())

    def url(self, name=""):
        return f"ssh://cluster{self.folder.as_posix()}/{name}"

    def environment(self):
        return {"RUNGLASS_SSH": f"ssh -F {shlex.quote(str(self.home / 'config'))}"}

    def sync(self):
        """It serves the folder itself."""

    def fail(self, pattern, fault):
        """The line as a whole can "hang", or "drop" its connections."""
        if fault == "hang":
            self._is_stalled = True
        else:
            self._run(self._drop())

    def heal(self):
        self._is_stalled = False

    @property
    def data_sent(self):
        return sum(request.data for request in self.requests)

    def close(self):
        self._run(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _start(self):
        host_key, user_key = (asyncssh.generate_private_key("ssh-ed25519") for _ in range(2))
        self._ssh = await asyncssh.listen(
            "127.0.0.1",
            0,
            config=None,
            gss_host=None,
            server_host_keys=[host_key],
            authorized_client_keys=asyncssh.import_authorized_keys(_public(user_key)),
            sftp_factory=self._begin_sftp,
        )
        self._relay = await asyncio.start_server(self._connect, "127.0.0.1", 0)
        port = self._relay.sockets[0].getsockname()[1]
        (self.home / "key").write_bytes(user_key.export_private_key())
        (self.home / "key").chmod(0o600)
        (self.home / "known_hosts").write_text(f"[127.0.0.1]:{port} {_public(host_key)}")
        (self.home / "config").write_text(
            f'Host *\nHostName 127.0.0.1\nPort {port}\nIdentityFile "{self.home / "key"}"\n'
            f'IdentitiesOnly yes\nIdentityAgent none\nGlobalKnownHostsFile "{os.devnull}"\n'
            f'UserKnownHostsFile "{self.home / "known_hosts"}"\nKexAlgorithms curve25519-sha256\n'
        )

    def _begin_sftp(self, channel):
        if self.gate:
            self.login_trips = self.gate.trips - 1
        return _LoggedFiles(channel, self.requests)

    async def _connect(self, reader, writer):
        inner_reader, inner_writer = await asyncio.open_connection(
            "127.0.0.1", self._ssh.get_port()
        )
        self._writers += (writer, inner_writer)
        with suppress(asyncio.CancelledError):
            asking = self._pass(reader, inner_writer, is_gated=True)
            await asyncio.gather(asking, self._pass(inner_reader, writer))

    async def _pass(self, reader, writer, is_gated=False):
        """Each direction takes half of the latency."""
        with suppress(OSError):
            while data := await reader.read(2**20):
                while self._is_stalled:
                    self.hanging.set()
                    await asyncio.sleep(0.01)
                if is_gated and self.gate:
                    self.gate.hold(partial(self._write_soon, writer, data))
                else:
                    self._loop.call_later(self.latency / 2, _write, writer, data)
        self._loop.call_later(self.latency / 2, writer.close)

    def _write_soon(self, writer, data):
        with suppress(RuntimeError):  # the server has stopped meanwhile
            self._loop.call_soon_threadsafe(_write, writer, data)

    async def _drop(self):
        for writer in self._writers:
            writer.transport.abort()

    async def _stop(self):
        self._relay.close()
        self._ssh.close()
        await self._drop()
        await asyncio.sleep(0.01)
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)


class _LoggedFiles(asyncssh.SFTPServer):
    def __init__(self, channel, requests):
        super().__init__(channel)
        self._requests = requests

    def stat(self, path):
        self._requests.append(Request("HEAD", os.fsdecode(path), {}, time.monotonic()))
        return super().stat(path)

    def read(self, file, offset, size):
        data = super().read(file, offset, size)
        target = os.fsdecode(file.name)
        self._requests.append(Request("GET", target, {}, time.monotonic(), 200, len(data)))
        return data


def _write(writer, data):
    if not writer.is_closing():
        writer.write(data)


def _public(key):
    return key.export_public_key().decode()
