"""Typed publish and subscribe over bounded streams, and the idle detection that events reset."""

import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Generic, Self, TypeVar

import anyio

from riffd.base.app import App
from riffd.storage.data_folder import DataFolder
from riffd.storage.events import Event

_CAPACITY = 1024


IDLE_AFTER_SECONDS = 20


_MAX_IDLE_SLEEP_SECONDS = 60


def batching_seconds(sessions: int) -> float:
    """Return how long to collect changes before a batch. Each session adds a fixed cost, however little it grew."""
    return min(1.0, max(0.2, 0.025 * sessions))


class IdleTracker:
    def __init__(self) -> None:
        self._active_at = time.monotonic()
        self._activity: anyio.Event | None = None

    @property
    def is_idle(self) -> bool:
        return time.monotonic() - self._active_at >= IDLE_AFTER_SECONDS

    def note_activity(self) -> None:
        """Record activity, or that something is being waited for, and wake the tasks in `sleep_while_idle`."""
        self._active_at = time.monotonic()
        if self._activity is not None:
            self._activity.set()
            self._activity = None

    async def sleep_while_idle(self, seconds: float = _MAX_IDLE_SLEEP_SECONDS) -> None:
        """Sleep until `note_activity` is called or the timeout expires. Return at once unless riffd is idle."""
        if self.is_idle:
            self._activity = self._activity or anyio.Event()
            with anyio.move_on_after(seconds):
                await self._activity.wait()


E = TypeVar("E", bound=Event)


class Subscription(Generic[E]):
    """A bounded queue of events, on which a publisher never waits.

    A subscriber that falls behind loses events and is told so. It must then read the catalog's entries, which hold the
    current state of everything that events announce.
    """

    def __init__(self, types: tuple[type[E], ...]) -> None:
        self._types = types
        self._send, self._receive = anyio.create_memory_object_stream[E](_CAPACITY)
        self._missed = False
        self._taken: list[E] = []

    def offer(self, event: object) -> None:
        if isinstance(event, self._types):
            try:
                self._send.send_nowait(event)
            except anyio.WouldBlock:
                self._missed = True

    async def wait(self, seconds: float | None = None) -> None:
        """Wait until an event is available or the timeout expires."""
        with anyio.move_on_after(seconds):
            if not self._taken:
                self._taken.append(await self._receive.receive())

    def take(self) -> tuple[list[E], bool]:
        """Remove and return the queued events, and whether any were dropped."""
        waiting = self._receive.statistics().current_buffer_used
        events, missed = [*self._taken, *(self._receive.receive_nowait() for _ in range(waiting))], self._missed
        self._taken.clear()  # Clear in place, because a waiting task is about to append to this list.
        self._missed = False
        return events, missed

    def take_keys(self, everything: Iterable[str]) -> list[str]:
        """Return the entry keys of the queued events, or `everything` if any events were dropped."""
        events, missed = self.take()
        return list(everything if missed else dict.fromkeys(event.key for event in events))

    def close(self) -> None:
        self._send.close()
        self._receive.close()


def _log_event(app: App, event: Event) -> None:
    from riffd.storage.event_log import EventLog

    app.get(EventLog).write(event)


class Bus:
    def __init__(self) -> None:
        self._subscriptions: list[Subscription[Any]] = []
        self._listeners: list[Callable[[Event], None]] = []
        self.pace = IdleTracker()
        """Every published event counts as activity."""

    @classmethod
    def build(cls, app: App) -> Self:
        app.resources.callback((bus := cls()).close)
        if not app.get(DataFolder).is_read_only:
            bus.listen(partial(_log_event, app))
        return bus

    def subscribe(self, *types: type[E]) -> Subscription[E]:
        subscription = Subscription(types)
        self._subscriptions.append(subscription)
        return subscription

    def listen(self, listener: Callable[[Event], None]) -> None:
        """Call `listener` synchronously for every event, so that it misses none. It must neither block nor raise."""
        self._listeners.append(listener)

    def publish(self, event: Event) -> None:
        self.pace.note_activity()
        for listener in self._listeners:
            listener(event)
        for subscription in self._subscriptions:
            subscription.offer(event)

    def close(self) -> None:
        while self._subscriptions:
            self._subscriptions.pop().close()
