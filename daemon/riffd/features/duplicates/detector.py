"""Finds a session's duplicated responses, and keeps count of the recent ones."""

import time
from typing import Self

import anyio
from loguru import logger

from riffd.base.app import App
from riffd.base.saved import Saved
from riffd.features.duplicates.counting import CountedResponse, DuplicateCounter, DuplicateFinding
from riffd.features.duplicates.ledger import DuplicateLedger
from riffd.storage.entry import Entry
from riffd.storage.journal import Journal
from riffd.transcript.records import Record

_CLOCK_SKEW_SECONDS = 60


class ResponseWindow:
    """The sliding window of recent responses, with each one's time and whether it is duplicated.

    They are keyed by their id alone, because a fork or a copy holds its source's responses too.
    """

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.responses: dict[str, tuple[float, bool]] = {}
        self.changed = anyio.Event()

    @classmethod
    def build(cls, app: App) -> Self:
        return cls(app.settings.duplicates.alert_window_seconds)

    def note(self, response: CountedResponse) -> None:
        """Adds a response if its own timestamp is recent, so that an initial load of old sessions raises no alert."""
        if -_CLOCK_SKEW_SECONDS <= time.time() - (at := response.at.timestamp()) < self.seconds:
            was_duplicated = self.responses.get(response.id, (at, False))[1]
            self.responses[response.id] = (at, was_duplicated or bool(response.stages))
            self.changed.set()


class DuplicateDetector(Saved):
    """Several detectors may read one transcript. Each duplicate is announced by the first one that finds it."""

    counter: DuplicateCounter

    def __init__(self, ledger: DuplicateLedger, journal: Journal, window: ResponseWindow, entry: Entry) -> None:
        self.resolved = ledger.resolved(entry.key, before_version=entry.versions[-1].number)
        self.counter = DuplicateCounter(entry.key, entry.modified_at, self.resolved)
        self._ledger, self._undone, self._window, self._entry = ledger, journal.undone, window, entry
        self._found: list[DuplicateFinding] = []
        self._undos_seen = -1
        self._has_failed = False

    def after_loading(self) -> None:
        if self.counter.resolved != {duplicate.event_id: duplicate for duplicate in self.resolved}:
            raise ValueError("a repair or an undo has changed what counts")
        for response in self.counter.responses.values():
            self._window.note(response)

    def read(self, line: int, record: Record) -> list[DuplicateFinding]:
        if self._undos_seen != len(self._undone):
            self._undos_seen = len(self._undone)
            self.counter.reopen(self._undone)
        try:
            self._found += (found := self.counter.read(line, record))
        except Exception as error:  # A failure here must not stop the rest of the session's processing.
            if not self._has_failed:
                logger.error(
                    "{}:{}: the search for duplicates failed with {}", self._entry.path, line, type(error).__name__
                )
            self._has_failed, found = True, []
        return found

    def announce(self) -> list[CountedResponse]:
        """Announces the duplicates found since the last call. Returns the responses whose counts have changed."""
        found, self._found = self._found, []
        self._ledger.note_found(self._entry, found)
        for response in (changed := self.counter.take_changed()):
            self._window.note(response)
        return changed
