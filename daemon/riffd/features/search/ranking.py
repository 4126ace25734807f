"""Finds the sessions that contain every term, or else the most terms, and ranks them."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import IntEnum
from itertools import chain, islice, zip_longest
from operator import itemgetter

from msgspec import Struct

from riffd.base.text import TextMask
from riffd.features.search.query import Query
from riffd.features.search.tables import FILE_SHIFT, ROLE_MASK, IndexedFile, IndexTables, PassageFilter, TextRole
from riffd.storage.entry import Entry

# Querying one file for a term costs about as much as reading a thousand of the term's passage ids.
_MAX_PER_FILE_QUERIES = 40
_TERMS_SHOWN = 3
_CHARACTERS_PER_PASSAGE = 2000
"""The cost of fetching a passage, counted in characters against the budget of a full scan."""
_QUOTATION_TERMS = 4
"""This many words in a row are no accident, so they rank first even if the client wrote them."""
_MAX_TERMS_FOR_CLOSEST = 20
_BOILERPLATE = frozenset({TextRole.NOTE, TextRole.CLIENT})
_role_of = ROLE_MASK.__and__


def _is_written(ids: Iterable[int]) -> bool:
    """Whether any of the passages comes from a person, a model or a tool, and not from the client."""
    return not _BOILERPLATE.issuperset(map(_role_of, ids))


class Proximity(IntEnum):
    INSIDE_WORDS = 0
    APART = 1
    TOGETHER = 2
    IN_A_ROW = 3
    ID = 4


class Match(Struct, gc=False):
    """A common word makes one for each session. None is part of a cycle, so the garbage collector can skip them."""

    entry: Entry
    proximity: Proximity
    groups: list[list[int]]
    """Passage ids: one list of those that contain all terms, or else one list for each of the rarest terms."""
    all_term_passages: Sequence[int] = ()
    """All passages that contain every term, when `groups` holds only the exact phrase matches."""
    is_quotation: bool = False
    missing: tuple[str, ...] = ()
    """The terms that the session lacks."""

    @property
    def is_strong(self) -> bool:
        """Whether the match owes nothing to the client's boilerplate."""
        return self.is_quotation or all(map(_is_written, self.groups))

    @property
    def rank(self) -> tuple[bool, int, bool, int, int, float, float]:
        groups, entry = self.groups or [[0]], self.entry
        role, hits = min([max(map(_role_of, ids)) for ids in groups]), min(map(len, groups))
        is_strong = role > TextRole.CLIENT or self.is_strong  # The first test only saves time.
        return is_strong, self.proximity, entry.is_main, role, hits.bit_length(), *entry.recency

    def best_passages(self) -> list[int]:
        """Returns the passage ids by descending role, interleaved so that every term is represented."""
        ranked = (sorted(ids, key=lambda each: -(each & ROLE_MASK)) for ids in self.groups)
        return list(dict.fromkeys(filter(None, chain.from_iterable(zip_longest(*ranked)))))


