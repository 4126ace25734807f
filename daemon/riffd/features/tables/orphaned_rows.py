"""Erases text from rows that this machine cannot rebuild from its archive.

Those are the rows of machines that are away or have left the sync group, and of sessions that the archive has lost.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any

import zstandard

from riffd.features.tables.projection import parse_row_cursor
from riffd.storage.frames import decompress
from riffd.storage.jobs import Machine
from riffd.surreal.batch import Batch, Row, rows_of
from riffd.surreal.database import Database
from riffd.surreal.rpc import record_id
from riffd.transcript.secret import Secret

_WITH_TEXT, _WITH_NAMES = ("message", "long_message", "duplicate", "chunk"), ("issue", "reread")
_MAX_ROWS_FOR_NON_RANDOM_SECRET = 200


class OrphanedRows:
    """The rows of the sessions that meet a SurrealQL condition."""

    def __init__(self, database: Database, condition: str, **values: object) -> None:
        self._database, self._condition, self._values = database, condition, values

    @classmethod
    def of_machines(cls, database: Database, own_origin: str, machines: Sequence[Machine]) -> "OrphanedRows":
        return cls(
            database,
            "(origin IN $origins OR host IN $hosts) AND origin != $own",
            own=own_origin,
            origins=[machine.origin for machine in machines if machine.origin],
            hosts=[machine.host for machine in machines if not machine.origin],
        )

    @classmethod
    def of_sessions(cls, database: Database, keys: Iterable[str]) -> "OrphanedRows":
        return cls(database, "id IN $ids", ids=[record_id("session", key) for key in keys])

    async def erase_session(self, agent: str, session_id: str, tables: tuple[str, ...]) -> None:
        [found] = await self._database.execute(
            "SELECT VALUE id FROM session WHERE $id IN [session_id, parent_session_id] AND agent = $agent"
            f" AND {self._condition}",
            id=session_id,
            agent=agent,
            **self._values,
        )
        batch = Batch()
        for record in found:
            batch.clear(tables, record.value[1])
            batch.delete(record)
        if batch:
            await batch.commit(self._database)

    async def erase_secret(self, secret: Secret) -> None:
        """The rows are searched here, so that the secret is not sent to the server."""
        [sessions] = await self._database.execute(f"SELECT * FROM session WHERE {self._condition}", **self._values)
        changes, chunks = list(_masked_rows(secret, sessions)), list[object]()
        for session in sessions:
            tables = (*_WITH_NAMES, *_WITH_TEXT * parse_row_cursor(session.get("sync")).holds_text)
            selections = [*(f"SELECT * FROM {rows_of(t)}" for t in tables), "SELECT * FROM repair WHERE session = $id"]
            results = await self._database.execute("; ".join(selections), key=session["id"].value[1], id=session["id"])
            found = dict(zip((*tables, "repair"), results, strict=True))
            chunks += _chunks_with(secret, found.pop("chunk", []))
            changes += _masked_rows(secret, (row for rows in found.values() for row in rows))
        if (changes or chunks) and (secret.looks_random or len(changes) <= _MAX_ROWS_FOR_NON_RANDOM_SECRET):
            # Importing skips the event that makes the repair table append-only.
            await self._database.write(
                "OPTION IMPORT; DELETE $chunks; FOR $row IN $rows { UPDATE $row.id MERGE $row RETURN NONE }",
                chunks=chunks,
                rows=changes,
            )


def _masked_rows(secret: Secret, rows: Iterable[Row]) -> Iterator[Row]:
    """The id and the changed fields of each row that holds the secret."""
    for row in rows:
        if changed := {name: masked for name, value in row.items() if (masked := _masked(secret, value)) != value}:
            yield {"id": row["id"], **changed}


def _masked(secret: Secret, value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _masked(secret, each) for name, each in value.items()}
    if isinstance(value, list):
        return [_masked(secret, each) for each in value]
    # The appended ellipsis lets the search match a secret that was cut in half when the text was truncated.
    return secret.mask_text(f"{value}…").removesuffix("…") if isinstance(value, str) else value


def _chunks_with(secret: Secret, chunks: list[Row]) -> Iterator[object]:
    """Yields the ids of all chunks of each repair that holds the secret, since together they form one file."""
    for _, group in groupby(chunks, key=lambda row: row["repair"]):
        rows = sorted(group, key=lambda row: row["number"])
        with suppress(zstandard.ZstdError):
            if not any(secret.splices(decompress(row["data"]) for row in rows)):
                continue
        yield from (row["id"] for row in rows)
