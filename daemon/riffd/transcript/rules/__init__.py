"""The rules that hold for every agent. Each agent's view of a conversation has an `extent` for them."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from riffd.transcript.summary import ArchivedHistory


class Extent(NamedTuple):
    messages: int
    past: ArchivedHistory
    lines_past_limits: Sequence[tuple[int, str]] = ()
    """Each line's number, and `too long` or `nested too deeply`."""
    names_a_message: bool = False
    """What is left of the file shows that it once held one."""


class HasExtent(Protocol):
    @property
    def extent(self) -> Extent: ...
