"""How tables other than `message` are made from a transcript's lines, in the same pass and the same commit."""

from collections.abc import Sequence
from typing import Protocol

from riffd.bounded import put
from riffd.sessions.entry import Entry
from riffd.store.batch import Batch
from riffd.transcript.agent import reader_of
from riffd.transcript.reading import Read, RecordReader
from riffd.transcript.records import Record

_MAX_READINGS = 64


class Reader(Protocol):
    """Sees each record of one transcript that has a uuid, in order. The same records must give the same rows."""

    def read(self, offset: int, line: int, record: Record, batch: Batch) -> None: ...

    def flush(self, batch: Batch) -> None:
        """The batch is about to commit, with the cursor behind the last record that was read."""
        return


class Analysis(Protocol):
    @property
    def tables(self) -> tuple[str, ...]:
        """Their ids have the form [session key, ...]. A session's rows go when the session does."""

    def start_over(self, key: str, batch: Batch) -> None:
        """The session's rows are about to be made again, because it was rewritten or a setting changed."""

    def reader(self, entry: Entry, key: str, is_recent: bool) -> Reader:
        """`is_recent` says whether the `message` table holds the session."""


class Reading:
    """The readers of one archived version, and how far they have got."""

    def __init__(self, records: RecordReader, readers: Sequence[Reader], identity: object) -> None:
        self.identity = identity
        self.offset = 0
        self.line = 0
        self._records = records
        self._readers = readers
        self._seen_offset = -1

    def read(self, line: bytes, batch: Batch) -> Sequence[Read]:
        """Returns the line's records."""
        reads = self._records(line, self.offset, self.line + 1)
        if reads and self.offset > self._seen_offset:
            self._seen_offset = self.offset
            for key, number, _, news in reads:
                if news is not None:
                    for reader in self._readers:
                        reader.read(key, number, news, batch)
        # A last line without its end comes again, since it may still grow.
        if line.endswith(b"\n"):
            self.offset += len(line)
            self.line += 1
        return reads

    def flush(self, batch: Batch) -> None:
        for reader in self._readers:
            reader.flush(batch)


class Readings:
    """Keeps the state of the sessions that were read last. Any other is read again from its start."""

    def __init__(self, analyses: Sequence[Analysis]) -> None:
        self.analyses = analyses
        self._kept: dict[str, Reading] = {}

    def take(self, entry: Entry, key: str, identity: object, offset: int, *, is_recent: bool) -> Reading:
        reading = self._kept.pop(key, None)
        if reading is None or reading.identity != identity or reading.offset != offset:
            readers = [analysis.reader(entry, key, is_recent) for analysis in self.analyses]
            return Reading(reader_of(entry.agent), readers, identity)
        return reading

    def __contains__(self, key: str) -> bool:
        return key in self._kept

    def keep(self, key: str, reading: Reading) -> None:
        put(self._kept, key, reading, _MAX_READINGS)

    def drop(self, key: str) -> None:
        self._kept.pop(key, None)
