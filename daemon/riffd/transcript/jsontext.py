"""Edits one value inside JSON text and leaves every other character as it is."""

import json
import re
from collections.abc import Callable, Sequence

from riffd.transcript.values import JsonPath, serialise

_SPACE = re.compile(r"[ \t\r\n]*")
_scan = json.JSONDecoder().raw_decode


def rewrite(text: str, path: JsonPath, change: Callable[[str], str]) -> str:
    """Pass the text of the value at `path` through `change`."""
    start = _skip_space(text, 0)
    end = len(text)
    for step in path:
        start, end = _children(text, start)[step]
    return text[:start] + change(text[start:end]) + text[end:]


def set_value(text: str, path: JsonPath, value: object) -> str:
    """Replace the value at `path`, or add it as its object's last key."""
    if len(path) > 1:
        return rewrite(text, path[:-1], lambda holder: set_value(holder, path[-1:], value))
    children = _children(text, _skip_space(text, 0))
    if path[0] in children:
        start, end = children[path[0]]
        return text[:start] + serialise(value) + text[end:]
    close = text.rindex("}")
    return f"{text[:close]}{',' if children else ''}{serialise(path[0])}:{serialise(value)}{text[close:]}"


def items(array: str) -> list[str]:
    return [array[start:end] for start, end in _children(array, 0).values()]


def array_of(texts: Sequence[str]) -> str:
    return f"[{','.join(texts)}]"


def _children(text: str, start: int) -> dict[str | int, tuple[int, int]]:
    """Return the start and end of each value in the object or array at `start`, by key or index."""
    spans: dict[str | int, tuple[int, int]] = {}
    position = _skip_space(text, start + 1)
    while text[position] not in "]}":
        key: str | int = len(spans)
        if text[start] == "{":
            key, position = _scan(text, position)
            position = _skip_space(text, _skip_space(text, position) + 1)
        _, end = _scan(text, position)
        spans[key] = (position, end)
        position = _skip_space(text, end)
        if text[position] == ",":
            position = _skip_space(text, position + 1)
    return spans


def _skip_space(text: str, position: int) -> int:
    match = _SPACE.match(text, position)
    return match.end() if match else position
