"""The dashboard's overview of damage and repairs."""

from collections import Counter
from collections.abc import Iterable
from datetime import date, timedelta

from riffd.agents import matches_agent_filter
from riffd.api.results import Page
from riffd.api.sessions import SessionDirectory, linked
from riffd.features.repair.audit_trail import audit_trail, trail_card
from riffd.features.repair.policy import RepairPolicy
from riffd.features.repair.requests import OverviewPageRequest
from riffd.ingest.backlog import Backlog
from riffd.storage.entry import Entry
from riffd.transcript.issues import Severity

_DAYS_SHOWN = 14


_FEED_LENGTH = 8


_WAITING_SHOWN = 5


async def overview_page(
    request: OverviewPageRequest, directory: SessionDirectory, policy: RepairPolicy, backlog: Backlog
) -> Page:
    catalog, journal, trail = directory.catalog, directory.journal, audit_trail(directory, request.agent)
    listed = [entry for entry in directory.listed() if matches_agent_filter(request.agent, entry.path)]
    damaged = [entry for entry in directory.damaged() if matches_agent_filter(request.agent, entry.path)]
    damaged.sort(key=lambda entry: ([*Severity].index(Severity(entry.health)), -entry.modified_at))
    changes = [journal.changes[each.id] for each in trail if each.id in journal.changes]
    repairs = [change for change in changes if change.kind == "repair"]
    per_day = Counter(repair.at.astimezone().date() for repair in repairs)
    days = [date.today() - timedelta(days=back) for back in reversed(range(_DAYS_SHOWN))]
    usual_reason = "it is next" if backlog.is_daemon else "no daemon is running"
    return {
        "notable_bytes": backlog.notable_bytes,
        "known": _tally(listed),
        "saved": _tally(filter(catalog.is_archive_only, listed)),
        "damaged": _tally(damaged),
        "issues_open": sum(len(entry.issues) for entry in damaged),
        "waiting": [
            {
                **linked({}, entry),
                "rules": list(dict.fromkeys(issue.rule for issue in entry.issues)),
                "severity": entry.health,
                "reason": policy.wait_reason(entry) or usual_reason,
            }
            for entry in damaged[:_WAITING_SHOWN]
        ],
        "repairs": len(repairs),
        "undone": sum(repair.id in journal.undone for repair in repairs),
        "messages_back": sum(change.messages_back for change in changes if change.id not in journal.undone),
        "repairs_by_day": [{"name": day.isoformat(), "repairs": per_day[day]} for day in days],
        "feed": [trail_card(directory, change) for change in trail[:_FEED_LENGTH]],
    }


def _tally(entries: Iterable[Entry]) -> dict[str, int]:
    """A subagent's transcript is never counted as a session."""
    found = Counter(entry.is_subagent for entry in entries)
    return {"sessions": found[False], "subagents": found[True]}
