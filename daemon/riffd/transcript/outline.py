"""A whole session in brief: what a resume makes of each message, and the ways that it branched."""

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
    """The client never sends it: an API error, an empty message, or a subagent's record."""


class MessagePosition(Struct, frozen=True, gc=False):
    """A message or a compaction."""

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
    """Every message and compaction, by line."""
    loaded: Sequence[HasPosition]
    compactions: Sequence[HasPosition]


class Branch(Struct, frozen=True):
    leaf: str
    messages: list[MessagePosition]
    first_prompt: str
    last_prompt: str
    """How each starts. A branch without a prompt has its first and its last message there."""
    forks_at_line: int | None = None
    is_concurrent: bool = False


class Outline(Struct, frozen=True):
    places: list[MessagePosition]
    """By line."""
    loaded: list[MessagePosition]
    """In the order in which a resume sends them."""
    branches: Sequence[Branch] = ()
    """The first is the one that a resume loads."""
    last_accepted: MessagePosition | None = None
    """Where a copy can end to get past the API's refusal, if the conversation ends in one."""
    notes: Sequence[str] = ()
    """What is no damage, yet may puzzle the user."""

    def count(self, standing: LoadStatus) -> int:
        return sum(place.standing is standing and place.role in ("user", "assistant") for place in self.places)
