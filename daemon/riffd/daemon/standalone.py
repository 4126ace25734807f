"""Answers requests through the daemon, or else from an app of its own that stays open between them."""

import asyncio
import json
import os
import time
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from typing import cast

import anyio
import msgspec
from anyio import to_thread

from riffd.api import client
from riffd.api.feature import Feature
from riffd.api.request import Request, Result
from riffd.api.requests import ProgressRequest, PulseRequest
from riffd.base import logs, paths
from riffd.base.app import App
from riffd.base.errors import RiffdError
from riffd.daemon.dispatch import decode_request, perform
from riffd.daemon.opening import open_app
from riffd.storage.data_folder import BusyError
from riffd.storage.journal import Journal
from riffd.storage.load_settings import load_settings

_STARTING_SECONDS = 30
"""A daemon that is starting or stopping holds the lock and does not listen."""
# A daemon or a command that wants the data folder waits 30 s for it, and tries every 0.05 s.
_IDLE_SECONDS = 2.0
_LONGEST_USE_SECONDS = 10.0
_TURN_SECONDS = 0.15

OnProgress = Callable[[int, int], None]


class Standalone:
    """Without a daemon, this owns the data folder while requests keep coming, and `run` releases it."""

    def __init__(self) -> None:
        self._stack = AsyncExitStack()
        self._app: App | None = None
        self._lock = anyio.Lock()
        self._opened = anyio.Event()
        self._used_at = 0.0

    async def ask(self, request: Request[Result]) -> Result:
        deadline = time.monotonic() + _STARTING_SECONDS
        while True:
            with suppress(client.NoDaemonError):
                return await to_thread.run_sync(client.ask_daemon, request)
            try:
                return await self._perform(request)
            except BusyError as busy:
                if not busy.by_daemon or time.monotonic() > deadline:
                    raise
                await anyio.sleep(0.05)

    async def report_progress(self, on_progress: OnProgress) -> None:
        while True:
            await anyio.sleep(_TURN_SECONDS)
            with suppress(RiffdError):
                if self._app is None:
                    done, total = await to_thread.run_sync(client.ask_daemon, ProgressRequest())
                else:
                    done, total = await perform(self._app, ProgressRequest())
                if total:
                    on_progress(done, total)

    async def pulse(self) -> str:
        """Return a value that changes whenever the pages do. This takes no lock, so an open page blocks nothing."""
        with suppress(client.NoDaemonError):
            return str(await to_thread.run_sync(client.ask_daemon, PulseRequest()))
        watched = (paths.data_folder() / name for name in ("journal.jsonl", "archive"))
        return "stopped" + "".join(f"-{os.stat(path).st_mtime_ns:x}" for path in watched if path.exists())

    async def _perform(self, request: Request[Result]) -> Result:
        async with self._lock:
            if self._app is None:
                self._app = await self._stack.enter_async_context(open_app(load_settings()))
                self._opened.set()
            changes = len(self._app.get(Journal).changes)
            try:
                result = await perform(self._app, decode_request(type(request), msgspec.to_builtins(request)))
                if len(self._app.get(Journal).changes) > changes:
                    for feature in self._app.extensions(Feature):
                        await feature.after_changes()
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
        self._app, self._opened = None, anyio.Event()
        with anyio.CancelScope(shield=True):
            await self._stack.aclose()


def ask_once(request: Request[Result], on_progress: OnProgress | None = None) -> Result:
    async def ask() -> object:
        standalone = Standalone()
        reporting = asyncio.create_task(standalone.report_progress(on_progress)) if on_progress else None
        try:
            return await standalone.ask(request)
        finally:
            if reporting is not None:
                reporting.cancel()
            await standalone.close()

    logs.configure("warning")
    # The JSON round trip gives a command the same types as a daemon's reply would.
    return cast(Result, json.loads(json.dumps(anyio.run(ask))))
