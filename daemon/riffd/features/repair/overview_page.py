"""The dashboard's overview of damage and repairs."""

from collections import Counter
from collections.abc import Iterable
from datetime import date, timedelta

from riffd.agents import matches_agent_filter
from riffd.api.results import Page
from riffd.api.sessions import SessionDirectory, linked
from riffd.base.app import App
from riffd.features.repair.audit_trail import audit_trail, trail_card
from riffd.features.repair.health import cures_and_their_undos, repaired, waiting_sessions
from riffd.features.repair.requests import OverviewPageRequest
from riffd.ingest.backlog import Backlog
from riffd.storage.entry import Entry

_DAYS_SHOWN = 14
_FEED_LENGTH = 8


async def overview_page(request: OverviewPageRequest, app: App, directory: SessionDirectory, backlog: Backlog) -> Page:
    trail = audit_trail(directory, request.agent)
    listed = [entry for entry in directory.listed() if matches_agent_filter(request.agent, entry.path)]
    damaged = [entry for entry in directory.damaged() if matches_agent_filter(request.agent, entry.path)]
    fates, waiting = waiting_sessions(app, damaged)
    changes = cures_and_their_undos(directory, trail)
    per_day = Counter(change.at.astimezone().date() for change in changes if change.is_cure)
    days = [date.today() - timedelta(days=back) for back in reversed(range(_DAYS_SHOWN))]
    return {
        "notable_bytes": backlog.notable_bytes,
        "known": _tally(listed),
        "saved": _tally(filter(directory.catalog.is_archive_only, listed)),
        "damaged": _tally(damaged),
        "issues_open": sum(len(entry.issues) for entry in damaged),
        "fates": fates,
        "waiting": [linked(each, directory.entry(each["key"])) for each in waiting],
        "repaired": repaired(directory, trail),
        "repairs_by_day": [{"name": day.isoformat(), "repairs": per_day[day]} for day in days],
        "feed": [trail_card(directory, change) for change in changes[:_FEED_LENGTH]],
    }


def _tally(entries: Iterable[Entry]) -> dict[str, int]:
    """A subagent's transcript is never counted as a session."""
    found = Counter(entry.is_subagent for entry in entries)
    return {"sessions": found[False], "subagents": found[True]}
