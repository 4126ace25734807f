"""Opens the data folder. The daemon and a command that finds no daemon both start here."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
from loguru import logger

from riffd.api.feature import Feature
from riffd.base import paths
from riffd.base.app import App
from riffd.base.errors import describe
from riffd.base.logs import Problems
from riffd.base.settings import Settings
from riffd.features import feature_classes
from riffd.storage import data_folder
from riffd.storage.catalog import Catalog
from riffd.storage.data_folder import DamageLog, DataFolder
from riffd.storage.journal import Journal
from riffd.storage.scope import Scope

_LOCK_WAIT_SECONDS = 30


def new_app(settings: Settings, *, is_daemon: bool) -> App:
    app = App(settings, is_daemon=is_daemon)
    app.features += [feature(app) for feature in feature_classes()]
    return app


@asynccontextmanager
async def open_app(settings: Settings, *, is_daemon: bool = False) -> AsyncIterator[App]:
    """Raises `BusyError` at once if a daemon owns the data folder. If a command owns it, this waits."""
    app = new_app(settings, is_daemon=is_daemon)
    async with app.resources:
        app.put(DataFolder, data := await _own(app, paths.data_folder()))
        app.put(DamageLog, data.damage)
        await _recover(app)
        yield app


async def _own(app: App, folder: Path) -> DataFolder:
    deadline = time.monotonic() + _LOCK_WAIT_SECONDS
    while True:
        try:
            return app.resources.enter_context(data_folder.own(folder, "daemon" if app.is_daemon else "command"))
        except data_folder.BusyError as busy:
            if busy.by_daemon or time.monotonic() > deadline:
                raise
            await anyio.sleep(0.05)


async def _recover(app: App) -> None:
    """Recovers from a crash, an upgrade, or damage to riffd's own records. Each step imports what it needs."""
    journal, problems, features = app.get(Journal), app.get(Problems), app.extensions(Feature)
    if torn := journal.chain.torn_bytes:
        logger.warning("the journal ends in a torn entry of {} bytes, which is ignored", torn)
    for feature in features:
        feature.finish_writes()
    try:
        _heal(app)
    except OSError as error:
        problems.report("healing", describe(error))
    for fault in journal.chain.faults():
        problems.report(fault, "see `riffd verify`")
    if journal.unfinished or (app.get(DataFolder).path / data_folder.WRITE_MARKER).exists():
        from riffd.editing.changes import Repairer

        await app.get(Repairer).recover()
    for feature in features:
        await feature.recover()


def _heal(app: App) -> None:
    catalog, journal, scope = app.get(Catalog), app.get(Journal), app.get(Scope)
    for key in journal.erased_keys:
        catalog.remove(key)
    journal.heal()
    if app.get(DataFolder).needs_migration:
        from riffd.daemon.migrations import migrate

        migrate(app)
    if app.get(DataFolder).was_restored:
        from riffd.editing.restored_folder import settle

        settle(app.get(DataFolder), catalog, journal)
    if catalog.without_index or catalog.loaded_from_spare:
        from riffd.editing.maintenance import ArchiveMaintenance

        app.get(ArchiveMaintenance).rebuild_indexes(scope)
    if any(scope.may_have_moved(entry.path) for entry in catalog.entries.values()):
        from riffd.ingest.follower import Follower

        app.get(Follower).find_moved_folders()
    for entry in catalog.entries.values() if scope.has_exclusions else ():
        if scope.excludes(entry.path):
            catalog.erase_checkpoints(entry.key)
