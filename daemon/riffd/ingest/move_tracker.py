"""Keeps track of where sessions are: joins what a copy and a delete split, and remembers the projects' folders."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

import anyio
from anyio import to_thread
from loguru import logger

from riffd.base.logs import Problems, explain
from riffd.ingest.scheduler import Scheduler
from riffd.storage.bus import Bus
from riffd.storage.catalog import Catalog
from riffd.storage.copies import Copies
from riffd.storage.entry import Entry
from riffd.storage.events import EntryChanged
from riffd.storage.journal import Journal, Pruned, now
from riffd.storage.projects import Projects
from riffd.storage.write_lock import WriteLock

_PAUSE_SECONDS = 0.2


@dataclass
class MoveTracker:
    _catalog: Catalog
    _journal: Journal
    _copies: Copies
    _projects: Projects
    _scheduler: Scheduler
    _bus: Bus
    _problems: Problems
    _lock: WriteLock

    async def run(self) -> None:
        events, keys = self._bus.subscribe(EntryChanged), list(self._catalog.entries)
        while True:
            try:
                await self.look_at(keys)
                self._problems.clear("following moves")
            except Exception as error:
                self._problems.report("following moves", explain(error))
            await events.wait()
            await anyio.sleep(_PAUSE_SECONDS)
            keys = events.take_keys(self._catalog.entries)

    async def look_at(self, keys: Iterable[str]) -> None:
        entries = list(filter(None, map(self._catalog.entries.get, keys)))
        if due := self._projects.due(self._scheduler.scope.included(entries)):
            await to_thread.run_sync(self._projects.remember, due, abandon_on_cancel=True)
        for entry in entries:
            if self._catalog.entries.get(entry.key) is entry and len(copies := self._catalog.copies_of(entry)) > 1:
                await self._join(copies)

    async def _join(self, copies: list[Entry]) -> None:
        for gone in (copy for copy in copies if not copy.on_disk and copy.versions):
            for heir in (copy for copy in copies if copy.on_disk and self._scheduler.scope.covers(copy.path)):
                if await self._merge(gone, heir):
                    break

    async def _merge(self, gone: Entry, heir: Entry) -> bool:
        """One entry is enough if the other has neither repairs nor bytes of its own."""
        async with self._lock, self._scheduler.paused(path := heir.path), self._scheduler.paused(gone.path):
            await self._scheduler.follow_now(path)
            is_back = gone.on_disk or (os.path.lexists(gone.path) and os.path.realpath(gone.path) == gone.path)
            if is_back or not heir.on_disk or not {gone.key, heir.key} <= self._catalog.entries.keys():
                return False
            if (spare := await to_thread.run_sync(self._spare_of, gone, heir)) is None:
                return False
            logger.info("{} has moved to {}", gone.path, path)
            self._journal.record(Pruned(now(), (), (spare.key,)))
            self._catalog.remove(spare.key)
            self._bus.publish(EntryChanged(spare.key))
            if spare is heir:
                self._scheduler.follower.drop(path)
                self._catalog.note_merged(gone, heir)
                self._scheduler.follower.note_moved(gone, path)
                await self._scheduler.follow_now(path)
            else:
                self._catalog.note_merged(heir, gone)
                self._catalog.save(heir)
            return True

    def _spare_of(self, gone: Entry, heir: Entry) -> Entry | None:
        if not self._copies.are_versions(gone, heir):
            return None
        # The heir's newest version is on the disk, and is archived again at once.
        for spare, kept, versions in ((heir, gone, heir.versions[:-1]), (gone, heir, gone.versions)):
            is_busy = any(change.key == spare.key for change in self._journal.unfinished.values())
            if not (is_busy or self._journal.of(spare.key)) and all(self._copies.holds(kept, v) for v in versions):
                return spare if all(self._catalog.is_intact(kept, version) for version in kept.versions) else None
        return None
