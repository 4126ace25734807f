"""Health at a glance, for `riffd status`, the dashboard and the metrics."""

import os
import time
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any, cast

from anyio import to_thread

from riffd import __version__
from riffd.api.feature import Feature, HealthFinding
from riffd.api.requests import StatusRequest
from riffd.api.results import DiskView, Outdated, StageView, Status, Totals
from riffd.api.sessions import SessionDirectory
from riffd.base import paths
from riffd.base.app import App
from riffd.base.build import BUILD
from riffd.base.errors import NO_SPACE, RiffdError
from riffd.base.logs import Problems
from riffd.base.settings import Settings
from riffd.base.text import first_few, size_in_words
from riffd.ingest.backlog import Backlog
from riffd.ingest.roster import Roster
from riffd.storage.data_folder import DataFolder
from riffd.storage.disk import Disk, Space
from riffd.storage.entry import Entry
from riffd.transcript.issues import Severity

_ERRORS_LISTED = 20


async def status(
    request: StatusRequest, app: App, directory: SessionDirectory, backlog: Backlog, problems: Problems
) -> Status:
    settings, catalog, is_running = app.settings, directory.catalog, app.is_daemon
    excluded = []
    if settings.exclude:
        from riffd.daemon.exclusion_report import exclusion_report

        excluded = await to_thread.run_sync(exclusion_report, directory.scope, catalog)
    (totals, listed), severities = await _totals(directory, backlog), _severities(directory)
    subagents = [entry for entry in listed if entry.is_subagent]
    reports = [await feature.status() for feature in app.extensions(Feature)]
    space = app.get(Disk).space()
    fields: dict[str, Any] = {
        **totals,
        "subagents": len(subagents),
        "subagents_archive_only": sum(map(catalog.is_archive_only, subagents)),
        "pid": os.getpid() if is_running else None,
        "uptime_seconds": round(time.time() - backlog.started_at, 1) if is_running else None,
        "build": BUILD,
        "outdated": _outdated_settings(settings) if is_running else [],
        "stage": _stage(backlog),
        "mode": settings.mode,
        "agents": [
            {"name": agent.name, "title": agent.title, "state": state, "sessions": sessions, "new": is_new}
            for agent, state, sessions, is_new in app.get(Roster).agent_states(listed)
        ],
        "folders": [{"path": path, "state": state} for path, state in backlog.folder_states.items()],
        "exclude": excluded,
        "config_files": list(map(str, settings.files)),
        "bytes_read": _bytes_read(app) if app.is_daemon else 0,
        "archive": {"path": str(catalog.folder), "bytes": catalog.stored_bytes},
        "disk": await to_thread.run_sync(_disk_view, app, directory, space),
        "unhealed_damage": sum(not damage.healed for damage in app.get(DataFolder).damage.unseen),
        "issues_open": sum(severities.values()),
        "issues_by_severity": severities,
        "warnings": _active_alerts(app),
        "errors": [{"subject": s, "message": m} for s, m in islice(problems.current.items(), _ERRORS_LISTED)],
        **{name: value for report in reports for name, value in report.fields.items()},
    }
    findings = [
        *_findings(cast(Status, fields), space),
        *(finding for report in reports for finding in report.findings),
    ]
    if _has_run_out(cast(Status, fields), space):  # One finding stands for all that the full disk has caused.
        findings = [each for each in findings if NO_SPACE not in each["message"]]
    findings.sort(key=lambda finding: ("error", "warning", "notice").index(finding["severity"]))
    return cast(Status, {**fields, "findings": findings})


def _active_alerts(app: App) -> list[dict[str, Any]]:
    if not app.is_daemon:
        return []
    from riffd.api.alerts import Alerts

    return list(app.get(Alerts).standing.values())


def _has_run_out(status: Status, space: Space) -> bool:
    return not space.free or (space.is_full and any(NO_SPACE in each["message"] for each in status["errors"]))


