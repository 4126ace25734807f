"""Decides when the rules run on a followed transcript, and publishes its opened and resolved issues."""

import time
from collections.abc import Generator
from dataclasses import dataclass

from loguru import logger

from riffd.base.files import OpenFile
from riffd.base.logs import Problems
from riffd.base.settings import Settings
from riffd.ingest.active import FollowState
from riffd.ingest.liveness import ClientLiveness
from riffd.ingest.pauses import Pause, in_thread
from riffd.ingest.scanning import history_of
from riffd.storage.bus import Bus
from riffd.storage.catalog import Catalog
from riffd.storage.entry import Entry
from riffd.storage.events import IssueOpened, IssueResolved
from riffd.transcript.issues import CheckReport, Issue
from riffd.transcript.quotes import without_quotes

CHEAP_CHECK_SECONDS = 0.02
LONG_FROM_LINES = 2000
_LONG_FROM_BYTES = 16 << 20
# The share of time that checks may take, however fast a file grows: after a suspect append, and after a clean one.
_CHECK_SHARE, _QUIET_CHECK_SHARE = 0.1, 0.002
_MAX_ISSUES_LOGGED = 10


@dataclass
class CheckScheduler:
    _catalog: Catalog
    _clients: ClientLiveness
    _bus: Bus
    _problems: Problems
    _settings: Settings

    def __post_init__(self) -> None:
        self.awaiting_clients = {entry.path for entry in self._catalog.entries.values() if entry.awaits_client}
        self._due_at: dict[str, float] = {}
        """When all rules are due for each file whose last check was only a quick one, or was postponed."""

    def is_waiting(self, path: str) -> bool:
        return path in self.awaiting_clients or path in self._due_at

    def schedule_now(self, path: str) -> None:
        self._due_at[path] = 0.0

    def drop(self, path: str) -> None:
        self.awaiting_clients.discard(path)
        self._due_at.pop(path, None)

    def due(self) -> list[str]:
        """Return the files that need another check although they have not changed."""
        waiting = filter(None, map(self._catalog.at, self.awaiting_clients))
        no_longer_live = [entry.path for entry in waiting if not self._clients.why_live(entry.path, entry.summary)]
        return no_longer_live + [path for path, due_at in self._due_at.items() if due_at <= time.monotonic()]

    def run(
        self, entry: Entry, state: FollowState, file: OpenFile, *, is_append: bool
    ) -> Generator[Pause, None, CheckReport | None]:
        """Check the file. Return None if the check is postponed, which leaves the entry's issues unchanged."""
        checker, path, live = state.checker, entry.path, self._note_liveness(entry, state, file)
        is_clean = is_append and checker.is_clean_append(live=live)
        if entry.issues and state.check_seconds > CHEAP_CHECK_SECONDS:
            due_at = (
                self._next_quiet_check(state) if is_clean else state.checked_at + state.check_seconds / _CHECK_SHARE
            )
            if time.monotonic() < due_at:
                self._due_at[path] = due_at
                return None
        past = entry.past if entry.summary.messages else history_of(path, entry.past)

        def check() -> tuple[CheckReport, float]:
            started = time.thread_time()
            return checker.check(file, live=live, past=past, quick=is_append), time.thread_time() - started

        self._due_at.pop(path, None)  # A request that arrives during this check causes another one.
        is_long = entry.summary.lines >= LONG_FROM_LINES or file.size >= _LONG_FROM_BYTES
        report, seconds = (yield from in_thread(check)) if is_long and (entry.issues or not is_clean) else check()
        if not is_append or report.issues:
            state.checked_at, state.check_seconds = time.monotonic(), seconds
        elif self._catalog.at(path) is entry:
            self._due_at.setdefault(path, self._next_quiet_check(state))
        return report

    def _next_quiet_check(self, state: FollowState) -> float:
        affordable_at = state.checked_at + state.check_seconds / _QUIET_CHECK_SHARE
        return max(time.monotonic() + self._settings.quiet_seconds, affordable_at)

    def _note_liveness(self, entry: Entry, state: FollowState, file: OpenFile) -> bool:
        """Record the file's liveness, and return whether its end may still change."""
        live = self._clients.why_live(entry.path, entry.summary) if state.checker.awaits_client else None
        open_until = self._open_until(entry, file) if state.checker.is_open_ended else 0.0
        self._catalog.note_liveness(entry, awaits_client=live is not None, open_until=open_until)
        (self.awaiting_clients.add if live else self.awaiting_clients.discard)(entry.path)
        return bool(live or entry.open_until)

    def _open_until(self, entry: Entry, file: OpenFile) -> float:
        """A sync tool delivers sessions that are running on another machine, and gives each update a new inode."""
        if entry.client_inode != file.stamp.inode and self._clients.client_of(entry.path, entry.summary) is not None:
            self._catalog.set_client_inode(entry, file.stamp.inode)
        until = min(file.stamp.mtime_ns, file.stamp.ctime_ns) / 1e9 + self._settings.elsewhere_seconds
        return until if entry.client_inode != file.stamp.inode and time.time() < until else 0.0

    def publish(self, entry: Entry, report: CheckReport) -> None:
        if report.foreign is not None and entry.foreign is None:
            logger.info("{} is left alone: {}", entry.path, report.foreign)
        elif report.foreign is None and entry.foreign is not None:
            logger.info("{} is a transcript now", entry.path)
        self._catalog.set_foreign(entry, report.foreign)
        if report.failures:
            self._problems.report(f"checking {entry.path}", "; ".join(report.failures))
        else:
            self._problems.clear(f"checking {entry.path}")
        self.publish_issues(entry, report.issues)

    def publish_issues(self, entry: Entry, issues: tuple[Issue, ...]) -> None:
        before = entry.issues
        self._catalog.set_issues(entry, issues)
        if before == issues:
            return
        old_keys, new_keys = {issue.key for issue in before}, {issue.key for issue in issues}
        opened = tuple(issue for issue in issues if issue.key not in old_keys)
        resolved = tuple(issue for issue in before if issue.key not in new_keys)
        for event in (*(IssueResolved(entry.key, i) for i in resolved), *(IssueOpened(entry.key, i) for i in opened)):
            self._bus.publish(event)
        for issue in opened[:_MAX_ISSUES_LOGGED]:
            message = without_quotes(issue.message)  # `redact` cannot reach the system's log.
            logger.info("{}:{}: {} ({}): {}", entry.path, issue.line, issue.rule, issue.severity, message)
        if len(opened) > _MAX_ISSUES_LOGGED:
            logger.info("{}: and {} more issues", entry.path, len(opened) - _MAX_ISSUES_LOGGED)
        if resolved:
            logger.info("{}: resolved {}", entry.path, ", ".join(dict.fromkeys(issue.rule for issue in resolved)))
