"""What the other machines have written, until it is taken: in which order, and when what waits is tried again."""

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
from riffd.features.sync.group import Group
from riffd.features.sync.notes import Written
from riffd.features.sync.parts import Parts
from riffd.features.sync.places import Destination, Places, key_of
from riffd.features.sync.placing import WaitError
from riffd.features.sync.pulling import NoProjectError, Puller
from riffd.features.sync.relay import MissingError
from riffd.features.sync.state import SyncState
from riffd.storage.events import EntryChanged
from riffd.storage.places import is_main
from riffd.surreal.rpc import DatabaseError

_ROUND_SECONDS = 1.0
_MAX_RETRY_SECONDS = 30.0
# The share of the time that one file may take, however fast a client elsewhere changes it.
_FILE_SHARE = 0.2
_NEVER = float("inf")


@dataclass(slots=True)
class PendingPull:
    """A note about a file that is still to be taken."""

    written: Written
    retry_at: float = 0.0
    reason: str | None = None
    failures: int = 0
    clears_by_itself: bool = False


class Inbox:
    """Its keys are those of the received notes."""

    def __init__(self, parts: Parts, state: SyncState, group: Group, places: Places, taker: Puller) -> None:
        self._parts, self._state, self._group, self._places, self._taker = parts, state, group, places, taker
        self.due: dict[str, PendingPull] = {}
        self.excluded: set[str] = set()
        self._projects: dict[Address, str | None] | None = None
        self._not_before: dict[str, float] = {}

    def add(self, key: str, written: Written) -> None:
        self.due[key] = PendingPull(written, self._not_before.pop(key, 0.0))

    def drop(self, key: str) -> None:
        self.due.pop(key, None)
        self.excluded.discard(key)

    def drop_finished(self) -> None:
        self.due = {key: due for key, due in self.due.items() if not self._state.received[key].is_done}
        self.excluded = {key for key in self.excluded if not self._state.received[key].is_done}

    @property
    def awaited_projects(self) -> int | None:
        """None until `look_for_projects` has counted them, and when it has to again."""
        return None if self._projects is None else len(self._projects)

    def wake(self, *, is_thorough: bool, is_hurried: bool) -> None:
        """A file that is still open elsewhere may rest between two takings."""
        still_open = {conversation for peer in self._state.peers.values() for conversation in peer.card.open}
        for due in self.due.values():
            may_rest = not is_hurried and due.written.address.conversation in still_open
            due.retry_at = 0.0 if is_thorough or (due.reason is None and not may_rest) else due.retry_at

    def look_ahead(self) -> None:
        """Find out what would have to wait, and why, without taking anything."""
        for key, due in list(self.due.items()):
            try:
                if (spot := self._spot_for(key, due)) is None:
                    del self.due[key]
                else:
                    self._taker.check(due.written, spot)
            except RiffdError as error:
                due.reason = str(error)

    def _spot_for(self, key: str, due: PendingPull) -> Destination | None:
        spot = self._places.locate(due.written.address)
        if spot is None or self._parts.journal.is_forgotten(spot.path):
            self.excluded.add(key)  # The note stays, since either may be lifted.
            return None
        return spot

    async def look_for_projects(self) -> None:
        """Each project that something waits for costs one look at the disk."""
        if self._projects is not None and all(self._places.project_for(a) == p for a, p in self._projects.items()):
            return
        self._projects = {}
        for due in self.due.values():
            due.retry_at = 0.0 if due.retry_at == _NEVER else due.retry_at
        unplaced = [file for file in self._state.files.values() if file.is_unplaced]
        for file in sorted(unplaced, key=lambda file: not is_main(file.path)):
            self._wait_for(file.address)
            try:
                await self._taker.placer.place(file)
                self._parts.problems.clear(f"sync, placing {file.address.name}")
            except Exception as error:
                self._parts.problems.report(f"sync, placing {file.address.name}", explain(error))
                self._projects[file.address] = ""  # Never its project, so the next look tries again.
            await anyio.lowlevel.checkpoint()

    def _wait_for(self, address: Address, *, was_missing: bool = False) -> None:
        project = replace(address, name="", conversation="", is_gone=False)
        if self._projects is not None and (was_missing or project not in self._projects):
            self._projects[project] = None if was_missing else self._places.project_for(project)

    async def take(self) -> bool:
        now = time.monotonic()
        ready = [(key, due) for key, due in self.due.items() if due.retry_at <= now]
        for key, due in sorted(ready, key=lambda each: -max((h.mtime for h in each[1].written.histories), default=0)):
            await self._take_one(key, due)
            if time.monotonic() - now > _ROUND_SECONDS:
                break
            await anyio.lowlevel.checkpoint()
        return bool(ready)

    async def take_only(self, file_keys: Container[str]) -> bool:
        """Returns whether any of these files was taken."""
        before = len(self.due)
        for key, due in list(self.due.items()):
            with suppress(RiffdError):
                if self._places.key_for(due.written.address) in file_keys:
                    await self._take_one(key, due)
        return len(self.due) < before

    async def _take_one(self, key: str, due: PendingPull) -> None:
        address, started = due.written.address, time.monotonic()
        subject, due.clears_by_itself = f"sync, taking {address.name}", False
        try:
            if (spot := self._spot_for(key, due)) is not None:
                if spot.project is None:
                    self._wait_for(address, was_missing=True)
                waiting = self._state.files.get(key_of(spot.path))
                was_unplaced = waiting is not None and waiting.is_unplaced
                await self._taker.take(due.written, spot)
                if waiting is not None and was_unplaced and not waiting.is_unplaced:
                    self._projects = None  # Its side files have waited with it.
                self._state.finish(key)
        except DatabaseError:
            raise
        except NoProjectError as error:
            due.reason, due.retry_at = str(error), _NEVER
        except WaitError as wait:
            due.reason, due.clears_by_itself = str(wait), wait.seconds > 0
            due.retry_at = time.monotonic() + (wait.seconds + 0.02 if wait.seconds else 0.5)
        except Exception as error:
            due.reason, due.failures = explain(error), due.failures + 1
            due.retry_at = time.monotonic() + min(2.0 ** min(due.failures - 2, 10), _MAX_RETRY_SECONDS)
            due.clears_by_itself = isinstance(error, ChangedError)
            if isinstance(error, MissingError):
                self._group.ask_for(error.streams)
            if not (isinstance(error, ChangedError) or (isinstance(error, MissingError) and not error.is_damage)):
                self._parts.problems.report(subject, due.reason)
        else:
            del self.due[key]
            self._parts.problems.clear(subject)
            self._group.stop_asking(due.written.streams)
            if (seconds := time.monotonic() - started) > _ROUND_SECONDS * _FILE_SHARE:
                self._not_before[key] = started + min(seconds / _FILE_SHARE, _MAX_RETRY_SECONDS)
            if spot is not None and (entry := self._places.entry_like(spot.path)) is not None and entry.issues:
                self._parts.bus.publish(EntryChanged(entry.key))  # Its repair may have waited for this.

    async def archive_all(self) -> set[str]:
        """Put what is due into the archive alone. Returns the notes that were left out."""
        refused = set(self.excluded)
        for key, due in self.due.items():
            try:
                if (spot := self._places.locate(due.written.address)) is not None:
                    await self._taker.archive(due.written, spot)
            except DatabaseError:
                raise
            except RiffdError as error:  # No note may stand in the way of shutting its writer out.
                logger.warning("sync: {} is left behind with the old key: {}", due.written.address.name, error)
                refused.add(key)
        return refused
