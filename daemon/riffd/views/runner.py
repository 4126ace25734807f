"""Keeps every view in step with the archive. Scheduling, retries, exclusion and erasure are all decided here.

The runner holds no records, only the keys of the entries on which a view is behind. An outage of any length
therefore costs bounded memory, and a batch that failed is worked out again from the view's stored positions.
"""

import math
import time
from collections.abc import Awaitable, Callable, Collection, Iterable
from contextlib import AbstractAsyncContextManager
from functools import cached_property

import anyio
from loguru import logger

from riffd.base.app import App
from riffd.base.errors import RiffdError
from riffd.base.logs import Problems, explain
from riffd.ingest.backlog import Backlog
from riffd.storage.bus import Bus, batching_seconds
from riffd.storage.catalog import Catalog
from riffd.storage.entry import Entry
from riffd.storage.events import EntryChanged, Event, RepairApplied
from riffd.storage.journal import Journal
from riffd.storage.scope import Scope
from riffd.views import EraseReason, View, ViewSource

BACKGROUND_GATHER_SECONDS = 5.0
_YIELD_SECONDS = 0.25
"""A background view competes with the event loop for the interpreter, and would delay what live sessions write."""
_MAX_RETRY_SECONDS, _MAX_BACKGROUND_RETRY_SECONDS = 5, 60
_STALL_SECONDS = 2


