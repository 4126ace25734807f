"""Finds a secret however it is written, and masks it with as many bytes, so that no offset in a file moves."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from riffd.base.errors import RiffdError
from riffd.base.source import Source, chunks
from riffd.base.text import MARK, unicode_forms
from riffd.transcript.spellings import (
    ENCODINGS,
    MAX_BYTES_PER_CHARACTER,
    EscapedText,
    Spelling,
    base64_spellings,
)
from riffd.transcript.splices import Patched, Splice

MIN_CHARACTERS, MAX_CHARACTERS = 8, 16_384
_MIN_DISTINCT = 5
_MAX_WORD_LENGTH = 15
_LINE_OF_A_KEY = re.compile(r"\S{24,}")
_SEPARATOR = "\n\x1e\n"
"""It joins the texts of several secrets, so that one job can hold them all."""
_WINDOW_BYTES = 8 << 20
"""How much of a stream is searched at a time."""
_MAX_THINKING_BYTES = 4 << 20
"""No model writes a longer thinking block. In a block that is longer, only the secret itself is masked."""

_THINKING_PLACEHOLDER = b'{"type":"text","text":"[REDACTED thinking]"}'
_FLAT_OBJECT = re.compile(rb'\{(?: ?"\w++": ?(?:"(?:[^"\\\n]++|\\.)*+"|true|false|null),?)++\}')
_IS_THINKING = re.compile(rb'"type": ?"thinking"')
SIGNATURE = re.compile(rb'"(?:signature|thinkingSignature|thoughtSignature|encrypted_content)": ?"[^"]')


class Secret:
    """A secret, or several, to find and mask. Its text never appears in an error message or in the `repr`."""

    def __init__(self, typed: str) -> None:
        """Accept the secret as people paste it, with quotation marks or a line ending around it.

        Each long line of a multi-line secret is also searched for by itself.
        """
        texts = (each.strip("\ufeff \t\r\n\"'`\\") for each in typed.replace("\r\n", "\n").split(_SEPARATOR))
        self.texts = sorted(set(texts), key=_longest_first)
        self.text = _SEPARATOR.join(self.texts)
        self._spellings: list[Spelling] = []
        self._longest_match = 0
        for text in self.texts:
            self._add(text)
        if self.is_in(MARK.encode() + b"*" * len(self.texts[0])) or self.is_in(_THINKING_PLACEHOLDER):
            raise RiffdError("that is what riffd puts in a secret's place")

    @classmethod
    def several(cls, secrets: "Sequence[Secret]") -> "Secret":
        return cls(_SEPARATOR.join(each.text for each in secrets)) if secrets[1:] else secrets[0]

    @property
    def members(self) -> "list[Secret]":
        return list(map(Secret, self.texts)) if self.texts[1:] else [self]

    @property
    def is_found_by_line(self) -> bool:
        """Whether it would also be found as one line of a longer secret."""
        return _LINE_OF_A_KEY.fullmatch(self.text) is not None

    def _add(self, text: str) -> None:
        _check(text)
        long_lines = filter(_LINE_OF_A_KEY.fullmatch, map(str.strip, text.split("\n")))
        parts = sorted({*unicode_forms(text), *long_lines}, key=_longest_first)
        self._spellings += [EscapedText(parts, encoding) for encoding in ENCODINGS]
        self._spellings += base64_spellings(text)
        self._longest_match = max(self._longest_match, MAX_BYTES_PER_CHARACTER * (len(parts[0]) + 1))

    @property
    def looks_random(self) -> bool:
        """Whether the secret is random enough to be a key, however often it occurs.

        Several secrets count as random, because each of them is judged by itself.
        """
        if self.texts[1:]:
            return True
        digits, capitals, small = (sum(map(test, self.text)) for test in (str.isdigit, str.isupper, str.islower))
        is_constant = "_" in self.text and not small
        is_dense = len(self.text) > _MAX_WORD_LENGTH and (digits >= 3 or (capitals >= 4 and not is_constant))
        return " " not in self.text and (is_dense or all((digits, capitals, small)))

    def is_in(self, data: bytes) -> bool:
        return any(self._splices_in(data, 0, len(data)))

    def splices(self, pieces: Iterable[bytes]) -> Iterator[Splice]:
        """Yield the splices that mask the secret, in order. They do not depend on how the bytes are chunked.

        Memory is bounded whatever a line's length: the search goes a window at a time, with enough context on each side
        for the longest match and for a thinking block around it.
        """
        context = max(self._longest_match, _MAX_THINKING_BYTES)
        held, held_offset, held_size, start = list[bytes](), 0, 0, 0
        for piece in chain(pieces, [None]):
            if piece is not None:
                held.append(piece)
                held_size += len(piece)
                if held_size < start + _WINDOW_BYTES + context:
                    continue
            held = [b"".join(held)]
            end = held_size if piece is None else held_size - context
            for splice in self._splices_in(held[0], start, end):
                yield splice._replace(offset=held_offset + splice.offset)
                end = max(end, splice.offset + splice.size)
            dropped = max(0, end - context)
            held = [held[0][dropped:]]
            held_offset, held_size, start = held_offset + dropped, held_size - dropped, end - dropped

    def _splices_in(self, data: bytes, start: int, end: int) -> Iterator[Splice]:
        """Mask the occurrences that begin in this range. The rest of the data is their context."""
        limit, line_end, thinking = end + self._longest_match, 0, list[range]()
        spellings = (each for each in self._spellings if each.may_occur(data, start, limit))
        upcoming = {each: found for each in spellings if (found := each.find(data, start, limit))}
        masked_to = 0
        while upcoming and (splice := min(upcoming.values(), key=lambda each: each.offset)).offset < end:
            if splice.offset >= line_end:
                line_end = data.find(b"\n", splice.offset) + 1 or len(data)
                thinking = _signed_thinking(data, data.rfind(b"\n", 0, splice.offset) + 1, line_end)
            # A signed thinking block is replaced whole: its signature would no longer match, and holds the same text in
            # encrypted form.
            if block := next((each for each in thinking if splice.offset in each and each.start >= masked_to), None):
                splice = Splice(block.start, len(block), _THINKING_PLACEHOLDER.ljust(len(block)))
            yield splice
            masked_to = splice.offset + splice.size
            upcoming = {
                spelling: following
                for spelling, found in upcoming.items()
                if (following := found if found.offset >= masked_to else spelling.find(data, masked_to, limit))
            }

    def masked(self, source: Source) -> Patched:
        return Patched(source, list(self.splices(chunks(source))))

    def mask(self, data: bytes) -> bytes:
        result = bytearray(data)
        for offset, size, mark in self._splices_in(data, 0, len(data)):
            result[offset : offset + size] = bytes(mark)
        return bytes(result)

    def mask_text(self, text: str) -> str:
        return self.mask(text.encode(errors="surrogatepass")).decode(errors="surrogatepass")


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
    if len(text) <= _MAX_WORD_LENGTH and re.fullmatch(r"[A-Z]?[a-z_ -]+|[A-Z_ -]+", text):
        raise RiffdError("that looks like a common word, and removing it would shred ordinary text")


def _longest_first(part: str) -> tuple[int, str]:
    return -len(part), part


def _signed_thinking(data: bytes, start: int, end: int) -> list[range]:
    if not _IS_THINKING.search(data, start, end):
        return []
    sizes = range(len(_THINKING_PLACEHOLDER), _MAX_THINKING_BYTES + 1)
    objects = (each for each in _FLAT_OBJECT.finditer(data, start, end) if each.end() - each.start() in sizes)
    return [range(*each.span()) for each in objects if _IS_THINKING.search(each[0]) and SIGNATURE.search(each[0])]
