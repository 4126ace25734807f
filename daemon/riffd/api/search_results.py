"""What `search` and `read_lines` return. These fields are public: add to them, and never change one."""

from typing import TypedDict

from riffd.api.results import SessionView


class Hit(TypedDict):
    key: str
    """Of the file that it is in, which may be a side file."""
    version: int
    line: int
    where: str | None
    """In words, unless it is the transcript as it is now."""


class Snippet(Hit):
    start: int
    """How many characters of the line's text come before the first match."""
    source: str
    at: str
    text: str
    matches: list[tuple[int, int]]
    """Offsets into `text`, so that showing them needs no markup in it."""


class Quoted(TypedDict):
    hits: int
    snippets: list[Snippet]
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
