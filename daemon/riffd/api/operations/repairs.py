"""The audit trail, one repair's diff, and its reversal."""

import os
from functools import partial

from anyio import to_thread

from riffd.agents import agent_of
from riffd.api.browsing.paging import page_of
from riffd.api.browsing.trail import trail_card, trail_of, undo_of
from riffd.api.results import Page, Refusal, Repairs, Undone
from riffd.api.views import Known, change_view, linked, moved_view
from riffd.errors import RiffdError, describe
from riffd.repair.journal import Journal, Move, Transfer
from riffd.repair.move_edits import still_in_effect
from riffd.repair.move_plan import Left
from riffd.repair.undo import check_undoable, propose_undo
from riffd.service.backlog import Backlog
from riffd.service.mover import Mover
from riffd.service.restorer import Restorer
from riffd.sessions.entry import Entry

_REPAIRS_PER_PAGE = 50


async def repairs(
    known: Known,
    *,
    repair_id: str | None = None,
    session: str | None = None,
    agent: str | None = None,
    cwd: str = "/",
    limit: int = 0,
) -> Repairs:
    """Newest first. A limit of zero is none."""
    journal, changes = known.journal, trail_of(known, agent)
    if repair_id is not None:
        view = await to_thread.run_sync(known.with_diff, known.change_named(repair_id))
        return {"repairs": [view], "total": 1}
    if session is not None:
        keys = {entry.key for entry in known.catalog.copies_at(known.path_of(session, cwd))}
        changes = [change for change in changes if not isinstance(change, Move) and change.key in keys]
    views = [change_view(change, journal) for change in changes[: limit or None]]
    return {"repairs": views, "total": len(changes)}


async def undo(known: Known, restorer: Restorer, backlog: Backlog, *, repair_id: str, force: bool = False) -> Undone:
    catalog, journal, repairer = known.catalog, known.journal, restorer.repairer
    if isinstance(repair := known.change_named(repair_id), Move):
        return await _undo_move(journal, restorer.mover, backlog, repair, force)
    try:
        check_undoable(journal, repair)
        if (entry := catalog.entries.get(repair.key)) is None:
            fate = "forgotten" if repair.key in journal.erased_keys else "lost from the archive"
            raise RiffdError(f"its session was {fate}, and the original with it")
        copy = await _copy_on_disk(known, restorer, entry)
        await restorer.upkeep.check(entry)
        await repairer.wait_until_quiet(copy.path, copy.summary)
        propose = partial(propose_undo, catalog, journal, repair, holder=copy.key)
        change = await repairer.change(copy.path, lambda _: propose, "cli", force=force)
    except RiffdError as refusal:
        return {"repairs": [], "skipped": [{"path": repair.path, "reason": describe(refusal)}]}
    assert change is not None
    return {"repairs": [change_view(change, journal)], "skipped": [], "exact": change.after == repair.before}


async def _copy_on_disk(known: Known, restorer: Restorer, entry: Entry) -> Entry:
    """A repair follows its transcript, also where no daemon has seen that move."""

    def is_here(copy: Entry) -> bool:
        return os.path.isfile(copy.path) and (restorer.is_in_place(copy) or copy.home == known.scope.home)

    if is_here(entry) and (entry.is_named or known.scope.contains(entry.path)):
        return entry
    for path in [file.path for file in known.scope.files() if file.name == entry.name]:
        await restorer.scheduler.follow_now(path)
    copies = sorted(known.catalog.copies_of(entry), key=lambda e: (not known.scope.contains(e.path), e is not entry))
    if (copy := next(filter(is_here, copies), None)) is None and os.path.isfile(entry.path):
        raise RiffdError("its transcript is in another home folder; `riffd restore` brings it here")
    return copy or entry


async def _undo_move(journal: Journal, mover: Mover, backlog: Backlog, move: Move, force: bool) -> Undone:
    """Sessions that were live can be taken back later, by the same command."""
    if move.undoes is not None:
        return {
            "repairs": [],
            "skipped": [{"path": move.new, "reason": f"{move.id} is an undo; `riffd move` moves it again"}],
        }
    async with mover.lock:
        await backlog.read_everything()
        plan, repairs = await mover.plan(move.new, move.old, still_in_effect(journal, move), force=force), []
        if plan.transfers:
            record, plan = await mover.move(move.new, move.old, plan, move.id, force=force)
            repairs.append(change_view(record, journal))
        elif not plan.left:
            reason = (
                "is already undone"
                if move.id in journal.undone
                else "has no session left there; undo a later move first"
            )
            plan.left.append(Left(None, move.new, f"move {move.id} {reason}"))
    view = moved_view(None, move.new, move.old, plan, False, [])
    skipped: list[Refusal] = [*view["skipped"]]
    sizes = {transfer.session: transfer.size for transfer in move.transfers}
    back = ((each.session, each.files[0][1]) for each in plan.transfers if each.session and each.size)
    is_exact = not skipped and all(os.path.getsize(path) == sizes[session] for session, path in back)
    return {"repairs": repairs, "skipped": skipped, "exact": is_exact, "moved": view["moved"]}


async def repairs_page(known: Known, *, page: int = 1, agent: str | None = None) -> Page:
    shown, paging = page_of(trail_of(known, agent), page, _REPAIRS_PER_PAGE)
    cards = ({**trail_card(known, change), **undo_of(known, change)} for change in shown)
    return {"repairs": await to_thread.run_sync(list, cards), "paging": paging}


async def repair_page(known: Known, *, repair_id: str) -> Page:
    """`repair_id` may be the start of one. Unless just one has it, the result is the `choices`."""
    start = repair_id.strip().lower().removeprefix("repair:")
    found = [change for change in known.trail() if start and change.id.startswith(start)]
    if len(found) != 1:
        return {"choices": [trail_card(known, change) for change in found[:_REPAIRS_PER_PAGE]], "total": len(found)}
    [change] = found
    details = await to_thread.run_sync(lambda: {**known.with_diff(change), **undo_of(known, change)})
    repair = {**details, **trail_card(known, change)}
    if isinstance(change, Move):
        return {
            "repair": repair,
            "transfers": [_transfer(known, each) for each in change.transfers[:_REPAIRS_PER_PAGE]],
        }
    return {
        "repair": repair,
        "rule_titles": {rule.name: rule.title for rule in agent_of(change.path).rules if not rule.on_request},
        "outside": [{"what": edit.what, "before": edit.before, "after": edit.after} for edit in change.outside],
    }


def _transfer(known: Known, transfer: Transfer) -> Page:
    old, new = transfer.files[0]
    return linked(
        {"session": transfer.session, "old": old, "new": new},
        next(iter(known.scope.included(filter(None, map(known.catalog.at, (new, old))))), None),
    )
