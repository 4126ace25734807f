"""How tables other than `message` are made from a transcript's lines, in the same pass and the same commit."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from riffd.base.bounded import put
from riffd.base.saved import Saved
from riffd.storage import checkpoints
from riffd.storage.catalog import Catalog
from riffd.storage.checkpoints import Checkpoints
from riffd.storage.entry import Entry
from riffd.storage.journal import Journal
from riffd.storage.manifest import Version
from riffd.surreal.batch import Batch
from riffd.transcript.records import Record
from riffd.views.decoder import Line

_MAX_READINGS = 64


class RowBuilder(Protocol):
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

    def reader(self, entry: Entry, key: str, is_recent: bool) -> RowBuilder:
        """`is_recent` says whether the `message` table holds the session."""


@runtime_checkable
class AnalysisSource(Protocol):
    """A feature that has tables of its own."""

    def analysis(self) -> Analysis: ...


class AnalysisPass:
    """The readers of one archived version, and how far they have got."""

    def __init__(self, readers: Sequence[RowBuilder], identity: object, redactions: int) -> None:
        self.identity = identity
        self.redactions = redactions
        """How many there had been when it began."""
        self.detectors = [reader.detector for reader in readers]
        self.offset = self.saved_offset = 0
        self.line = 0
        self._readers = readers
        self._seen_offset = -1

    def read(self, line: Line, batch: Batch) -> None:
        if line.reads and line.offset > self._seen_offset:
            self._seen_offset = line.offset
            for key, number, _, news in line.reads:
                if news is not None:
                    for reader in self._readers:
                        reader.read(key, number, news, batch)
        if line.is_whole:
            self.offset, self.line = line.end, line.number

    def flush(self, batch: Batch) -> None:
        for reader in self._readers:
            reader.flush(batch)


class AnalysisPasses:
    """Keeps the state of the sessions that were read last. Any other is read again from its checkpoint."""

    def __init__(self, analyses: Sequence[Analysis], catalog: Catalog, saved: Checkpoints, journal: Journal) -> None:
        self._catalog, self._checkpoints, self._journal = catalog, saved, journal
        self.analyses = analyses
        self._kept: dict[str, AnalysisPass] = {}

    def take(self, entry: Entry, key: str, identity: object, offset: int, *, is_recent: bool) -> AnalysisPass:
        """One that has got no further than `offset` in the entry's newest version."""

        def fresh() -> AnalysisPass:
            readers = [analysis.reader(entry, key, is_recent) for analysis in self.analyses]
            return AnalysisPass(readers, identity, len(self._journal.redactions))

        reading = self._kept.pop(key, None)
        if reading is not None and reading.identity == identity and reading.offset == offset:
            return reading
        if offset >= checkpoints.FROM_BYTES:
            reading = fresh()
            if position := self._checkpoints.load_detectors(entry, entry.versions[-1], reading.detectors, offset):
                reading.offset, reading.line = position
                reading.saved_offset = reading.offset
                return reading
        return fresh()

    def save(self, entry: Entry, reading: AnalysisPass, version: Version) -> None:
        """After its flush. One that began before a redaction may still hold the secret."""
        is_clean = reading.redactions == len(self._journal.redactions)
        if reading.offset == version.size and is_clean and checkpoints.is_due(reading.offset, reading.saved_offset):
            with self._catalog.open(entry, version) as stored:
                self._checkpoints.save_detectors(entry, version, stored, reading.line, reading.detectors)
            reading.saved_offset = reading.offset

    def __contains__(self, key: str) -> bool:
        return key in self._kept

    def keep(self, key: str, reading: AnalysisPass) -> None:
        put(self._kept, key, reading, _MAX_READINGS)

    def drop(self, key: str) -> None:
        self._kept.pop(key, None)
