"""Why a session is stuck, and what would help."""

import os
import shlex

from anyio import to_thread

from riffd.agents import RuleBook
from riffd.api.issue_view import issue_view
from riffd.api.results import BranchView, Explanation, Prospect
from riffd.api.views import Known
from riffd.errors import RiffdError
from riffd.repair.plan import Choice, NoSoundRepairError, all_fixes, plan_repair, safe_fixes
from riffd.service.upkeep import Upkeep
from riffd.service.worker import Worker
from riffd.sessions.liveness import Clients
from riffd.sessions.places import session_id_of
from riffd.sessions.scanning import past_of
from riffd.transcript.agent import Inspector
from riffd.transcript.outline import Branch, Outline, Standing
from riffd.transcript.source import Source
from riffd.transcript.summary import Past
from riffd.watch.tailer import open_file

_PREVIEW_CHARACTERS = 60


class FullExplanation(Explanation):
    last_accepted_line: int | None
    """Where `fix --copy --last-accepted` would end, if the conversation ends in a refusal."""
    notes: list[str]


async def explain(
    known: Known, upkeep: Upkeep, rules: RuleBook, clients: Clients, worker: Worker, *, session: str, cwd: str
) -> FullExplanation:
    path = known.path_of(session, cwd)
    result = await to_thread.run_sync(explanation_of, known, rules, clients, path, await upkeep.known_past(path))
    if result["issues"] and (entry := known.catalog.at(path)) and (reason := worker.breaker.why_stopped(entry)):
        result["notes"].append(f"The daemon leaves it alone: {reason}.")
    return result


def explanation_of(known: Known, rules: RuleBook, clients: Clients, path: str, past: Past) -> FullExplanation:
    """It only reads."""
    inspector, entry = rules.inspector(path), known.catalog.at(path)
    version = entry.best_version if entry and not os.path.exists(path) else None

    def read(source: Source) -> FullExplanation:
        checker = inspector.read(source)
        client = None if version else clients.client_of(path, checker.summarise(source), fresh=True)
        report, summary = (
            checker.check(source, live=client is not None, past=past_of(path, past)),
            known.placed(path, checker.summarise(source)),
        )
        if report.foreign is not None and entry is not None and entry.versions and not report.issues:
            raise RiffdError(f"{path} is archived and searchable, but riffd cannot check it: {report.foreign}")
        if report.foreign is not None:
            raise RiffdError(f"{path} is no {inspector.agent.title} transcript: {report.foreign}")
        outline, fixes = checker.outline(source), {issue.fix for issue in report.issues}
        hazards = [f"No fix of it is safe, because {report.hazard.reason}."] if report.hazard else []
        return {
            "session": session_id_of(path, summary),
            "agent": inspector.agent.name,
            "path": path,
            "title": summary.title,
            "project": summary.project,
            "client_version": summary.client_version,
            "is_subagent": summary.is_subagent,
            "on_disk": version is None,
            "fuller_version": known.fuller_version(entry, summary.messages),
            "live": client is not None,
            "live_reason": client.reason if client else None,
            "messages_total": messages_in(outline),
            "messages_loaded": len(outline.loaded),
            "messages_lost": outline.count(Standing.LOST),
            "messages_compacted": outline.count(Standing.COMPACTED),
            "messages_on_other_branches": outline.count(Standing.BRANCH),
            "lost_lines": [place.line for place in outline.places if place.standing is Standing.LOST],
            "loaded": [{"line": place.line, "uuid": place.uuid, "role": place.role} for place in outline.loaded],
            "issues": [issue_view(path, issue) for issue in report.issues],
            "after_fix": _prospect(source, inspector, safe_fixes) if "safe" in fixes else None,
            "after_unsafe_fix": _prospect(source, inspector, all_fixes) if "unsafe" in fixes else None,
            "branches": [_branch(path, number, branch) for number, branch in enumerate(outline.branches, 1)],
            "last_accepted_line": outline.last_accepted.line if outline.last_accepted else None,
            "notes": [*hazards, *outline.notes],
            "move": known.move_command(summary.project),
            "resume": inspector.agent.resume_command(path, summary.project),
        }

    with known.catalog.open(entry, version) if entry and version else open_file(path) as source:
        return read(source)


def messages_in(outline: Outline) -> int:
    """Those that a resume loads, and those that it passes over. A compaction is no message."""
    return len(outline.loaded) + sum(map(outline.count, (Standing.LOST, Standing.COMPACTED, Standing.BRANCH)))


def _prospect(source: Source, inspector: Inspector, choose: Choice) -> Prospect:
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
