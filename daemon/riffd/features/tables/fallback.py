"""Announces duplicates and repeated reads while the database is slow or down.

The detectors normally run once, as part of building the rows. This view runs them only when that has stalled.
"""

import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Protocol, runtime_checkable

from riffd.base.app import App
from riffd.base.dictionaries import put
from riffd.base.errors import RiffdError
from riffd.features.tables.freshness import TablesFreshness
from riffd.storage import checkpoints
from riffd.storage.catalog import Catalog
from riffd.storage.checkpoints import Checkpoints
from riffd.storage.entry import Entry
from riffd.views import EraseReason
from riffd.views.decoder import DecodedLine, Decoder
from riffd.views.record_view import Position, RecordView

_SESSIONS_KEPT = 64


@runtime_checkable
class DetectorSource(Protocol):
    def detector_for(self, entry: Entry) -> Any:
        """Returns a `Saved` object with the methods `read(line, record)` and `announce()`."""


class _Pass(NamedTuple):
    position: Position
    detectors: list[Any]


class FallbackDetection(RecordView):
    """A view that only runs the detectors. It stores nothing, since they track what they have announced."""

    name, poll_seconds = "the search for repetition", 1.0

    def __init__(self, decoder: Decoder, checkpoint_store: Checkpoints, tables: TablesFreshness, app: App) -> None:
        super().__init__(decoder)
        self._checkpoints, self._tables_feed = checkpoint_store, tables.feed
        self._catalog, self._sources = app.get(Catalog), app.extensions(DetectorSource)
        self._started_at = time.time()
        self._passes: dict[str, _Pass] = {}
        self._done: dict[str, str] = {}
        """For each entry, the hash of the version that was last read to its end."""
        self._has_seen_outage = False

    async def load(self) -> Iterable[str]:
        return ()

    def due(self) -> Iterable[str]:
        is_new_outage = self._tables_feed.problem is not None and not self._has_seen_outage
        self._has_seen_outage = self._tables_feed.problem is not None
        if is_new_outage:
            return [entry.key for entry in self._catalog.sessions()]
        return self._tables_feed.keys_behind() if self._tables_feed.is_stalled and not self._has_seen_outage else ()

    def is_current(self, entry: Entry) -> bool:
        """If the database is only slow, this view reads just the sessions that changed since it started.

        If the database is down, it reads every session.
        """
        is_new = entry.modified_at >= self._started_at - 1
        is_needed = self._tables_feed.problem is not None or (is_new and self._tables_feed.is_stalled)
        return not is_needed or self._done.get(entry.key) == entry.versions[-1].sha256

    async def update(self, entry: Entry) -> bool:
        sha256, is_complete = entry.versions[-1].sha256, True
        with suppress(RiffdError, OSError):  # The archive's maintenance reports a copy that cannot be read.
            is_complete = await super().update(entry)
        if is_complete:
            self._done[entry.key] = sha256
        return is_complete

    def position(self, entry: Entry) -> Position:
        return put(self._passes, entry.key, self._passes.get(entry.key) or self._start(entry), _SESSIONS_KEPT).position

    def _start(self, entry: Entry) -> _Pass:
        """Starts a pass from the tables' checkpoint, if any. Everything before a checkpoint has been announced."""
        version = entry.versions[-1]
        if version.size >= checkpoints.FROM_BYTES:
            detectors = [source.detector_for(entry) for source in self._sources]
            if found := self._checkpoints.load_detectors(entry, version, detectors, version.size):
                return _Pass(Position(version.number, *found), detectors)
        return _Pass(Position(version.number), [source.detector_for(entry) for source in self._sources])

    def apply(self, entry: Entry, lines: Sequence[DecodedLine], position: Position) -> None:
        detectors = self._passes[entry.key].detectors
        for read in (read for line in lines for read in line.reads if read.new_content is not None):
            for detector in detectors:
                detector.read(read.line, read.new_content)
        for detector in detectors:
            detector.announce()
        self._passes[entry.key] = _Pass(position, detectors)

    async def erase(self, keys: Collection[str], reason: EraseReason) -> None:
        for key in keys:
            self._passes.pop(key, None)
            self._done.pop(key, None)

    async def commit(self) -> None:
        """There is nothing to store."""
