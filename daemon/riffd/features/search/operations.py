"""Finds past sessions by their text, for `riffd search`, and also by their state, for the dashboard."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import PurePosixPath

from riffd.api.results import Page, page_of
from riffd.api.sessions import SessionDirectory
from riffd.base.errors import RiffdError
from riffd.features.search.finding import Search, Searcher
from riffd.features.search.query import Filters
from riffd.features.search.requests import ClosestSession, SearchRequest, SearchResult, SessionsPageRequest
from riffd.storage.entry import Entry

_SESSIONS_PER_PAGE = 50

_STATES: dict[str, Callable[[SessionDirectory, Entry], object]] = {
    "all": lambda directory, entry: True,
    "issues": lambda directory, entry: entry.issues,
    "repaired": lambda directory, entry: directory.journal.cures_in_effect(entry.key),
    "archived": lambda directory, entry: directory.catalog.is_archive_only(entry),
}


async def search(request: SearchRequest, searcher: Searcher) -> SearchResult:
    filters = Filters(
        agent=request.agent, project=request.project, role=request.role, since=request.since, until=request.until
    )
    is_wanted = _within(searcher, searcher.entry_named(request.session) if request.session else None)
    search = Search(searcher, request.query, filters.passage_filter, everything=request.everything)
    matches = await search.find(lambda entry: filters.accepts(entry) and is_wanted(entry))
    return {
        "sessions": await search.cards(
            matches[request.offset :][: request.limit or None], in_full=bool(request.session)
        ),
        "closest": (await search.closest_cards())[: request.limit or None],
        "total": len(matches),
        "searched": search.searched,
        "notes": search.notes,
    }


async def sessions_page(request: SessionsPageRequest, searcher: Searcher) -> Page:
    if request.state not in _STATES:
        raise RiffdError(f"there is no state {request.state!r}; the states are {', '.join(_STATES)}")
    directory = searcher.directory
    filters = Filters(
        agent=request.agent, project=request.project, role=request.role, since=request.since, until=request.until
    )
    if request.session and len(named := directory.files_named(request.session)) != 1:
        return directory.choices(named)
    only = named[0] if request.session else None
    listed, is_wanted, closest = directory.listed(), _within(searcher, only), list[ClosestSession]()

    def is_included(entry: Entry) -> bool:
        return filters.accepts(entry) and is_wanted(entry)

    cards: Sequence[object]
    if request.query.strip():
        search = Search(searcher, request.query, filters.passage_filter, everything=request.everything)
        matches = await search.find(is_included)
        found = {name: [m for m in matches if holds(directory, m.entry)] for name, holds in _STATES.items()}
        shown, paging = page_of(found[request.state], request.page, _SESSIONS_PER_PAGE)
        cards, notes = await search.cards(shown, in_full=bool(request.session)), search.notes
        closest = await search.closest_cards()
        counts = {name: len(each) for name, each in found.items()}
    else:
        by_state = _by_state(directory, listed, is_included)
        newest_first = sorted(by_state[request.state], key=lambda entry: entry.recency, reverse=True)
        entries, paging = page_of(newest_first, request.page, _SESSIONS_PER_PAGE)
        cards, notes = list(map(directory.card, entries)), []
        counts = {name: len(each) for name, each in by_state.items()}
    is_of_agent = Filters(agent=request.agent).accepts
    return {
        "sessions": cards,
        "paging": paging,
        "known": len(listed),
        "states": counts,
        "closest": closest,
        "only": only and directory.card(searcher.session_of(only)),
        "projects": _projects([entry for entry in listed if entry.is_main and is_of_agent(entry)]),
        "notes": notes,
    }


def _projects(sessions: list[Entry]) -> list[tuple[str, int]]:
    """Returns each project folder, and how many sessions it has with its subfolders."""
    own = Counter(entry.summary.project for entry in sessions if entry.summary.project)
    totals = own.copy()
    for project, count in own.items():
        totals.update({folder: count for folder in map(str, PurePosixPath(project).parents) if folder in own})
    return sorted(totals.items())


def _by_state(
    directory: SessionDirectory, listed: list[Entry], is_included: Callable[[Entry], bool]
) -> dict[str, list[Entry]]:
    """Groups the entries by state. A subagent's transcript is listed only if it has an issue or a repair."""
    main = [entry for entry in listed if entry.is_main]
    candidates = {"all": main, "issues": directory.damaged(), "repaired": listed, "archived": main}
    return {
        name: [e for e in candidates[name] if holds(directory, e) and is_included(e)] for name, holds in _STATES.items()
    }


def _within(searcher: Searcher, entry: Entry | None) -> Callable[[Entry], bool]:
    """Returns a predicate for the entries of one session, including its subagents."""
    if entry is None:
        return lambda entry: True
    catalog = searcher.directory.catalog
    own = catalog.copies_of(entry) if entry.is_subagent else catalog.in_conversation(entry.conversation)
    keys = {each.key for each in own}
    return lambda entry: entry.key in keys
