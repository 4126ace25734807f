"""Undoes a project's move."""

import os

from riffd.api.results import RefusalView, Undone
from riffd.api.sessions import change_view
from riffd.base.app import App
from riffd.base.files import COMPRESSED_SUFFIX
from riffd.editing.move_edits import still_in_effect
from riffd.features.relocate.move_plan import SkippedSession, moved_view
from riffd.features.relocate.mover import Mover
from riffd.ingest.backlog import Backlog
from riffd.storage.journal import Journal, Move


async def undo_move(app: App, move: Move, force: bool) -> Undone:
    """Moves the sessions back. Live sessions are skipped, and running the same command later moves them too."""
    journal, mover, backlog = app.get(Journal), app.get(Mover), app.get(Backlog)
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
        elif not plan.skipped:
            reason = (
                "is already undone"
                if move.id in journal.undone
                else "has no session left there; undo a later move first"
            )
            plan.skipped.append(SkippedSession(None, move.new, f"move {move.id} {reason}"))
    view = moved_view(None, move.new, move.old, plan, False, [])
    refusals: list[RefusalView] = [*view["skipped"]]
    sizes = {transfer.session: transfer.size for transfer in move.transfers}
    back = ((each.session, each.files[0][1]) for each in plan.transfers if each.session and each.size)
    is_exact = not refusals and all(_size_of(path) == sizes[session] for session, path in back)
    return {"repairs": repairs, "skipped": refusals, "exact": is_exact, "moved": view["moved"]}


def _size_of(path: str) -> int:
    """A compressed transcript has lost its suffix if the undo had to edit its records."""
    return os.path.getsize(path if os.path.lexists(path) else path.removesuffix(COMPRESSED_SUFFIX))
