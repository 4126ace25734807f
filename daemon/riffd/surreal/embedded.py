"""Talks to the embedded engine in its child process."""

import os
import socket
import struct
import subprocess
import sys
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import anyio
import psutil
from anyio.abc import Process, UNIXSocketStream
from anyio.streams.buffered import BufferedByteStream

from riffd.base import durable
from riffd.base.errors import describe_exit
from riffd.surreal.rpc import UnavailableError, decode_reply, encode_request

_HEADER = struct.Struct("!?I")
_LOCK_RETRIES = 20
_CLOSE_SECONDS = 20
_MAX_START_BYTES = 48 << 20
_GONE = (anyio.IncompleteRead, anyio.BrokenResourceError, anyio.ClosedResourceError, OSError)

_ENVIRONMENT = {
    # A query may never release its thread, so another thread has to be free, even on one core.
    "TOKIO_WORKER_THREADS": "3",
    "RUST_MIN_STACK": str(10 << 20),
    # glibc would give each thread its own heap, which reserves 64 MiB of address space.
    "MALLOC_ARENA_MAX": "1",
}


class Embedded:
    """The owner and the viewer each have a socket. `_sockets` and `_is_busy` are indexed by `as_viewer`."""

    def __init__(self, process: Process, sockets: list[BufferedByteStream]) -> None:
        self._process = process
        self._sockets = sockets
        self._is_busy = [True, False]
        self._viewer: uuid.UUID | None = None
        self._memory_at_start = 0

    @classmethod
    async def start(cls, folder: Path, *, is_durable: bool = False) -> "Embedded":
        """With `is_durable`, each commit is flushed to the disk before it is acknowledged."""
        durable.make_private_folder(folder)
        engine = await cls._open(folder, is_durable)
        # Opening sometimes compacts the store, which takes as much memory as its rows and never releases it.
        if engine._memory_at_start > _MAX_START_BYTES:
            await engine.close()
            engine = await cls._open(folder, is_durable)
        return engine

    @classmethod
    async def _open(cls, folder: Path, is_durable: bool) -> "Embedded":
        for retries_left in range(_LOCK_RETRIES, -1, -1):
            engine = await cls._spawn(folder, is_durable)
            try:
                await engine._receive(as_viewer=False)
            except BaseException as error:
                await engine.close()
                # The engine of a killed daemon takes a moment to exit.
                if not (isinstance(error, UnavailableError) and "locked" in str(error) and retries_left):
                    raise
                await anyio.sleep(0.1)
            else:
                break
        engine._memory_at_start = engine.memory_growth()
        return engine

    @classmethod
    async def _spawn(cls, folder: Path, is_durable: bool) -> "Embedded":
        ours, theirs = zip(socket.socketpair(), socket.socketpair(), strict=True)
        with theirs[0], theirs[1], anyio.CancelScope(shield=True):
            descriptors, quiet = [each.fileno() for each in theirs], subprocess.DEVNULL
            arguments = map(str, (folder, os.getpid(), *descriptors))
            command = [sys.executable, "-P", "-m", "riffd.surreal.engine", *arguments, *["durable"] * is_durable]
            process = await anyio.open_process(
                command, stdin=quiet, stdout=quiet, stderr=quiet, env=os.environ | _ENVIRONMENT, pass_fds=descriptors
            )
            sockets = [BufferedByteStream(await UNIXSocketStream.from_socket(each)) for each in ours]
        return cls(process, sockets)

    async def call(self, method: str, *params: object, as_viewer: bool = False) -> Any:
        return decode_reply(await self.exchange(method, *params, as_viewer=as_viewer))

    async def exchange(self, method: str, *params: object, as_viewer: bool = False) -> bytes:
        """A request without a session runs as the owner."""
        if as_viewer and self._viewer is None:
            self._viewer = uuid.uuid4()
            await self.call("attach", as_viewer=True)
        _, request = encode_request(method, params, **({"session": self._viewer} if as_viewer else {}))
        return await self.forward(request, as_viewer=as_viewer)

    async def forward(self, request: bytes, *, as_viewer: bool = False) -> bytes:
        """Run a request that is already encoded."""
        self._is_busy[as_viewer] = True
        with suppress(*_GONE):  # `_receive` then reports the cause.
            await self._sockets[as_viewer].send(_HEADER.pack(True, len(request)) + request)
        return await self._receive(as_viewer)

    async def _receive(self, as_viewer: bool) -> bytes:
        replies = self._sockets[as_viewer]
        try:
            is_ok, size = _HEADER.unpack(await replies.receive_exactly(_HEADER.size))
            payload = await replies.receive_exactly(size) if size else b""
        except _GONE:
            raise UnavailableError(f"the engine's process {describe_exit(await self._process.wait())}") from None
        self._is_busy[as_viewer] = False
        if not is_ok:
            raise UnavailableError(payload.decode())
        return payload

    @property
    def is_open(self) -> bool:
        return self._process.returncode is None

    def memory_growth(self) -> int:
        try:
            return psutil.Process(self._process.pid).memory_info().rss - self._memory_at_start
        except psutil.Error:
            return 0

    async def stop_viewer(self) -> None:
        self._kill()

    async def close(self) -> None:
        """An idle engine flushes and exits when its input ends. An engine that is running a query has to be killed."""
        with anyio.CancelScope(shield=True):
            with anyio.move_on_after(0 if any(self._is_busy) else _CLOSE_SECONDS), suppress(*_GONE):
                await self._sockets[False].send_eof()
                await self._process.wait()
            self._kill()
            await self._process.aclose()
            for each in self._sockets:
                await each.aclose()

    def _kill(self) -> None:
        if self._process.returncode is None:
            with suppress(ProcessLookupError):
                self._process.kill()
