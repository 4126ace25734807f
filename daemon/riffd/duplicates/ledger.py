"""Announces each duplicate once, and each resolution, and notes in the journal that it has.

The database cannot remember that: its rows are made again after a rewrite or a rebuild.
"""

import math
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec
from loguru import logger
from msgspec import Struct
from msgspec.structs import replace

from riffd.duplicates.counting import Duplicate, DuplicateCounter, read_whole
from riffd.errors import describe
from riffd.repair.journal import Change, Journal, Noted
from riffd.sessions.bus import Bus
from riffd.sessions.entry import Entry
from riffd.sessions.events import DuplicateFound
from riffd.text import shown
from riffd.transcript.source import Patched, Source

_ANNOUNCED, _RESOLVED = "duplicates announced", "duplicates resolved"


class _Page(Struct):
    """As the first release kept one for each session, in a folder beside the journal."""

    logged: tuple[str, ...] = ()
    resolved: dict[str, Any] = {}


@dataclass
class Ledger:
    _journal: Journal
    _bus: Bus

    def take_over_pages(self) -> None:
        """A page that a crash leaves is noted twice, which changes nothing."""
        if not (folder := self._journal.path.with_name("duplicates")).is_dir():
            return
        for path in (path for path in folder.glob("*.json") if path.stem not in self._journal.erased_keys):
            with suppress(msgspec.DecodeError, UnicodeDecodeError):  # Its duplicates are then announced again.
                page = msgspec.json.decode(path.read_bytes(), type=_Page)
                self._journal.record(Noted(path.stem, _ANNOUNCED, page.logged))
                self._journal.record(Noted(path.stem, _RESOLVED, tuple(page.resolved.values())))
        shutil.rmtree(folder)

    def resolved(self, key: str, before_version: float = math.inf) -> list[Duplicate]:
        """What the repairs that still stand have removed from an entry's versions before that one."""
        standing = {repair.id for repair in self._journal.standing(key) if repair.version < before_version}
        noted = {each.event_id: each for each in msgspec.convert(self._journal.notes(key, _RESOLVED), list[Duplicate])}
        return [each for each in noted.values() if each.repair in standing]

    def removed_by(self, entry: Entry, repaired: Patched) -> list[Duplicate]:
        """The duplicates of a transcript that its repaired form no longer has."""

        def found_in(source: Source) -> list[Duplicate]:
            return read_whole(
                entry.agent, source, DuplicateCounter(entry.key, entry.modified_at, self.resolved(entry.key))
            )

        try:
            before = [] if repaired.only_appends else found_in(repaired.base)
            left = {duplicate.event_id for duplicate in found_in(repaired)} if before else set()
        except Exception as error:  # The repair does not depend on it.
            logger.error("{}: the search for duplicates failed with {}", entry.path, type(error).__name__)
            return []
        return [duplicate for duplicate in before if duplicate.event_id not in left]

    def note_found(self, entry: Entry, duplicates: Sequence[Duplicate]) -> None:
        announced = set(self._journal.notes(entry.key, _ANNOUNCED)) if duplicates else set()
        new = [duplicate for duplicate in duplicates if duplicate.event_id not in announced]
        self._note(entry, _ANNOUNCED, [duplicate.event_id for duplicate in new])
        for duplicate in new:
            logger.warning("duplicate {} at {}:{}", _describe(entry, duplicate), entry.path, duplicate.line)
            self._bus.publish(DuplicateFound(entry.key, duplicate.event_id, duplicate.line, duplicate.stage))

    def note_resolved(self, entry: Entry, duplicates: Sequence[Duplicate], repair: Change) -> None:
        self.note_found(entry, duplicates)  # A repair can be quicker than the detector.
        self._note(entry, _RESOLVED, [replace(each.without_text(), repair=repair.id) for each in duplicates])
        for duplicate in duplicates:
            logger.info("resolved duplicate {} by repair {}", _describe(entry, duplicate), repair.id)

    def _note(self, entry: Entry, topic: str, items: list[Any]) -> None:
        try:
            if items and entry.key not in self._journal.erased_keys:
                self._journal.record(Noted(entry.key, topic, tuple(msgspec.to_builtins(items))))
        except OSError as error:
            logger.error("the journal cannot be written, so duplicates may be logged again: {}", describe(error))


def _describe(entry: Entry, duplicate: Duplicate) -> str:
    response = shown(duplicate.response) if duplicate.response else "none"
    return (
        f"{duplicate.event_id} (session {entry.session_id}, response {response}, "
        f"stage {duplicate.stage}, method {duplicate.method}, type {duplicate.type})"
    )
