"""Answers requests through the daemon, or else from a service of its own that stays open between them."""

import asyncio
import json
import os
import time
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import Any

import anyio
from anyio import to_thread

from riffd import logs, paths
from riffd.api import client
from riffd.api.dispatch import perform
from riffd.errors import RiffdError
from riffd.service.data_folder import BusyError
from riffd.service.service import Service, open_service
from riffd.sessions.configured import load_settings

_STARTING_SECONDS = 30
"""A daemon that is starting or stopping holds the lock and does not listen."""
# A daemon or a command that wants the data folder waits 30 s for it, and tries every 0.05 s.
_IDLE_SECONDS = 2.0
_LONGEST_USE_SECONDS = 10.0
_TURN_SECONDS = 0.15

OnProgress = Callable[[int, int], None]


class Standalone:
    """With no daemon it owns the data folder while requests come, and `run` gives the folder back."""

    def __init__(self) -> None:
        self._stack = AsyncExitStack()
        self._service: Service | None = None
        self._lock = anyio.Lock()
        self._opened = anyio.Event()
        self._used_at = 0.0

    async def ask(self, operation: str, **arguments: object) -> Any:
        deadline = time.monotonic() + _STARTING_SECONDS
        while True:
            with suppress(client.NoDaemonError):
                return await to_thread.run_sync(partial(client.ask_daemon, operation, **arguments))
            try:
                return await self._perform(operation, arguments)
            except BusyError as busy:
                if not busy.by_daemon or time.monotonic() > deadline:
                    raise
                await anyio.sleep(0.05)

    async def report_progress(self, on_progress: OnProgress) -> None:
        while True:
            await anyio.sleep(_TURN_SECONDS)
            with suppress(RiffdError):
                if self._service is None:
                    done, total = await to_thread.run_sync(client.ask_daemon, "progress")
                else:
                    done, total = await perform(self._service, "progress", {})
                if total:
                    on_progress(done, total)

    async def pulse(self) -> str:
        """Changes when the pages do. It never takes the lock, so an open page keeps nothing else waiting."""
        with suppress(client.NoDaemonError):
            return str(await to_thread.run_sync(client.ask_daemon, "pulse"))
        watched = (paths.data_folder() / name for name in ("journal.jsonl", "archive"))
        return "stopped" + "".join(f"-{os.stat(path).st_mtime_ns:x}" for path in watched if path.exists())

    async def _perform(self, operation: str, arguments: dict[str, object]) -> Any:
        async with self._lock:
            if self._service is None:
                self._service = await self._stack.enter_async_context(open_service(load_settings(), "command"))
                self._opened.set()
            changes = len(self._service.journal.changes)
            try:
                result = await perform(self._service, operation, arguments)
                if len(self._service.journal.changes) > changes:
                    await self._service.store.flush()
                return result
            finally:
                self._used_at = time.monotonic()

    async def run(self) -> None:
        try:
            while True:
                await self._opened.wait()
                with anyio.move_on_after(_LONGEST_USE_SECONDS):
                    while self._lock.locked() or time.monotonic() < self._used_at + _IDLE_SECONDS:
                        await anyio.sleep(_TURN_SECONDS)
                async with self._lock:
                    await self.close()
                    await anyio.sleep(_TURN_SECONDS)
        finally:
            await self.close()

    async def close(self) -> None:
        self._service, self._opened = None, anyio.Event()
        with anyio.CancelScope(shield=True):
            await self._stack.aclose()


def ask_once(operation: str, arguments: dict[str, object], on_progress: OnProgress | None = None) -> Any:
    async def ask() -> object:
        standalone = Standalone()
        reporting = asyncio.create_task(standalone.report_progress(on_progress)) if on_progress else None
        try:
            return await standalone.ask(operation, **arguments)
        finally:
            if reporting is not None:
                reporting.cancel()
            await standalone.close()

    logs.configure("warning")
    # Through JSON, so that a command sees the same whoever answers.
    return json.loads(json.dumps(anyio.run(ask)))
