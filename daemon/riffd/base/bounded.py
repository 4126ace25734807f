"""A dictionary that drops its oldest keys, for state that must not grow with a session."""

from typing import TypeVar

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


def put(bounded: dict[_Key, _Value], key: _Key, value: _Value, limit: int) -> _Value:
    """Store the key as the newest entry, and evict the oldest entry if that exceeds `limit`."""
    bounded.pop(key, None)
    bounded[key] = value
    if len(bounded) > limit:
        del bounded[next(iter(bounded))]
    return value
