"""Erasure jobs, as the journal records them. A job is one `forget`, `redact` or `prune`."""

import secrets
from datetime import UTC, datetime
from enum import StrEnum
from typing import Literal

from msgspec import Struct, field

UNKNOWN_HOST = "another machine"
NOT_SEARCHED = (
    "the secret was discarded before this data folder could search for it. Files that riffd does not archive, such as "
    "prompt histories, may hold it until you run `riffd redact` with it there"
)


class Machine(Struct, frozen=True):
    """Another member of the sync group."""

    id: str
    host: str
    origin: str = ""
    """The id of the machine's data folder, which stays the same when the machine gets a new `id`."""

    @property
    def place(self) -> str:
        return f"machine {self.id}"

    def is_same(self, other: "Machine") -> bool:
        return self.id == other.id or (bool(self.origin) and self.origin == other.origin)


class Job(Struct, frozen=True, kw_only=True, omit_defaults=True, tag="job"):
    """A job has the same id on every machine, so a machine that has recorded it never applies it again."""

    kind: Literal["forget", "redact", "prune"]
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    at: datetime = field(default_factory=lambda: datetime.now(UTC))
    """When the user requested the job, by the clock of the machine on which they did so."""
    host: str = ""
    """The name of that machine, if it is not this one."""
    is_shared: bool = False
    """Whether the other machines of the sync group must apply it too."""
    machines: tuple[Machine, ...] = ()
    """The other machines that have to confirm the job. It is recorded again when one is added."""
    hint: str = ""
    """For a redaction, `secret_hint` of its secret."""
    active_before: float | None = None
    """For one of many forgets, the time before which the session's last message has to be."""


class JobTarget(StrEnum):
    """Where a job erases data on this machine, in the order of its visits. Each other machine is a target too."""

    FILES = "files"
    """The archive and, for a redaction, the agents' folders."""
    VIEWS = "search"
    """The search index and every other local view."""
    PROJECTS = "projects"
    """The list of project folders that riffd remembers."""
    EVENTS = "events"
    """The log that `riffd events` reads."""
    TABLES = "tables"
    """The database. It is tracked apart from the other views because it may be unreachable."""
    RELAY = "relay"


class Visited(Struct, frozen=True, omit_defaults=True, tag="visited"):
    """What a job did at some targets. A later record about a target replaces an earlier one."""

    job: str
    places: tuple[str, ...]
    is_done: bool = True
    note: str = ""
    """What the job left there, and why."""


class Deferred(Struct, frozen=True, tag="deferred"):
    """Another machine's job that needs the user's action here. Until then its files are neither synced nor stored."""

    job: Job
    keys: tuple[str, ...]
    paths: tuple[str, ...]
    reason: str
