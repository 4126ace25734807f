"""riffd's own queries, which export a repaired transcript and verify the tables."""

import re
from hashlib import sha256
from typing import Any

from anyio import to_thread

from riffd.base.errors import RiffdError, describe
from riffd.base.text import MARK
from riffd.features.tables.projection import MAX_CHUNKED_BYTES, Projection, parse_row_cursor
from riffd.storage.data_folder import Damage
from riffd.storage.frames import decompress
from riffd.surreal.batch import rows_of
from riffd.surreal.database import Database
from riffd.surreal.rpc import plain, record_id
from riffd.transcript.quotes import without_quotes

_MASKED = re.compile(rf"{re.escape(MARK)}\**|\*+")


async def fixed_transcript(database: Database, repair_id: str) -> bytes:
    """Returns the exact bytes of a repaired transcript, from the database alone."""
    _, expected, frames = await database.execute(
        "LET $key = IF $repair.session { record::id($repair.session) };"
        "RETURN $repair.hash_after;"
        f"(SELECT number, data FROM {rows_of('chunk')} WHERE repair = $repair ORDER BY number).data",
        repair=record_id("repair", repair_id),
    )
    if not isinstance(expected, str):
        raise RiffdError(f"the database has no repair {repair_id!r}")
    try:
        data = decompress(b"".join(frames))
    except Exception:
        data = b""
    if sha256(data).hexdigest() != expected:
        raise RiffdError(f"the database does not hold the bytes of repair {repair_id}")
    return data


async def latest_repair(database: Database, session: str) -> tuple[str, str]:
    """Returns the id and the path of a session's latest repair or undo, whichever machine stored it."""
    found = await database.select(
        "SELECT record::id(id) AS id, session, path, at FROM repair "
        "WHERE path = $wanted OR string::starts_with(session.session_id ?? '', $wanted) ORDER BY at DESC",
        wanted=session,
    )
    if len({row["session"] for row in found}) != 1:
        raise RiffdError(f"{session!r} names {'several' if found else 'no'} repaired sessions in the database")
    return found[0]["id"], found[0]["path"]


async def mismatches(database: Database, projection: Projection) -> list[Damage]:
    """Finds where the tables disagree with the journal and the archive. An extra row means that those lost data."""
    return [*await _repair_mismatches(database, projection), *await _session_mismatches(database, projection)]


async def _own_rows(database: Database, projection: Projection, table: str) -> dict[str, dict[str, object]]:
    rows = await database.select(f"SELECT * FROM {table} WHERE origin = $origin", origin=projection.rows.origin)
    return {row["id"].partition(":")[2]: row for row in rows}


async def _repair_mismatches(database: Database, projection: Projection) -> list[Damage]:
    stored, problems = await _own_rows(database, projection, "repair"), []
    for change in projection.journal.changes.values():
        if projection.is_omitted(change.key):
            stored.pop(change.id, None)
            continue
        # A data folder that was copied has its earlier repairs in common with the original.
        is_shared = change.id not in stored and await database.select(
            "record::exists($id)", id=record_id("repair", change.id)
        )
        if not (is_shared or _agrees(stored.pop(change.id, {}), projection.rows.repair(change))):
            problems.append(f"the row of repair {change.id} is missing or differs from the journal")
        elif projection.rows.store_text and change.key in projection.catalog.entries:
            try:
                if change.after.size <= MAX_CHUNKED_BYTES and await _has_chunks(database, change.id):
                    await fixed_transcript(database, change.id)
            except RiffdError as error:
                problems.append(describe(error))
    lost = [Damage("journal", f"repair {extra} is in the database and not in the journal") for extra in stored]
    return [Damage("database", problem) for problem in problems] + lost


async def _has_chunks(database: Database, repair_id: str) -> bool:
    """Whether the repair has chunks. It has none if it was stored while `store_text` was off."""
    first = "RETURN record::exists(type::record('chunk', [record::id($repair.session), record::id($repair), 0]))"
    return bool(await database.select(first, repair=record_id("repair", repair_id)))


async def _session_mismatches(database: Database, projection: Projection) -> list[Damage]:
    stored, problems = await _own_rows(database, projection, "session"), []
    for entry in projection.catalog.sessions():
        key, state = projection.rows.session_key(entry.key), projection.state(entry)
        row = stored.pop(key, {})
        if projection.is_omitted(entry.key):
            continue
        repairs = len(projection.journal.repairs(entry.key))
        expected = {
            name: value for name, value in projection.rows.session(entry, repairs, {}).items() if name != "sync"
        }
        try:
            counts = [await to_thread.run_sync(projection.expected_messages, entry), len(entry.issues)]
        except RiffdError:
            continue  # The archive's own check reports it.
        found = await database.select(
            f"RETURN [count(SELECT VALUE 1 FROM {rows_of('message')}),"
            f"count(SELECT VALUE 1 FROM {rows_of('issue')} WHERE status = 'open')]",
            key=key,
        )
        cursor = row.get("sync")
        is_changing = isinstance(cursor, dict) and {cursor.get("state"), projection.state(entry)} != {state}
        if projection.is_ahead(entry, parse_row_cursor(cursor)):
            problems.append(Damage("archive", f"the database holds more of {entry.path} than the archive"))
        elif not is_changing and not (_agrees(row, expected) and found == counts):
            problems.append(Damage("database", f"the rows of {entry.path} are missing or differ from the archive"))
    lost = (f"{row.get('path')} is in the database and not in the archive" for row in stored.values())
    return problems + [Damage("archive", message) for message in lost]


def _agrees(stored: dict[str, object], expected: dict[str, object]) -> bool:
    """Compares a row with its expected fields, ignoring the host and quoted API errors.

    Audit rows stay as they were written, even after the host is renamed or `store_text` is changed.
    """
    fields = expected.keys() - {"host"}
    return all(_is_same(_unquoted(stored.get(name), name), _unquoted(plain(expected[name]), name)) for name in fields)


def _is_same(stored: Any, expected: Any) -> bool:
    """A server's rows have their secrets masked, by what was known and dismissed when they were written."""
    if stored == expected or type(stored) is not type(expected):
        return bool(stored == expected)
    if isinstance(stored, dict):
        return stored.keys() == expected.keys() and all(_is_same(stored[name], expected[name]) for name in stored)
    if not isinstance(stored, str | list) or len(stored) != len(expected):
        return False
    if isinstance(stored, list):
        return all(map(_is_same, stored, expected))
    masked = {at for match in _MASKED.finditer(stored) for at in range(*match.span())}
    return all(one == other or at in masked for at, (one, other) in enumerate(zip(stored, expected, strict=True)))


def _unquoted(value: Any, field: str) -> Any:
    is_quoting = field == "operations" and isinstance(value, list)
    return [each | {"reason": without_quotes(each.get("reason", ""))} for each in value] if is_quoting else value
