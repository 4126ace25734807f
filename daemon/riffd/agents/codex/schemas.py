"""Compares Codex's databases with the tables and columns that riffd uses. Anything else in them may change freely."""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import quote

from riffd.base.files import FileStamp

_READ_SECONDS, _WRITE_SECONDS = 0.2, 5.0


@dataclass(frozen=True, eq=False)
class Schema:
    stem: str
    generation: int
    """The number in the file's name. Codex starts a new file when it cannot migrate the old one."""
    tested_migration: int
    """The last migration of the Codex release that riffd was tested with."""
    columns: dict[str, tuple[str, ...]]
    """The columns that riffd reads or writes, by table."""

    @property
    def file_name(self) -> str:
        return f"{self.stem}_{self.generation}.sqlite"


def connect(path: str, *, to_write: bool = False) -> "closing[sqlite3.Connection]":
    """Open a database without ever creating it."""
    address = f"file:{quote(os.fsencode(path))}?mode={'rw' if to_write else 'ro'}"
    return closing(sqlite3.connect(address, timeout=_WRITE_SECONDS if to_write else _READ_SECONDS, uri=True))


def incompatibility(folder: str, schema: Schema) -> str | None:
    """Describe how a later Codex has made the database unusable for riffd, or return None if it has not."""
    path = os.path.join(folder, schema.file_name)
    if (successor := _successor(folder, schema)) is not None:
        return f"Codex has replaced its database {path} with {successor}, which this version of riffd does not know"
    with suppress(OSError, sqlite3.Error):
        if missing := _missing(path, schema, (_stamp(path), _stamp(f"{path}-wal"))):
            return f"Codex's database {path} no longer has {', '.join(missing)}, which this version of riffd needs"
    return None


def _successor(folder: str, schema: Schema) -> str | None:
    with suppress(OSError):
        for name in sorted(os.listdir(folder)):
            if (match := re.fullmatch(rf"{schema.stem}_(\d+)\.sqlite", name)) and int(match[1]) > schema.generation:
                return name
    return None


def _stamp(path: str) -> FileStamp | None:
    with suppress(FileNotFoundError):
        return FileStamp.of(os.stat(path))
    return None


@lru_cache(8)
def _missing(path: str, schema: Schema, _stamps: tuple[FileStamp | None, ...]) -> tuple[str, ...]:
    """Every rollout's check asks for this, so it is cached until the database or its write-ahead log changes."""
    with connect(path) as connection:
        (migration,) = connection.execute("SELECT max(version) FROM _sqlx_migrations").fetchone()
        # Before the tested migration, a missing table or column has not been created yet, so it needs no updates.
        return tuple(_compare(connection, schema)) if (migration or 0) >= schema.tested_migration else ()


def _compare(connection: sqlite3.Connection, schema: Schema) -> Iterator[str]:
    for table, used in schema.columns.items():
        if present := {name for (name,) in connection.execute("SELECT name FROM pragma_table_info(?)", (table,))}:
            yield from (f"the column {table}.{column}" for column in used if column not in present)
        else:
            yield f"the table {table}"
