"""Shows where a secret is, and removes it."""

from riffd.agents import agent_of
from riffd.features.erase.eraser import Eraser
from riffd.features.erase.job_report import remaining
from riffd.features.erase.peers import Peers
from riffd.features.erase.redactor import RedactionResult, Redactor
from riffd.features.erase.requests import FileWithSecret, Redaction, RedactRequest, SessionWithSecret
from riffd.features.erase.traces import Trace
from riffd.features.tables.freshness import Freshness
from riffd.storage.catalog import Catalog
from riffd.storage.jobs import JobTarget
from riffd.storage.places import conversation_of, is_shared, original_of, owner_of, session_id_of
from riffd.storage.scope import Scope
from riffd.transcript.secret import Secret


async def redact(
    request: RedactRequest,
    redactor: Redactor,
    eraser: Eraser,
    catalog: Catalog,
    scope: Scope,
    tables: Freshness,
    peers: Peers,
) -> Redaction:
    """Its result holds no conversation text, not even a title."""
    wanted = Secret(request.secret)
    outcome, job = (await redactor.look(wanted), None) if request.dry_run else await eraser.redact(wanted)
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
        "dry_run": request.dry_run,
        "occurrences": sum(trace.occurrences for trace in outcome.traces),
        "sessions": list(sessions.values()),
        "other_files": others,
        "database_updated": job.is_done(JobTarget.TABLES) if job else None,
        "rows_left": tables.view.paths_without_source(),
        "synced": None if request.dry_run else await peers.send_last_changes(eraser),
        "awaited_machines": sorted(each.host for each in (job.pending_machines if job else peers.machines())),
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


def _file(trace: Trace, outcome: RedactionResult, secret: Secret) -> FileWithSecret:
    return {
        "path": secret.mask_text(trace.path),
        "occurrences": trace.occurrences,
        "on_disk": trace.on_disk,
        "archived": list(trace.archived),
        "lines": trace.lines,
        "waiting": outcome.waiting.get(trace.path),
        "left": trace.refusal and secret.mask_text(trace.refusal),
    }
