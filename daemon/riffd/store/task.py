"""Feeds the store writer from the bus. A slow or absent database holds up nothing else."""

import time
from collections.abc import Awaitable, Callable

import anyio
from loguru import logger

from riffd.errors import RiffdError
from riffd.logs import Problems, explain
from riffd.sessions.bus import Bus, Subscription
from riffd.sessions.events import EntryChanged, Event, RepairApplied
from riffd.sessions.pace import gathering_seconds
from riffd.store.writer import StoreWriter

_REST_AFTER_SECONDS = 2
_MAX_RETRY_SECONDS = 5
_SUBJECT = "database"


class StoreTask:
    """If it falls behind the bus, it compares every entry with what is stored."""

    def __init__(self, writer: StoreWriter, bus: Bus, problems: Problems) -> None:
        self.writer = writer
        self._problems = problems
        self._pace = bus.pace
        self._events: Subscription[Event] = bus.subscribe(EntryChanged, RepairApplied)

    @property
    def problem(self) -> str | None:
        return self._problems.current.get(_SUBJECT)

    @property
    def backlog_bytes(self) -> int:
        self._take_events()
        return self.writer.backlog_bytes

    @property
    def is_behind(self) -> bool:
        self._take_events()
        return self.writer.is_behind

    def keys_behind(self) -> list[str]:
        self._take_events()
        return list(self.writer.behind)

    def _take_events(self) -> None:
        self.writer.note_behind(self._events.take_keys(self.writer.projection.catalog.entries))
        self.writer.note_due_outlines()

    async def flush(self) -> bool:
        """Store everything that has happened so far. False if the database is unavailable."""
        self._take_events()
        return await self._attempt(self.writer.catch_up)

    async def _attempt(self, write: Callable[[], Awaitable[None]]) -> bool:
        try:
            try:
                await write()
            except RiffdError:
                if self.problem is not None:
                    raise
                await write()  # One lost connection is not yet an outage.
        except Exception as error:
            self._problems.report(_SUBJECT, explain(error))
            return False
        if self._problems.clear(_SUBJECT):
            logger.info("the database is back, and has caught up")
        return True

    async def run(self, is_busy: Callable[[], bool]) -> None:
        """While anything that protects the user `is_busy`, it stores only what is urgent."""

        live_sessions = 0

        async def keep_up() -> None:
            nonlocal live_sessions
            self._take_events()
            live_sessions = len(self.writer.urgent)
            while not await self.writer.write_batch(only_urgent=is_busy()):
                self._take_events()

        seconds = gathering_seconds(0)
        while True:
            if await self._attempt(keep_up):
                done_at = time.monotonic()
                await self._idle()
                seconds = max(gathering_seconds(0), gathering_seconds(live_sessions) - (time.monotonic() - done_at))
            else:
                seconds = min(2 * seconds, _MAX_RETRY_SECONDS)
            await anyio.sleep(seconds)

    async def _idle(self) -> None:
        while not self.is_behind:
            await self._events.wait(_REST_AFTER_SECONDS)
            if not self.is_behind:
                await self.writer.database.rest(for_long=self._pace.is_still)
            if not self.is_behind:
                await self._pace.doze()
