"""Finds a session's repeated reads, and announces the wasted ones."""

from typing import SupportsFloat

from riffd.base.saved import Saved
from riffd.features.reads.finder import ReadFinder
from riffd.features.reads.history import RepeatedRead
from riffd.storage.bus import Bus
from riffd.storage.catalog import Catalog
from riffd.storage.entry import Entry
from riffd.storage.events import ReadRepeated
from riffd.storage.scope import Scope
from riffd.transcript.records import Record


class ReadDetector(Saved):
    """Several detectors may read one transcript. Each repeat is announced by the first one that finds it."""

    _finder: ReadFinder | None
    _wasted: int

    def __init__(self, catalog: Catalog, scope: Scope, bus: Bus, stale_seconds: SupportsFloat, entry: Entry) -> None:
        self._entry = catalog.entries.get(entry.key, entry)  # The caller may have passed a snapshot.
        self._finder = None if scope.excludes(entry.path) else ReadFinder(entry.agent, stale_seconds)
        self._catalog, self._bus = catalog, bus
        self._wasted = 0

    def after_loading(self) -> None:
        self._catalog.note_repeats_announced(self._entry, self._wasted)

    def read(self, line: int, record: Record) -> list[RepeatedRead]:
        for repeat in (repeats := self._finder.feed(record) if self._finder else []):
            self._wasted += repeat.is_waste and not repeat.is_signalled
            if self._wasted > self._entry.repeats_announced:
                self._catalog.note_repeats_announced(self._entry, self._wasted)
                attempt = repeat.attempt
                self._bus.publish(ReadRepeated(self._entry.key, attempt.id, attempt.call.tool, repeat.tokens))
        return repeats

    def announce(self) -> None:
        """There is nothing to do, since `read` announces each repeat at once."""
