"""The read-only operations behind `riffd mcp`. Each sees one `project`, or all projects if that is empty."""

from riffd.api.results import Page
from riffd.base.app import App
from riffd.features.search.access import AccessFilter, searcher_for
from riffd.features.search.finding import Search
from riffd.features.search.lines import read_lines
from riffd.features.search.query import Filters
from riffd.features.search.requests import (
    Lines,
    ListProjectRequest,
    ReadInProjectRequest,
    ReadLinesRequest,
    SearchProjectRequest,
    SearchResult,
)
from riffd.storage.entry import Entry


async def search_project(request: SearchProjectRequest, app: App) -> SearchResult:
    searcher = searcher_for(app, request.project)
    access, filters = (
        AccessFilter(searcher, request.project),
        Filters(agent=request.agent, role=request.role, since=request.since, until=request.until),
    )
    only = (
        searcher.directory.catalog.copies_of(searcher.session_of(access.named(request.session)))
        if request.session
        else None
    )

    def is_included(entry: Entry) -> bool:
        return (only is None or any(entry is each for each in only)) and filters.accepts(entry) and access(entry)

    search = Search(searcher, request.query, filters.passage_filter, everything=False)
    matches = await search.find(is_included, access.has_no_other_user)
    cards = await search.cards(matches[request.offset :][: request.limit], in_full=bool(request.session))
    closest = await search.closest_cards()
    return {
        "sessions": cards,
        "closest": closest,
        "total": len(matches),
        "searched": search.searched,
        "notes": search.notes,
    }


async def list_project(request: ListProjectRequest, app: App) -> Page:
    searcher = searcher_for(app, request.project)
    access, filters, directory = (
        AccessFilter(searcher, request.project),
        Filters(agent=request.agent, since=request.since, until=request.until),
        searcher.directory,
    )
    chosen = [e for e in directory.listed() if e.is_main and filters.accepts(e)]
    entries = sorted(filter(access, chosen), key=lambda entry: (entry.recency, entry.key), reverse=True)
    cards = list(map(directory.card, entries[request.offset :][: request.limit]))
    return {"sessions": cards, "total": len(entries), "notes": await searcher.backlog.notes()}


async def read_in_project(request: ReadInProjectRequest, app: App) -> Lines:
    searcher = searcher_for(app, request.project)
    key = AccessFilter(searcher, request.project).named(request.session).key
    return await read_lines(
        ReadLinesRequest(
            key=key,
            version=request.version,
            line=request.line,
            start=request.start,
            characters=request.characters,
        ),
        searcher,
    )
