"""Looks after the archive in the background: reads it back, heals it, and keeps it within its limits."""

import os
import time
from collections import Counter

import anyio.lowlevel
from anyio import to_thread

from riffd.archive.archive import Archive
from riffd.archive.entry import Entry, Version
from riffd.archive.pruning import over_the_limits
from riffd.repair.healing import Healer
from riffd.repair.journal import Journal, Pruned, now
from riffd.service.bus import Bus, EntryChanged
from riffd.service.sync import Sync
from riffd.settings import ArchiveSettings

# Well within the 30 days for which the client keeps the transcript that can heal a copy.
_READ_BACK_SECONDS = 7 * 86400
_ENTRIES_PER_PAUSE = 100


class Upkeep:
    def __init__(
        self, archive: Archive, journal: Journal, healer: Healer, sync: Sync, bus: Bus, lock: anyio.Lock
    ) -> None:
        self._archive = archive
        self._journal = journal
        self._healer = healer
        self._sync = sync
        self._bus = bus
        self._lock = lock

    async def check_what_is_due(self) -> None:
        for count, entry in enumerate(list(self._archive.entries.values()), 1):
            is_recent = 0 <= time.time() - entry.verified_at < _READ_BACK_SECONDS
            if not (is_recent and self._archive.looks_untouched(entry)):
                await self.check(entry)
            elif count % _ENTRIES_PER_PAUSE == 0:
                await anyio.lowlevel.checkpoint()

    async def check(self, entry: Entry) -> None:
        """Read an entry back, and heal it if need be."""
        async with self._lock:
            if self._archive.entries.get(entry.key) is not entry or entry.key in self._journal.erased_keys:
                return
            before = entry.versions
            self._archive.recover_unlisted(entry)
            if not await to_thread.run_sync(self._healer.is_sound, entry):
                async with self._sync.paused(entry.path):
                    await to_thread.run_sync(self._healer.heal, entry)
                if os.path.isfile(entry.path) and self._sync.scope.covers(entry.path):
                    entry.checked_with = ""  # What could not be healed is followed by a fresh copy.
                    await self._sync.sync_now(entry.path)
            entry.verified_at = time.time()
            if entry.versions:
                self._archive.save(entry)
            if entry.versions != before:
                self._bus.publish(EntryChanged(entry.key))

    async def prune(self, limits: ArchiveSettings) -> None:
        if not (limits.max_megabytes or limits.max_days):
            return
        for entry in {entry.key: entry for entry, _ in self._over(limits)}.values():
            await self.check(entry)  # What makes a version redundant must itself be whole.
        async with self._lock:
            if not (chosen := self._over(limits)):
                return
            dropped = Counter(entry.key for entry, _ in chosen)
            emptied = {e.key for e, _ in chosen if dropped[e.key] == len(e.versions) and not e.on_disk}
            self._journal.record(Pruned(now(), tuple((e.key, v.number) for e, v in chosen), tuple(sorted(emptied))))
            for entry, version in chosen:
                self._archive.remove(entry.key) if entry.key in emptied else self._archive.drop_version(entry, version)
                self._bus.publish(EntryChanged(entry.key))

    def _over(self, limits: ArchiveSettings) -> list[tuple[Entry, Version]]:
        changes = [*self._journal.changes.values(), *self._journal.unfinished.values()]
        needed = {(change.key, change.version) for change in changes} | self._healer.in_doubt
        return over_the_limits(
            self._archive, needed, limits.max_megabytes * 1e6, limits.max_days, limits.prune_only_copies
        )
