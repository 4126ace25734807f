"""Every file that riffd knows, with its state, kept in the archive beside its bytes."""

import os
import time
from collections.abc import Container
from pathlib import Path

from riffd.archive.archive import Archive
from riffd.archive.manifest import Version
from riffd.damage_log import DamageLog
from riffd.sessions.entry import Entry
from riffd.transcript.agent import Inspector, Kind


class Catalog(Archive[Entry]):
    def __init__(self, data_folder: Path, damage: DamageLog, *, is_watched: bool = False) -> None:
        super().__init__(data_folder / "archive", damage, Entry)
        self.is_watched = is_watched
        self._by_path = {entry.path: entry for entry in self.entries.values()}
        for entry in self.on_spare:
            entry.checked_with = ""

    def at(self, path: str) -> Entry | None:
        return self._by_path.get(path)

    def sessions(self) -> list[Entry]:
        return [entry for entry in list(self.entries.values()) if entry.is_session]

    def belonging_to(self, main: Entry) -> list[Entry]:
        """A session's subagents and side files."""
        return [entry for entry in list(self.entries.values()) if entry is not main and entry.owner == main.path]

    def add(self, path: str, kind: Kind, retired_keys: Container[str] = (), key: str | None = None) -> Entry:
        entry = Entry(key=key or self.new_key(path, retired_keys), path=path, kind=kind, verified_at=time.time())
        self.without_index.discard(entry.key)
        self.entries[entry.key] = self._by_path[path] = entry
        return entry

    def move(self, entry: Entry, path: str) -> None:
        del self._by_path[entry.path]
        entry.path, self._by_path[path] = path, entry

    def remove(self, key: str) -> None:
        if key in self.entries:
            self._by_path.pop(self.entries[key].path, None)
        super().remove(key)

    def count_messages(self, entry: Entry, found: Version) -> int:
        if entry.kind is not Kind.TRANSCRIPT:
            return 0
        with self.open(entry, found) as stored:
            summary = Inspector(entry.agent, ()).read(stored).summarise(stored)
        if found.number >= entry.last_number:
            entry.summary, entry.checked_with = summary, ""
        return summary.messages

    def is_on_disk(self, entry: Entry) -> bool:
        """Without a daemon, nothing has been there to see a deletion."""
        return entry.on_disk and (self.is_watched or os.path.lexists(entry.path))

    def is_archive_only(self, entry: Entry) -> bool:
        """Whether the transcript was deleted or emptied."""
        return (not entry.summary.messages and entry.held_messages) or not self.is_on_disk(entry)
