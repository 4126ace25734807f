"""Follows one file: its new bytes go to its agent's checker and to the archive, and what changed goes on the bus."""

import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256

from loguru import logger
from msgspec.structs import replace

from riffd import __version__
from riffd.agents import RuleBook, all_rules
from riffd.archive.archive import Appender
from riffd.archive.frames import DamagedArchiveError
from riffd.errors import RiffdError
from riffd.logs import Problems
from riffd.repair.journal import Journal
from riffd.service.admission import Admission
from riffd.service.latency import Latency
from riffd.service.overwrites import drop_repeat
from riffd.sessions.bases import built_on
from riffd.sessions.bus import Bus
from riffd.sessions.catalog import Catalog
from riffd.sessions.entry import Entry
from riffd.sessions.events import EntryChanged, IssueOpened, IssueResolved
from riffd.sessions.liveness import Clients
from riffd.sessions.losses import Losses
from riffd.sessions.moves import Moves
from riffd.sessions.places import check_name
from riffd.sessions.scanning import past_of
from riffd.sessions.scope import Scope
from riffd.settings import Settings
from riffd.transcript.agent import Checker, Inspector, Kind
from riffd.transcript.issues import Issue
from riffd.transcript.summary import Summary
from riffd.watch.tailer import OpenFile, Stamp, Tail, open_file

IDLE_SECONDS = 600
_MAX_STATES = 128
# The share of the time that checks may take, however fast a file grows: with issues, and seemingly without.
_CHECK_SHARE, _QUIET_CHECK_SHARE = 0.1, 0.002
_CHEAP_CHECK_SECONDS = 0.02
_MAX_ISSUES_LOGGED = 10


@dataclass(slots=True)
class _State:
    """What an active file has in memory. An idle one has only its entry."""

    checker: Checker
    tail: Tail = field(default_factory=Tail)
    appender: Appender = field(default_factory=Appender)
    losses: Losses = field(default_factory=Losses)
    used_at: float = 0.0
    checked_at: float = 0.0
    check_seconds: float = 0.0
    """When every rule last ran, and how long that took."""
    has_grown: bool = False


