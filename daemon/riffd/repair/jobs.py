"""Erasure jobs, as the journal records them. A job is one `forget`, `redact` or `prune`."""

import secrets
from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct, field


class Machine(Struct, frozen=True):
    """Another member of the sync group."""

    id: str
    host: str
    origin: str = ""
    """The id of its data folder, which stays the same when the machine takes a new `id`."""


class Job(Struct, frozen=True, kw_only=True, omit_defaults=True, tag="job"):
    """A job has the same id on every machine, so a machine that has recorded it never applies it again."""

    kind: Literal["forget", "redact", "prune"]
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    at: datetime = field(default_factory=lambda: datetime.now(UTC))
    """When the user asked for it, by the clock of the machine that was asked."""
    host: str = ""
    """The name of that machine, if it is not this one."""
    is_shared: bool = False
    """Whether the other machines of the sync group must apply it too."""
    machines: tuple[Machine, ...] = ()
    """The other machines that this one knew of when it recorded the job."""
