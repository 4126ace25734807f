"""Brings the index up to date with one entry, a bounded slice at a time."""

import sqlite3
from functools import partial
from typing import NamedTuple

from riffd.base.dictionaries import put
from riffd.base.logs import explain
from riffd.features.search.extraction import TextExtractor, is_binary
from riffd.features.search.tables import IndexedFile, IndexTables, TextPart, TextRole, VersionCursor, title_of
from riffd.storage.entry import Entry
from riffd.storage.manifest import Version
from riffd.transcript.times import parse_time
from riffd.views.decoder import Decoder

_TITLE_VERSION = 0
_EXTRACTORS_KEPT = 8


class IndexingTask(NamedTuple):
    entry: Entry
    serves: str | None
    """The key of a side file's session."""
    limit: int
    """About this many bytes are read at most."""


class IndexingResult(NamedTuple):
    is_complete: bool
    error: str | None
    """Why a version could not be read to its end."""


class Indexer:
    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder
        self._extractors: dict[tuple[str, int, str], TextExtractor] = {}

    def index(self, tables: IndexTables, task: IndexingTask) -> IndexingResult:
        entry, versions, limit = task.entry, task.entry.versions, task.limit
        if entry.key in tables.files and not tables.files[entry.key].has_only_grown(entry):
            tables.drop(entry.key)  # The removed version may have taken over passages of a version that remains.
        file = tables.file(entry.key)
        file.serves = task.serves
        if (title := title_of(entry)) != file.title:
            if file.title is not None:
                tables.delete_from_line(file, _TITLE_VERSION, 0)
            if title is not None:
                tables.add(file, _TITLE_VERSION, 0, _time_of(entry, versions[-1]), TextPart(TextRole.TITLE, title))
            file.title = title
        bytes_read, is_complete, failure = 0, True, None
        for version in versions:
            cursor = file.cursors.setdefault(version.number, VersionCursor(at=_time_of(entry, version)))
            if cursor.is_done and cursor.sha256 == version.sha256:
                continue
            start = cursor.offset
            try:
                self._index_version(tables, entry, file, version, start + limit - bytes_read)
            except sqlite3.Error:
                raise
            except Exception as error:  # One file must not keep all others out of the index.
                failure = explain(error)
            else:
                is_complete = cursor.is_done
            bytes_read += (version.size if cursor.is_done else cursor.offset) - start
            if not is_complete:
                break
        tables.save(file)
        return IndexingResult(is_complete, failure)

    def _index_version(
        self, tables: IndexTables, entry: Entry, file: IndexedFile, version: Version, until: int
    ) -> None:
        cursor = file.cursors[version.number]
        if cursor.is_done and cursor.offset < cursor.size:
            tables.delete_from_line(file, version.number, cursor.line)
        if entry.is_plain_text and cursor.at != (changed_at := _time_of(entry, version)):
            tables.set_time(file, version.number, changed_at)
            cursor.at = changed_at
        extractor = self._extractors.pop((entry.key, version.number, cursor.sha256), None) or TextExtractor(entry)
        cursor.size, cursor.sha256, cursor.is_done = version.size, version.sha256, False
        put(self._extractors, (entry.key, version.number, version.sha256), extractor, _EXTRACTORS_KEPT)
        if entry.is_plain_text and not cursor.offset:
            with self._decoder.files.open(entry, version) as stored:
                cursor.is_binary = is_binary(entry, stored)
        read = partial(self._decoder.lines, entry, version, frame=cursor.frame, with_json=True)
        for segment in () if cursor.is_binary else extractor.segments(read, version.size, cursor.offset, cursor.line):
            cursor.at = _seconds(segment.at) or cursor.at
            for part in segment.parts:
                tables.add(file, version.number, segment.line, cursor.at, part)
            if segment.is_whole:
                cursor.offset, cursor.line = segment.end, segment.line + segment.lines
            if until <= segment.end < version.size:
                return
        cursor.is_done, cursor.frame = True, (version.size, version.stored)


def _time_of(entry: Entry, version: Version) -> int:
    """Returns the time to use for text that has no timestamp of its own."""
    return _seconds(entry.summary.started_at) or int(min(entry.modified_at, version.saved_at))


def _seconds(timestamp: str | None) -> int | None:
    return int(time.timestamp()) if (time := parse_time(timestamp)) else None
