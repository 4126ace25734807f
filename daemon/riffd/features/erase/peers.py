"""What an erasure job needs to know of the other machines. Without the sync feature there are none."""

from collections.abc import Iterable
from typing import Protocol, runtime_checkable

import anyio

from riffd.base.app import App
from riffd.storage.jobs import Job, Machine
from riffd.storage.redaction_jobs import RedactionJob
from riffd.storage.tombstones import Target


class JobRunner(Protocol):
    """Applies the jobs that arrive from other machines. The caller holds `Peers.lock`."""

    async def forget_remotely(self, target: Target, job: Job) -> None: ...

    async def advance(self, *, tables: bool = True) -> None: ...


class Peers:
    def __init__(self) -> None:
        self.is_on = False
        self.lock = anyio.Lock()
        """Held for a round of sync and for a job, which must not overlap."""

    @classmethod
    def build(cls, app: App) -> "Peers":
        return next((source.peers() for source in app.extensions(PeerSource)), None) or cls()

    def machines(self) -> tuple[Machine, ...]:
        """The other machines that may hold copies of this one's sessions."""
        return ()

    async def pull(self, jobs: JobRunner, paths: Iterable[str] = ()) -> bool:
        """Applies the other machines' jobs, and pulls what is due of these files. Returns whether any was."""
        return False

    async def send_last_changes(self, jobs: JobRunner) -> bool | None:
        """Returns whether the server has them, or None if sync is off."""
        return None

    def sizes_of_editions(self, path: str) -> set[int]:
        """The lengths at which sync keeps a hash of the file."""
        return set()

    async def note_redaction(self, order: RedactionJob, left: list[str]) -> None:
        """The archive has been redacted, except at the paths in `left`. The caller holds the lock."""


@runtime_checkable
class PeerSource(Protocol):
    def peers(self) -> Peers: ...
