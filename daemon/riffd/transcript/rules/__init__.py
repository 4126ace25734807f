"""The rules that apply to every agent. They use the `extent` that each agent's conversation class provides."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from riffd.transcript.summary import ArchivedHistory


class Extent(NamedTuple):
    messages: int
    past: ArchivedHistory
    lines_past_limits: Sequence[tuple[int, str]] = ()
    """Each line's number, and `too long` or `nested too deeply`."""
    names_a_message: bool = False
    """Whether the rest of the file refers to a message, which shows that it once held one."""


class HasExtent(Protocol):
    @property
    def extent(self) -> Extent: ...
