"""Lists a session's hits, and gives the best ones a snippet of the text around the match."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from operator import itemgetter

from riffd.api.sessions import time_view
from riffd.base.text import TextMask
from riffd.features.search.query import Query
from riffd.features.search.requests import Hit, HitSnippet, SessionHits
from riffd.features.search.tables import FILE_SHIFT, ROLE_MASK, IndexTables, Passage, TextRole
from riffd.features.search.tokenizer import without_colours
from riffd.storage.entry import Entry

_BEFORE_CHARACTERS = 50
_CHARACTERS = 180
_FURTHER_HITS = 50
_LINE = itemgetter("key", "version", "line")


@dataclass
class SnippetBuilder:
    _tables: IndexTables
    _query: Query
    _mask: TextMask
    _file_numbered: Callable[[int], Entry | None]

    def quote(self, session: Entry, ranked: Iterable[int], count: int) -> SessionHits:
        """Returns up to `count` snippets, and the locations of further hits unless `count` is one."""
        ids = [each for each in dict.fromkeys(ranked) if each & ROLE_MASK != TextRole.TITLE]
        snippets, taken = list[HitSnippet](), 0
        for each in ids[: count + _FURTHER_HITS]:
            if len(snippets) == count:
                break
            taken += 1
            file, passage = self._file_numbered(each >> FILE_SHIFT), self._tables.passage(each)
            if file is not None and passage is not None:  # Otherwise it was deleted during this search.
                found = _snippet(self._query, self._mask, passage, session, file)
                if not _is_redundant(found, snippets, session.summary.title):
                    snippets.append(found)
        further = self._locations(session, ids[taken : taken + _FURTHER_HITS]) if len(ids) > taken and count > 1 else ()
        return {"hits": len(snippets) + len(ids) - taken, "snippets": snippets, "also": list(further)}

    def _locations(self, session: Entry, ids: list[int]) -> Iterator[Hit]:
        """Yields the hits' locations. Plain-text files are skipped, because finding the line there needs the text."""
        lines = {(each >> FILE_SHIFT, version, line) for each, version, line in self._tables.places(ids)}
        for number, version, line in sorted(lines):
            if (file := self._file_numbered(number)) is not None and not file.is_plain_text:
                yield {"key": file.key, "version": version, "line": line, "where": where_in(session, file, version)}


def _is_redundant(found: HitSnippet, shown: list[HitSnippet], title: str | None) -> bool:
    """Whether a hit repeats a better one: in a record's notes, in the rest of a torn line, or in another copy."""
    is_minor = found["source"] in ("note", "torn")
    if is_minor and any(_LINE(each) == _LINE(found) for each in shown):
        return True
    is_a_copy = found["source"] != "file" and found["where"] is not None
    return (is_minor or is_a_copy) and found["text"] in (title, *(each["text"] for each in shown))


def where_in(session: Entry, file: Entry, version: int) -> str | None:
    is_old = file.current is not None and version != file.current.number
    places = [file.name] * (file is not session) + [f"version {version}"] * is_old
    return ", ".join(places) or None


def _snippet(query: Query, mask: TextMask, passage: Passage, session: Entry, file: Entry) -> HitSnippet:
    text, line = passage.part.text, passage.line
    first, last = query.first(text) or (0, 0)
    start = max(0, first - _BEFORE_CHARACTERS)
    if start and (space := text.find(" ", start, first)) >= 0:
        start = space + 1
    end = start + _CHARACTERS
    shown = "…" * bool(start) + _on_one_line(mask.excerpt(text, start, end)) + "…" * (end < len(text))
    if last > end:  # The match is truncated, so `spans` would not find it.
        matches = [(len(shown) - 1 - len(_on_one_line(text[first:end])), len(shown) - 1)]
    else:
        matches = query.spans(shown)
    if file.is_plain_text:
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
