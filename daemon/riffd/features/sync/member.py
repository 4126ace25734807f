"""This machine as a member of a sync group. Each round polls the peers, pushes local changes and pulls theirs."""

import secrets
import time
from collections.abc import Iterable
from pathlib import Path

from riffd.features.erase.peers import JobRunner
from riffd.features.repair.policy import UNDONE
from riffd.features.sync.dependencies import SyncDependencies
from riffd.features.sync.erasures import Erasures
from riffd.features.sync.group import Group
from riffd.features.sync.inbox import Inbox
from riffd.features.sync.key import Key
from riffd.features.sync.notes import FileNote, JobNote, PeerStatus, ResendNote
from riffd.features.sync.outbox import Outbox
from riffd.features.sync.pulling import Puller
from riffd.features.sync.relay import Relay
from riffd.features.sync.requests import SILENT_SECONDS, Standing
from riffd.features.sync.resolver import AddressResolver, key_of
from riffd.features.sync.revision_reader import RevisionReader
from riffd.features.sync.sending import Sender
from riffd.features.sync.state import Peer, SyncState
from riffd.features.sync.transport import RelayTransport, note_reached
from riffd.storage.entry import Entry
from riffd.transcript.times import DAY_SECONDS

_RESCAN_SECONDS = 3.0
_PROJECTS_PER_SECOND = 20


