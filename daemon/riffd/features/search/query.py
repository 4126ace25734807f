"""What was typed: its terms, how the index is asked for them, and where they are in a text."""

import re
from functools import cached_property

from riffd.base.errors import RiffdError
from riffd.base.text import encodable
from riffd.features.search.words import LETTER, WORD, Span, highlighted, phrase, without_colours

_MAX_CHARACTERS = 10_000
_TERM = re.compile(r'["“”]([^"“”]+)["“”](?!\w)|(\S+)')
_QUOTES = '"“”'
_LETTER = re.compile(LETTER)


class Query:
    """A term is a quoted phrase, or what stands between spaces, so `a/b.py` is a phrase too."""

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
        """The longest first, since it is likely to be the rarest."""
        self._worded = [term for term in self.terms if WORD.search(term)]
        self.phrases = list(map(phrase, self._worded))
        """The terms that the index can look up. It holds no punctuation."""
        self.whole = phrase(self.text)

    def first(self, text: str) -> Span | None:
        """The best place to show, found without tokenizing all of a long text."""
        plain = without_colours(text)
        patterns = (*self._all_in_a_row, *self._longest_term)
        found = next(filter(None, (pattern.search(plain) for pattern in patterns)), None)
        return found.span() if found else next(iter(self.spans(text)), None)

    def spans(self, text: str) -> list[Span]:
        """All of the query in a row if the text has that, or else each term."""
        plain = without_colours(text)
        for pattern in self._all_in_a_row:
            if spans := [found.span() for found in pattern.finditer(plain)]:
                return spans
        if self.phrases and (spans := highlighted(text, " OR ".join([self.whole, *self.phrases]))):
            return spans
        inside_words = "|".join(map(re.escape, self.terms))
        return [found.span() for found in re.finditer(inside_words, text, re.IGNORECASE)]

    @cached_property
    def _all_in_a_row(self) -> list[re.Pattern[str]]:
        """As typed, and with any punctuation."""
        return [_in_a_row(self.text.split(), r"\s+"), *_whatever_the_punctuation(self.text)]

    @cached_property
    def _longest_term(self) -> list[re.Pattern[str]]:
        return _whatever_the_punctuation(self._worded[0]) if self._worded else []


def _whatever_the_punctuation(text: str) -> list[re.Pattern[str]]:
    return [_in_a_row(words, r"[\W_]*+")] if (words := WORD.findall(text)) else []


def _in_a_row(pieces: list[str], between: str) -> re.Pattern[str]:
    before = f"(?<!{LETTER})" if _LETTER.match(pieces[0]) else ""
    after = f"(?!{LETTER})" if _LETTER.match(pieces[-1][-1]) else ""
    return re.compile(f"{before}(?i:{between.join(map(re.escape, pieces))}){after}")
