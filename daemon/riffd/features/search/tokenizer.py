"""Tokenization and highlighting, shared by the index and by queries.

Text is folded here, and FTS5 only splits it at ASCII punctuation, lowers ASCII letters and stems. FTS5's own
`unicode61` knows Unicode 6.1, so it takes a newer emoji for a letter. It also removes accents from Latin letters only.
"""

import re
import sqlite3
import threading
import unicodedata
from bisect import bisect_right
from functools import cache, lru_cache

TOKENIZER = "porter ascii"

# Thai, Lao, Myanmar, Khmer, Japanese, Chinese and Korean do not delimit words, so each character is one token.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3\uf900-\ufaff"
    "\uff66-\uff9f\U00020000-\U0003ffff"
)
LETTER = f"[^\\W_{_UNSPACED}]"
WORD = re.compile(f"{LETTER}+|[^\\W_]")

_OPEN, _CLOSE = "\2", "\3"
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]").match
_COLOUR = re.compile("\x1b\\[[0-9;]*[A-Za-z]")
_RESERVED = re.compile(f"[\0{_OPEN}{_CLOSE}]")
_TOKEN = re.compile("[0-9A-Za-z\x80-\U0010ffff]+")
_ASCII = bytes(range(128))
_MAX_REPLACEMENTS = 40
"""Up to this many distinct characters, one `replace` for each is faster than `translate`."""

# Unicode does not decompose these letters, but people type them without their strokes and ligatures.
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ħ": "h", "\u0131": "i", "æ": "ae", "œ": "oe"})
# The combining classes of overlays, the nukta, the points of Hebrew, Arabic and Syriac, and all general accents.
_ACCENT_CLASSES = frozenset({1, 7, *range(10, 37), *range(200, 255)})
# The soft hyphen, the Arabic tatweel, joiners and variation selectors change only how a word looks.
_IS_IGNORED = re.compile("[\xad\u034f\u0640\u200c\u200d\u2060\ufe00-\ufe0f\U000e0100-\U000e01ef]").match

