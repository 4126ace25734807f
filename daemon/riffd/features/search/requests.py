"""The requests that the search feature answers, and their results, whose fields are public."""

from typing import Annotated, TypedDict

from msgspec import Meta

from riffd.api.request import Count, Request
from riffd.api.results import Page, SessionView


class Hit(TypedDict):
    key: str
    """The key of the file that contains the hit, which may be a side file."""
    version: int
    line: int
    where: str | None
    """A description of the file and version. It is None for the transcript's current version."""


class HitSnippet(Hit):
    start: int
    """How many characters of the line's text come before the first match."""
    source: str
    at: str
    text: str
    matches: list[tuple[int, int]]
    """The matches as offsets into `text`, so that the text needs no markup."""


class SessionHits(TypedDict):
    hits: int
    snippets: list[HitSnippet]
    also: list[Hit]
    """Further hits, without their text."""


class FoundSession(SessionView, SessionHits):
    key: str
    issues_open: int
    repairs: int
    command: str
    resume: str | None


class ClosestSession(FoundSession):
    missing: list[str]
    """The terms of the query that the session lacks."""


class SearchResult(TypedDict):
    sessions: list[FoundSession]
    closest: list[ClosestSession]
    """If no session has all the terms, those that lack the fewest. They do not count towards `total`."""
    total: int
    searched: int
    notes: list[str]


class PartView(TypedDict):
    line: int
    start: int
    source: str
    at: str | None
    text: str
    length: int
    """The length of the whole part, of which `text` may be a piece."""


class LinePosition(TypedDict):
    line: int
    start: int


class Lines(TypedDict):
    session: SessionView
    key: str
    path: str
    version: int
    parts: list[PartView]
    next: LinePosition | None


class SearchRequest(Request[SearchResult], kw_only=True):
    """A `limit` of zero means no limit. `everything` waits for the whole index, and also matches inside words."""

    handler = "riffd.features.search.operations:search"
    shows_text = True

    query: str
    everything: bool = False
    limit: Count = 0
    offset: Count = 0
    agent: str = ""
    project: str = ""
    role: str = ""
    since: str = ""
    until: str = ""
    session: str = ""


class SessionsPageRequest(Request[Page], kw_only=True):
    handler = "riffd.features.search.operations:sessions_page"

    query: str = ""
    everything: bool = False
    state: str = "all"
    page: int = 1
    agent: str = ""
    project: str = ""
    role: str = ""
    since: str = ""
    until: str = ""
    session: str = ""


class ReadLinesRequest(Request[Lines], kw_only=True):
    """`key` may also be a session id. If `project` is given, a session of any other project is refused."""

    handler = "riffd.features.search.lines:read_lines"
    shows_text = True

    key: str
    version: Count = 0
    line: Annotated[int, Meta(ge=1)] = 1
    start: Count = 0
    characters: Annotated[int, Meta(ge=1)] = 20000
    project: str = ""
    with_notes: bool = False


class LinesPageRequest(Request[Page | None], kw_only=True):
    handler = "riffd.features.search.lines:lines_page"

    key: str
    version: int = 0
    line: int = 0
    start: int = 0
    query: str = ""


class SearchProjectRequest(Request[SearchResult], kw_only=True):
    """If `session` is given, the result has that one transcript's hits in full."""

    handler = "riffd.features.search.agent_queries:search_project"
    shows_text = True

    project: str
    query: str
    offset: Count
    limit: Count
    session: str = ""
    agent: str = ""
    role: str = ""
    since: str = ""
    until: str = ""


class ListProjectRequest(Request[Page], kw_only=True):
    handler = "riffd.features.search.agent_queries:list_project"
    shows_text = True

    project: str
    offset: Count
    limit: Count
    agent: str = ""
    since: str = ""
    until: str = ""


class ReadInProjectRequest(Request[Lines], kw_only=True):
    handler = "riffd.features.search.agent_queries:read_in_project"
    shows_text = True

    project: str
    session: str
    version: Count
    line: int
    start: Count
    characters: int
