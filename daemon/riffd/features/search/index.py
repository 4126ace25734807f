"""The search index as a view of the archive. It is updated in the daemon's spare time, and before each search."""

import math
from collections.abc import Callable, Collection, Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

import anyio
from anyio import to_thread
from loguru import logger

from riffd.base.app import App
from riffd.base.errors import RiffdError
from riffd.base.logs import explain
from riffd.features.search.storage import IndexStorage, WritableStorage
from riffd.features.search.tables import IndexTables, is_damage
from riffd.storage.data_folder import DataFolder
from riffd.storage.entry import Entry
from riffd.views import EraseReason, View
from riffd.views.runner import ViewRunner

if TYPE_CHECKING:
    from riffd.features.search.indexing import Indexer

_SLICE_BYTES = 2 << 20
_Result = TypeVar("_Result")


class IndexFailedError(RiffdError):
    def __init__(self, folder: Path, error: Exception) -> None:
        self.was_damaged = is_damage(error)
        fault = "was damaged, and is made again for the next search" if self.was_damaged else "failed"
        super().__init__(f"the search index in {folder} {fault}: {explain(error)}")


class SearchIndex(View):
    name, is_background = "the search index", True

    def __init__(self, storage: IndexStorage, app: App) -> None:
        self.unreadable: dict[str, str] = {}
        self.folder, self._storage, self._app = storage.folder, storage, app
        self.feed = app.get(ViewRunner).feed(self)
        self.is_cache = self.is_disposable = isinstance(storage, WritableStorage)
        self._tables: IndexTables | None = None
        self._is_newly_opened = False
        self._bytes_left = _SLICE_BYTES
        self._lock = anyio.Lock()
        app.resources.callback(self.close)

    @classmethod
    def build(cls, app: App) -> Self:
        return cls(WritableStorage(app.get(DataFolder).path), app)

    async def catch_up(self, seconds: float = math.inf) -> None:
        self.feed.request(self.unreadable)  # The archive may have been healed.
        await self.feed.load()
        if self._storage.is_writable:
            await self.feed.catch_up(min(seconds, self._storage.indexing_seconds))

    def exists(self) -> bool:
        return self._storage.exists()

    @property
    def needs_loading(self) -> bool:
        return self._tables is None or self._is_newly_opened or not self._storage.exists()

    @property
    def is_full(self) -> bool:
        return self._bytes_left <= 0

    def covers(self, entry: Entry) -> bool:
        return bool(entry.versions) and self._storage.covers(entry.key)

    def is_current(self, entry: Entry) -> bool:
        return (
            (tables := self._tables) is not None
            and (file := tables.files.get(entry.key)) is not None
            and file.is_up_to_date(entry)
        )

    async def load(self) -> Iterable[str]:
        keys = await self.use(lambda tables: list(tables.files))
        self._is_newly_opened = False
        return keys

    async def begin(self) -> Iterable[str]:
        self._bytes_left = _SLICE_BYTES
        return ()

    @cached_property
    def _indexer(self) -> "Indexer":
        from riffd.features.search.indexing import Indexer

        return self._app.get(Indexer)

    async def update(self, entry: Entry) -> bool:
        indexer = self._indexer
        done = await self.use(lambda tables: indexer.index(tables, entry, self._bytes_left))
        self._bytes_left -= done.bytes_read
        self.unreadable.pop(entry.key, None)
        if done.error is not None:
            self.unreadable[entry.key] = done.error
        return done.is_complete

    async def erase(self, keys: Collection[str], reason: EraseReason) -> None:
        def erase(tables: IndexTables) -> None:
            held = [tables.files[key] for key in keys if key in tables.files]
            # A prune may happen every minute, which is too often to rewrite the whole index.
            if reason is EraseReason.JOB or (reason is EraseReason.EXCLUDED and held):
                self._storage.note_deletion()
            for file in held:
                self._bytes_left -= sum(cursor.offset for cursor in file.cursors.values())
                tables.drop(file.key)
            if reason is EraseReason.JOB:
                self._tables = self._storage.scrubbed(tables)

        for key in keys:
            self.unreadable.pop(key, None)
        if reason is not EraseReason.JOB:
            return await self.use(erase)
        try:
            await self.use(erase) if self._storage.exists() else await self.discard()
        except IndexFailedError:
            await self.discard()

    async def commit(self) -> None:
        def commit(tables: IndexTables) -> None:
            tables.commit()
            if is_last_batch:
                self._tables = self._storage.scrubbed(tables)

        is_last_batch = not self.feed.keys_behind()
        if self._tables is not None:
            await self.use(commit)

    async def compact(self) -> None:
        await self.erase((), EraseReason.JOB)

    async def discard(self) -> None:
        async with self._lock:
            self._discard()

    async def use(self, work: Callable[[IndexTables], _Result]) -> _Result:
        """Runs `work` in a thread, with exclusive access to the tables.

        After a failure the index is rolled back to its last commit, or deleted if it was damaged.
        """
        async with self._lock:
            try:
                return await to_thread.run_sync(lambda: work(self._opened()))
            except Exception as error:
                self.close()
                if (failure := IndexFailedError(self._storage.folder, error)).was_damaged:
                    logger.warning("{}", failure)
                    self._discard()
                self.feed.request(())
                raise failure from None

    def close(self) -> None:
        if self._tables is not None:
            self._tables.close()
            self._tables = None

    def _discard(self) -> None:
        self.close()
        self._storage.discard()

    def _opened(self) -> IndexTables:
        if self._tables is None or not self._storage.exists():
            self.close()
            self._tables, self._is_newly_opened = self._storage.open(), True
        return self._tables
