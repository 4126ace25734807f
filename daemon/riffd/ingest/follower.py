"""Follows one file: feeds its new bytes to its agent's checker and to the archive, and publishes what changed."""

import os
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from loguru import logger
from msgspec.structs import replace

from riffd.agents import EnabledRules
from riffd.base.app import App
from riffd.base.errors import RiffdError
from riffd.base.files import FileStamp, OpenFile, open_file
from riffd.base.logs import Problems
from riffd.base.settings import Settings
from riffd.base.source import Source
from riffd.ingest.active import IDLE_SECONDS, ActiveFiles, FollowState
from riffd.ingest.admission import Admission
from riffd.ingest.checkouts import CheckoutRecorder
from riffd.ingest.checks import CheckScheduler
from riffd.ingest.cold_reads import ColdReads
from riffd.ingest.liveness import ClientLiveness
from riffd.ingest.moves import MoveDetector
from riffd.ingest.overwrites import drop_duplicate_version
from riffd.ingest.pauses import Pause
from riffd.ingest.statistics import IngestStatistics
from riffd.storage.bases import built_on
from riffd.storage.bus import Bus
from riffd.storage.catalog import Catalog
from riffd.storage.checkpoints import Checkpoints
from riffd.storage.data_folder import DataFolder
from riffd.storage.entry import Entry
from riffd.storage.events import EntryChanged
from riffd.storage.frames import DamagedArchiveError
from riffd.storage.journal import Journal
from riffd.storage.places import check_name
from riffd.storage.recognising import is_saved_session
from riffd.storage.scope import Scope
from riffd.transcript.agent import FileKind, Inspector
from riffd.transcript.checker import Checker
from riffd.transcript.issues import CheckReport
from riffd.transcript.skimming import skim
from riffd.transcript.summary import Summary


@runtime_checkable
class FirstReadObserver(Protocol):
    def on_first_read(self, entry: Entry, checker: Checker, source: Source) -> None:
        """Called after a file is first checked and archived. Its checker may be discarded afterwards."""


