"""Follows one file: its new bytes go to the detector and to the archive, and what changed goes on the bus."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from hashlib import sha256

from loguru import logger

from riffd import __version__
from riffd.archive.archive import Appender, Archive
from riffd.archive.entry import Entry
from riffd.archive.moves import Moves
from riffd.errors import RiffdError
from riffd.repair.journal import Journal
from riffd.rules.detector import Detector
from riffd.rules.rule import Issue, Rule
from riffd.service.bus import Bus, EntryChanged, IssuesChanged
from riffd.service.latency import Latency
from riffd.service.logs import Problems
from riffd.service.losses import Losses
from riffd.service.scanning import past_of
from riffd.transcript.summary import Summary, summarise
from riffd.watch.clients import Clients
from riffd.watch.layout import Kind, Scope, check_name
from riffd.watch.tailer import OpenFile, Stamp, Tail, open_file

IDLE_SECONDS = 600
_MAX_STATES = 128
# A check that walks a long chain may take this share of the time, however fast the file grows.
_CHECK_SHARE = 0.1
_CHEAP_CHECK_SECONDS = 0.02
_MAX_ISSUES_LOGGED = 10


@dataclass(slots=True)
class _State:
    """What an active file has in memory. An idle one has only its entry."""

    detector: Detector
    tail: Tail = field(default_factory=Tail)
    appender: Appender = field(default_factory=Appender)
    losses: Losses = field(default_factory=Losses)
    used_at: float = 0.0
    next_check: float = 0.0
    has_grown: bool = False


class Follower:
    def __init__(
        self,
        archive: Archive,
        journal: Journal,
        rules: Sequence[Rule],
        clients: Clients,
        bus: Bus,
        problems: Problems,
        check_owner: Callable[[], None],
        elsewhere_seconds: float,
        scope: Scope,
    ) -> None:
        self._scope = scope
        self._check_owner = check_owner
        self._elsewhere_seconds = elsewhere_seconds
        self._archive = archive
        self._journal = journal
        self._rules = rules
        self._clients = clients
        self._bus = bus
        self._problems = problems
        self._states: dict[str, _State] = {}
        self._started_ns = time.time_ns()
        self._checker = sha256(ascii((__version__, [rule.name for rule in rules])).encode()).hexdigest()[:8]
        self._moves = Moves(archive)
        self.unsettled = {entry.path for entry in archive.entries.values() if entry.unsettled}
        self.bytes_read = 0
        self.latency = Latency()

    def is_active(self, path: str) -> bool:
        return path in self._states

    def unread_bytes(self, path: str, stamp: Stamp) -> int:
        """How far the file is ahead of its entry. Zero only if there is nothing to do."""
        entry = self._archive.at(path)
        if entry is None:
            return stamp.size if stamp.size and not self._is_forgotten(path) else 0
        is_doubted = (entry.edges_only and path not in self._states) or 0 < entry.open_until <= time.time()
        if entry.stamp == stamp and entry.on_disk and entry.checked_with == self._checker and not is_doubted:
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
            self._mark_gone(path)

    def _follow(self, file: OpenFile) -> Iterator[None]:
        path, state = file.path, self._states.get(file.path)
        is_continued = state is not None and state.tail.continues_in(file)
        if not (self.unread_bytes(path, file.stamp) or path in self.unsettled or (state and not is_continued)):
            return
        entry = self._archive.at(path) or self._add(file)
        last_number = entry.last_number
        # A partial line that was judged as torn cannot be continued.
        if (
            state is None
            or not is_continued
            or (state.detector.session.ended_mid_line and state.tail.offset < file.size)
        ):
            self._states.pop(path, None)
            state, is_continued = _State(Detector(self._rules)), False
        state.has_grown |= is_continued and state.tail.offset < file.size
        entry.seen_active |= file.stamp.ctime_ns >= self._started_ns
        if entry.kind is Kind.TRANSCRIPT:
            has_grown = state.tail.offset < file.size
            for data in state.tail.read(file):
                state.detector.session.feed(data)
                self.bytes_read += len(data)
                if state.tail.offset < file.size:
                    yield
            entry.summary = summarise(state.detector.session, file)
            if not is_continued and entry.versions:
                yield from self._archive.update(entry, file, state.appender)
                yield from state.losses.compare(
                    self._archive, self._journal, entry, entry.versions[:-1] if file.size else ()
                )
            state.losses.note(entry, state.detector.session)
            self._judge(entry, state, file)
            if is_continued and has_grown:
                self.latency.observe(time.time() - file.stamp.ctime_ns / 1e9)
        if entry.foreign is None or entry.versions:
            yield from self._archive.update(entry, file, state.appender)
        if entry.kind is Kind.TRANSCRIPT:
            self._keep(path, state, file)
        entry.edges_only = state.has_grown
        self._save(entry, file.stamp, was_rewritten=0 < last_number < entry.last_number)

    def _add(self, file: OpenFile) -> Entry:
        path = file.path
        check_name(path)
        kind = self._scope.kind_of(path) or Kind.TRANSCRIPT
        if (entry := self._moves.origin_of(file, kind)) is None:
            return self._archive.add(path, kind, self._journal.erased_keys)
        logger.info("{} has moved to {}", entry.path, path)
        for side, new_path in self._moves.left_behind(entry, path):
            self._move(side, new_path)
        self._move(entry, path)
        return entry

    def _move(self, entry: Entry, path: str) -> None:
        self.drop(entry.path)
        self._archive.move(entry, path)
        self._archive.save(entry, sync=True)
        self._bus.publish(EntryChanged(entry.key))

    def _judge(self, entry: Entry, state: _State, file: OpenFile) -> None:
        detector, started = state.detector, time.thread_time()
        hold = self._clients.hold(entry.path, entry.summary) if detector.awaits_client else None
        entry.open_until = (
            self._open_until(entry, file)
            if detector.session.has_partial_line or detector.session.rhythm.pending
            else 0.0
        )
        entry.seen_active |= hold is not None
        self._set_unsettled(entry, hold is not None)
        if time.monotonic() < state.next_check:
            return self._set_unsettled(entry, True)
        report = detector.check(
            file, live=bool(hold or entry.open_until), past=past_of(entry.path, entry.summary.messages, entry.past)
        )
        if detector.session.ended_mid_line:
            entry.summary = summarise(detector.session, file)
        if (took := time.thread_time() - started) > _CHEAP_CHECK_SECONDS and report.issues:
            state.next_check = time.monotonic() + took / _CHECK_SHARE
        if report.foreign is not None and entry.foreign is None:
            logger.info("{} is left alone: {}", entry.path, report.foreign)
        elif report.foreign is None and entry.foreign is not None:
            logger.info("{} is a transcript now", entry.path)
        entry.foreign = report.foreign
        if report.foreign is not None:
            entry.summary = Summary()
        if report.failures:
            self._problems.report(f"checking {entry.path}", "; ".join(report.failures))
        return self._publish_issues(entry, report.issues)

    def _open_until(self, entry: Entry, file: OpenFile) -> float:
        """A sync tool brings in sessions that are running on another machine, and each time as a new file."""
        if entry.client_inode != file.stamp.inode and self._clients.holder(entry.path, entry.summary) is not None:
            entry.client_inode = file.stamp.inode
        until = min(file.stamp.mtime_ns, file.stamp.ctime_ns) / 1e9 + self._elsewhere_seconds
        return until if entry.client_inode != file.stamp.inode and time.time() < until else 0.0

    def _set_unsettled(self, entry: Entry, unsettled: bool) -> None:
        entry.unsettled = unsettled
        (self.unsettled.add if unsettled else self.unsettled.discard)(entry.path)

    def is_due(self, path: str) -> bool:
        """Whether an unsettled file deserves another look, though it has not changed."""
        entry, state = self._archive.at(path), self._states.get(path)
        if entry is None:
            self.unsettled.discard(path)
            return False
        if state is not None and state.next_check:
            if time.monotonic() < state.next_check:
                return False
            state.next_check = 0.0
            return True
        return self._clients.hold(path, entry.summary) is None

    def _publish_issues(self, entry: Entry, issues: tuple[Issue, ...]) -> None:
        before, entry.issues = entry.issues, issues
        if before == issues:
            return
        old_keys, new_keys = {issue.key for issue in before}, {issue.key for issue in issues}
        opened = tuple(issue for issue in issues if issue.key not in old_keys)
        resolved = tuple(issue for issue in before if issue.key not in new_keys)
        self._bus.publish(IssuesChanged(entry.key, opened, resolved))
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
        if changed_while_running or ((is_recent or path in self.unsettled) and len(self._states) < _MAX_STATES):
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
        entry.stamp, entry.on_disk, entry.checked_with = stamp, True, self._checker
        self._moves.note(entry)
        self._bus.publish(EntryChanged(entry.key))
        try:
            self._archive.save(entry, sync=was_rewritten)
        except OSError:
            entry.checked_with = ""  # So that the next look tries again.
            raise

    def _mark_gone(self, path: str) -> None:
        self.unsettled.discard(path)
        if (entry := self._archive.at(path)) is None or not entry.on_disk:
            return
        entry.on_disk = entry.unsettled = False
        self._moves.note(entry)
        self._publish_issues(entry, ())
        self._archive.recover_unlisted(entry)
        if entry.last_number:
            self._archive.save(entry, sync=True)
        else:
            self._archive.remove(entry.key)
        self._bus.publish(EntryChanged(entry.key))

    def _is_forgotten(self, path: str) -> bool:
        return any(forgotten.covers(path) for forgotten in self._journal.forgotten)

    def release(self, path: str) -> None:
        """Free the file's state. Its next change is then read from the start."""
        self._states.pop(path, None)

    def drop(self, path: str) -> None:
        self.release(path)
        self.unsettled.discard(path)
