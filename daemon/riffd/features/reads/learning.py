"""Provides the effective `stale_seconds`. With "auto", the value is learned from the `reread` table."""

from contextlib import suppress
from pathlib import Path
from typing import Self

import anyio
import msgspec

from riffd.base import durable
from riffd.base.app import App
from riffd.base.errors import RiffdError
from riffd.base.settings import ReadSettings
from riffd.features.reads.staleness import (
    MAX_OBSERVATIONS,
    AgeBand,
    Observation,
    StalenessReport,
    bands_of,
    learned_seconds,
)
from riffd.storage.bus import Bus
from riffd.storage.data_folder import DataFolder
from riffd.storage.events import EntryChanged
from riffd.surreal.database import Database

_LEARNING_SECONDS = 300

# A server may hold other people's sessions.
_OBSERVATIONS = """
    SELECT at, [record::id(id)[1], seconds_since, changed, blocked OR signalled = true, insists_on] AS observation
    FROM reread WHERE (changed != NONE OR insists_on != NONE) AND source = "transcript" AND session.origin = $origin
    ORDER BY at DESC LIMIT $limit"""


class StalenessThreshold:
    """The staleness threshold. Its evidence is saved to a file, for use at startup and while the database is down."""

    def __init__(self, settings: ReadSettings, data_folder: Path) -> None:
        self._fixed = None if isinstance(setting := settings.stale_seconds, str) else setting
        self._file = data_folder / "staleness.json"
        self.is_auto = self._fixed is None
        saved: list[AgeBand] = []
        if self.is_auto:
            saved = bands_of([])
            with suppress(OSError, msgspec.DecodeError):  # The evidence can be recomputed from the table.
                saved = msgspec.json.decode(self._file.read_bytes(), type=list[AgeBand])
        self._set_evidence(saved)

    @classmethod
    def build(cls, app: App) -> Self:
        return cls(app.settings.reads, app.get(DataFolder).path)

    def __float__(self) -> float:
        return self._seconds

    def report(self) -> StalenessReport:
        return {"seconds": self._seconds, "is_auto": self.is_auto, "evidence": self._bands}

    def _set_evidence(self, bands: list[AgeBand]) -> None:
        self._bands = bands
        self._seconds = float(learned_seconds(bands) if self._fixed is None else self._fixed)

    async def learn(self, database: Database, origin: str) -> None:
        if not self.is_auto:
            return
        rows = await database.select(_OBSERVATIONS, origin=origin, limit=MAX_OBSERVATIONS)
        if (bands := bands_of(Observation(*row["observation"]) for row in rows)) != self._bands:
            self._set_evidence(bands)
            with suppress(OSError):  # The archive reports a full disk.
                durable.write_durably(self._file, [msgspec.json.encode(bands)], sync=False)

    async def run(self, database: Database, origin: str, bus: Bus) -> None:
        changes = bus.subscribe(EntryChanged)
        while self.is_auto:
            await anyio.sleep(_LEARNING_SECONDS)
            with suppress(RiffdError):  # The tables view reports an outage.
                await self.learn(database, origin)
            await changes.wait()
            changes.take()
