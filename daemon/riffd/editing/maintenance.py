"""Verifies the archive by reading it back, and heals it."""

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

# This is well within the 30 days for which the client keeps the transcript that can heal an archived copy.
_VERIFY_INTERVAL_SECONDS = 7 * 86400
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

    def rebuild_indexes(self, scope: Scope) -> None:
        self._healer.rebuild_indexes(
            lambda: (file.path for file in scope.files(side_files=True)), f"{scope.folders[0]}/-riffd-recovered"
        )

    async def check_due_entries(self) -> None:
        for count, entry in enumerate(self._catalog.entries.values(), 1):
            is_recent = 0 <= time.time() - entry.verified_at < _VERIFY_INTERVAL_SECONDS
            if not (is_recent and self._catalog.looks_unmodified(entry)):
                await self.check(entry)
            elif count % _ENTRIES_PER_PAUSE == 0:
                await anyio.lowlevel.checkpoint()

    async def check_unhealed_entries(self) -> None:
        """Retry the entries that could not be healed, since a file that can heal one may have been found since."""
        unhealed = filter(None, map(self._catalog.entries.get, self.unhealed_keys))
        for entry in [entry for entry in unhealed if entry.on_disk]:
            await self.check(entry)

    async def check(self, entry: Entry) -> None:
        """Verify an entry by reading it back, and heal it if it is damaged."""
        async with self._lock:
            if self._catalog.entries.get(entry.key) is not entry or entry.key in self._journal.erased_keys:
                return
            before = entry.versions
            self._catalog.recover_unlisted(entry)
            if not await to_thread.run_sync(self._healer.is_sound, entry):
                async with self._scheduler.paused(entry.path):
                    await to_thread.run_sync(self._healer.heal, entry)
                if os.path.isfile(entry.path) and self._scheduler.scope.covers(entry.path):
                    self._catalog.request_check(entry)  # Archive the file afresh in case healing failed.
                    await self._scheduler.follow_now(entry.path)
            self._catalog.note_verified(entry)
            if entry.versions:
                self._catalog.save(entry)
            if entry.versions != before:
                self._bus.publish(EntryChanged(entry.key))

    async def current_entry(self, path: str) -> Entry:
        """Return the file's entry after reading the file in full and verifying its archived versions."""
        if self._catalog.at(path) is not None or self._scheduler.scope.covers(path):
            async with self._lock:
                await self._scheduler.follow_now(path, in_full=True)
        if (entry := self._catalog.at(path)) is not None:
            await self.check(entry)
        if entry is None or not entry.versions:
            raise RiffdError(f"the archive holds nothing of {path}")
        return entry

    async def archived_history(self, path: str) -> ArchivedHistory:
        """Bring the file's entry up to date, and return its archived history."""
        if (entry := self._catalog.at(path)) is None or not os.path.exists(path):
            return NO_HISTORY
        async with self._lock:
            await self._scheduler.follow_now(path)
        return entry.past

    @property
    def unhealed_keys(self) -> set[str]:
        """The entries with damage that could not be healed. Any of their versions may be all that is left."""
        return {key for key, _ in self._healer.unhealed}
