"""Finds past sessions: by their words for `riffd search`, and by their state too for the dashboard."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Annotated

from msgspec import Meta

from riffd.api.browsing.finding import Search, Searcher
from riffd.api.browsing.paging import page_of
from riffd.api.results import Page
from riffd.api.search_results import Searched
from riffd.api.views import Known
from riffd.errors import RiffdError
from riffd.search.filters import Filters
from riffd.sessions.entry import Entry

_SESSIONS_PER_PAGE = 50

_STATES: dict[str, Callable[[Known, Entry], object]] = {
    "all": lambda known, entry: True,
    "issues": lambda known, entry: entry.issues,
    "repaired": lambda known, entry: known.journal.standing(entry.key),
    "archived": lambda known, entry: known.catalog.is_archive_only(entry),
}
_Count = Annotated[int, Meta(ge=0)]


async def search(
    searcher: Searcher,
    *,
    query: str,
    everything: bool = False,
    limit: _Count = 0,
    offset: _Count = 0,
    agent: str = "",
    project: str = "",
    role: str = "",
    since: str = "",
    until: str = "",
    session: str = "",
) -> Searched:
    """A limit of zero is none. `everything` waits for the whole index, and looks inside words too."""
    filters = Filters(agent=agent, project=project, role=role, since=since, until=until)
    is_wanted = _within(searcher, session)
    search = Search(searcher, query, filters.among, everything=everything)
    matches = await search.find(lambda entry: filters.admit(entry) and is_wanted(entry))
    return {
        "sessions": await search.cards(matches[offset:][: limit or None], in_full=bool(session)),
        "total": len(matches),
        "searched": search.searched,
        "notes": search.notes,
    }


async def sessions_page(
    searcher: Searcher,
    *,
    query: str = "",
    everything: bool = False,
    state: str = "all",
    page: int = 1,
    agent: str = "",
    project: str = "",
    role: str = "",
    since: str = "",
    until: str = "",
    session: str = "",
) -> Page:
    """`project` is one folder alone, as in the list of them."""
    if state not in _STATES:
        raise RiffdError(f"there is no state {state!r}; the states are {', '.join(_STATES)}")
    known, filters = searcher.known, Filters(agent=agent, role=role, since=since, until=until)
    listed, is_wanted = known.listed(), _within(searcher, session)

    def admits(entry: Entry) -> bool:
        return project in ("", entry.summary.project) and filters.admit(entry) and is_wanted(entry)

    cards: Sequence[object]
    if query.strip():
        search = Search(searcher, query, filters.among, everything=everything)
        matches = await search.find(admits)
        found = {name: [m for m in matches if holds(known, m.entry)] for name, holds in _STATES.items()}
        shown, paging = page_of(found[state], page, _SESSIONS_PER_PAGE)
        cards, notes = await search.cards(shown, in_full=bool(session)), search.notes
        counts = {name: len(each) for name, each in found.items()}
    else:
        by_state = _by_state(known, listed, lambda entry: admits(entry) and filters.admit_time(entry.modified_at))
        entries, paging = page_of(sorted(by_state[state], key=lambda e: -e.modified_at), page, _SESSIONS_PER_PAGE)
        cards, notes = list(map(known.card, entries)), []
        counts = {name: len(each) for name, each in by_state.items()}
    projects = Counter(e.summary.project for e in listed if e.summary.project and e.is_main and filters.admit(e))
    return {
        "sessions": cards,
        "paging": paging,
        "known": len(listed),
        "states": counts,
        "projects": sorted(projects.items()),
        "notes": notes,
    }


def _by_state(known: Known, listed: list[Entry], admits: Callable[[Entry], bool]) -> dict[str, list[Entry]]:
    """A subagent's transcript is no session, and is listed only for an issue or a repair."""
    main = [entry for entry in listed if entry.is_main]
    among = {"all": main, "issues": known.damaged(), "repaired": listed, "archived": main}
    return {name: [e for e in among[name] if holds(known, e) and admits(e)] for name, holds in _STATES.items()}


def _within(searcher: Searcher, session: str) -> Callable[[Entry], bool]:
    """A session is searched with its subagents."""
    if not session:
        return lambda entry: True
    entry, catalog = searcher.entry_named(session), searcher.known.catalog
    own = catalog.copies_of(entry) if entry.is_subagent else catalog.in_conversation(entry.conversation)
    keys = {each.key for each in own}
    return lambda entry: entry.key in keys
