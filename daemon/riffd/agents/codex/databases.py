"""Codex's two SQLite files: one has a row for each thread, and the other caches what the screen shows.

riffd uses a database as long as it has the tables and columns named here, whatever migrations Codex has applied.
"""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from riffd.agents.codex import schemas
from riffd.agents.codex.configuration import database_folder
from riffd.base.errors import RiffdError
from riffd.transcript.external import ExternalEdit

CLEAR_SCREEN_CACHE = ExternalEdit("screen")
"""The edit that clears the screen cache. Codex refills the cache from the rollout, so this edit is its own undo."""
_CURSORS = "thread_history_projection_state"


class ThreadRow(NamedTuple):
    rollout_path: str
    archived: str
    cwd: str
    model_provider: str
    history_mode: str


STATE = schemas.Schema("state", 5, 64, {"threads": ("id", *ThreadRow._fields)})
HISTORY = schemas.Schema(
    "thread_history",
    1,
    10,
    {
        "thread_turns": ("thread_id",),
        "thread_items": ("thread_id",),
        _CURSORS: ("thread_id", "next_rollout_byte_offset"),
    },
)


def incompatibilities(home: str) -> list[str]:
    """Describe each database that a later Codex has changed so that riffd cannot use it."""
    folder = database_folder(home)
    return [found for schema in (STATE, HISTORY) if (found := schemas.incompatibility(folder, schema))]


def check_compatible(home: str, schema: schemas.Schema) -> None:
    """Raise a RiffdError if the database is incompatible, so that riffd makes no change that it cannot record there."""
    if (found := schemas.incompatibility(database_folder(home), schema)) is not None:
        raise RiffdError(found)


@contextmanager
def _connect(home: str, schema: schemas.Schema, *, to_write: bool = False) -> Iterator[sqlite3.Connection | None]:
    """Yield None if Codex has not created the database, and raise a RiffdError if riffd cannot use it."""
    check_compatible(home, schema)
    if not os.path.isfile(path := os.path.join(database_folder(home), schema.file_name)):
        yield None
        return
    with schemas.connect(path, to_write=to_write) as connection, connection:
        yield connection


def _look_up(home: str, schema: schemas.Schema, query: str, key: str) -> tuple[object, ...] | None:
    with suppress(sqlite3.Error, RiffdError), _connect(home, schema) as connection:
        return connection.execute(query, (key,)).fetchone() if connection else None
    return None


def row_of(home: str, thread_id: str) -> ThreadRow | None:
    found = _look_up(home, STATE, f"SELECT {', '.join(ThreadRow._fields)} FROM threads WHERE id = ?", thread_id)
    return ThreadRow(*map(str, found)) if found else None


def screen_cursor(home: str, part_id: str) -> int | None:
    """Return how many bytes of the rollout the screen cache has processed."""
    query = f"SELECT next_rollout_byte_offset FROM {_CURSORS} WHERE thread_id = ?"
    found = _look_up(home, HISTORY, query, part_id)
    return found[0] if found and isinstance(found[0], int) else None


def apply(home: str, thread_id: str, part_id: str, edits: Sequence[ExternalEdit]) -> None:
    """The caller must hold the thread's lock."""
    try:
        if columns := [edit for edit in edits if edit.what in ThreadRow._fields]:
            with _connect(home, STATE, to_write=True) as state:
                for edit in columns:
                    update = f"UPDATE threads SET {edit.what} = ? WHERE id = ? AND {edit.what} = ?"
                    if state is not None:
                        state.execute(update, (edit.after, thread_id, edit.before))
        if CLEAR_SCREEN_CACHE in edits:
            with _connect(home, HISTORY, to_write=True) as history:
                for table in HISTORY.columns:
                    if history is not None:
                        history.execute(f"DELETE FROM {table} WHERE thread_id = ?", (part_id,))
    except sqlite3.Error as error:
        raise RiffdError(f"Codex's database in {database_folder(home)} cannot be updated: {error}") from None
