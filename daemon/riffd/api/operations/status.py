"""Health at a glance: for `status`, and for Prometheus."""

import os
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import get_args

import anyio
from anyio import to_thread

from riffd import __version__, paths
from riffd.api.results import (
    DatabaseView,
    Fate,
    LatestRepair,
    Metrics,
    MissingProject,
    Outdated,
    StageView,
    Status,
    Totals,
    Waiting,
)
from riffd.api.views import Known, change_view
from riffd.build import BUILD
from riffd.duplicates.report import duplicates_report
from riffd.errors import RiffdError
from riffd.logs import Problems
from riffd.reads.rows import waste_report
from riffd.repair.job_report import unfinished_jobs
from riffd.repair.journal import Change, Journal, Move
from riffd.search.index import SearchIndex
from riffd.service.alerts import Alerts
from riffd.service.backlog import Backlog
from riffd.service.data_folder import DataFolder
from riffd.service.follower import Follower
from riffd.service.latency import BUCKET_SECONDS
from riffd.service.roster import Roster
from riffd.service.worker import Worker
from riffd.sessions.catalog import Catalog
from riffd.sessions.entry import Entry
from riffd.sessions.exclusion_report import exclusion_report
from riffd.settings import Settings
from riffd.store.database import Database
from riffd.store.rpc import DatabaseError
from riffd.store.task import StoreTask
from riffd.sync.report import report
from riffd.sync.results import SyncStatus
from riffd.sync.task import Sync
from riffd.transcript.issues import Severity
from riffd.watch.ownership import OBSERVING
from riffd.watch.tailer import walk

_LISTED = 20
_LATEST_REPAIRS = 5
_PROJECTS_SECONDS = 3


@dataclass
class _Health:
    catalog: Catalog
    known: Known
    journal: Journal
    backlog: Backlog
    problems: Problems
    follower: Follower
    store: StoreTask
    sync: Sync
    roster: Roster

    def synced(self) -> SyncStatus | None:
        return report(self.sync) if self.sync.is_on else None

    async def totals(self) -> tuple[Totals, list[Entry]]:
        """With the sessions that it counted, which are costly to list."""
        backlog = await self.backlog.measure()
        sessions, changes = self.known.listed(), self.journal.changes.values()
        return {
            "running": self.backlog.is_daemon,
            "version": __version__,
            "sessions": len(sessions),
            "sessions_archive_only": sum(map(self.catalog.is_archive_only, sessions)),
            "backlog_bytes": backlog,
            "repairs": sum(change.kind == "repair" for change in changes),
            "undos": len(self.journal.undone),
            "messages_back": sum(change.messages_back for change in changes if change.id not in self.journal.undone),
        }, sessions

    def severities(self) -> dict[str, int]:
        found = Counter(issue.severity for entry in self.known.damaged() for issue in entry.issues)
        return {severity.value: found[severity] for severity in Severity}

    async def database(self) -> DatabaseView:
        """A daemon reports what its writer last saw, so that a slow database never holds up `status`."""
        database, problem = self.store.writer.database, self.store.problem
        if not self.backlog.is_daemon:
            with anyio.move_on_after(10):
                try:
                    await self.store.writer.look()
                except DatabaseError as error:
                    problem = str(error)
        return {
            "address": database.address,
            "embedded": database.is_embedded,
            "healthy": not problem,
            "error": problem,
            "bytes": _bytes_in(database.address) if database.is_embedded else None,
            "store_text": database.settings.store_text,
            "warnings": self.store.writer.warnings(),
        }

    def stage(self) -> StageView | None:
        if (stage := self.backlog.stage()) is None:
            return None
        return {
            "name": stage.name,
            "done_bytes": stage.done_bytes,
            "total_bytes": stage.total_bytes,
            "files_left": stage.files_left,
            "seconds_left": None if stage.seconds_left is None else round(stage.seconds_left, 1),
        }

    def latest(self, change: Change | Move) -> LatestRepair:
        entry = self.known.entry(change.key) if isinstance(change, Change) else None
        session, title = (entry.session_id, entry.summary.title) if entry else (None, None)
        return {**change_view(change, self.journal), "session": session, "title": title}


