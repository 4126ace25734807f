"""The handlers of `riffd fix`, which repairs in place, previews a repair, or writes a repaired copy."""

import os
from collections.abc import Container, Sequence

from anyio import to_thread

from riffd.agents import EnabledRules
from riffd.api.issue_view import issue_view
from riffd.api.sessions import SessionDirectory, change_view
from riffd.base.errors import RiffdError, describe
from riffd.base.files import open_file
from riffd.base.liveness import LiveError
from riffd.base.settings import Settings
from riffd.editing.changes import Repairer
from riffd.editing.copy import plan_copy, refuse_copy_of_erased, write_copy
from riffd.editing.diff import unified_diff
from riffd.editing.maintenance import ArchiveMaintenance
from riffd.editing.plan import Choice, all_fixes, plan_repair, safe_fixes
from riffd.features.repair.policy import UNDONE
from riffd.features.repair.requests import Copy, CopyRequest, FixRequest, FixResult
from riffd.ingest.liveness import ClientLiveness
from riffd.ingest.scanning import find_transcripts, scan_file
from riffd.ingest.scheduler import Scheduler
from riffd.storage.catalog import Catalog
from riffd.storage.places import session_id_of
from riffd.transcript.agent import Inspector
from riffd.transcript.issues import Issue
from riffd.transcript.summary import NO_SUMMARY


async def fix(
    request: FixRequest,
    directory: SessionDirectory,
    settings: Settings,
    rules: EnabledRules,
    clients: ClientLiveness,
    maintenance: ArchiveMaintenance,
    repairer: Repairer,
) -> FixResult:
    wanted, named = (
        _choice(request.unsafe, request.duplicates),
        [directory.path_of(target, request.cwd) for target in request.targets],
    )
    if gone := next((path for path in named if not os.path.exists(path)), None):
        raise RiffdError(f"{gone} is only in the archive; `riffd restore` brings it back")
    paths, unlisted = await to_thread.run_sync(find_transcripts, named, settings, request.agent)
    report: FixResult = {"dry_run": request.dry_run, "files": len(paths), "repairs": [], "skipped": [], "remaining": []}
    for folder in unlisted:
        _skip(report, folder.path, folder.skipped or "", is_error=True)
    for path in paths:
        inspector, past = rules.inspector(path, on_request=request.duplicates), await maintenance.archived_history(path)
        scanned = await to_thread.run_sync(scan_file, path, inspector, None if request.force else clients, past)
        undone = (
            directory.journal.undone_issues(copy.key for copy in directory.catalog.copies_at(path))
            if request.keep_undone
            else ()
        )
        choose = _excluding(undone, wanted)
        try:
            if scanned.skipped is not None:
                _skip(report, path, scanned.skipped, is_error=path in named or not scanned.is_foreign)
            elif scanned.why_live is not None and not scanned.issues:
                _skip(report, path, scanned.why_live, is_live=True)
            elif any(map(wanted, scanned.issues)) and not any(map(choose, scanned.issues)):
                _add_remaining(report, path, scanned.issues)
                _skip(report, path, UNDONE)
            elif not any(map(choose, scanned.issues)):
                _add_unfixable(report, path, scanned.issues)
            elif request.dry_run:
                await to_thread.run_sync(_preview, report, path, inspector, choose)
            else:
                await repairer.wait_until_quiet(path, NO_SUMMARY)
                change = await repairer.repair(path, choose, "cli", force=request.force, duplicates=request.duplicates)
                report["repairs"] += [change_view(change, directory.journal)] if change else []
                entry = (
                    directory.catalog.at(change.path) if change else None
                )  # A packed file is unpacked for its repair.
                _add_unfixable(report, path, entry.issues if entry else scanned.issues)
        except (OSError, RiffdError) as error:
            _skip(
                report, path, describe(error), is_error=isinstance(error, OSError), is_live=isinstance(error, LiveError)
            )
            _add_remaining(report, path, scanned.issues)
    return report


