"""Keeps the index in step with the archive: in the daemon's spare time, and before each search."""

import math
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import anyio
from anyio import to_thread
from loguru import logger

from riffd.errors import RiffdError
from riffd.logs import Problems, explain
from riffd.repair.journal import Journal
from riffd.search.indexing import Slice, is_current
from riffd.search.storage import Storage
from riffd.search.tables import Tables, is_damage
from riffd.search.texts import Reading
from riffd.sessions.bus import Bus
from riffd.sessions.catalog import Catalog
from riffd.sessions.events import EntryChanged, Event
from riffd.sessions.scope import Scope

_SLICE_BYTES = 2 << 20
_GATHER_SECONDS = 5
_GIVE_WAY_SECONDS = 0.25
"""Indexing competes with the event loop for the interpreter, and would delay what live sessions write."""
_RETRY_SECONDS = 60
_SUBJECT = "the search index"
_Result = TypeVar("_Result")


class IndexFailedError(RiffdError):
    def __init__(self, folder: Path, error: Exception) -> None:
        self.was_damaged = is_damage(error)
        fault = "was damaged, and is made again for the next search" if self.was_damaged else "failed"
        super().__init__(f"{_SUBJECT} in {folder} {fault}: {explain(error)}")


class SearchIndex:
    def __init__(
        self, storage: Storage, catalog: Catalog, journal: Journal, scope: Scope, bus: Bus, problems: Problems
    ) -> None:
        self.behind: dict[str, None] = {}
        """The keys that are to be looked at, the last one first."""
        self.unreadable: dict[str, str] = {}
        self.excluded: set[str] = set()
        self.folder, self._storage = storage.folder, storage
        self._catalog, self._journal, self._scope, self._problems = catalog, journal, scope, problems
        self._tables: Tables | None = None
        self._readings: dict[tuple[str, int], Reading] = {}
        self._changed: set[str] = set()
        self._wake = anyio.Event()
        self._lock = anyio.Lock()
        bus.listen(self._hear)

    def _hear(self, event: Event) -> None:
        if isinstance(event, EntryChanged):
            self._changed.add(event.key)
            self._wake.set()

    async def run(self, is_busy: Callable[[], object]) -> None:
        """It gives way for as long as anything that protects the user `is_busy`."""
        while True:
            await anyio.sleep(_GATHER_SECONDS)
            self._wake = anyio.Event()
            try:
                while not (was_busy := is_busy()) and not await self._step(gives_way=True):
                    await anyio.sleep(_GIVE_WAY_SECONDS if self._changed else 0)
            except IndexFailedError:
                await anyio.sleep(_RETRY_SECONDS)
                continue
            if not was_busy:
                await self._wake.wait()

    async def catch_up(self, seconds: float = math.inf) -> None:
        self._changed |= self.unreadable.keys()  # The archive may have been healed.
        deadline = time.monotonic() + min(seconds, self._storage.indexing_seconds)
        while not await self._step() and time.monotonic() < deadline:
            pass

    async def keep_up(self) -> None:
        """For a single run, which is not to be held up by making an index that nobody has asked for."""
        with suppress(IndexFailedError):
            if self._storage.exists():
                await self.catch_up()

    async def rebuild(self) -> None:
        async with self._lock:
            self._discard()
        self._wake.set()

    async def erase(self, keys: Iterable[str]) -> None:
        """Leave no byte of these entries' text. Those that are still in the archive are indexed again later."""
        keys = list(keys)

        def erase(tables: Tables) -> None:
            self._storage.note_deletion()
            for key in keys:
                tables.drop(key)
            self._tables = self._storage.scrubbed(tables)

        try:
            await self.use(erase) if self._storage.exists() else await self.rebuild()
        except IndexFailedError:
            await self.rebuild()
        self._changed.update(keys)
        self._wake.set()

    async def use(self, work: Callable[[Tables], _Result]) -> _Result:
        """Off the event loop, and alone. After a failure the index is as last committed, or gone if it was damaged."""
        async with self._lock:
            try:
                return await to_thread.run_sync(lambda: work(self._opened()))
            except Exception as error:
                self.close()
                if (failure := IndexFailedError(self._storage.folder, error)).was_damaged:
                    logger.warning("{}", failure)
                    self._discard()
                else:
                    self._problems.report(_SUBJECT, explain(error))
                self._wake.set()
                raise failure from None

    def close(self) -> None:
        if self._tables is not None:
            self._tables.close()
            self._tables = None

    def _discard(self) -> None:
        self.close()
        self._storage.discard()

    def _opened(self) -> Tables:
        if self._tables is None or not self._storage.exists():
            self.close()
            self._tables = self._storage.open()
            self._look_at(self._tables, {*self._tables.files, *list(self._catalog.entries)})
        return self._tables

    def _look_at(self, tables: Tables, keys: Iterable[str]) -> None:
        """What must go comes first, and then the newest."""
        due: dict[str, float] = {}
        for key in filter(self._storage.covers, keys):
            self.unreadable.pop(key, None)
            self.excluded.discard(key)
            if (entry := self._catalog.entries.get(key)) is not None and self._scope.excludes(entry.path):
                self.excluded.add(key)
            if entry is not None and entry.versions and key not in self.excluded:
                if not is_current(tables.files.get(key), entry):
                    due[key] = entry.modified_at
            elif key in tables.files:
                due[key] = math.inf
        for key in sorted(due, key=due.__getitem__):
            self.behind.pop(key, None)
            self.behind[key] = None

    async def _step(self, *, gives_way: bool = False) -> bool:
        """True once nothing is left. One that `gives_way` ends early if a session is written meanwhile."""
        changed, self._changed = self._changed, set()
        try:
            is_done = await self.use(lambda tables: self._work(tables, changed, gives_way))
        except BaseException:
            self._changed |= changed
            raise
        self._problems.clear(_SUBJECT)
        return is_done

    def _work(self, tables: Tables, changed: set[str], gives_way: bool) -> bool:
        self._look_at(tables, changed)
        if not self._storage.is_writable:
            return True
        work = Slice(tables, self._catalog, self._readings, _SLICE_BYTES)
        while self.behind and work.bytes_left > 0:
            entry = self._catalog.entries.get(key := next(reversed(self.behind)))
            if entry is None or not entry.versions or key in self.excluded:
                if self._must_leave_no_trace(tables, key):
                    self._storage.note_deletion()
                work.drop(key)
            elif not work.index(entry):
                break
            del self.behind[key]
            if gives_way and self._changed:
                break
        tables.commit()
        self.unreadable |= work.unreadable
        if not self.behind:
            self._tables = self._storage.scrubbed(tables)
        return not self.behind

    def _must_leave_no_trace(self, tables: Tables, key: str) -> bool:
        """A prune is for room, may come every minute, and is not worth writing the whole index again."""
        if (file := tables.files.get(key)) is None:
            return False
        was_pruned = any((key, number) in self._journal.pruned for number in file.cursors)
        return key in self.excluded or (key in self._journal.erased_keys and not was_pruned)
