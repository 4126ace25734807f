"""How tables other than `message` are made from a transcript's lines, in the same pass and the same commit."""

from collections.abc import Sequence
from typing import Protocol

from riffd.archive.manifest import Version
from riffd.bounded import put
from riffd.repair.journal import Journal
from riffd.saved import Saved
from riffd.sessions import checkpoints
from riffd.sessions.checkpoints import Checkpoints
from riffd.sessions.entry import Entry
from riffd.store.batch import Batch
from riffd.transcript.agent import reader_of
from riffd.transcript.reading import Read, RecordReader
from riffd.transcript.records import Record
from riffd.transcript.source import Source

_MAX_READINGS = 64


class Reader(Protocol):
    """Sees each record of one transcript that has a uuid, in order. The same records must give the same rows."""

    @property
    def detector(self) -> Saved:
        """All of its state that a checkpoint has to hold."""

    def read(self, offset: int, line: int, record: Record, batch: Batch) -> None: ...

    def flush(self, batch: Batch) -> None:
        """The batch is about to commit, with the cursor behind the last record that was read."""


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

    def __init__(self, records: RecordReader, readers: Sequence[Reader], identity: object, redactions: int) -> None:
        self.identity = identity
        self.redactions = redactions
        """How many there had been when it began."""
        self.detectors = [reader.detector for reader in readers]
        self.offset = self.saved_offset = 0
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
    """Keeps the state of the sessions that were read last. Any other is read again from its checkpoint."""

    def __init__(self, analyses: Sequence[Analysis], saved: Checkpoints, journal: Journal) -> None:
        self._checkpoints, self._journal = saved, journal
        self.analyses = analyses
        self._kept: dict[str, Reading] = {}

    def take(
        self, entry: Entry, key: str, identity: object, stored: Source, offset: int, *, is_recent: bool
    ) -> Reading:
        """One that has got no further than `offset` in `stored`, which is the entry's newest version."""

        def fresh() -> Reading:
            readers = [analysis.reader(entry, key, is_recent) for analysis in self.analyses]
            return Reading(reader_of(entry.agent), readers, identity, len(self._journal.redactions))

        reading = self._kept.pop(key, None)
        if reading is not None and reading.identity == identity and reading.offset == offset:
            return reading
        if offset >= checkpoints.FROM_BYTES:
            reading = fresh()
            if position := self._checkpoints.load_detectors(
                entry, entry.versions[-1], stored, reading.detectors, offset
            ):
                reading.offset, reading.line = position
                reading.saved_offset = reading.offset
                return reading
        return fresh()

    def save(self, entry: Entry, reading: Reading, version: Version, stored: Source) -> None:
        """After its flush. One that began before a redaction may still hold the secret."""
        is_clean = reading.redactions == len(self._journal.redactions)
        if reading.offset == version.size and is_clean and checkpoints.is_due(reading.offset, reading.saved_offset):
            self._checkpoints.save_detectors(entry, version, stored, reading.line, reading.detectors)
            reading.saved_offset = reading.offset

    def __contains__(self, key: str) -> bool:
        return key in self._kept

    def keep(self, key: str, reading: Reading) -> None:
        put(self._kept, key, reading, _MAX_READINGS)

    def drop(self, key: str) -> None:
        self._kept.pop(key, None)
