"""Parses a search query into terms and FTS5 expressions, and locates its matches in a text."""

import re
from functools import cached_property

from riffd.base.errors import RiffdError
from riffd.base.text import encodable
from riffd.features.search.tokenizer import LETTER, WORD, Span, highlighted, phrase, without_colours

_MAX_CHARACTERS = 10_000
_TERM = re.compile(r'["“”]([^"“”]+)["“”](?!\w)|(\S+)')
_QUOTES = '"“”'
_LETTER = re.compile(LETTER)


class Query:
    """A parsed query. A term is a quoted phrase or a run without spaces, so `a/b.py` is a phrase too."""

    def __init__(self, typed: str) -> None:
        if not typed.strip():
            raise RiffdError("there is nothing to search for; give a word or two")
        if len(typed) > _MAX_CHARACTERS:
            raise RiffdError(f"a search takes at most {_MAX_CHARACTERS:,} characters")
        typed = encodable(typed).strip()
        is_quoted = len(typed) > 2 and typed[0] in _QUOTES and typed[-1] in _QUOTES
        self.text = (is_quoted and typed[1:-1].strip()) or typed
        terms = dict.fromkeys(" ".join((quoted or bare).lower().split()) for quoted, bare in _TERM.findall(typed))
        self.terms = sorted(filter(None, terms), key=len, reverse=True) or [typed]
        """The longest term comes first, since it is likely to be the rarest."""
        self._indexable_terms = [term for term in self.terms if WORD.search(term)]
        self.phrases = list(map(phrase, self._indexable_terms))
        """The terms that the index can look up. The index holds no punctuation."""
        self.whole = phrase(self.text)

    def first(self, text: str) -> Span | None:
        """Returns the best match to show, if possible without tokenizing all of a long text."""
        plain = without_colours(text)
        patterns = (*self._phrase_patterns, *self._longest_term_patterns)
        found = next(filter(None, (pattern.search(plain) for pattern in patterns)), None)
        return found.span() if found else next(iter(self.spans(text)), None)

    def spans(self, text: str) -> list[Span]:
        """Returns the matches of the whole query as a phrase, or of each term if there are none."""
        plain = without_colours(text)
        for pattern in self._phrase_patterns:
            if spans := [found.span() for found in pattern.finditer(plain)]:
                return spans
        if self.phrases and (spans := highlighted(text, " OR ".join([self.whole, *self.phrases]))):
            return spans
        inside_words = "|".join(map(re.escape, self.terms))
        return [found.span() for found in re.finditer(inside_words, text, re.IGNORECASE)]

    @cached_property
    def _phrase_patterns(self) -> list[re.Pattern[str]]:
        """Patterns for the whole query as a phrase: first as typed, and then ignoring punctuation."""
        return [_sequence_pattern(self.text.split(), r"\s+"), *_ignoring_punctuation(self.text)]

    @cached_property
    def _longest_term_patterns(self) -> list[re.Pattern[str]]:
        return _ignoring_punctuation(self._indexable_terms[0]) if self._indexable_terms else []


def _ignoring_punctuation(text: str) -> list[re.Pattern[str]]:
    return [_sequence_pattern(words, r"[\W_]*+")] if (words := WORD.findall(text)) else []


def _sequence_pattern(pieces: list[str], between: str) -> re.Pattern[str]:
    before = f"(?<!{LETTER})" if _LETTER.match(pieces[0]) else ""
    after = f"(?!{LETTER})" if _LETTER.match(pieces[-1][-1]) else ""
    return re.compile(f"{before}(?i:{between.join(map(re.escape, pieces))}){after}")
