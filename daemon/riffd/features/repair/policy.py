"""Decides whether the daemon repairs a damaged transcript now, and gives the reason if not."""

import time
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from riffd.base.app import App
from riffd.base.files import FileStamp
from riffd.base.logs import Problems, explain
from riffd.features.repair.breaker import CircuitBreaker, cohort_of
from riffd.ingest.backlog import Backlog
from riffd.storage.catalog import Catalog
from riffd.storage.entry import Entry
from riffd.storage.journal import Journal
from riffd.storage.scope import Scope
from riffd.transcript.agent import FileKind
from riffd.transcript.issues import Severity

if TYPE_CHECKING:
    from riffd.features.repair.ownership import FolderOwnership

OBSERVING = "another riffd with a different data folder edits it, so this one only observes until that one ends"
UNDONE = "its repair was undone; `riffd fix` applies it again"
MAX_REPAIRS_PER_ISSUE = 3
_MAX_RETRY_SECONDS = 30


@dataclass(frozen=True, slots=True)
class _Failure:
    reason: str
    stamp: FileStamp | None
    count: int
    retry_at: float


@runtime_checkable
class RepairVeto(Protocol):
    def skip_reason(self, entry: Entry) -> str | None:
        """Returns why this daemon must leave the transcript's repair to another, or None if it need not."""


class RepairPolicy:
    def __init__(self, app: App, catalog: Catalog, journal: Journal, scope: Scope, problems: Problems) -> None:
        self._app, self._catalog, self._journal, self._scope = app, catalog, journal, scope
        self._observe = app.settings.mode == "observe"
        self._vetoes = app.extensions(RepairVeto)
        self._failures: dict[str, _Failure] = {}
        self.breaker = CircuitBreaker(catalog, journal, problems)
        self.is_worker_running = False

    @cached_property
    def ownership(self) -> "FolderOwnership":
        from riffd.features.repair.ownership import FolderOwnership

        return FolderOwnership([] if self._observe else self._scope.folders)

    @property
    def observed_folders(self) -> list[str]:
        """The watched folders that another riffd edits. Only a riffd that repairs has looked."""
        return sorted(self.ownership.observed) if "ownership" in vars(self) else []

    def skip_reason(self, entry: Entry) -> str | None:
        return next(filter(None, (veto.skip_reason(entry) for veto in self._vetoes)), None)

    def wait_reason(self, entry: Entry) -> str | None:
        failure = self._failures.get(entry.key)
        last_failure = failure.reason if failure and failure.stamp == entry.stamp else None
        return self.refusal_reason(entry) or self.delay_reason(entry) or last_failure

    def needs_user(self, entry: Entry) -> bool:
        """Whether no daemon, here or on another machine, is going to repair it."""
        reason = self.refusal_reason(entry)
        return reason == UNDONE or reason not in (None, self.skip_reason(entry))

    def blocked_issues(self, entry: Entry) -> tuple[set[str], set[str]]:
        """Returns the keys of the issues whose repair was undone, and the keys of those that keep coming back."""
        repairs = self._journal.repairs(entry.key)
        undone = self._journal.undone_issues(copy.key for copy in self._catalog.copies_of(entry))
        counts = Counter(issue.key for repair in repairs for issue in repair.issues)
        return undone, {key for key, count in counts.items() if count >= MAX_REPAIRS_PER_ISSUE}

    def refusal_reason(self, entry: Entry) -> str | None:
        """Returns why the daemon will not repair the transcript until something changes, or None if it will."""
        return self.ineligible_reason(entry) or ("riffd is in observe mode" if self._observe else None)

    def ineligible_reason(self, entry: Entry) -> str | None:
        safe = [issue for issue in entry.issues if issue.fix == "safe"]
        if hazard := next((issue.hazard for issue in entry.issues if issue.hazard), None):
            return f"its fix is unsafe, because {hazard}; see `riffd explain`"
        if not safe:
            has_fix = any(issue.fix for issue in entry.issues)
            return "its fix is unsafe; see `riffd explain`" if has_fix else "it has no fix; see `riffd explain`"
        if not self._scope.contains(entry.path):
            return "it is not in a watched folder; `riffd fix` repairs it"
        if self._journal.is_forgotten(entry.path):
            return "its session is forgotten"
        if self._scope.excludes(entry.path):
            return "its project is excluded"
        if self._scope.kind_of(entry.path) is not FileKind.TRANSCRIPT:
            return "it is a sync tool's copy"
        if entry.is_subagent:
            return "it is a subagent's transcript; `riffd fix` repairs it"
        if (stopped := self.breaker.stop_reason(entry)) is not None:
            return f"{stopped}, or run `riffd fix` if this session really fails to resume"
        if (elsewhere := self.skip_reason(entry)) is not None:
            return elsewhere
        undone, recurring = self.blocked_issues(entry)
        if not (fresh := [issue for issue in safe if issue.key not in undone]):
            return UNDONE
        if not (fresh := [issue for issue in fresh if issue.key not in recurring]):
            return f"the damage came back after {MAX_REPAIRS_PER_ISSUE} repairs; `riffd fix` repairs it again"
        if not entry.seen_active and all(issue.severity is Severity.MINOR for issue in fresh):
            return "its issues are minor and it has not changed since riffd started; `riffd fix` repairs it"
        failure = self._failures.get(entry.key)
        is_permanent = failure is not None and failure.stamp == entry.stamp and failure.retry_at == float("inf")
        return failure.reason if failure and is_permanent else None

    def delay_reason(self, entry: Entry) -> str | None:
        if self.observed_folders and self.ownership.is_observed(entry.path):
            return OBSERVING
        from riffd.ingest.liveness import ClientLiveness

        if (live := self._app.get(ClientLiveness).why_live(entry.path, entry.summary)) is not None:
            return live.reason
        if (cohort := cohort_of(entry)) is not None and self._is_count_incomplete():
            return f"{cohort} may be newer than riffd knows, so its other sessions are checked first"
        failure = self._failures.get(entry.key)
        is_backing_off = failure is not None and failure.stamp == entry.stamp and time.monotonic() < failure.retry_at
        return failure.reason if failure and is_backing_off else None

    def _is_count_incomplete(self) -> bool:
        return self.is_worker_running and self._app.get(Backlog).has_unread_sessions

    def note_success(self, key: str) -> None:
        self._failures.pop(key, None)

    def note_failure(self, entry: Entry, error: Exception, *, is_transient: bool) -> None:
        """Records a failed repair. A transient error, such as a full disk, is retried with exponential backoff.

        Any other error is not retried until the file changes, since the same bytes give the same plan.
        """
        count = self._failures[entry.key].count + 1 if entry.key in self._failures else 1
        delay = min(2.0 ** min(count - 1, 10), _MAX_RETRY_SECONDS) if is_transient else float("inf")
        self._failures[entry.key] = _Failure(explain(error), entry.stamp, count, time.monotonic() + delay)
