"""The operation behind `riffd forget --project` and `--before`."""

import math

from riffd.api.session_filter import project_filter
from riffd.api.sessions import SessionDirectory, time_view
from riffd.base.errors import RiffdError
from riffd.base.text import first_few
from riffd.features.erase.ages import last_activity
from riffd.features.erase.eraser import Eraser
from riffd.features.erase.forgetting import related_by_conversion
from riffd.features.erase.job_report import remaining
from riffd.features.erase.peers import Peers
from riffd.features.erase.requests import ErasedMany, ErasedPart, ForgetManyRequest
from riffd.ingest.backlog import Backlog
from riffd.storage.bases import bases_of
from riffd.storage.catalog import Catalog
from riffd.storage.disk import Disk
from riffd.storage.entry import Entry
from riffd.storage.jobs import JobTarget
from riffd.storage.tombstones import ForgetIndex, ForgetTarget
from riffd.transcript.times import parse_user_time


async def forget_many(
    request: ForgetManyRequest, directory: SessionDirectory, eraser: Eraser, backlog: Backlog, disk: Disk, peers: Peers
) -> ErasedMany:
    if not (request.project or request.before):
        raise RiffdError("give a project or a time; riffd does not forget everything at once")
    catalog, before = directory.catalog, parse_user_time(request.before).timestamp() if request.before else math.inf
    if not disk.space().is_full:  # A daemon may still be in its initial load.
        await backlog.read_everything()
    if request.before:  # A session may have been continued on another machine.
        families = (
            catalog.in_conversation(each.conversation) for each in _matching(directory, request.project, before)
        )
        await peers.pull(eraser, [entry.path for family in families for entry in family])
    matching, agreed = _matching(directory, request.project, before), set(request.paths or ())
    chosen, kept = _without_needed_bases(catalog, [e for e in matching if request.paths is None or e.path in agreed])
    targets, index = [ForgetTarget.at(catalog, each.path) for each in chosen], ForgetIndex(catalog)
    sessions = [
        _view(directory, entry, index.entries_of(target)) for entry, target in zip(chosen, targets, strict=True)
    ]
    conversions = {path for each in chosen for path in related_by_conversion(directory, each.path)}
    jobs = [] if request.dry_run or not targets else await eraser.forget_many(targets, before)
    return {
        "dry_run": request.dry_run,
        "before": time_view(before) if request.before else None,
        "sessions": sessions,
        "kept": [each.path for each in kept],
        "database_updated": all(job.is_done(JobTarget.TABLES) for job in jobs),
        "synced": await peers.send_last_changes(eraser) if jobs else None,
        "remaining": list({each["reason"]: each for job in jobs for each in remaining(job)}.values()),
        "conversions": sorted(conversions - {each.path for each in chosen}),
    }


def _matching(directory: SessionDirectory, project: str, before: float) -> list[Entry]:
    """Return one entry for each session that matches, oldest first. No copy or subagent of it may be newer."""
    catalog, is_in_project = directory.catalog, project_filter(project)
    in_project = sorted(filter(is_in_project, catalog.sessions()), key=lambda entry: entry.recency)
    folders = {entry.repository or entry.summary.project: entry.summary.project or "" for entry in in_project}
    if project and not project.startswith("/") and len(folders) > 1:
        raise RiffdError(f"{project!r} names several projects: {first_few(sorted(folders.values()))}. Give one's path")
    found: dict[str, Entry] = {}
    for entry in in_project:
        family = [each for each in catalog.in_conversation(entry.conversation) if each.is_session]
        is_root = entry.is_main or not any(each.is_main for each in family)
        if is_root and all(last_activity(each, directory.journal) < before for each in family):
            found[entry.conversation if entry.is_main else entry.key] = entry
    return list(found.values())


def _without_needed_bases(catalog: Catalog, sessions: list[Entry]) -> tuple[list[Entry], list[Entry]]:
    going = {entry.conversation for entry in sessions}
    forks = (entry for entry in catalog.sessions() if entry.summary.base and entry.conversation not in going)
    needed = {base.conversation for fork in forks for base in bases_of(catalog, fork)}
    return [e for e in sessions if e.conversation not in needed], [e for e in sessions if e.conversation in needed]


def _view(directory: SessionDirectory, session: Entry, files: list[Entry]) -> ErasedPart:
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
