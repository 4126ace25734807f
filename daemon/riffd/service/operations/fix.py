"""Repairs on request: in place, as a preview, or as a new session."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field

from anyio import to_thread

from riffd.errors import RiffdError, describe
from riffd.repair.copy import plan_copy, write_copy
from riffd.repair.diff import unified_diff
from riffd.repair.duplicates import repeats_in, without_repeats
from riffd.repair.editor import LiveError
from riffd.repair.plan import Choice, all_fixes, plan_repair, safe_fixes
from riffd.rules.detector import detect
from riffd.rules.rule import Issue
from riffd.service.lookup import find_path, known_past, resume_command
from riffd.service.scanning import Scanned, find_transcripts, scan_file
from riffd.service.service import Service
from riffd.service.views import View, change_view, issue_view
from riffd.transcript.summary import Summary, summarise
from riffd.watch.layout import session_id_of
from riffd.watch.tailer import open_file


@dataclass
class _Report:
    files: int = 0
    repairs: list[View] = field(default_factory=list)
    skipped: list[View] = field(default_factory=list)
    remaining: list[View] = field(default_factory=list)

    def skip(self, path: str, reason: str, *, is_error: bool = False, is_live: bool = False) -> None:
        reason = f"it is live: {reason}" if is_live else reason
        self.skipped.append({"path": path, "reason": reason, "error": is_error, "live": is_live})

    def leave(self, path: str, issues: Sequence[Issue]) -> None:
        self.remaining += [issue_view(path, issue) for issue in issues]


async def fix(
    service: Service,
    targets: list[str],
    cwd: str,
    dry_run: bool = False,
    unsafe: bool = False,
    force: bool = False,
    duplicates: bool = False,
) -> View:
    _check_consent(unsafe, duplicates)
    named = [find_path(service, target, cwd) for target in targets]
    if gone := next((path for path in named if not os.path.exists(path)), None):
        raise RiffdError(f"{gone} is only in the archive; `riffd restore` brings it back")
    paths, unlisted = await to_thread.run_sync(find_transcripts, named, service.settings.exclude)
    report, choose = _Report(files=len(paths)), all_fixes if unsafe else safe_fixes
    clients = None if force else service.clients
    for folder in unlisted:
        report.skip(folder.path, folder.skipped or "", is_error=True)
    for path in paths:
        scanned = await to_thread.run_sync(scan_file, path, service.rules, clients, await known_past(service, path))
        if scanned.skipped is not None:
            report.skip(path, scanned.skipped, is_error=path in named or not scanned.is_foreign)
            continue
        issues = scanned.issues
        try:
            issues += await to_thread.run_sync(_repeats_in, path) if duplicates else ()
            if scanned.held_by is not None and not issues:
                report.skip(path, scanned.held_by, is_live=True)
            elif not any(map(choose, issues)):
                _leave_unfixable(report, path, issues)
            elif dry_run:
                await to_thread.run_sync(_preview, service, report, path, choose, duplicates)
            else:
                await _repair(service, report, scanned, choose, force, duplicates)
        except (OSError, RiffdError) as error:
            report.skip(
                path, describe(error), is_error=isinstance(error, OSError), is_live=isinstance(error, LiveError)
            )
            report.leave(path, issues)
    return {"dry_run": dry_run, **vars(report)}


def _check_consent(unsafe: bool, duplicates: bool) -> None:
    if duplicates and not unsafe:
        raise RiffdError("--duplicates removes text that the model wrote, so it needs --unsafe too")


def _repeats_in(path: str) -> tuple[Issue, ...]:
    with open_file(path) as file:
        return repeats_in(file)


def _leave_unfixable(report: _Report, path: str, issues: Sequence[Issue]) -> None:
    report.leave(path, issues)
    if risk := next((issue.risk for issue in issues if issue.risk), None):
        report.skip(path, f"its fix is unsafe, because {risk.summary}; `--unsafe` applies it")
    elif issues:
        report.skip(path, "riffd has no fix for it; `riffd explain` says what you can do")


async def _repair(
    service: Service, report: _Report, scanned: Scanned, choose: Choice, force: bool, duplicates: bool
) -> None:
    path = scanned.path
    await service.repairer.wait_until_quiet(path, Summary())
    if (change := await service.repairer.repair(path, choose, "cli", force=force, duplicates=duplicates)) is not None:
        report.repairs.append(change_view(change, service.journal))
    entry = service.archive.at(path)
    _leave_unfixable(report, path, entry.issues if entry and change else scanned.issues)


def _preview(service: Service, report: _Report, path: str, choose: Choice, duplicates: bool) -> None:
    with open_file(path) as file:
        plan = plan_repair(file, choose, service.rules)
        plan = without_repeats(plan, service.rules) if duplicates else plan
        operations = [issue.operation() for issue in plan.fixed]
        preview = {"id": None, "kind": "repair", "path": path, "rules": plan.rules, "operations": operations}
        diff = "\n".join(unified_diff(path, plan.result))
        report.repairs.append({**preview, "messages_back": plan.messages_back, "diff": diff})
    report.leave(path, plan.fixed)
    _leave_unfixable(report, path, plan.remaining)


async def copy(
    service: Service,
    targets: list[str],
    cwd: str,
    branch: int = 1,
    dry_run: bool = False,
    unsafe: bool = False,
    duplicates: bool = False,
) -> View:
    _check_consent(unsafe, duplicates)
    paths = [find_path(service, target, cwd) for target in targets]
    report = _Report(files=len(paths))

    def copy_one(path: str) -> View:
        with open_file(path) as file:
            detector = detect(file, service.rules)
            if (foreign := detector.check(file).foreign) is not None:
                raise RiffdError(f"{path} cannot be copied: {foreign}")
            plan = plan_copy(file, branch, all_fixes if unsafe else safe_fixes, service.rules)
            plan = without_repeats(plan, service.rules) if duplicates else plan
            new_path = None if dry_run else write_copy(path, plan.result)
            project = summarise(detector.session, file).project
        report.leave(new_path or path, plan.remaining)
        return {
            "from": path,
            "path": new_path,
            "session": new_path and session_id_of(new_path),
            "branch": branch,
            "rules": plan.rules,
            "resume": new_path and resume_command(new_path, project),
        }

    copies = [await to_thread.run_sync(copy_one, path) for path in paths]
    return {"dry_run": dry_run, "copies": copies, **vars(report)}
