"""Decides which file is followed next, so that neither an initial load nor a huge file starves a live session."""

import asyncio
from collections import OrderedDict
from collections.abc import AsyncIterator, Generator, Iterable, Iterator
from contextlib import asynccontextmanager
from functools import partial
from itertools import islice, takewhile

import anyio
import anyio.lowlevel

from riffd.base.logs import Problems, explain
from riffd.ingest.follower import Follower
from riffd.ingest.pauses import Pause
from riffd.storage.catalog import Catalog
from riffd.storage.scope import Scope

_MAX_OPEN_FILES = 16
_KEPT_FOR_ACTIVE_FILES = 4
_MAX_OPEN_FROM_BACKLOG = 2
_FILES_PER_PAUSE = 500


class Scheduler:
    def __init__(self, scope: Scope, catalog: Catalog, follower: Follower, problems: Problems) -> None:
        self.scope = scope
        self.failed: set[str] = set()
        self._catalog = catalog
        self.follower = follower
        self._problems = problems
        self._urgent: OrderedDict[str, int] = OrderedDict()
        self._backlog: OrderedDict[str, int] = OrderedDict()
        """`_urgent` and `_backlog` both map a path to its unread bytes."""
        self._running: dict[str, tuple[Iterator[Pause], int]] = {}
        self._parked: set[str] = set()
        """The running files that wait for a thread."""
        self._paused: set[str] = set()
        self._work_arrived = anyio.Event()
        self._woken = anyio.Event()
        """Like `_work_arrived`, but any number of tasks may wait for it."""
        self._sweeps = 0
        self.has_been_idle = False

    @property
    def backlog_bytes(self) -> int:
        running = sum(size for _, size in self._running.values())
        return running + sum(self._urgent.values()) + sum(self._backlog.values()) + self._sweeps

    @property
    def backlog_files(self) -> int:
        return len(self._running) + len(self._urgent) + len(self._backlog)

    @property
    def has_queue(self) -> bool:
        """Whether any file that a sweep found still waits for its turn."""
        return bool(self._backlog)

    def on_event(self, path: str) -> None:
        if self.scope.kind_of(path) is not None and self.scope.covers(path):
            self.prioritise(path)
        self.scope.save_exclusions()

    def prioritise(self, path: str) -> None:
        """Follow this file soon. An active session goes ahead of everything else."""
        if path not in self._urgent:
            self._urgent[path] = self._backlog.pop(path, 1)
        if self.follower.is_active(path):
            self._urgent.move_to_end(path, last=False)
        self._wake()

    def queue(self, path: str, unread_bytes: int = 1) -> None:
        if path not in self._urgent:
            self._backlog[path] = unread_bytes
            self._wake()

    async def sweep(self) -> None:
        """Compare every file with its entry, and queue the changed ones, newest first.

        Missing files are queued last, because they may only have moved.
        """
        self._sweeps += 1
        try:
            if self.scope.refresh():
                self.follower.find_moved_folders()
            seen, behind = set(), []
            for count, (path, stamp) in enumerate(self.follower.admission.watched_files(), 1):
                seen.add(path)
                if unread := self.follower.unread_bytes(path, stamp):
                    behind.append((-stamp.mtime_ns, path, unread))
                if count % _FILES_PER_PAUSE == 0:
                    await anyio.lowlevel.checkpoint()
            if behind:
                self._backlog.update((path, unread) for _, path, unread in sorted(behind) if path not in self._urgent)
                self._wake()
            for entry in self.follower.admission.vanished(seen):
                self.follower.moves.note(entry, is_missing=True)
                self.queue(entry.path)
            self.scope.save_exclusions()
        finally:
            self._sweeps -= 1

    def recheck_live(self) -> None:
        """A killed client causes no file event, so the files that were judged as live are checked again."""
        for path in self.follower.due():
            self.prioritise(path)

    async def run(self) -> None:
        try:
            while True:
                await self._work_arrived.wait()
                self._work_arrived = anyio.Event()
                await self.catch_up()
        finally:
            for steps, _ in self._running.values():
                if isinstance(steps, Generator):
                    steps.close()

    async def catch_up(self) -> None:
        while True:
            self._admit(self._urgent, takewhile(self.follower.is_active, self._urgent), _MAX_OPEN_FILES)
            self._admit(self._urgent, self._urgent, _MAX_OPEN_FILES - _KEPT_FOR_ACTIVE_FILES)
            self._admit(self._backlog, self._backlog, _MAX_OPEN_FROM_BACKLOG)
            if not self._running:
                self.has_been_idle |= not self._sweeps
                return
            await self._take_turn(list(self._running))

    async def _take_turn(self, paths: list[str]) -> None:
        """Process one chunk of each of these open files. Most files need only one."""
        if self._parked.issuperset(paths):
            return await self._woken.wait()
        for path in paths:
            if path not in self._parked:
                self._step(path)
        return await anyio.lowlevel.checkpoint()

    def _admit(self, queue: OrderedDict[str, int], paths: Iterable[str], limit: int) -> None:
        free = (path for path in paths if path not in self._running and path not in self._paused)
        for path in list(islice(free, max(0, limit - len(self._running)))):
            self._running[path] = (self.follower.follow(path), queue.pop(path))

    def _step(self, path: str) -> None:
        try:
            if (job := next(self._running[path][0])) is not None:
                self._parked.add(path)
                asyncio.wrap_future(job).add_done_callback(partial(self._unpark, path))
            return
        except StopIteration:
            self.failed.discard(path)
            self._problems.clear(path)
        except Exception as error:
            self._problems.report(path, f"skipped: {explain(error)}")
            if isinstance(error, OSError):
                self.failed.add(path)
        del self._running[path]
        while newly_admissible := self.follower.admission.newly_admissible:
            self.queue(newly_admissible.pop())

    def _unpark(self, path: str, job: asyncio.Future[object]) -> None:
        job.exception()  # This marks the exception as retrieved. The follower raises it.
        self._parked.discard(path)
        self._wake()

    def _wake(self) -> None:
        self._work_arrived.set()
        self._woken.set()
        self._woken = anyio.Event()

    async def follow_now(self, path: str, *, in_full: bool = False) -> None:
        """Bring one file up to date, whether or not it is in a watched folder."""
        await self._finish(path)  # A read that is in progress began before this call, and may miss changes.
        if in_full and (entry := self._catalog.at(path)) is not None and entry.edges_only:
            self.follower.release(path)
        self._urgent.pop(path, None)
        self._backlog.pop(path, None)
        self._running.setdefault(path, (self.follower.follow(path), 1))
        await self._finish(path)

    async def _finish(self, path: str) -> None:
        running = self._running.get(path)
        while running is not None and self._running.get(path) is running:
            await self._take_turn([path])

    @asynccontextmanager
    async def paused(self, path: str) -> AsyncIterator[None]:
        """Keep the follower away from a file and its entry while another thread works on them."""
        self._paused.add(path)
        try:
            await self._finish(path)
            yield
        finally:
            self._paused.discard(path)
            self._wake()

    @asynccontextmanager
    async def rewriting(self, path: str) -> AsyncIterator[None]:
        """Like `paused`, for changing the file. The entry is brought up to date before and after."""
        async with self.paused(path):
            try:
                await self.follow_now(path)
                self.follower.release(path)  # A repair builds its own checker, and two may not fit in memory.
                yield
            finally:
                with anyio.CancelScope(shield=True):
                    await self.follow_now(path)
