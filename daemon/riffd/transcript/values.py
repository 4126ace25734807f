"""Reads and writes JSON as JavaScript does, and looks up values in JSON of unknown shape."""

import json
import math
import re
from typing import Any, Final

import msgspec

from riffd.base.text import SURROGATE, encodable

Json = dict[str, Any]
JsonPath = tuple[str | int, ...]
"""The keys and indexes that lead to a value inside a record."""


def parse(raw: bytes) -> Any:
    """Parse a line as JavaScript does: lone surrogates and invalid UTF-8 pass, NaN does not."""
    try:
        return msgspec.json.decode(raw)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return JSON_DECODER.decode(raw.decode(errors="replace"))


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")


def _finite(number: str) -> float | None:
    """Return None for a number such as 1e400, which JavaScript reads as infinity and writes as null."""
    return value if math.isfinite(value := float(number)) else None


JSON_DECODER: Final = json.JSONDecoder(parse_constant=_refuse, parse_float=_finite)


def serialise(value: object) -> str:
    """Write compact JSON as the client does. Lone surrogates are escaped, since UTF-8 cannot hold them."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return SURROGATE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def has_lone_surrogate(value: object) -> bool:
    # Parsing joins well-formed pairs, so a surrogate that is left is alone.
    return SURROGATE.search(json.dumps(value, ensure_ascii=False)) is not None


def parse_encodable(data: bytes) -> object:
    """Parse a client's JSON, replacing each lone surrogate with U+FFFD."""
    return json.loads(encodable(json.dumps(parse(data), ensure_ascii=False)))


def parse_or_none(raw: bytes) -> Any:
    """Parse JSON whose strings can all be encoded, or return None if it is unreadable."""
    try:
        try:
            return msgspec.json.decode(raw)
        except (msgspec.DecodeError, UnicodeDecodeError):
            return parse_encodable(raw)
    except (ValueError, RecursionError):
        return None


def value_at(value: object, *path: str | int) -> Any:
    """Return the value at `path`, or None if the record has another shape."""
    for step in path:
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and isinstance(step, int) and step < len(value):
            value = value[step]
        else:
            return None
    return value


def string_at(value: object, *path: str | int) -> str | None:
    found = value_at(value, *path)
    return found if isinstance(found, str) else None


def decode(raw: bytes) -> str:
    """Bytes that are not UTF-8 survive the round trip through `encode`."""
    return raw.decode(errors="surrogateescape")


def encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def leading_string(raw: bytes, key: str) -> str | None:
    """Read a short string field without parsing the line. Return None unless only flat fields come before it."""
    match = re.match(rb'\{(?:"\w+":(?:"[^"\\]*"|null),)*?"%s":"([ !#-Z]*)"' % key.encode(), raw)
    return match[1].decode() if match else None
