"""This machine as a member of a group. A round hears the others, sends what changed here, and takes what is due."""

import secrets
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

import anyio.lowlevel
from loguru import logger
from msgspec.structs import replace

from riffd.errors import RiffdError
from riffd.logs import explain
from riffd.repair.taking import ChangedError
from riffd.sessions.entry import Entry
from riffd.sessions.events import EntryChanged
from riffd.sessions.places import is_main
from riffd.store.database import Database
from riffd.store.rpc import DatabaseError
from riffd.sync.contents import Contents
from riffd.sync.events import SessionSent
from riffd.sync.forgetting import Forgetter, id_of
from riffd.sync.group import Group
from riffd.sync.key import Key
from riffd.sync.notes import Address, Card, Forget, Redact, Wanted, Written
from riffd.sync.parts import Parts
from riffd.sync.places import Places, Spot, key_of
from riffd.sync.placing import WaitError
from riffd.sync.redacting import Redactions
from riffd.sync.relay import MissingError, Relay
from riffd.sync.sending import Sender
from riffd.sync.state import State
from riffd.sync.taking import NoProjectError, Taker

_DAY_SECONDS = 86400
_ROUND_BYTES = 32 << 20
_ROUND_SECONDS = 1.0
_LOOK_AROUND_SECONDS = 3.0
_PROJECTS_PER_SECOND = 20
_MAX_RETRY_SECONDS = 30.0
_MAX_OPEN_SHOWN = 32
# The share of the time that one file may take, however fast a client elsewhere changes it.
_FILE_SHARE = 0.2
NEVER = float("inf")


@dataclass(slots=True)
class Due:
    """A note about a file that is still to be taken."""

    written: Written
    retry_at: float = 0.0
    reason: str | None = None
    failures: int = 0
    clears_by_itself: bool = False


