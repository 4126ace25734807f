"""This machine's sync state, in one SQLite file. It holds names and hashes, and no conversation text.

If the file is lost, no other data is: the machine joins again under a new id, and compares files by their bytes.
"""

import secrets
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Struct

from riffd.base import durable
from riffd.base.errors import RiffdError
from riffd.features.sync.notes import Note, PeerStatus
from riffd.features.sync.resolver import key_of
from riffd.features.sync.tracked_file import TrackedFile
from riffd.storage.jobs import Machine

_FORMAT = 1
_T = TypeVar("_T")


class DamagedStateError(RiffdError):
    pass


class StoredNote(Struct):
    """A note, and whether it has been sent or acted on."""

    note: Note
    is_done: bool = False


class Peer(Struct):
    status: PeerStatus = msgspec.field(name="card")
    seen_at: int = 0
    has_read: int = 0
    served: int = 0
    """The number of the peer's last resend request that this machine has answered."""


class Format2Redaction(Struct):
    """A redaction as it was stored before the journal had jobs."""

    wrapped: bytes
    is_own: bool = False
    is_done: bool = False
    streams: set[str] = set()


class LocalState(Struct, kw_only=True):
    origin: str = ""
    group: str = ""
    machine: str = msgspec.field(default_factory=lambda: secrets.token_hex(6))
    since: float = msgspec.field(default_factory=time.time)
    count: int = 0
    confirmed: int = 0
    """The `count` of the last peer status that the server is known to have stored."""
    last_note: int = 0
    replaced: list[int] = []
    """The numbers of the replaced notes that still have to be deleted from the server."""
    requests: dict[str, int] = msgspec.field(default_factory=dict, name="asks")
    last_request: int = msgspec.field(default=0, name="last_ask")
    former: list[Machine] = []
    """The members of earlier groups, which may still hold copies."""
    job_streams: dict[str, set[str]] = {}
    """The streams that contained the data that each job erases, by job id."""
    notes_with_secrets: set[str] = set()
    """The keys of the received notes whose row on the server holds a secret."""
    has_jobs: bool = False
    """Whether `forgets` and `redactions`, which earlier releases wrote, have been moved to the journal."""
    forgets: set[str] = set()
    redactions: dict[str, Format2Redaction] = {}
    to_erase: list[str] = []
    expired_at: int = 0


class StateTable(dict[str, _T], Generic[_T]):
    """An SQLite table that is cached in memory. A caller that changes a row in place must call `touch`."""

    def __init__(self, connection: sqlite3.Connection, name: str, kind: type[_T]) -> None:
        connection.execute(f"CREATE TABLE IF NOT EXISTS {name} (key TEXT PRIMARY KEY, value BLOB) WITHOUT ROWID")
        decode = msgspec.msgpack.Decoder(kind).decode
        super().__init__((key, decode(value)) for key, value in connection.execute(f"SELECT * FROM {name}"))
        self.name = name
        self.touched: set[str] = set()
        self.saved_hashes: dict[str, int] = {}
        """A hash of each row as it was last written, so that a touched but unchanged row causes no flush."""

    def touch(self, key: str) -> None:
        self.touched.add(key)

    def put(self, key: str, row: _T) -> _T:
        self[key] = row
        self.touch(key)
        return row

    def drop(self, key: str) -> None:
        self.pop(key, None)
        self.touch(key)


class SyncState:
    def __init__(self, path: Path) -> None:
        self._path = path
        if not path.exists():
            durable.write_durably(path, [])  # SQLite gives its other files this one's mode.
        self._connection = connection = sqlite3.connect(path)
        try:
            with self._explained():
                if (found := connection.execute("PRAGMA user_version").fetchone()[0]) > _FORMAT:
                    raise RiffdError(f"a newer riffd wrote {path}; upgrade riffd")
                for pragma in (
                    "locking_mode = EXCLUSIVE",
                    "journal_mode = WAL",
                    "synchronous = FULL",
                    "fullfsync = 1",
                    "secure_delete = 1",
                ):
                    connection.execute(f"PRAGMA {pragma}")
                if not found:
                    connection.execute(f"PRAGMA user_version = {_FORMAT}")
                self.files = StateTable(connection, "file", TrackedFile)
                self.posted = StateTable(connection, "posted", StoredNote)
                """This machine's notes, by subject."""
                self.received = StateTable(connection, "received", StoredNote)
                """The other machines' notes, by machine and subject."""
                self.peers = StateTable(connection, "peer", Peer)
                self._local = StateTable(connection, "own", LocalState)
        except BaseException:
            connection.close()
            raise
        self.local = self._local.setdefault("", LocalState())
        self.needs_wal_truncation = bool(self.local.job_streams)
        """Whether SQLite's write-ahead log may still hold data that an erasure job has removed from the rows."""

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            raise RiffdError(f"cannot use {self._path}: {error}") from None
        except (sqlite3.DatabaseError, msgspec.DecodeError, UnicodeDecodeError) as error:
            raise DamagedStateError(f"{self._path} is damaged ({error})") from None

    def finish(self, key: str) -> None:
        """Mark a received note as fully processed."""
        self.received[key].is_done = True
        self.received.touch(key)

    def save(self, *files: TrackedFile) -> None:
        for file in files:
            self.files.put(key_of(file.path), file)
        self.commit()

    def commit(self) -> None:
        """Return once all changes are on the disk."""
        self._local.touch("")
        tables: list[StateTable[Any]] = [self.files, self.posted, self.received, self.peers, self._local]
        rows = [(table, key, msgspec.msgpack.encode(table.get(key))) for table in tables for key in table.touched]
        rows = [(table, key, value) for table, key, value in rows if table.saved_hashes.get(key) != hash(value)]
        with self._explained(), self._connection:
            for table, key, value in rows:
                if key in table:
                    self._connection.execute(f"REPLACE INTO {table.name} VALUES (?, ?)", (key, value))
                else:
                    self._connection.execute(f"DELETE FROM {table.name} WHERE key = ?", (key,))
        for table, key, value in rows:
            table.saved_hashes[key] = hash(value)
        for table in tables:
            table.touched.clear()
        if self.needs_wal_truncation:
            with self._explained():
                self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            self.needs_wal_truncation = False

    def close(self) -> None:
        self._connection.close()
