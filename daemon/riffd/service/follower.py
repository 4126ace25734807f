"""Follows one file: its new bytes go to its agent's checker and to the archive, and what changed goes on the bus."""

import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256

from loguru import logger
from msgspec.structs import replace

from riffd.agents import RuleBook, all_rules
from riffd.archive.frames import DamagedArchiveError
from riffd.build import BUILD
from riffd.errors import RiffdError
from riffd.logs import Problems
from riffd.repair.journal import Journal
from riffd.service.active import IDLE_SECONDS, ActiveFiles, State
from riffd.service.admission import Admission
from riffd.service.checks import Checks
from riffd.service.cold_reads import ColdReads
from riffd.service.latency import Latency
from riffd.service.overwrites import drop_repeat
from riffd.service.pauses import Pause
from riffd.sessions.bases import built_on
from riffd.sessions.bus import Bus
from riffd.sessions.catalog import Catalog
from riffd.sessions.checkpoints import Checkpoints
from riffd.sessions.entry import Entry
from riffd.sessions.events import EntryChanged
from riffd.sessions.liveness import Clients
from riffd.sessions.moves import Moves
from riffd.sessions.places import check_name
from riffd.sessions.recognising import is_saved_session
from riffd.sessions.scope import Scope
from riffd.settings import Settings
from riffd.transcript.agent import Checker, Inspector, Kind
from riffd.transcript.issues import Report
from riffd.transcript.skimming import skim
from riffd.transcript.summary import Summary
from riffd.watch.tailer import OpenFile, Stamp, open_file


