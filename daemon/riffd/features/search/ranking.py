"""Finds the sessions that hold every term, and puts the best first."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from itertools import chain, islice, zip_longest

from riffd.features.search.query import Query
from riffd.features.search.tables import FILE_SHIFT, ROLE_MASK, IndexedFile, IndexTables, PassageFilter
from riffd.storage.entry import Entry

# Asking for a term file by file costs about as much as reading a thousand of its ids.
_FILES_ASKED_SINGLY = 40
_TERMS_SHOWN = 3
_CHARACTERS_PER_PASSAGE = 2000
"""What fetching one counts for, when text is read through."""


class Closeness(IntEnum):
    INSIDE_WORDS = 0
    APART = 1
    TOGETHER = 2
    IN_A_ROW = 3
    ID = 4


@dataclass(slots=True)
class Match:
    entry: Entry
    closeness: Closeness
    groups: list[list[int]]
    """The ids of its passages: those that hold all terms, or else a list for each of the rarest terms."""
    looser: tuple[int, ...] = ()
    """Those that hold all terms, if others hold them in a row."""

    @property
    def rank(self) -> tuple[int, bool, int, int, float]:
        groups = self.groups or [[0]]
        role, hits = min([max([each & ROLE_MASK for each in ids]) for ids in groups]), min(map(len, groups))
        return self.closeness, self.entry.is_main, role, hits.bit_length(), self.entry.modified_at

    def best_passages(self) -> list[int]:
        """Each term has its turn."""
        ranked = (sorted(ids, key=lambda each: -(each & ROLE_MASK)) for ids in self.groups)
        return list(dict.fromkeys(filter(None, chain.from_iterable(zip_longest(*ranked)))))


class Ranker:
    """One search. `session_of` gives the session that an entry's hits count for, or None if it is not searched."""

    def __init__(
        self, tables: IndexTables, query: Query, among: PassageFilter, session_of: Callable[[str], Entry | None]
    ) -> None:
        self._tables, self._query, self._among = tables, query, among
        self._sessions: dict[str, Entry] = {}
        self._files: dict[str, list[IndexedFile]] = {}
        self._session_keys: dict[int, str] = {}
        for file in tables.files.values():
            if (session := session_of(file.key)) is not None:
                self._sessions[session.key], self._session_keys[file.number] = session, session.key
                self._files.setdefault(session.key, []).append(file)
        self.matches: dict[str, Match] = {}

    @property
    def files(self) -> Iterator[IndexedFile]:
        return chain.from_iterable(self._files.values())

    def ranked(self) -> list[Match]:
        return sorted(self.matches.values(), key=lambda match: match.rank, reverse=True)

    def look_up(self) -> None:
        if not (phrases := self._query.phrases):
            return
        together = self._by_session(self._tables.matching(" AND ".join(phrases), self._among))
        is_one = len(phrases) == 1
        in_a_row = together if is_one or not together else self._by_session(self._matching(self._query.whole))
        for key, ids in together.items():
            if key in in_a_row:
                self.matches[key] = Match(self._sessions[key], Closeness.IN_A_ROW, [in_a_row[key]], tuple(ids))
            else:
                self.matches[key] = Match(self._sessions[key], Closeness.TOGETHER, [ids])
        if not is_one:
            self._look_up_apart(phrases)

    def _look_up_apart(self, phrases: list[str]) -> None:
        left, counts = self._sessions.keys() - self.matches.keys(), dict[str, int]()
        for phrase in phrases:
            if (files := self._few_files(left)) is not None:
                ids = self._matching(phrase, files)
                counts[phrase], numbers = len(ids), [each >> FILE_SHIFT for each in ids]
            else:
                counts[phrase], numbers = self._tables.files_matching(phrase, self._among)
            if not (left := left.intersection(map(self._session_keys.get, numbers))):
                return
        rarest = sorted(counts, key=counts.__getitem__)[:_TERMS_SHOWN]
        groups = [self._by_session(self._matching(phrase, self._few_files(left))) for phrase in rarest]
        self.matches |= {key: Match(self._sessions[key], Closeness.APART, [g[key] for g in groups]) for key in left}

    def _few_files(self, sessions: Iterable[str]) -> list[IndexedFile] | None:
        """Their files, if it is quicker to ask each by itself."""
        files = list(islice((file for key in sessions for file in self._files[key]), _FILES_ASKED_SINGLY))
        return files if len(files) < _FILES_ASKED_SINGLY else None

    def _matching(self, expression: str, files: Iterable[IndexedFile] | None = None) -> list[int]:
        if files is None:
            return self._tables.matching(expression, self._among)
        ranges = sorted(file.ids for file in files)
        return [each for ids in ranges for each in self._tables.matching(expression, self._among, ids)]

    def _by_session(self, ids: list[int]) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        start = 0
        while start < len(ids):
            number = ids[start] >> FILE_SHIFT
            end = bisect_left(ids, (number + 1) << FILE_SHIFT, start)
            if (key := self._session_keys.get(number)) is not None:
                found.setdefault(key, []).extend(ids[start:end])
            start = end
        return found

    def read_through(self, characters: float = math.inf) -> int:
        """Look for the terms inside words and among punctuation, the newest first. Returns how many were not read."""
        unmatched = (session for key, session in self._sessions.items() if key not in self.matches)
        waiting, terms = sorted(unmatched, key=lambda session: session.modified_at), self._query.terms
        while waiting:
            groups: list[list[int]] = [[] for _ in terms]
            for passage, text in self._texts(waiting[-1]):
                if (characters := characters - _CHARACTERS_PER_PASSAGE - len(text) * (1 + len(terms) / 4)) < 0:
                    return len(waiting)
                lowered = text.lower()
                for term, ids in zip(terms, groups, strict=True):
                    if term in lowered:
                        ids.append(passage)
            session = waiting.pop()
            if all(groups):
                self.matches[session.key] = Match(session, Closeness.INSIDE_WORDS, groups)
        return 0

    def _texts(self, session: Entry) -> Iterator[tuple[int, str]]:
        return chain.from_iterable(self._tables.texts(file, self._among) for file in self._files[session.key])
