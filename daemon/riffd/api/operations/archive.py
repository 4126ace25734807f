"""Lists, exports and forgets what the archive holds."""

import os
from collections.abc import Iterator

from anyio import to_thread

from riffd import durable
from riffd.agents import agent_of, is_of
from riffd.api.results import Erased, Exported, Located, Sessions
from riffd.api.views import Known
from riffd.errors import RiffdError
from riffd.repair.job_report import remaining
from riffd.repair.jobs import Place
from riffd.repair.journal import Journal
from riffd.repair.restore import check_intact
from riffd.repair.tombstones import Target
from riffd.service.backlog import Backlog
from riffd.service.eraser import Eraser
from riffd.service.upkeep import Upkeep
from riffd.sessions.ids import path_named
from riffd.sessions.places import check_name, original_of
from riffd.store import queries
from riffd.store.database import Database
from riffd.store.task import StoreTask
from riffd.sync.task import Sync
from riffd.transcript.agent import records_in
from riffd.transcript.markdown import as_markdown, inherited_turns_note, parents_first
from riffd.transcript.source import BytesSource, Source, chunks


async def sessions(
    known: Known,
    backlog: Backlog,
    *,
    subagents: bool = False,
    archived: bool = False,
    agent: str | None = None,
    limit: int = 0,
) -> Sessions:
    """Most recently changed first. A limit of zero is none."""
    entries = [entry for entry in known.listed() if subagents or not entry.is_subagent]
    entries = [entry for entry in entries if not archived or known.catalog.is_archive_only(entry)]
    entries = [entry for entry in entries if is_of(agent, entry.path)]
    entries.sort(key=lambda entry: -entry.modified_at)
    return {
        "sessions": list(map(known.view, entries[: limit or None])),
        "total": len(entries),
        "notes": await backlog.notes(),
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

    def readable(path: str, source: Source) -> Iterator[str]:
        agent, entry = agent_of(path), known.catalog.at(path)
        if base := entry and entry.summary.base:
            parts = (each.path for each in known.catalog.sessions() if agent.part_id_of(each.path) == base)
            yield inherited_turns_note(next(parts, base))
        yield from as_markdown(parents_first(lambda: (record for _, record in records_in(agent, source))))

    def write(path: str, source: Source) -> None:
        content = map(str.encode, readable(path, source)) if markdown else chunks(source)
        durable.write_durably(output, content, replace=False, sync=False)

    if os.path.lexists(output):
        raise RiffdError(f"{output} exists, and riffd overwrites nothing")
    if from_database:
        await backlog.wait_for_store()
        check_name(wanted := os.path.realpath(os.path.join(cwd, session)) if "/" in session else session)
        repair, path = await queries.latest_repair(database, wanted)
        await to_thread.run_sync(write, path, BytesSource(await queries.fixed_transcript(database, repair)))
        return {"path": output, "version": None}
    entry = await upkeep.current_entry(known.path_even_if_excluded(session, cwd))
    await to_thread.run_sync(check_intact, known.catalog, entry, chosen := entry.chosen_version(version))
    with known.catalog.open(entry, chosen) as stored:
        await to_thread.run_sync(write, entry.path, stored)
    return {"path": output, "version": chosen.number}


async def locate(known: Known, store: StoreTask, *, session: str, cwd: str) -> str:
    """A session that the archive has lost may still have rows."""
    try:
        return known.path_even_if_excluded(session, cwd)
    except RiffdError:
        await store.flush()
        if (path := path_named(store.writer.paths_without_source(), session, cwd)) is None:
            raise
        return path


async def forget(known: Known, eraser: Eraser, store: StoreTask, sync: Sync, *, session: str, cwd: str) -> Erased:
    if os.path.isdir(path := await locate(known, store, session=session, cwd=cwd)):
        raise RiffdError(f"{path} is a folder; name one session, or use the setting `exclude` for a project")
    check_name(path := original_of(path) or path)
    forgotten, job = await eraser.forget(Target.at(known.catalog, path))
    return {
        "path": path,
        "files": list(forgotten.paths),
        "on_disk": os.path.exists(path),
        "database_updated": job.is_done(Place.TABLES),
        "synced": await sync.send_last_changes(),
        "remaining": remaining(job),
    }


async def lift(journal: Journal, eraser: Eraser, backlog: Backlog, *, session: str, cwd: str) -> Located:
    """What was erased stays erased. The transcript is archived anew, if it is still there."""
    deferred = {each.paths[0]: each for each in journal.jobs.deferred if each.job.kind == "forget"}
    if (path := path_named(deferred, session, cwd)) is not None:
        eraser.decline(deferred[path])
    elif paths := journal.forgotten.named(session, cwd):
        path = paths[0]
        eraser.lift(paths)
    else:
        raise RiffdError(f"{session!r} names no forgotten session")
    await backlog.read_everything()
    await backlog.wait_for_store()
    return {"path": path, "on_disk": os.path.exists(path)}
