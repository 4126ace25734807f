"""The work that is still to be read, repaired or stored, and the progress of the initial load."""

import time
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol, runtime_checkable

from loguru import logger

from riffd.base.app import App
from riffd.ingest.admission import Admission
from riffd.storage.scope import Scope

if TYPE_CHECKING:
    from riffd.ingest.scheduler import Scheduler

_NOTABLE_BYTES = 1 << 20


StageName = Literal["checking", "tables"]
"""Every file is checked and archived first, and only then are the tables filled."""

_SECONDS_BEFORE_ESTIMATE = 1


class LoadStage(NamedTuple):
    name: StageName
    done_bytes: int
    total_bytes: int
    files_left: int
    seconds_left: float | None
    """The estimate for this stage alone, at its rate so far. None until a rate has been measured."""


class StageMeter:
    """Derives progress from successive reports of the bytes left, so the first report must come as the stage begins."""

    def __init__(self, name: StageName) -> None:
        self.name = name
        self._started_at = time.monotonic()
        self._done = self._left = 0

    def note(self, bytes_left: int, files_left: int) -> LoadStage:
        self._done += max(0, self._left - bytes_left)
        self._left = bytes_left
        seconds = time.monotonic() - self._started_at
        has_pace = self._done and seconds >= _SECONDS_BEFORE_ESTIMATE
        estimate = seconds * bytes_left / self._done if has_pace else None
        return LoadStage(self.name, self._done, self._done + bytes_left, files_left, estimate)


class PendingWork(NamedTuple):
    bytes: int = 0
    files: int = 0
    protects: bool = False
    """Whether the work protects a transcript, so that derived data has to wait for it."""


@runtime_checkable
class Workload(Protocol):
    def pending_work(self) -> PendingWork:
        """Return the feature's remaining work, not counting what waits for a client or for an absent database."""


class Backlog:
    def __init__(self, app: App, scope: Scope) -> None:
        self.is_daemon, self._app, self._workloads = app.is_daemon, app, app.extensions(Workload)
        self.started_at = time.time()
        state = "read once" if self.is_daemon else "not watched"
        self.folder_states = dict.fromkeys(scope.expected_folders, state)
        self._meter: StageMeter | None = None

    @cached_property
    def _scheduler(self) -> "Scheduler":
        """The import is deferred, because a command that only reports does not need the scheduler."""
        from riffd.ingest.scheduler import Scheduler

        return self._app.get(Scheduler)

    @property
    def unread_bytes(self) -> int:
        """The bytes that the daemon has still to check and archive."""
        return self._scheduler.backlog_bytes if self.is_daemon else 0

    @property
    def has_unread_sessions(self) -> bool:
        """After the initial load, a single file in the queue is just a live session's turn, and does not count."""
        if not self._scheduler.has_been_idle:
            return bool(self._scheduler.backlog_bytes)
        return self._scheduler.has_queue or self._scheduler.backlog_files > 1

    @property
    def unreadable_files(self) -> int:
        return len(self._scheduler.failed) if self.is_daemon else 0

    def _pending(self) -> list[PendingWork]:
        return [workload.pending_work() for workload in self._workloads]

    @property
    def bytes(self) -> int:
        return self._scheduler.backlog_bytes + sum(work.bytes for work in self._pending())

    @property
    def notable_bytes(self) -> int:
        """The backlog, or zero if it is no more than the few lines that a live session always has in flight."""
        return size if (size := self.bytes) > _NOTABLE_BYTES else 0

    def is_protecting(self) -> bool:
        """Whether riffd is busy checking, archiving or repairing. The rows of old sessions wait until it is done."""
        return self._checking() is not None or any(work.protects for work in self._pending())

    def stage(self) -> LoadStage | None:
        """Return the current stage, or None without a daemon or while only a live session's few lines are in flight."""
        if self.is_daemon and (checking := self._checking()) is not None:
            return checking
        pending = self._pending() if self.is_daemon else []
        if (size := sum(work.bytes for work in pending)) > _NOTABLE_BYTES:
            return self._measured("tables", size, sum(work.files for work in pending))
        self._meter = None
        return None

    def _checking(self) -> LoadStage | None:
        """Once this stage has begun, it lasts until no file is queued, however small the last files are."""
        has_begun = self._meter is not None and self._meter.name == "checking"
        if (size := self._scheduler.backlog_bytes) > _NOTABLE_BYTES or (has_begun and self._scheduler.has_queue):
            return self._measured("checking", size, self._scheduler.backlog_files)
        if has_begun:
            self._meter = None
            logger.info("every session is checked and archived")
        return None

    def _measured(self, name: StageName, bytes_left: int, files_left: int) -> LoadStage:
        if self._meter is None or self._meter.name != name:
            self._meter = StageMeter(name)
        return self._meter.note(bytes_left, files_left)

    async def measure(self) -> int:
        """Return the backlog in bytes. Without a daemon, that is what has changed on the disk since one last ran."""
        return self.bytes if self.is_daemon else self._app.get(Admission).total_unread_bytes()

    async def notes(self) -> list[str]:
        """Return the notes for a listing that is made from the archive alone."""
        note = "No daemon is running, and some transcripts have changed since. `riffd run --once` reads them."
        return [note] if not self.is_daemon and await self.measure() else []

    async def read_everything(self) -> None:
        await self._scheduler.sweep()
        await self._scheduler.catch_up()
