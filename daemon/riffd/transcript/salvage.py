"""Finds the whole records in a line that is not one JSON object."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass

from riffd.transcript.values import JSON_DECODER, Json

HOLE = re.compile(rb"\0{64,}")
"""NUL bytes from blocks that never reached the disk. The bytes on either side may belong to different records."""

_STRING_OR_BREAK = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[\r\n]', re.DOTALL)
_CONTROL = re.compile(rb"[\0-\x1f]")
# The pattern includes the first key, since otherwise a string that ends in a brace would match too.
_OBJECT_START = re.compile(r'\{\s*"[\w$-]+"\s*:')
_RECORD_END = re.compile(r"[\s\0]*(\{|\Z)|\0")
_PADDING = re.compile("[\0 \t\r\ufeff]*")
# A failed parse may scan the rest of the line. Only objects that a torn write left open fail, so failures are few.
_MAX_FAILURES = 200


@dataclass(frozen=True, slots=True)
class SalvagedRecord:
    """A whole record, and where its bytes are in the line."""

    start: int
    size: int
    value: Json


def salvage(line: bytes, looks_like_record: Callable[[Json], bool]) -> tuple[list[SalvagedRecord], bool]:
    """Return the line's whole records, and whether a torn fragment lies beside them.

    Raises RecursionError if too many objects are left open to look through them all.
    """
    text = line.decode(errors="surrogateescape")
    pieces: list[SalvagedRecord] = []
    torn = False
    position = kept_until = kept_bytes = failures = 0
    while match := _OBJECT_START.search(text, position):
        start = match.start()
        try:
            value, position = JSON_DECODER.raw_decode(text, start)
        except ValueError:
            position, failures = start + 1, failures + 1
            if failures > _MAX_FAILURES:
                raise RecursionError from None
            continue
        follows_fragment = not _only_padding(text, kept_until, start)
        # An object that follows a torn fragment may be nested in that fragment, and not be a record.
        if not follows_fragment or (_RECORD_END.match(text, position) and looks_like_record(value)):
            torn = torn or follows_fragment
            kept_bytes += _byte_length(text[kept_until:start])
            pieces.append(SalvagedRecord(kept_bytes, _byte_length(text[start:position]), value))
            kept_until, kept_bytes = position, kept_bytes + pieces[-1].size
    return pieces, torn or not _only_padding(text, kept_until, len(text))


def _only_padding(text: str, start: int, end: int) -> bool:
    return _PADDING.fullmatch(text, start, end) is not None


def _byte_length(text: str) -> int:
    return len(text.encode(errors="surrogateescape"))


def escaped(raw: bytes) -> bytes:
    """Join the bytes into one line, escaping the control characters in strings. Values are otherwise unchanged."""
    return _STRING_OR_BREAK.sub(lambda match: _CONTROL.sub(_escape, match[0].strip(b"\r\n")), raw)


def _escape(match: re.Match[bytes]) -> bytes:
    return json.dumps(match[0].decode())[1:-1].encode()
