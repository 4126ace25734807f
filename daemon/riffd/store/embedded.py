"""Talks to the embedded engine in its child process."""

import os
import struct
import subprocess
import sys
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import anyio
import psutil
from anyio.abc import Process
from anyio.streams.buffered import BufferedByteReceiveStream

from riffd import durable
from riffd.errors import describe_exit, memory_cap
from riffd.store.rpc import UnavailableError, decode_reply, encode_request

_HEADER = struct.Struct("!?I")
_LOCK_RETRIES = 20
_CLOSE_SECONDS = 20


class Embedded:
    def __init__(self, process: Process) -> None:
        assert process.stdin is not None
        assert process.stdout is not None
        self._process = process
        self._requests = process.stdin
        self._replies = BufferedByteReceiveStream(process.stdout)
        self._viewer: uuid.UUID | None = None
        self._is_busy = True
        self._memory_at_start = 0

    @classmethod
    async def start(cls, folder: Path) -> "Embedded":
        durable.make_private_folder(folder)
        command = [sys.executable, "-P", "-m", "riffd.store.engine", str(folder), str(os.getpid())]
        # glibc reserves 64 MiB of addresses for each of the engine's threads, which only a cap makes costly.
        environment = {**os.environ, "MALLOC_ARENA_MAX": "1"} if memory_cap() else None
        for retries_left in range(_LOCK_RETRIES, -1, -1):
            engine = cls(await anyio.open_process(command, stderr=subprocess.DEVNULL, env=environment))
            try:
                await engine._receive()
            except BaseException as error:
                await engine.close()
                # The engine of a daemon that was killed takes a moment to follow it.
                if not (isinstance(error, UnavailableError) and "locked" in str(error) and retries_left):
                    raise
                await anyio.sleep(0.1)
            else:
                break
        engine._memory_at_start = engine.memory_growth()
        return engine

    async def call(self, method: str, *params: object, as_viewer: bool = False) -> Any:
        if as_viewer and self._viewer is None:
            self._viewer = uuid.uuid4()
            await self.call("attach", as_viewer=True)
        request = encode_request(method, params, **({"session": self._viewer} if as_viewer else {}))
        self._is_busy = True
        with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError, OSError):  # Then the reply says why.
            await self._requests.send(_HEADER.pack(True, len(request)) + request)
        return decode_reply(await self._receive())

    async def _receive(self) -> bytes:
        try:
            is_ok, size = _HEADER.unpack(await self._replies.receive_exactly(_HEADER.size))
            payload = await self._replies.receive_exactly(size) if size else b""
        except (anyio.IncompleteRead, anyio.BrokenResourceError, anyio.ClosedResourceError):
            raise UnavailableError(f"the engine's process {describe_exit(await self._process.wait())}") from None
        self._is_busy = False
        if not is_ok:
            raise UnavailableError(payload.decode())
        return payload

    def memory_growth(self) -> int:
        try:
            return psutil.Process(self._process.pid).memory_info().rss - self._memory_at_start
        except psutil.Error:
            return 0

    async def close(self) -> None:
        """An idle engine flushes and exits when its input ends. Only a kill stops one that is in a query."""
        with anyio.CancelScope(shield=True):
            with anyio.move_on_after(0 if self._is_busy else _CLOSE_SECONDS), suppress(anyio.BrokenResourceError):
                await self._requests.aclose()
                await self._process.wait()
            if self._process.returncode is None:
                with suppress(ProcessLookupError):
                    self._process.kill()
            with suppress(anyio.BrokenResourceError, OSError):
                await self._process.aclose()
