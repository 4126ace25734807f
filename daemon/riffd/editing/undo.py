"""Computes the edits that undo a repair or a move."""

import shlex
from functools import partial
from itertools import takewhile

from riffd.agents import agent_of
from riffd.base.errors import RiffdError
from riffd.base.source import Source
from riffd.editing.editor import Proposal, inverted_edits, replay
from riffd.editing.move_edits import move_edits
from riffd.editing.writing import starts_with
from riffd.storage.catalog import Catalog
from riffd.storage.entry import Entry
from riffd.storage.journal import Change, Journal, Move
from riffd.transcript.splices import Patched, Splice


class CannotUndoError(RiffdError):
    pass


def check_undoable(journal: Journal, repair: Change) -> None:
    _check_is_no_part_of_a_move(journal, repair)
    if repair.kind == "undo":
        raise CannotUndoError(f"{repair.id} is an undo; `riffd fix` repairs the transcript again")
    if repair.id in journal.damaged:
        raise CannotUndoError(
            f"the journal's entry for {repair.id} is damaged; `riffd export --version {repair.version}` "
            "gives the original"
        )
    if repair.id in journal.without_undo_data:
        raise CannotUndoError("it was made while a backup was taken, and the restored archive lacks its undo data")
    if repair.id in journal.undone:
        raise CannotUndoError(f"repair {repair.id} is already undone")


def _check_is_no_part_of_a_move(journal: Journal, change: Change) -> None:
    """Undoing only such an edit would leave a session in one project with records that name another."""
    edits = move_edits(journal)
    if change.id in edits.undoes:
        raise CannotUndoError(
            f"{change.id} is part of the undo {edits.move[change.id]}; repeat the move to apply it again"
        )
    if change.id in edits.undone_by:
        raise CannotUndoError(f"{change.id} is already undone, with the move {edits.move[change.id]}")
    if change.undoes is not None or change.id in journal.undone:
        return
    if (move := edits.move.get(change.id)) is not None:
        raise CannotUndoError(f"{change.id} is part of the move {move}; `riffd undo {move}` takes that back")
    if change.moved is not None:  # A restore made this change.
        command = shlex.join(["riffd", "move", *reversed(change.moved)])
        raise CannotUndoError(f"{change.id} names the session's project; `{command}` moves that project back")


def propose_undo(
    catalog: Catalog, journal: Journal, repair: Change, current: Source, holder: str | None = None
) -> Proposal:
    """If `current` is another copy of the transcript, `holder` is its key. The edits of later moves are kept."""
    check_undoable(journal, repair)
    propose = partial(Proposal, issues=repair.issues, undoes=repair.id, outside=inverted_edits(repair.outside))
    if not repair.splices:
        return propose(Patched(current))
    if starts_with(current, repair.after):
        return propose(Patched(current, _inverse(catalog, journal, repair, current)))
    since = takewhile(lambda change: change is not repair, reversed(journal.of(holder or repair.key)))
    since_in_file = (change for change in since if not _is_undone_alone(journal, change))
    moves, agent, result = [(c, *c.moved) for c in since_in_file if c.moved], agent_of(repair.path), Patched(current)
    for change, old, new in moves:
        is_unmodified = starts_with(result, change.after)
        result = result.then(
            _inverse(catalog, journal, change, result) if is_unmodified else agent.relocation.relocate(result, new, old)
        )
    result = result.then(_inverse(catalog, journal, repair, result))
    for _, old, new in reversed(moves):
        result = result.then(agent.relocation.relocate(result, old, new))
    return propose(result)


def _is_undone_alone(journal: Journal, change: Change) -> bool:
    """Released versions allowed a move's edit to be undone by itself. Such an undo has no `moved`."""
    undo = journal.changes.get(journal.undone.get(change.id, ""))
    return undo is not None and undo.moved is None


def edit_made_by(journal: Journal, main: Entry, move: Move) -> Change | None:
    """Return the move's edit of this transcript, if there is one and it is not undone."""
    undone = move_edits(journal).undone_by
    edits = (change for change in reversed(journal.repairs_in_effect(main.key)) if change.moved == (move.old, move.new))
    return next((change for change in edits if change.at >= move.at and change.id not in undone), None)


def splices_to_move_back(catalog: Catalog, journal: Journal, main: Entry, move: Move, current: Source) -> list[Splice]:
    """A record that named the new folder even before the move, as a worktree's session may, is left unchanged."""
    mapped = main.agent.relocation.relocate(current, move.new, move.old)
    if (edit := edit_made_by(journal, main, move)) is None:
        size = next((transfer.size for transfer in move.transfers if transfer.session == main.session_id), 0)
        return [splice for splice in mapped if splice.offset >= size]
    if not starts_with(current, edit.after):
        return mapped
    return _inverse(catalog, journal, edit, current) + [s for s in mapped if s.offset >= edit.after.size]


def _inverse(catalog: Catalog, journal: Journal, repair: Change, current: Source) -> list[Splice]:
    """Return the splices that restore the original bytes, followed by whatever was appended since the repair."""
    if not starts_with(current, repair.after):
        if (
            last := [c for c in journal.repairs_in_effect(repair.key) if not c.moved or c is repair][-1]
        ).id != repair.id:
            raise CannotUndoError(f"a later repair changed the same transcript; undo {last.id} first")
        raise CannotUndoError(
            "the transcript has been rewritten since, so an undo could lose what was written; "
            f"`riffd export --version {repair.version}` gives the original"
        )
    with replay(catalog, repair) as repaired:
        if not starts_with(repaired.base, repair.before):
            raise CannotUndoError("the archived original is damaged; `riffd verify` checks the whole archive")
        splices, shift = [], 0
        for offset, size, data in repaired.splices:
            splices.append(Splice(offset + shift, len(data), repaired.base.read(offset, size)))
            shift += len(data) - size
        if not starts_with(Patched(current, splices), repair.before):
            raise CannotUndoError("its undo data does not give back the original; `riffd verify` says more")
        if current.size > repair.after.size:
            is_unterminated = repair.before.size and repaired.base.read(repair.before.size - 1, 1) != b"\n"
            if is_unterminated and current.read(repaired.size, 1) != b"\n":
                splices.append(Splice(repaired.size, 0, b"\n"))
            splices += agent_of(repair.path).writer.keep_later_turns(repaired, current)
    return splices
