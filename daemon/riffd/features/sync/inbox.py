"""The queue of remote changes to pull. It decides their order, and when a blocked or failed pull is retried."""

import time
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass

import anyio.lowlevel
from loguru import logger
from msgspec.structs import replace

from riffd.base.errors import RiffdError
from riffd.base.logs import explain
from riffd.editing.incoming import ChangedError
from riffd.features.sync.address import Address
from riffd.features.sync.dependencies import SyncDependencies
from riffd.features.sync.group import Group
from riffd.features.sync.notes import FileNote
from riffd.features.sync.placing import RetryLaterError
from riffd.features.sync.pulling import NoProjectError, Puller
from riffd.features.sync.relay import MissingStreamError
from riffd.features.sync.resolver import AddressResolver, Destination, key_of
from riffd.features.sync.state import SyncState
from riffd.storage.events import EntryChanged
from riffd.storage.places import is_main
from riffd.surreal.rpc import DatabaseError

_ROUND_SECONDS = 1.0
_MAX_RETRY_SECONDS = 30.0
# The largest share of the time that one file's pulls may use, however fast a remote client changes it.
_FILE_SHARE = 0.2
_NEVER = float("inf")


@dataclass(slots=True)
class PendingPull:
    """A received note about a file that has not been pulled yet."""

    file_note: FileNote
    retry_at: float = 0.0
    reason: str | None = None
    failures: int = 0
    clears_by_itself: bool = False


def _problem_subject(due: PendingPull) -> str:
    return f"sync, receiving {due.file_note.address.name}"


