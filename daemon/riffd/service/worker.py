"""The repair worker: applies safe fixes by itself once the client has gone, and says why a repair waits."""

import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import anyio.lowlevel
from loguru import logger

from riffd.errors import RiffdError
from riffd.logs import Problems, explain
from riffd.repair.editor import LiveError
from riffd.repair.journal import Journal
from riffd.repair.plan import Choice, NoSoundRepairError
from riffd.service.breaker import Breaker, cohort_of
from riffd.service.exits import ExitWatch
from riffd.service.repairer import Repairer
from riffd.service.scheduler import Scheduler
from riffd.sessions.bus import Bus, Subscription
from riffd.sessions.catalog import Catalog
from riffd.sessions.entry import Entry
from riffd.sessions.events import EntryChanged, Event, IssueOpened
from riffd.sessions.liveness import Clients
from riffd.sessions.scope import Scope
from riffd.transcript.agent import Kind
from riffd.transcript.issues import Issue, Severity
from riffd.watch.ownership import OBSERVING, Ownership
from riffd.watch.tailer import Stamp

MAX_REPAIRS_PER_ISSUE = 3
_RECHECK_SECONDS = 0.5
_OWNERSHIP_SECONDS = 1.0
_MAX_RETRY_SECONDS = 30


@dataclass(frozen=True, slots=True)
class _Failure:
    reason: str
    stamp: Stamp | None
    count: int
    retry_at: float


