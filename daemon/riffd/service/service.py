"""Wires riffd's parts together. The daemon and a command that finds no daemon build the same thing."""

import os
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager

import anyio
from loguru import logger

from riffd import paths
from riffd.archive.archive import Archive
from riffd.archive.entry import Entry
from riffd.errors import describe
from riffd.repair.duplicate_ledger import Ledger
from riffd.repair.editor import Editor
from riffd.repair.healing import Healer
from riffd.repair.journal import Journal
from riffd.rules.detector import detect
from riffd.rules.registry import enabled_rules
from riffd.service import data_folder
from riffd.service.alerts import Alerts
from riffd.service.bus import Bus
from riffd.service.duplicate_watch import DuplicateWatch
from riffd.service.follower import Follower
from riffd.service.logs import Problems
from riffd.service.read_watch import ReadWatch
from riffd.service.repairer import MAX_QUIET_WAIT_SECONDS, Repairer
from riffd.service.store_task import StoreTask
from riffd.service.sync import Sync
from riffd.service.upkeep import Upkeep
from riffd.service.worker import Worker
from riffd.settings import Settings
from riffd.store.database import Database
from riffd.store.projection import Projection
from riffd.store.prompts import PromptIndex
from riffd.store.rows import Rows
from riffd.store.writer import StoreWriter
from riffd.transcript.source import Source
from riffd.transcript.summary import Summary, summarise
from riffd.watch.clients import Clients, Evidence
from riffd.watch.layout import Kind, Scope, original_of

_LOCK_WAIT_SECONDS = 30


