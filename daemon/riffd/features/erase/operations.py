"""Shows where a secret is, and removes it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from riffd.agents import agent_of
from riffd.features.erase.eraser import Eraser
from riffd.features.erase.job_report import remaining
from riffd.features.erase.peers import Peers
from riffd.features.erase.redactor import RedactionResult, Redactor
from riffd.features.erase.requests import FileWithSecret, Redaction, RedactRequest, SessionWithSecret
from riffd.features.erase.traces import SecretMatch
from riffd.features.tables.freshness import TablesFreshness
from riffd.storage.catalog import Catalog
from riffd.storage.job_ledger import JobState
from riffd.storage.jobs import JobTarget, Machine
from riffd.storage.places import conversation_of, is_shared, original_of, owner_of, session_id_of
from riffd.storage.scope import Scope
from riffd.transcript.secret import Secret


@dataclass
class RedactionReport:
    _eraser: Eraser
    _catalog: Catalog
    _scope: Scope
    _tables: TablesFreshness
    _peers: Peers

    async def of(
        self, secret: Secret | None, result: RedactionResult, jobs: Sequence[JobState], *, is_dry_run: bool
    ) -> Redaction:
        """Send the jobs to the other machines, and describe them. It holds no conversation text, not even a title."""
        sessions, others = dict[str, SessionWithSecret](), list[FileWithSecret]()
        for match in result.matches:
            file = _file(match, result, secret.mask_text if secret else str)
            if (main := _session_of(self._catalog, self._scope, match.path)) is None:
                others.append(file)
                continue
            session = sessions.setdefault(conversation_of(main), _session(self._catalog, main))
            session["files"].append(file)
            session["occurrences"] += match.occurrences
            session["thinking_removed"] += match.thinking_removed
            session["thinking_after"] += match.thinking_after
            session["waiting"] = session["waiting"] or file["waiting"]
        return {
            "dry_run": is_dry_run,
            "occurrences": sum(match.occurrences for match in result.matches),
            "sessions": list(sessions.values()),
            "other_files": others,
            "database_updated": None if is_dry_run else all(job.is_done(JobTarget.TABLES) for job in jobs),
            "rows_left": self._tables.view.paths_without_source(),
            "synced": await self._peers.send_last_changes(self._eraser) if jobs else None,
            "awaited_machines": sorted(each.host for each in self._awaited(jobs, is_dry_run=is_dry_run)),
            "remaining": list(
                {(each["place"], each["reason"]): each for job in jobs for each in remaining(job)}.values()
            ),
        }

    def _awaited(self, jobs: Sequence[JobState], *, is_dry_run: bool) -> set[Machine]:
        return set(self._peers.machines() if is_dry_run else (each for job in jobs for each in job.pending_machines))


async def redact(request: RedactRequest, redactor: Redactor, eraser: Eraser, report: RedactionReport) -> Redaction:
    secret = Secret(request.secret)
    result, jobs = (await redactor.scan(secret), []) if request.dry_run else await eraser.redact(secret)
    return await report.of(secret, result, jobs, is_dry_run=request.dry_run)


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


def _file(match: SecretMatch, result: RedactionResult, masked: Callable[[str], str]) -> FileWithSecret:
    return {
        "path": masked(match.path),
        "occurrences": match.occurrences,
        "on_disk": match.on_disk,
        "archived": list(match.archived),
        "lines": match.lines,
        "waiting": result.waiting.get(match.path),
        "left": match.refusal and masked(match.refusal),
    }
