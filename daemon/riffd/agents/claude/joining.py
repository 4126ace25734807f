"""Puts together a record that raw newlines have split, or that holds other raw control characters."""

import json
import re
from typing import Any

from riffd.agents.claude.decoding import looks_like_record
from riffd.transcript.salvage import HOLE, escaped
from riffd.transcript.values import JSON_DECODER, Json

_ESCAPE = re.compile(rb"\\.", re.DOTALL)
_NAMES = frozenset(("type", "role", "id", "tool_use_id", "model", "uuid", "parentUuid", "sessionId", "timestamp"))


class OpenRecord:
    """The lines since one that starts an object. Each is scanned once, and the whole is parsed once."""

    def __init__(self, line: int, offset: int, bad_lines_before: int, behind: tuple[tuple[int, int], ...] = ()) -> None:
        self.line = line
        self.offset = offset
        self.bad_lines_before = bad_lines_before
        self.behind = behind
        """The offset and size of each whole record that it is glued to."""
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
        """The record, unless anything suggests that these are the remains of several."""
        if HOLE.search(self._data):
            return None
        try:
            value = _decode(escaped(bytes(self._data)).decode(errors="replace"))
        except (ValueError, RecursionError):
            return None
        message = value.get("message")
        role = message.get("role") if isinstance(message, dict) else None
        is_miscast = value.get("type") in ("user", "assistant") and role not in (None, value["type"])
        return value if looks_like_record(value) and not is_miscast else None


def _sound_object(pairs: list[tuple[str, Any]]) -> Json:
    """A seam between two records repeats a key, or falls in a key or a name."""
    value = dict(pairs)
    names = (name for key in _NAMES & value.keys() if isinstance(name := value[key], str))
    if len(value) < len(pairs) or not "".join([*value, *names]).isprintable():
        raise ValueError("not one record")
    return value


_decode = json.JSONDecoder(object_pairs_hook=_sound_object, parse_constant=JSON_DECODER.parse_constant).decode
