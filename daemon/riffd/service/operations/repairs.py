"""The audit trail, one repair's diff, and its reversal."""

from functools import partial

from anyio import to_thread

from riffd.errors import RiffdError, describe
from riffd.repair.diff import unified_diff
from riffd.repair.editor import replay
from riffd.repair.journal import Change
from riffd.repair.undo import check_undoable, propose_undo
from riffd.service.lookup import find_path
from riffd.service.service import Service
from riffd.service.views import View, change_view


async def repairs(
    service: Service, repair_id: str | None = None, session: str | None = None, cwd: str = "/", limit: int = 0
) -> View:
    """Newest first. A limit of zero is none."""
    journal = service.journal
    if repair_id is not None:
        change = journal.find(repair_id)
        view = {**change_view(change, journal), **await to_thread.run_sync(_diff, service, change)}
        return {"repairs": [view], "total": 1}
    changes = list(journal.changes.values())
    if session is not None:
        entry = service.archive.at(find_path(service, session, cwd))
        changes = journal.of(entry.key) if entry else []
    return {"repairs": [change_view(c, journal) for c in changes[::-1][: limit or None]], "total": len(changes)}


def _diff(service: Service, change: Change) -> View:
    try:
        with replay(service.archive, change) as result:
            return {"diff": "\n".join(unified_diff(change.path, result))}
    except RiffdError as error:
        return {"diff": None, "diff_error": describe(error)}


async def undo(service: Service, repair_id: str, force: bool = False) -> View:
    journal = service.journal
    repair = journal.find(repair_id)
    entry = service.archive.entries.get(repair.key)
    try:
        check_undoable(journal, repair)
        if entry is None:
            fate = "forgotten" if repair.key in journal.erased_keys else "lost from the archive"
            raise RiffdError(f"its session was {fate}, and the original with it")
        await service.upkeep.check(entry)
        await service.repairer.wait_until_quiet(entry.path, entry.summary)
        propose = partial(propose_undo, service.archive, journal, repair)
        change = await service.repairer.change(entry.path, lambda _: propose, "cli", force=force)
    except RiffdError as refusal:
        return {"repairs": [], "skipped": [{"path": repair.path, "reason": describe(refusal)}]}
    assert change is not None
    return {"repairs": [change_view(change, journal)], "skipped": [], "exact": change.after == repair.before}
