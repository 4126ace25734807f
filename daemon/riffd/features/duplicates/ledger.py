"""Announces each duplicate and each resolution once, and records the announcement in the journal.

The database cannot hold that state, because its rows are recreated after a rewrite or a rebuild.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
from loguru import logger
from msgspec.structs import replace

from riffd.base.errors import describe
from riffd.base.source import Source
from riffd.base.text import shown
from riffd.features.duplicates.counting import DuplicateCounter, DuplicateFinding, find_duplicates
from riffd.storage.bus import Bus
from riffd.storage.entry import Entry
from riffd.storage.events import DuplicateFound
from riffd.storage.journal import Change, Journal, Noted
from riffd.transcript.splices import Patched

ANNOUNCED, RESOLVED = "duplicates announced", "duplicates resolved"


@dataclass
class DuplicateLedger:
    _journal: Journal
    _bus: Bus

    def resolved(self, key: str, before_version: float = math.inf) -> list[DuplicateFinding]:
        """Returns the duplicates that repairs still in effect removed from the versions before `before_version`."""
        standing = {repair.id for repair in self._journal.repairs_in_effect(key) if repair.version < before_version}
        noted = {
            each.event_id: each for each in msgspec.convert(self._journal.notes(key, RESOLVED), list[DuplicateFinding])
        }
        return [each for each in noted.values() if each.repair in standing]

    def removed_by(self, entry: Entry, repaired: Patched) -> list[DuplicateFinding]:
        """Returns the transcript's duplicates that are gone after the repair."""

        def found_in(source: Source) -> list[DuplicateFinding]:
            return find_duplicates(
                entry.agent, source, DuplicateCounter(entry.key, entry.modified_at, self.resolved(entry.key))
            )

        try:
            before = [] if repaired.only_appends else found_in(repaired.base)
            left = {duplicate.event_id for duplicate in found_in(repaired)} if before else set()
        except Exception as error:  # A failure here must not stop the repair.
            logger.error("{}: the search for duplicates failed with {}", entry.path, type(error).__name__)
            return []
        return [duplicate for duplicate in before if duplicate.event_id not in left]

    def note_found(self, entry: Entry, duplicates: Sequence[DuplicateFinding]) -> None:
        announced = set(self._journal.notes(entry.key, ANNOUNCED)) if duplicates else set()
        new = [duplicate for duplicate in duplicates if duplicate.event_id not in announced]
        self._note(entry, ANNOUNCED, [duplicate.event_id for duplicate in new])
        for duplicate in new:
            logger.warning("duplicate {} at {}:{}", _describe(entry, duplicate), entry.path, duplicate.line)
            self._bus.publish(DuplicateFound(entry.key, duplicate.event_id, duplicate.line, duplicate.stage))

    def note_resolved(self, entry: Entry, duplicates: Sequence[DuplicateFinding], repair: Change) -> None:
        self.note_found(entry, duplicates)  # A repair can be quicker than the detector.
        self._note(entry, RESOLVED, [replace(each.without_text(), repair=repair.id) for each in duplicates])
        for duplicate in duplicates:
            logger.info("resolved duplicate {} by repair {}", _describe(entry, duplicate), repair.id)

    def _note(self, entry: Entry, topic: str, items: list[Any]) -> None:
        try:
            if items and entry.key not in self._journal.erased_keys:
                self._journal.record(Noted(entry.key, topic, tuple(msgspec.to_builtins(items))))
        except OSError as error:
            logger.error("the journal cannot be written, so duplicates may be logged again: {}", describe(error))


def _describe(entry: Entry, duplicate: DuplicateFinding) -> str:
    response = shown(duplicate.response) if duplicate.response else "none"
    return (
        f"{duplicate.event_id} (session {entry.session_id}, response {response}, "
        f"stage {duplicate.stage}, method {duplicate.method}, type {duplicate.type})"
    )
