"""What sync needs of the daemon."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass

import anyio

from riffd.logs import Problems
from riffd.repair.editor import Propose
from riffd.repair.jobs import Job
from riffd.repair.journal import Journal
from riffd.repair.tombstones import Target
from riffd.sessions.bus import Bus
from riffd.sessions.catalog import Catalog
from riffd.sessions.entry import Entry
from riffd.sessions.liveness import Clients
from riffd.sessions.scope import Scope
from riffd.settings import Settings


@dataclass(frozen=True)
class Parts:
    settings: Settings
    catalog: Catalog
    journal: Journal
    scope: Scope
    clients: Clients
    bus: Bus
    problems: Problems
    lock: anyio.Lock
    """Held by whatever changes a transcript or takes something out of the archive."""
    follow: Callable[[str], Awaitable[None]]
    """Brings a path's entry up to date."""
    paused: Callable[[str], AbstractAsyncContextManager[None]]
    change: Callable[[str, Callable[[Entry], Propose], str], Awaitable[object]]
    """Rewrites a transcript on record, for an actor."""
    forget: Callable[[Target, Job], Awaitable[None]]
    erase: Callable[[], Awaitable[None]]
    """Takes the erasure jobs in the journal as far as they can go."""
    notify: Callable[[dict[str, object]], None]
    check_owner: Callable[[], None]
