"""The daemon: one task group that owns every task, from the first sweep to the drain."""

import asyncio
import gc
import os
import signal
import sys
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any

import anyio
from anyio import to_thread
from anyio.abc import TaskStatus
from loguru import logger

from riffd import __version__, system
from riffd.logs import explain
from riffd.service.alerts import LiveDamageWatch
from riffd.service.data_folder import FolderLostError
from riffd.service.service import Service, open_service
from riffd.sessions.exclusion_report import exclusion_report
from riffd.settings import Settings
from riffd.watch.watcher import Watcher

_TICK_SECONDS = 1.0
_BUSY_TICK_SECONDS = 0.25
_STILL_TICK_SECONDS = 5.0
_POLL_SECONDS = 2.0
_RETRY_SECONDS = 3.0
_HOUSEKEEPING_SECONDS = 60
_DRAIN_SECONDS = 10
_SWITCH_SECONDS = 0.0002
"""After each system call, the event loop waits this long for a thread that runs rules or a repair."""
_READ_BACK_SECONDS = 3600

OnProgress = Callable[[int], None]
Serve = Callable[..., Coroutine[Any, Any, None]]
"""A task that answers requests to the service. It reports through `task_status` once it listens."""


async def run(
    settings: Settings, serve: Serve, *, once: bool = False, on_progress: OnProgress | None = None
) -> Service | None:
    """Until SIGTERM or SIGINT. With `once`, it returns the service if it gets to the end of its work before that."""
    with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
        while True:
            try:
                return await _run(settings, serve, signals, once, on_progress)
            except* FolderLostError as lost:
                logger.error("{}; starting again from what is there now", lost.exceptions[0])
            await anyio.sleep(_TICK_SECONDS)  # Whatever is deleting it may not have finished.


async def _run(
    settings: Settings, serve: Serve, signals: AsyncIterator[signal.Signals], once: bool, on_progress: OnProgress | None
) -> Service | None:
    finished = None
    async with open_service(settings, "daemon") as service:
        gc.freeze()  # The imports and the index stay for good, so no collection need visit them.
        gc.enable()
        gc.set_threshold(20_000)  # A batch of rows is many small objects and no garbage.
        sys.setswitchinterval(_SWITCH_SECONDS)
        async with anyio.create_task_group() as tasks:
            await tasks.start(serve, service)
            tasks.start_soon(service.alerts.run)
            tasks.start_soon(_stop_on_signal, signals, tasks.cancel_scope)
            if not once:
                await tasks.start(_Keeper(service).run)  # It is ready sooner with the loop to itself.
            tasks.start_soon(service.store.run, service.backlog.is_protecting)
            await tasks.start(_warn_of_idle_exclusions, service, once)
            if on_progress is not None:
                tasks.start_soon(_report_progress, service, on_progress)
            if once:
                await service.catch_up()
                await service.store.flush()
                await service.detection.catch_up()
                service.data.check_owner()
                finished = service
                tasks.cancel_scope.cancel()
            else:
                tasks.start_soon(service.scheduler.run)
                tasks.start_soon(service.worker.run)
                tasks.start_soon(service.sync.run)
                tasks.start_soon(service.eraser.run, service.bus.pace)
                tasks.start_soon(
                    LiveDamageWatch(service.alerts, service.catalog, service.scope, service.clients, service.bus).run
                )
                tasks.start_soon(service.whereabouts.run)
                tasks.start_soon(service.verdicts.run)
                tasks.start_soon(service.staleness.run, service.database, service.data.origin, service.bus)
                tasks.start_soon(service.detection.run)
                tasks.start_soon(service.duplicate_rate.run)
                tasks.start_soon(service.search.run, lambda: service.backlog.notable_bytes)
                tasks.start_soon(_look_after_the_archive, service)
                tasks.start_soon(_reassure_systemd)
        if not once:
            await _drain(service)
    return finished


async def _warn_of_idle_exclusions(service: Service, once: bool, *, task_status: TaskStatus[None]) -> None:
    """A single run waits for the warnings, and a daemon does not."""
    if not once:
        task_status.started()
    for entry in await to_thread.run_sync(exclusion_report, service.scope, service.catalog):
        if entry["warning"]:
            logger.warning("{}", entry["warning"])
    if once:
        task_status.started()


