"""Health at a glance, from the archive's entries: it needs no database."""

import os
import time
from collections import Counter
from itertools import islice

import anyio
import anyio.to_thread

from riffd import __version__
from riffd.rules.rule import Severity
from riffd.service.service import Service
from riffd.service.views import View, change_view
from riffd.store.rpc import DatabaseError
from riffd.watch.layout import owner_of
from riffd.watch.ownership import OBSERVING

_LISTED = 20
_LATEST_REPAIRS = 5


async def status(service: Service) -> View:
    is_running = service.is_daemon
    if not is_running:
        await service.sync.sweep()
    excluded = await anyio.to_thread.run_sync(service.scope.excluded_files) if service.settings.exclude else {}
    sessions, journal = service.archive.sessions(), service.journal
    damaged = [entry for entry in service.archive.entries.values() if entry.issues]
    damaged.sort(key=lambda entry: ([*Severity].index(Severity(entry.health)), -entry.modified_at))
    severities = Counter(issue.severity for entry in damaged for issue in entry.issues)
    changes = list(journal.changes.values())
    folders = service.folder_states or dict.fromkeys(service.scope.folders, "not watched")
    return {
        "running": is_running,
        "version": __version__,
        "pid": os.getpid() if is_running else None,
        "uptime_seconds": round(time.time() - service.started_at, 1) if is_running else None,
        "mode": service.settings.mode,
        "folders": [{"path": path, "state": state} for path, state in folders.items()],
        "observing": [{"path": path, "reason": OBSERVING} for path in sorted(service.worker.ownership.observed)],
        "exclude": [_exclusion_view(entry, files) for entry, files in excluded.items()],
        "sessions": len(sessions),
        "sessions_archive_only": sum(map(service.is_archive_only, sessions)),
        "backlog_bytes": service.backlog_bytes if is_running else service.sync.backlog_bytes,
        "bytes_read": service.follower.bytes_read,
        "database": await _database(service, is_running),
        "archive": {"path": str(service.archive.folder), "bytes": service.archive.stored_bytes},
        "issues_open": severities.total(),
        "issues_by_severity": {severity.value: severities[severity] for severity in Severity},
        "sessions_with_issues": len(damaged),
        "waiting": [
            {
                "session": entry.session_id,
                "path": entry.path,
                "rules": list(dict.fromkeys(issue.rule for issue in entry.issues)),
                "severity": entry.health,
                "reason": service.worker.why_waiting(entry) or ("it is next" if is_running else "no daemon is running"),
            }
            for entry in damaged[:_LISTED]
        ],
        "repairs": sum(change.kind == "repair" for change in changes),
        "undos": len(journal.undone),
        "messages_back": sum(change.messages_back for change in changes if change.id not in journal.undone),
        "latest_repairs": [change_view(change, journal) for change in reversed(changes[-_LATEST_REPAIRS:])],
        "warnings": list(service.alerts.standing.values()),
        "errors": [
            {"subject": subject, "message": message}
            for subject, message in islice(service.problems.current.items(), _LISTED)
        ],
    }


def _exclusion_view(entry: str, files: list[str]) -> View:
    return {
        "entry": entry,
        "files": len(files),
        "folders": sorted({os.path.dirname(owner_of(path) or path) for path in files}),
        "warning": None if files else f"the entry {entry!r} of `exclude` matches nothing in the watched folders",
    }


async def _database(service: Service, is_running: bool) -> View:
    """A daemon reports what its writer last saw, so that a slow database never holds up `status`."""
    database, problem = service.database, service.store.problem
    if not is_running:
        with anyio.move_on_after(10):
            try:
                await database.execute("RETURN 1")
            except DatabaseError as error:
                problem = str(error)
    return {
        "address": database.address,
        "embedded": database.is_embedded,
        "healthy": problem is None,
        "error": problem,
    }
