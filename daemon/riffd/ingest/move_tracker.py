"""Merges the two entries left by copying a file and deleting its original, and fingerprints project folders."""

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
                await self.examine(keys)
                self._problems.clear("following moves")
            except Exception as error:
                self._problems.report("following moves", explain(error))
            await events.wait()
            await anyio.sleep(_PAUSE_SECONDS)
            keys = events.take_keys(self._catalog.entries)

    async def examine(self, keys: Iterable[str]) -> None:
        entries = list(filter(None, map(self._catalog.entries.get, keys)))
        if due := self._projects.due(self._scheduler.scope.included(entries)):
            await to_thread.run_sync(self._projects.remember, due, abandon_on_cancel=True)
        for entry in entries:
            if self._catalog.entries.get(entry.key) is entry and len(copies := self._catalog.copies_of(entry)) > 1:
                await self._join(copies)

    async def _join(self, copies: list[Entry]) -> None:
        for gone in (copy for copy in copies if not copy.on_disk and copy.versions):
            for successor in (copy for copy in copies if copy.on_disk and self._scheduler.scope.covers(copy.path)):
                if await self._merge(gone, successor):
                    break

    async def _merge(self, gone: Entry, successor: Entry) -> bool:
        """Merge the entries if one of them has neither repairs nor unique bytes. Return whether they were merged."""
        async with self._lock, self._scheduler.paused(path := successor.path), self._scheduler.paused(gone.path):
            await self._scheduler.follow_now(path)
            is_back = gone.on_disk or (os.path.lexists(gone.path) and os.path.realpath(gone.path) == gone.path)
            if is_back or not successor.on_disk or not {gone.key, successor.key} <= self._catalog.entries.keys():
                return False
            if (redundant := await to_thread.run_sync(self._redundant_entry, gone, successor)) is None:
                return False
            logger.info("{} has moved to {}", gone.path, path)
            self._journal.record(Pruned(now(), (), (redundant.key,)))
            self._catalog.remove(redundant.key)
            self._bus.publish(EntryChanged(redundant.key))
            if redundant is successor:
                self._scheduler.follower.drop(path)
                self._catalog.note_merged(gone, successor)
                self._scheduler.follower.note_moved(gone, path)
                await self._scheduler.follow_now(path)
            else:
                self._catalog.note_merged(successor, gone)
                self._catalog.save(successor)
            return True

    def _redundant_entry(self, gone: Entry, successor: Entry) -> Entry | None:
        if not self._copies.are_versions(gone, successor):
            return None
        # The successor's newest version is on the disk, and is archived again at once.
        for redundant, kept, versions in ((successor, gone, successor.versions[:-1]), (gone, successor, gone.versions)):
            is_busy = any(change.key == redundant.key for change in self._journal.unfinished.values())
            if not (is_busy or self._journal.of(redundant.key)) and all(self._copies.holds(kept, v) for v in versions):
                return redundant if all(self._catalog.is_intact(kept, version) for version in kept.versions) else None
        return None
