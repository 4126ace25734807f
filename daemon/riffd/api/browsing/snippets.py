"""The stretch of a text around what was searched for."""

from riffd.api.search_results import Snippet
from riffd.api.views import time_view
from riffd.search.query import Query
from riffd.search.tables import Passage
from riffd.search.texts import is_plain
from riffd.search.words import without_colours
from riffd.sessions.entry import Entry

_BEFORE_CHARACTERS = 50
_CHARACTERS = 180


def where_in(session: Entry, file: Entry, version: int) -> str | None:
    is_old = file.current is not None and version != file.current.number
    places = [file.name] * (file is not session) + [f"version {version}"] * is_old
    return ", ".join(places) or None


def snippet(query: Query, passage: Passage, session: Entry, file: Entry) -> Snippet:
    text, line = passage.part.text, passage.line
    first, last = query.first(text) or (0, 0)
    start = max(0, first - _BEFORE_CHARACTERS)
    if start and (space := text.find(" ", start, first)) >= 0:
        start = space + 1
    end = start + _CHARACTERS
    shown = "…" * bool(start) + _on_one_line(text[start:end]) + "…" * (end < len(text))
    if last > end:  # The match is cut short, and would not be recognised.
        matches = [(len(shown) - 1 - len(_on_one_line(text[first:end])), len(shown) - 1)]
    else:
        matches = query.spans(shown)
    if is_plain(file):
        line, first = line + text.count("\n", 0, first), first - text.rfind("\n", 0, first) - 1
    return {
        "key": file.key,
        "version": passage.version,
        "line": line,
        "start": passage.part.start + first,
        "where": where_in(session, file, passage.version),
        "source": passage.part.role.name.lower(),
        "at": time_view(passage.at),
        "text": shown,
        "matches": matches,
    }


def _on_one_line(text: str) -> str:
    return " ".join(without_colours(text).split())
