"""The index for a process that does not own the data folder: it writes no file, and takes no lock."""

import math
import sqlite3
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from pathlib import Path

from riffd.logs import Problems
from riffd.repair.journal import Journal
from riffd.search.index import SearchIndex
from riffd.search.tables import Tables
from riffd.sessions.bus import Bus
from riffd.sessions.catalog import Catalog
from riffd.sessions.entry import Entry
from riffd.sessions.scope import Scope

_COPIED_BYTES = 64 << 20
_INDEXING_SECONDS = 10


class _Borrowed(Tables):
    """A small index is copied to memory, where it can be completed. With no path, it starts empty."""

    def __init__(self, path: Path | None) -> None:
        self._source = path
        self.is_in_memory = path is None or path.stat().st_size <= _COPIED_BYTES
        super().__init__(Path())

    def _connect(self) -> None:
        # Any other way of opening it makes or locks a file. This one ignores a log that a killed daemon left.
        address = f"{self._source.absolute().as_uri()}?immutable=1" if self._source else ":memory:"
        self._sql = sqlite3.connect(address, uri=True, check_same_thread=False)
        if self._source and self.is_in_memory:
            with closing(self._sql) as stored:
                self._sql = sqlite3.connect(":memory:", check_same_thread=False)
                stored.backup(self._sql)


class BorrowedIndex(SearchIndex):
    """It holds only the entries that `wants` says, so that one project does not wait for the others' indexing."""

    def __init__(
        self, data_folder: Path, catalog: Catalog, journal: Journal, scope: Scope, wants: Callable[[Entry], bool]
    ) -> None:
        super().__init__(data_folder, catalog, journal, scope, Bus(), Problems())
        self._wants = wants
        self._is_stored_usable = True

    async def catch_up(self, seconds: float = math.inf) -> None:
        if await self.use(lambda tables: isinstance(tables, _Borrowed) and tables.is_in_memory):
            await super().catch_up(min(seconds, _INDEXING_SECONDS))

    def _opened(self) -> Tables:
        if self._tables is None:
            if self._is_stored_usable:
                with suppress(OSError, sqlite3.DatabaseError):
                    self._tables = stored if (stored := _Borrowed(self._path)).load() else None
            if self._tables is None:
                self._tables = _Borrowed(None)
                self._tables.load()
            self._look_at(self._tables, {*self._tables.files, *self._catalog.entries})
        return self._tables

    def _look_at(self, tables: Tables, keys: Iterable[str]) -> None:
        wanted = []
        for key in keys:
            if (entry := self._catalog.entries.get(key)) and entry.versions and self._wants(entry):
                wanted.append(key)
            else:
                tables.files.pop(key, None)  # Its passages stay, and no search can reach them.
        super()._look_at(tables, wanted)

    def _discard(self) -> None:
        self.close()
        self._is_stored_usable = False

    def _scrub(self, tables: Tables) -> None:
        """That is left to the owner."""
