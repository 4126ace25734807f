"""All background work as one list, which the daemon runs concurrently and `riffd run --once` runs phase by phase."""

from functools import partial

import anyio
from anyio import to_thread
from loguru import logger

from riffd.api.feature import Feature, Phase, Task
from riffd.base.app import App
from riffd.base.logs import Problems, explain
from riffd.daemon.exclusion_report import exclusion_report
from riffd.editing.maintenance import ArchiveMaintenance
from riffd.ingest.backlog import Backlog
from riffd.ingest.move_tracker import MoveTracker
from riffd.ingest.roster import Roster
from riffd.ingest.scheduler import Scheduler
from riffd.storage.catalog import Catalog
from riffd.storage.scope import Scope
from riffd.views.disk_guard import DiskGuard
from riffd.views.runner import Feed, ViewRunner

_VERIFY_INTERVAL_SECONDS = 3600


def all_tasks(app: App) -> list[Task]:
    """Return the tasks in phase order. Building them subscribes them to the bus, so call this before reading a file."""
    scheduler, warn = app.get(Scheduler), partial(_warn_of_unmatched_exclusions, app)
    guard = app.get(DiskGuard)
    own = [
        Task(Phase.INGEST, guard.run, guard.check),
        Task(Phase.INGEST, scheduler.run, partial(_ingest_once, app), partial(_ingest_last_changes, scheduler)),
        Task(Phase.INGEST, app.get(MoveTracker).run),
        Task(Phase.INGEST, partial(_keep_verifying_the_archive, app)),
        Task(Phase.INGEST, warn, warn),
        *map(_view_task, app.get(ViewRunner).feeds),
    ]
    of_features = [task for feature in app.extensions(Feature) for task in feature.tasks()]
    return sorted([*own, *of_features], key=lambda task: task.phase)


def _view_task(feed: Feed) -> Task:
    async def catch_up() -> None:
        if feed.view.exists():
            await feed.flush()

    return (
        Task(Phase.STORE, feed.run, catch_up, catch_up)
        if feed.view.is_remote
        else Task(Phase.DERIVE, feed.run, catch_up)
    )


async def _ingest_once(app: App) -> None:
    maintenance = app.get(ArchiveMaintenance)
    app.get(Roster).note()
    await maintenance.check_due_entries()
    await app.get(Backlog).read_everything()
    await app.get(MoveTracker).examine(app.get(Catalog).entries)
    await maintenance.check_unhealed_entries()


async def _ingest_last_changes(scheduler: Scheduler) -> None:
    scheduler.follower.retire(0)
    await scheduler.sweep()
    await scheduler.catch_up()


async def _keep_verifying_the_archive(app: App) -> None:
    maintenance, problems = app.get(ArchiveMaintenance), app.get(Problems)
    while True:
        try:
            await maintenance.check_due_entries()
            problems.clear("the archive")
        except Exception as error:
            problems.report("the archive", explain(error))
        await anyio.sleep(_VERIFY_INTERVAL_SECONDS)


async def _warn_of_unmatched_exclusions(app: App) -> None:
    if app.settings.exclude:
        for entry in await to_thread.run_sync(exclusion_report, app.get(Scope), app.get(Catalog)):
            if entry["warning"]:
                logger.warning("{}", entry["warning"])
