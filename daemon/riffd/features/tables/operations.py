"""The handlers that query the database, verify it against the journal and the archive, and rebuild it."""

from collections.abc import Iterator
from typing import Any

import cbor2
import msgspec
from anyio import to_thread

from riffd.api.feature import Feature
from riffd.base.app import App
from riffd.base.errors import RiffdError, describe
from riffd.editing.changes import Repairer
from riffd.editing.maintenance import ArchiveMaintenance
from riffd.features.tables import queries
from riffd.features.tables.freshness import TablesFreshness
from riffd.features.tables.requests import (
    QueryRequest,
    RebuildRequest,
    RebuildResult,
    RelayRequest,
    VerifyRequest,
    VerifyResult,
)
from riffd.storage.catalog import Catalog
from riffd.storage.data_folder import Damage, DataFolder
from riffd.storage.journal import Journal
from riffd.surreal.database import Database
from riffd.surreal.rpc import DatabaseError


async def query(request: QueryRequest, database: Database, freshness: TablesFreshness) -> Any:
    if not request.statements.strip(" \t\r\n;"):
        raise RiffdError('the query is empty; try `riffd query "SELECT * FROM repair"`')
    await freshness.wait()
    freshness.require_room()
    return await database.run_user_query(request.statements.encode(errors="replace").decode())


async def relay(request: RelayRequest, database: Database, freshness: TablesFreshness) -> bytes:
    """Relays a read in SurrealDB's RPC protocol. The parameters and the reply are CBOR."""
    await freshness.wait()
    freshness.require_room()
    return await database.relay(request.method, *cbor2.loads(request.params))


async def verify(
    request: VerifyRequest,
    data: DataFolder,
    catalog: Catalog,
    journal: Journal,
    maintenance: ArchiveMaintenance,
    repairer: Repairer,
    freshness: TablesFreshness,
) -> VerifyResult:
    """Checks the journal, the archive and the database, and heals what it can.

    Damage that was healed, now or since the last `verify`, is reported once.
    """
    data.heal()
    await to_thread.run_sync(journal.heal)
    for entry in catalog.entries.values():
        await maintenance.check(entry)
    async with repairer.lock:
        found = list(_disagreements(catalog, journal))
        try:
            await _store_everything(freshness)  # Rows that merely lag must not count as mismatches.
            found += await queries.mismatches(freshness.view.database, freshness.view.projection)
        except DatabaseError as error:
            found.append(Damage("database", describe(error)))
    problems = msgspec.to_builtins([*data.damage.take(), *found])
    files, sessions = sum(bool(entry.versions) for entry in catalog.entries.values()), len(catalog.sessions())
    return {
        "ok": not problems,
        "problems": problems,
        "repairs": len(journal.changes),
        "files": files,
        "sessions": sessions,
    }


async def rebuild(
    request: RebuildRequest, catalog: Catalog, journal: Journal, freshness: TablesFreshness, app: App
) -> RebuildResult:
    for feature in app.extensions(Feature):
        await feature.rebuild()
    await freshness.feed.reset(freshness.view.discard)
    await _store_everything(freshness)
    return {"sessions": len(catalog.sessions()), "repairs": len(journal.changes)}


async def _store_everything(freshness: TablesFreshness) -> None:
    if not await freshness.feed.flush():
        raise DatabaseError(freshness.feed.problem)
    freshness.require_room()


def _disagreements(catalog: Catalog, journal: Journal) -> Iterator[Damage]:
    yield from (Damage("journal", fault) for fault in journal.chain.faults())
    yield from (Damage("journal", f"repair {change_id} is not finished") for change_id in journal.unfinished)
    journalled = {*journal.changes, *journal.unfinished, *journal.aborted, *journal.without_undo_data}
    for entry in catalog.entries.values():
        for lost in set(catalog.patch_ids(entry)) - journalled:
            yield Damage("journal", f"repair {lost} of {entry.path} is in the archive and not in the journal")
    for change in journal.changes.values():
        is_explained = change.key in journal.erased_keys or change.id in journal.without_undo_data
        if change.key not in catalog.entries and not is_explained:
            yield Damage("archive", f"the undo data of repair {change.id} is gone ({change.path})")
    for key in catalog.without_index:
        yield Damage("archive", f"{catalog.folder / key} has no index.json of its own, and is left as it is")
