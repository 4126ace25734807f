"""A machine's connection to a relay's process: through `ssh`, or through the socket if the relay is on this machine."""

import asyncio
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import anyio
from anyio import to_thread

from riffd.base.errors import RiffdError, describe
from riffd.surreal import frames, relay_socket, surql
from riffd.surreal.frames import BrokenLinkError, Kind, Link
from riffd.surreal.rpc import UnavailableError, decode_reply, encode_request, statement_results
from riffd.surreal.ssh import NeedsUserError, SshHost, SshProcess, remote_error

_MAX_RETRY_SECONDS = 30.0
_NEEDS_USER_RETRY_SECONDS = 300.0


class _Connection:
    """A link, and the two tasks that receive on it and keep it alive until it ends."""

    def __init__(self, link: Link, ssh: SshProcess | None, on_news: Callable[[], None]) -> None:
        self._ssh = ssh
        self.ending: str | None = None
        """Why the connection has ended, if it has."""
        self._link, self._on_news = link, on_news
        self._reply: asyncio.Future[tuple[Kind, bytes] | None] | None = None
        self._tasks = [asyncio.create_task(self._receive()), asyncio.create_task(self._keep_alive())]

    async def ask(self, kind: Kind, payload: bytes) -> tuple[Kind, bytes] | None:
        """Return the reply, or None if the connection ends first."""
        if not self.is_alive():
            return None
        self._reply = asyncio.get_running_loop().create_future()
        self._link.send(kind, payload)
        return await self._reply

    def is_alive(self) -> bool:
        if self._link.is_silent:
            self._end(f"nothing came for {frames.SILENCE_SECONDS:g} s")
        return self.ending is None

    async def _receive(self) -> None:
        try:
            while True:
                kind, payload = await self._link.receive()
                self._on_news() if kind is Kind.CHANGED else self._deliver((kind, payload))
        except BrokenLinkError as error:
            self._end(str(error))

    async def _keep_alive(self) -> None:
        while self.is_alive():
            self._link.send(Kind.KEEP_ALIVE)
            await asyncio.sleep(frames.KEEP_ALIVE_SECONDS)

    def _deliver(self, reply: tuple[Kind, bytes] | None) -> None:
        if self._reply is not None and not self._reply.done():
            self._reply.set_result(reply)

    def _end(self, cause: str) -> None:
        if self.ending is None:
            self.ending = cause
            self._deliver(None)

    async def aclose(self) -> None:
        self._end("riffd closed it")
        for task in self._tasks:
            task.cancel()
        with anyio.CancelScope(shield=True):
            await asyncio.wait(self._tasks)
            await self._ssh.aclose() if self._ssh else self._link.abort()


class RelayClient:
    """It connects when first needed, and again after a failure. It calls `on_news` when another machine writes."""

    def __init__(self, relay: SshHost | Path, on_news: Callable[[], None] = lambda: None) -> None:
        self.ssh_host = relay if isinstance(relay, SshHost) else None
        self.address = relay.address if isinstance(relay, SshHost) else str(relay)
        self._where = relay.name if isinstance(relay, SshHost) else "this machine"
        self._relay, self._on_news = relay, on_news
        self._connection: _Connection | None = None
        self._lock = anyio.Lock()
        self._has_news = True
        self._needs_user = False

    def take_news(self) -> bool:
        """Return whether the rows may have changed since the last call. They may have if a connection was missing."""
        has_news, self._has_news = self._has_news, False
        return has_news or self._connection is None or not self._connection.is_alive()

    def _note_news(self) -> None:
        self._has_news = True
        self._on_news()

    def retry_seconds(self, failures: int) -> float:
        return _NEEDS_USER_RETRY_SECONDS if self._needs_user else min(2.0 ** min(failures - 2, 9), _MAX_RETRY_SECONDS)

    async def execute(self, statements: str, **values: object) -> list[Any]:
        """Run idempotent statements, and return the result of each."""
        kind = _kind_of(statements)
        self._has_news |= kind is Kind.WRITE
        return statement_results(decode_reply(await self._ask(kind, encode_request("query", (statements, values))[1])))

    async def reclaim_space(self) -> None:
        await self._ask(Kind.COMPACT, b"")

    async def _ask(self, kind: Kind, payload: bytes) -> bytes:
        """A connection that was already open may have died unnoticed, so its failure gets one retry on a new one."""
        async with self._lock:
            try:
                reply = await self._connection.ask(kind, payload) if self._connection else None
                if reply is None:
                    await self._disconnect()
                    self._connection = connection = await self._connect()
                    if (reply := await connection.ask(kind, payload)) is None:
                        raise UnavailableError(
                            f"the connection to the relay on {self._where} ended: {connection.ending}"
                        )
            except BaseException:
                await self._disconnect()  # A reply may still be in flight.
                raise
        if reply[0] is not Kind.REPLY:
            raise remote_error(self._where, reply[1].decode(errors="replace"))
        return reply[1]

    async def _connect(self) -> _Connection:
        self._has_news, self._needs_user = True, False
        if isinstance(self._relay, Path):
            return await self._connect_here(self._relay)
        try:
            return await self._connect_through_ssh(self._relay)
        except NeedsUserError:
            self._needs_user = True
            raise

    async def _connect_through_ssh(self, host: SshHost) -> _Connection:
        ssh = await SshProcess.start(host, "sync", "relay", reply_prefix=relay_socket.GREETING_PREFIX)
        try:
            self._check_protocol(ssh.reply)
        except BaseException:
            await ssh.aclose()
            raise
        return _Connection(Link(ssh.reader, ssh.writer), ssh, self._note_news)

    async def _connect_here(self, folder: Path) -> _Connection:
        try:
            attached = await to_thread.run_sync(relay_socket.attach, folder, abandon_on_cancel=True)
        except (RiffdError, OSError) as error:
            raise remote_error(self._where, describe(error)) from None
        reader, writer = await asyncio.open_unix_connection(sock=attached)
        try:
            await reader.readline()
            self._check_protocol((await reader.readline()).removeprefix(relay_socket.GREETING_PREFIX).strip())
        except BaseException:
            writer.transport.abort()
            raise
        return _Connection(Link(reader, writer), None, self._note_news)

    def _check_protocol(self, spoken: bytes) -> None:
        if spoken != b"%d" % relay_socket.PROTOCOL:
            is_newer = not spoken.isdigit() or int(spoken[:9]) > relay_socket.PROTOCOL
            raise NeedsUserError(
                f"the relay on {self._where} is of {'a newer' if is_newer else 'an older'} riffd; "
                f"upgrade riffd {'here' if is_newer else 'there'}, and restart its daemon"
            )

    async def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            await connection.aclose()

    async def close(self) -> None:
        await self._disconnect()


@lru_cache(64)
def _kind_of(statements: str) -> Kind:
    return Kind.WRITE if surql.write_in(statements) else Kind.READ
