"""Finds past sessions by their text, for `riffd search`, and also by their state, for the dashboard."""

from collections import Counter
from collections.abc import Callable, Sequence

from riffd.api.results import Page, page_of
from riffd.api.sessions import SessionDirectory
from riffd.base.errors import RiffdError
from riffd.features.search.filters import Filters
from riffd.features.search.finding import Search, Searcher
from riffd.features.search.requests import SearchRequest, SearchResult, SessionsPageRequest
from riffd.storage.entry import Entry

_SESSIONS_PER_PAGE = 50

_STATES: dict[str, Callable[[SessionDirectory, Entry], object]] = {
    "all": lambda directory, entry: True,
    "issues": lambda directory, entry: entry.issues,
    "repaired": lambda directory, entry: directory.journal.repairs_in_effect(entry.key),
    "archived": lambda directory, entry: directory.catalog.is_archive_only(entry),
}


async def search(request: SearchRequest, searcher: Searcher) -> SearchResult:
    filters = Filters(
        agent=request.agent, project=request.project, role=request.role, since=request.since, until=request.until
    )
    is_wanted = _within(searcher, request.session)
    search = Search(searcher, request.query, filters.passage_filter, everything=request.everything)
    matches = await search.find(lambda entry: filters.accepts(entry) and is_wanted(entry))
    return {
        "sessions": await search.cards(
            matches[request.offset :][: request.limit or None], in_full=bool(request.session)
        ),
        "total": len(matches),
        "searched": search.searched,
        "notes": search.notes,
    }


async def sessions_page(request: SessionsPageRequest, searcher: Searcher) -> Page:
    if request.state not in _STATES:
        raise RiffdError(f"there is no state {request.state!r}; the states are {', '.join(_STATES)}")
    directory, filters = (
        searcher.directory,
        Filters(agent=request.agent, role=request.role, since=request.since, until=request.until),
    )
    listed, is_wanted = directory.listed(), _within(searcher, request.session)

    def is_included(entry: Entry) -> bool:
        return request.project in ("", entry.summary.project) and filters.accepts(entry) and is_wanted(entry)

    cards: Sequence[object]
    if request.query.strip():
        search = Search(searcher, request.query, filters.passage_filter, everything=request.everything)
        matches = await search.find(is_included)
        found = {name: [m for m in matches if holds(directory, m.entry)] for name, holds in _STATES.items()}
        shown, paging = page_of(found[request.state], request.page, _SESSIONS_PER_PAGE)
        cards, notes = await search.cards(shown, in_full=bool(request.session)), search.notes
        counts = {name: len(each) for name, each in found.items()}
    else:
        by_state = _by_state(
            directory, listed, lambda entry: is_included(entry) and filters.accepts_time(entry.modified_at)
        )
        entries, paging = page_of(
            sorted(by_state[request.state], key=lambda e: -e.modified_at), request.page, _SESSIONS_PER_PAGE
        )
        cards, notes = list(map(directory.card, entries)), []
        counts = {name: len(each) for name, each in by_state.items()}
    projects = Counter(e.summary.project for e in listed if e.summary.project and e.is_main and filters.accepts(e))
    return {
        "sessions": cards,
        "paging": paging,
        "known": len(listed),
        "states": counts,
        "projects": sorted(projects.items()),
        "notes": notes,
    }


def _by_state(
    directory: SessionDirectory, listed: list[Entry], is_included: Callable[[Entry], bool]
) -> dict[str, list[Entry]]:
    """Groups the entries by state. A subagent's transcript is listed only if it has an issue or a repair."""
    main = [entry for entry in listed if entry.is_main]
    candidates = {"all": main, "issues": directory.damaged(), "repaired": listed, "archived": main}
    return {
        name: [e for e in candidates[name] if holds(directory, e) and is_included(e)] for name, holds in _STATES.items()
    }


def _within(searcher: Searcher, session: str) -> Callable[[Entry], bool]:
    """Returns a predicate for the entries of one session, including its subagents."""
    if not session:
        return lambda entry: True
    entry, catalog = searcher.entry_named(session), searcher.directory.catalog
    own = catalog.copies_of(entry) if entry.is_subagent else catalog.in_conversation(entry.conversation)
    keys = {each.key for each in own}
    return lambda entry: entry.key in keys
