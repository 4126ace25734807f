"""Checks the journal, the archive and the database against each other, and makes the database anew."""

from collections.abc import Iterator

import msgspec
from anyio import to_thread

from riffd.damage_log import Damage
from riffd.errors import RiffdError, describe
from riffd.service.service import Service
from riffd.service.views import View
from riffd.store import queries
from riffd.store.rpc import DatabaseError


async def verify(service: Service) -> View:
    """It heals what it can. Damage that was healed, now or since the last `verify`, is reported once."""
    service.data.heal()
    await to_thread.run_sync(service.journal.heal)
    for entry in list(service.archive.entries.values()):
        await service.upkeep.check(entry)
    async with service.repairer.lock:
        found = [*_disagreements(service), *await _database_problems(service)]
    problems = [*service.data.damage.take(), *found]
    return {
        "ok": not problems,
        "problems": msgspec.to_builtins(problems),
        "repairs": len(service.journal.changes),
        "files": sum(bool(entry.versions) for entry in service.archive.entries.values()),
        "sessions": len(service.archive.sessions()),
    }


def _disagreements(service: Service) -> Iterator[Damage]:
    journal, archive = service.journal, service.archive
    yield from (Damage("journal", fault) for fault in journal.chain.faults())
    yield from (Damage("journal", f"repair {change_id} is not finished") for change_id in journal.unfinished)
    known = {*journal.changes, *journal.unfinished, *journal.called_off}
    for entry in list(archive.entries.values()):
        for lost in set(archive.patch_ids(entry)) - known:
            yield Damage("journal", f"repair {lost} of {entry.path} is in the archive and not in the journal")
    for change in journal.changes.values():
        if change.key not in archive.entries and change.key not in journal.erased_keys:
            yield Damage("archive", f"the undo data of repair {change.id} is gone ({change.path})")
    for key in archive.without_index:
        yield Damage("archive", f"{archive.folder / key} has no index.json of its own, and is left as it is")


async def _database_problems(service: Service) -> list[Damage]:
    """Rows that are only late are no mismatch, so the writer goes first."""
    if not await service.store.flush():
        return [Damage("database", service.store.problem or "")]
    try:
        return await queries.mismatches(service.database, service.projection)
    except DatabaseError as error:
        return [Damage("database", describe(error))]


async def rebuild(service: Service) -> View:
    await service.store.writer.start_over()
    if not await service.store.flush():
        raise RiffdError(service.store.problem)
    return {"sessions": len(service.archive.sessions()), "repairs": len(service.journal.changes)}
