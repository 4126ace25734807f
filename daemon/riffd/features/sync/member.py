"""This machine as a member of a group. A round hears the others, sends what changed here, and takes what is due."""

import secrets
import time
from collections.abc import Iterable
from pathlib import Path

from riffd.features.erase.peers import JobRunner
from riffd.features.sync.contents import Contents
from riffd.features.sync.erasures import Erasures
from riffd.features.sync.group import Group
from riffd.features.sync.inbox import Inbox
from riffd.features.sync.key import Key
from riffd.features.sync.notes import JobNote, PeerStatus, Wanted, Written
from riffd.features.sync.outbox import Outbox
from riffd.features.sync.parts import Parts
from riffd.features.sync.places import Places, key_of
from riffd.features.sync.pulling import Puller
from riffd.features.sync.relay import Relay
from riffd.features.sync.sending import Sender
from riffd.features.sync.state import SyncState
from riffd.storage.entry import Entry
from riffd.surreal.database import Database
from riffd.transcript.times import DAY_SECONDS

_LOOK_AROUND_SECONDS = 3.0
_PROJECTS_PER_SECOND = 20


class Member:
    def __init__(self, parts: Parts, state: SyncState, database: Database, key: Key, folder: Path, origin: str) -> None:
        self.parts, self.state = parts, state
        self.relay = Relay(database, key)
        self.group = Group(parts, state, self.relay)
        self.places = Places(parts)
        contents = Contents(parts.catalog, self.places, self.relay, folder)
        self._sender = Sender(parts, state, self.group, self.places, contents)
        taker = Puller(parts, state, self.group, self.places, contents, self._sender)
        self.inbox = Inbox(parts, state, self.group, self.places, taker)
        self.outbox = Outbox(parts, state, self.group, self.relay, self._sender)
        self.erasures = Erasures(parts, state, self.group, self.places, contents, self._sender, self.relay)
        self._lifts = parts.journal.times_lifted
        self._look_around_at = 0.0
        self._enter(key, origin)
        self._sort_arrivals()

    def _enter(self, key: Key, origin: str) -> None:
        own = self.state.own
        if own.origin not in ("", origin):
            self.group.take_a_new_id()
        if own.group != key.group:
            own.former = list(self.group.machines())
            for machine in list(self.state.peers):
                self.state.peers.drop(machine)
            own.confirmed = 0
            self.group.post_all_again()
            self._sender.send_again()
        own.origin, own.group = origin, key.group
        self.state.commit()

    @property
    def to_take(self) -> int:
        return len(self.inbox.due)

    @property
    def pulse(self) -> object:
        peers = tuple((peer.card.open, peer.card.has_left) for peer in self.state.peers.values())
        return peers, len(self.inbox.due).bit_length(), self.group.clock_warning is None

    @property
    def is_busy(self) -> bool:
        now = time.monotonic()
        return self.outbox.has_changes or any(due.retry_at <= now for due in self.inbox.due.values())

    async def poll(self) -> None:
        rollbacks = self.group.rollbacks
        await self.group.listen()
        if self.group.rollbacks != rollbacks:
            self._sender.post_taken_histories(self.state.files)
        if self.group.server_was_empty:
            self._sender.send_again()
            self.group.server_was_empty = False
        self._sort_arrivals()

    def _sort_arrivals(self) -> None:
        for key in list(self.group.arrived):
            body = self.state.received[key].note.body
            self.inbox.drop(key)
            if isinstance(body, Written):
                self.inbox.add(key, body)
            else:
                if isinstance(body, Wanted):
                    self._sender.send_again(asked := self.group.new_asks(key.partition(" ")[0], body))
                    self.erasures.distrust_relay(asked)
                elif isinstance(body, JobNote):
                    self.erasures.notes.add(key, body)
                self.state.finish(key)
            del self.group.arrived[key]

    async def round(
        self, jobs: JobRunner, *, is_thorough: bool = False, is_hurried: bool = False, takes: bool = True
    ) -> None:
        """A thorough one tries again whatever was waiting or had failed. A hurried one lets no file rest."""
        self.parts.check_owner()
        await self.poll()
        await self._process_jobs(jobs)
        if is_thorough or self.inbox.awaited_projects is None or time.monotonic() > self._look_around_at:
            self.outbox.retry_failed()
            await self.inbox.look_for_projects()
            seconds = _LOOK_AROUND_SECONDS + (self.inbox.awaited_projects or 0) / _PROJECTS_PER_SECOND
            self._look_around_at = time.monotonic() + seconds
        self.inbox.wake(is_thorough=is_thorough, is_hurried=is_hurried)
        await self.outbox.record()
        await self.outbox.send(self.to_take)
        self.erasures.record_relay_visits()
        if takes and await self.inbox.take():
            await self.outbox.send(self.to_take)
        if not self.inbox.due:
            self.group.stop_asking(self.state.own.asks.keys() - self.state.peers.keys())
        await self._expire()
        self.state.commit()

    async def _process_jobs(self, jobs: JobRunner) -> None:
        if await self.erasures.process(jobs):
            self.inbox.drop_finished()
        if self._lifts != self.parts.journal.times_lifted:
            self._lifts = self.parts.journal.times_lifted
            self.group.arrived.update(dict.fromkeys(self.inbox.excluded))
            self._sort_arrivals()

    async def pull(self, jobs: JobRunner, paths: Iterable[str]) -> bool:
        """Takes what is due of these files and sends nothing. Returns whether there was anything."""
        await self.poll()
        await self._process_jobs(jobs)
        keys = set(map(self.erasures.histories.key_of, paths))
        return await self.inbox.take_only(keys)

    async def _expire(self) -> None:
        """By the server's clock alone. If that is wrong, pieces go early, and are sent again when asked for."""
        own, now = self.state.own, self.group.server_time
        seconds = self.parts.settings.sync.keep_days * DAY_SECONDS
        if not 0 <= now - own.expired_at < min(DAY_SECONDS, seconds):
            await self.relay.erase_older_than(seconds)
            own.expired_at = now

    async def take_over_all_notes(self) -> None:
        """Before the key is replaced: what a lost machine wrote must reach the others from this one."""
        refused = await self.inbox.archive_all()
        posted = {held.note.body for held in self.state.posted.values() if isinstance(held.note.body, Written)}
        for key, held in self.state.received.items():
            if isinstance(body := held.note.body, Written) and key not in refused and body not in posted:
                self.group.post(secrets.token_hex(8), body)
                posted.add(body)
        self.state.commit()

    async def introduce(self) -> None:
        """Quickly: the bytes follow in the next round."""
        await self.poll()
        await self.group.publish(PeerStatus(host=self.parts.settings.host_name))
        self.state.commit()

    async def close_group(self) -> None:
        """One row stays, to tell the machines that still have the key."""
        await self.relay.erase_group(
            PeerStatus(host=self.parts.settings.host_name, replaced_key=True), self.state.own.machine
        )

    async def say_goodbye(self) -> None:
        """Its notes stay for the others. The last machine leaves nothing behind."""
        if all(peer.card.has_left for peer in self.state.peers.values()):
            await self.relay.erase_group()
        else:
            await self.group.publish(PeerStatus(host=self.parts.settings.host_name, has_left=True))

    def skip_reason(self, entry: Entry) -> str | None:
        """Why a repair that nobody asked for is not this machine's to make."""
        if not self.places.is_synced(entry):
            return None
        name = entry.agent.layout.name_of(entry.path)
        if any(due.written.address.name == name and not due.failures for due in self.inbox.due.values()):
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
