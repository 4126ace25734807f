"""Keeps the database in step with the archive and the journal.

It holds no rows of its own, only the names of the sessions that are behind. So an outage of any length costs
bounded memory, and a batch whose fate is unknown is simply worked out again from the stored cursors.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import anyio
import anyio.lowlevel
from msgspec.structs import replace

from riffd import durable
from riffd.agents import agent_of
from riffd.errors import describe
from riffd.repair.journal import Move, Redacted
from riffd.sessions.entry import Entry
from riffd.sessions.places import is_main
from riffd.store.batch import Batch
from riffd.store.database import Database
from riffd.store.erasure_marks import ErasureMarks, Mark
from riffd.store.orphaned_rows import OrphanedRows
from riffd.store.outlines import Outlines
from riffd.store.projection import Progress, Projection, as_progress
from riffd.store.quotes import remove_stored_quotes
from riffd.store.remaking import Remaker
from riffd.store.rpc import DatabaseError, plain
from riffd.store.warnings import missed_job_warnings, old_text_warnings
from riffd.transcript.agent import Checker, Kind
from riffd.transcript.source import Source


class StoreWriter:
    def __init__(
        self, database: Database, projection: Projection, folder: Path, on_error: Callable[[str, str], None]
    ) -> None:
        self.database = database
        self.projection = projection
        self._erased_note = folder / "store-erased"
        """Holds how many sessions had been forgotten when the embedded store was last erased."""
        self._redacted_note = folder / "store-redacted"
        """Holds the ids of the redactions that the rows have been through."""
        self._loaded_at_redactions = 0
        self._on_error = on_error
        self._remaker = Remaker(database, projection, folder)
        self._outlines = Outlines(projection.catalog, projection.checkpoints, projection.rows)
        self._strays: dict[str, str] = {}
        """The path of each stored session that the archive lacks, by its key."""
        self._missed: dict[Mark, set[str]] = {}
        self.behind: dict[str, None] = {}
        self.urgent: dict[str, None] = {}
        """Those of them that go first."""
        self._progress: dict[str, Progress] = {}
        self._stored_changes: set[str] = set()
        self._loaded_at_losses: int | None = None
        self._lock = anyio.Lock()

    def note_behind(self, keys: Iterable[str]) -> None:
        for key in keys:
            self.behind[key] = None
            if self.projection.is_urgent(key):
                self.urgent[key] = None

    def note_first_read(self, entry: Entry, checker: Checker, source: Source) -> None:
        if entry.is_session and self.projection.is_recent(entry):
            self._outlines.prepare(entry, checker, source)

    def note_due_outlines(self) -> None:
        self.note_behind(self._outlines.take_due())

    def doubt(self) -> None:
        """Compare everything with the database again."""
        self._loaded_at_losses = None

    @property
    def _is_in_doubt(self) -> bool:
        redactions = len(self.projection.journal.redactions)
        return self._loaded_at_losses != self.database.losses or self._loaded_at_redactions != redactions

    def aged_out(self) -> list[str]:
        """Sessions whose message rows have outlived the setting."""
        old = (entry for entry in self.projection.catalog.sessions() if not self.projection.is_recent(entry))
        return [entry.key for entry in old if self._stored(entry).has_messages]

    def _stored(self, entry: Entry) -> Progress:
        return self._progress.get(self.projection.rows.session_key(entry.key), Progress())

    @property
    def is_behind(self) -> bool:
        return bool(self.behind or self._lock.locked() or self._is_in_doubt or self._moves_behind())

    @property
    def backlog_bytes(self) -> int:
        """What is archived and not yet in the tables. Never zero while anything is left to do."""
        total = int(self._lock.locked() or self._is_in_doubt)
        total += len(self._moves_behind())
        for entry in filter(None, map(self.projection.catalog.entries.get, self.behind)):
            done = self._stored(entry)
            if (version := entry.current) is not None:
                total += max(1, version.size - (done.offset if done.version == version.number else 0))
        return total

    async def catch_up(self) -> None:
        """Return once what had changed before the call is stored."""
        wanted: set[str] = set()
        while True:
            async with self._lock:
                if self._is_in_doubt:
                    await self._load()
                    wanted = set()
                wanted = wanted & self.behind.keys() if wanted else set(self.behind)
                is_done = await self._write_batch(wanted)
            if is_done:
                return

    async def write_batch(self, *, only_urgent: bool) -> bool:
        """True if there was room in it for all that was due."""
        async with self._lock:
            if self._is_in_doubt:
                await self._load()
            return await self._write_batch(set(), only_urgent=only_urgent)

    async def _write_batch(self, wanted: set[str], *, only_urgent: bool = False) -> bool:
        batch, progress = Batch(), dict[str, Progress]()
        changes = await self._add_changes(batch)
        for key in list(self.urgent if only_urgent else self.urgent | self.behind):
            if batch.is_full:
                break
            del self.behind[key]
            self.urgent.pop(key, None)
            entry = self.projection.catalog.entries.get(key)
            if entry is None or not entry.is_session:
                if key in self.projection.journal.erased_keys:
                    self._remove_session(self.projection.rows.session_key(key), batch)
            elif self.projection.is_left_out(key):
                if self.projection.is_excluded(key):
                    self._remove_session(self.projection.rows.session_key(key), batch)
            elif (done := await self._add_session(entry, batch)) is not None:
                progress[self.projection.rows.session_key(key)] = done
                if not done.state:
                    self.note_behind([key])
                    continue
            wanted.discard(key)
        try:
            if batch:
                await batch.commit(self.database)
        except BaseException:
            self.doubt()
            raise
        self._progress.update(progress)
        self._stored_changes.update(changes)
        return not wanted and not batch.is_full

    async def _add_changes(self, batch: Batch) -> list[str]:
        added = []
        for change in list(self.projection.journal.changes.values()):
            if change.id not in self._stored_changes and not batch.is_full:
                added.append(change.id)
                if self.projection.is_left_out(change.key):
                    continue
                self.note_behind([change.key])
                self._outlines.hurry(change.key)
                for _ in self.projection.change(change, batch):
                    await anyio.lowlevel.checkpoint()
        for move in self._moves_behind():
            added.append(move.id)
            if not any(self.projection.scope.exclusion.excludes_directory(each) for each in (move.old, move.new)):
                batch.insert("move", self.projection.rows.move(move))
        return added

    def _moves_behind(self) -> list[Move]:
        """No event announces the end of one."""
        return [move for move in list(self.projection.journal.moves.values()) if move.id not in self._stored_changes]

    async def _add_session(self, entry: Entry, batch: Batch) -> Progress | None:
        entry = replace(entry)  # The tailer goes on while this pauses.
        done = self._progress.get(self.projection.rows.session_key(entry.key))
        is_current = done is not None and done.state == self.projection.state(entry) and not done.lacks_outline
        if is_current or (done is not None and self.projection.is_ahead(entry, done)):
            return None
        progress = None
        try:
            for progress in self.projection.session(entry, done, batch):  # noqa: B007
                await anyio.lowlevel.checkpoint()
            if progress is not None and progress.state:
                progress = await self._outlines.update(entry, progress, batch)
        except Exception as error:
            self._on_error(entry.path, f"cannot be put in the database: {describe(error)}")
        if progress is not None and progress != done:
            self.projection.session_row(entry, progress, batch, is_new=done is None)
        return progress

    def _remove_session(self, key: str, batch: Batch) -> None:
        if self._progress.pop(key, None) is not None:
            self.projection.remove_session(key, batch)

    def paths_without_source(self) -> list[str]:
        return list(self._strays.values())

    async def _load(self) -> None:
        count = str(self.projection.journal.times_forgotten).encode()
        erased = self._erased_note.read_bytes() if self._erased_note.exists() else b"0"
        if self._remaker.was_interrupted and self.database.is_embedded:
            await self._empty()
        redactions = dict(self.projection.journal.redactions)
        marks = await ErasureMarks.read(self.database, self.projection)
        if await self._remove_redacted(redactions, marks) or count != erased:
            # The embedded engine would keep the deleted rows on the disk.
            await (self._empty() if self.database.is_embedded else self.database.erase_embedded())
            durable.write_durably(self._erased_note, [count])
            if redactions:
                durable.write_durably(self._redacted_note, [" ".join(redactions).encode()])
        losses = self.database.losses
        await self._read_progress()
        if not self.database.is_embedded:
            await self._reconcile(marks)
        await self._remove_excluded_repairs()
        if not (self.projection.rows.store_text or self.projection.spares_old_text):
            await remove_stored_quotes(self.database, self.projection.rows.origin)
        self.note_behind(
            entry.key for entry in sorted(self.projection.catalog.sessions(), key=lambda e: -e.modified_at)
        )
        batch = Batch()
        for key in self._ordered_away():
            self._remove_session(key, batch)
        machine = self.projection.rows.machine() | marks.as_field()
        if await self.database.select("RETURN $id.*", id=machine["id"]) != plain(machine):
            batch.replace(machine)
        if batch:
            await batch.commit(self.database)
        self._loaded_at_losses, self._loaded_at_redactions = losses, len(redactions)

    async def _remove_redacted(self, redactions: dict[str, Redacted], marks: ErasureMarks) -> bool:
        """Whether there was a redaction that the rows had not been through."""
        done = self._redacted_note.read_text(errors="replace").split() if self._redacted_note.exists() else []
        if not self.database.is_embedded:  # The server may have been restored from a backup.
            done = [each for each in done if each in marks.own]
        if due := [fact for fact in redactions.values() if fact.id not in done]:
            await self._read_progress()
            for order in self.projection.journal.orders if self._strays else ():
                await OrphanedRows.of_sessions(self.database, self._strays).erase_secret(order.secret)
            await self._remaker.remove_all_of({key for fact in due for key in fact.keys})
        return bool(due)

    async def _reconcile(self, marks: ErasureMarks) -> None:
        """Clears the rows of machines that have not confirmed a job, and holds back what a missed job erased."""
        journal = self.projection.journal
        marks.accept_repeated_redactions()
        marks.add_the_journals()
        self._note_missed(marks)
        for state in (state for state in journal.jobs if not state.job.host):
            if machines := [m for m in state.pending_machines if m.id not in marks.cleared_machines(state.job.id)]:
                others = OrphanedRows.of_machines(self.database, self.projection.rows.origin, machines)
                for each in (forgotten for forgotten in state.forgets if is_main(forgotten.path)):
                    await others.erase_session(agent_of(each.path).name, each.session_id, self.projection.tables)
                if (order := journal.orders.get(state.job.id)) is not None:
                    await others.erase_secret(order.secret)
                marks.note_cleared(state.job.id, tuple(machine.id for machine in machines))

    def _note_missed(self, marks: ErasureMarks) -> None:
        self._missed = marks.missed
        self.projection.withheld = set().union(*marks.missed.values())

    async def _remove_excluded_repairs(self) -> None:
        changes = list(self.projection.journal.changes.values()) if self.projection.scope.has_exclusions else ()
        if ids := [c.id for c in changes if c.id in self._stored_changes and self.projection.is_excluded(c.key)]:
            await self._remaker.remove_repairs(ids)

    async def look(self) -> None:
        """Reads what `warnings` needs, and changes no row."""
        if self.database.is_embedded:
            await self.database.execute("RETURN 1")
            return
        async with self._lock:
            await self._read_progress()
            self._note_missed(await ErasureMarks.read(self.database, self.projection))

    def warnings(self) -> list[str]:
        entries = self.projection.catalog.entries
        missed = {entries[key].path: mark for mark, keys in self._missed.items() for key in keys if key in entries}
        with_text = {key for key, done in self._progress.items() if done.holds_text and self.projection.spares_old_text}
        strays = [path for key, path in self._strays.items() if key in with_text]
        return [*old_text_warnings(len(with_text) - len(strays), strays), *missed_job_warnings(missed)]

    async def _read_progress(self) -> None:
        rows = self.projection.rows
        if self.database.is_embedded:  # It is copied with its folder, and all its rows are that folder's own.
            rows.origin = (
                await self.database.select("(SELECT origin FROM session, repair LIMIT 1)[0].origin") or rows.origin
            )
        sessions, repairs = await self.database.execute(
            "SELECT VALUE [record::id(id), sync, path ?? ''] FROM session WHERE origin = $origin;"
            "SELECT VALUE record::id(id) FROM repair, move WHERE origin = $origin",
            origin=rows.origin,
        )
        self._progress = {key: as_progress(stored) for key, stored, _ in sessions}
        self._stored_changes = set(repairs)
        archived = {rows.session_key(entry.key) for entry in self.projection.catalog.sessions()}
        self._strays = {key: path for key, _, path in sessions if key not in archived}

    def _ordered_away(self) -> set[str]:
        """A session that is merely missing from the archive keeps its rows."""
        journal, entries = self.projection.journal, self.projection.catalog.entries
        no_sessions = (key for key, entry in list(entries.items()) if entry.kind is not Kind.TRANSCRIPT)
        keys = set(map(self.projection.rows.session_key, [*journal.erased_keys, *no_sessions]))
        return {
            key for key, path in self._strays.items() if key in keys or any(f.covers(path) for f in journal.forgotten)
        }

    async def _empty(self) -> None:
        self._progress, self._strays = {}, {}
        with suppress(*(DatabaseError,) * self.database.is_embedded):  # A corrupt store is what this is for.
            await self._read_progress()
        await self._remaker.empty(self._progress, self._ordered_away())

    async def start_over(self) -> None:
        """Have this data folder's rows made again."""
        async with self._lock:
            self.doubt()
            await self._empty()
            if not self.projection.rows.store_text:
                await remove_stored_quotes(self.database, self.projection.rows.origin)
