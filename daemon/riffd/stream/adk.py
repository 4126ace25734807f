"""An adapter for the event stream of Google's Agent Development Kit.

With streaming on, ADK sends a response's text and calls in partial events, and then all of them again
in a final one. This module copies the events that it is given, and so never imports ADK.
"""

from __future__ import annotations

from collections import deque
from collections.abc import AsyncGenerator, AsyncIterable, Generator, Iterable
from threading import RLock
from typing import TYPE_CHECKING

from riffd.stream._relay import relay, relay_async
from riffd.stream._reports import DuplicationEvent, Metrics
from riffd.stream._tracker import KEPT_EVENTS, ResponseTracker

if TYPE_CHECKING:
    from google.adk.events import Event
    from google.genai.types import Part

__all__ = ["AdkTracker"]


class AdkTracker:
    """Passes on ADK's events so that each text and each function call is in exactly one of them.

    Text comes in the first event that has it. A call comes in the final event, where ADK acts on it.
    Every event is passed on, even with no parts left, since it may carry actions or usage. The originals
    are never changed, so the session's history stays whole.
    """

    def __init__(self, session_id: str, *, user_id: str | None = None, temperature: float | None = None) -> None:
        self.session_id = session_id
        self.user_id = user_id
        self.temperature = temperature
        self._lock = RLock()
        self._streams: dict[tuple[str, str, str | None], _AgentStream] = {}
        self._past_events: deque[DuplicationEvent] = deque(maxlen=KEPT_EVENTS)
        self._past_metrics = Metrics()

    def feed(self, event: Event) -> list[Event]:
        """Take an event, and return the events to pass on now."""
        with self._lock:
            if event.author == "user":
                return [*self.close(), event]
            # Parallel agents interleave their events.
            key = (event.invocation_id, event.author, event.branch)
            if key not in self._streams:
                self._streams[key] = _AgentStream(self._new_tracker(), self._new_tracker())
            return self._streams[key].feed(event)

    def close(self) -> list[Event]:
        """End the run, and return as partial events whatever still waited for a final one."""
        with self._lock:
            held = [event for stream in self._streams.values() for event in stream.close()]
            self._past_events, self._past_metrics = deque(self.events, maxlen=KEPT_EVENTS), self.metrics
            self._streams.clear()
            return held

    def wrap(self, events: Iterable[Event]) -> Generator[Event, None, None]:
        """Filter the events of `Runner.run`. If it raises, what was held back is yielded first."""
        return relay(events, self.feed, self.close)

    def wrap_async(self, events: AsyncIterable[Event]) -> AsyncGenerator[Event, None]:
        """Do what `wrap` does, for the events of `Runner.run_async`."""
        return relay_async(events, self.feed, self.close)

    @property
    def events(self) -> list[DuplicationEvent]:
        """The latest 1,000 duplication events of all agents, oldest first."""
        with self._lock:
            current = [event for tracker in self._trackers() for event in tracker.events]
            return [*self._past_events, *sorted(current, key=lambda event: event.time)][-KEPT_EVENTS:]

    @property
    def metrics(self) -> Metrics:
        """Totals over all agents. A response's thoughts count as a response of their own."""
        with self._lock:
            return sum((tracker.metrics for tracker in self._trackers()), self._past_metrics)

    def _new_tracker(self) -> ResponseTracker:
        return ResponseTracker(self.session_id, user_id=self.user_id, temperature=self.temperature)

    def _trackers(self) -> list[ResponseTracker]:
        return [channel.tracker for stream in self._streams.values() for channel in stream.channels]


class _Channel:
    """Either an agent's thoughts or its answer, which ADK aggregates separately."""

    def __init__(self, tracker: ResponseTracker) -> None:
        self.tracker = tracker
        self._last_part: Part | None = None

    def feed_partial(self, part: Part) -> list[Part]:
        self._last_part = part
        return self._as_parts(self.tracker.feed(part.text or ""))

    def feed_final(self, parts: list[Part]) -> list[Part] | None:
        """Return the parts to pass on instead of `parts`, or None if those can stay."""
        self._last_part = parts[-1]
        whole = "".join(part.text or "" for part in parts)
        rest = self.tracker.feed(whole, final=True)
        return None if rest == whole else self._as_parts(rest)

    def close(self, *, end_of_turn: bool) -> list[Part]:
        return self._as_parts(self.tracker.close(end_of_turn=end_of_turn))

    def _as_parts(self, text: str) -> list[Part]:
        return [self._last_part.model_copy(update={"text": text})] if text and self._last_part else []


class _AgentStream:
    """The events of one agent on one branch of one invocation."""

    def __init__(self, answer: ResponseTracker, thoughts: ResponseTracker) -> None:
        self._answer, self._thoughts = _Channel(answer), _Channel(thoughts)
        self.channels = (self._thoughts, self._answer)
        self._last_partial: Event | None = None
        self._held_calls: list[Part] = []
        self._passed_parts: list[Part] = []  # Parts with neither text nor a call, such as images.

    def feed(self, event: Event) -> list[Event]:
        parts = event.content.parts or [] if event.content else []
        for channel in self.channels:
            channel.tracker.model = event.model_version or channel.tracker.model
        if event.partial:
            if parts:
                self._last_partial = event
            return [_with_parts(event, [kept for part in parts for kept in self._filter_partial(part)])]
        if not (parts or event.error_code or event.turn_complete or event.interrupted):
            return [event]  # For example, a state change in the middle of a response.
        parts = self._filter_final(parts)
        held = [part for channel in self.channels for part in channel.close(end_of_turn=bool(event.turn_complete))]
        return [*self._as_partial(held), _with_parts(event, parts)]

    def close(self) -> list[Event]:
        held = [part for channel in self.channels for part in channel.close(end_of_turn=True)]
        return self._as_partial(held + self._held_calls)

    def _filter_partial(self, part: Part) -> list[Part]:
        if part.text:
            return self._channel_of(part).feed_partial(part)
        if part.function_call:
            self._held_calls.append(part)
            return []
        self._passed_parts.append(part)
        return [part]

    def _filter_final(self, parts: list[Part]) -> list[Part]:
        replacements: dict[int, list[Part]] = {}
        for channel in self.channels:
            indexes = [index for index, part in enumerate(parts) if part.text and self._channel_of(part) is channel]
            if indexes and (rest := channel.feed_final([parts[index] for index in indexes])) is not None:
                replacements |= {index: [] for index in indexes} | {indexes[0]: rest}
        for index, part in enumerate(parts):
            if part.function_call:
                self._held_calls.clear()
            elif part in self._passed_parts:
                self._passed_parts.remove(part)
                replacements[index] = []
        self._passed_parts.clear()
        return [kept for index, part in enumerate(parts) for kept in replacements.get(index, [part])]

    def _channel_of(self, part: Part) -> _Channel:
        return self._thoughts if part.thought else self._answer

    def _as_partial(self, parts: list[Part]) -> list[Event]:
        if not (parts and self._last_partial):
            return []
        # The last partial event has been passed on, and its actions must not be applied twice.
        template = self._last_partial
        blank = template.model_copy(update={"actions": type(template.actions)(), "usage_metadata": None})
        return [_with_parts(blank, parts)]


def _with_parts(event: Event, parts: list[Part]) -> Event:
    if event.content is None or parts == (event.content.parts or []):
        return event
    return event.model_copy(update={"content": event.content.model_copy(update={"parts": parts})})
