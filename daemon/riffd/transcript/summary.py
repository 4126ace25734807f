"""The few facts about a transcript that outlive its state, and those that are known from outside it."""

from msgspec import Struct


class Summary(Struct, frozen=True, omit_defaults=True):
    lines: int = 0
    messages: int = 0
    is_subagent: bool = False
    session_id: str | None = None
    """As the last message gives it. For a subagent that is its parent's."""
    title: str | None = None
    project: str | None = None
    """The working directory at the start, or the one that the session has moved to."""
    last_directory: str | None = None
    client_version: str | None = None
    started_at: str | None = None
    last_active_at: str | None = None
    plan: str | None = None
    """The name under which the client keeps the session's plans."""
    base: str | None = None
    """The transcript whose bytes a resume loads first, by its agent's `part_id_of`."""
    superseded: tuple[int, ...] = ()
    """Offsets of the records that a later line replaced."""


class ArchivedHistory(Struct, frozen=True, omit_defaults=True):
    held_messages: bool = False
    lost_messages: int = 0
    """How many of the messages in an archived version it no longer has."""
    version: int = 0


NO_SUMMARY, NO_HISTORY = Summary(), ArchivedHistory()
