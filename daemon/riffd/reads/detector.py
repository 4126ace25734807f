"""Finds a session's repeated reads, and announces the wasted ones."""

from typing import SupportsFloat

from riffd.reads.finder import ReadFinder
from riffd.reads.history import Repeat
from riffd.saved import Saved
from riffd.sessions.bus import Bus
from riffd.sessions.catalog import Catalog
from riffd.sessions.entry import Entry
from riffd.sessions.events import ReadRepeated
from riffd.sessions.scope import Scope
from riffd.transcript.records import Record


class ReadDetector(Saved):
    """Any number may read one transcript: each repeat is announced by whichever gets there first."""

    _finder: ReadFinder | None
    _wasted: int

    def __init__(self, catalog: Catalog, scope: Scope, bus: Bus, stale_seconds: SupportsFloat, entry: Entry) -> None:
        self._entry = catalog.entries.get(entry.key, entry)  # A reader may have only a snapshot.
        self._finder = None if scope.excludes(entry.path) else ReadFinder(entry.agent, stale_seconds)
        self._bus = bus
        self._wasted = 0

    def after_loading(self) -> None:
        self._entry.repeats_announced = max(self._entry.repeats_announced, self._wasted)

    def read(self, line: int, record: Record) -> list[Repeat]:
        for repeat in (repeats := self._finder.feed(record) if self._finder else []):
            self._wasted += repeat.is_waste and not repeat.is_signalled
            if self._wasted > self._entry.repeats_announced:
                self._entry.repeats_announced, attempt = self._wasted, repeat.attempt
                self._bus.publish(ReadRepeated(self._entry.key, attempt.id, attempt.call.tool, repeat.tokens))
        return repeats

    def announce(self) -> None:
        """Nothing is held back."""