class Ranker:
    """Ranks one search. `session_of` returns the session that an entry's hits count for, or None to skip the entry."""

    def __init__(
        self,
        tables: IndexTables,
        query: Query,
        passage_filter: PassageFilter,
        session_of: Callable[[str], Entry | None],
    ) -> None:
        self._tables, self._query, self._passage_filter = tables, query, passage_filter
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
        if not (phrases := list(self._query.expressions.values())):
            return
        together = self._by_session(with_all := self._matching(" AND ".join(phrases)))
        with_phrase = self._matching(self._query.whole) if together else []
        in_a_row = together if with_phrase == with_all else self._by_session(with_phrase)
        is_quotation = len(self._query.text.split()) >= _QUOTATION_TERMS
        for key, ids in together.items():
            if (exact := in_a_row.get(key)) and (
                is_quotation or exact is ids or _is_written(exact) or not _is_written(ids)
            ):
                self.matches[key] = Match(self._sessions[key], Proximity.IN_A_ROW, [exact], ids, is_quotation)
            else:
                self.matches[key] = Match(self._sessions[key], Proximity.TOGETHER, [ids])
        if len(phrases) > 1:
            self._look_up_apart(phrases)

    def _look_up_apart(self, phrases: list[str]) -> None:
        """Also tries the sessions that have the terms together only in boilerplate."""
        left = self._sessions.keys() - {key for key, match in self.matches.items() if match.is_strong}
        counts = dict[str, int]()
        for phrase in phrases:
            if (files := self._few_files(left)) is not None:
                ids = self._matching(phrase, files)
                counts[phrase], numbers = len(ids), [each >> FILE_SHIFT for each in ids]
            else:
                counts[phrase], numbers = self._tables.files_matching(phrase, self._passage_filter)
            if not (left := left.intersection(map(self._session_keys.get, numbers))):
                return
        rarest = sorted(counts, key=counts.__getitem__)[:_TERMS_SHOWN]
        groups = [self._by_session(self._matching(phrase, self._few_files(left))) for phrase in rarest]
        for key in left:
            match = Match(self._sessions[key], Proximity.APART, [group[key] for group in groups])
            if key not in self.matches or match.is_strong:
                self.matches[key] = match

    def closest(self, count: int) -> list[Match]:
        """Returns the sessions that have the most terms. Among those, rarer terms count for more."""
        if not 1 < len(expressions := self._query.expressions) <= _MAX_TERMS_FOR_CLOSEST:
            return []
        holders = {term: self._by_session(self._matching(expression)) for term, expression in expressions.items()}
        rarest = sorted(holders, key=lambda term: len(holders[term]))
        ranked = []
        for key in {key for sessions in holders.values() for key in sessions}:
            held = [term for term in rarest if key in holders[term]]
            missing = tuple(term for term in self._query.typed_terms if term in holders and term not in held)
            groups = [holders[term][key] for term in held[:_TERMS_SHOWN]]
            match = Match(self._sessions[key], Proximity.APART, groups, missing=missing)
            rarity = -math.prod(len(holders[term]) for term in held)
            ranked.append(((len(held), match.is_strong, rarity, match.rank, key), match))
        return [match for _, match in sorted(ranked, key=itemgetter(0), reverse=True)[:count]]

    def _few_files(self, sessions: Iterable[str]) -> list[IndexedFile] | None:
        """Returns the sessions' files if they are few enough to query one by one, and None otherwise."""
        files = list(islice((file for key in sessions for file in self._files[key]), _MAX_PER_FILE_QUERIES))
        return files if len(files) < _MAX_PER_FILE_QUERIES else None

    def _matching(self, expression: str, files: Iterable[IndexedFile] | None = None) -> list[int]:
        if files is None:
            return self._tables.matching(expression, self._passage_filter)
        ranges = sorted(file.ids for file in files)
        return [each for ids in ranges for each in self._tables.matching(expression, self._passage_filter, ids)]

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

    def scan_substrings(self, mask: TextMask, characters: float) -> int:
        """Scans the unmatched sessions' text for the terms as substrings, newest first.

        Returns how many sessions were left unread when the budget of characters ran out. A masked secret never
        matches, or it could be guessed one character at a time.
        """
        unmatched = (session for key, session in self._sessions.items() if key not in self.matches)
        waiting, terms = sorted(unmatched, key=lambda session: session.recency), self._query.terms
        while waiting:
            groups: list[list[int]] = [[] for _ in terms]
            for passage, text in self._texts(waiting[-1]):
                if (characters := characters - _CHARACTERS_PER_PASSAGE - len(text) * (1 + len(terms) / 4)) < 0:
                    return len(waiting)
                if any(found := self._query.terms_inside(text)) and mask:
                    found = self._query.terms_inside(mask.text(text))
                for is_inside, ids in zip(found, groups, strict=True):
                    if is_inside:
                        ids.append(passage)
            session = waiting.pop()
            if all(groups):
                self.matches[session.key] = Match(session, Proximity.INSIDE_WORDS, groups)
        return 0

    def _texts(self, session: Entry) -> Iterator[tuple[int, str]]:
        return chain.from_iterable(self._tables.texts(file, self._passage_filter) for file in self._files[session.key])