def _findings(status: Status, space: Space) -> Iterator[HealthFinding]:
    subjects: dict[str, list[str]] = {}
    for error in status["errors"]:
        subjects.setdefault(error["message"], []).append(error["subject"])
    for message, names in subjects.items():
        yield HealthFinding(kind="error", severity="error", message=f"{first_few(names)}: {message}", command=None)
    disk = f"the disk of {status['disk']['path']}"
    advice = "Free some space, or see what is old with `riffd forget --before 1y --dry-run`"
    if _has_run_out(status, space):
        message = f"No space is left on {disk}, so riffd cannot archive or repair. {advice}"
        yield HealthFinding(kind="full_disk", severity="error", message=message, command=None)
    elif space.is_low:
        message = (
            f"Only {size_in_words(space.free)} is free on {disk}. riffd still archives and repairs, but has paused "
            f"its search index and its database. {advice}"
        )
        yield HealthFinding(kind="low_disk", severity="warning", message=message, command=None)
    if status["unhealed_damage"]:
        message = "riffd has found damage in its own records that it could not heal"
        yield HealthFinding(kind="unhealed_damage", severity="error", message=message, command="riffd verify")
    for each in status["outdated"]:
        message = f"{each['message']} Restart the daemon to bring it up to date."
        yield HealthFinding(kind="outdated", severity="warning", message=message, command=None)
    for warning in filter(None, (entry["warning"] for entry in status["exclude"])):
        yield HealthFinding(kind="idle_exclusion", severity="warning", message=warning, command=None)
    for alert in status["warnings"]:
        yield HealthFinding(kind=alert["event"], severity="warning", message=alert["message"], command=None)


def _disk_view(app: App, directory: SessionDirectory, space: Space) -> DiskView:
    """The search index and the database are shared out among the projects by the size of their archives."""
    sizes, entries = app.get(Disk).usage()
    names = {"archive": "archive"} | {name: part for each in app.extensions(Feature) for name, part in each.data_parts}
    parts, archived, sessions = Counter[str](), Counter[str | None](), Counter[str | None]()
    for name, size in sizes.items():
        parts[names.get(name, "other")] += size
    for entry, size in entries:
        owner = entry if entry.summary.project else directory.catalog.at(entry.owner) or entry
        is_hidden = directory.scope.has_exclusions and directory.scope.excludes(entry.path)
        archived[project := None if is_hidden else owner.summary.project] += size
        sessions[project] += entry.is_session and entry.is_main
    scale = (parts.total() - parts["other"]) / (archived.total() or 1)
    return {
        "path": str(directory.catalog.folder.parent),
        "bytes": parts.total(),
        "parts": dict(parts.most_common()),
        "projects": [
            {"project": project, "sessions": sessions[project], "archive_bytes": size, "bytes": round(size * scale)}
            for project, size in archived.most_common()
        ],
        "free_bytes": space.free,
    }


async def _totals(directory: SessionDirectory, backlog: Backlog) -> tuple[Totals, list[Entry]]:
    """Return the totals and the counted sessions, which are costly to list again."""
    backlog_bytes = await backlog.measure()
    sessions, journal = directory.listed(), directory.journal
    changes = journal.changes.values()
    return {
        "running": backlog.is_daemon,
        "version": __version__,
        "sessions": len(sessions),
        "sessions_archive_only": sum(map(directory.catalog.is_archive_only, sessions)),
        "backlog_bytes": backlog_bytes,
        "repairs": sum(change.kind == "repair" for change in changes),
        "undos": len(journal.undone),
        "messages_back": sum(change.messages_back for change in changes if change.id not in journal.undone),
    }, sessions


def _severities(directory: SessionDirectory) -> dict[str, int]:
    found = Counter(issue.severity for entry in directory.damaged() for issue in entry.issues)
    return {severity.value: found[severity] for severity in Severity}


def _stage(backlog: Backlog) -> StageView | None:
    if (stage := backlog.stage()) is None:
        return None
    return {
        "name": stage.name,
        "done_bytes": stage.done_bytes,
        "total_bytes": stage.total_bytes,
        "files_left": stage.files_left,
        "seconds_left": None if stage.seconds_left is None else round(stage.seconds_left, 1),
    }


def _outdated_settings(settings: Settings) -> list[Outdated]:
    try:
        changed = settings.changed_since()
    except RiffdError as error:
        return [{"what": "settings", "message": f"The daemon would not start again: {error}."}]
    files = " or ".join(map(str, settings.files or paths.config_files()))
    message = f"The daemon still runs with the earlier {', '.join(changed)}: {files} has changed."
    return [{"what": "settings", "message": message}] if changed else []


def _bytes_read(app: App) -> int:
    from riffd.ingest.statistics import IngestStatistics

    return app.get(IngestStatistics).bytes_read
