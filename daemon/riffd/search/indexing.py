"""Brings the index up to date with one entry, a bounded slice at a time."""

import sqlite3
from collections.abc import Sequence

from riffd.archive.manifest import Version
from riffd.bounded import put
from riffd.logs import explain
from riffd.search.tables import Cursor, File, Tables
from riffd.search.texts import Part, Reading, Role, is_binary, is_plain
from riffd.sessions.catalog import Catalog
from riffd.sessions.entry import Entry
from riffd.text import encodable
from riffd.transcript.times import parse_time

_TITLE_VERSION = 0
_READINGS_KEPT = 8
_BYTES_PER_FILE = 4096
"""What opening one counts for."""


def is_current(file: File | None, entry: Entry) -> bool:
    if file is None or file.title != _title_of(entry):
        return False
    done = {number: cursor.sha256 for number, cursor in file.cursors.items() if cursor.is_done}
    return len(done) == len(file.cursors) and done == {version.number: version.sha256 for version in entry.versions}


def session_served(catalog: Catalog, file: Entry) -> Entry:
    """A side file counts for its session, for the latest of those that share it, or else for itself."""
    if file.is_session:
        return file
    users = [user for user in catalog.users_of(file.conversation) if user.is_session]
    return max(users, key=lambda user: (user.path == file.owner, user.modified_at), default=file)


def _title_of(entry: Entry) -> str | None:
    return encodable(entry.summary.title) if entry.summary.title else None


def _has_only_grown(file: File, versions: Sequence[Version]) -> bool:
    kept = {version.number: version for version in versions}
    return all(
        number in kept and (kept[number].sha256 == cursor.sha256 or kept[number].size > cursor.size)
        for number, cursor in file.cursors.items()
    )


class Slice:
    """One transaction's work."""

    def __init__(self, tables: Tables, catalog: Catalog, readings: dict[tuple[str, int], Reading], size: int) -> None:
        self._tables = tables
        self._readings = readings
        self._catalog = catalog
        self.bytes_left = size
        self.unreadable: dict[str, str] = {}

    def drop(self, key: str) -> None:
        if (file := self._tables.files.get(key)) is not None:
            self.bytes_left -= _BYTES_PER_FILE + sum(cursor.offset for cursor in file.cursors.values())
            self._tables.drop(key)

    def index(self, entry: Entry) -> bool:
        """False if some of it is left for the next slice."""
        versions = list(entry.versions)
        if entry.key in self._tables.files and not _has_only_grown(self._tables.files[entry.key], versions):
            self._tables.drop(entry.key)  # The version that went may have taken passages over from one that stays.
        file = self._tables.file(entry.key)
        self.bytes_left -= _BYTES_PER_FILE
        file.serves = None if entry.is_session else session_served(self._catalog, entry).key
        if (title := _title_of(entry)) != file.title:
            if file.title is not None:
                self._tables.cut(file, _TITLE_VERSION, 0)
            if title is not None:
                self._tables.add(file, _TITLE_VERSION, 0, _time_of(entry, versions[-1]), Part(Role.TITLE, title))
            file.title = title
        is_done = all(self._index_version(entry, file, version) for version in versions)
        self._tables.save(file)
        return is_done

    def _index_version(self, entry: Entry, file: File, version: Version) -> bool:
        cursor = file.cursors.setdefault(version.number, Cursor(at=_time_of(entry, version)))
        if cursor.is_done and cursor.sha256 == version.sha256:
            return True
        if cursor.is_done and cursor.offset < cursor.size:
            self._tables.cut(file, version.number, cursor.line)
        if is_plain(entry) and cursor.at != (changed_at := _time_of(entry, version)):
            self._tables.date(file, version.number, changed_at)
            cursor.at = changed_at
        cursor.size, cursor.sha256, cursor.is_done = version.size, version.sha256, False
        reading = self._readings.pop((entry.key, version.number), None) or Reading()
        put(self._readings, (entry.key, version.number), reading, _READINGS_KEPT)
        try:
            with self._catalog.open(entry, version, seek_point=cursor.frame) as stored:
                if not cursor.offset:
                    cursor.is_binary = is_binary(entry, stored)
                stretches = reading.stretches(entry, stored, cursor.offset, cursor.line)
                for stretch in () if cursor.is_binary else stretches:
                    cursor.at = _seconds(stretch.at) or cursor.at
                    for part in stretch.parts:
                        self._tables.add(file, version.number, stretch.line, cursor.at, part)
                    self.bytes_left -= stretch.end - cursor.offset
                    if stretch.is_whole:
                        cursor.offset, cursor.line = stretch.end, stretch.line + stretch.lines
                    if self.bytes_left <= 0 and stretch.end < version.size:
                        return False
        except sqlite3.Error:
            raise
        except Exception as error:  # One file must not keep all others out of the index.
            self.unreadable[entry.key] = explain(error)
        else:
            cursor.is_done, cursor.frame = True, (version.size, version.stored)
        return True


def _time_of(entry: Entry, version: Version) -> int:
    """For text that has no time of its own."""
    return _seconds(entry.summary.started_at) or int(min(entry.modified_at, version.saved_at))


def _seconds(timestamp: str | None) -> int | None:
    return int(time.timestamp()) if (time := parse_time(timestamp)) else None
