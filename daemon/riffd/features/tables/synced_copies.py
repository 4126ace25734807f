"""Finds the sessions that several machines have stored on one server, so that a report counts each once."""

import os
from collections import defaultdict

from riffd.surreal.batch import Row
from riffd.surreal.database import Database

IS_COUNTED = "(!$copies OR !$copies[record::id(session)])"
"""The condition for a row with a `session`, where `$copies` is the result of `redundant_copies`."""

_SESSIONS = """
    IF array::len(SELECT id FROM machine LIMIT 2) > 1 {
        SELECT record::id(id) AS key, origin, agent, session_id, started_at, path, messages FROM session
    } ELSE { [] }"""


async def redundant_copies(database: Database) -> dict[str, bool]:
    """Returns the keys of the sessions for which another machine's copy is counted instead.

    They are the keys of an object, because SurrealQL would scan an array linearly for each row.
    """
    if database.is_embedded:
        return {}
    copies = defaultdict[tuple[object, ...], list[Row]](list)
    for row in await database.select(_SESSIONS):
        name = os.path.basename(row.get("path") or row["key"])
        copies[row.get("agent"), row.get("session_id"), row.get("started_at"), name].append(row)
    redundant: dict[str, bool] = {}
    for rows in (rows for rows in copies.values() if len(rows) > 1):
        counted = max(rows, key=_rank)["origin"]
        redundant |= {row["key"]: True for row in rows if row["origin"] != counted}
    return redundant


def _rank(row: Row) -> tuple[int, bool, str]:
    """Prefers the copy with the most messages, and then the one whose file exists on this machine."""
    return row.get("messages") or 0, os.path.lexists(row.get("path") or ""), row["origin"]
