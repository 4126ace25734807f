"""Removes sessions and versions from the archive for a `forget` or a `prune` job."""

from collections import Counter
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass

from riffd.features.erase.pruning import Candidate, sessions_losing_a_copy, size_of
from riffd.ingest.scheduler import Scheduler
from riffd.storage.bus import Bus
from riffd.storage.catalog import Catalog
from riffd.storage.disk import Disk
from riffd.storage.entry import Entry
from riffd.storage.events import EntryChanged
from riffd.storage.job_ledger import JobState
from riffd.storage.jobs import Job
from riffd.storage.journal import Journal, Pruned, now
from riffd.storage.tombstones import ForgetIndex, ForgetTarget, Forgotten
from riffd.storage.write_lock import WriteLock


@dataclass
class Remover:
    """`forget` and `prune` first record exactly which entries the job covers. `remove` relies only on that record."""

    _catalog: Catalog
    _journal: Journal
    _scheduler: Scheduler
    _disk: Disk
    _bus: Bus
    _lock: WriteLock

    async def forget(self, target: ForgetTarget, job: Job, index: ForgetIndex | None = None) -> Forgotten:
        async with self._lock, AsyncExitStack() as pauses:
            entries = await self._pause_all(target, index, pauses)
            paths = tuple(entry.path for entry in entries)
            repaired = {change.key for change in self._journal.changes.values() if target.reaches(change.path)}
            keys = (
                *(entry.key for entry in entries),
                *self._catalog.copies_without_index([target.path, *paths]),
                *sorted(repaired - self._catalog.entries.keys()),
            )
            self._free_the_reserve()
            self._journal.record(forgotten := Forgotten(now(), target.path, keys, paths, target.conversation, job))
            for path in paths:
                self._scheduler.follower.drop(path)
            self.remove(self._journal.jobs[job.id])
        return forgotten

    async def _pause_all(self, target: ForgetTarget, index: ForgetIndex | None, pauses: AsyncExitStack) -> list[Entry]:
        """Pause the archiving of all the target's files, and return their entries.

        It repeats until no new entry appears, because a live session can gain files in the meantime.
        """
        paused = set[str]()
        while True:
            entries = index.entries_of(target) if index else target.entries(self._catalog)
            if not (others := [entry.path for entry in entries if entry.path not in paused]):
                return entries
            for other in others:
                paused.add(other)
                await pauses.enter_async_context(self._scheduler.paused(other))
                await self._scheduler.follow_now(other)

    def prune(self, chosen: Sequence[Candidate]) -> None:
        """The caller holds the write lock."""
        dropped = Counter(each.entry.key for each in chosen)
        emptied = {e.key for e, *_ in chosen if dropped[e.key] == len(e.versions) and not e.on_disk}
        versions, job = tuple((each.entry.key, each.version.number) for each in chosen), Job(kind="prune")
        self._free_the_reserve()
        self._journal.record(
            Pruned(now(), versions, tuple(sorted(emptied)), job, size_of(chosen), sessions_losing_a_copy(chosen))
        )
        self.remove(self._journal.jobs[job.id])

    def _free_the_reserve(self) -> None:
        if self._disk.space().is_full:
            self._disk.release_reserve()

    def remove(self, state: JobState) -> None:
        """Delete what the job covers.

        A repeated call deletes nothing newer, because keys and version numbers are never reused.
        """
        for key in state.keys:
            if key in self._journal.erased_keys:
                self._catalog.remove(key)
            elif (entry := self._catalog.entries.get(key)) is not None:
                for version in [each for each in entry.versions if (key, each.number) in self._journal.pruned]:
                    if entry.is_only_copy(version):
                        self._catalog.request_check(entry)  # An issue may offer to restore this version.
                    self._catalog.drop_version(entry, version)
            self._bus.publish(EntryChanged(key))
