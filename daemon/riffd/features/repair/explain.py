"""Explains why a session is stuck and what would help, and finds the current project's latest session."""

import os
import shlex
from contextlib import suppress

from anyio import to_thread

from riffd.agents import EnabledRules
from riffd.api.issue_view import issue_view
from riffd.api.sessions import SessionDirectory
from riffd.base.errors import RiffdError
from riffd.base.files import open_file
from riffd.base.source import Source
from riffd.editing.maintenance import ArchiveMaintenance
from riffd.editing.plan import Choice, NoSoundRepairError, all_fixes, plan_repair, safe_fixes
from riffd.features.repair.latest import LatestSessionFinder, folders_up_from
from riffd.features.repair.next_step import Target, next_step
from riffd.features.repair.policy import RepairPolicy
from riffd.features.repair.requests import (
    BranchView,
    ExplainRequest,
    FixForecast,
    FullExplanation,
    LatestRequest,
)
from riffd.ingest.liveness import ClientLiveness
from riffd.ingest.scanning import history_of
from riffd.storage.places import session_id_of
from riffd.storage.projects import is_gone
from riffd.transcript.agent import Inspector
from riffd.transcript.conversation import Checked
from riffd.transcript.outline import Branch, LoadStatus, Outline
from riffd.transcript.refusals import USAGE_LIMIT, is_refusal
from riffd.transcript.summary import ArchivedHistory

_PREVIEW_CHARACTERS = 60


async def explain(
    request: ExplainRequest,
    directory: SessionDirectory,
    maintenance: ArchiveMaintenance,
    rules: EnabledRules,
    clients: ClientLiveness,
    policy: RepairPolicy,
) -> FullExplanation:
    path = directory.path_of(request.session, request.cwd)
    result = await to_thread.run_sync(
        explanation_of, directory, rules, clients, path, await maintenance.archived_history(path), request.session
    )
    if result["issues"] and (entry := directory.catalog.at(path)) and (reason := policy.breaker.stop_reason(entry)):
        result["notes"].append(f"The daemon leaves it alone: {reason}.")
    return result


def explanation_of(
    directory: SessionDirectory,
    rules: EnabledRules,
    clients: ClientLiveness,
    path: str,
    past: ArchivedHistory,
    typed: str = "",
) -> FullExplanation:
    """Checks a session and describes its state, without changing anything. `typed` is how the user named it."""
    inspector, entry = rules.inspector(path), directory.catalog.at(path)
    version = entry.best_version if entry and not os.path.exists(path) else None

    def read(source: Source) -> FullExplanation:
        checker = inspector.read(source)
        client = None if version else clients.client_of(path, checker.summarise(source), fresh=True)
        report, summary = (
            checker.check(source, live=client is not None, past=history_of(path, past)),
            directory.placed(path, checker.summarise(source)),
        )
        foreign = None if report.is_obsolete else report.foreign
        if foreign is not None and entry is not None and entry.versions and not report.issues:
            raise RiffdError(f"{path} is archived and searchable, but riffd cannot check it: {foreign}")
        if foreign is not None:
            raise RiffdError(f"{path} is no {inspector.agent.title} transcript: {foreign}")
        outline, fixes = checker.outline(source), {issue.fix for issue in report.issues}
        hazards = [f"No fix of it is safe, because {report.hazard.reason}."] if report.hazard else []
        converter = inspector.agent.converter
        errors = converter.final_errors(Checked(checker, source)) if converter else []
        loaded = [] if report.is_obsolete else outline.loaded
        return {
            "session": session_id_of(path, summary),
            "agent": inspector.agent.name,
            "path": path,
            "title": summary.title,
            "project": summary.project,
            "client_version": summary.client_version,
            "is_subagent": summary.is_subagent,
            "on_disk": version is None,
            "fuller_version": directory.fuller_version(entry, summary.messages),
            "live": client is not None,
            "live_reason": client.reason if client else None,
            "messages_total": total_messages(outline),
            "messages_loaded": len(loaded),
            "messages_lost": outline.count(LoadStatus.LOST),
            "messages_compacted": outline.count(LoadStatus.COMPACTED),
            "messages_on_other_branches": outline.count(LoadStatus.BRANCH),
            "lost_lines": [place.line for place in outline.places if place.standing is LoadStatus.LOST],
            "loaded": [{"line": place.line, "uuid": place.uuid, "role": place.role} for place in loaded],
            "issues": [issue_view(path, issue) for issue in report.issues],
            "after_fix": _forecast(source, inspector, safe_fixes) if "safe" in fixes else None,
            "after_unsafe_fix": _forecast(source, inspector, all_fixes) if "unsafe" in fixes else None,
            "branches": [_branch(path, number, branch) for number, branch in enumerate(outline.branches, 1)],
            "last_accepted_line": outline.last_accepted.line if outline.last_accepted else None,
            "notes": [*hazards, *outline.notes],
            "move": directory.move_command(summary.project),
            "resume": inspector.agent.layout.resume_command(path, summary.project),
            "project_is_gone": is_gone(summary.project),
            "is_obsolete": report.is_obsolete,
            "hit_usage_limit": any(USAGE_LIMIT.search(e) and not is_refusal(e) for e in errors[:1]),
            "next_step": None,
        }

    with directory.catalog.open(entry, version) if entry and version else open_file(path) as source:
        result = read(source)
    resumed = inspector.agent.layout.resumed_file_of(path)
    target = Target(
        _argument_for(directory, path, result["session"], typed),
        directory.scope.contains(path),
        None if resumed == path else _argument_for(directory, resumed, result["session"]),
    )
    result["next_step"] = next_step(result, target, inspector.rules)
    return result


