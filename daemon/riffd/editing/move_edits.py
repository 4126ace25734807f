"""Relates each move to the edits that it made in single transcripts.

The journal records such an edit as a change of its own, without the id of its move. Journals of released versions also
record the edits of a move's undo as repairs. Both links are therefore derived from the order of the entries.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache

from msgspec.structs import replace

from riffd.storage.journal import Change, Journal, Move


@dataclass(frozen=True, slots=True)
class MoveEdits:
    """Each of these maps the id of an edit to another id."""

    move: dict[str, str] = field(default_factory=dict)
    """The move, or the undo of a move, that made the edit."""
    undoes: dict[str, str] = field(default_factory=dict)
    """For an edit of a move's undo, the edit that it reverted, or the move if that made none in the transcript."""
    undone_by: dict[str, str] = field(default_factory=dict)


def move_edits(journal: Journal) -> MoveEdits:
    return _derive(journal, len(journal.trail))


def is_undo(journal: Journal, change: Change | Move) -> bool:
    return change.undoes is not None or change.id in move_edits(journal).undoes


def is_undone(journal: Journal, change: Change | Move) -> bool:
    return change.id in journal.undone or change.id in move_edits(journal).undone_by


@lru_cache(1)
def _derive(journal: Journal, _trail_length: int) -> MoveEdits:
    """The trail only grows, so its length tells whether the cached result is current."""
    result, changes = MoveEdits(), list[Change]()
    in_effect: dict[tuple[str, str, bool], list[str]] = {}
    for item in journal.trail.values():
        if isinstance(item, Change):
            changes.append(item)
            continue
        for edit in _made_by(item, changes):
            result.move[edit.id] = item.id
            originals = in_effect.setdefault((item.undoes or item.id, edit.key, edit.moved is None), [])
            if item.undoes is None:
                originals.append(edit.id)
            elif originals:
                result.undoes[edit.id] = original = originals.pop()
                result.undone_by[original] = edit.id
            else:
                result.undoes[edit.id] = item.undoes
        changes = []
    return result


def _made_by(move: Move, changes: list[Change]) -> Iterator[Change]:
    """Select the move's edits among the changes that were finished since the previous move.

    The corrections of a Codex rollout's forks, which have the rule `base`, directly follow the edit that needed them.
    """
    is_own = False
    for change in changes:
        if not (is_own and change.rules == ["base"]):
            is_own = change.moved == (move.old, move.new) and change.at >= move.at
        if is_own:
            yield change


def still_in_effect(journal: Journal, move: Move) -> Move:
    """Return the move without the sessions that an undo has moved back and another move has moved since."""
    origins = {(transfer.session, transfer.project) for transfer in move.transfers}
    taken_back, moved_again = set[tuple[str | None, str]](), set[tuple[str | None, str]]()
    for other in journal.moves.values():
        if other.undoes == move.id:
            taken_back |= origins & {(transfer.session, transfer.new_project) for transfer in other.transfers}
        elif other.undoes is None:
            moved_again |= taken_back & {(transfer.session, transfer.project) for transfer in other.transfers}
    return replace(move, transfers=tuple(t for t in move.transfers if (t.session, t.project) not in moved_again))


def moves_since(journal: Journal, session: str, project: str | None, moment: float) -> list[Move]:
    """Return the moves after `moment` that brought the session to this project, oldest first."""
    moves = []
    for move in reversed(journal.moves.values()):
        transfer = next((t for t in move.transfers if (t.session, t.new_project) == (session, project)), None)
        if transfer is not None and move.at.timestamp() > moment:
            moves.append(move)
            project = transfer.project
    return moves[::-1]