class Feed:
    """The queue and retry loop of one view. Each view has its own, so that a slow or failing view blocks no other."""

    def __init__(self, view: View, app: App, on_idle: Callable[[], None]) -> None:
        self.view = view
        self._catalog, self._journal, self._scope = app.get(Catalog), app.get(Journal), app.get(Scope)
        self._problems, self._backlog, self._pace = app.get(Problems), app.get(Backlog), app.get(Bus).pace
        self._app, self._on_idle = app, on_idle
        self._changed: dict[str, None] = {}
        self._behind: dict[str, None] = {}
        self._urgent: dict[str, None] = {}
        """The keys in `_behind` that go first."""
        self.postponed: set[str] = set()
        """The keys of the entries that wait for room on the disk."""
        self._is_loaded = self._is_running = False
        self._batch_began_at, self._urgent_in_batch = math.inf, 0
        self._wake = anyio.Event()
        self._lock = anyio.Lock()

    @property
    def problem(self) -> str | None:
        return self._problems.current.get(self.view.name)

    @property
    def is_behind(self) -> bool:
        self._take_changes()
        return bool(self._behind or self._lock.locked() or self._needs_loading or self.view.has_other_work)

    @property
    def has_queue(self) -> bool:
        """Like `is_behind`, but it calls no method of the view."""
        return bool(self._changed or self._behind or self._lock.locked())

    @property
    def is_stalled(self) -> bool:
        """Whether new records are not reaching the view promptly."""
        is_slow = time.monotonic() - self._batch_began_at > _STALL_SECONDS
        return is_slow or not self._is_running or bool(self.postponed)

    def keys_behind(self) -> list[str]:
        self._take_changes()
        return list(self._behind)

    def request(self, keys: Iterable[str]) -> None:
        """Queues these entries for the view."""
        self._changed.update(dict.fromkeys(keys))
        self._wake.set()

    async def flush(self) -> bool:
        """Like `catch_up`, but it reports a failure as a problem and returns False."""
        return await self._attempt(self.catch_up)

    async def catch_up(self, seconds: float = math.inf) -> None:
        """Returns once the view has every change from before the call, or after the batch in which `seconds` ends."""
        deadline, wanted = time.monotonic() + seconds, set[str]()
        while True:
            async with self._lock:
                self._take_changes()
                was_loaded = await self._load_if_needed()
                wanted = wanted & self._behind.keys() if wanted and not was_loaded else set(self._behind)
                was_full = await self._run_batch(wanted)
            if not (wanted or was_full) or time.monotonic() >= deadline:
                return

    async def load(self) -> None:
        """Determines which entries the view is behind on, without updating any."""
        async with self._lock:
            await self._load_if_needed()

    async def erase(self, keys: Collection[str]) -> None:
        """Erases entries for a `forget` or a `redact`. Those still in the archive are then fed to the view again."""
        async with self._lock:
            was_loaded, self._is_loaded = self._is_loaded, False
            await self.view.erase(keys, EraseReason.JOB)
            await self.view.commit()
            self._is_loaded = was_loaded
        self.request(keys)

    async def reset(self, discard: Callable[[], Awaitable[None]]) -> None:
        """Runs `discard` between two batches, and then reloads the view."""
        async with self._lock:
            self._is_loaded = False
            await discard()
        self._wake.set()

    def paused(self) -> AbstractAsyncContextManager[None]:
        """No batch runs inside this context."""
        return self._lock

    async def run(self) -> None:
        self._is_running, is_background = True, self.view.is_background
        least = BACKGROUND_GATHER_SECONDS if is_background else batching_seconds(0)
        seconds = least if is_background else 0.0
        try:
            while True:
                await anyio.sleep(seconds)
                if self._must_wait():
                    continue
                began_at = time.monotonic()
                if await self._attempt(self._keep_up):
                    gather_until = began_at + batching_seconds(self._urgent_in_batch)
                    await self._attempt(self._wait_for_work)
                    seconds = max(least, gather_until - time.monotonic())
                else:
                    longest = _MAX_BACKGROUND_RETRY_SECONDS if is_background else _MAX_RETRY_SECONDS
                    seconds = min(2 * max(seconds, least), longest)
        finally:
            self._is_running = False

    def _must_wait(self) -> bool:
        return self.view.is_background and bool(self._backlog.notable_bytes) and not self.view.runs_in_another_process()

    async def _keep_up(self) -> None:
        """While riffd checks, archives or repairs, a view in this process gets only urgent entries."""
        while not self._must_wait():
            async with self._lock:
                self._take_changes()
                await self._load_if_needed()
                self._urgent_in_batch = len(self._urgent)
                is_local = not self.view.runs_in_another_process()
                only_urgent, due = is_local and self._backlog.is_protecting(), set(self._behind)
                due &= self._urgent.keys() if only_urgent else due
                yields = is_local and self.view.is_background
                was_full = await self._run_batch(due, only_urgent=only_urgent, yields_to_changes=yields)
            if not (due or was_full):
                return
            if yields and self._changed:
                await anyio.sleep(_YIELD_SECONDS)

    async def _wait_for_work(self) -> None:
        while not self.is_behind:
            self._on_idle()
            self._wake = anyio.Event()
            with anyio.move_on_after(self.view.poll_seconds):
                await self._wake.wait()
            if not self.is_behind:
                await self.view.rest()
            if not self.is_behind and self.view.poll_seconds is not None:
                await self._pace.sleep_while_idle()

    async def _attempt(self, work: Callable[[], Awaitable[None]]) -> bool:
        try:
            try:
                await work()
            except RiffdError:
                if self.problem is not None:
                    raise
                await work()  # One lost connection is not yet an outage.
        except Exception as error:
            self._problems.report(self.view.name, explain(error))
            return False
        if self._problems.clear(self.view.name):
            logger.info("the {} is back, and has caught up", self.view.name.removeprefix("the "))
        return True

    @property
    def _needs_loading(self) -> bool:
        return not self._is_loaded or self.view.needs_loading

    async def _load_if_needed(self) -> bool:
        if not self._needs_loading:
            return False
        self._is_loaded, self._batch_began_at = False, time.monotonic()
        held = set(await self.view.load())
        self._behind, self._urgent, self._is_loaded, self._batch_began_at = {}, {}, True, math.inf
        wanted = [entry for entry in self._catalog.entries.values() if self._is_wanted(entry)]
        self._note(held - {entry.key for entry in wanted})
        self._note(entry.key for entry in sorted(wanted, key=lambda entry: -entry.modified_at))
        return True

    def _is_wanted(self, entry: Entry) -> bool:
        return self.view.covers(entry) and not self._scope.excludes(entry.path)

    def _is_space_low(self) -> bool:
        from riffd.storage.disk import Disk

        return self._app.get(Disk).space().is_low

    def _take_changes(self) -> None:
        changed, self._changed = self._changed, {}
        if self.postponed and not self._is_space_low():
            changed, self.postponed = changed | dict.fromkeys(self.postponed), set()
        self._note([*changed, *self.view.due()])

    def _note(self, keys: Iterable[str]) -> None:
        for key in keys:
            entry = self._catalog.entries.get(key)
            if entry is None or not self._is_wanted(entry):
                self._behind[key] = self._urgent[key] = None
            elif not self.view.is_current(entry):
                self._behind[key] = None
                if self.view.is_urgent(entry):
                    self._urgent[key] = None

    async def _run_batch(self, wanted: set[str], *, only_urgent: bool = False, yields_to_changes: bool = False) -> bool:
        """Removes the keys that it finishes from `wanted`. Returns whether the batch filled up."""
        self._batch_began_at = time.monotonic()
        try:
            self._note(await self.view.begin())
            has_room = not (self._behind and self.view.is_cache and self._is_space_low())
            for key in list(self._urgent if only_urgent else self._urgent | self._behind):
                if self.view.is_full:
                    break
                del self._behind[key]
                self._urgent.pop(key, None)
                if await self._feed(key, has_room=has_room):
                    wanted.discard(key)
                else:
                    self._requeue(key)
                if yields_to_changes and self._changed:
                    break
            was_full = self.view.is_full
            await self.view.commit()
        except BaseException:
            self._is_loaded = False
            raise
        finally:
            self._batch_began_at = math.inf
        return was_full

    def _requeue(self, key: str) -> None:
        """Urgent entries take turns. Any other is finished first, since a view keeps the state of only a few."""
        self._behind = {key: None} | self._behind
        self._note([key])

    async def _feed(self, key: str, *, has_room: bool) -> bool:
        """Returns False if the entry has more for a later batch."""
        entry = self._catalog.entries.get(key)
        self.postponed.discard(key)
        if entry is not None and self._scope.excludes(entry.path):
            await self.view.erase([key], EraseReason.EXCLUDED)
        elif entry is not None and self.view.covers(entry):
            if has_room:
                return await self.view.update(entry)
            self.postponed.add(key)
        else:
            is_erased = key in self._journal.erased_keys
            await self.view.erase([key], EraseReason.OBSOLETE if is_erased else EraseReason.MISSING)
        return True


