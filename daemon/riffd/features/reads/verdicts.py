"""Stores the hook's verdicts as they are made."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Self, SupportsFloat

import anyio

from riffd.api.feature import Feature
from riffd.base.app import App
from riffd.base.dictionaries import put
from riffd.base.settings import ReadSettings
from riffd.features.reads.history import RepeatedRead
from riffd.features.reads.learning import StalenessThreshold
from riffd.features.reads.responder import HookResponder
from riffd.features.reads.rows import store_live
from riffd.features.tables.rows import RowFactory
from riffd.storage.catalog import Catalog
from riffd.storage.scope import Scope
from riffd.surreal.database import Database
from riffd.surreal.rpc import DatabaseError

_MAX_WAITING = 1000
_WAIT_SECONDS = 60
_GATHER_SECONDS = 1


class HookVerdicts:
    """Buffers the hook's verdicts, and writes them to the `reread` table.

    A verdict is dropped if its session's row or the database stays unavailable. The row is built from the transcript
    later.
    """

    def __init__(
        self,
        settings: ReadSettings,
        catalog: Catalog,
        scope: Scope,
        rows: RowFactory,
        database: Database,
        stale_seconds: SupportsFloat,
        features: Sequence[Feature],
    ) -> None:
        self.live = HookResponder(settings, stale_seconds, catalog, scope, self._keep, features)
        self._catalog = catalog
        self._rows = rows
        self._database = database
        self._waiting: dict[tuple[str, str], RepeatedRead] = {}
        self._arrived = anyio.Event()

    @classmethod
    def build(cls, app: App) -> Self:
        get, features = app.get, app.extensions(Feature)
        return cls(
            app.settings.reads,
            get(Catalog),
            get(Scope),
            get(RowFactory),
            get(Database),
            get(StalenessThreshold),
            features,
        )

    def _keep(self, transcript: str, repeat: RepeatedRead) -> None:
        # Without an id, the call could not be matched to its record, and would count twice.
        if repeat.attempt.id is not None:
            put(self._waiting, (transcript, repeat.attempt.id), repeat, _MAX_WAITING)
            self._arrived.set()

    async def run(self) -> None:
        while True:
            await self._arrived.wait()
            self._arrived = anyio.Event()
            while self._waiting:
                await anyio.sleep(_GATHER_SECONDS)
                await self.flush()

    async def flush(self) -> None:
        waiting = dict(self._waiting)
        # A forgotten session has no entry.
        entries = {key: entry for key in waiting if (entry := self._catalog.at(key[0])) is not None}
        stored: set[str] = set()
        if entries:
            with suppress(DatabaseError):  # The tables view reports an outage.
                found = [(entry, waiting[key]) for key, entry in entries.items()]
                stored = await store_live(self._database, self._rows, found)
        for key, repeat in waiting.items():
            is_done = (key in entries and entries[key].key in stored) or time.time() - repeat.attempt.at > _WAIT_SECONDS
            if is_done and self._waiting.get(key) is repeat:
                del self._waiting[key]