async def _look_after_the_archive(service: Service) -> None:
    while True:
        for turn in range(_READ_BACK_SECONDS // _HOUSEKEEPING_SECONDS):
            try:
                if not turn:
                    await service.upkeep.check_what_is_due()
                await service.eraser.prune()
                service.problems.clear("the archive")
            except Exception as error:
                service.problems.report("the archive", explain(error))
            await anyio.sleep(_HOUSEKEEPING_SECONDS)


async def _stop_on_signal(signals: AsyncIterator[signal.Signals], scope: anyio.CancelScope) -> None:
    async for number in signals:
        logger.info("stopping on {}, once the work in hand is done", number.name)
        system.notify_systemd("STOPPING=1")
        scope.cancel()


async def _drain(service: Service) -> None:
    """A repair that was under way has finished by now. What is left after the deadline waits for the next start."""
    with anyio.move_on_after(_DRAIN_SECONDS):
        service.follower.retire(0)
        await service.scheduler.sweep()
        with anyio.move_on_after(_DRAIN_SECONDS / 2):
            await service.scheduler.catch_up()
            await service.sync.send_last_changes()
        await service.store.flush()


async def _report_progress(service: Service, on_progress: OnProgress) -> None:
    while True:
        await anyio.sleep(0.2)
        on_progress(service.backlog.bytes + service.scheduler.backlog_bytes)  # What is unread is also to be stored.


async def _reassure_systemd() -> None:
    while (seconds := system.watchdog_seconds()) is not None:
        system.notify_systemd("WATCHDOG=1")
        await anyio.sleep(seconds)


class _Keeper:
    """Feeds file events to the scheduler, and does by the clock what no event announces."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._doubt = anyio.Event()
        self._last = dict.fromkeys(("sweep", "retry", "housekeeping"), float("-inf"))

    async def run(self, *, task_status: TaskStatus[None]) -> None:
        service, loop = self._service, asyncio.get_running_loop()

        def on_change(path: str) -> None:
            loop.call_soon_threadsafe(service.scheduler.on_event, path)
            if path in service.scope.links or (os.path.dirname(path) in service.scope.folders and os.path.islink(path)):
                on_doubt()

        def on_doubt() -> None:
            loop.call_soon_threadsafe(self._doubt_everything)

        with Watcher([], on_change, on_doubt) as watcher:
            await self._tick(watcher)
            logger.info("riffd {} (pid {}) is ready, in {} mode", __version__, os.getpid(), service.settings.mode)
            system.notify_systemd("READY=1")
            task_status.started()
            while True:
                await self._until_next_tick(watcher)
                service.data.check_owner()
                try:
                    await self._tick(watcher)
                    service.problems.clear("housekeeping")
                except Exception as error:
                    service.problems.report("housekeeping", explain(error))

    async def _until_next_tick(self, watcher: Watcher) -> None:
        service, pace = self._service, self._service.bus.pace
        is_waiting = service.follower.awaiting_clients or service.scheduler.failed or watcher.needs_polling
        if pace.is_still and not is_waiting:
            return await pace.doze(min(_STILL_TICK_SECONDS, max(_TICK_SECONDS, service.settings.sweep_seconds)))
        with anyio.move_on_after(_BUSY_TICK_SECONDS if service.follower.awaiting_clients else _TICK_SECONDS):
            await self._doubt.wait()
            await anyio.sleep(0.05)  # New folders come in bursts.
        return None

    def _doubt_everything(self) -> None:
        self._doubt.set()
        self._service.bus.pace.stir()

    def _is_due(self, chore: str, seconds: float) -> bool:
        if is_due := time.monotonic() - self._last[chore] >= seconds:
            self._last[chore] = time.monotonic()
        return is_due

    async def _tick(self, watcher: Watcher) -> None:
        service = self._service
        if service.scope.is_stale:
            self._doubt.set()
        if self._doubt.is_set() and service.scope.refresh():
            service.follower.find_moved_folders()
        watcher.watch_only([*service.scope.folders, *service.scope.side_folders])
        watcher.refresh()
        expected = service.scope.expected_folders
        states = {folder.path: folder.state for folder in watcher.folders if folder.path in expected}
        for path, state in states.items():
            if state != service.backlog.folder_states.get(path):
                logger.log("WARNING" if state.startswith("polled") else "INFO", "{} is {}", path, state)
        if states != service.backlog.folder_states:
            service.roster.note()
        service.backlog.folder_states = states
        interval = min(service.settings.sweep_seconds, _POLL_SECONDS if watcher.needs_polling else float("inf"))
        if self._is_due("sweep", 0 if self._doubt.is_set() else interval):
            self._doubt = anyio.Event()
            await service.scheduler.sweep()
        service.backlog.stage()  # So that its pace is known before anyone asks.
        service.scheduler.recheck_live()
        if self._is_due("retry", _RETRY_SECONDS):
            for path in service.scheduler.failed:
                service.scheduler.queue(path)
            if service.journal.unfinished and not service.repairer.lock.locked():
                await service.repairer.recover()
        if self._is_due("housekeeping", _HOUSEKEEPING_SECONDS) and not service.repairer.lock.locked():
            for path in service.follower.retire():
                service.scheduler.queue(path)
            service.store.writer.note_behind(service.store.writer.aged_out())
