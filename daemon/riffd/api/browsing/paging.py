"""Cuts a long list into pages."""

from collections.abc import Sequence
from typing import TypeVar

from riffd.api.results import Page

Item = TypeVar("Item")


def page_of(items: Sequence[Item], number: int, size: int) -> tuple[Sequence[Item], Page]:
    """A page past the end is the last one, since a list may shrink while it is open."""
    pages = max(1, -(-len(items) // size))
    number = min(max(number, 1), pages)
    start = (number - 1) * size
    shown = items[start : start + size]
    return shown, {"page": number, "pages": pages, "first": start + 1, "last": start + len(shown), "total": len(items)}
