"""The operations behind `riffd forget`."""

import math
import os

from riffd.api.results import LocatedSession
from riffd.api.session_filter import project_filter
from riffd.api.sessions import SessionDirectory, time_view
from riffd.base.errors import RiffdError
from riffd.features.erase.eraser import Eraser
from riffd.features.erase.job_report import remaining
from riffd.features.erase.peers import Peers
from riffd.features.erase.requests import (
    ChosenSession,
    Erased,
    ErasedMany,
    ForgetManyRequest,
    ForgetRequest,
    LiftRequest,
    LocateRequest,
)
from riffd.features.tables.freshness import TablesFreshness
from riffd.ingest.backlog import Backlog
from riffd.storage.bases import converted_from, converted_to
from riffd.storage.catalog import Catalog
from riffd.storage.disk import Disk
from riffd.storage.entry import Entry
from riffd.storage.jobs import JobTarget
from riffd.storage.journal import Journal
from riffd.storage.places import check_name, original_of, path_named
from riffd.storage.tombstones import ForgetTarget, possible_entries
from riffd.transcript.times import parse_user_time


async def locate(request: LocateRequest, directory: SessionDirectory, tables: TablesFreshness) -> str:
    """Return the session's path. A session that the archive has lost may still be found by its database rows."""
    try:
        return directory.path_even_if_excluded(request.session, request.cwd)
    except RiffdError:
        await tables.feed.flush()
        if (path := path_named(tables.view.paths_without_source(), request.session, request.cwd)) is None:
            raise
        return path


async def forget(
    request: ForgetRequest, directory: SessionDirectory, eraser: Eraser, tables: TablesFreshness, peers: Peers
) -> Erased:
    if os.path.isdir(path := await locate(LocateRequest(session=request.session, cwd=request.cwd), directory, tables)):
        raise RiffdError(f"{path} is a folder; name one session, or a project with --project")
    check_name(path := original_of(path) or path)
    conversions = _related_by_conversion(directory, path)
    [(forgotten, job)] = await eraser.forget(ForgetTarget.at(directory.catalog, path))
    return {
        "path": path,
        "files": list(forgotten.paths),
        "on_disk": os.path.exists(path),
        "database_updated": job.is_done(JobTarget.TABLES),
        "synced": await peers.send_last_changes(eraser),
        "remaining": remaining(job),
        "conversions": conversions,
    }


async def forget_many(
    request: ForgetManyRequest, directory: SessionDirectory, eraser: Eraser, backlog: Backlog, disk: Disk, peers: Peers
) -> ErasedMany:
    if not (backlog.is_daemon or disk.space().is_full):
        await backlog.read_everything()
    catalog, agreed = directory.catalog, None if request.paths is None else set(request.paths)
    chosen = [each for each in _matching(catalog, request) if agreed is None or each.path in agreed]
    targets = [ForgetTarget.at(catalog, each.path) for each in chosen]
    sessions = [
        _chosen_view(directory, entry, target.entries(catalog, among))
        for entry, target, among in zip(chosen, targets, possible_entries(catalog, targets), strict=True)
    ]
    conversions = {path for each in chosen for path in _related_by_conversion(directory, each.path)}
    jobs = [] if request.dry_run or not targets else [job for _, job in await eraser.forget(*targets)]
    return {
        "dry_run": request.dry_run,
        "sessions": sessions,
        "database_updated": all(job.is_done(JobTarget.TABLES) for job in jobs),
        "synced": await peers.send_last_changes(eraser) if jobs else None,
        "remaining": list({each["reason"]: each for job in jobs for each in remaining(job)}.values()),
        "conversions": sorted(conversions - {each.path for each in chosen}),
    }


def _matching(catalog: Catalog, request: ForgetManyRequest) -> list[Entry]:
    """Return one entry for each session that matches, oldest first. No copy or subagent of it may be newer."""
    if not (request.project or request.before):
        raise RiffdError("give a project or a time; riffd does not forget everything at once")
    is_in_project = project_filter(request.project)
    before = parse_user_time(request.before).timestamp() if request.before else math.inf
    found: dict[str, Entry] = {}
    for entry in sorted(catalog.sessions(), key=lambda entry: entry.recency):
        family = catalog.in_conversation(entry.conversation)
        is_root = entry.is_main or not any(each.is_main for each in family)
        if is_root and is_in_project(entry) and all(each.active_at < before for each in family if each.is_session):
            found[entry.conversation if entry.is_main else entry.key] = entry
    return list(found.values())


def _chosen_view(directory: SessionDirectory, session: Entry, files: list[Entry]) -> ChosenSession:
    return {
        "session": session.session_id,
        "agent": session.agent.name,
        "title": None if directory.scope.excludes(session.path) else session.summary.title,
        "last_message_at": time_view(session.active_at),
        "path": session.path,
        "project": session.summary.project,
        "bytes": sum(version.stored for file in files for version in file.versions),
        "only_copy": all(map(directory.catalog.is_archive_only, directory.catalog.copies_of(session))),
    }


def _related_by_conversion(directory: SessionDirectory, path: str) -> list[str]:
    if (entry := (catalog := directory.catalog).at(path)) is None:
        return []
    related = (converted_from(catalog, directory.journal, entry), *converted_to(catalog, directory.journal, entry))
    return [each.path for each in related if each is not None]


async def lift(
    request: LiftRequest, journal: Journal, eraser: Eraser, backlog: Backlog, freshness: TablesFreshness
) -> LocatedSession:
    """Undo a forget. Erased data stays erased, but the transcript is archived again if it still exists."""
    deferred = {each.paths[0]: each for each in journal.jobs.deferred if each.job.kind == "forget"}
    if (path := path_named(deferred, request.session, request.cwd)) is not None:
        eraser.decline(deferred[path])
    elif paths := journal.forgotten.named(request.session, request.cwd):
        path = paths[0]
        eraser.lift(paths)
    else:
        raise RiffdError(f"{request.session!r} names no forgotten session")
    await backlog.read_everything()
    await freshness.wait()
    return {"path": path, "on_disk": os.path.exists(path)}
