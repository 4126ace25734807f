"""Lists, restores, exports and forgets what the archive holds."""

import os
from collections.abc import Iterable
from functools import partial

from anyio import to_thread

from riffd import durable
from riffd.archive.entry import Entry, Version
from riffd.errors import RiffdError
from riffd.repair.duplicate_ledger import Ledger
from riffd.repair.journal import Forgotten, Lifted, now
from riffd.repair.restore import check_intact, propose_restore, restore_missing
from riffd.service.bus import EntryChanged
from riffd.service.lookup import find_entry, find_path, resume_command
from riffd.service.operations.query import wait_for_store
from riffd.service.service import Service
from riffd.service.views import View, session_view
from riffd.store import queries
from riffd.transcript.markdown import as_markdown
from riffd.transcript.source import BytesSource, Source, chunks
from riffd.watch.layout import check_name, original_of, owner_of, session_id_of


async def sessions(service: Service, subagents: bool = False, archived: bool = False, limit: int = 0) -> View:
    """Most recently changed first. A limit of zero is none."""
    entries = [entry for entry in service.archive.sessions() if subagents or not entry.is_subagent]
    entries = [entry for entry in entries if not archived or service.is_archive_only(entry)]
    entries.sort(key=lambda entry: -entry.modified_at)
    views = [session_view(service, entry) for entry in entries[: limit or None]]
    return {"sessions": views, "total": len(entries), "notes": await service.notes_on_staleness()}


def _version(entry: Entry, number: int | None) -> Version:
    version = entry.best_version if number is None else entry.version(number)
    if version is None:
        numbers = ", ".join(str(each.number) for each in entry.versions)
        raise RiffdError(f"the archive has no version {number} of {entry.path}; it has {numbers}")
    return version


async def restore(service: Service, session: str, cwd: str, version: int | None = None, force: bool = False) -> View:
    entry = await find_entry(service, session, cwd)
    wanted, restored = _version(entry, version), []
    is_there = entry.on_disk and entry.stamp is not None and entry.stamp.size > 0 and entry.current is not None
    if not entry.on_disk:
        await to_thread.run_sync(restore_missing, service.archive, entry, wanted)
        restored.append(entry.path)
    elif not (is_there and entry.current and entry.current.sha256 == wanted.sha256):
        if not force:
            raise RiffdError(f"{entry.path} exists and differs; --force replaces it, and keeps it in the archive")
        await service.repairer.wait_until_quiet(entry.path, entry.summary)
        await service.repairer.change(entry.path, lambda e: partial(propose_restore, service.archive, e, wanted), "cli")
        os.utime(entry.path)
        restored.append(entry.path)
    await service.sync.sync_now(entry.path)
    for side in service.archive.belonging_to(entry):
        if os.path.lexists(side.path) or original_of(side.path) is not None:
            continue
        await service.upkeep.check(side)
        if side.best_version is not None:
            await to_thread.run_sync(restore_missing, service.archive, side, side.best_version)
            await service.sync.sync_now(side.path)
            restored.append(side.path)
    await wait_for_store(service)
    return {
        "session": entry.session_id,
        "path": entry.path,
        "version": wanted.number,
        "fuller_version": service.fuller_version(entry, wanted.messages),
        "restored": restored,
        "resume": resume_command(entry.path, entry.summary.project),
    }


async def export(
    service: Service,
    session: str,
    cwd: str,
    output: str,
    markdown: bool = False,
    version: int | None = None,
    from_database: bool = False,
) -> View:
    """Writes a new file, since a transcript can be too large for a reply."""

    def write(source: Source) -> None:
        parts: Iterable[bytes] = (part.encode() for part in as_markdown(source)) if markdown else chunks(source)
        durable.write_durably(output, parts, replace=False, sync=False)

    if os.path.lexists(output):
        raise RiffdError(f"{output} exists, and riffd overwrites nothing")
    if from_database:
        await wait_for_store(service)
        wanted = os.path.realpath(os.path.join(cwd, session)) if "/" in session else session
        check_name(wanted)
        data = await queries.fixed_transcript(service.database, await queries.latest_repair(service.database, wanted))
        await to_thread.run_sync(write, BytesSource(data))
        return {"path": output, "version": None}
    entry = await find_entry(service, session, cwd)
    chosen = _version(entry, version)
    await to_thread.run_sync(check_intact, service.archive, entry, chosen)
    with service.archive.open(entry, chosen) as stored:
        await to_thread.run_sync(write, stored)
    return {"path": output, "version": chosen.number}


async def locate(service: Service, session: str, cwd: str) -> str:
    """A session that the archive has lost may still have rows."""
    try:
        return find_path(service, session, cwd)
    except RiffdError:
        await service.store.flush()
        if (path := _named(service.store.writer.paths_without_source(), session, cwd)) is None:
            raise
        return path


def _named(paths: Iterable[str], wanted: str, cwd: str) -> str | None:
    as_path = os.path.realpath(os.path.join(cwd, wanted))
    found = {path for path in paths if path == as_path or (wanted and session_id_of(path).startswith(wanted))}
    if len(found) > 1:
        raise RiffdError(f"{wanted!r} matches {len(found)} sessions; give more of the id, or the path")
    return found.pop() if found else None


def _conversation_of(entry: Entry) -> set[str | None]:
    original = original_of(entry.path)
    return {entry.path, entry.owner, original, original and owner_of(original)}


async def forget(service: Service, session: str, cwd: str) -> View:
    path = await locate(service, session, cwd)
    path = original_of(path) or path
    if os.path.isdir(path):
        raise RiffdError(f"{path} is a folder; name one session, or use the setting `exclude` for a project")
    check_name(path)
    async with service.repairer.lock:
        entries = [entry for entry in service.archive.entries.values() if path in _conversation_of(entry)]
        for entry in entries:
            await service.sync.sync_now(entry.path)  # Nothing may still be copying it.
        keys, paths = tuple(entry.key for entry in entries), tuple(entry.path for entry in entries)
        damaged = service.archive.copies_without_index([path, *paths])
        lost = {c.key for c in service.journal.changes.values() if c.path == path} - service.archive.entries.keys()
        service.journal.record(forgotten := Forgotten(now(), path, (*keys, *damaged, *sorted(lost)), paths))
        for key in forgotten.keys:
            service.archive.remove(key)
            Ledger(service.journal).remove(key)
        for entry in entries:
            service.follower.drop(entry.path)
            service.bus.publish(EntryChanged(entry.key))
    service.store.writer.doubt()
    is_stored = await service.store.flush()
    return {"path": path, "files": list(paths), "on_disk": os.path.exists(path), "database_updated": is_stored}


async def lift(service: Service, session: str, cwd: str) -> View:
    """What was erased stays erased. The transcript is archived anew, if it is still there."""
    forgotten = service.journal.forgotten
    on_disk = os.path.realpath(os.path.join(cwd, session))
    path = _named((each.path for each in forgotten), session, cwd)
    if (path := path or next((each.path for each in forgotten if each.covers(on_disk)), None)) is None:
        raise RiffdError(f"{session!r} names no forgotten session")
    async with service.repairer.lock:
        service.journal.record(Lifted(now(), path))
    await service.sync.sweep()
    await service.sync.catch_up()
    await wait_for_store(service)
    return {"path": path, "on_disk": os.path.exists(path)}
