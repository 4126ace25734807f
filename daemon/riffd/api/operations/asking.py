"""What an agent may ask. Each operation only reads, and sees one `project`, or all if that is empty."""

import os
from typing import Annotated

from anyio import to_thread
from msgspec import Meta

from riffd.agents import RuleBook
from riffd.api.browsing.finding import Search, Searcher
from riffd.api.operations.explain import FullExplanation, explanation_of
from riffd.api.operations.lines import read_lines
from riffd.api.results import Page
from riffd.api.scan import pasts_in
from riffd.api.search_results import Lines, Searched
from riffd.api.sight import Sight
from riffd.errors import RiffdError
from riffd.search.filters import Filters
from riffd.service.data_folder import DataFolder
from riffd.service.upkeep import Upkeep
from riffd.sessions.entry import Entry
from riffd.sessions.liveness import Clients

_Count = Annotated[int, Meta(ge=0)]


async def search_project(
    searcher: Searcher,
    *,
    project: str,
    query: str,
    offset: _Count,
    limit: _Count,
    session: str = "",
    agent: str = "",
    role: str = "",
    since: str = "",
    until: str = "",
) -> Searched:
    """With `session`, that one transcript's hits in full."""
    sight, filters = Sight(searcher, project), Filters(agent=agent, role=role, since=since, until=until)
    only = searcher.known.catalog.copies_of(searcher.session_of(sight.named(session))) if session else None

    def admits(entry: Entry) -> bool:
        return (only is None or any(entry is each for each in only)) and filters.admit(entry) and sight(entry)

    search = Search(searcher, query, filters.among, everything=False)
    matches = await search.find(admits)
    cards = await search.cards(matches[offset:][:limit], in_full=bool(session))
    return {"sessions": cards, "total": len(matches), "searched": search.searched, "notes": search.notes}


async def list_project(
    searcher: Searcher,
    *,
    project: str,
    offset: _Count,
    limit: _Count,
    agent: str = "",
    since: str = "",
    until: str = "",
) -> Page:
    sight, filters, known = Sight(searcher, project), Filters(agent=agent, since=since, until=until), searcher.known
    chosen = [e for e in known.listed() if e.is_main and filters.admit(e) and filters.admit_time(e.modified_at)]
    entries = sorted(filter(sight, chosen), key=lambda entry: (-entry.modified_at, entry.key))
    cards = list(map(known.card, entries[offset:][:limit]))
    return {"sessions": cards, "total": len(entries), "notes": await searcher.backlog.notes()}


async def read_in_project(
    searcher: Searcher, *, project: str, session: str, version: _Count, line: int, start: _Count, characters: int
) -> Lines:
    key = Sight(searcher, project).named(session).key
    return await read_lines(searcher, key=key, version=version, line=line, start=start, characters=characters)


async def explain_in_project(
    searcher: Searcher,
    data: DataFolder,
    upkeep: Upkeep,
    rules: RuleBook,
    clients: Clients,
    *,
    project: str,
    session: str,
) -> FullExplanation:
    known, entry = searcher.known, searcher.session_of(Sight(searcher, project).named(session))
    if not entry.is_session:
        raise RiffdError(f"{entry.key} is a file of no session")
    if data.is_read_only:
        sizes = {entry.path: os.path.getsize(entry.path)} if os.path.exists(entry.path) else {}
        past = dict(pasts_in(known.catalog, lambda: known.journal, sizes)).get(entry.path, entry.past)
    else:
        past = await upkeep.known_past(entry.path)
    return await to_thread.run_sync(explanation_of, known, rules, clients, entry.path, past)
