"""What `riffd status` reports of exclusion and erasure. These fields are public: add to them, and never change one."""

from typing import TypedDict


class ExclusionView(TypedDict):
    entry: str
    files: int
    folders: list[str]
    archived_sessions: int
    """The sessions that were archived before they were excluded."""
    warning: str | None


class Remaining(TypedDict):
    """A place that an erasure job has not cleared."""

    place: str
    host: str | None
    """The other machine, if the place is one."""
    reason: str


class ErasureView(TypedDict):
    id: str
    kind: str
    at: str
    remaining: list[Remaining]