async def status(
    health: _Health,
    settings: Settings,
    known: Known,
    worker: Worker,
    alerts: Alerts,
    data: DataFolder,
    search: SearchIndex,
) -> Status:
    catalog, journal, backlog, is_running = health.catalog, health.journal, health.backlog, health.backlog.is_daemon
    excluded = await to_thread.run_sync(exclusion_report, known.scope, catalog) if settings.exclude else []
    (totals, listed), severities = await health.totals(), health.severities()
    subagents = [entry for entry in listed if entry.is_subagent]
    damaged = [(entry, _fate(entry, worker)) for entry in known.damaged()]
    fates = Counter(fate for _, fate in damaged)
    waiting = [_waiting_view(entry, fate, worker, is_running) for entry, fate in _most_pressing(damaged)]
    return {
        **totals,
        "subagents": len(subagents),
        "subagents_archive_only": sum(map(catalog.is_archive_only, subagents)),
        "pid": os.getpid() if is_running else None,
        "uptime_seconds": round(time.time() - backlog.started_at, 1) if is_running else None,
        "build": BUILD,
        "outdated": _outdated_settings(settings) if is_running else [],
        "stage": health.stage(),
        "mode": settings.mode,
        "agents": [
            {"name": agent.name, "title": agent.title, "state": state, "sessions": sessions, "new": is_new}
            for agent, state, sessions, is_new in health.roster.standings(listed)
        ],
        "folders": [{"path": path, "state": state} for path, state in backlog.folder_states.items()],
        "observing": [{"path": path, "reason": OBSERVING} for path in sorted(worker.ownership.observed)],
        "exclude": excluded,
        "erasures": unfinished_jobs(journal.jobs, settings.sync.keep_days),
        "config_files": list(map(str, settings.files)),
        "missing_projects": await _missing_projects(known),
        "bytes_read": health.follower.bytes_read,
        "database": await health.database(),
        "archive": {"path": str(catalog.folder), "bytes": catalog.stored_bytes},
        "search_index": {"path": str(search.folder), "bytes": _bytes_in(str(search.folder))},
        "unhealed_damage": sum(not damage.healed for damage in data.damage.unseen),
        "issues_open": sum(severities.values()),
        "issues_by_severity": severities,
        "sessions_with_issues": len(damaged),
        "sessions_by_fate": {fate: fates[fate] for fate in get_args(Fate)},
        "waiting": waiting,
        "latest_repairs": list(map(health.latest, islice(known.trail(), _LATEST_REPAIRS))),
        "warnings": list(alerts.standing.values()),
        "errors": [{"subject": s, "message": m} for s, m in islice(health.problems.current.items(), _LISTED)],
        "sync": health.synced(),
    }


def _fate(entry: Entry, worker: Worker) -> Fate:
    if entry.health == Severity.MINOR or entry.is_subagent:
        return "left_alone"
    return "needs_you" if worker.leaves_to_the_user(entry) else "will_be_repaired"


def _most_pressing(damaged: list[tuple[Entry, Fate]]) -> list[tuple[Entry, Fate]]:
    """The worst and newest first. What needs the user is not crowded out by what does not."""

    def rank(pair: tuple[Entry, Fate]) -> tuple[int, float]:
        return [*Severity].index(Severity(pair[0].health)), -pair[0].modified_at

    fates = get_args(Fate)
    return sorted(sorted(damaged, key=lambda pair: (fates.index(pair[1]), rank(pair)))[:_LISTED], key=rank)


def _waiting_view(entry: Entry, fate: Fate, worker: Worker, is_running: bool) -> Waiting:
    return {
        "session": entry.session_id,
        "agent": entry.agent.name,
        "title": entry.summary.title,
        "project": entry.summary.project,
        "path": entry.path,
        "rules": list(dict.fromkeys(issue.rule for issue in entry.issues)),
        "severity": entry.health,
        "fate": fate,
        "reason": worker.why_waiting(entry) or ("it is next" if is_running else "no daemon is running"),
    }


def _outdated_settings(settings: Settings) -> list[Outdated]:
    try:
        changed = settings.changed_since()
    except RiffdError as error:
        return [{"what": "settings", "message": f"The daemon would not start again: {error}."}]
    files = " or ".join(map(str, settings.files or paths.config_files()))
    message = f"The daemon still runs with the earlier {', '.join(changed)}: {files} has changed."
    return [{"what": "settings", "message": message}] if changed else []


def _bytes_in(folder: str) -> int:
    size = 0
    for file in walk(folder, lambda _: None):
        with suppress(OSError):  # The engine merges its files at any time.
            size += file.stat().st_size
    return size


async def _missing_projects(known: Known) -> list[MissingProject]:
    with anyio.move_on_after(_PROJECTS_SECONDS):  # One may be on a file server that hangs.
        return await to_thread.run_sync(known.missing_projects, abandon_on_cancel=True)
    return []


async def metrics(health: _Health, database: Database) -> Metrics:
    """What only a daemon knows is null without one, and so is what only the database knows while it is down."""
    (totals, _), latency, repetition = await health.totals(), health.follower.latency, None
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
