"""Wires riffd's parts together. The daemon and a command that finds no daemon build the same thing.

Nothing but the daemon's own start-up gets the whole: an operation is handed the parts that it names.
"""

import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from functools import partial

import anyio
from loguru import logger

from riffd import paths
from riffd.agents import RuleBook
from riffd.duplicates.detector import DuplicateDetector, Window
from riffd.duplicates.ledger import Ledger
from riffd.duplicates.rows import DuplicateRows
from riffd.errors import describe
from riffd.logs import Problems
from riffd.reads.detector import ReadDetector
from riffd.reads.learning import Staleness
from riffd.reads.rows import RereadRows
from riffd.reads.verdicts import HookVerdicts
from riffd.repair.editor import Editor
from riffd.repair.journal import Journal
from riffd.search.index import SearchIndex
from riffd.search.storage import OwnStorage
from riffd.service import data_folder
from riffd.service.alerts import Alerts, DuplicateRateWatch, RepairNotices
from riffd.service.backlog import Backlog
from riffd.service.data_folder import DataFolder
from riffd.service.detection import Detection
from riffd.service.eraser import Eraser
from riffd.service.event_log import EventLog
from riffd.service.follower import Follower
from riffd.service.mover import Mover
from riffd.service.progress import Progress
from riffd.service.redactor import Redactor
from riffd.service.removal import Removal
from riffd.service.repairer import Repairer
from riffd.service.restorer import Restorer
from riffd.service.roster import Roster
from riffd.service.scheduler import Scheduler
from riffd.service.upkeep import Upkeep
from riffd.service.whereabouts import Whereabouts
from riffd.service.worker import Worker
from riffd.sessions.bus import Bus
from riffd.sessions.catalog import Catalog
from riffd.sessions.checkpoints import Checkpoints
from riffd.sessions.copies import Copies
from riffd.sessions.liveness import MAX_QUIET_WAIT_SECONDS, Clients
from riffd.sessions.projects import Projects
from riffd.sessions.scope import Scope
from riffd.settings import Settings
from riffd.store.database import Database
from riffd.store.projection import Projection
from riffd.store.rows import Rows
from riffd.store.task import StoreTask
from riffd.store.writer import StoreWriter
from riffd.sync.parts import Parts
from riffd.sync.task import Sync

_LOCK_WAIT_SECONDS = 30


