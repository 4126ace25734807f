"""The dashboard's front page and its audit trail."""

from collections import Counter
from datetime import date, timedelta

from riffd.service.browsing.cards import repair_card
from riffd.service.browsing.finding import notable_backlog
from riffd.service.browsing.paging import page_of
from riffd.service.operations.repairs import repairs
from riffd.service.operations.status import status
from riffd.service.service import Service
from riffd.service.views import View

_DAYS_SHOWN = 14
_FEED_LENGTH = 8
_REPAIRS_PER_PAGE = 50


async def pulse(service: Service) -> str:
    """Changes whenever the front page would, and is cheap enough to ask for every second."""
    entries = service.archive.entries.values()
    facts = (
        service.started_at,
        service.journal.chain.head,
        len(entries),
        sum(entry.on_disk for entry in entries),
        tuple(entry.issues for entry in entries if entry.issues),
        tuple(service.problems.current),
        tuple(service.alerts.standing),
        notable_backlog(service).bit_length(),
    )
    return f"{hash(facts):x}"


async def overview_page(service: Service) -> View:
    health, changes = await status(service), list(service.journal.changes.values())
    per_day = Counter(change.at.astimezone().date() for change in changes if change.kind == "repair")
    days = [date.today() - timedelta(days=back) for back in reversed(range(_DAYS_SHOWN))]
    for waiting in health["waiting"]:
        entry = service.archive.at(waiting["path"])
        waiting.update(key=entry and entry.key, title=entry and entry.summary.title)
    kept = (entry for entry in service.archive.sessions() if service.is_archive_only(entry))
    return {
        "status": health,
        "backlog_bytes": notable_backlog(service) if health["running"] else health["backlog_bytes"],
        "sessions_saved": sum(not entry.is_subagent for entry in kept),
        "repairs_by_day": [{"name": day.isoformat(), "repairs": per_day[day]} for day in days],
        "feed": [repair_card(service, change) for change in reversed(changes[-_FEED_LENGTH:])],
    }


async def repairs_page(service: Service, page: int = 1) -> View:
    shown, paging = page_of(list(service.journal.changes.values())[::-1], page, _REPAIRS_PER_PAGE)
    return {"repairs": [repair_card(service, change) for change in shown], "paging": paging}


async def repair_page(service: Service, repair_id: str) -> View | None:
    if (change := service.journal.changes.get(repair_id)) is None:
        return None
    [with_diff] = (await repairs(service, repair_id))["repairs"]
    titles = {rule.name: rule.title for rule in service.rules}
    return {"repair": {**with_diff, **repair_card(service, change)}, "rule_titles": titles}
