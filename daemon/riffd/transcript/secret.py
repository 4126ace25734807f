"""A secret, found however it is escaped, and covered by as many bytes, so that no offset in a file moves."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from string import punctuation

from riffd.errors import RiffdError
from riffd.text import unicode_forms
from riffd.transcript.source import Patched, Source, Splice, chunks

MIN_CHARACTERS, MAX_CHARACTERS = 8, 16_384
_MIN_DISTINCT = 5
_WORDS_UP_TO = 15
_LINE_OF_A_KEY = re.compile(r"\S{24,}")
_CUT_FROM, _CUT_UP_TO = 16, 256
"""Clients cut long prompts short, and end them in an ellipsis."""

_MARK = b"[REDACTED]"
_NO_THINKING = b'{"type":"text","text":"[REDACTED thinking]"}'
_BACKSLASHES = rb"\\\\{0,7}"
"""Each level of JSON inside a JSON string doubles them."""
_SHORT_ESCAPES = dict(zip('"/\b\f\n\r\t', '"/bfnrt', strict=True))
_ENTITIES = {"&": "amp", "<": "lt", ">": "gt", '"': "quot", "'": "apos|#39|#x27"}
"""Clients put a command's output between tags."""
_AT_AN_ELLIPSIS = rb"(?=\xe2\x80\xa6|\.\.\.|\\+u2026)"
_ESCAPED_LETTER = re.compile(rb"\\u00[3-7]")
_FLAT_OBJECT = re.compile(rb'\{(?: ?"\w++": ?(?:"(?:[^"\\\n]++|\\.)*+"|true|false|null),?)++\}')
_IS_THINKING = re.compile(rb'"type": ?"thinking"')
SIGNATURE = re.compile(rb'"(?:signature|thinkingSignature|thoughtSignature|encrypted_content)": ?"[^"]')


class Secret:
    """Its text is in no message, and not in its `repr`."""

    def __init__(self, typed: str) -> None:
        """As people paste it: quoted, or with a line's end. Each long line of one that has several counts by itself."""
        self.text = text = typed.replace("\r\n", "\n").strip("\ufeff \t\r\n\"'`\\")
        _check(text)
        long_lines = filter(_LINE_OF_A_KEY.fullmatch, map(str.strip, text.split("\n")))
        parts = sorted({*unicode_forms(text), *long_lines}, key=_longest_first)
        self._pattern = re.compile(b"|".join(map(_spellings, parts)))
        self._anchors = {max(re.findall(rb"[a-zA-Z0-9]*", part[:_CUT_FROM].encode()), key=len) for part in parts}
        self._lines = text.count("\n") + 1
        if self.is_in(_MARK + b"*" * len(text)) or self.is_in(_NO_THINKING):
            raise RiffdError("that is what riffd puts in a secret's place")

    @property
    def looks_random(self) -> bool:
        """Enough to be a key, however often it occurs."""
        digits, capitals, small = (sum(map(test, self.text)) for test in (str.isdigit, str.isupper, str.islower))
        is_constant = "_" in self.text and not small
        is_dense = len(self.text) > _WORDS_UP_TO and (digits >= 3 or (capitals >= 4 and not is_constant))
        return " " not in self.text and (is_dense or all((digits, capitals, small)))

    def is_in(self, data: bytes) -> bool:
        return any(self._matches(data))

    def _matches(self, data: bytes) -> Iterable[re.Match[bytes]]:
        may_match = any(anchor in data for anchor in self._anchors) or _ESCAPED_LETTER.search(data)
        return self._pattern.finditer(data) if may_match else ()

    def splices(self, pieces: Iterable[bytes]) -> Iterator[Splice]:
        """What covers it, in order. Any split of the same bytes gives the same."""
        start, held = 0, bytearray()
        for piece in chain(pieces, [None]):
            held += piece or b""
            if piece is not None and b"\n" not in piece:
                continue
            end = len(held) if piece is None else _before_last_lines(held, self._lines)
            for splice in self._covers(bytes(held), end):
                yield splice._replace(offset=start + splice.offset)
                end = max(end, splice.offset + splice.size)
            start += end
            del held[:end]

    def _covers(self, data: bytes, before: int) -> Iterator[Splice]:
        covered, line_end, thinking = 0, 0, list[range]()
        for match in self._matches(data):
            start, end = match.span()
            if start >= before:
                return
            if start >= line_end:
                line_end = data.find(b"\n", start) + 1 or len(data)
                thinking = _signed_thinking(data, data.rfind(b"\n", 0, start) + 1, line_end)
            if start < covered:
                continue
            # Its signature would no longer fit, and holds the same text in encrypted form.
            if block := next((each for each in thinking if start in each), None):
                covered = block.stop
                yield Splice(block.start, len(block), _NO_THINKING.ljust(len(block)))
            else:
                start += _ends_an_escape(data, start)
                yield Splice(start, end - start, (_MARK * (end - start >= len(_MARK))).ljust(end - start, b"*"))

    def covered(self, source: Source) -> Patched:
        return Patched(source, list(self.splices(chunks(source))))

    def cover(self, data: bytes) -> bytes:
        result = bytearray(data)
        for offset, size, mark in self._covers(data, len(data)):
            result[offset : offset + size] = bytes(mark)
        return bytes(result)

    def cover_text(self, text: str) -> str:
        return self.cover(text.encode(errors="surrogatepass")).decode(errors="surrogatepass")


