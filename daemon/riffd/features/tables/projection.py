"""Computes the rows that the database lacks, from the archive and the journal."""

import os
import time
from collections.abc import Container, Generator, Iterator, Sequence
from contextlib import closing, suppress
from hashlib import sha256
from typing import Self

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from riffd.base.app import App
from riffd.base.errors import RiffdError
from riffd.base.settings import DatabaseSettings
from riffd.base.source import chunks, lines
from riffd.editing.editor import replay
from riffd.editing.writing import starts_with
from riffd.features.tables.analysis import Analysis, AnalysisPasses, AnalysisSource
from riffd.features.tables.rows import RowFactory
from riffd.storage.bases import converted_from
from riffd.storage.catalog import Catalog
from riffd.storage.checkpoints import Checkpoints
from riffd.storage.entry import LIVE_SECONDS, Entry
from riffd.storage.frames import DamagedArchiveError, compress
from riffd.storage.journal import Change, Journal
from riffd.storage.manifest import Version
from riffd.storage.scope import Scope
from riffd.surreal.batch import Batch, present, rows_of
from riffd.surreal.rpc import record_id
from riffd.transcript.reading import RecordRead, reader_of
from riffd.transcript.times import DAY_SECONDS
from riffd.views.decoder import Decoder

MAX_CHUNKED_BYTES = 64 << 20
MAX_MESSAGE_ROWS = 200_000
"""The engine needs about 1 kB of memory for each row whenever it compacts its files."""
_YIELD_BYTES = 1 << 20
_MESSAGE_TABLES = ("message", "long_message", "outline")


class RowCursor(Struct, frozen=True):
    """How much of a session is stored. It is the `sync` field of the session's row, and commits with the rows."""

    version: int = 0
    has_messages: bool = False
    has_text: bool = False
    has_whole_text: bool = False
    has_old_text: bool = False
    """Whether older rows have text from when `store_text` was on, while newer rows have none."""
    offset: int = 0
    frame: tuple[int, int] = (0, 0)
    """The version's size and compressed size when it was last read to its end. The next read can seek there."""
    sha256: str = ""
    """The hash of the version up to `frame`."""
    superseded: int = 0
    issues: str = ""
    outlined: int | None = None
    """The offset at which the session's outline was last computed."""
    state: str = ""
    """A hash of everything that the rows depend on. It is empty until the rows are complete."""

    @property
    def basis(self) -> tuple[int, bool, bool, bool, bool]:
        """The version and options that the rows were built with. If any of them changes, the rows are rebuilt."""
        return self.version, self.has_messages, self.has_text, self.has_whole_text, self.has_old_text

    @property
    def holds_text(self) -> bool:
        return self.has_text or self.has_old_text

    @property
    def lacks_outline(self) -> bool:
        return self.outlined != self.offset


def parse_row_cursor(stored: object) -> RowCursor:
    try:
        return msgspec.convert(stored, RowCursor)
    except msgspec.ValidationError:
        return RowCursor()


# Any open issue that is not among the rows has been resolved by later lines.
_SET_ISSUES = f"""
    UPDATE {rows_of("issue", "$each.key")} SET status = "resolved", closed_at = time::now()
        WHERE status = "open" RETURN NONE;
    FOR $row IN $each.rows {{
        UPSERT $row.id CONTENT $row + {{ detected_at: $row.id.detected_at ?? $row.closed_at ?? time::now() }}
            RETURN NONE;
    }}"""


