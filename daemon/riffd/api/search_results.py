"""What `search` and `read_lines` return. These fields are public: add to them, and never change one."""

from typing import TypedDict

from riffd.api.results import SessionView


class Snippet(TypedDict):
    key: str
    """Of the file that it is in, which may be a side file."""
    version: int
    line: int
    start: int
    """How many characters of the line's text come before the first match."""
    where: str | None
    """In words, unless it is the transcript as it is now."""
    source: str
    at: str
    text: str
    matches: list[tuple[int, int]]
    """Offsets into `text`, so that showing them needs no markup in it."""


class FoundSession(SessionView):
    key: str
    issues_open: int
    repairs: int
    command: str
    hits: int
    snippets: list[Snippet]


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


class Place(TypedDict):
    line: int
    start: int


class Lines(TypedDict):
    session: SessionView
    key: str
    path: str
    version: int
    parts: list[PartView]
    next: Place | None
