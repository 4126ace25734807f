"""Shows where a secret is, and removes it."""

from riffd.agents import agent_of
from riffd.features.erase.eraser import Eraser
from riffd.features.erase.job_report import remaining
from riffd.features.erase.peers import Peers
from riffd.features.erase.redactor import RedactionResult, Redactor
from riffd.features.erase.requests import FileWithSecret, Redaction, RedactRequest, SessionWithSecret
from riffd.features.erase.traces import SecretMatch
from riffd.features.tables.freshness import TablesFreshness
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
    tables: TablesFreshness,
    peers: Peers,
) -> Redaction:
    """Find or remove a secret. The result contains no conversation text, not even a title."""
    secret = Secret(request.secret)
    result, job = (await redactor.scan(secret), None) if request.dry_run else await eraser.redact(secret)
    sessions, others = dict[str, SessionWithSecret](), list[FileWithSecret]()
    for match in result.matches:
        file = _file(match, result, secret)
        if (main := _session_of(catalog, scope, match.path)) is None:
            others.append(file)
            continue
        session = sessions.setdefault(conversation_of(main), _session(catalog, main))
        session["files"].append(file)
        session["occurrences"] += match.occurrences
        session["thinking_removed"] += match.thinking_removed
        session["thinking_after"] += match.thinking_after
        session["waiting"] = session["waiting"] or file["waiting"]
    return {
        "dry_run": request.dry_run,
        "occurrences": sum(match.occurrences for match in result.matches),
        "sessions": list(sessions.values()),
        "other_files": others,
        "database_updated": job.is_done(JobTarget.TABLES) if job else None,
        "rows_left": tables.view.paths_without_source(),
        "synced": None if request.dry_run else await peers.send_last_changes(eraser),
        "awaited_machines": sorted(each.host for each in (job.pending_machines if job else peers.machines())),
        "remaining": remaining(job) if job else [],
    }


def _session_of(catalog: Catalog, scope: Scope, path: str) -> str | None:
    """Return the path of the main transcript of the file's session, or None if it belongs to no single session."""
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


def _file(match: SecretMatch, result: RedactionResult, secret: Secret) -> FileWithSecret:
    return {
        "path": secret.mask_text(match.path),
        "occurrences": match.occurrences,
        "on_disk": match.on_disk,
        "archived": list(match.archived),
        "lines": match.lines,
        "waiting": result.waiting.get(match.path),
        "left": match.refusal and secret.mask_text(match.refusal),
    }
