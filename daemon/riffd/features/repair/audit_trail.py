"""Prepares the audit trail for the dashboard, and decides whether an undo can be offered."""

from riffd.agents import agent_of, matches_agent_filter
from riffd.api.results import Page
from riffd.api.sessions import SessionDirectory, change_view, linked
from riffd.base.errors import RiffdError, describe
from riffd.editing.move_edits import is_undo, is_undone
from riffd.editing.undo import check_undoable, propose_undo
from riffd.storage.entry import Entry
from riffd.storage.journal import Change, Move


def audit_trail(directory: SessionDirectory, agent: str | None) -> list[Change | Move]:
    """Returns the agent's repairs and moves, newest first."""
    return [
        change for change in directory.trail() if any(matches_agent_filter(agent, path) for path in _files_of(change))
    ]


def _files_of(change: Change | Move) -> list[str]:
    return [each.files[0][1] for each in change.transfers] if isinstance(change, Move) else [change.path]


def trail_card(directory: SessionDirectory, change: Change | Move) -> Page:
    view = change_view(change, directory.journal)
    card = {
        **view,
        "label": _label(change, view["kind"]),
        "agents": sorted({agent_of(p).name for p in _files_of(change)}),
    }
    if isinstance(change, Move):
        sessions = sum(each.session is not None for each in change.transfers)
        return {**card, "move": {"old": change.old, "new": change.new, "sessions": sessions}, "session": None}
    entry = directory.catalog.entries.get(change.key)
    return {**card, "move": None, "session": entry and _session_link(directory, entry)}


def _session_link(directory: SessionDirectory, entry: Entry) -> Page:
    return linked({"project": entry.summary.project, "argument": directory.argument(entry)}, entry)


def _label(change: Change | Move, kind: str) -> str:
    if isinstance(change, Move) or kind == "undo" or change.is_cure:
        return kind.capitalize()
    return "Synced change" if change.actor == "sync" else "Adjustment"


def undo_offer(directory: SessionDirectory, change: Change | Move) -> Page:
    """Returns the undo command, or else the obstacle and any command that removes it. This may read the archive."""
    nothing: Page = {"undo": None, "obstacle": None, "first": None}
    if is_undo(directory.journal, change) or is_undone(directory.journal, change):
        return nothing
    if isinstance(change, Change):
        if (entry := directory.catalog.entries.get(change.key)) is None:
            return {**nothing, "obstacle": "its session was forgotten, and the original with it"}
        copies = (entry, *directory.catalog.copies_of(entry))
        if (copy := next((each for each in copies if not directory.catalog.is_archive_only(each)), None)) is None:
            fate = "emptied" if directory.catalog.is_on_disk(entry) else "deleted"
            obstacle = f"its transcript was {fate}; restore the session first"
            return {**nothing, "obstacle": obstacle, "first": directory.card(entry)["command"]}
        try:
            _try_undo(directory, change, copy)
        except RiffdError as refusal:
            return {**nothing, "obstacle": describe(refusal)}
    return {**nothing, "undo": f"riffd undo {change.id}"}


def _try_undo(directory: SessionDirectory, repair: Change, copy: Entry) -> None:
    check_undoable(directory.journal, repair)
    has_only_grown = copy.key == repair.key and copy.last_number <= repair.version + (not repair.only_appends)
    if not has_only_grown and copy.current is not None:
        with directory.catalog.open(copy, copy.current) as current:
            propose_undo(directory.catalog, directory.journal, repair, current, copy.key)
