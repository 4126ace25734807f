"""The interface through which features add tables, whose rows share the `message` table's pass and commit."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from riffd.base.dictionaries import put
from riffd.base.saved import Saved
from riffd.storage import checkpoints
from riffd.storage.catalog import Catalog
from riffd.storage.checkpoints import Checkpoints
from riffd.storage.entry import Entry
from riffd.storage.journal import Journal
from riffd.storage.manifest import Version
from riffd.surreal.batch import Batch
from riffd.transcript.records import Record
from riffd.views.decoder import DecodedLine

_MAX_CACHED_PASSES = 64


class RowBuilder(Protocol):
    """Builds rows from a transcript's records that have a uuid, in order. The same records must give the same rows."""

    @property
    def detector(self) -> Saved:
        """The part of the builder's state that a checkpoint has to hold."""

    def read(self, offset: int, line: int, record: Record, batch: Batch) -> None: ...

    def flush(self, batch: Batch) -> None:
        """Adds any pending rows. The batch is about to commit, with the cursor after the last record that was read."""


class Analysis(Protocol):
    @property
    def tables(self) -> tuple[str, ...]:
        """The analysis's tables. Row ids have the form [session key, ...], and are deleted with their session."""

    def start_over(self, key: str, batch: Batch) -> None:
        """Clears a session's rows before they are rebuilt, after a rewrite or a change of settings."""

    def reader(self, entry: Entry, key: str, has_message_rows: bool) -> RowBuilder:
        """`has_message_rows` says whether the `message` table holds the session."""


@runtime_checkable
class AnalysisSource(Protocol):
    """A feature that has tables of its own."""

    def analysis(self) -> Analysis: ...


class AnalysisPass:
    """One pass of the row builders over an archived version, and its current position."""

    def __init__(self, builders: Sequence[RowBuilder], identity: object, redactions: int) -> None:
        self.identity = identity
        self.redactions = redactions
        """The number of redactions in the journal when the pass began."""
        self.detectors = [reader.detector for reader in builders]
        self.offset = self.saved_offset = 0
        self.line = 0
        self._builders = builders
        self._seen_offset = -1

    def read(self, line: DecodedLine, batch: Batch) -> None:
        if line.reads and line.offset > self._seen_offset:
            self._seen_offset = line.offset
            for key, number, _, news in line.reads:
                if news is not None:
                    for reader in self._builders:
                        reader.read(key, number, news, batch)
        if line.is_whole:
            self.offset, self.line = line.end, line.number

    def flush(self, batch: Batch) -> None:
        for reader in self._builders:
            reader.flush(batch)


class AnalysisPasses:
    """Caches the passes of the most recently read sessions. Any other session resumes from its checkpoint."""

    def __init__(
        self, analyses: Sequence[Analysis], catalog: Catalog, checkpoint_store: Checkpoints, journal: Journal
    ) -> None:
        self._catalog, self._checkpoints, self._journal = catalog, checkpoint_store, journal
        self.analyses = analyses
        self._cached: dict[str, AnalysisPass] = {}

    def take(self, entry: Entry, key: str, identity: object, offset: int, *, has_message_rows: bool) -> AnalysisPass:
        """Returns a pass over the entry's newest version, positioned at or before `offset`."""

        def fresh() -> AnalysisPass:
            builders = [analysis.reader(entry, key, has_message_rows) for analysis in self.analyses]
            return AnalysisPass(builders, identity, len(self._journal.redactions))

        analysis_pass = self._cached.pop(key, None)
        if analysis_pass is not None and analysis_pass.identity == identity and analysis_pass.offset == offset:
            return analysis_pass
        if offset >= checkpoints.FROM_BYTES:
            analysis_pass = fresh()
            if position := self._checkpoints.load_detectors(entry, entry.versions[-1], analysis_pass.detectors, offset):
                analysis_pass.offset, analysis_pass.line = position
                analysis_pass.saved_offset = analysis_pass.offset
                return analysis_pass
        return fresh()

    def save(self, entry: Entry, analysis_pass: AnalysisPass, version: Version) -> None:
        """Saves a checkpoint of a flushed pass, if one is due.

        A pass that began before a redaction is not saved, because it may still hold the secret.
        """
        is_clean = analysis_pass.redactions == len(self._journal.redactions)
        if (
            analysis_pass.offset == version.size
            and is_clean
            and checkpoints.is_due(analysis_pass.offset, analysis_pass.saved_offset)
        ):
            with self._catalog.open(entry, version) as stored:
                self._checkpoints.save_detectors(entry, version, stored, analysis_pass.line, analysis_pass.detectors)
            analysis_pass.saved_offset = analysis_pass.offset

    def __contains__(self, key: str) -> bool:
        return key in self._cached

    def keep(self, key: str, analysis_pass: AnalysisPass) -> None:
        put(self._cached, key, analysis_pass, _MAX_CACHED_PASSES)

    def drop(self, key: str) -> None:
        self._cached.pop(key, None)
