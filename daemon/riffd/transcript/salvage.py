"""Finds the whole records in a line that is not one JSON object."""

import re
from dataclasses import dataclass

from riffd.transcript.records import JSON_DECODER, METADATA_TYPES, Json

HOLE = re.compile(rb"\0{64,}")
"""Blocks that never reached the disk. The two sides may belong to different records."""

# With the key, since a string that ends in a brace would match too.
_OBJECT_START = re.compile(r'\{\s*"[\w$-]+"\s*:')
_RECORD_END = re.compile(r"[\s\0]*(\{|\Z)|\0")
_PADDING = re.compile("[\0 \t\r\ufeff]*")
# A failed parse may cost the rest of the line. Only objects left open by a tear fail, so few do.
_MAX_FAILURES = 200


@dataclass(frozen=True, slots=True)
class Piece:
    """A whole record, and where its bytes are in the line."""

    start: int
    size: int
    value: Json


def salvage(line: bytes) -> tuple[list[Piece], bool]:
    """Return the line's whole records, and whether a torn fragment lies beside them.

    Raises RecursionError if too many objects are left open to look through them all.
    """
    text = line.decode(errors="surrogateescape")
    pieces: list[Piece] = []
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
        # After a fragment, an object may just as well be a part of it.
        if not follows_fragment or (_RECORD_END.match(text, position) and looks_like_record(value)):
            torn = torn or follows_fragment
            kept_bytes += _byte_length(text[kept_until:start])
            pieces.append(Piece(kept_bytes, _byte_length(text[start:position]), value))
            kept_until, kept_bytes = position, kept_bytes + pieces[-1].size
    return pieces, torn or not _only_padding(text, kept_until, len(text))


def is_nearly_json(line: bytes) -> bool:
    """Whether it is a message from start to end, with only a slip of an editor or a script, such as a stray quote."""
    line = line.strip()
    has_both_ends = line.startswith(b"{") and line.endswith(b"}") and line.count(b"{") == line.count(b"}")
    return has_both_ends and b'"message"' in line and b'"uuid"' in line and b"\0" not in line


def _only_padding(text: str, start: int, end: int) -> bool:
    return _PADDING.fullmatch(text, start, end) is not None


def looks_like_record(value: Json) -> bool:
    # Progress records embed messages that have a uuid, but never a parentUuid.
    kind = value.get("type")
    return isinstance(kind, str) and ("parentUuid" in value or "sessionId" in value or kind in METADATA_TYPES)


def _byte_length(text: str) -> int:
    return len(text.encode(errors="surrogateescape"))
