"""The repair feature's part of `riffd status`: which sessions are damaged, and what will become of each."""

from collections import Counter
from itertools import islice
from typing import TYPE_CHECKING, get_args

from riffd.api.feature import HealthFinding, StatusReport
from riffd.api.results import (
    Fate,
    LatestRepair,
    Waiting,
)
from riffd.api.sessions import SessionDirectory, change_view
from riffd.base.app import App
from riffd.base.text import counted
from riffd.storage.entry import Entry
from riffd.storage.journal import Change, Move
from riffd.transcript.issues import Severity

if TYPE_CHECKING:
    from riffd.features.repair.policy import RepairPolicy

_LISTED = 20
_LATEST_REPAIRS = 5


def repair_report(app: App) -> StatusReport:
    directory, fates, waiting, observed = app.get(SessionDirectory), Counter[Fate](), list[Waiting](), dict[str, str]()
    if (damaged := directory.damaged()) or app.is_daemon:
        from riffd.features.repair.ownership import OBSERVING
        from riffd.features.repair.policy import RepairPolicy

        policy = app.get(RepairPolicy)
        with_fates = [(entry, _fate(entry, policy)) for entry in damaged]
        fates.update(fate for _, fate in with_fates)
        waiting = [_waiting_view(entry, fate, policy, app.is_daemon) for entry, fate in _most_pressing(with_fates)]
        observed = dict.fromkeys(sorted(policy.ownership.observed), OBSERVING)
    fields = {
        "observing": [{"path": path, "reason": reason} for path, reason in observed.items()],
        "sessions_with_issues": len(damaged),
        "sessions_by_fate": {fate: fates[fate] for fate in get_args(Fate)},
        "waiting": waiting,
        "latest_repairs": [_latest_view(directory, change) for change in islice(directory.trail(), _LATEST_REPAIRS)],
    }
    findings = [
        HealthFinding(kind="second_daemon", severity="warning", message=f"{path}: {reason}", command=None)
        for path, reason in observed.items()
    ]
    if stuck := fates["needs_you"]:
        message = f"riffd cannot repair {counted(stuck, 'damaged session')} by itself."
        findings.append(
            HealthFinding(kind="damaged_sessions", severity="warning", message=message, command="riffd scan")
        )
    return StatusReport(fields, findings)


def _latest_view(directory: SessionDirectory, change: Change | Move) -> LatestRepair:
    entry = directory.entry(change.key) if isinstance(change, Change) else None
    session, title = (entry.session_id, entry.summary.title) if entry else (None, None)
    return {**change_view(change, directory.journal), "session": session, "title": title}


def _fate(entry: Entry, policy: "RepairPolicy") -> Fate:
    if entry.health == Severity.MINOR or entry.is_subagent:
        return "left_alone"
    return "needs_you" if policy.needs_user(entry) else "will_be_repaired"


def _most_pressing(damaged: list[tuple[Entry, Fate]]) -> list[tuple[Entry, Fate]]:
    """Selects the sessions to list, preferring those that need the user. The most severe and newest come first."""

    def rank(pair: tuple[Entry, Fate]) -> tuple[int, float]:
        return [*Severity].index(Severity(pair[0].health)), -pair[0].modified_at

    fates = get_args(Fate)
    return sorted(sorted(damaged, key=lambda pair: (fates.index(pair[1]), rank(pair)))[:_LISTED], key=rank)


def _waiting_view(entry: Entry, fate: Fate, policy: "RepairPolicy", is_running: bool) -> Waiting:
    return {
        "session": entry.session_id,
        "agent": entry.agent.name,
        "title": entry.summary.title,
        "project": entry.summary.project,
        "path": entry.path,
        "rules": list(dict.fromkeys(issue.rule for issue in entry.issues)),
        "severity": entry.health,
        "fate": fate,
        "reason": policy.wait_reason(entry) or ("it is next" if is_running else "no daemon is running"),
    }
