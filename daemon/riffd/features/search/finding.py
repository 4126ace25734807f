"""One search: which sessions it covers, what it finds in them, and what it could not look at."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import cast

from riffd.api.sessions import SessionDirectory
from riffd.base.errors import RiffdError
from riffd.base.text import counted
from riffd.features.search.index import IndexFailedError, SearchIndex
from riffd.features.search.query import Query
from riffd.features.search.ranking import Closeness, Match, Ranker
from riffd.features.search.requests import FoundSession, Quoted
from riffd.features.search.snippets import Quoter
from riffd.features.search.tables import IndexTables, PassageFilter
from riffd.ingest.backlog import Backlog
from riffd.storage.entry import Entry

_SHORTEST_ID = 6
_WAIT_SECONDS = 3
_READ_THROUGH_CHARACTERS = 30_000_000
_NOTABLE_BYTES = 1 << 20
_SNIPPETS = 3
_SHARED_SNIPPETS = 12
"""Among the closest matches, so that a phrase that one session repeats is shown on each of its lines."""
_SNIPPETS_OF_ONE = 200
_QUOTED_IN_FULL = 50
"""The sessions after them have one snippet each."""


@dataclass
class Searcher:
    known: SessionDirectory
    index: SearchIndex
    backlog: Backlog

    def session_of(self, file: Entry) -> Entry:
        return self.known.catalog.session_served_by(file)

    def entry_named(self, wanted: str) -> Entry:
        """By a key, or as a command names a session."""
        catalog = self.known.catalog
        entry = catalog.entries.get(wanted) or catalog.at(self.known.path_of(wanted, "/"))
        if entry is None or not entry.versions:
            raise RiffdError(f"the archive holds nothing of {wanted}")
        self.known.refuse_excluded(entry.path)
        return entry


class Search:
    """`find` ranks every match, and `cards` adds snippets to those that will be shown."""

    def __init__(self, searcher: Searcher, query: str, among: PassageFilter, *, everything: bool) -> None:
        self.notes: list[str] = []
        """What was not searched."""
        self.searched = 0
        self._searcher, self._index, self._known = searcher, searcher.index, searcher.known
        self._query, self._among, self._everything = Query(query), among, everything
        self._keys: dict[int, str] = {}

    async def find(self, admits: Callable[[Entry], bool]) -> list[Match]:
        try:
            return await self._find(admits)
        except IndexFailedError as error:
            if not error.was_damaged:
                raise
        return await self._find(admits)

    async def _find(self, admits: Callable[[Entry], bool]) -> list[Match]:
        is_patient = self._everything or not self._searcher.backlog.is_daemon
        try:
            await self._index.catch_up(math.inf if is_patient else _WAIT_SECONDS)
        except IndexFailedError as error:
            if error.was_damaged:
                raise
            self.notes.append(f"Not all is indexed, since {error}.")  # On a full disk, it can still be read.
        listed = {entry.key: entry for entry in self._known.copies.listed()}
        admitted = {key: entry for key, entry in listed.items() if admits(entry)}
        catalog, scope, behind = self._known.catalog, self._known.scope, self._index.feed.keys_behind()
        excluded = {key for key, e in list(catalog.entries.items()) if scope.has_exclusions and scope.excludes(e.path)}

        def session_in(tables: IndexTables, key: str) -> Entry | None:
            """None if it is not searched."""
            if (file := catalog.entries.get(key)) is None or key in excluded:
                return None
            if key in listed:
                return admitted.get(key)
            if (indexed := tables.files.get(key)) and indexed.serves in listed:
                return admitted.get(indexed.serves)
            if not (session := catalog.session_served_by(file)).is_session:
                return session if admits(session) else None
            copies = (session,) if session.key in listed else catalog.copies_of(session)
            return next((copy for copy in copies if copy.key in admitted), None)

        def look(tables: IndexTables) -> list[Match]:
            session_of = partial(session_in, tables)
            sessions = [entry for key, entry in admitted.items() if key not in excluded]
            ranker = Ranker(tables, self._query, self._among, session_of)
            ranker.look_up()
            ranker.matches |= {entry.key: Match(entry, Closeness.ID, []) for entry in self._by_id(sessions)}
            unread = 0
            if self._everything or not ranker.matches:
                unread = ranker.read_through(math.inf if self._everything else _READ_THROUGH_CHARACTERS)
            self.searched, self._keys = len(sessions), {file.number: file.key for file in ranker.files}
            self.notes += self._shortfalls(session_of, behind, unread, len(sessions))
            if not ranker.matches:
                binary = sum(any(each.is_binary for each in file.cursors.values()) for file in ranker.files)
                self.notes += self._never_searched(len(admitted) - len(sessions), binary)
            return ranker.ranked()

        matches = await self._index.use(look)
        self.notes += await self._searcher.backlog.notes()
        return matches

    def _by_id(self, sessions: Sequence[Entry]) -> list[Entry]:
        if len(start := self._query.text.lower()) < _SHORTEST_ID:
            return []
        return [e for e in sessions if start[:_SHORTEST_ID] in e.path and e.session_id.startswith(start)]

    def _shortfalls(
        self, session_of: Callable[[str], Entry | None], behind: list[str], unread: int, total: int
    ) -> Iterator[str]:
        if self._searcher.backlog.unread_bytes > _NOTABLE_BYTES:
            yield "riffd is still reading transcripts, and those were not searched."
        if waiting := {session.key for session in map(session_of, behind) if session}:
            yield f"Not indexed yet, and so not searched: {counted(len(waiting), 'session')}. `--all` waits for them."
        if reasons := [reason for key, reason in self._index.unreadable.items() if session_of(key)]:
            yield f"{counted(len(reasons), 'file')} could not be searched in full: {reasons[0]}."
        if unread:
            kind = "Parts of words" if self._query.phrases else "Symbols"
            newest = counted(max(0, total - unread), "session")
            yield f"{kind} were looked for in only the newest {newest}. `--all` looks through the rest."

    def _never_searched(self, excluded: int, binary: int) -> list[str]:
        failed = self._searcher.backlog.unreadable_files
        left_out = [
            *([f"{counted(excluded, 'session')} in excluded projects"] if excluded else ()),
            *([counted(binary, "binary file")] if binary else ()),
            *([f"{counted(failed, 'file')} that riffd could not read"] if failed else ()),
        ]
        return [f"Not searched: {', '.join(left_out)}."] if left_out else []

    async def cards(self, matches: Sequence[Match], *, in_full: bool = False) -> list[FoundSession]:
        closest = sum(match.closeness >= Closeness.IN_A_ROW for match in matches)
        share = max(_SNIPPETS, _SHARED_SNIPPETS // max(1, closest))

        def quote_all(tables: IndexTables) -> Iterator[Quoted]:
            quoter = Quoter(tables, self._query, lambda number: self._known.catalog.entries.get(self._keys[number]))
            for rank, match in enumerate(matches):
                count = _SNIPPETS_OF_ONE if in_full else share if match.closeness >= Closeness.IN_A_ROW else _SNIPPETS
                count = count if rank < _QUOTED_IN_FULL else 1
                yield quoter.quote(match.entry, [*match.best_passages(), *(match.looser if in_full else ())], count)

        quoted = await self._index.use(lambda tables: list(quote_all(tables)))
        cards = (self._known.card(match.entry) for match in matches)
        return [cast(FoundSession, {**card, **hits}) for card, hits in zip(cards, quoted, strict=True)]