class ViewRunner:
    def __init__(self, app: App, bus: Bus) -> None:
        self._app = app
        self._feeds: dict[View, Feed] = {}
        bus.listen(self._on_event)

    def feed(self, view: View) -> Feed:
        if view not in self._feeds:
            self._feeds[view] = Feed(view, self._app, self._release_lines)
        return self._feeds[view]

    @cached_property
    def feeds(self) -> list[Feed]:
        """The feeds of all features' views."""
        return [self.feed(view) for source in self._app.extensions(ViewSource) for view in source.views()]

    async def erase(self, keys: Collection[str], *, remote: bool) -> bool:
        """Erases entries from the local views, or from the remote ones. Returns False if a view is unreachable."""
        from riffd.views.decoder import Decoder

        self._app.get(Decoder).erase()
        is_done = True
        for feed in (feed for feed in self.feeds if feed.view.is_remote == remote):
            await feed.erase(keys)
            is_done &= not remote or await feed.flush()
        return is_done

    async def compact(self) -> None:
        """Shrinks the caches to what the archive still holds."""
        for feed in (feed for feed in self.feeds if feed.view.is_cache and feed.view.exists()):
            await feed.catch_up()
            await feed.reset(feed.view.compact)
            await feed.catch_up()

    def _on_event(self, event: Event) -> None:
        if isinstance(event, EntryChanged | RepairApplied):
            for feed in self._feeds.values():
                feed.request([event.key])

    def _release_lines(self) -> None:
        from riffd.views.decoder import Decoder

        if not any(feed.has_queue for feed in self._feeds.values()):
            self._app.get(Decoder).release_lines()
