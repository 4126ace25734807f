"""The search index as a view of the archive. It is updated in the daemon's spare time, and before each search."""

import math
import sqlite3
import sys
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

import anyio
from anyio import to_thread
from loguru import logger
from msgspec.structs import replace

from riffd.base.app import App
from riffd.base.errors import RiffdError
from riffd.base.logs import explain
from riffd.features.search.storage import IndexStorage, WritableStorage
from riffd.features.search.tables import IndexedFile, IndexTables, is_damage
from riffd.storage.catalog import Catalog
from riffd.storage.data_folder import DataFolder
from riffd.storage.entry import Entry
from riffd.views import EraseReason, View
from riffd.views.runner import ViewRunner

if TYPE_CHECKING:
    from riffd.features.search.indexer_process import IndexerProcess
    from riffd.features.search.indexing import Indexer, IndexingResult, IndexingTask

_SLICE_BYTES = 2 << 20
_SLICES_PER_BATCH_IN_CHILD = 4
_BYTES_PER_FILE = 4096
"""The cost of opening a file, counted in bytes against a slice's limit."""
_CHILD_FROM_BYTES = 16 << 20
"""A smaller backlog is indexed in less time than it saves to start a process."""
_NEW_FILE = IndexedFile("", 0)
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
        self._catalog = app.get(Catalog)
        self.feed = app.get(ViewRunner).feed(self)
        self.is_cache = self.is_disposable = isinstance(storage, WritableStorage)
        self._tables: IndexTables | None = None
        self._is_newly_opened = False
        self._bytes_left = _SLICE_BYTES
        self._tasks: list[IndexingTask] = []
        """The batch's work. It is done at once, since each switch to a thread or a process waits for the event loop."""
        self._child: IndexerProcess | None = None
        """While it runs, `_tables` is closed, and its `files` may be behind."""
        self._may_start_child = isinstance(storage, WritableStorage)
        self._uses_child = False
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

    def runs_in_another_process(self) -> bool:
        if self._child is not None or not (self._may_start_child and self._app.is_daemon):
            return self._child is not None
        # An unreadable entry is behind again after each child has stopped, so it must not start the next one.
        keys = (key for key in self.feed.keys_behind() if key not in self.unreadable)
        waiting = filter(None, map(self._catalog.entries.get, keys))
        return any(total >= _CHILD_FROM_BYTES for total in accumulate(map(self._cost_of, waiting)))

    def _cost_of(self, entry: Entry) -> int:
        file = self._tables.files.get(entry.key) if self._tables else None
        return _BYTES_PER_FILE + (file or _NEW_FILE).unread_bytes(entry)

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
        self._uses_child, self._tasks = self.runs_in_another_process(), []
        self._bytes_left = _SLICE_BYTES * (_SLICES_PER_BATCH_IN_CHILD if self._uses_child else 1)
        return ()

    @cached_property
    def _indexer(self) -> "Indexer":
        from riffd.features.search.indexing import Indexer

        return self._app.get(Indexer)

    async def update(self, entry: Entry) -> bool:
        from riffd.features.search.indexing import IndexingTask

        serves = None if entry.is_session else self._catalog.session_served_by(entry).key
        is_last = (cost := self._cost_of(entry)) >= self._bytes_left
        # The copy keeps the entry as it is now. Only the batch's last entry may be left unfinished.
        self._tasks.append(IndexingTask(replace(entry), serves, self._bytes_left if is_last else sys.maxsize))
        self._bytes_left -= cost
        return not is_last or await self._run_tasks()

    async def _run_tasks(self) -> bool:
        """Returns whether the last task's entry is complete."""
        tasks, self._tasks, results = self._tasks, [], None
        if self._uses_child:
            async with self._lock:
                results = await to_thread.run_sync(self._run_in_child, tasks)
        if results is None:
            indexer = self._indexer
            results = await self.use(lambda tables: [indexer.index(tables, task) for task in tasks])
        for task, result in zip(tasks, results, strict=True):
            self.unreadable.pop(task.entry.key, None)
            if result.error is not None:
                self.unreadable[task.entry.key] = result.error
        return results[-1].is_complete

    def _run_in_child(self, tasks: "list[IndexingTask]") -> "list[IndexingResult] | None":
        """After a failure, this process does all further work, and so reports the cause if it has the same one."""
        from riffd.features.search.indexer_process import IndexerProcess

        with suppress(OSError, sqlite3.Error):
            if self._child is None:
                (tables := self._opened()).commit()
                tables.close()
                self._child = IndexerProcess(self._storage.path, self._catalog.folder)
            if (results := self._child.index(tasks)) is not None:
                return results
        self._may_start_child = self._uses_child = False
        self.close()
        return None

    async def erase(self, keys: Collection[str], reason: EraseReason) -> None:
        def erase(tables: IndexTables) -> None:
            held = [tables.files[key] for key in keys if key in tables.files]
            if reason is EraseReason.JOB:
                held += filter(self._holds_pruned_text, tables.files.values())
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
        self._tasks = [task for task in self._tasks if task.entry.key not in keys]
        if reason is not EraseReason.JOB:
            return await self.use(erase)
        self._tasks = []  # They are left from a batch that failed.
        try:
            await self.use(erase) if self._storage.exists() else await self.discard()
        except IndexFailedError:
            await self.discard()

    def _holds_pruned_text(self, file: IndexedFile) -> bool:
        """A job names only what the archive holds, and the index may not have caught up with a prune."""
        return (entry := self._catalog.entries.get(file.key)) is None or not file.has_only_grown(entry)

    async def commit(self) -> None:
        def commit(tables: IndexTables) -> None:
            tables.commit()
            if is_last_batch:
                self._tables = self._storage.scrubbed(tables)

        if self._tasks:
            await self._run_tasks()
        is_last_batch = not self.feed.keys_behind()
        if self._tables is not None and (self._child is None or is_last_batch):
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
        if self._child is not None:
            self._child.stop()
            self._child = None
        if self._tables is not None:
            self._tables.close()
            self._tables = None

    def _discard(self) -> None:
        self.close()
        self._storage.discard()

    def _opened(self) -> IndexTables:
        if self._tables is None or self._child is not None or not self._storage.exists():
            self.close()
            self._tables, self._is_newly_opened = self._storage.open(), True
        return self._tables
