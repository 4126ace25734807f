"""The few facts about a transcript that outlive its checker, and those that are known from the archive."""

from msgspec import Struct


class Summary(Struct, frozen=True, omit_defaults=True):
    lines: int = 0
    messages: int = 0
    is_subagent: bool = False
    session_id: str | None = None
    """The id that the last message gives. For a subagent, that is its parent's id."""
    title: str | None = None
    project: str | None = None
    """The working directory at the start, or the one that the session has moved to."""
    last_directory: str | None = None
    branch: str | None = None
    """The last git branch that the records name."""
    remote: str | None = None
    """The normalised git remote that the records name."""
    client_version: str | None = None
    started_at: str | None = None
    last_active_at: str | None = None
    last_message_at: str | None = None
    """It is set if the agent also writes other dated records, as on a resume in which nothing was said."""
    plan: str | None = None
    """The name under which the client keeps the session's plans."""
    base: str | None = None
    """The transcript whose bytes a resume loads first, as named by its agent's `part_id_of`."""
    superseded: tuple[int, ...] = ()
    """Offsets of the records that a later line replaced."""


class ArchivedHistory(Struct, frozen=True, omit_defaults=True):
    held_messages: bool = False
    lost_messages: int = 0
    """The number of messages in an archived version that the transcript no longer has."""
    version: int = 0


NO_SUMMARY, NO_HISTORY = Summary(), ArchivedHistory()
