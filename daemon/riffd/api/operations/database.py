"""Queries the database, checks it and the journal and the archive against each other, and makes it anew."""

from collections.abc import Iterator
from typing import Any, Literal

import cbor2
import msgspec
from anyio import to_thread

from riffd.api.results import Rebuilt, Verified
from riffd.damage_log import Damage
from riffd.errors import RiffdError, describe
from riffd.repair.journal import Journal
from riffd.search.index import SearchIndex
from riffd.service.backlog import Backlog
from riffd.service.data_folder import DataFolder
from riffd.service.repairer import Repairer
from riffd.service.upkeep import Upkeep
from riffd.sessions.catalog import Catalog
from riffd.store import queries
from riffd.store.database import Database
from riffd.store.rpc import DatabaseError
from riffd.store.task import StoreTask


async def query(database: Database, backlog: Backlog, *, statements: str) -> Any:
    if not statements.strip(" \t\r\n;"):
        raise RiffdError('the query is empty; try `riffd query "SELECT * FROM repair"`')
    await backlog.wait_for_store()
    return await database.run_user_query(statements.encode(errors="replace").decode())


async def relay(
    database: Database, backlog: Backlog, *, method: Literal["query", "select", "run", "version"], params: bytes
) -> bytes:
    """A read in SurrealDB's own protocol, with its parameters and its reply in CBOR."""
    await backlog.wait_for_store()
    return await database.relay(method, *cbor2.loads(params))


async def verify(
    data: DataFolder, catalog: Catalog, journal: Journal, upkeep: Upkeep, repairer: Repairer, store: StoreTask
) -> Verified:
    """It heals what it can. Damage that was healed, now or since the last `verify`, is reported once."""
    data.heal()
    await to_thread.run_sync(journal.heal)
    for entry in list(catalog.entries.values()):
        await upkeep.check(entry)
    async with repairer.lock:
        found = list(_disagreements(catalog, journal))
        try:
            await _store_everything(store)  # Rows that are only late are no mismatch.
            found += await queries.mismatches(store.writer.database, store.writer.projection)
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


async def rebuild(catalog: Catalog, journal: Journal, store: StoreTask, index: SearchIndex) -> Rebuilt:
    await index.rebuild()
    await store.writer.start_over()
    await _store_everything(store)
    return {"sessions": len(catalog.sessions()), "repairs": len(journal.changes)}


async def _store_everything(store: StoreTask) -> None:
    if not await store.flush():
        raise DatabaseError(store.problem)


def _disagreements(catalog: Catalog, journal: Journal) -> Iterator[Damage]:
    yield from (Damage("journal", fault) for fault in journal.chain.faults())
    yield from (Damage("journal", f"repair {change_id} is not finished") for change_id in journal.unfinished)
    known = {*journal.changes, *journal.unfinished, *journal.called_off}
    for entry in list(catalog.entries.values()):
        for lost in set(catalog.patch_ids(entry)) - known:
            yield Damage("journal", f"repair {lost} of {entry.path} is in the archive and not in the journal")
    for change in journal.changes.values():
        if change.key not in catalog.entries and change.key not in journal.erased_keys:
            yield Damage("archive", f"the undo data of repair {change.id} is gone ({change.path})")
    for key in catalog.without_index:
        yield Damage("archive", f"{catalog.folder / key} has no index.json of its own, and is left as it is")
