"""The requests that the search feature answers, and their results, whose fields are public."""

from typing import Annotated, TypedDict

from msgspec import Meta

from riffd.api.request import Count, Request
from riffd.api.results import Page, SessionView


class Hit(TypedDict):
    key: str
    """Of the file that it is in, which may be a side file."""
    version: int
    line: int
    where: str | None
    """In words, unless it is the transcript as it is now."""


class HitSnippet(Hit):
    start: int
    """How many characters of the line's text come before the first match."""
    source: str
    at: str
    text: str
    matches: list[tuple[int, int]]
    """Offsets into `text`, so that showing them needs no markup in it."""


class Quoted(TypedDict):
    hits: int
    snippets: list[HitSnippet]
    also: list[Hit]
    """Further hits, without their text."""


class FoundSession(SessionView, Quoted):
    key: str
    issues_open: int
    repairs: int
    command: str


class Searched(TypedDict):
    sessions: list[FoundSession]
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
    """Of the whole part."""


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


class SearchRequest(Request[Searched], kw_only=True):
    """A limit of zero is none. `everything` waits for the whole index, and looks inside words too."""

    handler = "riffd.features.search.operations:search"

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
    """`project` is one folder alone, as in the list of them."""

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
    """`key` may be a session's id too. With `project`, a session of any other is refused."""

    handler = "riffd.features.search.lines:read_lines"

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


class SearchProjectRequest(Request[Searched], kw_only=True):
    """With `session`, that one transcript's hits in full."""

    handler = "riffd.features.search.agent_queries:search_project"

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

    project: str
    offset: Count
    limit: Count
    agent: str = ""
    since: str = ""
    until: str = ""


class ReadInProjectRequest(Request[Lines], kw_only=True):
    handler = "riffd.features.search.agent_queries:read_in_project"

    project: str
    session: str
    version: Count
    line: int
    start: Count
    characters: int
