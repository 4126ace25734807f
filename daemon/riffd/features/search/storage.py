"""Stores the index's tables: on disk for the data folder's owner, and without writing for a read-only process."""

import math
import os
import shutil
import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Protocol

from riffd.base import durable
from riffd.features.search.tables import IndexTables

_COPIED_BYTES = 64 << 20


class IndexStorage(Protocol):
    folder: Path
    path: Path
    indexing_seconds: float
    """How long a search may spend on indexing before it answers."""
    is_writable: bool

    def exists(self) -> bool: ...

    def covers(self, key: str) -> bool:
        """Whether this entry belongs in the tables."""

    def open(self) -> IndexTables:
        """Opens the tables. Returns empty ones if those on disk were written by another release."""

    def discard(self) -> None:
        """Discards the stored index. The caller has closed the tables."""

    def note_deletion(self) -> None:
        """Records that the index must be scrubbed. Call it before deleting text that must leave no trace."""

    def scrubbed(self, tables: IndexTables) -> IndexTables:
        """Returns the tables to use from now on, which hold no trace of the noted deletions."""


class WritableStorage:
    indexing_seconds = math.inf
    is_writable = True

    def __init__(self, data_folder: Path) -> None:
        self.path = _path_in(data_folder)
        self.folder = self.path.parent
        self._unscrubbed = self.folder / "unscrubbed"
        """This marker exists from a deletion until the scrub, so that a scrub is not lost in a crash."""

    def exists(self) -> bool:
        return self.path.exists()

    def covers(self, key: str) -> bool:
        return True

    def open(self) -> IndexTables:
        while True:
            self.folder.mkdir(0o700, exist_ok=True)
            with durable.opened(self.path, os.O_WRONLY | os.O_CREAT):  # SQLite's log inherits this file's mode.
                sql = sqlite3.connect(self.path, check_same_thread=False)
            if (tables := IndexTables.load(sql)) is not None:
                return tables
            self.discard()

    def discard(self) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(self.folder)

    def note_deletion(self) -> None:
        self._unscrubbed.touch(0o600)

    def scrubbed(self, tables: IndexTables) -> IndexTables:
        if not self._unscrubbed.exists():
            return tables
        with durable.opened(fresh := self.path.with_suffix(".fresh"), os.O_WRONLY | os.O_CREAT | os.O_TRUNC):
            try:
                tables.vacuum_into_and_close(fresh)
            except sqlite3.OperationalError:  # A new index needs less room than a second copy.
                tables.close()
                self.discard()
                raise
        durable.flush(fresh)
        fresh.replace(self.path)
        durable.flush(self.folder)
        self._unscrubbed.unlink()
        return self.open()


class ReadOnlyStorage:
    """Storage that writes no file and takes no lock. A small index is copied to memory, where it can be completed.

    It holds only the entries that `covers` accepts, so that one project does not wait for the others to be indexed.
    """

    indexing_seconds: float = 10

    def __init__(self, data_folder: Path, covers: Callable[[str], bool]) -> None:
        self.path = _path_in(data_folder)
        self.folder = self.path.parent
        self.is_writable = True
        self._covers = covers
        self._is_discarded = False

    def exists(self) -> bool:
        return True

    def covers(self, key: str) -> bool:
        return self._covers(key)

    def open(self) -> IndexTables:
        with suppress(OSError, sqlite3.DatabaseError):
            if not self._is_discarded and (tables := IndexTables.load(self._connect())) is not None:
                # The passages of other entries remain, but no search can reach them.
                tables.files = {key: file for key, file in tables.files.items() if self.covers(key)}
                return tables
        self.is_writable = True
        return IndexTables.create(_in_memory())

    def _connect(self) -> sqlite3.Connection:
        self.is_writable = self.path.stat().st_size <= _COPIED_BYTES
        # Any other mode creates or locks a file. This mode ignores a write-ahead log that a killed daemon left.
        stored = sqlite3.connect(f"{self.path.absolute().as_uri()}?immutable=1", uri=True, check_same_thread=False)
        if not self.is_writable:
            return stored
        with closing(stored):
            stored.backup(copy := _in_memory())
        return copy

    def discard(self) -> None:
        self._is_discarded = True

    def note_deletion(self) -> None:
        """Scrubbing is left to the process that owns the data folder."""

    def scrubbed(self, tables: IndexTables) -> IndexTables:
        return tables


def _path_in(data_folder: Path) -> Path:
    return data_folder / "search" / "index.db"


def _in_memory() -> sqlite3.Connection:
    return sqlite3.connect(":memory:", check_same_thread=False)
