"""Decodes archived lines for the views. A live session's new lines are decoded once, however many views read them."""

import threading
from collections.abc import Callable, Generator
from contextlib import suppress
from typing import NamedTuple, Self

import msgspec

from riffd.base.app import App
from riffd.base.dictionaries import put
from riffd.base.source import Source, lines
from riffd.storage.catalog import Catalog
from riffd.storage.entry import Entry
from riffd.storage.journal import Journal
from riffd.storage.manifest import Version
from riffd.storage.version_files import VersionFiles
from riffd.transcript.agent import FileKind
from riffd.transcript.reading import RecordRead, RecordReader, one_record_per_line

_SHARED_BYTES = 8 << 20
"""How many bytes of recently decoded lines are cached until every view has read them."""
_READERS_KEPT = 64
_LineKey = tuple[str, int, int]
"""An entry's key, a version's number and an offset."""


class DecodedLine(NamedTuple):
    number: int
    offset: int
    data: bytes
    reads: tuple[RecordRead, ...]
    """The records in the line."""
    value: object
    """The parsed JSON. It is None unless the line is strictly valid, and JSON was requested or the line is cached."""

    @property
    def end(self) -> int:
        return self.offset + len(self.data)

    @property
    def is_whole(self) -> bool:
        """A last line without its newline may still grow, so it is yielded again later."""
        return self.data.endswith(b"\n")


def stateful_reader(entry: Entry) -> RecordReader | None:
    """Returns a reader if the file's lines can only be decoded in order from the first, and otherwise None."""
    return entry.agent.records.reader() if entry.kind is FileKind.TRANSCRIPT or ".jsonl" in entry.name else None


def decode_lines(
    entry: Entry, source: Source, offset: int, number: int, reader: RecordReader | None, *, with_json: bool
) -> Generator[DecodedLine, None, None]:
    """Yields the lines from `offset` on, which `number` lines precede. A stateful `reader` must have read those."""
    read = None if entry.is_plain_text else reader or one_record_per_line(entry.agent.records.read_record)
    for start, data in lines(source, offset):
        number, value = number + 1, None
        if with_json and read:
            with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                value = msgspec.json.decode(data)
        yield DecodedLine(number, start, data, tuple(read(data, start, number, value)) if read else (), value)


class Decoder:
    """Caches decoded lines and stateful readers for all views. Any thread may use it."""

    def __init__(
        self, files: VersionFiles, *, is_watched: bool = False, count_redactions: Callable[[], int] = int
    ) -> None:
        self.files, self._is_watched, self._count_redactions = files, is_watched, count_redactions
        self._shared: dict[_LineKey, DecodedLine] = {}
        self._shared_bytes = 0
        self._readers: dict[_LineKey, RecordReader] = {}
        """Stateful readers, each keyed by the line that it would read next."""
        self._erasures = 0
        self._valid_for = self._epoch
        self._lock = threading.Lock()

    @classmethod
    def build(cls, app: App) -> Self:
        catalog, journal = app.get(Catalog), app.get(Journal)
        return cls(catalog, is_watched=catalog.is_watched, count_redactions=lambda: len(journal.redactions))

    @property
    def _epoch(self) -> tuple[int, int]:
        """Changes with each redaction or erasure, since lines that were decoded earlier may hold the removed text."""
        return self._erasures, self._count_redactions()

    def lines(
        self,
        entry: Entry,
        version: Version,
        offset: int = 0,
        number: int = 0,
        *,
        frame: tuple[int, int] = (0, 0),
        with_json: bool = False,
    ) -> Generator[DecodedLine, None, None]:
        """Yields the lines from `offset` on, which `number` lines precede. `frame` is a seek point before it."""
        if (epoch := self._epoch) != self._valid_for:
            self._clear()
        while (line := self._shared.get((entry.key, version.number, offset))) and line.end <= version.size:
            yield line
            offset, number = line.end, line.number
        if offset >= version.size:
            return
        is_shared = self._is_watched and entry.is_live and version.size - offset <= _SHARED_BYTES // 2
        with self._lock:
            kept = self._readers.pop((entry.key, version.number, offset), None)
        reader = kept or stateful_reader(entry)
        start = (offset, number) if kept or reader is None else (0, 0)
        try:
            with self.files.open(entry, version, seek_point=frame) as stored:
                for line in decode_lines(entry, stored, *start, reader, with_json=with_json or is_shared):
                    if line.reads and not line.is_whole:
                        reader = None  # The reader would not report these records again once the line is complete.
                    if line.offset >= offset:
                        offset = line.end if line.is_whole else offset
                        if is_shared and line.is_whole:
                            self._share((entry.key, version.number, line.offset), line, epoch)
                        yield line
        except Exception:
            reader = None
            raise
        finally:
            with self._lock:
                if reader is not None and epoch == self._epoch and (entry.is_live or offset < version.size):
                    put(self._readers, (entry.key, version.number, offset), reader, _READERS_KEPT)

    def _share(self, key: _LineKey, line: DecodedLine, epoch: tuple[int, int]) -> None:
        with self._lock:
            if epoch == self._epoch and key not in self._shared:
                self._shared[key] = line
                self._shared_bytes += len(line.data)
            while self._shared_bytes > _SHARED_BYTES:
                self._shared_bytes -= len(self._shared.pop(next(iter(self._shared))).data)

    def release_lines(self) -> None:
        """Drops the cached lines. Call this when every view is up to date."""
        with self._lock:
            self._shared, self._shared_bytes = {}, 0

    def erase(self) -> None:
        self._erasures += 1
        self._clear()

    def _clear(self) -> None:
        with self._lock:
            self._shared, self._shared_bytes, self._readers, self._valid_for = {}, 0, {}, self._epoch
