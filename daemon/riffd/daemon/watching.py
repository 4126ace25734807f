"""Feeds file events to the scheduler, and runs the periodic work that no event triggers."""

import asyncio
import os
import time
from dataclasses import dataclass

import anyio
from anyio.abc import TaskStatus
from loguru import logger

from riffd import __version__
from riffd.base import system
from riffd.base.logs import Problems, explain
from riffd.base.settings import Settings
from riffd.editing.changes import Repairer
from riffd.ingest.backlog import Backlog
from riffd.ingest.follower import Follower
from riffd.ingest.roster import Roster
from riffd.ingest.scheduler import Scheduler
from riffd.ingest.watcher import Watcher
from riffd.storage.bus import Bus
from riffd.storage.data_folder import DataFolder
from riffd.storage.journal import Journal
from riffd.storage.scope import Scope

_TICK_SECONDS = 1.0


_BUSY_TICK_SECONDS = 0.25


_IDLE_TICK_SECONDS = 5.0


_POLL_SECONDS = 2.0


_RETRY_SECONDS = 3.0


_HOUSEKEEPING_SECONDS = 60


@dataclass
class FolderWatch:
    _settings: Settings
    _data: DataFolder
    _scope: Scope
    _journal: Journal
    _scheduler: Scheduler
    _follower: Follower
    _backlog: Backlog
    _roster: Roster
    _repairer: Repairer
    _bus: Bus
    _problems: Problems

    def __post_init__(self) -> None:
        self._invalidated = anyio.Event()
        self._last = dict.fromkeys(("sweep", "retry", "housekeeping"), float("-inf"))

    async def run(self, *, task_status: TaskStatus[None]) -> None:
        loop = asyncio.get_running_loop()

        def on_change(path: str) -> None:
            loop.call_soon_threadsafe(self._scheduler.on_event, path)
            if path in self._scope.links or (os.path.dirname(path) in self._scope.folders and os.path.islink(path)):
                on_invalidate()

        def on_invalidate() -> None:
            loop.call_soon_threadsafe(self._invalidate_all)

        with Watcher([], on_change, on_invalidate) as watcher:
            await self._tick(watcher)
            logger.info("riffd {} (pid {}) is ready, in {} mode", __version__, os.getpid(), self._settings.mode)
            system.notify_systemd("READY=1")
            task_status.started()
            while True:
                await self._until_next_tick(watcher)
                self._data.check_owner()
                try:
                    await self._tick(watcher)
                    self._problems.clear("housekeeping")
                except Exception as error:
                    self._problems.report("housekeeping", explain(error))

    async def _until_next_tick(self, watcher: Watcher) -> None:
        pace = self._bus.pace
        is_waiting = self._follower.awaiting_clients or self._scheduler.failed or watcher.needs_polling
        if pace.is_idle and not is_waiting:
            return await pace.sleep_while_idle(
                min(_IDLE_TICK_SECONDS, max(_TICK_SECONDS, self._settings.sweep_seconds))
            )
        with anyio.move_on_after(_BUSY_TICK_SECONDS if self._follower.awaiting_clients else _TICK_SECONDS):
            await self._invalidated.wait()
            await anyio.sleep(0.05)  # New folders come in bursts.
        return None

    def _invalidate_all(self) -> None:
        self._invalidated.set()
        self._bus.pace.note_activity()

    def _is_due(self, task: str, seconds: float) -> bool:
        if is_due := time.monotonic() - self._last[task] >= seconds:
            self._last[task] = time.monotonic()
        return is_due

    async def _tick(self, watcher: Watcher) -> None:
        if self._scope.is_stale:
            self._invalidated.set()
        if self._invalidated.is_set() and self._scope.refresh():
            self._follower.find_moved_folders()
        watcher.watch_only([*self._scope.folders, *self._scope.side_folders])
        watcher.refresh()
        expected = self._scope.expected_folders
        states = {folder.path: folder.state for folder in watcher.folders if folder.path in expected}
        for path, state in states.items():
            if state != self._backlog.folder_states.get(path):
                logger.log("WARNING" if state.startswith("polled") else "INFO", "{} is {}", path, state)
        if states != self._backlog.folder_states:
            self._roster.note()
        self._backlog.folder_states = states
        interval = min(self._settings.sweep_seconds, _POLL_SECONDS if watcher.needs_polling else float("inf"))
        if self._is_due("sweep", 0 if self._invalidated.is_set() else interval):
            self._invalidated = anyio.Event()
            await self._scheduler.sweep()
        self._backlog.stage()  # This samples the progress, so that an estimate is ready when someone asks.
        self._scheduler.recheck_live()
        if self._is_due("retry", _RETRY_SECONDS):
            for path in self._scheduler.failed:
                self._scheduler.queue(path)
            if self._journal.unfinished and not self._repairer.lock.locked():
                await self._repairer.recover()
        if self._is_due("housekeeping", _HOUSEKEEPING_SECONDS) and not self._repairer.lock.locked():
            for path in self._follower.retire():
                self._scheduler.queue(path)