class Projection:
    def __init__(
        self,
        catalog: Catalog,
        decoder: Decoder,
        checkpoints: Checkpoints,
        journal: Journal,
        scope: Scope,
        rows: RowFactory,
        settings: DatabaseSettings,
        analyses: Sequence[Analysis],
    ) -> None:
        self.catalog, self._decoder = catalog, decoder
        self.journal = journal
        self.rows = rows
        self.scope = scope
        self.withheld: set[str] = set()
        """The keys of the entries that were erased from the server by a job that this data folder has not seen."""
        self.keeps_old_text = not rows.store_text and settings.chosen_store_text is None
        """Whether stored text is kept. It is deleted only if the user explicitly turned `store_text` off."""
        self._message_days = settings.message_days
        self._passes = AnalysisPasses(analyses, self.catalog, checkpoints, journal)
        self.tables = (*_MESSAGE_TABLES, "issue", "chunk", *(table for each in analyses for table in each.tables))
        """The tables whose row ids start with a session's key."""

    @classmethod
    def build(cls, app: App) -> Self:
        get, analyses = app.get, [source.analysis() for source in app.extensions(AnalysisSource)]
        components = get(Catalog), get(Decoder), get(Checkpoints), get(Journal), get(Scope), get(RowFactory)
        return cls(*components, app.settings.database, analyses)

    def remove_session(self, key: str, batch: Batch, *, keeping: Container[str] = ()) -> None:
        self._passes.drop(key)
        batch.clear(tuple(table for table in self.tables if table not in keeping), key)
        batch.delete(record_id("session", key))

    def is_excluded(self, entry_key: str) -> bool:
        return (entry := self.catalog.entries.get(entry_key)) is not None and self.scope.excludes(entry.path)

    def is_omitted(self, entry_key: str) -> bool:
        """Whether nothing of the entry may be written to the database."""
        entry = self.catalog.entries.get(entry_key)
        is_withheld = entry is not None and (entry_key in self.withheld or self.journal.jobs.is_withheld(entry))
        return is_withheld or self.is_excluded(entry_key)

    def is_ahead(self, entry: Entry, previous: RowCursor) -> bool:
        """Whether the rows hold data that is no longer in the archive or on the disk."""
        version = entry.current
        is_lost = version is None or (previous.version, previous.offset) > (version.number, version.size)
        # `entry.on_disk` is not used, because it is stale after the archive was rolled back.
        return is_lost and not os.path.lexists(entry.path) and (entry.key, previous.version) not in self.journal.pruned

    def has_message_rows(self, entry: Entry) -> bool:
        """Old sessions and huge ones get no message rows, since the engine's memory grows with its rows."""
        if self._message_days == "all":
            return True
        is_recent = time.time() - entry.modified_at <= self._message_days * DAY_SECONDS
        # The rows come from the newest version, which outlives the summary's count if the transcript is emptied.
        messages = max(entry.summary.messages, entry.current.messages if entry.current else 0)
        return (is_recent or bool(self.journal.of(entry.key))) and messages <= MAX_MESSAGE_ROWS

    def state(self, entry: Entry) -> str:
        changes = len(self.journal.of(entry.key))
        facts = (entry.path, entry.on_disk, entry.stamp, entry.current, entry.summary, entry.issues)
        text = None if self.keeps_old_text else self.rows.store_text
        origin = (entry.repository, entry.git_branch, entry.other_machine, *filter(None, [self._source_key(entry)]))
        return _hash([facts, origin, changes, self.has_message_rows(entry), text, self.rows.host])

    def _source_key(self, entry: Entry) -> str | None:
        source = converted_from(self.catalog, self.journal, entry)
        return None if source is None or self.is_omitted(source.key) else source.key

    def session(self, entry: Entry, previous: RowCursor | None, batch: Batch) -> Iterator[RowCursor | None]:
        """Adds the entry's next rows to the batch. Yields None to let other tasks run, and finally the new cursor."""
        key, version, state = self.rows.session_key(entry.key), entry.versions[-1], self.state(entry)
        is_whole = self.rows.store_text and bool(self.journal.of(entry.key))
        cursor = RowCursor(version.number, self.has_message_rows(entry), self.rows.store_text, is_whole)
        if keeps_text := previous is not None and previous.holds_text and self.keeps_old_text:
            cursor = replace(cursor, has_old_text=True)
            previous = previous and replace(previous, has_text=False, has_whole_text=False, has_old_text=True)
        if (
            previous is not None
            and previous.basis == cursor.basis
            and (yield from self._continues(entry, version, previous))
        ):
            cursor = previous
        elif previous is not None:
            if not (yield from self._starts_with(entry, version, version.size, version.sha256)):
                raise DamagedArchiveError(self.catalog.path_of(entry, version), "does not match its checksum")
            self._passes.drop(key)
            cursor = replace(cursor, issues=previous.issues)
            batch.clear(_MESSAGE_TABLES if cursor.has_text or keeps_text else (*_MESSAGE_TABLES, "chunk"), key)
            for analysis in self._passes.analyses:
                analysis.start_over(key, batch)
        cursor, is_complete = yield from self._read(entry, version, cursor, batch)
        if is_complete:
            for offset in entry.summary.superseded[cursor.superseded :]:
                batch.delete(record_id("message", [key, offset]))
                if cursor.has_whole_text:
                    batch.delete(record_id("long_message", [key, offset]))
            issues = self._issues(entry, cursor.issues, batch)
            cursor = replace(cursor, superseded=len(entry.summary.superseded), issues=issues)
        yield replace(cursor, state=state if is_complete else "")

    def session_row(self, entry: Entry, cursor: RowCursor, batch: Batch, *, is_new: bool) -> None:
        repairs = len(self.journal.repairs(entry.key))
        row = self.rows.session(entry, repairs, present(msgspec.to_builtins(cursor)))
        if source := self._source_key(entry):
            row["converted_from"] = record_id("session", self.rows.session_key(source))
        if is_new:
            batch.insert("session", row)
        elif cursor.has_old_text:
            batch.run("UPSERT $each.id CONTENT $each + { title: $each.id.title } RETURN NONE", row)
        else:
            batch.replace(row)

    def _continues(self, entry: Entry, version: Version, previous: RowCursor) -> Generator[None, None, bool]:
        """Whether the version extends the bytes that the rows were built from.

        An archive that was rolled back can reuse a version's number for other bytes.
        """
        if previous.offset > version.size:
            return False
        if previous.sha256 in ("", version.sha256) or self.rows.session_key(entry.key) in self._passes:
            return True
        return (yield from self._starts_with(entry, version, previous.frame[0], previous.sha256))

    def _starts_with(self, entry: Entry, version: Version, size: int, sha256: str) -> Generator[None, None, bool]:
        for answer in self.catalog.checking(entry, version, size, sha256):  # noqa: B007
            yield
        return answer

    def _read(
        self, entry: Entry, version: Version, cursor: RowCursor, batch: Batch
    ) -> Generator[None, None, tuple[RowCursor, bool]]:
        """Reads until the version ends or the batch is full. Returns the new cursor, and whether it is at the end."""
        if cursor.offset == version.size:
            return cursor, True
        key, is_complete = self.rows.session_key(entry.key), True
        analysis_pass = self._passes.take(entry, key, cursor.basis, cursor.offset, has_message_rows=cursor.has_messages)
        # Row builders that lost their state reread the lines that are already stored, and those rows are discarded.
        target, yield_at = Batch(), analysis_pass.offset + _YIELD_BYTES
        with closing(
            self._decoder.lines(entry, version, analysis_pass.offset, analysis_pass.line, frame=cursor.frame)
        ) as new:
            for line in new:
                if line.offset >= cursor.offset and target is not batch:
                    analysis_pass.flush(target)
                    target = batch
                analysis_pass.read(line, target)
                for read in line.reads if cursor.has_messages and target is batch else ():
                    if read.record.is_message:
                        self._message(key, read, batch, is_whole=cursor.has_whole_text)
                if target is batch and batch.is_full and line.end < version.size:
                    is_complete = False
                    break
                if line.offset > yield_at:
                    yield_at, target = line.offset + _YIELD_BYTES, batch if target is batch else Batch()
                    yield
        analysis_pass.flush(target)
        self._passes.save(entry, analysis_pass, version)
        may_grow = time.time() - entry.modified_at < LIVE_SECONDS
        if not is_complete or (may_grow and self.catalog.is_worth_keeping_state(version.size)):
            self._passes.keep(key, analysis_pass)
        if is_complete:
            cursor = replace(cursor, frame=(version.size, version.stored), sha256=version.sha256)
        return replace(cursor, offset=analysis_pass.offset), is_complete

    def _message(self, key: str, read: RecordRead, batch: Batch, *, is_whole: bool) -> None:
        rows = {"message": self.rows.message(key, read.key, read.line, read.record)}
        if is_whole and (whole := self.rows.long_message(key, read.key, read.record)):
            rows["long_message"] = whole
            batch.count_bytes(len(whole["text"]))
        for table, row in rows.items():
            if read.is_rewrite:
                batch.replace(row)
            else:
                batch.insert(table, row)

    def _issues(self, entry: Entry, stored_hash: str, batch: Batch) -> str:
        repairs = self.journal.repairs_in_effect(entry.key)
        current = _hash([entry.issues, [repair.id for repair in repairs]]) if entry.issues or repairs else ""
        if current != stored_hash:
            key = self.rows.session_key(entry.key)
            rows = {issue.key: self.rows.issue(key, issue, repair) for repair in repairs for issue in repair.issues}
            rows.update({issue.key: self.rows.issue(key, issue, None) for issue in entry.issues})
            batch.run(_SET_ISSUES, {"key": key, "rows": list(rows.values())}, 1 + len(rows))
        return current

    def change(self, change: Change, batch: Batch, *, with_bytes: bool = True) -> Iterator[None]:
        """Adds a repair's audit row, and the exact bytes of the repaired transcript."""
        batch.insert("repair", self.rows.repair(change))
        if not (self.rows.store_text and with_bytes) or change.after.size > MAX_CHUNKED_BYTES:
            return
        # A forgotten session has no bytes left, so its audit row is stored without chunks.
        with suppress(RiffdError), replay(self.catalog, change) as fixed:
            if not starts_with(fixed, change.after):
                return
            for number, frame in enumerate(map(compress, chunks(fixed))):
                batch.insert_or_set("chunk", self.rows.chunk(change, number, frame), "data")
                batch.count_bytes(len(frame))
                yield

    def expected_messages(self, entry: Entry) -> int:
        """Counts the message rows that the entry's archived version should have."""
        if entry.current is None or not self.has_message_rows(entry):
            return 0
        superseded, read = set(entry.summary.superseded), reader_of(entry.agent.records)
        with self.catalog.open(entry, entry.current) as stored:
            reads = (
                each for offset, line in lines(stored) if offset not in superseded for each in read(line, offset, 0)
            )
            return sum(each.record.is_message and not each.is_rewrite for each in reads)


def _hash(value: object) -> str:
    return sha256(msgspec.json.encode(value)).hexdigest()[:16]
