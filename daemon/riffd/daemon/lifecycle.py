"""The daemon: one task group that owns every task, from the first sweep to the last write."""

import gc
import signal
import sys
from collections.abc import AsyncIterator, Callable

import anyio
from loguru import logger

from riffd.api.alerts import Alerts
from riffd.api.feature import Phase, Task
from riffd.base import system
from riffd.base.app import App
from riffd.base.settings import Settings
from riffd.daemon.opening import open_app
from riffd.daemon.socket import serve
from riffd.daemon.tasks import all_tasks
from riffd.daemon.watching import FolderWatch
from riffd.ingest.backlog import Backlog
from riffd.ingest.scheduler import Scheduler
from riffd.storage.data_folder import DataFolder, FolderLostError

_RESTART_SECONDS = 1
_DRAIN_SECONDS = 10
_SWITCH_SECONDS = 0.0002
"""After each system call, the event loop waits this long for the GIL while a thread runs rules or a repair."""

OnProgress = Callable[[int], None]


async def run(settings: Settings, *, once: bool = False, on_progress: OnProgress | None = None) -> App | None:
    """Runs until SIGTERM or SIGINT. With `once`, it returns the app if it finishes its work before such a signal."""
    with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
        while True:
            try:
                return await _run(settings, signals, once, on_progress)
            except* FolderLostError as lost:
                logger.error("{}; starting again from what is there now", lost.exceptions[0])
            await anyio.sleep(_RESTART_SECONDS)  # Whatever is deleting the folder may not have finished.


async def _run(
    settings: Settings, signals: AsyncIterator[signal.Signals], once: bool, on_progress: OnProgress | None
) -> App | None:
    finished = None
    async with open_app(settings, is_daemon=True) as app:
        work = all_tasks(app)
        gc.freeze()  # The imports and the catalog are permanent, so no collection has to visit them.
        gc.enable()
        gc.set_threshold(20_000)  # A batch of rows is many small objects and no garbage.
        sys.setswitchinterval(_SWITCH_SECONDS)
        async with anyio.create_task_group() as group:
            await group.start(serve, app)
            group.start_soon(app.get(Alerts).run)
            group.start_soon(_stop_on_signal, signals, group.cancel_scope)
            if on_progress is not None:
                group.start_soon(_report_progress, app, on_progress)
            if not once:
                await group.start(app.get(FolderWatch).run)  # It starts faster before the other tasks run.
                group.start_soon(_ping_systemd_watchdog)
            for task in work:
                # In a single run, only the database works in the background, since its engine has a core of its own.
                if task.run is not None and (not once or task.phase is Phase.STORE):
                    group.start_soon(task.run)
            if once:
                await catch_up(work)
                app.get(DataFolder).check_owner()
                finished = app
                group.cancel_scope.cancel()
        if not once:
            await _drain(work)
    return finished


async def catch_up(work: list[Task]) -> None:
    for task in work:
        if task.catch_up is not None:
            await task.catch_up()


async def _drain(work: list[Task]) -> None:
    """Any running repair has finished by now. Work that is left after the deadline waits for the next start."""
    with anyio.move_on_after(_DRAIN_SECONDS):
        halfway = anyio.current_time() + _DRAIN_SECONDS / 2
        for task in work:
            with anyio.CancelScope(deadline=float("inf") if task.phase is Phase.STORE else halfway):
                if task.drain is not None:
                    await task.drain()


async def _stop_on_signal(signals: AsyncIterator[signal.Signals], scope: anyio.CancelScope) -> None:
    async for number in signals:
        logger.info("stopping on {}, once the work in hand is done", number.name)
        system.notify_systemd("STOPPING=1")
        scope.cancel()


async def _report_progress(app: App, on_progress: OnProgress) -> None:
    while True:
        await anyio.sleep(0.2)
        on_progress(app.get(Backlog).bytes + app.get(Scheduler).backlog_bytes)  # Unread bytes also have to be stored.


async def _ping_systemd_watchdog() -> None:
    while (seconds := system.watchdog_seconds()) is not None:
        system.notify_systemd("WATCHDOG=1")
        await anyio.sleep(seconds)
