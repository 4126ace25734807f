"""Codex's two SQLite files: a row for each thread, and a cache of what its screen shows.

riffd writes only to a schema that it knows, and reads no other, so that it never reports what it misunderstands.
"""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple
from urllib.parse import quote

from riffd.agents.codex.configuration import database_folder
from riffd.errors import RiffdError
from riffd.transcript.outside import OutsideEdit

SCREEN = OutsideEdit("screen")
"""The client fills its cache again from the rollout, so to clear it is also how that is undone."""
_SCREEN_TABLES = ("thread_turns", "thread_items", "thread_history_projection_state")
_READ_SECONDS, _WRITE_SECONDS = 0.2, 5.0


class _Database(NamedTuple):
    name: str
    last_known_migration: int


_STATE, _HISTORY = _Database("state_5.sqlite", 64), _Database("thread_history_1.sqlite", 10)


class Row(NamedTuple):
    rollout_path: str
    archived: str
    cwd: str
    model_provider: str
    history_mode: str


@contextmanager
def _connect(home: str, database: _Database, *, to_write: bool = False) -> Iterator[sqlite3.Connection | None]:
    """None where there is no such file, or a later Codex has migrated it."""
    if not os.path.isfile(path := os.path.join(database_folder(home), database.name)):
        yield None
        return
    address = f"file:{quote(os.fsencode(path))}?mode={'rw' if to_write else 'ro'}"
    seconds = _WRITE_SECONDS if to_write else _READ_SECONDS
    with closing(sqlite3.connect(address, timeout=seconds, uri=True)) as connection:
        (migration,) = connection.execute("SELECT max(version) FROM _sqlx_migrations").fetchone()
        with connection:
            yield connection if migration is not None and migration <= database.last_known_migration else None


def _look_up(home: str, database: _Database, query: str, key: str) -> tuple[object, ...] | None:
    with suppress(sqlite3.Error), _connect(home, database) as connection:
        return connection.execute(query, (key,)).fetchone() if connection else None
    return None


def row_of(home: str, thread_id: str) -> Row | None:
    found = _look_up(home, _STATE, f"SELECT {', '.join(Row._fields)} FROM threads WHERE id = ?", thread_id)
    return Row(*map(str, found)) if found else None


def screen_cursor(home: str, part_id: str) -> int | None:
    """How many of a rollout's bytes the cache has taken in."""
    query = "SELECT next_rollout_byte_offset FROM thread_history_projection_state WHERE thread_id = ?"
    found = _look_up(home, _HISTORY, query, part_id)
    return found[0] if found and isinstance(found[0], int) else None


def apply(home: str, thread_id: str, part_id: str, edits: Sequence[OutsideEdit]) -> None:
    """The caller holds the thread's lock."""
    try:
        if columns := [edit for edit in edits if edit.what in Row._fields]:
            with _connect(home, _STATE, to_write=True) as state:
                for edit in columns:
                    update = f"UPDATE threads SET {edit.what} = ? WHERE id = ? AND {edit.what} = ?"
                    if state is not None:
                        state.execute(update, (edit.after, thread_id, edit.before))
        if SCREEN in edits:
            with _connect(home, _HISTORY, to_write=True) as history:
                for table in _SCREEN_TABLES:
                    if history is not None:
                        history.execute(f"DELETE FROM {table} WHERE thread_id = ?", (part_id,))
    except sqlite3.Error as error:
        raise RiffdError(f"Codex's database in {database_folder(home)} cannot be updated: {error}") from None
