"""Finds the new parent for the children of a removed record, in a transcript whose records name their parents."""

from collections.abc import Container, Mapping
from typing import Protocol


class HasParent(Protocol):
    @property
    def parent(self) -> str | None: ...


def surviving_ancestors(records: Mapping[str, HasParent], kept: Container[str]) -> dict[str, str | None]:
    """Map the id of each record that is not kept to the id of its nearest kept ancestor."""

    def nearest_kept(ancestor: str | None) -> str | None:
        for _ in records:  # Damaged parents can form a cycle.
            if ancestor is None or ancestor not in records or ancestor in kept:
                break
            ancestor = records[ancestor].parent
        return ancestor if ancestor in records else None

    return {removed: nearest_kept(removed) for removed in records if removed not in kept}
