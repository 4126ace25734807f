"""The ways in which a secret can be written in a file: escaped, in a wide encoding, or in base64."""

import base64
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from string import punctuation
from typing import Protocol

from riffd.base.text import mask_of
from riffd.transcript.splices import Splice

ENCODINGS = ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")
MAX_BYTES_PER_CHARACTER = 8 * len("\\u005c") * 4
"""The longest spelling is that of a backslash: doubled three times, escaped by its code, and in UTF-32."""

_MIN_TRUNCATED_LENGTH, _MAX_TRUNCATED_LENGTH = 16, 256
"""The lengths at which a truncated secret still matches. Clients truncate long prompts with an ellipsis."""
_MAX_BACKSLASHES = 8
"""Each level of JSON inside a JSON string doubles the backslashes."""
_SHORT_ESCAPES = dict(zip('"/\b\f\n\r\t', '"/bfnrt', strict=True))
_ENTITIES = {"&": ["amp"], "<": ["lt"], ">": ["gt"], '"': ["quot"], "'": ["apos", "#39", "#x27"]}
"""Clients put a command's output between XML tags, so it may be XML-escaped."""


class Spelling(Protocol):
    def may_occur(self, data: bytes, start: int, end: int) -> bool:
        """Test quickly whether the spelling can occur in this range. This rules out most data."""

    def find(self, data: bytes, start: int, end: int) -> Splice | None:
        """Return the splice that masks the first occurrence in this range."""


class EscapedText:
    """Any of several texts in one character encoding. Each character may be escaped for JSON, a URL, XML or a shell."""

    def __init__(self, texts: Sequence[str], encoding: str) -> None:
        self._texts, self._encoding = texts, encoding
        self._width = len(" ".encode(encoding))
        starts = [text[:_MIN_TRUNCATED_LENGTH] for text in texts]
        self._anchors = {max(re.findall(r"[a-zA-Z0-9]*", each), key=len).encode(encoding) for each in starts}
        self._has_null_byte = all(b"\0" in each.encode(encoding) for each in starts)
        self._backslashes = b"%b(?:%b){0,%d}" % (self._literal("\\"), self._literal("\\"), _MAX_BACKSLASHES - 1)
        self._escaped_letter = re.compile(self._literal("\\u00") + _any_of(list(map(self._literal, "34567"))))

    def may_occur(self, data: bytes, start: int, end: int) -> bool:
        if self._has_null_byte and data.find(b"\0", start, end) < 0:
            return False
        has_anchor = any(data.find(anchor, start, end) >= 0 for anchor in self._anchors)
        return has_anchor or self._escaped_letter.search(data, start, end) is not None

    def find(self, data: bytes, start: int, end: int) -> Splice | None:
        if (match := self._pattern.search(data, start, end)) is None:
            return None
        offset = match.start() + self._width * self._ends_an_escape(data, match.start())
        size = match.end() - offset
        return Splice(offset, size, mask_of(size // self._width).encode(self._encoding))

    def _ends_an_escape(self, data: bytes, position: int) -> bool:
        """Whether the character is, for example, the `n` of a newline, which must stay for the JSON to be valid."""
        if not data.startswith(tuple(letter.encode(self._encoding) for letter in "bfnrt/"), position):
            return False
        backslash, count = "\\".encode(self._encoding), 0
        while count < 64 and data.endswith(backslash, 0, max(0, position - count * self._width)):
            count += 1
        return count % 2 == 1

    @cached_property
    def _pattern(self) -> re.Pattern[bytes]:
        """The pattern is compiled lazily: a long secret takes seconds, and most encodings are never needed."""
        return re.compile(b"|".join(map(self._text_pattern, self._texts)))

    def _text_pattern(self, text: str) -> bytes:
        units = list(map(self._character_pattern, re.findall(r"\\+|.", text, re.DOTALL)))
        # Fewer characters before an ellipsis may be a placeholder, as in `Bearer ...`.
        needed = max(_MIN_TRUNCATED_LENGTH, min(len(units) // 2, 2 * _MIN_TRUNCATED_LENGTH))
        truncatable = [*units[needed:_MAX_TRUNCATED_LENGTH], b"".join(units[_MAX_TRUNCATED_LENGTH:])]
        ellipses = [self._literal("…"), self._literal("..."), self._backslashes + self._literal("u2026")]
        at_ellipsis = b"(?=%b)" % b"|".join(ellipses)
        return b"".join([*units[:needed], *(_any_of([unit, at_ellipsis]) for unit in truncatable if unit)])

    def _character_pattern(self, character: str) -> bytes:
        """A run of backslashes counts as one character."""
        literal, backslashes = self._literal, self._backslashes
        if character[0] == "\\":
            one = _any_of([literal("\\u005") + self._hex("c"), literal("\\"), literal("%") + self._hex("5c")])
            return b"%b{%d,%d}" % (one, len(character), _MAX_BACKSLASHES * len(character))
        codes = character.encode("utf-16-be").hex(" ", 2).split()
        forms = [literal(character), b"".join(backslashes + literal("u") + self._hex(code) for code in codes)]
        if character in _SHORT_ESCAPES:
            forms.append(backslashes + literal(_SHORT_ESCAPES[character]))
        elif character in f"{punctuation} ":
            forms.append(backslashes + literal(character))  # The escape of a shell or of a regular expression.
        forms[:0] = [literal(f"&{entity};") for entity in _ENTITIES.get(character, ())]
        if not (character.isascii() and character.isalnum()):
            forms.insert(0, b"".join(literal("%") + self._hex(f"{byte:02x}") for byte in character.encode()))
        carriage_return = _any_of([literal("\r"), backslashes + literal("r")]) + b"?"
        return (carriage_return if character == "\n" else b"") + _any_of(forms)

    def _literal(self, text: str) -> bytes:
        return re.escape(text.encode(self._encoding))

    def _hex(self, digits: str) -> bytes:
        return b"(?i:%b)" % self._literal(digits)


def _any_of(patterns: list[bytes]) -> bytes:
    return b"(?:%b)" % b"|".join(patterns)


class Base64Text:
    """One base64 form of a text. It is replaced by the same form of the mask, so the data still decodes."""

    def __init__(self, encoded: bytes, mask: bytes) -> None:
        self._encoded, self._mask = encoded, mask

    def may_occur(self, data: bytes, start: int, end: int) -> bool:
        return True

    def find(self, data: bytes, start: int, end: int) -> Splice | None:
        offset = data.find(self._encoded, start, end)
        return Splice(offset, len(self._encoded), self._mask) if offset >= 0 else None


def base64_spellings(text: str) -> Iterator[Base64Text]:
    """Base64 encodes three bytes at a time, so a text has three forms in each alphabet, depending on its offset."""
    data = text.encode()
    mask = mask_of(len(data)).encode()
    for offset in range(3):
        # These characters depend on the text alone. The one on each side shares its bits with a neighbouring byte.
        own = slice((8 * offset + 5) // 6, 8 * (offset + len(data)) // 6)
        forms = {
            encode(bytes(offset) + data)[own]: encode(bytes(offset) + mask)[own]
            for encode in (base64.urlsafe_b64encode, base64.standard_b64encode)
        }
        yield from (Base64Text(*form) for form in forms.items())
