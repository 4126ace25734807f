"""Shows where a secret is, and removes it."""

from typing import TypedDict

from riffd.agents import agent_of
from riffd.repair.job_report import remaining
from riffd.repair.jobs import Place
from riffd.repair.traces import Trace
from riffd.service.eraser import Eraser
from riffd.service.redactor import Outcome, Redactor
from riffd.sessions.catalog import Catalog
from riffd.sessions.places import conversation_of, is_shared, original_of, owner_of, session_id_of
from riffd.sessions.results import Remaining
from riffd.sessions.scope import Scope
from riffd.store.task import StoreTask
from riffd.sync.task import Sync
from riffd.transcript.secret import Secret


class FileWithSecret(TypedDict):
    path: str
    occurrences: int
    on_disk: int
    archived: list[str]
    """The versions and patches that hold it."""
    lines: list[int]
    waiting: str | None
    left: str | None


class SessionWithSecret(TypedDict):
    session: str
    agent: str
    path: str
    occurrences: int
    thinking_removed: int
    thinking_after: int
    waiting: str | None
    files: list[FileWithSecret]


class Redaction(TypedDict):
    dry_run: bool
    occurrences: int
    sessions: list[SessionWithSecret]
    other_files: list[FileWithSecret]
    """Those of no one session."""
    rows_left: list[str]
    """The sessions that only the database still has, whose rows are changed in place."""
    database_updated: bool | None
    synced: bool | None
    awaited_machines: list[str]
    remaining: list[Remaining]


async def redact(
    redactor: Redactor,
    eraser: Eraser,
    catalog: Catalog,
    scope: Scope,
    store: StoreTask,
    sync: Sync,
    *,
    secret: str,
    dry_run: bool = False,
) -> Redaction:
    """Its result holds no conversation text, not even a title."""
    wanted = Secret(secret)
    outcome, job = (await redactor.look(wanted), None) if dry_run else await eraser.redact(wanted)
    sessions, others = dict[str, SessionWithSecret](), list[FileWithSecret]()
    for trace in outcome.traces:
        file = _file(trace, outcome, wanted)
        if (main := _session_of(catalog, scope, trace.path)) is None:
            others.append(file)
            continue
        session = sessions.setdefault(conversation_of(main), _session(catalog, main))
        session["files"].append(file)
        session["occurrences"] += trace.occurrences
        session["thinking_removed"] += trace.thinking_removed
        session["thinking_after"] += trace.thinking_after
        session["waiting"] = session["waiting"] or file["waiting"]
    return {
        "dry_run": dry_run,
        "occurrences": sum(trace.occurrences for trace in outcome.traces),
        "sessions": list(sessions.values()),
        "other_files": others,
        "database_updated": job.is_done(Place.TABLES) if job else None,
        "rows_left": store.writer.paths_without_source(),
        "synced": None if dry_run else await sync.send_last_changes(),
        "awaited_machines": sorted(each.host for each in (job.pending_machines if job else sync.machines())),
        "remaining": remaining(job) if job else [],
    }


def _session_of(catalog: Catalog, scope: Scope, path: str) -> str | None:
    """The path of the main transcript."""
    entry, path = catalog.at(path), original_of(path) or path
    if not (entry or (scope.contains(path) and scope.kind_of(path))) or is_shared(path):
        return None
    mains = catalog.users_of(entry.conversation if entry else conversation_of(path))
    return next((main.path for main in sorted(mains, key=lambda main: not main.on_disk)), owner_of(path) or path)


def _session(catalog: Catalog, path: str) -> SessionWithSecret:
    return {
        "session": entry.session_id if (entry := catalog.at(path)) else session_id_of(path),
        "agent": agent_of(path).name,
        "path": path,
        "occurrences": 0,
        "thinking_removed": 0,
        "thinking_after": 0,
        "waiting": None,
        "files": [],
    }


def _file(trace: Trace, outcome: Outcome, secret: Secret) -> FileWithSecret:
    return {
        "path": secret.cover_text(trace.path),
        "occurrences": trace.occurrences,
        "on_disk": trace.on_disk,
        "archived": list(trace.archived),
        "lines": trace.lines,
        "waiting": outcome.waiting.get(trace.path),
        "left": trace.refusal and secret.cover_text(trace.refusal),
    }