def _argument_for(directory: SessionDirectory, path: str, session_id: str, typed: str = "") -> str:
    """Return the session's id if that names this very file, or else the file's path."""
    if directory.scope.contains(path) and not session_id.startswith("-"):
        with suppress(RiffdError):
            if (typed and session_id.startswith(typed)) or directory.path_of(session_id, "/") == path:
                return shlex.quote(session_id)
    return shlex.quote(path)


def total_messages(outline: Outline) -> int:
    """Counts the messages that a resume loads and those that it skips. A compaction does not count as a message."""
    return len(outline.loaded) + sum(map(outline.count, (LoadStatus.LOST, LoadStatus.COMPACTED, LoadStatus.BRANCH)))


def _forecast(source: Source, inspector: Inspector, choose: Choice) -> FixForecast:
    try:
        plan = plan_repair(source, inspector, choose)
    except NoSoundRepairError as error:
        return {"error": str(error)}
    costs = list(dict.fromkeys(issue.why_unsafe for issue in plan.fixed if issue.why_unsafe))
    return {"messages_back": plan.messages_back, "issues_left": len(plan.remaining), "costs": costs}


def _branch(path: str, number: int, branch: Branch) -> BranchView:
    return {
        "branch": number,
        "active": branch.forks_at_line is None,
        "forks_at_line": branch.forks_at_line,
        "first_line": branch.messages[0].line,
        "last_line": branch.messages[-1].line,
        "messages": len(branch.messages),
        "concurrent": branch.is_concurrent,
        "preview": branch.last_prompt[:_PREVIEW_CHARACTERS],
        "copy": f"riffd fix --copy --branch {number} {shlex.quote(path)}",
    }


async def latest(request: LatestRequest, directory: SessionDirectory) -> str:
    """The path of the current project's latest session, on the disk or in the archive."""

    def find() -> str | None:
        sessions, folders = (
            LatestSessionFinder(directory.catalog, directory.scope, request.agent),
            list(folders_up_from(request.cwd, directory.scope.home)),
        )
        if path := next(filter(None, (sessions.latest_in([folder]) for folder in folders)), None):
            return path
        return sessions.latest_in(
            [each["project"] for each in directory.missing_projects() if each["moved_to"] in folders]
        )

    if (path := await to_thread.run_sync(find)) is None:
        session = f"session of {request.agent}" if request.agent else "session"
        raise RiffdError(
            f"{request.cwd} is in no project that has a {session}; name one, as `riffd sessions` lists them"
        )
    return directory.own_side(path)
