"""Brings one session back from the archive, or many."""

import os
import shlex
from collections.abc import Sequence

from riffd.agents import is_of
from riffd.api.results import Refusal, Restored, RestoredMany
from riffd.api.views import Known
from riffd.errors import RiffdError, describe
from riffd.paths import is_below, moved
from riffd.repair.restore import Mtimes
from riffd.service.backlog import Backlog
from riffd.service.progress import Progress
from riffd.service.restorer import Restorer
from riffd.sessions.entry import Entry
from riffd.sessions.lookup import folder_spellings, new_folder


async def restore(
    known: Known,
    restorer: Restorer,
    backlog: Backlog,
    *,
    session: str,
    cwd: str,
    version: int | None = None,
    force: bool = False,
    to: str | None = None,
    dry_run: bool = False,
) -> Restored:
    entry = await restorer.upkeep.current_entry(known.path_even_if_excluded(session, cwd))
    project = restorer.project_here(entry) if to is None else new_folder(to, cwd)
    restored = await _restore(known, restorer, Mtimes(known.catalog), entry, project, version, force, dry_run)
    await backlog.wait_for_store()
    return restored


async def restore_many(
    known: Known,
    restorer: Restorer,
    backlog: Backlog,
    progress: Progress,
    *,
    sessions: Sequence[str],
    cwd: str,
    project: str | None = None,
    agent: str | None = None,
    force: bool = False,
    to: str | None = None,
    dry_run: bool = False,
) -> RestoredMany:
    """With no `sessions`, all that are missing here. With `project` and `to`, subfolders keep their place."""
    olds = folder_spellings(project, cwd) if project is not None else []
    new = new_folder(to, cwd) if to is not None else None
    paths = [known.path_even_if_excluded(session, cwd) for session in sessions] or await _missing(
        known, restorer, backlog, force
    )
    wanted = []
    for path in dict.fromkeys(path for path in paths if is_of(agent, path)):
        entry = known.catalog.at(path)
        spellings = [each for each in (entry.summary.project, restorer.project_here(entry)) if each] if entry else []
        if matches := [(each, old) for each in spellings for old in olds if is_below(each, old)]:
            wanted.append((entry.modified_at if entry else 0, path, new and (moved(*matches[0], new) or matches[0][0])))
        elif project is None:
            wanted.append((entry.modified_at if entry else 0, path, new))
    restored, skipped, mtimes = list[Restored](), list[Refusal](), Mtimes(known.catalog)
    for _, path, place in progress.through(sorted(wanted, key=lambda each: -each[0])):
        try:
            entry = await restorer.upkeep.current_entry(path)
            place = place or restorer.project_here(entry)
            restored.append(await _restore(known, restorer, mtimes, entry, place, None, force, dry_run))
        except (OSError, RiffdError) as error:
            skipped.append({"path": path, "reason": describe(error)})
    await backlog.wait_for_store()
    return {"dry_run": dry_run, "sessions": restored, "skipped": skipped}


async def progress(progress: Progress) -> tuple[int, int]:
    return progress.done, progress.total


async def _missing(known: Known, restorer: Restorer, backlog: Backlog, force: bool) -> list[str]:
    await backlog.read_everything()  # What only moved is not missing.

    def is_missing(entry: Entry) -> bool:
        if not (restorer.is_in_place(entry) and os.path.lexists(entry.path)):
            return entry.agent.name not in known.scope.disabled
        return force and known.catalog.is_archive_only(entry)

    def is_wanted(entry: Entry) -> bool:
        has_session = entry.is_main or not known.catalog.users_of(entry.conversation)
        return has_session and all(map(is_missing, known.catalog.copies_of(entry)))

    return [entry.path for entry in known.listed() if is_wanted(entry)]


async def _restore(
    known: Known,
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
        "fuller_version": known.fuller_version(entry, plan.version.messages),
        "restored": [path for _, path in plan.files],
        "resume": entry.agent.resume_command(plan.path, project),
        "project": project,
        "notes": [
            f"{path} exists and stays; `riffd export {shlex.quote(e.path)}` gives the archived one."
            for e, path in plan.kept
        ],
        "dry_run": dry_run,
    }
