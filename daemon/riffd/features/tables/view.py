"""The tables as a view of the archive and the journal. Each session's cursor commits with its rows."""

from collections.abc import Collection, Iterable

import anyio
import anyio.lowlevel
from msgspec.structs import replace

from riffd.agents import agent_of
from riffd.api.feature import FoundSecrets
from riffd.base import durable
from riffd.base.errors import describe
from riffd.base.logs import Problems
from riffd.base.source import Source
from riffd.features.tables.erasure_marks import ErasureMark, ErasureMarks
from riffd.features.tables.orphaned_rows import OrphanedRows
from riffd.features.tables.outlines import Outlines
from riffd.features.tables.projection import Projection, RowCursor, parse_row_cursor
from riffd.features.tables.quotes import remove_stored_quotes
from riffd.features.tables.rebuilding import Rebuilder
from riffd.features.tables.warnings import missed_job_warnings, old_text_warnings
from riffd.storage.bus import Bus
from riffd.storage.data_folder import DataFolder
from riffd.storage.disk import Disk
from riffd.storage.entry import Entry
from riffd.storage.journal import Move, Redacted
from riffd.storage.places import is_main
from riffd.surreal.batch import Batch
from riffd.surreal.database import Database
from riffd.surreal.rpc import plain
from riffd.transcript.agent import FileKind
from riffd.transcript.checker import Checker
from riffd.views import EraseReason, View


