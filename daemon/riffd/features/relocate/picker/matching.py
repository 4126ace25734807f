"""Filters the picker's rows by what is typed, forgiving a typo in each longer word."""

from collections.abc import Sequence
from functools import cached_property

from riffd.features.relocate.requests import PickerRow
from riffd.features.search.tokenizer import folded, words_in

_SHORTEST_WITH_TYPO = 4
_SHORTEST_WITH_TWO_TYPOS = 9
_SHORTEST_ID = 3


class RowMatcher:
    def __init__(self, rows: Sequence[PickerRow]) -> None:
        self._rows = rows
        self._similar: dict[str, frozenset[int]] = {}

    def prepare(self) -> None:
        """Does the work that would otherwise delay the first keystrokes."""
        self._titles, self._labels, self._with_typo("prepare")

    def matching(self, query: str) -> list[PickerRow]:
        """Returns the rows that have every word: first in their titles, then in any column, then with a typo."""
        if not (words := list(dict.fromkeys(words_in(query)))):
            return [row for row in self._rows if query.strip() in row.title]
        in_title = anywhere = nearly = set(range(len(self._rows)))
        for word in words:
            titled = {number for number in nearly if word in self._titles[number]}
            exact = titled.union(number for number in nearly if word in self._labels[number])
            in_title, anywhere = in_title & titled, anywhere & exact
            if not (nearly := exact | (nearly & self._with_typo(word))):
                break
        start = query.strip().lower()
        by_id = (
            [n for n, row in enumerate(self._rows) if row.id.startswith(start)] if len(start) >= _SHORTEST_ID else []
        )
        ranked = dict.fromkeys([*sorted(in_title), *by_id, *sorted(anywhere), *sorted(nearly)])
        return [self._rows[number] for number in ranked]

    @cached_property
    def _titles(self) -> list[str]:
        return [folded(row.title).lower() for row in self._rows]

    @cached_property
    def _labels(self) -> list[str]:
        labels = (f"{row.agent} {row.project.rpartition('/')[2]} {row.branch} {row.machine}" for row in self._rows)
        return [folded(label).lower() for label in labels]

    @cached_property
    def _rows_by_word(self) -> dict[str, list[int]]:
        rows: dict[str, list[int]] = {}
        for number, row in enumerate(self._rows):
            for word in words_in(row.title):
                rows.setdefault(word, []).append(number)
        return rows

    def _with_typo(self, word: str) -> frozenset[int]:
        """Returns the rows with a title word that starts nearly like `word`. A number has to be exact."""
        if len(word) < _SHORTEST_WITH_TYPO or any(map(str.isdigit, word)):
            return frozenset()
        if word not in self._similar:
            from rapidfuzz import process
            from rapidfuzz.distance import OSA

            known, typos = list(self._rows_by_word), 1 + (len(word) >= _SHORTEST_WITH_TWO_TYPOS)
            # The typed word may be unfinished, and a typo may have added or dropped a letter.
            candidates = (known, *([each[:size] for each in known] for size in (len(word), len(word) + 1)))
            found = (
                process.extract(word, each, scorer=OSA.distance, score_cutoff=typos, limit=None) for each in candidates
            )
            similar = {known[index] for matches in found for _, _, index in matches}
            self._similar[word] = frozenset(number for each in similar for number in self._rows_by_word[each])
        return self._similar[word]
