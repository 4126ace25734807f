"""What is still to be read, repaired or stored, and the ways in which an operation waits for it."""

import time
from dataclasses import dataclass

import anyio
from loguru import logger

from riffd.service.detection import Detection
from riffd.service.scheduler import Scheduler
from riffd.service.stages import Name, Stage, StageMeter
from riffd.service.worker import Worker
from riffd.store.rpc import DatabaseError
from riffd.store.task import StoreTask

_FRESHNESS_SECONDS = 2
_NOTABLE_BYTES = 1 << 20


@dataclass
class Backlog:
    is_daemon: bool
    _scheduler: Scheduler
    _worker: Worker
    _detection: Detection
    _store: StoreTask

    def __post_init__(self) -> None:
        self.started_at = time.time()
        state = "read once" if self.is_daemon else "not watched"
        self.folder_states = dict.fromkeys(self._scheduler.scope.expected_folders, state)
        self._meter: StageMeter | None = None

    @property
    def bytes(self) -> int:
        """What waits for a client or an absent database is not counted."""
        stored = 0 if self._store.problem else self._store.backlog_bytes
        return self._scheduler.backlog_bytes + stored + (self._worker.repairing is not None) + self._detection.is_busy

    @property
    def notable_bytes(self) -> int:
        """A few lines of a live session are always on their way, and count as none."""
        return size if (size := self.bytes) > _NOTABLE_BYTES else 0

    def is_protecting(self) -> bool:
        """Whether it is busy checking, archiving or repairing. Old sessions' rows wait for that."""
        return self._checking() is not None or self._worker.repairing is not None

    def stage(self) -> Stage | None:
        """None without a daemon, and while no more than a live session's few lines are on their way."""
        if self.is_daemon and (checking := self._checking()) is not None:
            return checking
        if self.is_daemon and not self._store.problem and (size := self._store.backlog_bytes) > _NOTABLE_BYTES:
            return self._measured("tables", size, len(self._store.writer.behind))
        self._meter = None
        return None

    def _checking(self) -> Stage | None:
        """Once begun, it lasts until no file waits, however small the last ones are."""
        has_begun = self._meter is not None and self._meter.name == "checking"
        if (size := self._scheduler.backlog_bytes) > _NOTABLE_BYTES or (has_begun and self._scheduler.has_queue):
            return self._measured("checking", size, self._scheduler.backlog_files)
        if has_begun:
            self._meter = None
            logger.info("every session is checked and archived")
        return None

    def _measured(self, name: Name, bytes_left: int, files_left: int) -> Stage:
        if self._meter is None or self._meter.name != name:
            self._meter = StageMeter(name)
        return self._meter.note(bytes_left, files_left)

    async def measure(self) -> int:
        """Without a daemon, it is what has changed on the disk since one last ran."""
        if self.is_daemon:
            return self.bytes
        await self._scheduler.sweep()
        return self._scheduler.backlog_bytes

    async def notes(self) -> list[str]:
        """For a list that is made from the archive alone."""
        note = "No daemon is running, and some transcripts have changed since. `riffd run --once` reads them."
        return [note] if not self.is_daemon and await self.measure() else []

    async def read_everything(self) -> None:
        await self._scheduler.sweep()
        await self._scheduler.catch_up()

    async def wait_for_store(self, *, reading_first: bool = False) -> None:
        """Let the tables catch up, so that a read sees the repair just reported. A first sync is not awaited."""
        if not self.is_daemon:
            if reading_first:
                await self.read_everything()
            await self._store.flush()
        with anyio.move_on_after(_FRESHNESS_SECONDS):
            while self.is_daemon and self._store.is_behind and not self._store.problem:
                await anyio.sleep(0.02)

    async def require_store(self) -> None:
        """A daemon keeps the tables current by itself, and knows at once if they are out of reach."""
        if not self.is_daemon:
            await self._store.flush()
        if self._store.problem is not None:
            raise DatabaseError(self._store.problem)
