"""Health at a glance: for `status`, and for Prometheus."""

import os
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import anyio
from anyio import to_thread

from riffd import __version__
from riffd.api.results import DatabaseView, Exclusion, Metrics, MissingProject, Status, Totals
from riffd.api.views import Known, change_view
from riffd.duplicates.report import duplicates_report
from riffd.logs import Problems
from riffd.reads.rows import waste_report
from riffd.repair.journal import Journal
from riffd.service.alerts import Alerts
from riffd.service.backlog import Backlog
from riffd.service.follower import Follower
from riffd.service.latency import BUCKET_SECONDS
from riffd.service.roster import Roster
from riffd.service.worker import Worker
from riffd.sessions.catalog import Catalog
from riffd.sessions.copies import Copies
from riffd.sessions.places import owner_of
from riffd.settings import Settings
from riffd.store.database import Database
from riffd.store.rpc import DatabaseError
from riffd.store.task import StoreTask
from riffd.sync.report import report
from riffd.sync.results import SyncStatus
from riffd.sync.task import Sync
from riffd.transcript.issues import Severity
from riffd.watch.ownership import OBSERVING

_LISTED = 20
_LATEST_REPAIRS = 5
_PROJECTS_SECONDS = 3


@dataclass
class _Health:
    catalog: Catalog
    copies: Copies
    journal: Journal
    backlog: Backlog
    problems: Problems
    follower: Follower
    store: StoreTask
    sync: Sync
    roster: Roster

    def synced(self) -> SyncStatus | None:
        return report(self.sync) if self.sync.is_on else None

    async def totals(self) -> Totals:
        backlog, sessions, changes = (
            await self.backlog.measure(),
            self.copies.listed(),
            self.journal.changes.values(),
        )
        return {
            "running": self.backlog.is_daemon,
            "version": __version__,
            "sessions": len(sessions),
            "sessions_archive_only": sum(map(self.catalog.is_archive_only, sessions)),
            "backlog_bytes": backlog,
            "repairs": sum(change.kind == "repair" for change in changes),
            "undos": len(self.journal.undone),
            "messages_back": sum(change.messages_back for change in changes if change.id not in self.journal.undone),
        }

    def severities(self) -> dict[str, int]:
        found = Counter(issue.severity for entry in self.catalog.entries.values() for issue in entry.issues)
        return {severity.value: found[severity] for severity in Severity}

    async def database(self) -> DatabaseView:
        """A daemon reports what its writer last saw, so that a slow database never holds up `status`."""
        database, problem = self.store.writer.database, self.store.problem
        if not self.backlog.is_daemon:
            with anyio.move_on_after(10):
                try:
                    await database.execute("RETURN 1")
                except DatabaseError as error:
                    problem = str(error)
        return {"address": database.address, "embedded": database.is_embedded, "healthy": not problem, "error": problem}


async def status(health: _Health, settings: Settings, known: Known, worker: Worker, alerts: Alerts) -> Status:
    catalog, journal, backlog, is_running = health.catalog, health.journal, health.backlog, health.backlog.is_daemon
    excluded = await to_thread.run_sync(known.scope.excluded_files) if settings.exclude else {}
    totals, severities = await health.totals(), health.severities()
    subagents = [entry for entry in health.copies.listed() if entry.is_subagent]
    damaged = [entry for entry in catalog.entries.values() if entry.issues]
    damaged.sort(key=lambda entry: ([*Severity].index(Severity(entry.health)), -entry.modified_at))
    return {
        **totals,
        "subagents": len(subagents),
        "subagents_archive_only": sum(map(catalog.is_archive_only, subagents)),
        "pid": os.getpid() if is_running else None,
        "uptime_seconds": round(time.time() - backlog.started_at, 1) if is_running else None,
        "mode": settings.mode,
        "agents": [
            {"name": agent.name, "title": agent.title, "state": state, "sessions": sessions, "new": is_new}
            for agent, state, sessions, is_new in health.roster.standings()
        ],
        "folders": [{"path": path, "state": state} for path, state in backlog.folder_states.items()],
        "observing": [{"path": path, "reason": OBSERVING} for path in sorted(worker.ownership.observed)],
        "exclude": [_exclusion_view(entry, files) for entry, files in excluded.items()],
        "missing_projects": await _missing_projects(known),
        "bytes_read": health.follower.bytes_read,
        "database": await health.database(),
        "archive": {"path": str(catalog.folder), "bytes": catalog.stored_bytes},
        "issues_open": sum(severities.values()),
        "issues_by_severity": severities,
        "sessions_with_issues": len(damaged),
        "waiting": [
            {
                "session": entry.session_id,
                "agent": entry.agent.name,
                "path": entry.path,
                "rules": list(dict.fromkeys(issue.rule for issue in entry.issues)),
                "severity": entry.health,
                "reason": worker.why_waiting(entry) or ("it is next" if is_running else "no daemon is running"),
            }
            for entry in damaged[:_LISTED]
        ],
        "latest_repairs": [change_view(c, journal) for c in islice(reversed(journal.trail.values()), _LATEST_REPAIRS)],
        "warnings": list(alerts.standing.values()),
        "errors": [{"subject": s, "message": m} for s, m in islice(health.problems.current.items(), _LISTED)],
        "sync": health.synced(),
    }


async def _missing_projects(known: Known) -> list[MissingProject]:
    with anyio.move_on_after(_PROJECTS_SECONDS):  # One may be on a file server that hangs.
        return await to_thread.run_sync(known.missing_projects, abandon_on_cancel=True)
    return []


async def metrics(health: _Health, database: Database) -> Metrics:
    """What only a daemon knows is null without one, and so is what only the database knows while it is down."""
    totals, latency, repetition = await health.totals(), health.follower.latency, None
    with suppress(DatabaseError):
        await health.backlog.require_store()
        duplicates, waste = await duplicates_report(database, 1), await waste_report(database)
        repetition = {
            "responses": duplicates["responses"],
            "duplicated_responses": duplicates["duplicated"],
            "duplicated_by_stage": {row["name"]: row["duplicates"] for row in duplicates["by_stage"]},
            "wasted_calls": waste["wasted_calls"],
            "wasted_tokens": waste["wasted_tokens"],
        }
    repaired = (
        issue.rule for change in health.journal.changes.values() if not change.undoes for issue in change.issues
    )
    buckets = {"bounds": BUCKET_SECONDS[:-1], "counts": latency.counts, "total_seconds": latency.total_seconds}
    return {
        **totals,
        "archive_bytes": health.catalog.stored_bytes,
        "issues_open": health.severities(),
        "issues_repaired": dict(Counter(repaired)),
        "errors": health.problems.total if totals["running"] else None,
        "detection_latency": buckets if totals["running"] else None,
        "database_healthy": repetition is not None,
        "repetition": repetition,
        "sync": health.synced(),
    }


def _exclusion_view(entry: str, files: list[str]) -> Exclusion:
    return {
        "entry": entry,
        "files": len(files),
        "folders": sorted({os.path.dirname(owner_of(path) or path) for path in files}),
        "warning": None if files else f"the entry {entry!r} of `exclude` matches nothing in the watched folders",
    }
