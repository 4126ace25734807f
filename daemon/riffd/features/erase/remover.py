"""Removes sessions and versions from the archive for a `forget` or a `prune` job."""

from collections import Counter
from contextlib import AsyncExitStack
from dataclasses import dataclass

from riffd.base.settings import ArchiveSettings
from riffd.editing.maintenance import ArchiveMaintenance
from riffd.features.erase.pruning import versions_to_prune
from riffd.ingest.scheduler import Scheduler
from riffd.storage.bus import Bus
from riffd.storage.catalog import Catalog
from riffd.storage.entry import Entry
from riffd.storage.events import EntryChanged
from riffd.storage.job_ledger import JobState
from riffd.storage.jobs import Job
from riffd.storage.journal import Journal, Pruned, now
from riffd.storage.manifest import Version
from riffd.storage.tombstones import ForgetTarget, Forgotten
from riffd.storage.write_lock import WriteLock


@dataclass
class Remover:
    """`forget` and `prune` first record exactly which entries the job covers. `remove` relies only on that record."""

    _catalog: Catalog
    _journal: Journal
    _scheduler: Scheduler
    _maintenance: ArchiveMaintenance
    _bus: Bus
    _lock: WriteLock

    async def forget(self, target: ForgetTarget, job: Job) -> Forgotten:
        async with self._lock, AsyncExitStack() as pauses:
            entries = await self._pause_all(target, pauses)
            paths = tuple(entry.path for entry in entries)
            repaired = {change.key for change in self._journal.changes.values() if target.reaches(change.path)}
            keys = (
                *(entry.key for entry in entries),
                *self._catalog.copies_without_index([target.path, *paths]),
                *sorted(repaired - self._catalog.entries.keys()),
            )
            self._journal.record(forgotten := Forgotten(now(), target.path, keys, paths, target.conversation, job))
            for path in paths:
                self._scheduler.follower.drop(path)
            self.remove(self._journal.jobs[job.id])
        return forgotten

    async def _pause_all(self, target: ForgetTarget, pauses: AsyncExitStack) -> list[Entry]:
        """Pause the archiving of all the target's files, and return their entries.

        It repeats until no new entry appears, because a live session can gain files in the meantime.
        """
        paused = set[str]()
        while True:
            entries = target.entries(self._catalog)
            if not (others := [entry.path for entry in entries if entry.path not in paused]):
                return entries
            for other in others:
                paused.add(other)
                await pauses.enter_async_context(self._scheduler.paused(other))
                await self._scheduler.follow_now(other)

    async def prune(self, limits: ArchiveSettings) -> bool:
        """Returns whether anything was over the limits."""
        if not (limits.max_megabytes or limits.max_days):
            return False
        for entry in {entry.key: entry for entry, _ in self._versions_to_prune(limits)}.values():
            await self._maintenance.check(entry)  # The data that makes a version redundant must itself be intact.
        async with self._lock:
            if not (chosen := self._versions_to_prune(limits)):
                return False
            dropped = Counter(entry.key for entry, _ in chosen)
            emptied = {e.key for e, _ in chosen if dropped[e.key] == len(e.versions) and not e.on_disk}
            versions, job = tuple((entry.key, version.number) for entry, version in chosen), Job(kind="prune")
            self._journal.record(Pruned(now(), versions, tuple(sorted(emptied)), job))
            self.remove(self._journal.jobs[job.id])
        return True

    def _versions_to_prune(self, limits: ArchiveSettings) -> list[tuple[Entry, Version]]:
        needed = self._maintenance.needed_versions()
        return versions_to_prune(
            self._catalog, needed, limits.max_megabytes * 1e6, limits.max_days, limits.prune_only_copies
        )

    def remove(self, state: JobState) -> None:
        """Delete what the job covers.

        A repeated call deletes nothing newer, because keys and version numbers are never reused.
        """
        for key in state.keys:
            if key in self._journal.erased_keys:
                self._catalog.remove(key)
            elif (entry := self._catalog.entries.get(key)) is not None:
                for version in [each for each in entry.versions if (key, each.number) in self._journal.pruned]:
                    self._catalog.drop_version(entry, version)
            self._bus.publish(EntryChanged(key))
