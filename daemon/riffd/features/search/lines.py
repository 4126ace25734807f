"""Reads lines of any archived version or side file, for programs and for the page that opens at a search hit."""

from itertools import takewhile

from anyio import to_thread

from riffd.api.results import Page
from riffd.api.session_filter import project_filter
from riffd.base.errors import RiffdError
from riffd.base.source import Source
from riffd.base.text import TextMask
from riffd.features.search.excerpts import TextPosition, parts_from, read_from
from riffd.features.search.extraction import is_binary
from riffd.features.search.finding import Searcher
from riffd.features.search.query import Query
from riffd.features.search.requests import Lines, LinesPageRequest, ReadLinesRequest
from riffd.features.search.snippets import where_in
from riffd.features.search.tables import TextPart, TextRole
from riffd.storage.entry import Entry

_PARTS_AROUND = 8
_LINES_BACK, _LINES_AHEAD = 60, 400
"""These limits are generous because most lines may hold only notes, which are not shown."""
_CHARACTERS_AROUND = 10_000
"""This many characters are shown on each side of the requested position."""
_NEIGHBOUR_CHARACTERS = 1500
_PageParts = tuple[list[Page], int | None, int | None]
"""The parts on a page, and the lines at which the previous and the next page open."""


async def read_lines(request: ReadLinesRequest, searcher: Searcher) -> Lines:
    session = searcher.session_of(file := searcher.entry_named(request.key))
    if not project_filter(request.project)(session):
        raise RiffdError(f"{request.key} is not in the project {request.project}")
    with searcher.directory.catalog.open(file, chosen := file.chosen_version(request.version or None)) as stored:
        if is_binary(file, stored):
            raise RiffdError(f"{file.path} is not text")
        mask = await searcher.secrets.mask()
        pieces, following = await to_thread.run_sync(
            lambda: read_from(
                file,
                stored,
                TextPosition(request.line, request.start),
                request.characters,
                mask,
                with_notes=request.with_notes,
            )
        )
    return {
        "session": searcher.directory.card(session),
        "key": file.key,
        "path": file.path,
        "version": chosen.number,
        "parts": [
            {
                "line": piece.position.line,
                "start": piece.position.start,
                "source": piece.part.role.name.lower(),
                "at": piece.at,
                "text": piece.text,
                "length": len(piece.part.text),
            }
            for piece in pieces
        ],
        "next": following and {"line": following.line, "start": following.start},
    }


async def lines_page(request: LinesPageRequest, searcher: Searcher) -> Page | None:
    """Shows the requested part, highlighted, between its neighbours. Returns None if the version is not archived."""
    catalog, place = searcher.directory.catalog, TextPosition(max(request.line, 1), request.start)
    if len(found := searcher.directory.files_named(request.key)) != 1:
        return searcher.directory.choices(found)
    [file] = found
    if (chosen := file.version(request.version) if request.version else file.best_version) is None:
        return None
    session, query = searcher.session_of(file), Query(request.query) if request.query.strip() else None
    with catalog.open(file, chosen) as stored:
        mask = await searcher.secrets.mask()
        parts, earlier, later = await to_thread.run_sync(_around, file, stored, place, query, mask)
    return {
        "session": searcher.directory.card(session),
        "place": {"key": request.key, "version": chosen.number, "line": place.line, "q": request.query},
        "where": where_in(session, file, chosen.number),
        "is_in_conversation": file is session and file.is_session and chosen is file.best_version,
        "has_conversation": session.is_session,
        "shown": parts,
        "earlier": earlier,
        "later": later,
    }


def _around(file: Entry, source: Source, place: TextPosition, query: Query | None, mask: TextMask) -> _PageParts:
    if file.is_plain_text:
        return _in_plain_text(file, source, place, query, mask)
    if query is not None and not place.start:
        place = _first_match(file, source, place.line, query)
    first, before, views = max(1, place.line - _LINES_BACK), list[Page](), list[Page]()
    later = None
    for line, at, part in parts_from(file, source, first):
        if line > place.line and (len(views) > _PARTS_AROUND or line > place.line + _LINES_AHEAD):
            later = line
            break
        if line == place.line and part.start <= place.start < part.start + len(part.text):
            views.append(_focused_view(line, at, part, place.start - part.start, query, mask))
        elif part.role is not TextRole.NOTE or line == place.line:
            (before if line < place.line else views).append(_view(line, at, part, 0, _NEIGHBOUR_CHARACTERS, mask))
    earlier = before[-_PARTS_AROUND - 1]["line"] if len(before) > _PARTS_AROUND else first - 1
    return [*before[-_PARTS_AROUND:], *views], earlier or None, later


def _first_match(file: Entry, source: Source, line: int, query: Query) -> TextPosition:
    """Returns the position of the longest contiguous match on the line."""
    parts = (part for _, _, part in takewhile(lambda each: each[0] == line, parts_from(file, source, line)))
    found = [(span[0] - span[1], part.start + span[0]) for part in parts if (span := query.first(part.text))]
    return TextPosition(line, min(found)[1] if found else 0)


def _in_plain_text(file: Entry, source: Source, place: TextPosition, query: Query | None, mask: TextMask) -> _PageParts:
    first = max(1, place.line - _LINES_BACK)
    for line, at, part in takewhile(lambda each: each[0] <= place.line, parts_from(file, source, first)):
        if len(pieces := part.text.split("\n", place.line - line)) > place.line - line and (rest := pieces[-1]):
            before = len(part.text) - len(rest)
            view = _focused_view(place.line, at, part._replace(start=-before), before + place.start, query, mask)
            passed = rest.count("\n", 0, place.start + _CHARACTERS_AROUND)
            return [view], first - 1 or None, place.line + passed if passed and view["after"] else None
    return [], first - 1 or None, None


def _focused_view(line: int, at: str | None, part: TextPart, offset: int, query: Query | None, mask: TextMask) -> Page:
    begin = max(0, offset - _CHARACTERS_AROUND)
    view = _view(line, at, part, begin, offset + _CHARACTERS_AROUND, mask)
    matches = query.spans(part.text[begin : offset + _CHARACTERS_AROUND]) if query else []
    focus = next((number for number, (_, end) in enumerate(matches) if end > offset - begin), len(matches) - 1)
    return {**view, "is_opened": True, "matches": matches, "focus": focus}


def _view(line: int, at: str | None, part: TextPart, begin: int, end: int, mask: TextMask) -> Page:
    return {
        "line": line,
        "at": at,
        "source": part.role.name.lower(),
        "start": part.start + begin,
        "text": mask.excerpt(part.text, begin, end),
        "before": begin,
        "after": max(0, len(part.text) - end),
        "is_opened": False,
        "matches": [],
    }
