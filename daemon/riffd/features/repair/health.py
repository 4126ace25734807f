"""The repair feature's part of `riffd status`: which sessions are damaged, and what will become of each."""

from collections import Counter
from typing import TYPE_CHECKING, get_args

from riffd.api.feature import HealthFinding, StatusReport
from riffd.api.results import (
    Fate,
    LatestRepair,
    Repaired,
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
    directory, observed = app.get(SessionDirectory), dict[str, str]()
    fates, waiting = waiting_sessions(app, damaged := directory.damaged())
    if app.is_daemon:
        from riffd.features.repair.policy import OBSERVING, RepairPolicy

        observed = dict.fromkeys(app.get(RepairPolicy).observed_folders, OBSERVING)
    trail = list(directory.trail())
    fields = {
        "observing": [{"path": path, "reason": reason} for path, reason in observed.items()],
        "sessions_with_issues": len(damaged),
        "sessions_by_fate": fates,
        "waiting": waiting,
        "latest_repairs": [_latest_view(directory, change) for change in trail[:_LATEST_REPAIRS]],
        "repaired": repaired(directory, trail),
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


def waiting_sessions(app: App, damaged: list[Entry]) -> tuple[dict[Fate, int], list[Waiting]]:
    """Returns how many of the damaged transcripts have each fate, and the most pressing of them."""
    if not damaged:
        return dict.fromkeys(get_args(Fate), 0), []
    from riffd.features.repair.policy import RepairPolicy

    policy, directory = app.get(RepairPolicy), app.get(SessionDirectory)
    with_fates = [(entry, _fate(entry, policy)) for entry in damaged]
    counts, usual_reason = (
        Counter(fate for _, fate in with_fates),
        "it is next" if app.is_daemon else "no daemon is running",
    )
    return {fate: counts[fate] for fate in get_args(Fate)}, [
        _waiting_view(directory, entry, fate, policy.wait_reason(entry) or usual_reason)
        for entry, fate in _most_pressing(with_fates)
    ]


def cures_and_their_undos(directory: SessionDirectory, trail: list[Change | Move]) -> list[Change]:
    changes = directory.journal.changes
    return [each for each in trail if isinstance(each, Change) and changes.get(each.undoes or "", each).is_cure]


def repaired(directory: SessionDirectory, trail: list[Change | Move]) -> Repaired:
    changes = cures_and_their_undos(directory, trail)
    cures = [each for each in changes if each.is_cure]
    standing = [each for each in cures if each.id not in directory.journal.undone]
    return {
        "count": len(cures),
        "undone": len(cures) - len(standing),
        "messages_back": sum(each.messages_back for each in standing),
        "latest": [_latest_view(directory, change) for change in changes[:_LATEST_REPAIRS]],
    }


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


def _waiting_view(directory: SessionDirectory, entry: Entry, fate: Fate, reason: str) -> Waiting:
    return {
        "session": entry.session_id,
        "agent": entry.agent.name,
        "title": entry.summary.title,
        "project": entry.summary.project,
        "path": entry.path,
        "rules": list(dict.fromkeys(issue.rule for issue in entry.issues)),
        "severity": entry.health,
        "fate": fate,
        "reason": reason,
        "key": entry.key,
        "argument": directory.argument(entry),
    }
