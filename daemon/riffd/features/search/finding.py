"""Runs one search: selects the sessions, finds the matches, and notes what could not be searched."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import cast

from riffd.api.feature import FoundSecrets
from riffd.api.sessions import SessionDirectory
from riffd.base.errors import RiffdError
from riffd.base.text import counted
from riffd.features.search.index import IndexFailedError, SearchIndex
from riffd.features.search.query import Query
from riffd.features.search.ranking import Match, Proximity, Ranker
from riffd.features.search.requests import ClosestSession, FoundSession, SessionHits
from riffd.features.search.snippets import SnippetBuilder
from riffd.features.search.tables import IndexTables, PassageFilter
from riffd.ingest.backlog import Backlog
from riffd.storage.entry import Entry

_SHORTEST_ID = 6
_WAIT_SECONDS = 3
_READ_THROUGH_CHARACTERS = 30_000_000
_NOTABLE_BYTES = 1 << 20
_CLOSEST_SESSIONS = 5
_SNIPPETS = 3
_SHARED_SNIPPETS = 12
"""The closest matches share this many snippets, so a phrase that one session repeats is shown on each of its lines."""
_SNIPPETS_IN_FULL = 200
_SESSIONS_WITH_SEVERAL_SNIPPETS = 50
"""Only this many sessions get several snippets. Later ones get one each."""


@dataclass
class Searcher:
    directory: SessionDirectory
    index: SearchIndex
    backlog: Backlog
    secrets: FoundSecrets

    def session_of(self, file: Entry) -> Entry:
        return self.directory.catalog.session_served_by(file)

    def entry_named(self, wanted: str) -> Entry:
        """Finds an archived entry by its key, or by anything that a command accepts as a session."""
        catalog = self.directory.catalog
        entry = catalog.entries.get(wanted) or catalog.at(self.directory.path_of(wanted, "/"))
        if entry is None or not entry.versions:
            raise RiffdError(f"the archive holds nothing of {wanted}")
        self.directory.refuse_excluded(entry.path)
        return entry


class Search:
    """`find` ranks every match, and `cards` adds snippets to those that will be shown."""

    def __init__(self, searcher: Searcher, query: str, passage_filter: PassageFilter, *, everything: bool) -> None:
        self.notes: list[str] = []
        """Messages for the user about what was not searched."""
        self.searched = 0
        self._closest: list[Match] = []
        self._searcher, self._index, self._directory = searcher, searcher.index, searcher.directory
        self._query, self._passage_filter, self._everything = Query(query), passage_filter, everything
        self._keys: dict[int, str] = {}

    async def find(
        self, is_included: Callable[[Entry], bool], is_readable: Callable[[Entry], bool] = lambda file: True
    ) -> list[Match]:
        """`is_included` chooses the sessions, and `is_readable` the side files of those."""
        try:
            return await self._find(is_included, is_readable)
        except IndexFailedError as error:
            if not error.was_damaged:
                raise
        return await self._find(is_included, is_readable)

    async def _find(self, is_included: Callable[[Entry], bool], is_readable: Callable[[Entry], bool]) -> list[Match]:
        waits_for_index = self._everything or not self._searcher.backlog.is_daemon
        try:
            await self._index.catch_up(math.inf if waits_for_index else _WAIT_SECONDS)
        except IndexFailedError as error:
            if error.was_damaged:
                raise
            self.notes.append(f"Not all is indexed, since {error}.")  # A full disk still allows reads.
        mask = await self._searcher.secrets.mask()
        listed = {entry.key: entry for entry in self._directory.copies.listed()}
        included = {key: entry for key, entry in listed.items() if is_included(entry)}
        catalog, scope, behind = self._directory.catalog, self._directory.scope, self._index.feed.keys_behind()
        excluded = {key for key, e in catalog.entries.items() if scope.has_exclusions and scope.excludes(e.path)}

        def session_in(tables: IndexTables, key: str) -> Entry | None:
            """Returns the session that a file's hits count for, or None if the file is not searched."""
            if (file := catalog.entries.get(key)) is None or key in excluded:
                return None
            if key in listed:
                return included.get(key)
            if not is_readable(file):
                return None
            if (indexed := tables.files.get(key)) and indexed.serves in listed:
                return included.get(indexed.serves)
            if not (session := catalog.session_served_by(file)).is_session:
                return session if is_included(session) else None
            copies = (session,) if session.key in listed else catalog.copies_of(session)
            return next((copy for copy in copies if copy.key in included), None)

        def rank_matches(tables: IndexTables) -> list[Match]:
            session_of = partial(session_in, tables)
            sessions = [entry for key, entry in included.items() if key not in excluded]
            ranker = Ranker(tables, self._query, self._passage_filter, session_of)
            ranker.look_up()
            ranker.matches |= {entry.key: Match(entry, Proximity.ID, []) for entry in self._by_id(sessions)}
            unread = 0
            if self._everything or not ranker.matches:
                unread = ranker.scan_substrings(mask, math.inf if self._everything else _READ_THROUGH_CHARACTERS)
            self.searched, self._keys = len(sessions), {file.number: file.key for file in ranker.files}
            self.notes += self._coverage_notes(session_of, behind, unread, len(sessions))
            if not ranker.matches:
                self._closest = ranker.closest(_CLOSEST_SESSIONS)
                binary = sum(any(each.is_binary for each in file.cursors.values()) for file in ranker.files)
                self.notes += self._never_searched(len(included) - len(sessions), binary)
            return ranker.ranked()

        matches = await self._index.use(rank_matches)
        self.notes += await self._searcher.backlog.notes()
        return matches

    def _by_id(self, sessions: Sequence[Entry]) -> list[Entry]:
        if len(start := self._query.text.lower()) < _SHORTEST_ID:
            return []
        return [e for e in sessions if start[:_SHORTEST_ID] in e.path and e.session_id.startswith(start)]

    def _coverage_notes(
        self, session_of: Callable[[str], Entry | None], behind: list[str], unread: int, total: int
    ) -> Iterator[str]:
        if self._searcher.backlog.unread_bytes > _NOTABLE_BYTES:
            yield "riffd is still reading transcripts, and those were not searched."
        if waiting := {session.key for session in map(session_of, behind) if session}:
            yield f"Not indexed yet, and so not searched: {counted(len(waiting), 'session')}. `--all` waits for them."
        if paused := {session.key for session in map(session_of, list(self._index.feed.postponed)) if session}:
            yield f"Not indexed, because the disk is nearly full: {counted(len(paused), 'session')}."
        if reasons := [reason for key, reason in self._index.unreadable.items() if session_of(key)]:
            yield f"{counted(len(reasons), 'file')} could not be searched in full: {reasons[0]}."
        if unread:
            kind = "Parts of words" if self._query.expressions else "Symbols"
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

    async def closest_cards(self) -> list[ClosestSession]:
        """If no session has all the terms, returns those that lack the fewest."""
        cards = zip(await self.cards(self._closest), self._closest, strict=True) if self._closest else ()
        return [cast(ClosestSession, {**card, "missing": list(match.missing)}) for card, match in cards]

    async def cards(self, matches: Sequence[Match], *, in_full: bool = False) -> list[FoundSession]:
        closest = sum(match.proximity >= Proximity.IN_A_ROW for match in matches)
        mask = await self._searcher.secrets.mask()
        share = max(_SNIPPETS, _SHARED_SNIPPETS // max(1, closest))

        def quote_all(tables: IndexTables) -> Iterator[SessionHits]:
            builder = SnippetBuilder(
                tables, self._query, mask, lambda number: self._directory.catalog.entries.get(self._keys[number])
            )
            for rank, match in enumerate(matches):
                count = _SNIPPETS_IN_FULL if in_full else share if match.proximity >= Proximity.IN_A_ROW else _SNIPPETS
                count = count if rank < _SESSIONS_WITH_SEVERAL_SNIPPETS else 1
                yield builder.quote(
                    match.entry, [*match.best_passages(), *(match.all_term_passages if in_full else ())], count
                )

        quoted = await self._index.use(lambda tables: list(quote_all(tables)))
        cards = (self._directory.card(match.entry) for match in matches)
        return [cast(FoundSession, {**card, **hits}) for card, hits in zip(cards, quoted, strict=True)]
