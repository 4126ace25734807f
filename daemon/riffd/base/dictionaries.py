"""Dictionaries for long-lived state: one that threads share, and one that must not grow with a session."""

from collections.abc import Iterator
from typing import TypeVar

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


class SharedDict(dict[_Key, _Value]):
    """A loop over this dictionary gets a snapshot, so another thread or task may change it meanwhile."""

    def __iter__(self) -> Iterator[_Key]:
        return iter(list(super().__iter__()))

    def values(self) -> list[_Value]:  # type: ignore[override]
        return list(super().values())

    def items(self) -> list[tuple[_Key, _Value]]:  # type: ignore[override]
        return list(super().items())


def put(bounded: dict[_Key, _Value], key: _Key, value: _Value, limit: int) -> _Value:
    """Store the key as the newest entry, and evict the oldest entry if that exceeds `limit`."""
    bounded.pop(key, None)
    bounded[key] = value
    if len(bounded) > limit:
        del bounded[next(iter(bounded))]
    return value
