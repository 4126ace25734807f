"""Looks after the archive: reads it back, and heals it."""

import os
import time
from dataclasses import dataclass

import anyio.lowlevel
from anyio import to_thread

from riffd.base.errors import RiffdError
from riffd.base.logs import Problems
from riffd.editing.healing import Healer
from riffd.ingest.scheduler import Scheduler
from riffd.storage.bus import Bus
from riffd.storage.catalog import Catalog
from riffd.storage.data_folder import DamageLog
from riffd.storage.entry import Entry
from riffd.storage.events import EntryChanged
from riffd.storage.journal import Journal
from riffd.storage.scope import Scope
from riffd.storage.write_lock import WriteLock
from riffd.transcript.summary import NO_HISTORY, ArchivedHistory

# Well within the 30 days for which the client keeps the transcript that can heal a copy.
_READ_BACK_SECONDS = 7 * 86400
_ENTRIES_PER_PAUSE = 100


@dataclass
class ArchiveMaintenance:
    _catalog: Catalog
    _journal: Journal
    _damage: DamageLog
    _scheduler: Scheduler
    _bus: Bus
    _problems: Problems
    _lock: WriteLock

    def __post_init__(self) -> None:
        self._healer = Healer(self._catalog, self._journal, self._damage)

    def mend_indexes(self, scope: Scope) -> None:
        self._healer.mend_indexes(
            lambda: (file.path for file in scope.files(side_files=True)), f"{scope.folders[0]}/-riffd-recovered"
        )

    async def check_what_is_due(self) -> None:
        for count, entry in enumerate(list(self._catalog.entries.values()), 1):
            is_recent = 0 <= time.time() - entry.verified_at < _READ_BACK_SECONDS
            if not (is_recent and self._catalog.looks_untouched(entry)):
                await self.check(entry)
            elif count % _ENTRIES_PER_PAUSE == 0:
                await anyio.lowlevel.checkpoint()

    async def check_what_is_in_doubt(self) -> None:
        """A file that could heal its copy may have been found in a new place since."""
        doubted = filter(None, map(self._catalog.entries.get, {key for key, _ in self._healer.in_doubt}))
        for entry in [entry for entry in doubted if entry.on_disk]:
            await self.check(entry)

    async def check(self, entry: Entry) -> None:
        """Read an entry back, and heal it if need be."""
        async with self._lock:
            if self._catalog.entries.get(entry.key) is not entry or entry.key in self._journal.erased_keys:
                return
            before = entry.versions
            self._catalog.recover_unlisted(entry)
            if not await to_thread.run_sync(self._healer.is_sound, entry):
                async with self._scheduler.paused(entry.path):
                    await to_thread.run_sync(self._healer.heal, entry)
                if os.path.isfile(entry.path) and self._scheduler.scope.covers(entry.path):
                    self._catalog.request_check(entry)  # What could not be healed is followed by a fresh copy.
                    await self._scheduler.follow_now(entry.path)
            self._catalog.note_verified(entry)
            if entry.versions:
                self._catalog.save(entry)
            if entry.versions != before:
                self._bus.publish(EntryChanged(entry.key))

    async def current_entry(self, path: str) -> Entry:
        """The file's entry, brought up to date in full and read back."""
        if self._catalog.at(path) is not None or self._scheduler.scope.covers(path):
            async with self._lock:
                await self._scheduler.follow_now(path, in_full=True)
        if (entry := self._catalog.at(path)) is not None:
            await self.check(entry)
        if entry is None or not entry.versions:
            raise RiffdError(f"the archive holds nothing of {path}")
        return entry

    async def known_past(self, path: str) -> ArchivedHistory:
        """What the archive knows of the file as it is now."""
        if (entry := self._catalog.at(path)) is None or not os.path.exists(path):
            return NO_HISTORY
        async with self._lock:
            await self._scheduler.follow_now(path)
        return entry.past

    def needed_versions(self) -> set[tuple[str, int]]:
        """The versions that an undo needs, or that may yet heal a damaged one."""
        changes = [*self._journal.changes.values(), *self._journal.unfinished.values()]
        return {(change.key, change.version) for change in changes} | self._healer.in_doubt
