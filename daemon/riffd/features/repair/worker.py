"""The repair worker, which applies safe fixes automatically once a session's client has exited."""

import time
from collections.abc import Iterable
from dataclasses import dataclass

import anyio.lowlevel
from loguru import logger

from riffd.base.app import App
from riffd.base.errors import RiffdError
from riffd.base.liveness import LiveError
from riffd.base.logs import Problems, explain
from riffd.editing.changes import Repairer
from riffd.editing.plan import Choice, NoSoundRepairError
from riffd.features.repair.breaker import cohort_of
from riffd.features.repair.exit_watch import ExitWatch
from riffd.features.repair.policy import RepairPolicy
from riffd.ingest.liveness import MAX_QUIET_WAIT_SECONDS, ClientLiveness
from riffd.ingest.scheduler import Scheduler
from riffd.storage.bus import Bus, Subscription
from riffd.storage.catalog import Catalog
from riffd.storage.entry import Entry
from riffd.storage.events import EntryChanged, Event, IssueOpened
from riffd.transcript.issues import Issue

_RECHECK_SECONDS = 0.5
_OWNERSHIP_SECONDS = 1.0


@dataclass
class RepairWorker:
    """Repairs the entries that events name. If it misses events on the bus, it checks every entry."""

    _policy: RepairPolicy
    _repairer: Repairer
    _scheduler: Scheduler
    _catalog: Catalog
    _clients: ClientLiveness
    _bus: Bus
    _problems: Problems
    _app: App

    def __post_init__(self) -> None:
        self._observe = self._app.settings.mode == "observe"
        self._events: Subscription[Event] = self._bus.subscribe(IssueOpened, EntryChanged)
        self._observed: dict[str, tuple[Issue, ...]] = {}
        self.candidates = dict.fromkeys(entry.key for entry in self._catalog.entries.values() if entry.issues)
        self.repairing: str | None = None

    async def run(self) -> None:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(ExitWatch(self._catalog, self._clients, self._bus, self._on_exit).run)
            await self._keep_working()

    async def catch_up(self) -> None:
        """Repairs all that can be repaired, waiting once for recent writes to go quiet."""
        deadline = time.monotonic() + min(self._app.settings.quiet_seconds, MAX_QUIET_WAIT_SECONDS) + 0.2
        while True:
            waiting = (entry for entry in self._catalog.sessions() if entry.awaits_client or entry.issues)
            is_quiet = not any(self._clients.seconds_until_quiet(entry.path, entry.summary) for entry in waiting)
            self._scheduler.recheck_live()
            await self._scheduler.catch_up()
            await self.work()
            if is_quiet or time.monotonic() > deadline:
                return
            await anyio.sleep(0.1)

    def _on_exit(self, entry: Entry) -> None:
        """Rechecks a session after its client exits: a running call now lacks its result, and a repair can go ahead."""
        self._bus.pace.note_activity()
        self._repairer.recheck(entry.path)
        self._events.offer(EntryChanged(entry.key))

    async def _keep_working(self) -> None:
        recheck_at, self._policy.is_worker_running = 0.0, True
        try:
            while True:
                if is_recheck := time.monotonic() >= recheck_at:
                    recheck_at = time.monotonic() + _RECHECK_SECONDS
                await self.work(only_changed=not is_recheck)
                seconds = max(0, recheck_at - time.monotonic()) if self.candidates else _OWNERSHIP_SECONDS
                if not self.candidates:
                    await self._bus.pace.sleep_while_idle()
                await self._events.wait(seconds)
        finally:
            self._policy.is_worker_running = False
            self._policy.ownership.release()

    async def work(self, *, only_changed: bool = False) -> None:
        """Repairs every transcript that can be repaired now."""
        try:
            if not only_changed:
                self._policy.ownership.refresh()
            await self._work(only_changed)
        finally:
            if not self._policy.is_worker_running:
                self._policy.ownership.release()

    async def _work(self, only_changed: bool) -> None:
        changed = dict.fromkeys(self._events.take_keys(self._catalog.entries))
        self.candidates.update(changed)
        self._update_breaker(changed)
        for key in list(changed if only_changed else self.candidates):
            entry = self._catalog.entries.get(key)
            if entry is None or not entry.issues:
                self._policy.note_success(key)
                self._observed.pop(key, None)
                self._problems.clear(f"repairing {entry.path}" if entry else "")
            if entry is None or not entry.issues or self._policy.refusal_reason(entry) is not None:
                self.candidates.pop(key, None)
                self._note_observation(entry)
            elif self._policy.delay_reason(entry) is None and self._policy.ownership.may_edit(entry.path):
                if not self._is_stopped_by_recount(entry):
                    await self._repair(entry)
            elif not only_changed and self._is_client_idle(entry):
                await self._repairer.prepare(entry, self._choice(entry))
            else:
                await anyio.lowlevel.checkpoint()

    def _update_breaker(self, changed_keys: Iterable[str] | None) -> None:
        if self._policy.breaker.update(changed_keys):
            self.candidates.update((key, None) for key, entry in self._catalog.entries.items() if entry.issues)
        self._policy.breaker.report()

    def _is_stopped_by_recount(self, entry: Entry) -> bool:
        """Updates the breaker and asks it again, since other sessions may have been read since this pass began."""
        if cohort_of(entry) is not None:
            self._update_breaker(None)
        return self._policy.breaker.stop_reason(entry) is not None

    def _is_client_idle(self, entry: Entry) -> bool:
        """Whether the session's client is running but between turns, which is when a user is likely to quit."""
        live = None if entry.open_until else self._clients.why_live(entry.path, entry.summary)
        return live is not None and live.pid is not None

    def _choice(self, entry: Entry) -> Choice:
        blocked_issues = set().union(*self._policy.blocked_issues(entry))
        return lambda issue: issue.fix == "safe" and issue.key not in blocked_issues

    def _note_observation(self, entry: Entry | None) -> None:
        if not self._observe or entry is None or self._policy.ineligible_reason(entry) is not None:
            return
        if self._observed.get(entry.key) != entry.issues:
            self._observed[entry.key] = entry.issues
            fixes = dict.fromkeys(issue.rule for issue in entry.issues if issue.fix == "safe")
            logger.info("would repair {} ({})", entry.path, ", ".join(fixes))

    async def _repair(self, entry: Entry) -> None:
        issues = entry.issues
        self.repairing = entry.key
        try:
            change = await self._repairer.repair(entry.path, self._choice(entry), "daemon")
            if change is None and entry.issues == issues:
                raise NoSoundRepairError("its fix depends on one that is switched off, unsafe or undone")
        except LiveError:
            return
        except Exception as error:
            is_transient = isinstance(error, OSError | RiffdError) and not isinstance(error, NoSoundRepairError)
            self._policy.note_failure(entry, error, is_transient=is_transient)
            self._problems.report(f"repairing {entry.path}", explain(error))
        else:
            self._policy.note_success(entry.key)
            self._problems.clear(f"repairing {entry.path}")
        finally:
            self.repairing = None
