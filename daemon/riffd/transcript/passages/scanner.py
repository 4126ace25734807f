"""Finds, as text arrives, the places where it repeats everything that came before.

This is the only kind of repeat that is safe to drop. A passage that recurs after other text may be
a quotation or the unchanged half of a before-and-after.

The text is matched against itself with the Knuth-Morris-Pratt automaton. That takes linear time,
gives the same answer however the text is split, and yields each prefix's period for free.
"""

from collections.abc import Sequence
from itertools import repeat
from typing import NamedTuple

from riffd.transcript.passages.prose import GRAM_LENGTH, MAX_PASSAGE, MIN_DISTINCT_GRAMS, MIN_PASSAGE


class TextSpan(NamedTuple):
    """A range of characters, counted over all the text that was scanned."""

    start: int
    end: int


class RepeatScanner:
    """Scans one response. It returns only offsets, so it cannot alter the caller's text.

    `earlier` holds passages that already answered the same prompt. A response that starts with one of them repeats it;
    that is the only way for a span to start at 0.
    """

    def __init__(self, earlier: Sequence[str] = ()) -> None:
        self._earlier = earlier
        self._opening = ""  # The response so far, while it may still be one of `earlier`.
        self._text: list[str] = []  # The characters so far, without the repeats that were found.
        self._borders = [0]  # For each length of `_text`, its longest proper prefix that is also its suffix.
        self._matched = 0  # How many of the last characters may be the start of a repeat.
        self._scanned = 0
        self._grams: set[str] = set()
        self._grams_end = GRAM_LENGTH

    @property
    def final_until(self) -> int:
        """The offset before which no further repeat can start."""
        return self._scanned - self._matched

    @property
    def text(self) -> str:
        """The text without its repeats, after any earlier passage that it repeated. Long text is clipped."""
        return "".join(self._text)

    def scan(self, chunk: str) -> list[TextSpan]:
        """Scan more text, and return the repeats that it completes."""
        if self._earlier:
            chunk = self._opening = self._opening + chunk
            if repeated := next((text for text in self._earlier if chunk.startswith(text.rstrip())), None):
                self._advance(repeated)
                self._scanned = self._matched = 0
            elif any(text.startswith(chunk) for text in self._earlier):
                return []
            self._earlier, self._opening = (), ""
        return self._advance(chunk)

    def finish(self) -> list[TextSpan]:
        """End the response, which makes all of it final."""
        spans = self._advance(self._opening)
        self._earlier, self._opening = (), ""
        if self._lacks_only_whitespace():
            spans.append(self._cut())
        self._matched = 0
        return spans

    def _advance(self, chunk: str) -> list[TextSpan]:
        text, borders = self._text, self._borders
        spans: list[TextSpan] = []
        chunk_start, index = self._scanned, 0
        while index < len(chunk) and (self._matched or len(text) <= MAX_PASSAGE):
            if text and not borders[-1] and chunk[index] != text[0]:
                # Nothing can match before the first character occurs again.
                stop = chunk.find(text[0], index)
                skipped = chunk[index : min(stop if stop >= 0 else len(chunk), index + MAX_PASSAGE + 1 - len(text))]
                text.extend(skipped)
                borders.extend(repeat(0, len(skipped)))
                index += len(skipped)
                continue
            character = chunk[index]
            if self._matched and text[self._matched] != character and self._lacks_only_whitespace():
                self._scanned = chunk_start + index
                spans.append(self._cut())
            self._append(character)
            index += 1
            if 2 * self._matched == len(text):
                self._scanned = chunk_start + index
                spans.append(self._cut())
        self._scanned = chunk_start + len(chunk)
        return spans

    def _append(self, character: str) -> None:
        text, borders = self._text, self._borders
        borders.append(self._extend(borders[-1], character) if text else 0)
        text.append(character)
        matched = self._extend(self._matched, character)
        while matched and not self._is_passage(len(text) - matched):
            matched = borders[matched]
        self._matched = matched

    def _extend(self, matched: int, character: str) -> int:
        text = self._text
        while matched and text[matched] != character:
            matched = self._borders[matched]
        return matched + (text[matched] == character)

    def _is_passage(self, length: int) -> bool:
        """Evaluate `prose.is_passage` for a prefix of the text, in amortised constant time."""
        if not MIN_PASSAGE <= length <= MAX_PASSAGE or 2 * self._borders[length] >= length:
            return False
        while len(self._grams) < MIN_DISTINCT_GRAMS and self._grams_end <= length:
            self._grams.add("".join(self._text[self._grams_end - GRAM_LENGTH : self._grams_end]))
            self._grams_end += 1
        return len(self._grams) >= MIN_DISTINCT_GRAMS

    def _lacks_only_whitespace(self) -> bool:
        """Whether the match is a whole copy, except for the whitespace that separates it from the original."""
        unmatched = range(self._matched, len(self._text) - self._matched)
        return self._matched >= MIN_PASSAGE and all(self._text[index].isspace() for index in unmatched)

    def _cut(self) -> TextSpan:
        span = TextSpan(self._scanned - self._matched, self._scanned)
        del self._text[-self._matched :], self._borders[-self._matched :]
        self._matched = 0
        return span
