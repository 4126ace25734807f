"""Finds past sessions: by their words for `riffd search`, and by their state too for the dashboard."""

from collections import Counter
from collections.abc import Callable, Sequence

from riffd.api.browsing.finding import Finder, Index, Match
from riffd.api.browsing.paging import page_of
from riffd.api.results import Page, Searched, SessionCard
from riffd.api.views import Known
from riffd.errors import RiffdError
from riffd.sessions.entry import Entry

_SESSIONS_PER_PAGE = 50

_STATES: dict[str, Callable[[Known, Entry], object]] = {
    "all": lambda known, entry: True,
    "issues": lambda known, entry: entry.issues,
    "repaired": lambda known, entry: known.journal.standing(entry.key),
    "archived": lambda known, entry: known.catalog.is_archive_only(entry),
}


async def search(known: Known, index: Index, *, query: str, everything: bool = False, limit: int = 0) -> Searched:
    """A limit of zero is none."""
    entries = [entry for entry in known.copies.listed() if everything or not entry.is_subagent]
    finder = Finder(index, query, everything=everything)
    matches = await finder.find(entries)
    return {
        "sessions": await _quoted(known, finder, matches[: limit or None]),
        "total": len(matches),
        "searched": len(entries),
        "notes": [*finder.notes, *await index.backlog.notes()],
    }


async def sessions_page(
    known: Known,
    index: Index,
    *,
    query: str = "",
    everything: bool = False,
    state: str = "all",
    project: str = "",
    page: int = 1,
) -> Page:
    """Subagents' transcripts are left out, unless they have an issue or a repair, or everything is searched."""
    if state not in _STATES:
        raise RiffdError(f"there is no state {state!r}; the states are {', '.join(_STATES)}")
    listed = [
        e for e in known.copies.listed() if everything or e.issues or not e.is_subagent or known.journal.of(e.key)
    ]
    entries = [entry for entry in listed if not project or entry.summary.project == project]
    finder = Finder(index, query, everything=everything) if query.strip() else None
    if finder is None:
        matches = [Match(entry, 0) for entry in sorted(entries, key=lambda entry: -entry.modified_at)]
    else:
        matches = await finder.find(entries)
    by_state = {name: [m for m in matches if holds(known, m.entry)] for name, holds in _STATES.items()}
    shown, paging = page_of(by_state[state], page, _SESSIONS_PER_PAGE)
    return {
        "sessions": await _quoted(known, finder, shown),
        "paging": paging,
        "known": len(listed),
        "states": {name: len(found) for name, found in by_state.items()},
        "projects": sorted(Counter(entry.summary.project for entry in listed if entry.summary.project).items()),
        "notes": finder.notes if finder else [],
    }


async def _quoted(known: Known, finder: Finder | None, matches: Sequence[Match]) -> list[SessionCard]:
    if finder is not None:
        await finder.quote(matches)
    return [known.card(match.entry, match.snippets) for match in matches]