class Member:
    def __init__(
        self, deps: SyncDependencies, state: SyncState, transport: RelayTransport, key: Key, folder: Path, origin: str
    ) -> None:
        self.deps, self.state, self._data_folder = deps, state, folder.parent
        self.relay = Relay(transport, key)
        self.group = Group(deps, state, self.relay)
        self.resolver = AddressResolver(deps)
        reader = RevisionReader(deps.catalog, self.resolver, self.relay, folder)
        self._sender = Sender(deps, state, self.group, self.resolver, reader)
        puller = Puller(deps, state, self.group, self.resolver, reader, self._sender)
        self.inbox = Inbox(deps, state, self.group, self.resolver, puller)
        self.outbox = Outbox(deps, state, self.group, self.relay, self._sender)
        self.erasures = Erasures(deps, state, self.group, self.resolver, reader, self._sender, self.relay)
        self._lifts = deps.journal.times_lifted
        self._rescan_at = 0.0
        self._enter(key, origin)
        self._dispatch_notes()

    def _enter(self, key: Key, origin: str) -> None:
        local = self.state.local
        if local.origin not in ("", origin):
            self.group.assign_new_id()
        if local.group != key.group:
            local.former = list(self.group.machines())
            for machine in list(self.state.peers):
                self.state.peers.drop(machine)
            local.confirmed = 0
            self.group.post_all_again()
            self._sender.send_again()
        self._sender.apply_exclusions()
        local.origin, local.group = origin, key.group
        self.state.commit()

    @property
    def to_pull(self) -> int:
        return len(self.inbox.due)

    @property
    def pulse(self) -> object:
        peers = tuple((peer.status.open, self.standing_of(peer)) for peer in self.state.peers.values())
        return peers, len(self.inbox.due).bit_length(), self.group.clock_warning is None

    def standing_of(self, peer: Peer) -> Standing:
        """Whether the peer has all that this machine has, provided that the last round succeeded."""
        if peer.status.has_left:
            return "left"
        has_read_all = not self.group.files_posted_after(peer.status.has_read.get(self.state.local.machine, 0))
        if peer.status.to_pull or not has_read_all or (self.group.has_polled and self.outbox.is_behind):
            return "behind"
        is_recent = self.group.server_time - peer.seen_at < SILENT_SECONDS
        return "up_to_date" if self.group.has_polled and is_recent else "unknown"

    @property
    def is_busy(self) -> bool:
        now = time.monotonic()
        return self.outbox.has_changes or any(due.retry_at <= now for due in self.inbox.due.values())

    async def poll(self) -> None:
        rollbacks = self.group.rollbacks
        is_first = not self.group.has_polled
        await self.group.poll()
        if is_first:
            note_reached(self._data_folder, self.state.local.origin)
        if self.group.rollbacks != rollbacks:
            self._sender.post_pulled_histories(self.state.files)
        if self.group.server_was_empty:
            self._sender.send_again()
            self.group.server_was_empty = False
        self._dispatch_notes()

    def _dispatch_notes(self) -> None:
        for key in list(self.group.arrived):
            body = self.state.received[key].note.body
            if isinstance(body, FileNote):
                self.inbox.add(key, body)
            else:
                self.inbox.drop(key)
                if isinstance(body, ResendNote):
                    self._sender.send_again(requested := self.group.new_resend_requests(key.partition(" ")[0], body))
                    self.erasures.invalidate_sweeps(requested)
                elif isinstance(body, JobNote):
                    self.erasures.notes.add(key, body)
                self.state.finish(key)
            del self.group.arrived[key]

    async def round(
        self,
        jobs: JobRunner,
        *,
        retry_all: bool = False,
        skip_throttle: bool = False,
        pulls: bool = True,
        polls: bool = True,
    ) -> None:
        """Run one sync round.

        `retry_all` retries everything that was waiting or had failed. `skip_throttle` pulls a file at once even if it
        is still open on another machine. Without `polls`, the caller knows that the relay has nothing new.
        """
        self.deps.check_owner()
        if polls:
            await self.poll()
        await self._process_jobs(jobs)
        if retry_all or self.inbox.awaited_projects is None or time.monotonic() > self._rescan_at:
            self.outbox.retry_failed()
            await self.inbox.look_for_projects()
            seconds = _RESCAN_SECONDS + (self.inbox.awaited_projects or 0) / _PROJECTS_PER_SECOND
            self._rescan_at = time.monotonic() + seconds
        self.inbox.wake(retry_all=retry_all, skip_throttle=skip_throttle)
        await self.outbox.record()
        await self.outbox.send(self.to_pull)
        self.erasures.record_relay_visits()
        if pulls and await self.inbox.pull():
            await self.outbox.send(self.to_pull)
        if not self.inbox.due:
            self.group.cancel_resend(self.state.local.requests.keys() - self.state.peers.keys())
        await self._expire()
        self.state.commit()

    async def _process_jobs(self, jobs: JobRunner) -> None:
        if await self.erasures.process(jobs):
            self.inbox.drop_finished()
        if self._lifts != self.deps.journal.times_lifted:
            self._lifts = self.deps.journal.times_lifted
            self.group.arrived.update(dict.fromkeys(self.inbox.excluded))
            self._dispatch_notes()

    async def pull(self, jobs: JobRunner, paths: Iterable[str]) -> bool:
        """Pull the pending changes to these files, and push nothing. Return whether anything was pulled."""
        await self.poll()
        await self._process_jobs(jobs)
        keys = set(map(self.erasures.histories.key_of, paths))
        return await self.inbox.pull_only(keys)

    async def _expire(self) -> None:
        """Delete the chunks that are older than `sync.keep_days`.

        Only the server's clock is used. If it is wrong, chunks are deleted early, and are sent again on request.
        """
        local, now = self.state.local, self.group.server_time
        seconds = self.deps.settings.sync.keep_days * DAY_SECONDS
        if not 0 <= now - local.expired_at < min(DAY_SECONDS, seconds):
            await self.relay.erase_older_than(seconds)
            local.expired_at = now

    async def repost_received_notes(self) -> None:
        """Repost the peers' notes before a rekey, so that a lost machine's changes still reach the others."""
        refused = await self.inbox.archive_all()
        posted = {stored.note.body for stored in self.state.posted.values() if isinstance(stored.note.body, FileNote)}
        for key, stored in self.state.received.items():
            if isinstance(body := stored.note.body, FileNote) and key not in refused and body not in posted:
                self.group.post(secrets.token_hex(8), body)
                posted.add(body)
        self.state.commit()

    async def announce_join(self) -> None:
        """Publish only this machine's status, which is quick. Its files follow in the next round."""
        await self.poll()
        await self.group.publish(PeerStatus(host=self.deps.settings.host_name))
        self.state.commit()

    async def close_group(self) -> None:
        """Erase the group's rows, except for one status that tells the other machines that the key was replaced."""
        await self.relay.erase_group(
            PeerStatus(host=self.deps.settings.host_name, replaced_key=True), self.state.local.machine
        )

    async def announce_leave(self) -> None:
        """Tell the peers that this machine has left, and keep its notes for them. The last machine erases every row."""
        if all(peer.status.has_left for peer in self.state.peers.values()):
            await self.relay.erase_group()
        else:
            await self.group.publish(PeerStatus(host=self.deps.settings.host_name, has_left=True))

    def skip_reason(self, entry: Entry) -> str | None:
        """Return why this machine must not repair the transcript automatically, or None if it may."""
        if not self.resolver.is_synced(entry):
            return None
        name = entry.agent.layout.name_of(entry.path)
        if any(due.file_note.address.name == name and not due.failures for due in self.inbox.due.values()):
            return "another machine has sent a newer version of it"
        file, sha256 = self.state.files.get(key_of(entry.path)), entry.versions[-1].sha256
        if file is not None and file.copy_of and sha256 in file.copy_hashes:
            return "it follows a session of another machine; `riffd fix` repairs it here"
        if file is not None and self._sender.undone_elsewhere(file, entry):
            return UNDONE
        for history in filter(None, (file.history, file.pulling) if file else ()):
            if file and history.machine != self.state.local.machine and file.as_local(history.last).sha256 == sha256:
                return f"{history.host} wrote it last, and repairs it; `riffd fix` repairs it here"
        return None
