"""The handlers that list the audit trail, show one repair's diff, and undo a repair."""

import os
from functools import partial
from typing import Protocol, runtime_checkable

from anyio import to_thread

from riffd.agents import agent_of
from riffd.api.results import Page, Undone, page_of
from riffd.api.sessions import SessionDirectory, change_view, linked
from riffd.base.app import App
from riffd.base.errors import RiffdError, describe
from riffd.editing.changes import Repairer
from riffd.editing.maintenance import ArchiveMaintenance
from riffd.editing.undo import check_undoable, propose_undo
from riffd.features.repair.audit_trail import audit_trail, trail_card, undo_offer
from riffd.features.repair.requests import (
    ConversionView,
    RepairPageRequest,
    Repairs,
    RepairsPageRequest,
    RepairsRequest,
    UndoRequest,
)
from riffd.ingest.scheduler import Scheduler
from riffd.storage.entry import Entry
from riffd.storage.journal import Conversion, Move, Transfer
from riffd.transcript.times import format_time

_REPAIRS_PER_PAGE = 50


async def repairs(request: RepairsRequest, directory: SessionDirectory) -> Repairs:
    journal, changes = directory.journal, audit_trail(directory, request.agent)
    if request.repair_id is not None:
        view = await to_thread.run_sync(directory.with_diff, directory.change_named(request.repair_id))
        return {"repairs": [view], "total": 1, "conversions": []}
    if request.session is not None:
        keys = {entry.key for entry in directory.catalog.copies_at(directory.path_of(request.session, request.cwd))}
        changes = [change for change in changes if not isinstance(change, Move) and change.key in keys]
    views = [change_view(change, journal) for change in changes[: request.limit or None]]
    conversions = [] if request.session else _conversions(directory, request.agent)
    return {"repairs": views, "total": len(changes), "conversions": conversions[: request.limit or None]}


def _conversions(directory: SessionDirectory, agent: str | None) -> list[ConversionView]:
    """Returns those whose copy riffd still has, newest first."""
    return [
        {"id": each.id, "at": format_time(each.at), "agent": each.agent, "session": each.session}
        for each in reversed(directory.journal.conversions.values())
        if agent in (None, each.agent) and directory.scope.included(directory.catalog.in_conversation(each.copy))
    ]


@runtime_checkable
class MoveUndoer(Protocol):
    async def undo_move(self, move: Move, force: bool) -> Undone: ...


@runtime_checkable
class ConversionUndoer(Protocol):
    async def undo_conversion(self, conversion: Conversion, force: bool) -> Undone: ...


async def undo(
    request: UndoRequest, app: App, directory: SessionDirectory, repairer: Repairer, maintenance: ArchiveMaintenance
) -> Undone:
    catalog, journal = directory.catalog, directory.journal
    if conversion := next((each for each in journal.conversions.values() if each.id == request.repair_id), None):
        for converter in app.extensions(ConversionUndoer):
            return await converter.undo_conversion(conversion, request.force)
    if isinstance(repair := directory.change_named(request.repair_id), Move):
        for undoer in app.extensions(MoveUndoer):
            return await undoer.undo_move(repair, request.force)
        raise RiffdError("this build of riffd cannot undo a move")
    try:
        check_undoable(journal, repair)
        if (entry := catalog.entries.get(repair.key)) is None:
            fate = "forgotten" if repair.key in journal.erased_keys else "lost from the archive"
            raise RiffdError(f"its session was {fate}, and the original with it")
        copy = await _copy_on_disk(directory, app.get(Scheduler), entry)
        await maintenance.check(entry)
        await repairer.wait_until_quiet(copy.path, copy.summary)
        propose = partial(propose_undo, catalog, journal, repair, holder=copy.key)
        change = await repairer.change(copy.path, lambda _: propose, "cli", force=request.force)
    except RiffdError as refusal:
        return {"repairs": [], "skipped": [{"path": repair.path, "reason": describe(refusal)}]}
    assert change is not None
    return {"repairs": [change_view(change, journal)], "skipped": [], "exact": change.after == repair.before}


async def _copy_on_disk(directory: SessionDirectory, scheduler: Scheduler, entry: Entry) -> Entry:
    """Finds the transcript's copy on this machine's disk, even if it moved while no daemon was running."""

    def is_here(copy: Entry) -> bool:
        return os.path.isfile(copy.path) and (directory.scope.is_in_place(copy) or copy.home == directory.scope.home)

    if is_here(entry) and (entry.is_named or directory.scope.contains(entry.path)):
        return entry
    for path in [file.path for file in directory.scope.files() if file.name == entry.name]:
        await scheduler.follow_now(path)
    copies = sorted(
        directory.catalog.copies_of(entry), key=lambda e: (not directory.scope.contains(e.path), e is not entry)
    )
    if (copy := next(filter(is_here, copies), None)) is None and os.path.isfile(entry.path):
        raise RiffdError("its transcript is in another home folder; `riffd restore` brings it here")
    return copy or entry


async def repairs_page(request: RepairsPageRequest, directory: SessionDirectory) -> Page:
    shown, paging = page_of(audit_trail(directory, request.agent), request.page, _REPAIRS_PER_PAGE)
    cards = ({**trail_card(directory, change), **undo_offer(directory, change)} for change in shown)
    return {"repairs": await to_thread.run_sync(list, cards), "paging": paging}


async def repair_page(request: RepairPageRequest, directory: SessionDirectory) -> Page:
    start = request.repair_id.strip().lower().removeprefix("repair:")
    found = [change for change in directory.trail() if start and change.id.startswith(start)]
    if len(found) != 1:
        return {"choices": [trail_card(directory, change) for change in found[:_REPAIRS_PER_PAGE]], "total": len(found)}
    [change] = found
    details = await to_thread.run_sync(lambda: {**directory.with_diff(change), **undo_offer(directory, change)})
    repair = {**details, **trail_card(directory, change)}
    if isinstance(change, Move):
        return {
            "repair": repair,
            "transfers": [_transfer(directory, each) for each in change.transfers[:_REPAIRS_PER_PAGE]],
        }
    return {
        "repair": repair,
        "rule_titles": {rule.name: rule.title for rule in agent_of(change.path).format.rules if not rule.on_request},
        "outside": [{"what": edit.what, "before": edit.before, "after": edit.after} for edit in change.outside],
    }


def _transfer(directory: SessionDirectory, transfer: Transfer) -> Page:
    old, new = transfer.files[0]
    return linked(
        {"session": transfer.session, "old": old, "new": new},
        next(iter(directory.scope.included(filter(None, map(directory.catalog.at, (new, old))))), None),
    )
