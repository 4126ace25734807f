"""A session's outline: whether a resume loads each message, and how the conversation branched."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple, Protocol

from msgspec import Struct


class LoadStatus(StrEnum):
    LOADED = "loaded"
    LOST = "lost"
    COMPACTED = "compacted"
    BRANCH = "branch"
    UNSENT = "unsent"
    """The client never sends the message: it is an API error, an empty message, or a subagent's record."""


class MessagePosition(Struct, frozen=True, gc=False):
    """The location and load status of a message or a compaction."""

    uuid: str
    role: str
    line: int
    offset: int
    size: int
    standing: LoadStatus


class HasPosition(Protocol):
    @property
    def uuid(self) -> str: ...

    @property
    def line(self) -> int: ...

    @property
    def offset(self) -> int: ...


class LoadOrder(NamedTuple):
    """The part of an outline that the tables need."""

    places: Sequence[HasPosition]
    """Every message and compaction, in line order."""
    loaded: Sequence[HasPosition]
    compactions: Sequence[HasPosition]


class Branch(Struct, frozen=True):
    leaf: str
    messages: list[MessagePosition]
    first_prompt: str
    last_prompt: str
    """The prompts are previews. A branch without a prompt uses its first and last messages instead."""
    forks_at_line: int | None = None
    is_concurrent: bool = False


class Outline(Struct, frozen=True):
    places: list[MessagePosition]
    """Every message and compaction, in line order."""
    loaded: list[MessagePosition]
    """The messages that a resume sends, in the order in which it sends them."""
    branches: Sequence[Branch] = ()
    """The first branch is the one that a resume loads."""
    last_accepted: MessagePosition | None = None
    """If the API refused the last request, the message at which a copy can end to avoid that refusal."""
    notes: Sequence[str] = ()
    """Remarks on things that are not damage but may puzzle the user."""

    def count(self, standing: LoadStatus) -> int:
        return sum(place.standing is standing and place.role in ("user", "assistant") for place in self.places)