class Inbox:
    """Holds the pending pulls, by the keys of their notes in `SyncState.received`."""

    def __init__(
        self, deps: SyncDependencies, state: SyncState, group: Group, resolver: AddressResolver, puller: Puller
    ) -> None:
        self._deps, self._state, self._group, self._resolver, self._puller = deps, state, group, resolver, puller
        self.due: dict[str, PendingPull] = {}
        self.excluded: set[str] = set()
        self._projects: dict[Address, str | None] | None = None
        self._not_before: dict[str, float] = {}

    def add(self, key: str, file_note: FileNote) -> None:
        self.excluded.discard(key)
        self.due[key] = PendingPull(file_note, self._not_before.pop(key, 0.0))

    def drop(self, key: str) -> None:
        if (due := self.due.pop(key, None)) is not None:
            self._deps.problems.clear(_problem_subject(due))
        self.excluded.discard(key)

    def drop_finished(self) -> None:
        for key in [*self.due, *self.excluded]:
            if self._state.received[key].is_done:
                self.drop(key)

    @property
    def awaited_projects(self) -> int | None:
        """The number of projects that files are waiting for, or None if `look_for_projects` has to count them."""
        return None if self._projects is None else len(self._projects)

    def wake(self, *, retry_all: bool, skip_throttle: bool) -> None:
        """Make pending pulls due now. A file that is still open on another machine keeps its delay between pulls."""
        still_open = {conversation for peer in self._state.peers.values() for conversation in peer.status.open}
        for due in self.due.values():
            is_throttled = not skip_throttle and due.file_note.address.conversation in still_open
            due.retry_at = 0.0 if retry_all or (due.reason is None and not is_throttled) else due.retry_at

    def check_pending(self) -> None:
        """Record which pulls would have to wait, and why, without pulling anything."""
        for key, due in list(self.due.items()):
            try:
                if (destination := self._destination_for(key, due)) is None:
                    del self.due[key]
                else:
                    self._puller.check(due.file_note, destination)
            except RiffdError as error:
                due.reason = str(error)

    def _destination_for(self, key: str, due: PendingPull) -> Destination | None:
        destination = self._resolver.locate(due.file_note.address)
        if destination is None or self._deps.journal.is_forgotten(destination.path):
            self.excluded.add(key)  # The note is kept, because the exclusion or the forget may be lifted.
            return None
        return destination

    async def look_for_projects(self) -> None:
        """Place the files whose project folder has appeared. Each awaited project costs one check of the disk."""
        if self._projects is not None and all(self._resolver.project_for(a) == p for a, p in self._projects.items()):
            return
        self._projects = {}
        for due in self.due.values():
            due.retry_at = 0.0 if due.retry_at == _NEVER else due.retry_at
        unplaced = [file for file in self._state.files.values() if file.is_unplaced]
        for file in sorted(unplaced, key=lambda file: not is_main(file.path)):
            self._wait_for(file.address)
            try:
                await self._puller.placer.place(file)
                self._deps.problems.clear(f"sync, placing {file.address.name}")
            except Exception as error:
                self._deps.problems.report(f"sync, placing {file.address.name}", explain(error))
                self._projects[file.address] = ""  # No project matches this, so the next check retries.
            await anyio.lowlevel.checkpoint()

    def _wait_for(self, address: Address, *, was_missing: bool = False) -> None:
        project = replace(address, name="", conversation="", is_gone=False)
        if self._projects is not None and (was_missing or project not in self._projects):
            self._projects[project] = None if was_missing else self._resolver.project_for(project)

    async def pull(self) -> bool:
        now = time.monotonic()
        ready = [(key, due) for key, due in self.due.items() if due.retry_at <= now]
        for key, due in sorted(ready, key=lambda each: -max((h.mtime for h in each[1].file_note.histories), default=0)):
            await self._pull_one(key, due)
            if time.monotonic() - now > _ROUND_SECONDS:
                break
            await anyio.lowlevel.checkpoint()
        return bool(ready)

    async def pull_only(self, file_keys: Container[str]) -> bool:
        """Pull only these files. Return whether any of them was pulled."""
        before = len(self.due)
        for key, due in list(self.due.items()):
            with suppress(RiffdError):
                if self._resolver.key_for(due.file_note.address) in file_keys:
                    await self._pull_one(key, due)
        return len(self.due) < before

    async def _pull_one(self, key: str, due: PendingPull) -> None:
        address, started = due.file_note.address, time.monotonic()
        subject, due.clears_by_itself = _problem_subject(due), False
        try:
            if (destination := self._destination_for(key, due)) is not None:
                if destination.project is None:
                    self._wait_for(address, was_missing=True)
                waiting = self._state.files.get(key_of(destination.path))
                was_unplaced = waiting is not None and waiting.is_unplaced
                await self._puller.pull(due.file_note, destination)
                if waiting is not None and was_unplaced and not waiting.is_unplaced:
                    self._projects = None  # Its side files were waiting too, and can be placed now.
                self._state.finish(key)
        except DatabaseError:
            raise
        except NoProjectError as error:
            due.reason, due.retry_at = str(error), _NEVER
        except RetryLaterError as wait:
            due.reason, due.clears_by_itself = str(wait), wait.seconds > 0
            due.retry_at = time.monotonic() + (wait.seconds + 0.02 if wait.seconds else 0.5)
        except Exception as error:
            due.reason, due.failures = explain(error), due.failures + 1
            due.retry_at = time.monotonic() + min(2.0 ** min(due.failures - 2, 10), _MAX_RETRY_SECONDS)
            due.clears_by_itself = isinstance(error, ChangedError)
            if isinstance(error, MissingStreamError):
                self._group.request_resend(error.streams)
            if not (isinstance(error, ChangedError) or (isinstance(error, MissingStreamError) and not error.is_damage)):
                self._deps.problems.report(subject, due.reason)
        else:
            del self.due[key]
            self._deps.problems.clear(subject)
            self._group.cancel_resend(due.file_note.streams)
            if (seconds := time.monotonic() - started) > _ROUND_SECONDS * _FILE_SHARE:
                self._not_before[key] = started + min(seconds / _FILE_SHARE, _MAX_RETRY_SECONDS)
            if (
                destination is not None
                and (entry := self._resolver.synced_entry(destination.path)) is not None
                and entry.issues
            ):
                self._deps.bus.publish(EntryChanged(entry.key))  # Its repair may have been waiting for this pull.

    async def archive_all(self) -> set[str]:
        """Pull the pending changes into the archive only. Return the keys of the notes that were skipped."""
        refused = set(self.excluded)
        for key, due in self.due.items():
            try:
                if (destination := self._resolver.locate(due.file_note.address)) is not None:
                    await self._puller.archive(due.file_note, destination)
            except DatabaseError:
                raise
            except RiffdError as error:  # A bad note must not block the rekey that locks its writer out.
                logger.warning("sync: {} is left behind with the old key: {}", due.file_note.address.name, error)
                refused.add(key)
        return refused