def _check(text: str) -> None:
    if not text:
        raise RiffdError("no secret was given; riffd reads it from stdin")
    if len(text) > MAX_CHARACTERS:
        raise RiffdError(f"that is longer than {MAX_CHARACTERS:,} characters; give the secret alone")
    if "\0" in text or text != text.encode(errors="replace").decode():
        raise RiffdError("that is not UTF-8 text")
    if len(text) < MIN_CHARACTERS or len(set(text)) < _MIN_DISTINCT:
        raise RiffdError(
            f"that is too short to remove safely: it takes {MIN_CHARACTERS} characters, "
            f"{_MIN_DISTINCT} of them different, or it would match ordinary text"
        )
    if len(text) <= _WORDS_UP_TO and re.fullmatch(r"[A-Z]?[a-z_ -]+|[A-Z_ -]+", text):
        raise RiffdError("that looks like a common word, and removing it would shred ordinary text")


def _longest_first(part: str) -> tuple[int, str]:
    return -len(part), part


def _spellings(text: str) -> bytes:
    units = list(map(_spellings_of_one, re.findall(r"\\+|.", text, re.DOTALL)))
    needed = max(_CUT_FROM, min(len(units) // 2, 2 * _CUT_FROM))  # Less may be a placeholder, as in `Bearer ...`.
    may_be_cut = [*units[needed:_CUT_UP_TO], b"".join(units[_CUT_UP_TO:])]
    return b"".join([*units[:needed], *(b"(?:%b|%b)" % (unit, _AT_AN_ELLIPSIS) for unit in may_be_cut if unit)])


def _spellings_of_one(character: str) -> bytes:
    """Or of a run of backslashes."""
    if character[0] == "\\":
        return rb"(?:\\(?:u005[cC])?|%%5[cC]){%d,%d}" % (len(character), 8 * len(character))
    codes = character.encode("utf-16-be").hex(" ", 2).encode().split()
    forms = [re.escape(character.encode()), b"".join(_BACKSLASHES + b"u(?i:%b)" % code for code in codes)]
    if character in _SHORT_ESCAPES:
        forms.append(_BACKSLASHES + _SHORT_ESCAPES[character].encode())
    elif character in f"{punctuation} ":
        forms.append(_BACKSLASHES + re.escape(character.encode()))  # As for a shell, or in a pattern.
    if character in _ENTITIES:
        forms.insert(0, b"&(?:%b);" % _ENTITIES[character].encode())
    if not (character.isascii() and character.isalnum()):
        forms.insert(0, b"".join(b"%%(?i:%02x)" % byte for byte in character.encode()))  # As in a URL.
    return (rb"(?:\r|%br)?" % _BACKSLASHES if character == "\n" else b"") + b"(?:%b)" % b"|".join(forms)


def _before_last_lines(data: bytearray, count: int) -> int:
    """The start of the lines in which a match could begin, and go on in bytes that are yet to come."""
    end = len(data)
    for _ in range(count):
        end = max(0, data.rfind(b"\n", 0, end))
    return end + 1 if end else 0


def _signed_thinking(data: bytes, start: int, end: int) -> list[range]:
    if not _IS_THINKING.search(data, start, end):
        return []
    objects = (each for each in _FLAT_OBJECT.finditer(data, start, end) if len(each[0]) >= len(_NO_THINKING))
    return [range(*each.span()) for each in objects if _IS_THINKING.search(each[0]) and SIGNATURE.search(each[0])]


def _ends_an_escape(data: bytes, position: int) -> bool:
    """Such as the `n` of a newline, which must stay for the JSON to be valid."""
    before = data[max(0, position - 64) : position]
    return data[position] in b"bfnrt/" and (len(before) - len(before.rstrip(b"\\"))) % 2 == 1
