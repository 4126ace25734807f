"""Looks after the archive: reads it back, and heals it."""

import os
import time
from dataclasses import dataclass

import anyio.lowlevel
from anyio import to_thread

from riffd.damage_log import DamageLog
from riffd.errors import RiffdError
from riffd.logs import Problems
from riffd.repair.healing import Healer
from riffd.repair.journal import Journal
from riffd.service.scheduler import Scheduler
from riffd.sessions.bus import Bus
from riffd.sessions.catalog import Catalog
from riffd.sessions.entry import Entry
from riffd.sessions.events import EntryChanged
from riffd.sessions.places import original_of
from riffd.sessions.scope import Scope
from riffd.transcript.agent import Kind
from riffd.transcript.summary import NO_PAST, Past

# Well within the 30 days for which the client keeps the transcript that can heal a copy.
_READ_BACK_SECONDS = 7 * 86400
_ENTRIES_PER_PAUSE = 100


@dataclass
class Upkeep:
    _catalog: Catalog
    _journal: Journal
    _damage: DamageLog
    _scheduler: Scheduler
    _bus: Bus
    _problems: Problems
    _lock: anyio.Lock

    def __post_init__(self) -> None:
        self._healer = Healer(self._catalog, self._journal, self._damage)

    def heal_records(self, scope: Scope) -> None:
        """At a start: finish what was ordered, and heal the records that everything else depends on."""
        for key in self._journal.erased_keys:
            self._catalog.remove(key)
        for entry in self._catalog.sessions():
            if original_of(entry.path) and scope.kind_of(entry.path) is not Kind.TRANSCRIPT:
                entry.kind, entry.issues = Kind.SIDE_FILE, ()  # The first release took it for a session.
        self._journal.heal()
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
                    entry.checked_with = ""  # What could not be healed is followed by a fresh copy.
                    await self._scheduler.follow_now(entry.path)
            entry.verified_at = time.time()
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

    async def known_past(self, path: str) -> Past:
        """What the archive knows of the file as it is now."""
        if (entry := self._catalog.at(path)) is None or not os.path.exists(path):
            return NO_PAST
        async with self._lock:
            await self._scheduler.follow_now(path)
        return entry.past

    def needed_versions(self) -> set[tuple[str, int]]:
        """The versions that an undo needs, or that may yet heal a damaged one."""
        changes = [*self._journal.changes.values(), *self._journal.unfinished.values()]
        return {(change.key, change.version) for change in changes} | self._healer.in_doubt