@dataclass
class Worker:
    """If it falls behind the bus, it goes through every entry."""

    _repairer: Repairer
    _scheduler: Scheduler
    _catalog: Catalog
    _journal: Journal
    _clients: Clients
    _scope: Scope
    _bus: Bus
    _problems: Problems
    _observe: bool

    def __post_init__(self) -> None:
        self._events: Subscription[Event] = self._bus.subscribe(IssueOpened, EntryChanged)
        self._failures: dict[str, _Failure] = {}
        self._observed: dict[str, tuple[Issue, ...]] = {}
        self.candidates = dict.fromkeys(entry.key for entry in self._catalog.entries.values() if entry.issues)
        self.repairing: str | None = None
        self.ownership = Ownership([] if self._observe else self._scope.folders)
        self.why_not_here: Callable[[Entry], str | None] = lambda _: None
        """Set by sync: why the repair is another machine's to make."""
        self._is_running = False
        self.breaker = Breaker(self._catalog, self._journal, self._problems)
        self._has_read_backlog = False

    async def run(self) -> None:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(ExitWatch(self._catalog, self._clients, self._bus, self._on_exit).run)
            await self._keep_working()

    def _on_exit(self, entry: Entry) -> None:
        """A call that was running has no result now, and a repair that waited can go ahead."""
        self._bus.pace.stir()
        self._repairer.look_again(entry.path)
        self._events.offer(EntryChanged(entry.key))

    async def _keep_working(self) -> None:
        recheck_at, self._is_running = 0.0, True
        try:
            while True:
                if is_recheck := time.monotonic() >= recheck_at:
                    recheck_at = time.monotonic() + _RECHECK_SECONDS
                await self.work(only_changed=not is_recheck)
                seconds = max(0, recheck_at - time.monotonic()) if self.candidates else _OWNERSHIP_SECONDS
                if not self.candidates:
                    await self._bus.pace.doze()
                await self._events.wait(seconds)
        finally:
            self._is_running = False
            self.ownership.release()

    async def work(self, *, only_changed: bool = False) -> None:
        """Repair every transcript that can be repaired now."""
        try:
            if not only_changed:
                self.ownership.refresh()
            await self._work(only_changed)
        finally:
            if not self._is_running:
                self.ownership.release()

    async def _work(self, only_changed: bool) -> None:
        changed = dict.fromkeys(self._events.take_keys(self._catalog.entries))
        self.candidates.update(changed)
        self._has_read_backlog = self._has_read_backlog or not self._scheduler.backlog_bytes
        self._update_breaker(changed)
        for key in list(changed if only_changed else self.candidates):
            entry = self._catalog.entries.get(key)
            if entry is None or not entry.issues:
                self._failures.pop(key, None)
                self._observed.pop(key, None)
                self._problems.clear(f"repairing {entry.path}" if entry else "")
            if entry is None or not entry.issues or self._why_never(entry) is not None:
                self.candidates.pop(key, None)
                self._note_observation(entry)
            elif self._why_not_now(entry) is None and self.ownership.may_edit(entry.path):
                if not self._is_stopped_by_recount(entry):
                    await self._repair(entry)
            elif not only_changed and self._is_resting_with_its_client(entry):
                await self._repairer.prepare(entry, self._choice(entry))
            else:
                await anyio.lowlevel.checkpoint()

    def _update_breaker(self, changed_keys: Iterable[str] | None) -> None:
        if self.breaker.update(changed_keys):
            self.candidates.update((key, None) for key, entry in self._catalog.entries.items() if entry.issues)
        self.breaker.report()

    def _is_stopped_by_recount(self, entry: Entry) -> bool:
        """Other sessions may have been read since this pass took its events."""
        if cohort_of(entry) is not None:
            self._update_breaker(None)
        return self.breaker.why_stopped(entry) is not None

    def _is_count_incomplete(self) -> bool:
        """Whether sessions are still to be read. After the first backlog, one file is just a live session's turn."""
        if not self._has_read_backlog:
            return bool(self._scheduler.backlog_bytes)
        return self._scheduler.has_queue or self._scheduler.backlog_files > 1

    def _is_resting_with_its_client(self, entry: Entry) -> bool:
        """Between turns, which is when a user quits."""
        live = None if entry.open_until else self._clients.why_live(entry.path, entry.summary)
        return live is not None and live.pid is not None

    def _choice(self, entry: Entry) -> Choice:
        barred = set().union(*self._barred(entry))
        return lambda issue: issue.fix == "safe" and issue.key not in barred

    def why_waiting(self, entry: Entry) -> str | None:
        failure = self._failures.get(entry.key)
        last_failure = failure.reason if failure and failure.stamp == entry.stamp else None
        return self._why_never(entry) or self._why_not_now(entry) or last_failure

    def leaves_to_the_user(self, entry: Entry) -> bool:
        """Whether no daemon, here or on another machine, is going to repair it."""
        reason = self._why_never(entry)
        return reason is not None and reason != self.why_not_here(entry)

    def _barred(self, entry: Entry) -> tuple[set[str], set[str]]:
        """The keys of the issues whose repair was undone, and of those that keep coming back."""
        repairs = self._journal.repairs(entry.key)
        undone = self._journal.undone_issues(copy.key for copy in self._catalog.copies_of(entry))
        counts = Counter(issue.key for repair in repairs for issue in repair.issues)
        return undone, {key for key, count in counts.items() if count >= MAX_REPAIRS_PER_ISSUE}

    def _why_never(self, entry: Entry) -> str | None:
        """Why the daemon leaves the transcript as it is until something changes."""
        return self._why_not_wanted(entry) or ("riffd is in observe mode" if self._observe else None)

    def _why_not_wanted(self, entry: Entry) -> str | None:
        safe = [issue for issue in entry.issues if issue.fix == "safe"]
        if hazard := next((issue.hazard for issue in entry.issues if issue.hazard), None):
            return f"its fix is unsafe, because {hazard}; see `riffd explain`"
        if not safe:
            has_fix = any(issue.fix for issue in entry.issues)
            return "its fix is unsafe; see `riffd explain`" if has_fix else "it has no fix; see `riffd explain`"
        if not self._scope.covers(entry.path):
            return "it is not in a watched folder; `riffd fix` repairs it"
        if self._journal.is_forgotten(entry.path):
            return "its session is forgotten"
        if self._repairer.keeps_out(entry.path):
            return "its project is excluded"
        if self._scope.kind_of(entry.path) is not Kind.TRANSCRIPT:  # An older archive may list it as a session.
            return "it is a sync tool's copy"
        if entry.is_subagent:
            return "it is a subagent's transcript; `riffd fix` repairs it"
        if (stopped := self.breaker.why_stopped(entry)) is not None:
            return stopped
        if (elsewhere := self.why_not_here(entry)) is not None:
            return elsewhere
        undone, recurring = self._barred(entry)
        if not (fresh := [issue for issue in safe if issue.key not in undone]):
            return "its repair was undone; `riffd fix` applies it again"
        if not (fresh := [issue for issue in fresh if issue.key not in recurring]):
            return f"the damage came back after {MAX_REPAIRS_PER_ISSUE} repairs; `riffd fix` repairs it again"
        if not entry.seen_active and all(issue.severity is Severity.MINOR for issue in fresh):
            return "its issues are minor and it has not changed since riffd started; `riffd fix` repairs it"
        failure = self._failures.get(entry.key)
        is_hopeless = failure is not None and failure.stamp == entry.stamp and failure.retry_at == float("inf")
        return failure.reason if failure and is_hopeless else None

    def _why_not_now(self, entry: Entry) -> str | None:
        if self.ownership.is_observed(entry.path):
            return OBSERVING
        if (live := self._clients.why_live(entry.path, entry.summary)) is not None:
            return live.reason
        if self._is_running and (cohort := cohort_of(entry)) is not None and self._is_count_incomplete():
            return f"{cohort} may be newer than riffd knows, so its other sessions are checked first"
        failure = self._failures.get(entry.key)
        is_backing_off = failure is not None and failure.stamp == entry.stamp and time.monotonic() < failure.retry_at
        return failure.reason if failure and is_backing_off else None

    def _note_observation(self, entry: Entry | None) -> None:
        if not self._observe or entry is None or self._why_not_wanted(entry) is not None:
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
            self._fail(entry, error)
        else:
            self._failures.pop(entry.key, None)
            self._problems.clear(f"repairing {entry.path}")
        finally:
            self.repairing = None

    def _fail(self, entry: Entry, error: Exception) -> None:
        """A full disk may clear, so that is tried again, ever less often. The same bytes give the same plan."""
        count = self._failures[entry.key].count + 1 if entry.key in self._failures else 1
        may_clear = isinstance(error, OSError | RiffdError) and not isinstance(error, NoSoundRepairError)
        delay = min(2.0 ** min(count - 1, 10), _MAX_RETRY_SECONDS) if may_clear else float("inf")
        self._failures[entry.key] = _Failure(explain(error), entry.stamp, count, time.monotonic() + delay)
        self._problems.report(f"repairing {entry.path}", explain(error))
