"""Logs each duplicate once, and each resolution, and remembers having done so.

The database cannot remember it: its rows are made again after a rewrite or a rebuild. So a session that has had
a duplicate gets a small file beside the journal. Like the journal, it holds no conversation text.
"""

import math
from collections.abc import Sequence
from pathlib import Path

import msgspec
from loguru import logger
from msgspec import Struct
from msgspec.structs import replace

from riffd import durable
from riffd.archive.entry import Entry
from riffd.errors import describe
from riffd.repair.journal import Change, Journal
from riffd.repeats.census import Census, Duplicate, read_whole
from riffd.rules.rule import shown
from riffd.transcript.source import Patched


class _Page(Struct):
    logged: list[str] = []
    resolved: dict[str, Duplicate] = {}


class Ledger:
    """It keeps nothing in memory, so any number may share one journal."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._folder = journal.path.with_name("duplicates")

    def resolved(self, key: str, before_version: float = math.inf) -> list[Duplicate]:
        """What the repairs that still stand have removed from an entry's versions before that one."""
        standing = {
            change.id
            for change in self._journal.of(key)
            if change.version < before_version and change.id not in self._journal.undone
        }
        return [each for each in self._load(key).resolved.values() if each.repair in standing] if standing else []

    def removed_by(self, entry: Entry, repaired: Patched) -> list[Duplicate]:
        """The duplicates of a transcript that its repaired form no longer has."""
        if repaired.only_appends:
            return []
        resolved = self.resolved(entry.key)
        try:
            before = read_whole(repaired.base, Census(entry.key, entry.modified_at, resolved))
            after = read_whole(repaired, Census(entry.key, entry.modified_at, resolved)) if before else []
        except Exception as error:  # The repair does not depend on it.
            logger.error("{}: the search for duplicates failed with {}", entry.path, type(error).__name__)
            return []
        left = {duplicate.event_id for duplicate in after}
        return [duplicate for duplicate in before if duplicate.event_id not in left]

    def note_found(self, entry: Entry, duplicates: Sequence[Duplicate]) -> None:
        if not duplicates:
            return
        page = self._load(entry.key)
        logged = set(page.logged)
        if new := [duplicate for duplicate in duplicates if duplicate.event_id not in logged]:
            page.logged += [duplicate.event_id for duplicate in new]
            self._save(entry.key, page)
        for duplicate in new:
            logger.warning("duplicate {} at {}:{}", _describe(entry, duplicate), entry.path, duplicate.line)

    def note_resolved(self, entry: Entry, duplicates: Sequence[Duplicate], repair: Change) -> None:
        if not duplicates:
            return
        self.note_found(entry, duplicates)  # A repair can be quicker than the database.
        page = self._load(entry.key)
        page.resolved |= {each.event_id: replace(each.without_text(), repair=repair.id) for each in duplicates}
        self._save(entry.key, page)
        for duplicate in duplicates:
            logger.info("resolved duplicate {} by repair {}", _describe(entry, duplicate), repair.id)

    def remove(self, key: str) -> None:
        durable.remove(self._path(key))

    def _path(self, key: str) -> Path:
        return self._folder / f"{key}.json"

    def _load(self, key: str) -> _Page:
        try:
            return msgspec.json.decode(self._path(key).read_bytes(), type=_Page)
        except FileNotFoundError:
            pass
        except (OSError, msgspec.DecodeError, UnicodeDecodeError) as error:
            logger.error("{} cannot be read, so duplicates may be logged again: {}", self._path(key), describe(error))
        return _Page()

    def _save(self, key: str, page: _Page) -> None:
        try:
            durable.make_private_folder(self._folder)
            durable.write_durably(self._path(key), [msgspec.json.encode(page)])
        except OSError as error:
            logger.error("{} cannot be saved, so duplicates may be logged again: {}", self._path(key), describe(error))


def _describe(entry: Entry, duplicate: Duplicate) -> str:
    response = shown(duplicate.response) if duplicate.response else "none"
    return (
        f"{duplicate.event_id} (session {entry.session_id}, response {response}, "
        f"stage {duplicate.stage}, method {duplicate.method}, type {duplicate.type})"
    )
