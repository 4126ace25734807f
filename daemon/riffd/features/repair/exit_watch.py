"""Waits for the client of each active session to exit, so that a repair need not wait for the quiet period."""

import time
from collections.abc import Callable

import anyio
from anyio.abc import TaskGroup

from riffd.base import system
from riffd.ingest.liveness import ClientLiveness
from riffd.storage.bus import Bus
from riffd.storage.catalog import Catalog
from riffd.storage.entry import Entry
from riffd.storage.events import EntryChanged

_LISTING_SECONDS = 0.5
_ACTIVE_SECONDS = 10
_MAX_SESSIONS = 256


class ExitWatch:
    """Watches the clients of healthy sessions too, since one in print mode exits moments after it logs a refusal.

    Missing a client only delays the repair, since the quiet period then applies.
    """

    def __init__(self, catalog: Catalog, clients: ClientLiveness, bus: Bus, on_exit: Callable[[Entry], None]) -> None:
        self._catalog = catalog
        self._clients = clients
        self._bus = bus
        self._on_exit = on_exit
        self._awaited: dict[str, int] = {}
        """The pid of each awaited client, by entry key."""
        self._listed_at = float("-inf")

    async def run(self) -> None:
        events = self._bus.subscribe(EntryChanged)
        keys = [entry.key for entry in self._catalog.entries.values() if entry.issues or entry.awaits_client]
        async with anyio.create_task_group() as tasks:
            while True:
                for entry in filter(None, map(self._catalog.entries.get, keys)):
                    self._find_client(entry, tasks)
                await events.wait()
                keys = events.take_keys(self._catalog.entries)

    def _find_client(self, entry: Entry, tasks: TaskGroup) -> None:
        if entry.key in self._awaited or len(self._awaited) >= _MAX_SESSIONS or not entry.on_disk:
            return
        is_active = time.time() - entry.modified_at < _ACTIVE_SECONDS
        if not (is_active or entry.issues or entry.awaits_client) or not entry.is_session or entry.is_subagent:
            return
        # A client that keeps no registry is found only by listing every process.
        if fresh := is_active and time.monotonic() - self._listed_at > _LISTING_SECONDS:
            self._listed_at = time.monotonic()
        client = self._clients.client_of(entry.path, entry.summary, fresh=fresh)
        if client is not None and client.pid is not None:
            self._awaited[entry.key] = client.pid
            tasks.start_soon(self._await_exit, entry.key, client.pid)

    async def _await_exit(self, key: str, pid: int) -> None:
        await system.wait_for_exit(pid)
        del self._awaited[key]
        if (entry := self._catalog.entries.get(key)) is not None:
            self._clients.note_exit(entry.path)
            self._on_exit(entry)
