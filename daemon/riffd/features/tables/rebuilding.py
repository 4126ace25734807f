"""Empties the tables for a rebuild or a forget, and keeps every row that could not be made again."""

from collections.abc import AsyncIterator, Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import cbor2
from anyio import to_thread

from riffd.base import durable
from riffd.features.tables.projection import Projection, RowCursor
from riffd.surreal.batch import Batch, Row, insertion, rows_of
from riffd.surreal.database import Database
from riffd.surreal.rpc import DatabaseError, record_id

_ROWS_PER_WRITE = 1000
_LASTING = ("issue", "chunk")
"""When an issue was found or resolved is known nowhere else, and a chunk outlives damage to the archive."""


class Rebuilder:
    def __init__(self, database: Database, projection: Projection, folder: Path) -> None:
        self._database = database
        self._projection = projection
        self._kept_rows = folder / "store-kept.cbor"
        """Exists from before the embedded store is erased until they are back in it."""

    @property
    def was_interrupted(self) -> bool:
        return self._kept_rows.exists()

    async def empty(self, stored: dict[str, RowCursor], erased: Collection[str]) -> None:
        """`stored` has this origin's sessions, and `erased` those of them that are to go for good."""
        remade = await to_thread.run_sync(self._with_a_source, stored)
        if not self._database.is_embedded:
            return await self._empty_on_a_server(remade)
        if not self.was_interrupted:
            parts = []
            with suppress(DatabaseError):  # A corrupt store keeps as much as it gives.
                async for table, rows in self._rows_to_keep(stored.keys() - remade - set(erased), remade):
                    parts.append(cbor2.dumps([table, rows]))
            durable.write_durably(self._kept_rows, parts)
        await self._database.erase_embedded()
        for table, rows in self._read_kept_rows():
            remaining = iter(rows)
            while some := list(islice(remaining, _ROWS_PER_WRITE)):
                await self._database.write(insertion(table, "$rows"), rows=some)
        return durable.remove(self._kept_rows)

    def _with_a_source(self, stored: dict[str, RowCursor]) -> set[str]:
        projection = self._projection
        entries = {projection.rows.session_key(entry.key): entry for entry in projection.catalog.sessions()}
        return {
            key
            for key, done in stored.items()
            if (entry := entries.get(key)) and not projection.is_ahead(entry, done)
            if projection.catalog.is_intact(entry, entry.versions[-1])
        }

    def _to_be_remade(self, key: str) -> Row:
        """Its issues are compared with the kept rows, whatever they are."""
        return {"id": record_id("session", key), "origin": self._projection.rows.origin, "sync": {"issues": "kept"}}

    async def _rows_to_keep(self, whole: set[str], remade: set[str]) -> AsyncIterator[tuple[str, list[Row]]]:
        execute = self._database.execute
        lasting = _LASTING if self._projection.rows.store_text else _LASTING[:1]
        [repairs] = await execute("SELECT * FROM repair")
        yield "repair", [row for row in repairs if row["id"].value[1] not in self._projection.journal.changes]
        with_issues = remade.intersection(await self._database.select("SELECT VALUE record::id(session) FROM issue"))
        for key in [*whole, *with_issues]:
            for table in self._projection.tables if key in whole else lasting:
                yield table, (await execute(f"SELECT * FROM {rows_of(table)}", key=key))[0]
        yield "session", (await execute("SELECT * FROM $ids", ids=[record_id("session", key) for key in whole]))[0]
        yield "session", list(map(self._to_be_remade, with_issues))

    def _read_kept_rows(self) -> Iterator[tuple[str, list[Row]]]:
        with self._kept_rows.open("rb") as file, suppress(cbor2.CBORDecodeError):
            decoder = cbor2.CBORDecoder(file)
            while True:
                yield decoder.decode()

    async def _empty_on_a_server(self, remade: set[str]) -> None:
        """The rows of other data folders stay."""
        batch = Batch()
        for key in remade:
            self._projection.remove_session(key, batch, keeping=_LASTING)
            batch.replace(self._to_be_remade(key))
        await batch.commit(self._database)
        await self.remove_repairs(self._projection.journal.changes)

    async def remove_all_of(self, entry_keys: Collection[str]) -> None:
        """Even the rows that otherwise last: chunks hold text, and issues and repairs hashes of it."""
        batch, projection = Batch(), self._projection
        for key in entry_keys:
            projection.remove_session(projection.rows.session_key(key), batch)
        await batch.commit(self._database)
        await self.remove_repairs(change.id for key in entry_keys for change in projection.journal.of(key))

    async def remove_repairs(self, ids: Iterable[str]) -> None:
        # Importing skips the event that makes the table append-only.
        await self._database.write(
            "OPTION IMPORT; DELETE $repairs WHERE origin = $origin",
            repairs=[record_id("repair", change_id) for change_id in ids],
            origin=self._projection.rows.origin,
        )