async def copy(
    request: CopyRequest, directory: SessionDirectory, rules: EnabledRules, scheduler: Scheduler
) -> FixResult:
    choose, paths = (
        _choice(request.unsafe, request.duplicates),
        [directory.path_of(target, request.cwd) for target in request.targets],
    )
    report: FixResult = {"dry_run": request.dry_run, "files": len(paths), "repairs": [], "skipped": [], "remaining": []}
    for path in paths:
        refuse_copy_of_erased(directory.journal, path, directory.catalog.at(path))

    def copy_one(path: str) -> Copy:
        inspector = rules.inspector(path, on_request=request.duplicates)
        with open_file(path) as file:
            if (foreign := (checker := inspector.read(file)).check(file).foreign) is not None:
                raise RiffdError(f"{path} cannot be copied: {foreign}")
            project = directory.placed(path, checker.summarise(file)).project
            plan = plan_copy(file, inspector, request.branch, choose, last_accepted=request.last_accepted)
            new = None if request.dry_run else write_copy(path, plan.result)
        _add_remaining(report, new or path, plan.remaining)
        session, resume = new and session_id_of(new), new and inspector.agent.layout.resume_command(new, project)
        return {
            "from": path,
            "path": new,
            "session": session,
            "branch": request.branch,
            "rules": plan.rules,
            "resume": resume,
        }

    report["copies"] = []
    for path in paths:
        report["copies"].append(made := await to_thread.run_sync(copy_one, path))
        if made["path"]:
            await _keep_project(directory.catalog, scheduler, path, made["path"])
    return report


async def _keep_project(catalog: Catalog, scheduler: Scheduler, original: str, copy: str) -> None:
    """The records of a moved or synced session may name its former folder, so the catalog must hold the new one."""
    if (source := catalog.at(original)) is None or source.moved_to is None:
        return
    async with scheduler.paused(copy):
        entry = catalog.at(copy) or scheduler.follower.add(copy)
        catalog.note_relocated(entry, source.summary.project, source.home)
        if entry.versions:  # The daemon has read the copy already.
            scheduler.follower.note_moved(entry, copy)
    await scheduler.follow_now(copy)


def _choice(unsafe: bool, duplicates: bool) -> Choice:
    if duplicates and not unsafe:
        raise RiffdError("--duplicates removes text that the model wrote, so it needs --unsafe too")
    return all_fixes if unsafe else safe_fixes


def _excluding(keys: Container[str], choose: Choice) -> Choice:
    return lambda issue: choose(issue) and issue.key not in keys


def _skip(report: FixResult, path: str, reason: str, *, is_error: bool = False, is_live: bool = False) -> None:
    if is_live:
        reason = f"it is live: {reason}; `riffd fix --copy` makes a repaired session of it now"
    report["skipped"].append({"path": path, "reason": reason, "error": is_error, "live": is_live})


def _add_remaining(report: FixResult, path: str, issues: Sequence[Issue]) -> None:
    report["remaining"] += [issue_view(path, issue) for issue in issues]


def _add_unfixable(report: FixResult, path: str, issues: Sequence[Issue]) -> None:
    _add_remaining(report, path, issues)
    if reason := next((issue.why_unsafe for issue in issues if issue.risk), None):
        _skip(report, path, f"its fix is unsafe, because {reason}; `--unsafe` applies it")
    elif issues:
        _skip(report, path, "riffd has no fix for it; `riffd explain` says what you can do")


def _preview(report: FixResult, path: str, inspector: Inspector, choose: Choice) -> None:
    with open_file(path) as file:
        plan = plan_repair(file, inspector, choose)
        operations, diff = [issue.operation() for issue in plan.fixed], "\n".join(unified_diff(path, plan.result))
    report["repairs"].append(
        {
            "id": None,
            "kind": "repair",
            "path": path,
            "rules": plan.rules,
            "operations": operations,
            "messages_back": plan.messages_back,
            "diff": diff,
        }
    )
    _add_remaining(report, path, plan.fixed)
    _add_unfixable(report, path, plan.remaining)
