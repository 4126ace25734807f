"""Who takes the place of a record that goes, in a transcript whose records name their parents."""

from collections.abc import Container, Mapping
from typing import Protocol


class Child(Protocol):
    @property
    def parent(self) -> str | None: ...


def surviving_ancestors(records: Mapping[str, Child], kept: Container[str]) -> dict[str, str | None]:
    """The nearest kept ancestor of each record that is not kept, by id."""

    def heir(ancestor: str | None) -> str | None:
        for _ in records:  # Damaged parents can form a cycle.
            if ancestor is None or ancestor not in records or ancestor in kept:
                break
            ancestor = records[ancestor].parent
        return ancestor if ancestor in records else None

    return {gone: heir(gone) for gone in records if gone not in kept}
