"""Where the index's tables are kept: by the owner of the data folder, and by a process that only looks on."""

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


class Storage(Protocol):
    folder: Path
    indexing_seconds: float
    """How long a search may spend on what is not indexed yet."""
    is_writable: bool

    def exists(self) -> bool: ...

    def covers(self, key: str) -> bool:
        """Whether this entry belongs in the tables."""

    def open(self) -> IndexTables:
        """Empty ones, if those that are stored are another release's."""

    def discard(self) -> None:
        """The tables have been closed."""

    def note_deletion(self) -> None:
        """Ahead of deleting text that must leave no trace."""

    def scrubbed(self, tables: IndexTables) -> IndexTables:
        """Those to use from now on, which have no trace of the deletions that were noted."""


class OwnStorage:
    indexing_seconds = math.inf
    is_writable = True

    def __init__(self, data_folder: Path) -> None:
        self._path = _path_in(data_folder)
        self.folder = self._path.parent
        self._unscrubbed = self.folder / "unscrubbed"
        """It is there from a deletion until no trace is left, so that a kill between the two is made good."""

    def exists(self) -> bool:
        return self._path.exists()

    def covers(self, key: str) -> bool:
        return True

    def open(self) -> IndexTables:
        while True:
            self.folder.mkdir(0o700, exist_ok=True)
            with durable.opened(self._path, os.O_WRONLY | os.O_CREAT):  # SQLite gives its log the same mode.
                sql = sqlite3.connect(self._path, check_same_thread=False)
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
        with durable.opened(fresh := self._path.with_suffix(".fresh"), os.O_WRONLY | os.O_CREAT | os.O_TRUNC):
            tables.close_into(fresh)
        durable.flush(fresh)
        fresh.replace(self._path)
        durable.flush(self.folder)
        self._unscrubbed.unlink()
        return self.open()


class BorrowedStorage:
    """It writes no file, and takes no lock. A small index is copied to memory, where it can be completed.

    It holds only the entries that `covers` says, so that one project does not wait for the others' indexing.
    """

    indexing_seconds: float = 10

    def __init__(self, data_folder: Path, covers: Callable[[str], bool]) -> None:
        self._path = _path_in(data_folder)
        self.folder = self._path.parent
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
                # The others' passages stay, and no search can reach them.
                tables.files = {key: file for key, file in tables.files.items() if self.covers(key)}
                return tables
        self.is_writable = True
        return IndexTables.create(_in_memory())

    def _connect(self) -> sqlite3.Connection:
        self.is_writable = self._path.stat().st_size <= _COPIED_BYTES
        # Any other way of opening it makes or locks a file. This one ignores a log that a killed daemon left.
        stored = sqlite3.connect(f"{self._path.absolute().as_uri()}?immutable=1", uri=True, check_same_thread=False)
        if not self.is_writable:
            return stored
        with closing(stored):
            stored.backup(copy := _in_memory())
        return copy

    def discard(self) -> None:
        self._is_discarded = True

    def note_deletion(self) -> None:
        """That is left to the owner."""

    def scrubbed(self, tables: IndexTables) -> IndexTables:
        return tables


def _path_in(data_folder: Path) -> Path:
    return data_folder / "search" / "index.db"


def _in_memory() -> sqlite3.Connection:
    return sqlite3.connect(":memory:", check_same_thread=False)
