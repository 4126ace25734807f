"""Empties the tables for a rebuild or a forget, and keeps every row that cannot be rebuilt."""

from collections.abc import AsyncIterator, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

import cbor2
from anyio import to_thread

from riffd.base import durable
from riffd.features.tables.projection import Projection, RowCursor
from riffd.storage.disk import Disk
from riffd.surreal.batch import Batch, Row, insertion, rows_of
from riffd.surreal.database import Database
from riffd.surreal.rpc import DatabaseError, record_id

_ROWS_PER_WRITE = 1000
_PRESERVED_TABLES = ("issue", "chunk")
"""These tables survive a rebuild. Issue times are stored nowhere else, and chunks survive damage to the archive."""


class Rebuilder:
    def __init__(self, database: Database, projection: Projection, disk: Disk, folder: Path) -> None:
        self._database, self._disk = database, disk
        self._projection = projection
        self._kept_rows = folder / "store-kept.cbor"
        """The preserved rows. The file exists from before the embedded store is erased until they are written back."""

    @property
    def was_interrupted(self) -> bool:
        return self._kept_rows.exists()

    @contextmanager
    def despite_corruption(self) -> Iterator[None]:
        """From a corrupt store, the rows that are still readable are kept. A full disk must not pass for corruption."""
        try:
            yield
        except DatabaseError:
            if not self._database.is_embedded or self._disk.space().is_full:
                raise

    async def empty(self, stored: dict[str, RowCursor], erased: Collection[str]) -> None:
        """`stored` has the cursors of this origin's sessions, and `erased` the keys of those to delete permanently."""
        rebuildable = await to_thread.run_sync(self._rebuildable_keys, stored)
        if not self._database.is_embedded:
            return await self._empty_on_a_server(rebuildable)
        if not self.was_interrupted:
            parts = []
            with self.despite_corruption():
                async for table, rows in self._rows_to_keep(stored.keys() - rebuildable - set(erased), rebuildable):
                    parts.append(cbor2.dumps([table, rows]))
            durable.write_durably(self._kept_rows, parts)
        await self._database.erase_embedded()
        for table, rows in self._read_kept_rows():
            remaining = iter(rows)
            while some := list(islice(remaining, _ROWS_PER_WRITE)):
                await self._database.write(insertion(table, "$rows"), rows=some)
        return durable.remove(self._kept_rows)

    def _rebuildable_keys(self, stored: dict[str, RowCursor]) -> set[str]:
        projection = self._projection
        entries = {projection.rows.session_key(entry.key): entry for entry in projection.catalog.sessions()}
        return {
            key
            for key, cursor in stored.items()
            if (entry := entries.get(key)) and not projection.is_ahead(entry, cursor)
            if projection.catalog.is_intact(entry, entry.versions[-1])
        }

    def _placeholder_row(self, key: str) -> Row:
        """Returns a placeholder session row, whose dummy issue hash forces the kept issue rows to be updated."""
        return {"id": record_id("session", key), "origin": self._projection.rows.origin, "sync": {"issues": "kept"}}

    async def _rows_to_keep(
        self, irreplaceable: set[str], rebuildable: set[str]
    ) -> AsyncIterator[tuple[str, list[Row]]]:
        execute = self._database.execute
        preserved = _PRESERVED_TABLES if self._projection.rows.store_text else _PRESERVED_TABLES[:1]
        [repairs] = await execute("SELECT * FROM repair")
        yield "repair", [row for row in repairs if row["id"].value[1] not in self._projection.journal.changes]
        with_issues = rebuildable.intersection(
            await self._database.select("SELECT VALUE record::id(session) FROM issue")
        )
        for key in [*irreplaceable, *with_issues]:
            for table in self._projection.tables if key in irreplaceable else preserved:
                yield table, (await execute(f"SELECT * FROM {rows_of(table)}", key=key))[0]
        yield (
            "session",
            (await execute("SELECT * FROM $ids", ids=[record_id("session", key) for key in irreplaceable]))[0],
        )
        yield "session", list(map(self._placeholder_row, with_issues))

    def _read_kept_rows(self) -> Iterator[tuple[str, list[Row]]]:
        with self._kept_rows.open("rb") as file, suppress(cbor2.CBORDecodeError):
            decoder = cbor2.CBORDecoder(file)
            while True:
                yield decoder.decode()

    async def _empty_on_a_server(self, rebuildable: set[str]) -> None:
        """Deletes this data folder's rebuildable rows, and leaves those of other data folders."""
        batch = Batch()
        for key in rebuildable:
            self._projection.remove_session(key, batch, keeping=_PRESERVED_TABLES)
            batch.replace(self._placeholder_row(key))
        await batch.commit(self._database)
        await self.remove_repairs(self._projection.journal.changes)

    async def remove_all_of(self, entry_keys: Collection[str]) -> None:
        """Deletes all rows of these entries, even those that survive a rebuild.

        Chunks hold text, and issues and repairs hold hashes of it.
        """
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