class Service:
    def __init__(self, settings: Settings, data: DataFolder, *, is_daemon: bool) -> None:
        self.settings, self.data = settings, data
        self.bus = bus = Bus()
        self.problems = problems = Problems()
        self.rules = rules = RuleBook(settings.rules.disabled)
        self.clients = clients = Clients(settings.quiet_seconds, settings.watch)
        self.journal = journal = Journal(data.path / "journal.jsonl", data.damage, data.check_owner)
        self.catalog = catalog = Catalog(data.path, data.damage, is_watched=is_daemon)
        self.scope = scope = Scope(settings.watch, settings.exclude, settings.agents.disabled, catalog)
        self.checkpoints = checkpoints = Checkpoints(catalog, scope)
        self.ledger = ledger = Ledger(journal, bus)

        self.follower = Follower(
            catalog, checkpoints, journal, rules, clients, scope, bus, problems, settings, data.check_owner
        )
        self.scheduler = scheduler = Scheduler(scope, catalog, self.follower, problems)
        editor = Editor(catalog, journal, data.path)
        self.repairer = repairer = Repairer(editor, scheduler, clients, rules, ledger, bus, problems)
        self.worker = Worker(
            repairer, scheduler, catalog, journal, clients, scope, bus, problems, settings.mode == "observe"
        )
        self.upkeep = Upkeep(catalog, journal, data.damage, scheduler, bus, problems, repairer.lock)
        self.copies = copies = Copies(catalog, scope)
        self.roster = Roster(data.path / "agents.json", scope, catalog)
        self.projects = projects = Projects(data.path / "projects.json", scope.home)
        self.whereabouts = Whereabouts(catalog, journal, copies, projects, scheduler, bus, problems, repairer.lock)
        self.progress = Progress()
        self.mover = Mover(catalog, journal, scheduler, repairer, clients, self.progress)
        self.restorer = Restorer(catalog, scope, scheduler, self.upkeep, repairer, self.mover)

        self.alerts = Alerts(settings.notify_command, problems)
        bus.listen(EventLog(data.path, catalog, journal, scope, problems).write)
        if settings.notify_repairs:
            bus.listen(RepairNotices(self.alerts, journal).announce)
        window = Window(settings.duplicates.alert_window_seconds)
        self.duplicate_rate = DuplicateRateWatch(settings.duplicates, window, self.alerts)
        self.staleness = Staleness(settings.reads, data.path)
        reads = partial(ReadDetector, catalog, scope, bus, self.staleness)
        duplicates = partial(DuplicateDetector, ledger, journal, window)

        self.database = database = Database(settings.database, data.path / "store", data.origin)
        self.rows = rows = Rows(settings.host_name, data.origin, settings.database.store_text)
        analyses = (RereadRows(rows, reads), DuplicateRows(rows, journal, ledger, duplicates))
        projection = Projection(catalog, checkpoints, journal, scope, rows, settings.database, analyses)
        self.store = StoreTask(StoreWriter(database, projection, data.path, problems.report), bus, problems)
        self.follower.on_first_read = self.store.writer.note_first_read
        self.verdicts = HookVerdicts(settings.reads, catalog, scope, rows, database, self.staleness)
        self.detection = Detection(catalog, scope, checkpoints, bus, self.store, (reads, duplicates))
        self.backlog = Backlog(is_daemon, scheduler, self.worker, self.detection, self.store)

        self.search = SearchIndex(OwnStorage(data.path), catalog, journal, scope, bus, problems)

        parts = Parts(
            *(settings, catalog, journal, scope, clients, bus, problems, repairer.lock),
            follow=scheduler.follow_now,
            paused=scheduler.paused,
            change=repairer.change,
            forget=lambda target, job: self.eraser.forget_remotely(target, job),
            erase=lambda: self.eraser.advance(tables=False),
            notify=self.alerts.notify,
            check_owner=data.check_owner,
        )
        self.sync = Sync(parts, data.path, data.origin)
        self.redactor = Redactor(scheduler, self.upkeep, self.sync)
        removal = Removal(catalog, journal, scheduler, self.upkeep, bus, repairer.lock)
        self.eraser: Eraser = Eraser(
            settings, catalog, journal, removal, self.redactor, self.search, projects, self.store, self.sync, problems
        )
        self.worker.why_not_here = self.sync.why_not_here

    async def recover(self) -> None:
        """Pick up after a crash, an upgrade, or damage to riffd's own records."""
        if torn := self.journal.chain.torn_bytes:
            logger.warning("the journal ends in a torn entry of {} bytes, which is ignored", torn)
        self.redactor.finish_steps()
        try:
            self.upkeep.heal_records(self.scope)
            self.follower.find_moved_folders()
            self.checkpoints.erase_excluded()
            self.ledger.take_over_pages()
        except OSError as error:
            self.problems.report("healing", describe(error))
        for entry in self.catalog.sessions() if self.journal.forgotten else ():
            if entry.is_main and self.journal.is_forgotten(entry.path):  # The first release went by paths.
                self.problems.report(f"forgetting {entry.path}", "it was archived again; `riffd forget` erases it")
        for fault in self.journal.chain.faults():
            self.problems.report(fault, "see `riffd verify`")
        await self.repairer.recover()
        await self.mover.recover()
        await self.eraser.catch_up(tables=not self.backlog.is_daemon)

    async def catch_up(self) -> None:
        """Read and repair all that can be, waiting once for recent writes to go quiet."""
        self.roster.note()
        await self.upkeep.check_what_is_due()
        await self.backlog.read_everything()
        await self.whereabouts.look_at(self.catalog.entries)
        await self.upkeep.check_what_is_in_doubt()
        await self.sync.catch_up()
        deadline = time.monotonic() + min(self.settings.quiet_seconds, MAX_QUIET_WAIT_SECONDS) + 0.2
        while True:
            waiting = (entry for entry in self.catalog.sessions() if entry.awaits_client or entry.issues)
            is_quiet = not any(self.clients.seconds_until_quiet(entry.path, entry.summary) for entry in waiting)
            self.scheduler.recheck_live()
            await self.scheduler.catch_up()
            await self.worker.work()
            if is_quiet or time.monotonic() > deadline:
                break
            await anyio.sleep(0.1)
        await self.eraser.catch_up()
        await self.sync.catch_up(again=True)  # The repairs travel too.
        await self.detection.catch_up()
        await self.eraser.prune()
        await self.search.keep_up()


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
        service = Service(settings, data, is_daemon=role == "daemon")
        stack.callback(service.bus.close)
        stack.callback(service.alerts.close)
        stack.callback(service.search.close)
        try:
            await service.recover()
            yield service
        finally:
            await service.sync.close()
            await service.database.close()