@dataclass
class Follower:
    _catalog: Catalog
    _checkpoints: Checkpoints
    _journal: Journal
    _rules: RuleBook
    _clients: Clients
    _scope: Scope
    _bus: Bus
    _problems: Problems
    _settings: Settings
    _check_owner: Callable[[], None]

    def __post_init__(self) -> None:
        self._active = ActiveFiles()
        self._cold_reads = ColdReads(self._catalog, self._checkpoints, self._rules)
        self._checks = Checks(self._catalog, self._clients, self._bus, self._problems, self._settings)
        names = [rule.name for rule in all_rules() if rule.name not in self._rules.disabled]
        self._checker = sha256(ascii((BUILD, names)).encode()).hexdigest()[:8]
        self.moves = Moves(self._catalog, self._scope)
        self.admission = Admission(self._catalog, self._journal, self._scope)
        self.awaiting_clients = self._checks.awaiting_clients
        self.on_first_read: Callable[[Entry, Checker, OpenFile], None] = lambda *_: None
        self.bytes_read = 0
        self.latency = Latency()

    def is_active(self, path: str) -> bool:
        return path in self._active

    def unread_bytes(self, path: str, stamp: Stamp) -> int:
        """How far the file is ahead of its entry. Zero only if there is nothing to do."""
        entry = self._catalog.at(path)
        if entry is None:
            return stamp.size if stamp.size and self.admission.admits(path) else 0
        is_doubted = (entry.edges_only and path not in self._active) or 0 < entry.open_until <= time.time()
        if entry.stamp == stamp and entry.on_disk and entry.checked_with == self._checker and not is_doubted:
            return 0
        if self.admission.bars(path):
            return 0
        grown = entry.stamp is not None and stamp.size > entry.stamp.size and path in self._active
        return max(1, stamp.size - (entry.stamp.size if grown and entry.stamp else 0))

    def follow(self, path: str) -> Iterator[Pause]:
        """Bring the file's entry up to date, pausing after each chunk so that other files get their turn."""
        self._check_owner()
        try:
            with open_file(path) as file:
                yield from self._follow(file)
        except (OSError, RiffdError):
            self._active.release(path)
            if os.path.isfile(path) and not os.path.islink(path):
                raise
            self.note_gone(path)

    def _follow(self, file: OpenFile) -> Iterator[Pause]:
        self._make_room(file.path)
        path, state = file.path, self._active.get(file.path)
        is_continued = state is not None and state.tail.continues_in(file)
        is_waiting = self._checks.is_waiting(path) and not self.admission.bars(path)
        if not (self.unread_bytes(path, file.stamp) or is_waiting or (state and not is_continued)):
            return None
        entry = self._catalog.at(path) or self._find_or_add(file)
        last_number = entry.last_number
        if state is None or not is_continued or (state.checker.is_finished and state.tail.offset < file.size):
            self._active.release(path)
            del state  # A huge file has no room for two.
            state, is_continued = (yield from self._cold_reads.state_for(entry, file)), False
        is_append = is_continued and state.tail.offset < file.size
        state.has_grown |= is_append
        entry.seen_active |= self._active.has_changed_since_start(file.stamp)
        is_unchecked_session = False
        if entry.kind is Kind.TRANSCRIPT:
            for data in state.tail.read(file):
                state.checker.feed(data)
                self.bytes_read += len(data)
                if state.tail.offset < file.size:
                    yield None
            self._summarise(entry, state.checker, file)
            if not entry.last_number and entry.is_subagent and self._journal.is_forgotten(entry.owner):
                return self._catalog.remove(entry.key)  # Only its records tell whose it is.
            if not is_continued and entry.versions and file.size:
                yield from self._archive(entry, state, file)
                yield from state.losses.read(
                    self._catalog, entry, entry.versions[:-1], self._journal.rewritten(entry.key)
                )
            state.losses.note(entry, state.checker)
            report = yield from self._checks.run(entry, state, file, is_append=is_append)
            if self._catalog.at(path) is not entry:
                return None  # It was moved or forgotten meanwhile.
            if report is not None:
                is_unchecked_session = self._take_report(entry, state.checker, file, report)
            if is_append:
                self.latency.observe(time.time() - file.stamp.ctime_ns / 1e9)
        is_blank = entry.agent.writes_before_a_prompt and entry.is_main and not (entry.summary.messages or entry.issues)
        if (entry.foreign is None and not is_blank) or entry.versions or is_unchecked_session:
            yield from self._archive(entry, state, file)
        if entry.kind is Kind.TRANSCRIPT and self._catalog.is_worth_keeping_state(file.size):
            self._active.keep(path, state, file.stamp, awaits_client=entry.awaits_client)
        entry.edges_only, entry.mode = state.has_grown, stat.S_IMODE(file.status.st_mode)
        self._save(entry, file.stamp, was_rewritten=0 < last_number < entry.last_number)
        if not last_number:
            self._doubt_its_namesakes(entry)
            self.on_first_read(entry, state.checker, file)
        if not is_continued:
            yield from self._cold_reads.save(entry, state, file)
        return None

    def _make_room(self, path: str) -> None:
        """If another session has taken the path, the archived one keeps its entry under a name of its own."""
        if (entry := self._catalog.at(path)) is None or not (entry.whole_id and entry.versions):
            return
        has_another_id = entry.agent.whole_id_at(path) not in (None, entry.whole_id)
        if has_another_id and (aside := entry.agent.distinct_path(path, entry.whole_id)) != path:
            self.note_moved(entry, aside, sync=True)
            self.note_gone(aside)

    def _take_report(self, entry: Entry, checker: Checker, file: OpenFile, report: Report) -> bool:
        """Returns whether the file is a session to archive although its checker cannot read it."""
        if checker.is_finished:
            self._summarise(entry, checker, file)
        is_unreadable = report.foreign is not None or (report.hazard is not None and not entry.summary.messages)
        summary = self._unchecked_summary(entry, file) if is_unreadable else None
        if summary is not None:
            entry.summary = entry.placed(summary)
        elif report.foreign is not None:
            entry.summary = self._named(entry, Summary())
        self._checks.publish(entry, report)
        return summary is not None and not self._may_be_excluded(entry)

    def _unchecked_summary(self, entry: Entry, file: OpenFile) -> Summary | None:
        """What can be read of a session in an old or a future format. None for any other file."""
        if not is_saved_session(entry.path, skimmed := skim(file)):
            return None
        known, guessed = entry.summary, skimmed.summary
        return replace(
            known,
            title=known.title or guessed.title,
            project=known.project or guessed.project,
            started_at=known.started_at or guessed.started_at,
        )

    def _may_be_excluded(self, entry: Entry) -> bool:
        """A session may name its project only with its first prompt, so one that has neither waits."""
        is_undecided = self._scope.has_exclusions and not (entry.summary.project or entry.summary.title)
        return self._scope.excludes(entry.path) or (is_undecided and not entry.agent.has_project_folder(entry.path))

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

    def _archive(self, entry: Entry, state: State, file: OpenFile) -> Iterator[None]:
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

    def due(self) -> list[str]:
        for path in filter(self.admission.bars, due := self._checks.due()):
            self._checks.drop(path)
        return list(filter(self._checks.is_waiting, due))

    def retire(self, idle_seconds: float = IDLE_SECONDS) -> list[str]:
        return self._active.retire(idle_seconds)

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
                self._checks.ask_for(other.path)
                other.checked_with = ""
                with suppress(OSError):  # So that it is checked after a kill too.
                    self._catalog.save(other)

    def _doubt_its_namesakes(self, entry: Entry) -> None:
        """A client may delete all of a session's transcripts in a folder for the sake of one."""
        for other in self._catalog.with_short_id_of(entry.path) if entry.is_main else ():
            if other is not entry and other.on_disk and os.path.dirname(other.path) == os.path.dirname(entry.path):
                self._checks.ask_for(other.path)

    def note_gone(self, path: str) -> None:
        self.drop(path)
        if (entry := self._catalog.at(path)) is None or not entry.on_disk:
            return
        entry.on_disk = entry.awaits_client = False
        entry.gone_at = time.time()
        self.moves.note(entry, is_missing=True)
        self._doubt_those_built_on(entry)
        self._doubt_its_namesakes(entry)
        self._checks.publish_issues(entry, ())
        self._catalog.erase_checkpoints(entry.key)
        self._catalog.recover_unlisted(entry)
        if entry.last_number:
            self._catalog.save(entry, sync=True)
        else:
            self._catalog.remove(entry.key)
        self._bus.publish(EntryChanged(entry.key))

    def release(self, path: str) -> None:
        """Free the file's state. Its next change is then read from its checkpoint, or from the start."""
        self._active.release(path)

    def drop(self, path: str) -> None:
        self.release(path)
        self._checks.drop(path)
