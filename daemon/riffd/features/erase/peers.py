"""The interface between erasure jobs and the other machines. Without the sync feature, there are no others."""

from collections.abc import Iterable
from typing import Protocol, runtime_checkable

import anyio

from riffd.base.app import App
from riffd.storage.jobs import Job, Machine
from riffd.storage.redaction_jobs import RedactionJob
from riffd.storage.tombstones import ForgetTarget


class JobRunner(Protocol):
    """Applies the jobs that arrive from other machines. The caller holds `Peers.lock`."""

    async def apply_remote_forget(self, target: ForgetTarget, job: Job) -> None: ...

    async def advance(self, *, tables: bool = True) -> None: ...


class Peers:
    def __init__(self) -> None:
        self.is_on = False
        self.lock = anyio.Lock()
        """Each sync round and each erasure job holds this lock, because they must not overlap."""

    @classmethod
    def build(cls, app: App) -> "Peers":
        return next((source.peers() for source in app.extensions(PeerSource)), None) or cls()

    def machines(self) -> tuple[Machine, ...]:
        """Return the other machines that may hold copies of this machine's sessions."""
        return ()

    async def pull(self, jobs: JobRunner, paths: Iterable[str] = ()) -> bool:
        """Apply the other machines' jobs and pull pending changes to these files. Return whether any was pulled."""
        return False

    async def send_last_changes(self, jobs: JobRunner) -> bool | None:
        """Push the pending changes. Return whether the server has them, or None if sync is off."""
        return None

    def revision_sizes(self, path: str) -> set[int]:
        """Return the lengths at which sync keeps a hash of the file."""
        return set()

    def has_left_machine(self, path: str, size: int) -> bool:
        """Return whether the file's first `size` bytes were sent to the other machines, or came from one."""
        return False

    async def note_redaction(self, redaction: RedactionJob, left: list[str]) -> None:
        """Tell sync that the archive has been redacted, except at the paths in `left`. The caller holds the lock."""


@runtime_checkable
class PeerSource(Protocol):
    def peers(self) -> Peers: ...