class Service:
    def __init__(self, settings: Settings, data: data_folder.DataFolder) -> None:
        self.settings = settings
        self.data = data
        self.folder = folder = data.path
        origin = data.origin
        self.started_at = time.time()
        self.folder_states: dict[str, str] | None = None
        """How each watched folder is being watched. None where no daemon runs."""
        self.rules = enabled_rules(settings.rules.disabled)
        self.bus = Bus()
        self.problems = Problems()
        self.journal = Journal(folder / "journal.jsonl", data.damage, data.check_owner)
        self.archive = Archive(folder / "archive", data.damage, _summarise)
        self.scope = Scope(settings.watch, settings.exclude)
        self.clients = Clients(settings.quiet_seconds, settings.watch)
        self.follower = Follower(
            self.archive,
            self.journal,
            self.rules,
            self.clients,
            self.bus,
            self.problems,
            data.check_owner,
            settings.elsewhere_seconds,
            self.scope,
        )
        self.sync = Sync(self.scope, self.archive, self.follower, self.problems)
        editor = Editor(self.archive, self.journal, folder, origin)
        self.repairer = Repairer(editor, self.sync, self.clients, self.rules, self.bus, self.problems)
        self._healer = Healer(self.archive, self.journal, data.damage)
        self.upkeep = Upkeep(self.archive, self.journal, self._healer, self.sync, self.bus, self.repairer.lock)
        self.worker = Worker(
            self.repairer,
            self.archive,
            self.journal,
            self.clients,
            self.scope,
            self.bus,
            self.problems,
            observe=settings.mode == "observe",
        )
        self.alerts = Alerts(settings.notify_command, self.problems)
        self.database = Database(settings.database, folder / "store", origin)
        rows = Rows(settings.host_name, origin, settings.database.store_text)
        self.reads = ReadWatch(settings.reads, self.archive, self.scope, rows, self.database)
        self.duplicates = DuplicateWatch(settings.duplicates, self.journal, rows, self.alerts)
        analyses = (self.reads.analysis, self.duplicates.analysis, PromptIndex(rows))
        self.projection = Projection(self.archive, self.journal, rows, settings.database.message_days, analyses)
        writer = StoreWriter(self.database, self.projection, folder, self.problems.report)
        self.store = StoreTask(writer, self.bus, self.problems)

    @property
    def is_daemon(self) -> bool:
        return self.folder_states is not None

    def is_on_disk(self, entry: Entry) -> bool:
        """Without a daemon, nothing has been there to see a deletion."""
        return entry.on_disk and (self.is_daemon or os.path.lexists(entry.path))

    def is_archive_only(self, entry: Entry) -> bool:
        """Whether the transcript was deleted or emptied."""
        return (not entry.summary.messages and entry.held_messages) or not self.is_on_disk(entry)

    def fuller_version(self, entry: Entry, messages: int) -> int | None:
        """The archived version with the most messages, if it has more. What a repair rewrote may just hold copies."""
        rewritten = {change.version for change in self.journal.of(entry.key) if not change.only_appends}
        fuller = [(v.messages, v.number) for v in entry.versions if v.messages > messages and v.number not in rewritten]
        return max(fuller)[1] if fuller else None

    async def notes_on_staleness(self) -> list[str]:
        """For a list that is made from the archive alone."""
        if self.is_daemon:
            return []
        await self.sync.sweep()
        note = "No daemon is running, and some transcripts have changed since. `riffd run --once` reads them."
        return [note] if self.sync.backlog_bytes else []

    @property
    def backlog_bytes(self) -> int:
        """Bytes still to be read, repaired or stored. What waits for a client or an absent database is not counted."""
        stored = 0 if self.store.problem else self.store.backlog_bytes
        return self.sync.backlog_bytes + stored + (self.worker.repairing is not None)

    async def recover(self) -> None:
        """Pick up after a crash, and heal the records that everything else depends on."""
        journal, archive = self.journal, self.archive
        if journal.chain.torn_bytes:
            logger.warning("the journal ends in a torn entry of {} bytes, which is ignored", journal.chain.torn_bytes)
        for key in journal.erased_keys:
            archive.remove(key)
            Ledger(journal).remove(key)
        for entry in archive.sessions():
            if self.scope.kind_of(entry.path) is not Kind.TRANSCRIPT and original_of(entry.path):
                # The first release took a sync tool's copies for sessions.
                entry.kind, entry.issues = Kind.SIDE_FILE, ()
        try:
            journal.heal()
            unknown = os.path.join(self.scope.folders[0], "-riffd-recovered")
            self._healer.mend_indexes(lambda: (file.path for file in self.scope.files(lambda _: None)), unknown)
        except OSError as error:
            self.problems.report("healing", describe(error))
        for fault in journal.chain.faults():
            self.problems.report(fault, "see `riffd verify`")
        await self.repairer.recover()

    async def catch_up(self) -> None:
        """Read, repair and store all that can be, waiting once for recent writes to go quiet."""
        await self.upkeep.check_what_is_due()
        await self.sync.sweep()
        await self.sync.catch_up()
        deadline = time.monotonic() + min(self.settings.quiet_seconds, MAX_QUIET_WAIT_SECONDS) + 0.2
        while True:
            is_last = time.monotonic() > deadline or not self._waits_for_quiet()
            self.sync.settle()
            await self.sync.catch_up()
            await self.worker.work()
            if is_last:
                break
            await anyio.sleep(0.1)
        await self.upkeep.prune(self.settings.archive)

    def _waits_for_quiet(self) -> bool:
        waiting = (entry for entry in self.archive.sessions() if entry.unsettled or entry.issues)
        holds = filter(None, (self.clients.hold(entry.path, entry.summary) for entry in waiting))
        return any(
            hold.evidence is Evidence.RECENT_WRITE and hold.seconds_left < MAX_QUIET_WAIT_SECONDS for hold in holds
        )


def _summarise(source: Source) -> Summary:
    session = detect(source).session
    session.finish()
    return summarise(session, source)


@asynccontextmanager
async def open_service(settings: Settings, role: str) -> AsyncIterator[Service]:
    """Raises BusyError at once if a daemon owns the data folder. A command that does is waited for."""
    folder, deadline = paths.data_folder(), time.monotonic() + _LOCK_WAIT_SECONDS
    with ExitStack() as stack:
        while True:
            try:
                data = stack.enter_context(data_folder.own(folder, role))
                break
            except data_folder.BusyError as busy:
                if busy.by_daemon or time.monotonic() > deadline:
                    raise
                await anyio.sleep(0.05)
        service = Service(settings, data)
        stack.callback(service.bus.close)
        stack.callback(service.alerts.close)
        try:
            await service.recover()
            yield service
        finally:
            await service.database.close()