class Member:
    def __init__(
        self,
        parts: Parts,
        state: State,
        database: Database,
        key: Key,
        folder: Path,
        origin: str,
        redact: Callable[[], Awaitable[None]],
    ) -> None:
        self.parts, self.state = parts, state
        self.relay = Relay(database, key)
        self.group = Group(parts, state, self.relay)
        self.places = Places(parts)
        contents = Contents(parts.catalog, self.places, self.relay, folder)
        self._sender = Sender(parts, state, self.group, self.places, contents)
        self._taker = Taker(parts, state, self.group, self.places, contents, self._sender)
        self._forgetter = Forgetter(parts, state, self.group, self.places)
        self.redactions = Redactions(parts, state, self.group, self.places, contents, self._sender, redact)
        self.due: dict[str, Due] = {}
        self.excluded: set[str] = set()
        self._changed = dict.fromkeys(
            e.key for e in sorted(parts.catalog.entries.values(), key=lambda e: e.modified_at)
        )
        """The entries to look at, the most urgent last."""
        self._forgotten = len(parts.journal.forgotten)
        self._failed: set[str] = set()
        self._open: dict[str, bool] = {}
        """The main transcripts that changed here a moment ago or have a client, and which have."""
        self._projects: dict[Address, str | None] | None = None
        self._not_before: dict[str, float] = {}
        self._look_around_at = 0.0
        self._enter(key, origin)
        self._sort_arrivals()

    def _enter(self, key: Key, origin: str) -> None:
        own = self.state.own
        if own.origin not in ("", origin):
            self.group.take_a_new_id()
        if own.group != key.group:
            if not own.group:  # What was forgotten before sync was on is no order to anyone.
                own.forgets.update(map(id_of, self.parts.journal.forgotten))
            for machine in list(self.state.peers):
                self.state.peers.drop(machine)
            own.confirmed = 0
            self.group.post_all_again()
            self._sender.send_again()
        own.origin, own.group = origin, key.group
        self.state.commit()

    def note_changed(self, keys: list[str]) -> None:
        for key in keys:
            self._changed.pop(key, None)
            self._changed[key] = None

    @property
    def to_send(self) -> int:
        """Files."""
        entries = filter(None, map(self.parts.catalog.entries.get, {*self._changed, *self._failed}))
        behind = {key_of(entry.path) for entry in entries if self._sender.is_behind(entry)}
        return max(len(behind | self._sender.uploading.keys()), self.group.unsent)

    @property
    def to_take(self) -> int:
        return len(self.due)

    @property
    def pulse(self) -> object:
        peers = tuple((peer.card.open, peer.card.has_left) for peer in self.state.peers.values())
        return peers, len(self.due).bit_length(), self.group.clock_warning is None

    @property
    def has_changes(self) -> bool:
        return bool(self._changed or self._sender.uploading)

    @property
    def is_busy(self) -> bool:
        now = time.monotonic()
        return self.has_changes or any(due.retry_at <= now for due in self.due.values())

    async def hear(self) -> None:
        await self.group.listen()
        if self.group.server_was_empty:
            self._sender.send_again()
            self.group.server_was_empty = False
        self._sort_arrivals()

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

    def _spot_for(self, key: str, due: Due) -> Spot | None:
        spot = self.places.locate(due.written.address)
        if spot is None or self.parts.journal.is_forgotten(spot.path):
            self.excluded.add(key)  # The note stays, since either may be lifted.
            return None
        return spot

    def _sort_arrivals(self) -> None:
        for key in list(self.group.arrived):
            body = self.state.received[key].note.body
            self.due.pop(key, None)
            self.excluded.discard(key)
            if isinstance(body, Forget):
                continue
            if isinstance(body, Written):
                self.due[key] = Due(body, self._not_before.pop(key, 0.0))
            else:
                if isinstance(body, Wanted):
                    self._sender.send_again(self.group.new_asks(key.partition(" ")[0], body))
                elif isinstance(body, Redact):
                    self.redactions.heard.add(key)
                self._finish(key)
            del self.group.arrived[key]

    def _finish(self, key: str) -> None:
        self.state.received[key].is_done = True
        self.state.received.touch(key)

    async def round(self, *, is_thorough: bool = False, is_hurried: bool = False, takes: bool = True) -> None:
        """A thorough one tries again whatever was waiting or had failed. A hurried one lets no file rest."""
        self.parts.check_owner()
        await self.hear()
        if await self.redactions.obey():
            self.due = {key: due for key, due in self.due.items() if not self.state.received[key].is_done}
        await self._forget()
        if is_thorough or self._projects is None or time.monotonic() > self._look_around_at:
            self.note_changed(list(self._failed))
            await self._look_for_projects()
            seconds = _LOOK_AROUND_SECONDS + len(self._projects or ()) / _PROJECTS_PER_SECOND
            self._look_around_at = time.monotonic() + seconds
        still_open = {conversation for peer in self.state.peers.values() for conversation in peer.card.open}
        for due in self.due.values():
            may_rest = not is_hurried and due.written.address.conversation in still_open
            due.retry_at = 0.0 if is_thorough or (due.reason is None and not may_rest) else due.retry_at
        await self._record()
        await self.send()
        if takes and await self._take():
            await self.send()
        if not self.due:
            self.group.stop_asking(self.state.own.asks.keys() - self.state.peers.keys())
        await self._expire()
        self.state.commit()

    async def _forget(self) -> None:
        await self._forgetter.send_orders()
        if len(self.parts.journal.forgotten) < self._forgotten:  # One was lifted.
            self.group.arrived.update(dict.fromkeys(self.excluded))
            self._sort_arrivals()
        self._forgotten = len(self.parts.journal.forgotten)
        for key in list(self.group.arrived):
            if isinstance(order := self.state.received[key].note.body, Forget):
                try:
                    await self._forgetter.obey(order)
                    self._finish(key)
                except (OSError, DatabaseError):
                    raise
                except Exception as error:
                    self.parts.problems.report(f"sync, forgetting {order.address.name}", explain(error))
                del self.group.arrived[key]
        if streams := self.state.own.to_erase:
            self.due = {key: due for key, due in self.due.items() if not self.state.received[key].is_done}
            self.group.stop_asking(streams)
            await self.relay.erase_streams(streams)
            streams.clear()

    async def _record(self) -> None:
        catalog, size, deadline = self.parts.catalog, 0, time.monotonic() + _ROUND_SECONDS
        while self._changed and size < _ROUND_BYTES and time.monotonic() < deadline:
            entry = catalog.entries.get(key := self._changed.popitem()[0])
            self._failed.discard(key)
            try:
                if entry is not None and self._sender.is_behind(entry) and not self._is_in_mid_line(entry):
                    size += await self._record_one(entry)
                    self.parts.problems.clear(f"sync, sending {entry.path}")
            except Exception as error:
                self._failed.add(key)
                self.parts.problems.report(f"sync, sending {entry.path if entry else key}", explain(error))
            await anyio.lowlevel.checkpoint()

    def _is_in_mid_line(self, entry: Entry) -> bool:
        """The rest of the line, or its client's exit, brings the entry back."""
        if not entry.awaits_client or entry.current is None:
            return False
        with self.parts.catalog.open(entry, entry.current) as stored:
            return stored.read(stored.size - 1, 1) != b"\n"

    async def _record_one(self, entry: Entry) -> int:
        is_new = key_of(entry.path) not in self.state.files
        if (file := await self._sender.record(entry)) is None:
            return 0
        if entry.is_main and file.uploads:
            self._open.setdefault(entry.key, False)
        if entry.is_main and is_new:  # Its side files have had no address so far.
            sides = (*self.parts.catalog.belonging_to(entry), *self.parts.catalog.memory_of(entry))
            self.note_changed([side.key for side in sides if key_of(side.path) not in self.state.files])
        return sum(upload.end - upload.start for upload in file.uploads)

    async def send(self) -> None:
        await self._sender.upload(self.relay)
        entries = list(filter(None, map(self.parts.catalog.entries.get, self._open)))
        is_open = {
            e.key: e.seen_active and self.parts.clients.client_of(e.path, e.summary) is not None for e in entries
        }
        shown = sorted(entry.conversation for entry in entries if is_open[entry.key])[:_MAX_OPEN_SHOWN]
        card = Card(host=self.parts.settings.host_name, to_take=self.to_take, open=tuple(shown))
        await self.group.publish(card)
        self._open = {key: True for key, has_client in is_open.items() if has_client}
        for entry in entries:
            if not is_open[entry.key] and entry.current is not None:
                self.parts.bus.publish(SessionSent(entry.key, entry.current.size))

    async def _look_for_projects(self) -> None:
        """Each project that something waits for costs one look at the disk."""
        if self._projects is not None and all(self.places.project_for(a) == p for a, p in self._projects.items()):
            return
        self._projects = {}
        for due in self.due.values():
            due.retry_at = 0.0 if due.retry_at == NEVER else due.retry_at
        unplaced = [file for file in self.state.files.values() if file.is_unplaced]
        for file in sorted(unplaced, key=lambda file: not is_main(file.path)):
            self._wait_for(file.address)
            try:
                await self._taker.placer.place(file)
                self.parts.problems.clear(f"sync, placing {file.address.name}")
            except Exception as error:
                self.parts.problems.report(f"sync, placing {file.address.name}", explain(error))
                self._projects[file.address] = ""  # Never its project, so the next look tries again.
            await anyio.lowlevel.checkpoint()

    def _wait_for(self, address: Address, *, was_missing: bool = False) -> None:
        project = replace(address, name="", conversation="", is_gone=False)
        if self._projects is not None and (was_missing or project not in self._projects):
            self._projects[project] = None if was_missing else self.places.project_for(project)

    async def _take(self) -> bool:
        now = time.monotonic()
        ready = [(key, due) for key, due in self.due.items() if due.retry_at <= now]
        for key, due in sorted(ready, key=lambda each: -max((h.mtime for h in each[1].written.histories), default=0)):
            await self._take_one(key, due)
            if time.monotonic() - now > _ROUND_SECONDS:
                break
            await anyio.lowlevel.checkpoint()
        return bool(ready)

    async def _take_one(self, key: str, due: Due) -> None:
        address, started = due.written.address, time.monotonic()
        subject, due.clears_by_itself = f"sync, taking {address.name}", False
        try:
            if (spot := self._spot_for(key, due)) is not None:
                if spot.project is None:
                    self._wait_for(address, was_missing=True)
                waiting = self.state.files.get(key_of(spot.path))
                was_unplaced = waiting is not None and waiting.is_unplaced
                await self._taker.take(due.written, spot)
                if waiting is not None and was_unplaced and not waiting.is_unplaced:
                    self._projects = None  # Its side files have waited with it.
                self._finish(key)
        except DatabaseError:
            raise
        except NoProjectError as error:
            due.reason, due.retry_at = str(error), NEVER
        except WaitError as wait:
            due.reason, due.clears_by_itself = str(wait), wait.seconds > 0
            due.retry_at = time.monotonic() + (wait.seconds + 0.02 if wait.seconds else 0.5)
        except Exception as error:
            due.reason, due.failures = explain(error), due.failures + 1
            due.retry_at = time.monotonic() + min(2.0 ** min(due.failures - 2, 10), _MAX_RETRY_SECONDS)
            due.clears_by_itself = isinstance(error, ChangedError)
            if isinstance(error, MissingError):
                self.group.ask_for(error.streams)
            if not (isinstance(error, ChangedError) or (isinstance(error, MissingError) and not error.is_damage)):
                self.parts.problems.report(subject, due.reason)
        else:
            del self.due[key]
            self.parts.problems.clear(subject)
            self.group.stop_asking(run.stream for h in due.written.histories for e in h.editions for run in e.runs)
            if (seconds := time.monotonic() - started) > _ROUND_SECONDS * _FILE_SHARE:
                self._not_before[key] = started + min(seconds / _FILE_SHARE, _MAX_RETRY_SECONDS)
            if spot is not None and (entry := self.places.entry_like(spot.path)) is not None and entry.issues:
                self.parts.bus.publish(EntryChanged(entry.key))  # Its repair may have waited for this.

    async def _expire(self) -> None:
        """By the server's clock alone. If that is wrong, pieces go early, and are sent again when asked for."""
        own, now = self.state.own, self.group.server_time
        seconds = self.parts.settings.sync.keep_days * _DAY_SECONDS
        if not 0 <= now - own.expired_at < min(_DAY_SECONDS, seconds):
            await self.relay.erase_older_than(seconds)
            own.expired_at = now

    async def take_over_all_notes(self) -> None:
        """Before the key is replaced: what a lost machine wrote must reach the others from this one."""
        refused = set(self.excluded)
        for key, due in self.due.items():
            try:
                if (spot := self.places.locate(due.written.address)) is not None:
                    await self._taker.hold(due.written, spot)
            except DatabaseError:
                raise
            except RiffdError as error:  # No note may stand in the way of shutting its writer out.
                logger.warning("sync: {} is left behind with the old key: {}", due.written.address.name, error)
                refused.add(key)
        posted = {held.note.body for held in self.state.posted.values() if isinstance(held.note.body, Written)}
        for key, held in self.state.received.items():
            if isinstance(body := held.note.body, Written) and key not in refused and body not in posted:
                self.group.post(secrets.token_hex(8), body)
                posted.add(body)
        self.state.commit()

    async def introduce(self) -> None:
        """Quickly: the bytes follow in the next round."""
        await self.hear()
        await self.group.publish(Card(host=self.parts.settings.host_name))
        self.state.commit()

    async def close_group(self) -> None:
        """One row stays, to tell the machines that still have the key."""
        await self.relay.erase_group(
            Card(host=self.parts.settings.host_name, replaced_key=True), self.state.own.machine
        )

    async def say_goodbye(self) -> None:
        """Its notes stay for the others. The last machine leaves nothing behind."""
        if all(peer.card.has_left for peer in self.state.peers.values()):
            await self.relay.erase_group()
        else:
            await self.group.publish(Card(host=self.parts.settings.host_name, has_left=True))

    def why_not_here(self, entry: Entry) -> str | None:
        """Why a repair that nobody asked for is not this machine's to make."""
        if not self.places.is_synced(entry):
            return None
        name = entry.agent.name_of(entry.path)
        if any(due.written.address.name == name and not due.failures for due in self.due.values()):
            return "another machine has sent a newer version of it"
        file, sha256 = self.state.files.get(key_of(entry.path)), entry.versions[-1].sha256
        if file is not None and file.copy_of and sha256 in file.copy_hashes:
            return "it follows a session of another machine; `riffd fix` repairs it here"
        if file is not None and self._sender.undone_elsewhere(file, entry):
            return "its repair was undone; `riffd fix` applies it again"
        for history in (file.own, file.taking) if file else ():
            if history and history.machine != self.state.own.machine and history.last.sha256 == sha256:
                return f"{history.host} wrote it last, and repairs it; `riffd fix` repairs it here"
        return None
