"""The dashboard's pages about all sessions, and what tells an open page that it has changed."""

from collections import Counter
from collections.abc import Iterable
from datetime import date, timedelta

from riffd.agents import is_of
from riffd.api.browsing.trail import trail_card, trail_of
from riffd.api.results import Page
from riffd.api.views import Known, linked
from riffd.duplicates.report import duplicates_report
from riffd.logs import Problems
from riffd.reads.rows import waste_report
from riffd.service.alerts import Alerts
from riffd.service.backlog import Backlog
from riffd.service.worker import Worker
from riffd.sessions.catalog import Catalog
from riffd.sessions.entry import Entry
from riffd.store.database import Database
from riffd.transcript.issues import Severity

_DAYS_SHOWN = 14
_FEED_LENGTH = 8
_WAITING_SHOWN = 5
_RANKED = 10


async def pulse(known: Known, backlog: Backlog, problems: Problems, alerts: Alerts, *, session: str = "") -> str:
    """Changes when the pages do, or that session's. It is cheap enough to ask for every second."""
    if session:
        state: object = tuple((e.path, e.on_disk, e.current, e.issues, e.awaits_client) for e in known.named(session))
    else:
        entries = known.catalog.entries.values()
        files = (len(entries), sum(entry.on_disk for entry in entries), *(e.issues for e in entries if e.issues))
        trouble = (known.sync.pulse(), *problems.current, *alerts.standing, backlog.notable_bytes.bit_length())
        state = (files, trouble)
    return f"running-{hash((backlog.started_at, known.journal.chain.head, state)):x}"


async def agents_in_use(catalog: Catalog) -> list[str]:
    return sorted({entry.agent.name for entry in catalog.sessions()})


async def overview_page(known: Known, worker: Worker, backlog: Backlog, *, agent: str | None = None) -> Page:
    catalog, journal, trail = known.catalog, known.journal, trail_of(known, agent)
    listed = [entry for entry in known.listed() if is_of(agent, entry.path)]
    damaged = [entry for entry in known.damaged() if is_of(agent, entry.path)]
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
                "reason": worker.why_waiting(entry) or usual_reason,
            }
            for entry in damaged[:_WAITING_SHOWN]
        ],
        "repairs": len(repairs),
        "undone": sum(repair.id in journal.undone for repair in repairs),
        "messages_back": sum(change.messages_back for change in changes if change.id not in journal.undone),
        "repairs_by_day": [{"name": day.isoformat(), "repairs": per_day[day]} for day in days],
        "feed": [trail_card(known, change) for change in trail[:_FEED_LENGTH]],
    }


async def duplicates_page(catalog: Catalog, database: Database, backlog: Backlog, *, agent: str | None = None) -> Page:
    await backlog.require_store()
    report = await duplicates_report(database, _RANKED, agent)
    return {
        **report,
        "by_session": [linked(row, catalog.at(row["path"])) for row in report["by_session"] if row["duplicates"]],
        "duplicates": [linked(row, catalog.at(row["path"])) for row in report["duplicates"]],
    }


async def waste_page(known: Known, database: Database, backlog: Backlog, *, agent: str | None = None) -> Page:
    await backlog.require_store()
    report: Page = dict(await waste_report(database, agent))
    entries = {entry.session_id: entry for entry in known.listed()}
    worst = {name: report[name][:_RANKED] for name in ("by_session", "by_project", "by_file", "by_tool")}
    worst["by_session"] = [linked(row, entries.get(row["name"])) for row in worst["by_session"]]
    subagents = sum(row["name"] in entries and entries[row["name"]].is_subagent for row in report["by_session"])
    wasteful = {"sessions": len(report["by_session"]) - subagents, "subagents": subagents}
    return {**report, **worst, "wasteful": wasteful, "files": len(report["by_file"])}


def _tally(entries: Iterable[Entry]) -> dict[str, int]:
    """A subagent's transcript is never counted as a session."""
    found = Counter(entry.is_subagent for entry in entries)
    return {"sessions": found[False], "subagents": found[True]}
