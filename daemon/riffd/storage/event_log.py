"""Writes the bus's events to the file that `riffd events` reads. A new kind of event needs no change here."""

import re
import time
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Self

import msgspec

from riffd.base.app import App
from riffd.base.dictionaries import put
from riffd.base.errors import describe
from riffd.base.logs import Problems
from riffd.storage.catalog import Catalog
from riffd.storage.data_folder import DataFolder
from riffd.storage.event_file import EventFile, EventLine
from riffd.storage.events import EntryChanged, Event
from riffd.storage.journal import Journal
from riffd.storage.scope import Scope

_CHANGE_INTERVAL_SECONDS = 60
_REMEMBERED_CHANGES = 4096
_SUBJECT = "the event log"


@cache
def _name_of(kind: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", kind).lower()


class EventLog:
    def __init__(self, folder: Path, catalog: Catalog, journal: Journal, scope: Scope, problems: Problems) -> None:
        self._file = EventFile(folder)
        self._catalog = catalog
        self._journal = journal
        self._scope = scope
        self._problems = problems
        self._changed_at: dict[str, float] = {}

    @classmethod
    def build(cls, app: App) -> Self:
        return cls(app.get(DataFolder).path, app.get(Catalog), app.get(Journal), app.get(Scope), app.get(Problems))

    def write(self, event: Event) -> None:
        try:
            if self._should_log(event):
                self._file.append(self._line(event))
                self._problems.clear(_SUBJECT)
        except OSError as error:
            self._problems.report(_SUBJECT, describe(error))

    def _should_log(self, event: Event) -> bool:
        """`EntryChanged` is rate-limited, because a live session changes with every line and would flood the log."""
        if not isinstance(event, EntryChanged):
            return event.key not in self._journal.erased_keys
        entry, now = self._catalog.entries.get(event.key), time.monotonic()
        if entry is None or not entry.is_session or self._scope.excludes(entry.path):
            return False
        if is_due := now - self._changed_at.get(event.key, float("-inf")) >= _CHANGE_INTERVAL_SECONDS:
            put(self._changed_at, event.key, now, _REMEMBERED_CHANGES)
        return is_due

    def _line(self, event: Event) -> EventLine:
        entry = self._catalog.entries.get(event.key)
        return {
            "event": _name_of(type(event).__name__),
            "at": datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z"),
            "session": entry and entry.session_id,
            "agent": entry and entry.agent.name,
            "path": entry and entry.path,
            **msgspec.to_builtins(event, enc_hook=str),
        }