class TablesView(View):
    name, is_remote, poll_seconds = "database", True, 2.0

    def __init__(
        self,
        database: Database,
        projection: Projection,
        outlines: Outlines,
        data: DataFolder,
        problems: Problems,
        bus: Bus,
        secrets: FoundSecrets,
        disk: Disk,
    ) -> None:
        folder = data.path
        self.database, self.is_cache = database, database.is_embedded
        self.projection = projection
        self._erased_marker = folder / "store-erased"
        """This file holds how many sessions had been forgotten when the embedded store was last erased."""
        self._redacted_marker = folder / "store-redacted"
        """This file holds the ids of the redactions that have been applied to the rows."""
        self._loaded_at_redactions = 0
        self._problems, self._pace = problems, bus.pace
        self._rebuilder = Rebuilder(database, projection, disk, folder)
        self._outlines = outlines
        self._secrets = secrets if projection.rows.store_text and not database.is_embedded else FoundSecrets(None)
        """Only text that goes to a server is masked. The embedded store is as private as the archive beside it."""
        self._batch_entries: list[Entry] = []
        self._orphans: dict[str, str] = {}
        """The path of each stored session that the archive lacks, by session key."""
        self._missed: dict[ErasureMark, set[str]] = {}
        self._cursors: dict[str, RowCursor] = {}
        self._stored_changes: set[str] = set()
        self._loaded_at_losses: int | None = None
        self._batch = Batch()
        self._batch_cursors: dict[str, RowCursor] = {}
        self._batch_changes: list[str] = []

    def note_first_read(self, entry: Entry, checker: Checker, source: Source) -> None:
        if entry.is_session and self.projection.has_message_rows(entry):
            self._outlines.prepare(entry, checker, source)

    def due(self) -> Iterable[str]:
        return self._outlines.take_due()

    def is_urgent(self, entry: Entry) -> bool:
        """Somebody may be waiting for the rows of a session that is live or was repaired."""
        return entry.is_live or bool(self.projection.journal.of(entry.key))

    async def rest(self) -> None:
        await self.database.rest(for_long=self._pace.is_idle)

    @property
    def needs_loading(self) -> bool:
        redactions = len(self.projection.journal.redactions)
        return self._loaded_at_losses != self.database.losses or self._loaded_at_redactions != redactions

    @property
    def has_other_work(self) -> bool:
        return bool(self._moves_behind())

    @property
    def is_full(self) -> bool:
        return self._batch.is_full

    def expired_sessions(self) -> list[str]:
        """Returns the keys of the sessions whose message rows are older than `database.message_days`."""
        old = (entry for entry in self.projection.catalog.sessions() if not self.projection.has_message_rows(entry))
        return [entry.key for entry in old if self._cursor_of(entry).has_messages]

    def _cursor_of(self, entry: Entry) -> RowCursor:
        return self._cursors.get(self.projection.rows.session_key(entry.key), RowCursor())

    def unstored_bytes(self, keys: Iterable[str]) -> int:
        """Counts these entries' archived bytes that are not yet in the tables. Each entry counts as at least one."""
        total = 0
        for entry in filter(None, map(self.projection.catalog.entries.get, keys)):
            done = self._cursor_of(entry)
            if (version := entry.current) is not None:
                total += max(1, version.size - (done.offset if done.version == version.number else 0))
        return total

    async def begin(self) -> Iterable[str]:
        """Adds the repairs and moves that the tables lack, and returns the keys of the repaired sessions."""
        self._start_batch()
        batch, added, repaired = self._batch, self._batch_changes, []
        for change in self.projection.journal.changes.values():
            if change.id not in self._stored_changes and not batch.is_full:
                added.append(change.id)
                if self.projection.is_omitted(change.key):
                    continue
                repaired.append(change.key)
                self._outlines.cancel_delay(change.key)
                entries = list(filter(None, [self.projection.catalog.entries.get(change.key)]))
                self._batch_entries += entries
                # The exact bytes of a repair cannot be masked.
                is_withheld = await self._secrets.mask(entries) and await self._secrets.kinds_in(entries)
                for _ in self.projection.change(change, batch, with_bytes=not is_withheld):
                    await anyio.lowlevel.checkpoint()
        for move in self._moves_behind():
            added.append(move.id)
            if not any(self.projection.scope.exclusion.excludes_directory(each) for each in (move.old, move.new)):
                batch.insert("move", self.projection.rows.move(move))
        return repaired

    async def update(self, entry: Entry) -> bool:
        if self.projection.is_omitted(entry.key) or (done := await self._add_session(entry, self._batch)) is None:
            return True
        self._batch_cursors[self.projection.rows.session_key(entry.key)] = done
        self._batch_entries.append(entry)
        return bool(done.state)

    async def erase(self, keys: Collection[str], reason: EraseReason) -> None:
        """A job is left to the next `load`, since it also affects other machines' rows and the engine's files."""
        if reason is EraseReason.JOB:
            self._start_batch()
            self._loaded_at_losses = None
        elif reason is not EraseReason.MISSING:
            for key in keys:
                self._remove_session(self.projection.rows.session_key(key), self._batch)

    async def commit(self) -> None:
        if self._batch:
            # This waits for the scan of everything that the rows were made from. If that fails, nothing is sent.
            if mask := await self._secrets.mask(self._batch_entries):
                self._batch.convert(mask.value)
            await self._batch.commit(self.database)
        self._cursors.update(self._batch_cursors)
        self._stored_changes.update(self._batch_changes)
        self._start_batch()

    def _start_batch(self) -> None:
        self._batch, self._batch_cursors, self._batch_changes, self._batch_entries = Batch(), {}, [], []

    def _moves_behind(self) -> list[Move]:
        """Returns the moves that the tables lack. They are polled, because no event announces the end of a move."""
        return [move for move in self.projection.journal.moves.values() if move.id not in self._stored_changes]

    async def _add_session(self, entry: Entry, batch: Batch) -> RowCursor | None:
        entry = replace(entry)  # Take a snapshot, since the follower keeps running while this awaits.
        done = self._cursors.get(self.projection.rows.session_key(entry.key))
        is_current = done is not None and done.state == self.projection.state(entry) and not done.lacks_outline
        if is_current or (done is not None and self.projection.is_ahead(entry, done)):
            return None
        cursor = None
        try:
            for cursor in self.projection.session(entry, done, batch):  # noqa: B007
                await anyio.lowlevel.checkpoint()
            if cursor is not None and cursor.state:
                cursor = await self._outlines.update(entry, cursor, batch)
        except Exception as error:
            self._problems.report(entry.path, f"cannot be put in the database: {describe(error)}")
        if cursor is not None and cursor != done:
            self.projection.session_row(entry, cursor, batch, is_new=done is None)
        return cursor

    def _remove_session(self, key: str, batch: Batch) -> None:
        if self._cursors.pop(key, None) is not None:
            self.projection.remove_session(key, batch)

    def paths_without_source(self) -> list[str]:
        return list(self._orphans.values())

    async def load(self) -> Iterable[str]:
        count = str(self.projection.journal.times_forgotten).encode()
        erased = self._erased_marker.read_bytes() if self._erased_marker.exists() else b"0"
        if self._rebuilder.was_interrupted and self.database.is_embedded:
            await self._empty()
        redactions = dict(self.projection.journal.redactions)
        marks = await ErasureMarks.read(self.database, self.projection)
        if await self._remove_redacted(redactions, marks) or count != erased:
            # The embedded engine would keep the deleted rows on the disk.
            await (self._empty() if self.database.is_embedded else self.database.erase_embedded())
            durable.write_durably(self._erased_marker, [count])
            if redactions:
                durable.write_durably(self._redacted_marker, [" ".join(redactions).encode()])
        losses = self.database.losses
        await self._read_cursors()
        if not self.database.is_embedded:
            await self._reconcile(marks)
        await self._remove_excluded_repairs()
        if not (self.projection.rows.store_text or self.projection.keeps_old_text):
            await remove_stored_quotes(self.database, self.projection.rows.origin)
        batch = Batch()
        for key in self._removed_on_purpose():
            self._remove_session(key, batch)
        machine = self.projection.rows.machine() | marks.as_field()
        if await self.database.select("RETURN $id.*", id=machine["id"]) != plain(machine):
            batch.replace(machine)
        if batch:
            await batch.commit(self.database)
        self._loaded_at_losses, self._loaded_at_redactions = losses, len(redactions)
        session_key = self.projection.rows.session_key
        return [entry.key for entry in self.projection.catalog.sessions() if session_key(entry.key) in self._cursors]

    async def _remove_redacted(self, redactions: dict[str, Redacted], marks: ErasureMarks) -> bool:
        """Deletes the rows affected by redactions that were not yet applied. Returns whether there were any."""
        done = self._redacted_marker.read_text(errors="replace").split() if self._redacted_marker.exists() else []
        if not self.database.is_embedded:  # The server may have been restored from a backup.
            done = [each for each in done if each in marks.own]
        if due := [redaction for redaction in redactions.values() if redaction.id not in done]:
            await self._read_cursors()
            for job in self.projection.journal.redaction_jobs if self._orphans else ():
                await OrphanedRows.of_sessions(self.database, self._orphans).erase_secret(job.secret)
            await self._rebuilder.remove_all_of({key for redaction in due for key in redaction.keys})
        return bool(due)

    async def _reconcile(self, marks: ErasureMarks) -> None:
        """Clears the rows of machines that have not confirmed a job, and withholds what a missed job erased."""
        journal = self.projection.journal
        marks.accept_repeated_redactions()
        marks.add_journal_jobs()
        self._note_missed(marks)
        for state in (state for state in journal.jobs if not state.job.host):
            if machines := [m for m in state.pending_machines if m.id not in marks.cleared_machines(state.job.id)]:
                others = OrphanedRows.of_machines(self.database, self.projection.rows.origin, machines)
                for each in (forgotten for forgotten in state.forgets if is_main(forgotten.path)):
                    await others.erase_session(agent_of(each.path).name, each.session_id, self.projection.tables)
                if (job := journal.redaction_jobs.get(state.job.id)) is not None:
                    await others.erase_secret(job.secret)
                marks.note_cleared(state.job.id, tuple(machine.id for machine in machines))

    def _note_missed(self, marks: ErasureMarks) -> None:
        self._missed = marks.missed
        self.projection.withheld = set().union(*marks.missed.values())

    async def _remove_excluded_repairs(self) -> None:
        changes = self.projection.journal.changes.values() if self.projection.scope.has_exclusions else ()
        if ids := [c.id for c in changes if c.id in self._stored_changes and self.projection.is_excluded(c.key)]:
            await self._rebuilder.remove_repairs(ids)

    async def load_warning_state(self) -> None:
        """Reads what `warnings` needs, and changes no row."""
        await self._read_cursors()
        self._note_missed(await ErasureMarks.read(self.database, self.projection))

    def warnings(self) -> list[str]:
        entries = self.projection.catalog.entries
        missed = {entries[key].path: mark for mark, keys in self._missed.items() for key in keys if key in entries}
        with_text = {key for key, done in self._cursors.items() if done.holds_text and self.projection.keeps_old_text}
        orphans = [path for key, path in self._orphans.items() if key in with_text]
        return [*old_text_warnings(len(with_text) - len(orphans), orphans), *missed_job_warnings(missed)]

    async def _read_cursors(self) -> None:
        rows = self.projection.rows
        if self.database.is_embedded:  # The store is copied with its data folder, which owns all of its rows.
            rows.origin = (
                await self.database.select("(SELECT origin FROM session, repair LIMIT 1)[0].origin") or rows.origin
            )
        sessions, repairs = await self.database.execute(
            "SELECT VALUE [record::id(id), sync, path ?? ''] FROM session WHERE origin = $origin;"
            "SELECT VALUE record::id(id) FROM repair, move WHERE origin = $origin",
            origin=rows.origin,
        )
        self._cursors = {key: parse_row_cursor(stored) for key, stored, _ in sessions}
        self._stored_changes = set(repairs)
        archived = {rows.session_key(entry.key) for entry in self.projection.catalog.sessions()}
        self._orphans = {key: path for key, _, path in sessions if key not in archived}

    def _removed_on_purpose(self) -> set[str]:
        """Returns the stored sessions that were removed on purpose. One that is merely missing keeps its rows."""
        journal, entries = self.projection.journal, self.projection.catalog.entries
        non_transcripts = (key for key, entry in entries.items() if entry.kind is not FileKind.TRANSCRIPT)
        # A transcript that was emptied keeps its entry when its last version is pruned.
        pruned = (key for key, entry in entries.items() if (key, entry.last_number) in journal.pruned)
        keys = set(map(self.projection.rows.session_key, [*journal.erased_keys, *non_transcripts, *pruned]))
        return {
            key for key, path in self._orphans.items() if key in keys or any(f.covers(path) for f in journal.forgotten)
        }

    async def _empty(self) -> None:
        self._cursors, self._orphans = {}, {}
        with self._rebuilder.despite_corruption():
            await self._read_cursors()
        await self._rebuilder.empty(self._cursors, self._removed_on_purpose())

    async def compact(self) -> None:
        """The engine keeps deleted rows in its files, so the store is made anew."""
        await self._empty()

    async def discard(self) -> None:
        """Deletes this data folder's rows that can be rebuilt."""
        await self._empty()
        if not self.projection.rows.store_text:
            await remove_stored_quotes(self.database, self.projection.rows.origin)
