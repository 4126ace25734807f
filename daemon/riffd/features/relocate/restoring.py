"""The handlers of `riffd restore`, for one session or for many."""

import os
import shlex

from riffd.agents import matches_agent_filter
from riffd.api.progress import Progress
from riffd.api.results import RefusalView
from riffd.api.sessions import SessionDirectory
from riffd.base.errors import RiffdError, describe
from riffd.base.paths import is_below, moved
from riffd.editing.restore import Mtimes
from riffd.features.relocate.requests import Restored, RestoredMany, RestoreManyRequest, RestoreRequest
from riffd.features.relocate.restorer import Restorer
from riffd.features.tables.freshness import TablesFreshness
from riffd.ingest.backlog import Backlog
from riffd.storage.entry import Entry
from riffd.storage.lookup import folder_spellings, new_folder
from riffd.storage.repositories import Project


async def restore(
    request: RestoreRequest, directory: SessionDirectory, restorer: Restorer, freshness: TablesFreshness
) -> Restored:
    entry = await restorer.maintenance.current_entry(directory.path_even_if_excluded(request.session, request.cwd))
    project = restorer.local_project(entry) if request.to is None else new_folder(request.to, request.cwd)
    restored = await _restore(
        directory, restorer, Mtimes(directory.catalog), entry, project, request.version, request.force, request.dry_run
    )
    await freshness.wait()
    return restored


async def restore_many(
    request: RestoreManyRequest,
    directory: SessionDirectory,
    restorer: Restorer,
    backlog: Backlog,
    freshness: TablesFreshness,
    progress: Progress,
) -> RestoredMany:
    old_spellings = folder_spellings(request.project, request.cwd) if request.project is not None else []
    new = new_folder(request.to, request.cwd) if request.to is not None else None
    paths = [directory.path_even_if_excluded(session, request.cwd) for session in request.sessions] or await _missing(
        directory, restorer, backlog, request.force
    )
    project, wanted = Project(old_spellings[-1]) if old_spellings else None, []
    for path in dict.fromkeys(path for path in paths if matches_agent_filter(request.agent, path)):
        entry = directory.catalog.at(path)
        spellings = [each for each in (entry.summary.project, restorer.local_project(entry)) if each] if entry else []
        if matches := [(each, old) for each in spellings for old in old_spellings if is_below(each, old)]:
            wanted.append((entry.modified_at if entry else 0, path, new and (moved(*matches[0], new) or matches[0][0])))
        elif project and project.checkout and entry and project.contains(entry):  # It is in another worktree or clone.
            below = entry.checkout.inside.removeprefix(project.checkout.inside) if entry.checkout else ""
            wanted.append((entry.modified_at, path, new and new + below))
        elif request.project is None:
            wanted.append((entry.modified_at if entry else 0, path, new))
    restored, skipped, mtimes = list[Restored](), list[RefusalView](), Mtimes(directory.catalog)
    for _, path, place in progress.through(sorted(wanted, key=lambda each: -each[0])):
        try:
            entry = await restorer.maintenance.current_entry(path)
            place = place or restorer.local_project(entry)
            restored.append(
                await _restore(directory, restorer, mtimes, entry, place, None, request.force, request.dry_run)
            )
        except (OSError, RiffdError) as error:
            skipped.append({"path": path, "reason": describe(error)})
    await freshness.wait()
    return {"dry_run": request.dry_run, "sessions": restored, "skipped": skipped}


async def _missing(directory: SessionDirectory, restorer: Restorer, backlog: Backlog, force: bool) -> list[str]:
    await backlog.read_everything()  # A session that has only moved must not count as missing.

    def is_missing(entry: Entry) -> bool:
        if not (directory.scope.is_in_place(entry) and os.path.lexists(entry.path)):
            return entry.agent.name not in directory.scope.disabled
        return force and directory.catalog.is_archive_only(entry)

    def is_wanted(entry: Entry) -> bool:
        has_session = entry.is_main or not directory.catalog.users_of(entry.conversation)
        return has_session and all(map(is_missing, directory.catalog.copies_of(entry)))

    return [entry.path for entry in directory.listed() if is_wanted(entry)]


async def _restore(
    directory: SessionDirectory,
    restorer: Restorer,
    mtimes: Mtimes,
    entry: Entry,
    project: str | None,
    version: int | None,
    force: bool,
    dry_run: bool,
) -> Restored:
    plan = restorer.plan(entry, entry.chosen_version(version), project, force=force)
    if not dry_run:
        await restorer.restore(plan, mtimes)
    return {
        "session": entry.session_id,
        "path": plan.path,
        "version": plan.version.number,
        "fuller_version": directory.fuller_version(entry, plan.version.messages),
        "restored": [path for _, path in plan.files],
        "resume": entry.agent.layout.resume_command(plan.path, project),
        "project": project,
        "notes": [
            f"{path} exists and stays; `riffd export {shlex.quote(e.path)}` gives the archived one."
            for e, path in plan.kept
        ],
        "dry_run": dry_run,
    }