@dataclass
class Follower:
    _catalog: Catalog
    _journal: Journal
    _rules: RuleBook
    _clients: Clients
    _scope: Scope
    _bus: Bus
    _problems: Problems
    _settings: Settings
    _check_owner: Callable[[], None]

    def __post_init__(self) -> None:
        self._states: dict[str, _State] = {}
        self._started_ns = time.time_ns()
        names = [rule.name for rule in all_rules() if rule.name not in self._rules.disabled]
        self._checker = sha256(ascii((__version__, names)).encode()).hexdigest()[:8]
        self.moves = Moves(self._catalog, self._scope)
        self.admission = Admission(self._catalog, self._journal, self._scope)
        self.awaiting_clients = {entry.path for entry in self._catalog.entries.values() if entry.awaits_client}
        self._checks_due: dict[str, float] = {}
        """When each file whose last check was quick, or was put off, gets every rule."""
        self.on_first_read: Callable[[Entry, Checker, OpenFile], None] = lambda *_: None
        self.bytes_read = 0
        self.latency = Latency()

    def is_active(self, path: str) -> bool:
        return path in self._states

    def unread_bytes(self, path: str, stamp: Stamp) -> int:
        """How far the file is ahead of its entry. Zero only if there is nothing to do."""
        entry = self._catalog.at(path)
        if entry is None:
            return stamp.size if stamp.size and self.admission.admits(path) else 0
        is_doubted = (entry.edges_only and path not in self._states) or 0 < entry.open_until <= time.time()
        if entry.stamp == stamp and entry.on_disk and entry.checked_with == self._checker and not is_doubted:
            return 0
        if self.admission.bars(path):
            return 0
        grown = entry.stamp is not None and stamp.size > entry.stamp.size and path in self._states
        return max(1, stamp.size - (entry.stamp.size if grown and entry.stamp else 0))

    def follow(self, path: str) -> Iterator[None]:
        """Bring the file's entry up to date, pausing after each chunk so that other files get their turn."""
        self._check_owner()
        try:
            with open_file(path) as file:
                yield from self._follow(file)
        except (OSError, RiffdError):
            self._states.pop(path, None)
            if os.path.isfile(path) and not os.path.islink(path):
                raise
            self.note_gone(path)

    def _follow(self, file: OpenFile) -> Iterator[None]:
        path, state = file.path, self._states.get(file.path)
        is_continued = state is not None and state.tail.continues_in(file)
        is_waiting = path in self.awaiting_clients or path in self._checks_due
        if not (self.unread_bytes(path, file.stamp) or is_waiting or (state and not is_continued)):
            return None
        entry = self._catalog.at(path) or self._find_or_add(file)
        last_number = entry.last_number
        if state is None or not is_continued or (state.checker.is_finished and state.tail.offset < file.size):
            self._states.pop(path, None)
            state, is_continued = _State(self._rules.inspector(path).checker()), False
        is_append = is_continued and state.tail.offset < file.size
        state.has_grown |= is_append
        entry.seen_active |= file.stamp.ctime_ns >= self._started_ns
        if entry.kind is Kind.TRANSCRIPT:
            for data in state.tail.read(file):
                state.checker.feed(data)
                self.bytes_read += len(data)
                if state.tail.offset < file.size:
                    yield
            self._summarise(entry, state.checker, file)
            if not entry.last_number and entry.is_subagent and self._journal.is_forgotten(entry.owner):
                return self._catalog.remove(entry.key)  # Only its records tell whose it is.
            if not is_continued and entry.versions and file.size:
                yield from self._archive(entry, state, file)
                yield from state.losses.read(
                    self._catalog, entry, entry.versions[:-1], self._journal.rewritten(entry.key)
                )
            state.losses.note(entry, state.checker)
            self._check(entry, state, file, is_append)
            if is_append:
                self.latency.observe(time.time() - file.stamp.ctime_ns / 1e9)
        is_blank = entry.agent.writes_before_a_prompt and entry.is_main and not (entry.summary.messages or entry.issues)
        if (entry.foreign is None and not is_blank) or entry.versions:
            yield from self._archive(entry, state, file)
        if entry.kind is Kind.TRANSCRIPT:
            self._keep(path, state, file)
        entry.edges_only, entry.mode = state.has_grown, stat.S_IMODE(file.status.st_mode)
        self._save(entry, file.stamp, was_rewritten=0 < last_number < entry.last_number)
        if not last_number:
            self._doubt_its_namesakes(entry)
        return None if last_number else self.on_first_read(entry, state.checker, file)

    def _summarise(self, entry: Entry, checker: Checker, file: OpenFile) -> None:
        project, entry.summary = entry.summary.project, entry.placed(self._named(entry, checker.summarise(file)))
        if project not in (None, entry.summary.project) and entry.summary.project is not None:
            entry.home = self._scope.home

    def _named(self, entry: Entry, summary: Summary) -> Summary:
        """An emptied transcript keeps the title and the project of the version that has its messages."""
        if summary.messages or not entry.held_messages:
            return summary
        if (earlier := entry.summary).title is None:
            with suppress(DamagedArchiveError), self._catalog.open(entry, entry.chosen_version(None)) as stored:
                earlier = Inspector(entry.agent, ()).read(stored).summarise(stored)
        return replace(summary, title=summary.title or earlier.title, project=summary.project or earlier.project)

    def _archive(self, entry: Entry, state: _State, file: OpenFile) -> Iterator[None]:
        while True:
            before = entry.current
            yield from self._catalog.update(entry, file, state.appender, entry.summary.messages)
            compared = before.size if before and entry.current and before.number == entry.current.number else 0
            if not drop_repeat(self._catalog, self._journal, entry, file, compared):
                return

    def add(self, path: str) -> Entry:
        entry = self._catalog.add(path, self._scope.kind_of(path) or Kind.TRANSCRIPT, self._journal.erased_keys)
        entry.home, entry.is_named = self._scope.home, self._scope.is_named(path)
        return entry

    def _find_or_add(self, file: OpenFile) -> Entry:
        path = file.path
        check_name(path)
        kind = self._scope.kind_of(path) or Kind.TRANSCRIPT
        if (entry := self.moves.origin_of(file, kind)) is None:
            return self.add(path)
        logger.info("{} has moved to {}", entry.path, path)
        for side, new_path in self.moves.left_behind(entry, path):
            self.note_moved(side, new_path)
        self.note_moved(entry, path)
        return entry

    def find_moved_folders(self) -> None:
        """After a watched folder has moved, so that even a command without a daemon reaches the right file."""
        for entry, path in self.moves.found_elsewhere():
            if self._catalog.at(path) is None:
                self.note_moved(entry, path)
            else:
                self.note_gone(entry.path)

    def note_moved(self, entry: Entry, path: str, *, sync: bool = False) -> None:
        """Without `sync`, a power cut may lose this, and the move is then recognised again."""
        self.drop(entry.path)
        self._catalog.move(entry, path)
        entry.is_named = self._scope.is_named(path) if self._scope.contains(path) else entry.is_named
        entry.checked_with = ""
        self._catalog.save(entry, sync=sync)
        self._bus.publish(EntryChanged(entry.key))

    def _check(self, entry: Entry, state: _State, file: OpenFile, is_append: bool) -> None:
        checker, path, now, started = state.checker, entry.path, time.monotonic(), time.thread_time()
        live = self._clients.why_live(path, entry.summary) if checker.awaits_client else None
        entry.open_until = self._open_until(entry, file) if checker.is_open_ended else 0.0
        entry.awaits_client = live is not None
        entry.seen_active |= entry.awaits_client
        (self.awaiting_clients.add if live else self.awaiting_clients.discard)(path)
        is_costly = entry.issues and state.check_seconds > _CHEAP_CHECK_SECONDS
        if is_costly and now < (allowed_at := state.checked_at + state.check_seconds / _CHECK_SHARE):
            self._checks_due[path] = allowed_at
            return
        past = entry.past if entry.summary.messages else past_of(path, entry.past)
        report = checker.check(file, live=bool(live or entry.open_until), past=past, quick=is_append)
        if not is_append or report.issues:
            state.checked_at, state.check_seconds = time.monotonic(), time.thread_time() - started
            self._checks_due.pop(path, None)
        else:
            affordable_at = state.checked_at + state.check_seconds / _QUIET_CHECK_SHARE
            self._checks_due[path] = max(now + self._settings.quiet_seconds, affordable_at)
        if checker.is_finished:
            self._summarise(entry, checker, file)
        if report.foreign is not None and entry.foreign is None:
            logger.info("{} is left alone: {}", entry.path, report.foreign)
        elif report.foreign is None and entry.foreign is not None:
            logger.info("{} is a transcript now", entry.path)
        entry.foreign = report.foreign
        if report.foreign is not None:
            entry.summary = self._named(entry, Summary())
        if report.failures:
            self._problems.report(f"checking {entry.path}", "; ".join(report.failures))
        self._publish_issues(entry, report.issues)

    def _open_until(self, entry: Entry, file: OpenFile) -> float:
        """A sync tool brings in sessions that are running on another machine, and each time as a new file."""
        if entry.client_inode != file.stamp.inode and self._clients.client_of(entry.path, entry.summary) is not None:
            entry.client_inode = file.stamp.inode
        until = min(file.stamp.mtime_ns, file.stamp.ctime_ns) / 1e9 + self._settings.elsewhere_seconds
        return until if entry.client_inode != file.stamp.inode and time.time() < until else 0.0

    def due(self) -> list[str]:
        """The files that deserve another look, though they have not changed."""
        waiting = filter(None, map(self._catalog.at, self.awaiting_clients))
        left_by_clients = [entry.path for entry in waiting if not self._clients.why_live(entry.path, entry.summary)]
        return left_by_clients + [path for path, due_at in self._checks_due.items() if due_at <= time.monotonic()]

    def _publish_issues(self, entry: Entry, issues: tuple[Issue, ...]) -> None:
        before, entry.issues = entry.issues, issues
        if before == issues:
            return
        old_keys, new_keys = {issue.key for issue in before}, {issue.key for issue in issues}
        opened = tuple(issue for issue in issues if issue.key not in old_keys)
        resolved = tuple(issue for issue in before if issue.key not in new_keys)
        for event in (*(IssueResolved(entry.key, i) for i in resolved), *(IssueOpened(entry.key, i) for i in opened)):
            self._bus.publish(event)
        for issue in opened[:_MAX_ISSUES_LOGGED]:
            logger.info("{}:{}: {} ({}): {}", entry.path, issue.line, issue.rule, issue.severity, issue.message)
        if len(opened) > _MAX_ISSUES_LOGGED:
            logger.info("{}: and {} more issues", entry.path, len(opened) - _MAX_ISSUES_LOGGED)
        if resolved:
            logger.info("{}: resolved {}", entry.path, ", ".join(dict.fromkeys(issue.rule for issue in resolved)))

    def _keep(self, path: str, state: _State, file: OpenFile) -> None:
        self._states.pop(path, None)
        changed_while_running = file.stamp.ctime_ns >= self._started_ns
        is_recent = time.time() - file.stamp.mtime_ns / 1e9 < IDLE_SECONDS
        if changed_while_running or ((is_recent or path in self.awaiting_clients) and len(self._states) < _MAX_STATES):
            state.used_at, self._states[path] = time.monotonic(), state
        if len(self._states) > _MAX_STATES:
            # Files that have not grown since they were first read go first.
            del self._states[
                min(self._states, key=lambda each: (self._states[each].has_grown, self._states[each].used_at))
            ]

    def retire(self, idle_seconds: float = IDLE_SECONDS) -> list[str]:
        """Drop the state of idle files. Returns those to read once in full, since appends check only the edges."""
        idle = {path: state for path, state in self._states.items() if time.monotonic() - state.used_at >= idle_seconds}
        for path in idle:
            del self._states[path]
        return [path for path, state in idle.items() if state.has_grown]

    def _save(self, entry: Entry, stamp: Stamp, *, was_rewritten: bool) -> None:
        entry.stamp, entry.on_disk, entry.gone_at, entry.checked_with = stamp, True, 0.0, self._checker
        self.moves.note(entry)
        if not entry.edges_only:
            self._doubt_those_built_on(entry, unless_healthy=not was_rewritten)
        self.admission.note(entry)
        self._bus.publish(EntryChanged(entry.key))
        try:
            self._catalog.save(entry, sync=was_rewritten)
        except OSError:
            entry.checked_with = ""  # So that the next look tries again.
            raise

    def _doubt_those_built_on(self, entry: Entry, *, unless_healthy: bool = False) -> None:
        """Their own bytes are the same, and their issues may not be."""
        for other in built_on(self._catalog, entry.path) if entry.kind is Kind.TRANSCRIPT else ():
            if other is not entry and (other.issues or not unless_healthy):
                self._checks_due[other.path], other.checked_with = 0.0, ""
                with suppress(OSError):  # So that it is checked after a kill too.
                    self._catalog.save(other)

    def _doubt_its_namesakes(self, entry: Entry) -> None:
        """A client may delete all of a session's transcripts in a folder for the sake of one."""
        for other in self._catalog.users_of(entry.conversation) if entry.is_main else ():
            if other is not entry and other.on_disk and os.path.dirname(other.path) == os.path.dirname(entry.path):
                self._checks_due[other.path] = 0.0

    def note_gone(self, path: str) -> None:
        self.drop(path)
        if (entry := self._catalog.at(path)) is None or not entry.on_disk:
            return
        entry.on_disk = entry.awaits_client = False
        entry.gone_at = time.time()
        self.moves.note(entry, is_missing=True)
        self._doubt_those_built_on(entry)
        self._doubt_its_namesakes(entry)
        self._publish_issues(entry, ())
        self._catalog.recover_unlisted(entry)
        if entry.last_number:
            self._catalog.save(entry, sync=True)
        else:
            self._catalog.remove(entry.key)
        self._bus.publish(EntryChanged(entry.key))

    def release(self, path: str) -> None:
        """Free the file's state. Its next change is then read from the start."""
        self._states.pop(path, None)

    def drop(self, path: str) -> None:
        self.release(path)
        self.awaiting_clients.discard(path)
        self._checks_due.pop(path, None)