_SHAPES = bytes(
    ord("A" if each.isupper() else "a" if each.isalnum() else " ") for each in (bytes([code]) for code in range(256))
)
"""A translation table that leaves `A` for a capital, `a` for a small letter or a digit, and else a space."""
_FIRST_HUMP = re.compile(rb"A(?:(?<=a.)|(?<=A.)a)[aA]*")
_HUMP = re.compile("(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_LONGEST_IDENTIFIER = 80
"""A longer word is taken for encoded data, and is not split."""
_BETWEEN_IDENTIFIERS = " \ue000 "
"""A token that no folded text has. It keeps a phrase from running from one identifier into the next."""

_scratch_lock = threading.Lock()

Span = tuple[int, int]


def without_colours(text: str) -> str:
    """Replaces ANSI colour codes with spaces of the same length. A code's last letter would join the next word."""
    return _COLOUR.sub(lambda code: " " * len(code[0]), text) if "\x1b" in text else text


def folded(text: str) -> str:
    """Returns the text as the index sees it: without accents, and with only ASCII between its words.

    ASCII capitals are kept, because they mark the parts of an identifier.
    """
    if (text := without_colours(text)).isascii():
        return text
    # Most text has only a few distinct characters beyond ASCII, and this finds them several times faster than a regex.
    others = text.encode(errors="surrogatepass").translate(None, _ASCII).decode(errors="surrogatepass")
    if not unicodedata.is_normalized("NFC", others):
        others = text = unicodedata.normalize("NFC", text)
    changes = {each: plain for each in set(others) if (plain := _folded_character(each)) != each}
    if len(changes) > _MAX_REPLACEMENTS:
        return text.translate(str.maketrans(changes))
    for each in sorted(changes):
        text = text.replace(each, changes[each])
    return text


@lru_cache(1 << 14)
def _folded_character(character: str) -> str:
    if character.isascii():
        return character
    if _IS_IGNORED(character):
        return ""
    if unicodedata.category(character)[0] not in "LMN":
        return " "
    if _IS_UNSPACED(character):
        return f" {unicodedata.normalize('NFKC', character)} "
    decomposed = unicodedata.normalize("NFKD", character)
    letters = "".join(each for each in decomposed if unicodedata.combining(each) not in _ACCENT_CLASSES)
    plain = letters.casefold().translate(_PLAIN_LETTERS)
    plain = "".join(each if unicodedata.category(each)[0] in "LMN" else " " for each in plain)
    return plain.capitalize() if character.isupper() and plain.isascii() else plain


def words_in(text: str) -> list[str]:
    """Returns the text's folded words in lower case, without stemming them."""
    return _TOKEN.findall(folded(text).lower())


def index_columns(text: str) -> tuple[str, str]:
    """Returns the folded text, and the parts of each of its distinct camel-case identifiers."""
    data = (plain := folded(text)).encode()
    shapes = data.translate(_SHAPES)
    identifiers = [data[shapes.rfind(32, 0, hump.start()) + 1 : hump.end()] for hump in _FIRST_HUMP.finditer(shapes)]
    distinct = (each for each in dict.fromkeys(identifiers) if len(each) <= _LONGEST_IDENTIFIER)
    return plain, _BETWEEN_IDENTIFIERS.join(filter(None, map(_parts_of, distinct))) if identifiers else ""


@lru_cache(1 << 13)
def _parts_of(identifier: bytes) -> str:
    parts, count = _HUMP.subn(" ", identifier.decode())
    return parts if count else ""


def has_parts(text: str) -> bool:
    """Whether the text has a camel-case identifier."""
    return _HUMP.search(folded(text)) is not None


def phrase(text: str, *, in_parts: bool = False) -> str:
    """Quotes text as an FTS5 phrase, in which nothing is an operator. `in_parts` splits its identifiers."""
    plain = folded(_RESERVED.sub(" ", text))
    return '"' + " ".join(_TOKEN.findall(_HUMP.sub(" ", plain) if in_parts else plain)).lower() + '"'


class FoldedText:
    """A folded text that can map its offsets back to the original. It is slower than `folded`."""

    def __init__(self, original: str, *, in_parts: bool = False) -> None:
        pieces, self._starts, self._origins = list[str](), list[int](), list[Span]()
        size, original = 0, _RESERVED.sub(" ", without_colours(original))
        for start, end in _clusters(original):
            if piece := folded(original[start:end]):
                pieces.append(piece)
                self._starts.append(size)
                self._origins.append((start, end))
                size += len(piece)
            elif self._origins:  # An accent belongs to the letter before it.
                self._origins[-1] = self._origins[-1][0], end
        self._is_ascii = [original[start].isascii() for start, _ in self._origins]
        self.text = "".join(pieces)
        humps = _HUMP.finditer(self.text) if in_parts else ()
        self._gaps = [hump.start() + count for count, hump in enumerate(humps)]
        """The offsets of the spaces that split identifiers."""
        self.text = _HUMP.sub(" ", self.text) if in_parts else self.text

    def original_span(self, start: int, end: int) -> Span:
        return self._origin_of(start)[0], self._origin_of(end - 1)[1]

    def _origin_of(self, offset: int) -> Span:
        offset -= bisect_right(self._gaps, offset)
        number = bisect_right(self._starts, offset) - 1
        start, end = self._origins[number]
        if not self._is_ascii[number]:
            return start, end
        following = self._starts[number + 1 : number + 2] or [len(self.text) - len(self._gaps)]
        position = start + offset - self._starts[number]
        return position, end if offset + 1 == following[0] else position + 1


def _clusters(text: str) -> list[Span]:
    """Splits text into runs of ASCII, and other characters, each with the marks and Hangul jamo that join it."""
    spans: list[Span] = []
    for found in re.finditer("[\0-\x7f]+|.", text, re.DOTALL):
        joins = unicodedata.category(first := found[0][0])[0] == "M" or "\u1160" <= first <= "\u11ff"
        if joins and spans and not text[spans[-1][0]].isascii():
            spans[-1] = spans[-1][0], found.end()
        else:
            spans.append(found.span())
    return spans


def highlighted(text: str, expression: str, *, in_parts: bool = False) -> list[Span]:
    """Returns the spans at which the index would match the expression in this text, or in its identifiers' parts."""
    plain = FoldedText(text, in_parts=in_parts)
    with _scratch_lock:
        try:
            _scratch().execute("INSERT INTO one VALUES (?)", [plain.text])
            marking = "SELECT highlight(one, 0, ?, ?) FROM one(?)"
            row = _scratch().execute(marking, [_OPEN, _CLOSE, expression]).fetchone()
        finally:
            _scratch().rollback()
    marks = re.finditer(f"{_OPEN}[^{_CLOSE}]*{_CLOSE}", row[0] if row else "")
    return [plain.original_span(mark.start() - 2 * n, mark.end() - 2 * n - 2) for n, mark in enumerate(marks)]


@cache
def _scratch() -> sqlite3.Connection:
    scratch = sqlite3.connect(":memory:", check_same_thread=False)
    scratch.execute(f"CREATE VIRTUAL TABLE one USING fts5(text, tokenize='{TOKENIZER}', columnsize=0)")
    return scratch