@dataclass
class Follower:
    _catalog: Catalog
    _checkpoints: Checkpoints
    _journal: Journal
    _rules: EnabledRules
    _clients: ClientLiveness
    _scope: Scope
    _bus: Bus
    _problems: Problems
    _settings: Settings
    _data: DataFolder
    admission: Admission
    _statistics: IngestStatistics
    _app: App

    def __post_init__(self) -> None:
        self._active = ActiveFiles()
        self._cold_reads = ColdReads(self._catalog, self._checkpoints, self._rules)
        self._checks = CheckScheduler(self._catalog, self._clients, self._bus, self._problems, self._settings)
        self._checkouts = CheckoutRecorder(self._catalog)
        self.moves = MoveDetector(self._catalog, self._scope)
        self.awaiting_clients = self._checks.awaiting_clients
        self._observers = self._app.extensions(FirstReadObserver)

    def is_active(self, path: str) -> bool:
        return path in self._active

    def live_state(self, entry: Entry) -> FollowState | None:
        """Return the state of an active file, if its checker has read exactly the entry's newest version."""
        state, version = self._active.get(entry.path), entry.current
        is_current = state and version and state.appender.version == version and state.tail.offset == version.size
        return state if is_current else None

    def unread_bytes(self, path: str, stamp: FileStamp) -> int:
        return self.admission.unread_bytes(path, stamp, is_active=path in self._active)

    def follow(self, path: str) -> Iterator[Pause]:
        """Bring the file's entry up to date, pausing after each chunk so that other files get their turn."""
        self._data.check_owner()
        try:
            with open_file(path) as file:
                yield from self._follow(file)
        except (OSError, RiffdError):
            self._active.release(path)
            if os.path.isfile(path) and not os.path.islink(path):
                raise
            self.note_gone(path)

    def _follow(self, file: OpenFile) -> Iterator[Pause]:
        self._displace_other_session(file.path)
        path, state = file.path, self._active.get(file.path)
        is_continued = state is not None and state.tail.continues_in(file)
        is_waiting = self._checks.is_waiting(path) and not self.admission.is_blocked(path)
        if not (self.unread_bytes(path, file.stamp) or is_waiting or (state and not is_continued)):
            return None
        entry = self._catalog.at(path) or self._find_or_add(file)
        last_number = entry.last_number
        if state is None or not is_continued or (state.checker.is_finished and state.tail.offset < file.size):
            self._active.release(path)
            del state  # Two states of a huge file may not fit in memory.
            state, is_continued = (yield from self._cold_reads.state_for(entry, file)), False
        is_append = is_continued and state.tail.offset < file.size
        state.has_grown |= is_append
        if self._active.has_changed_since_start(file.stamp):
            self._catalog.note_active(entry)
        is_unchecked_session = False
        if entry.kind is FileKind.TRANSCRIPT:
            for data in state.tail.read(file):
                state.checker.feed(data)
                self._statistics.bytes_read += len(data)
                if state.tail.offset < file.size:
                    yield None
            self._summarise(entry, state.checker, file)
            if not entry.last_number and entry.is_subagent and self._journal.is_forgotten(entry.owner):
                return self._catalog.remove(entry.key)  # Only the subagent's records identify its session.
            if not is_continued and entry.versions and file.size:
                yield from self._archive(entry, state, file)
                yield from state.losses.read(
                    self._catalog, entry, entry.versions[:-1], self._journal.rewritten(entry.key)
                )
            yield from self._checkouts.record(entry, file.stamp.mtime_ns / 1e9)
            state.losses.note(self._catalog, entry, state.checker)
            report = yield from self._checks.run(entry, state, file, is_append=is_append)
            if self._catalog.at(path) is not entry:
                return None  # The entry was moved or forgotten meanwhile.
            if report is not None:
                is_unchecked_session = self._apply_report(entry, state.checker, file, report)
            if is_append:
                self._statistics.observe(time.time() - file.stamp.ctime_ns / 1e9)
        is_blank = (
            entry.agent.format.writes_before_a_prompt and entry.is_main and not (entry.summary.messages or entry.issues)
        )
        if (entry.foreign is None and not is_blank) or entry.versions or is_unchecked_session:
            yield from self._archive(entry, state, file)
        if entry.kind is FileKind.TRANSCRIPT and self._catalog.is_worth_keeping_state(file.size):
            self._active.keep(path, state, file.stamp, awaits_client=entry.awaits_client)
        mode = stat.S_IMODE(file.status.st_mode)
        self._catalog.note_read(entry, file.stamp, self.admission.checked_with, mode=mode, edges_only=state.has_grown)
        self._save(entry, was_rewritten=0 < last_number < entry.last_number)
        if not last_number:
            self._recheck_same_short_id(entry)
            for observer in self._observers:
                observer.on_first_read(entry, state.checker, file)
        if not is_continued:
            yield from self._cold_reads.save(entry, state, file)
        return None

    def _displace_other_session(self, path: str) -> None:
        """If another session has taken over the path, move the archived session's entry to a distinct path."""
        if (entry := self._catalog.at(path)) is None or not (entry.whole_id and entry.versions):
            return
        has_another_id = entry.agent.short_ids.whole_id_at(path) not in (None, entry.whole_id)
        if has_another_id and (aside := entry.agent.short_ids.distinct_path(path, entry.whole_id)) != path:
            self.note_moved(entry, aside, sync=True)
            self.note_gone(aside)

    def _apply_report(self, entry: Entry, checker: Checker, file: OpenFile, report: CheckReport) -> bool:
        """Publish the report. Return whether the file is a session to archive although its checker cannot read it."""
        if checker.is_finished:
            self._summarise(entry, checker, file)
        is_unreadable = report.foreign is not None or (report.hazard is not None and not entry.summary.messages)
        summary = self._unchecked_summary(entry, file) if is_unreadable else None
        if summary is not None:
            self._catalog.set_summary(entry, summary)
        elif report.foreign is not None:
            self._catalog.clear_summary(entry, self._with_earlier_title(entry, Summary()))
        self._checks.publish(entry, report)
        return summary is not None and not self._may_be_excluded(entry)

    def _unchecked_summary(self, entry: Entry, file: OpenFile) -> Summary | None:
        """Return a best-effort summary of a session in an old or a future format, or None for any other file."""
        if not is_saved_session(entry.path, skimmed := skim(file)):
            return None
        checked, guessed = entry.summary, skimmed.summary
        return replace(
            checked,
            title=checked.title or guessed.title,
            project=checked.project or guessed.project,
            started_at=checked.started_at or guessed.started_at,
        )

    def _may_be_excluded(self, entry: Entry) -> bool:
        """A session may record its project only with its first prompt, so one that has neither is not archived yet."""
        is_undecided = self._scope.has_exclusions and not (entry.summary.project or entry.summary.title)
        return self._scope.excludes(entry.path) or (
            is_undecided and not entry.agent.projects.has_project_folder(entry.path)
        )

    def _summarise(self, entry: Entry, checker: Checker, file: OpenFile) -> None:
        project = entry.summary.project
        self._catalog.set_summary(entry, self._with_earlier_title(entry, checker.summarise(file)))
        if project not in (None, entry.summary.project) and entry.summary.project is not None:
            self._catalog.set_home(entry, self._scope.home)

    def _with_earlier_title(self, entry: Entry, summary: Summary) -> Summary:
        """An emptied transcript keeps the title, the project and the age of the version that has its messages."""
        if summary.messages or not entry.held_messages:
            return summary
        if (earlier := entry.summary).title is None:
            with suppress(DamagedArchiveError), self._catalog.open(entry, entry.chosen_version(None)) as stored:
                earlier = Inspector(entry.agent, ()).read(stored).summarise(stored)
        title, project = summary.title or earlier.title, summary.project or earlier.project
        return replace(
            summary, title=title, project=project, last_message_at=earlier.last_message_at or earlier.last_active_at
        )

    def _archive(self, entry: Entry, state: FollowState, file: OpenFile) -> Iterator[None]:
        while True:
            before = entry.current
            yield from self._catalog.update(entry, file, state.appender, entry.summary.messages)
            compared = before.size if before and entry.current and before.number == entry.current.number else 0
            if not drop_duplicate_version(self._catalog, self._journal, entry, file, compared):
                return

    def add(self, path: str) -> Entry:
        entry = self._catalog.add(path, self._scope.kind_of(path) or FileKind.TRANSCRIPT, self._journal.erased_keys)
        self._catalog.set_home(entry, self._scope.home)
        self._catalog.set_named(entry, self._scope.is_named(path))
        return entry

    def _find_or_add(self, file: OpenFile) -> Entry:
        path = file.path
        check_name(path)
        kind = self._scope.kind_of(path) or FileKind.TRANSCRIPT
        if (entry := self.moves.origin_of(file, kind)) is None:
            return self.add(path)
        logger.info("{} has moved to {}", entry.path, path)
        for side, new_path in self.moves.left_behind(entry, path):
            self.note_moved(side, new_path)
        self.note_moved(entry, path)
        return entry

    def find_moved_folders(self) -> None:
        """Update the entries after a watched folder has moved, so that even a command without a daemon finds them."""
        for entry, path in self.moves.relocated_entries():
            if self._catalog.at(path) is None:
                self.note_moved(entry, path)
            else:
                self.note_gone(entry.path)

    def note_moved(self, entry: Entry, path: str, *, sync: bool = False) -> None:
        """Without `sync`, a power failure may lose this update, and the move is then detected again."""
        self.drop(entry.path)
        self._catalog.move(entry, path)
        if self._scope.contains(path):
            self._catalog.set_named(entry, self._scope.is_named(path))
        self._catalog.request_check(entry)
        self._catalog.save(entry, sync=sync)
        self._bus.publish(EntryChanged(entry.key))

    def due(self) -> list[str]:
        for path in filter(self.admission.is_blocked, due := self._checks.due()):
            self._checks.drop(path)
        return list(filter(self._checks.is_waiting, due))

    def retire(self, idle_seconds: float = IDLE_SECONDS) -> list[str]:
        return self._active.retire(idle_seconds)

    def _save(self, entry: Entry, *, was_rewritten: bool) -> None:
        self.moves.note(entry)
        if not entry.edges_only:
            self._recheck_forks(entry, unless_healthy=not was_rewritten)
        self.admission.note(entry)
        self._bus.publish(EntryChanged(entry.key))
        try:
            self._catalog.save(entry, sync=was_rewritten)
        except OSError:
            self._catalog.request_check(entry)  # The next read of the file then tries to save again.
            raise

    def _recheck_forks(self, entry: Entry, *, unless_healthy: bool = False) -> None:
        """A fork's issues may change when its base changes, although its own bytes do not."""
        for other in built_on(self._catalog, entry.path) if entry.kind is FileKind.TRANSCRIPT else ():
            if other is not entry and (other.issues or not unless_healthy):
                self._checks.schedule_now(other.path)
                self._catalog.request_check(other)
                with suppress(OSError):  # Saving the request makes it survive a kill.
                    self._catalog.save(other)

    def _recheck_same_short_id(self, entry: Entry) -> None:
        """Recheck the transcripts in the folder with the same short id. A client may delete them all because of one."""
        for other in self._catalog.with_short_id_of(entry.path) if entry.is_main else ():
            if other is not entry and other.on_disk and os.path.dirname(other.path) == os.path.dirname(entry.path):
                self._checks.schedule_now(other.path)

    def note_gone(self, path: str) -> None:
        self.drop(path)
        if (entry := self._catalog.at(path)) is None or not entry.on_disk:
            return
        self._catalog.note_gone(entry)
        self.moves.note(entry, is_missing=True)
        self._recheck_forks(entry)
        self._recheck_same_short_id(entry)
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
