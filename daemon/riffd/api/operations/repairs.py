"""The audit trail, one repair's diff, and its reversal."""

from functools import partial

from anyio import to_thread

from riffd.agents import agent_of
from riffd.api.browsing.paging import page_of
from riffd.api.results import Page, Repairs, Undone
from riffd.api.views import Known, change_view
from riffd.errors import RiffdError, describe
from riffd.repair.journal import Journal
from riffd.repair.undo import check_undoable, propose_undo
from riffd.service.repairer import Repairer
from riffd.service.upkeep import Upkeep
from riffd.sessions.catalog import Catalog

_REPAIRS_PER_PAGE = 50


async def repairs(
    known: Known, *, repair_id: str | None = None, session: str | None = None, cwd: str = "/", limit: int = 0
) -> Repairs:
    """Newest first. A limit of zero is none."""
    journal, changes = known.journal, list(known.journal.changes.values())
    if repair_id is not None:
        return {"repairs": [await to_thread.run_sync(known.with_diff, journal.find(repair_id))], "total": 1}
    if session is not None:
        changes = journal.of(entry.key) if (entry := known.catalog.at(known.path_of(session, cwd))) else []
    return {"repairs": [change_view(c, journal) for c in changes[::-1][: limit or None]], "total": len(changes)}


async def undo(
    catalog: Catalog, journal: Journal, upkeep: Upkeep, repairer: Repairer, *, repair_id: str, force: bool = False
) -> Undone:
    repair = journal.find(repair_id)
    try:
        check_undoable(journal, repair)
        if (entry := catalog.entries.get(repair.key)) is None:
            fate = "forgotten" if repair.key in journal.erased_keys else "lost from the archive"
            raise RiffdError(f"its session was {fate}, and the original with it")
        await upkeep.check(entry)
        await repairer.wait_until_quiet(entry.path, entry.summary)
        propose = partial(propose_undo, catalog, journal, repair)
        change = await repairer.change(entry.path, lambda _: propose, "cli", force=force)
    except RiffdError as refusal:
        return {"repairs": [], "skipped": [{"path": repair.path, "reason": describe(refusal)}]}
    assert change is not None
    return {"repairs": [change_view(change, journal)], "skipped": [], "exact": change.after == repair.before}


async def repairs_page(known: Known, *, page: int = 1) -> Page:
    shown, paging = page_of(list(known.journal.changes.values())[::-1], page, _REPAIRS_PER_PAGE)
    return {"repairs": list(map(known.repair_card, shown)), "paging": paging}


async def repair_page(known: Known, *, repair_id: str) -> Page | None:
    if (change := known.journal.changes.get(repair_id)) is None:
        return None
    titles = {rule.name: rule.title for rule in agent_of(change.path).rules if not rule.on_request}
    return {
        "repair": {**await to_thread.run_sync(known.with_diff, change), **known.repair_card(change)},
        "rule_titles": titles,
    }
