"""Parses a search's words into FTS5 expressions and its filters into conditions, and locates the words in a text."""

import re
from collections.abc import Iterator
from functools import cached_property

from riffd.api.session_filter import SessionFilter
from riffd.base.errors import RiffdError
from riffd.base.text import encodable
from riffd.features.search.tables import PassageFilter, TextRole
from riffd.features.search.tokenizer import (
    LETTER,
    WORD,
    FoldedText,
    Span,
    folded,
    has_parts,
    highlighted,
    phrase,
    without_colours,
    words_in,
)

_MAX_CHARACTERS = 10_000
_TERM = re.compile(r'["“”]([^"“”]+)["“”](?!\w)|(\S+)')
_QUOTES = '"“”'
_LETTER = re.compile(LETTER)

ROLES = {
    "user": {TextRole.PROMPT},
    "assistant": {TextRole.REPLY, TextRole.THINKING},
    "tool": {TextRole.CALL, TextRole.RESULT, TextRole.FILE},
    **{role.name.lower(): {role} for role in reversed(TextRole)},
}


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
        spelt = (" ".join((quoted or bare).split()) for quoted, bare in _TERM.findall(typed))
        self.typed_terms = list({term.lower(): term for term in spelt if term}.values()) or [typed]
        self.terms = sorted(self.typed_terms, key=len, reverse=True)
        """The longest term comes first, since it is likely to be the rarest."""
        self._indexable_terms = [term for term in self.terms if words_in(term)]
        self.expressions = {term: _expression(term) for term in self._indexable_terms}
        """The terms that the index can look up, each with its FTS5 expression. The index holds no punctuation."""
        self.whole = f"text : {phrase(self.text)}"
        """The expression for the whole query as a phrase of whole words."""

    @cached_property
    def _substrings(self) -> list[tuple[str, bool]]:
        """Each term in lower case, and whether it is folded. Folding would turn a symbol into a space."""
        is_word = [term.isascii() or all(each.isascii() or folded(each) != " " for each in term) for term in self.terms]
        return [
            ((folded(term) if can else term).lower() or term, can)
            for term, can in zip(self.terms, is_word, strict=True)
        ]

    def terms_inside(self, text: str) -> list[bool]:
        """Returns whether the text contains each of `terms`, even inside a word."""
        plain = folded(text).lower()
        return [term in (plain if is_folded else text.lower()) for term, is_folded in self._substrings]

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
        if terms := [self.text, *self._indexable_terms] * bool(self._indexable_terms):
            in_parts = " OR ".join(phrase(term, in_parts=is_split) for term in terms for is_split in (False, True))
            whole_words = highlighted(text, " OR ".join(map(phrase, terms))) if has_parts(text) else []
            if spans := _merged([*whole_words, *highlighted(text, in_parts, in_parts=True)]):
                return spans
        return self._spans_inside_words(text)

    def _spans_inside_words(self, text: str) -> list[Span]:
        plain, spans = FoldedText(text), list[Span]()
        for term, is_folded in self._substrings:
            pattern = re.compile(re.escape(term.strip() or term), re.IGNORECASE)
            found = (match.span() for match in pattern.finditer(plain.text if is_folded else text))
            spans += (plain.original_span(*span) if is_folded else span for span in found)
        return _merged(spans)

    @cached_property
    def _phrase_patterns(self) -> list[re.Pattern[str]]:
        """Patterns for the whole query as a phrase: first as typed, and then ignoring punctuation."""
        return [_sequence_pattern(self.text.split(), r"\s+"), *_ignoring_punctuation(self.text)]

    @cached_property
    def _longest_term_patterns(self) -> list[re.Pattern[str]]:
        return _ignoring_punctuation(self._indexable_terms[0]) if self._indexable_terms else []


def _expression(term: str) -> str:
    """A term matches whole words, or parts of an identifier. A camel-case term also matches its parts in a row."""
    whole, in_parts = phrase(term), phrase(term, in_parts=True)
    return whole if whole == in_parts else f"({whole} OR {in_parts})"


def _merged(spans: list[Span]) -> list[Span]:
    """Sorts the spans, and joins those that overlap."""
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start < merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


def _ignoring_punctuation(text: str) -> list[re.Pattern[str]]:
    return [_sequence_pattern(words, r"[\W_]*+")] if (words := WORD.findall(text)) else []


def _sequence_pattern(pieces: list[str], between: str) -> re.Pattern[str]:
    before = f"(?<!{LETTER})" if _LETTER.match(pieces[0]) else ""
    after = f"(?!{LETTER})" if _LETTER.match(pieces[-1][-1]) else ""
    return re.compile(f"{before}(?i:{between.join(map(re.escape, pieces))}){after}")


class Filters(SessionFilter):
    """The filters of one search. The time range applies to the sessions, and also to each matching passage."""

    def __init__(self, *, agent: str = "", project: str = "", role: str = "", since: str = "", until: str = "") -> None:
        super().__init__(agent=agent, project=project, since=since, until=until)
        self.passage_filter = PassageFilter(frozenset(_roles(role)), self.since, self.until)


def _roles(typed: str) -> Iterator[TextRole]:
    for name in typed.lower().replace(",", " ").split():
        if name not in ROLES:
            raise RiffdError(f"there is no role {name!r}; the roles are {', '.join(ROLES)}")
        yield from ROLES[name]
