"""Typed publish and subscribe over bounded streams."""

import time
from collections.abc import Callable, Iterable
from typing import Any, Generic, Self, TypeVar

import anyio

from riffd.base.app import App
from riffd.storage.events import Event

_CAPACITY = 1024


STILL_SECONDS = 20


_DOZE_SECONDS = 60


def gathering_seconds(sessions: int) -> float:
    """How long changes are left to add up. Each session costs a round some work, however little it has grown."""
    return min(1.0, max(0.2, 0.025 * sessions))


class Pace:
    def __init__(self) -> None:
        self._stirred_at = time.monotonic()
        self._stirred: anyio.Event | None = None

    @property
    def is_still(self) -> bool:
        return time.monotonic() - self._stirred_at >= STILL_SECONDS

    def stir(self) -> None:
        """Something has happened, or is being waited for."""
        self._stirred_at = time.monotonic()
        if self._stirred is not None:
            self._stirred.set()
            self._stirred = None

    async def doze(self, seconds: float = _DOZE_SECONDS) -> None:
        """Until it is stirred, or the time is up. It returns at once unless all is still."""
        if self.is_still:
            self._stirred = self._stirred or anyio.Event()
            with anyio.move_on_after(seconds):
                await self._stirred.wait()


E = TypeVar("E", bound=Event)


class Subscription(Generic[E]):
    """A publisher never waits. A subscriber that falls behind loses events and is told so; it must then look
    at the catalog's entries, which hold the current state of everything that events announce."""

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
        """Until there is an event to take, or the time is up."""
        with anyio.move_on_after(seconds):
            if not self._taken:
                self._taken.append(await self._receive.receive())

    def take(self) -> tuple[list[E], bool]:
        """The events so far, and whether any were missed."""
        waiting = self._receive.statistics().current_buffer_used
        events, missed = [*self._taken, *(self._receive.receive_nowait() for _ in range(waiting))], self._missed
        self._taken.clear()  # In place: a task that waits is about to append to this very list.
        self._missed = False
        return events, missed

    def take_keys(self, everything: Iterable[str]) -> list[str]:
        """The entries that events were about, or all if any were missed."""
        events, missed = self.take()
        return list(everything if missed else dict.fromkeys(event.key for event in events))

    def close(self) -> None:
        self._send.close()
        self._receive.close()


class Bus:
    def __init__(self) -> None:
        self._subscriptions: list[Subscription[Any]] = []
        self._listeners: list[Callable[[Event], None]] = []
        self.pace = Pace()
        """Every event stirs it."""

    @classmethod
    def build(cls, app: App) -> Self:
        app.resources.callback((bus := cls()).close)
        return bus

    def subscribe(self, *types: type[E]) -> Subscription[E]:
        subscription = Subscription(types)
        self._subscriptions.append(subscription)
        return subscription

    def listen(self, listener: Callable[[Event], None]) -> None:
        """It is called for every event as that is published, so it misses none. It must neither wait nor raise."""
        self._listeners.append(listener)

    def publish(self, event: Event) -> None:
        self.pace.stir()
        for listener in self._listeners:
            listener(event)
        for subscription in self._subscriptions:
            subscription.offer(event)

    def close(self) -> None:
        while self._subscriptions:
            self._subscriptions.pop().close()
