"""Lists, restores, exports and forgets what the archive holds."""

import os
from collections.abc import Iterable
from functools import partial

from anyio import to_thread

from riffd import durable
from riffd.agents import agent_of
from riffd.api.results import Erased, Exported, Located, Restored, Sessions
from riffd.api.views import Known
from riffd.archive.manifest import Version
from riffd.errors import RiffdError
from riffd.repair.journal import Journal, Lifted, now
from riffd.repair.restore import check_intact, propose_restore, restore_missing
from riffd.service.backlog import Backlog
from riffd.service.repairer import Repairer
from riffd.service.scheduler import Scheduler
from riffd.service.upkeep import Upkeep
from riffd.sessions.entry import Entry
from riffd.sessions.places import check_name, original_of, session_id_of
from riffd.store import queries
from riffd.store.database import Database
from riffd.store.task import StoreTask
from riffd.transcript.agent import records_in
from riffd.transcript.markdown import as_markdown
from riffd.transcript.source import BytesSource, Source, chunks


async def sessions(
    known: Known, backlog: Backlog, *, subagents: bool = False, archived: bool = False, limit: int = 0
) -> Sessions:
    """Most recently changed first. A limit of zero is none."""
    entries = [entry for entry in known.catalog.sessions() if subagents or not entry.is_subagent]
    entries = [entry for entry in entries if not archived or known.catalog.is_archive_only(entry)]
    entries.sort(key=lambda entry: -entry.modified_at)
    return {
        "sessions": list(map(known.view, entries[: limit or None])),
        "total": len(entries),
        "notes": await backlog.notes(),
    }


async def restore(
    known: Known,
    upkeep: Upkeep,
    repairer: Repairer,
    scheduler: Scheduler,
    backlog: Backlog,
    *,
    session: str,
    cwd: str,
    version: int | None = None,
    force: bool = False,
) -> Restored:
    catalog, entry = known.catalog, await upkeep.current_entry(known.path_of(session, cwd))
    wanted, restored = _version(entry, version), []
    is_there = entry.on_disk and entry.stamp is not None and entry.stamp.size > 0 and entry.current is not None
    if not entry.on_disk:
        await to_thread.run_sync(restore_missing, catalog, entry, wanted)
        restored.append(entry.path)
    elif not (is_there and entry.current and entry.current.sha256 == wanted.sha256):
        if not force:
            raise RiffdError(f"{entry.path} exists and differs; --force replaces it, and keeps it in the archive")
        await repairer.wait_until_quiet(entry.path, entry.summary)
        await repairer.change(entry.path, lambda each: partial(propose_restore, catalog, each, wanted), "cli")
        os.utime(entry.path)
        restored.append(entry.path)
    await scheduler.follow_now(entry.path)
    for side in catalog.belonging_to(entry):
        if not os.path.lexists(side.path) and original_of(side.path) is None:
            await upkeep.check(side)
            if side.best_version is not None:
                await to_thread.run_sync(restore_missing, catalog, side, side.best_version)
                await scheduler.follow_now(side.path)
                restored.append(side.path)
    await backlog.wait_for_store()
    return {
        "session": entry.session_id,
        "path": entry.path,
        "version": wanted.number,
        "fuller_version": known.fuller_version(entry, wanted.messages),
        "restored": restored,
        "resume": entry.agent.resume_command(entry.path, entry.summary.project),
    }


async def export(
    known: Known,
    upkeep: Upkeep,
    backlog: Backlog,
    database: Database,
    *,
    session: str,
    cwd: str,
    output: str,
    markdown: bool = False,
    version: int | None = None,
    from_database: bool = False,
) -> Exported:
    """Writes a new file, since a transcript can be too large for a reply."""

    def write(path: str, source: Source) -> None:
        text = as_markdown(record for _, record in records_in(agent_of(path), source))
        durable.write_durably(output, map(str.encode, text) if markdown else chunks(source), replace=False, sync=False)

    if os.path.lexists(output):
        raise RiffdError(f"{output} exists, and riffd overwrites nothing")
    if from_database:
        await backlog.wait_for_store()
        check_name(wanted := os.path.realpath(os.path.join(cwd, session)) if "/" in session else session)
        repair, path = await queries.latest_repair(database, wanted)
        await to_thread.run_sync(write, path, BytesSource(await queries.fixed_transcript(database, repair)))
        return {"path": output, "version": None}
    entry = await upkeep.current_entry(known.path_of(session, cwd))
    await to_thread.run_sync(check_intact, known.catalog, entry, chosen := _version(entry, version))
    with known.catalog.open(entry, chosen) as stored:
        await to_thread.run_sync(write, entry.path, stored)
    return {"path": output, "version": chosen.number}


async def locate(known: Known, store: StoreTask, *, session: str, cwd: str) -> str:
    """A session that the archive has lost may still have rows."""
    try:
        return known.path_of(session, cwd)
    except RiffdError:
        await store.flush()
        if (path := _named(store.writer.paths_without_source(), session, cwd)) is None:
            raise
        return path


async def forget(known: Known, upkeep: Upkeep, store: StoreTask, *, session: str, cwd: str) -> Erased:
    if os.path.isdir(path := await locate(known, store, session=session, cwd=cwd)):
        raise RiffdError(f"{path} is a folder; name one session, or use the setting `exclude` for a project")
    check_name(path := original_of(path) or path)
    files = list((await upkeep.forget(path)).paths)
    store.writer.doubt()
    return {"path": path, "files": files, "on_disk": os.path.exists(path), "database_updated": await store.flush()}


async def lift(journal: Journal, backlog: Backlog, *, session: str, cwd: str) -> Located:
    """What was erased stays erased. The transcript is archived anew, if it is still there."""
    on_disk = os.path.realpath(os.path.join(cwd, session))
    path = _named((each.path for each in journal.forgotten), session, cwd)
    if (path := path or next((each.path for each in journal.forgotten if each.covers(on_disk)), None)) is None:
        raise RiffdError(f"{session!r} names no forgotten session")
    journal.record(Lifted(now(), path))
    await backlog.read_everything()
    await backlog.wait_for_store()
    return {"path": path, "on_disk": os.path.exists(path)}


def _version(entry: Entry, number: int | None) -> Version:
    version = entry.best_version if number is None else entry.version(number)
    if version is None:
        numbers = ", ".join(str(each.number) for each in entry.versions)
        raise RiffdError(f"the archive has no version {number} of {entry.path}; it has {numbers}")
    return version


def _named(paths: Iterable[str], wanted: str, cwd: str) -> str | None:
    as_path = os.path.realpath(os.path.join(cwd, wanted))
    found = {path for path in paths if path == as_path or (wanted and session_id_of(path).startswith(wanted))}
    if len(found) > 1:
        raise RiffdError(f"{wanted!r} matches {len(found)} sessions; give more of the id, or the path")
    return found.pop() if found else None
