"""Reassembles a record that was split by raw newlines, or that contains other raw control characters."""

import json
import re
from typing import Any

from riffd.agents.claude.decoding import looks_like_record
from riffd.transcript.salvage import HOLE, escaped
from riffd.transcript.values import JSON_DECODER, Json

_ESCAPE = re.compile(rb"\\.", re.DOTALL)
_IDENTIFIER_KEYS = frozenset(
    ("type", "role", "id", "tool_use_id", "model", "uuid", "parentUuid", "sessionId", "timestamp")
)


class OpenRecord:
    """Accumulates the lines of an unfinished JSON object. Each line is scanned once, and the whole is parsed once."""

    def __init__(
        self, line: int, offset: int, bad_lines_before: int, preceding: tuple[tuple[int, int], ...] = ()
    ) -> None:
        self.line = line
        self.offset = offset
        self.bad_lines_before = bad_lines_before
        self.preceding = preceding
        """The offset and size of each whole record that precedes this one on its first line."""
        self._data = bytearray()
        self._depth = 0
        self._in_string = False

    @property
    def size(self) -> int:
        return len(self._data) - 1

    @property
    def is_closed(self) -> bool:
        return self._depth <= 0 and not self._in_string

    def add(self, line: bytes) -> None:
        self._data += line + b"\n"
        parts = _ESCAPE.sub(b"", line).split(b'"')
        outside = b"".join(parts[self._in_string :: 2])
        self._depth += outside.count(b"{") - outside.count(b"}")
        self._in_string ^= len(parts) % 2 == 0

    def record(self) -> Json | None:
        """Return the record, or None if the lines look like the remains of several records."""
        if HOLE.search(self._data):
            return None
        try:
            value = _decode(escaped(bytes(self._data)).decode(errors="replace"))
        except (ValueError, RecursionError):
            return None
        message = value.get("message")
        role = message.get("role") if isinstance(message, dict) else None
        has_role_mismatch = value.get("type") in ("user", "assistant") and role not in (None, value["type"])
        return value if looks_like_record(value) and not has_role_mismatch else None


def _validated_object(pairs: list[tuple[str, Any]]) -> Json:
    """Reject an object that is made of parts of two records.

    Where two records meet, either a key is repeated, or a control character falls inside a key or an identifier.
    """
    value = dict(pairs)
    names = (name for key in _IDENTIFIER_KEYS & value.keys() if isinstance(name := value[key], str))
    if len(value) < len(pairs) or not "".join([*value, *names]).isprintable():
        raise ValueError("not one record")
    return value


_decode = json.JSONDecoder(object_pairs_hook=_validated_object, parse_constant=JSON_DECODER.parse_constant).decode
