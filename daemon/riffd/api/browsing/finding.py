"""Finds sessions by their words: in the full-text index, or by reading the archive."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from anyio import to_thread

from riffd.api.browsing.snippets import literal_pattern, snippet, stem_pattern, stem_start
from riffd.api.results import Snippet
from riffd.errors import RiffdError, describe
from riffd.service.backlog import Backlog
from riffd.sessions.catalog import Catalog
from riffd.sessions.entry import Entry
from riffd.store import search
from riffd.store.database import Database
from riffd.store.rows import Rows
from riffd.store.rpc import DatabaseError
from riffd.store.words import words_of
from riffd.text import encodable
from riffd.transcript.records import Call, Record, Result
from riffd.transcript.source import lines

_MAX_WORDS = 32
_SNIPPETS = 2
_SHORTEST_ID = 6


@dataclass
class Index:
    catalog: Catalog
    database: Database
    rows: Rows
    backlog: Backlog


@dataclass(slots=True)
class Match:
    entry: Entry
    closeness: int
    """The most words that one prompt holds, and one more than all of them if the title does."""
    offsets: Sequence[int] = ()
    """Where the index has each word."""
    snippets: list[Snippet] = field(default_factory=list)


def fault_in(query: str) -> str | None:
    if not query.split():
        return "there is nothing to search for; give a word or two"
    is_long = max(len(query.split()), len(words_of(query))) > _MAX_WORDS
    return f"a search takes at most {_MAX_WORDS} words" if is_long else None


class Finder:
    """One search. `find` ranks every match, and `quote` adds snippets to those that will be shown."""

    def __init__(self, index: Index, query: str, *, everything: bool) -> None:
        if fault := fault_in(query):
            raise RiffdError(fault)
        self.notes: list[str] = []
        """Why the search was slow or may be incomplete."""
        self._index = index
        self._everything = everything
        self._terms = list(dict.fromkeys(encodable(query).lower().split()))
        self._words = words_of(" ".join(self._terms))
        self._pattern = literal_pattern(self._terms)

    async def find(self, entries: Sequence[Entry]) -> list[Match]:
        """The closest first, and of those the newest."""
        indexed = await self._from_index(entries)
        # The index follows the newest version, and an emptied transcript has its messages in an older one.
        emptied = [e for e in entries if len(e.versions) > 1 and e.best_version is not e.current]
        unindexed = entries if indexed is None or self._everything else emptied
        matches = {match.entry.key: match for match in [*self._by_id(entries), *(indexed or ())]}
        if unindexed:
            scanned = await to_thread.run_sync(list, self._from_archive(self._index.catalog, unindexed))
            matches.update((match.entry.key, match) for match in scanned)
        return sorted(matches.values(), key=lambda match: (-match.closeness, -match.entry.modified_at))

    async def quote(self, matches: Sequence[Match]) -> None:
        session_key = self._index.rows.session_key
        wanted = [
            (match, (session_key(match.entry.key), offset))
            for match in matches
            for offset, _ in Counter(o for o in match.offsets if o != search.IN_TITLE).most_common(_SNIPPETS)
        ]
        prompts = await search.prompts_at(self._index.database, (place for _, place in wanted)) if wanted else {}
        for match, place in wanted:
            if place in prompts:
                line, text = prompts[place]
                match.snippets.append(snippet(text, self._pattern, line, "prompt"))

    def _by_id(self, entries: Sequence[Entry]) -> list[Match]:
        start = self._terms[0]
        if len(self._terms) > 1 or len(start) < _SHORTEST_ID:
            return []
        return [Match(e, _MAX_WORDS + 2) for e in entries if start in e.path and e.session_id.startswith(start)]

    async def _from_index(self, entries: Sequence[Entry]) -> list[Match] | None:
        """None if the index cannot answer."""
        index = self._index
        if not (self._words and index.rows.store_text):
            return None
        try:
            await index.backlog.require_store()
            found = await search.look_up(index.database, self._words)
        except DatabaseError as error:
            self.notes.append(f"The archive was read instead of the index: {describe(error)}.")
            return None
        if index.backlog.is_daemon and index.backlog.notable_bytes:
            self.notes.append("riffd is still catching up, so some sessions may be missing.")
        if not found.places:
            return []
        self._pattern = stem_pattern(found.stems)
        starts, session_key = list(map(stem_start, found.stems)), index.rows.session_key
        matches = []
        for entry in entries:
            if offsets := found.places.get(session_key(entry.key)):
                in_title = all(map((entry.summary.title or "").lower().__contains__, starts))
                closeness = len(offsets) + 1 if in_title else max(map(offsets.count, offsets))
                matches.append(Match(entry, closeness, offsets))
        return matches

    def _from_archive(self, catalog: Catalog, entries: Sequence[Entry]) -> Iterator[Match]:
        unreadable = []
        for entry in entries:
            try:
                if (match := self._read(catalog, entry)) is not None:
                    yield match
            except (RiffdError, OSError) as error:
                unreadable.append(describe(error))
        if unreadable:
            self.notes.append(f"{len(unreadable):,} of the sessions could not be read: {unreadable[0]}.")

    def _read(self, catalog: Catalog, entry: Entry) -> Match | None:
        title, pattern = (entry.summary.title or "").lower(), literal_pattern(self._terms)
        in_title = {term for term in self._terms if term in title}
        missing = {term: _needle(term) for term in self._terms}
        match = Match(entry, len(self._terms) + 1 if len(in_title) == len(self._terms) else 1)
        if (version := entry.best_version) is None:
            return None
        with catalog.open(entry, version) as stored:
            for number, (_, line) in enumerate(lines(stored), 1):
                if (
                    not any(map(line.lower().__contains__, missing.values()))
                    or not (record := entry.agent.read_record(line))
                    or not record.is_message
                ):
                    continue
                for source, text in self._texts(record):
                    lowered = text.lower()
                    if any(term in lowered for term in missing):
                        match.closeness = max(match.closeness, sum(term in lowered for term in self._terms))
                        match.snippets.append(snippet(text, pattern, number, source))
                        missing = {term: needle for term, needle in missing.items() if term not in lowered}
                if not missing:
                    break
        del match.snippets[_SNIPPETS:]
        return match if missing.keys() <= in_title else None

    def _texts(self, record: Record) -> list[tuple[str, str]]:
        if not self._everything:
            return [("prompt", record.typed_text)]
        speech = "prompt" if record.role == "user" else "reply"
        return [({Call: "call", Result: "result"}.get(type(block), speech), block.text) for block in record.blocks]


def _needle(term: str) -> bytes:
    """A part of the term that JSON never escapes, so that most lines are passed over without being parsed."""
    return max(re.findall(rb"[a-z0-9_.-]+", term.encode()), key=len, default=b"")
