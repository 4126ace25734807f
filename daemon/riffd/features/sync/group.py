"""Publishes this machine's notes, receives those of its peers, and checks that the server withholds none."""

import time
from collections.abc import Iterable, Iterator

from loguru import logger
from msgspec.structs import replace

from riffd.base.errors import RiffdError
from riffd.features.sync.dependencies import SyncDependencies
from riffd.features.sync.key import NewerFormatError, UnsealError
from riffd.features.sync.notes import FileNote, Note, NoteBody, PeerStatus, ResendNote
from riffd.features.sync.relay import Relay, StatusRow
from riffd.features.sync.state import LocalState, Peer, StoredNote, SyncState
from riffd.storage.jobs import Machine

_HEARTBEAT_SECONDS = 60
_REQUEST_AGAIN_SECONDS = 600
_CLOCK_SLACK_SECONDS = 300


class KeyReplacedError(RiffdError):
    pass


class Group:
    def __init__(self, deps: SyncDependencies, state: SyncState, relay: Relay) -> None:
        self._deps, self._state, self._local, self._relay = deps, state, state.local, relay
        self.arrived = dict.fromkeys(key for key, stored in state.received.items() if not stored.is_done)
        """The keys of the received notes that have not been dispatched yet."""
        self.server_was_empty = False
        self.rollbacks = 0
        self.incomplete_peers: set[str] = set()
        """The machines whose received notes do not add up to the `notes_sum` of their status."""
        self.clock_warning: str | None = None
        self._unsent = {subject for subject, stored in state.posted.items() if not stored.is_done}
        self._tags: object = None
        self._status: PeerStatus | None = None
        self._published_at = float("-inf")
        self._requested_at: dict[str, float] = {}
        self._server_time = (int(time.time()), time.monotonic())

    @property
    def server_time(self) -> int:
        return self._server_time[0] + int(time.monotonic() - self._server_time[1])

    @property
    def has_polled(self) -> bool:
        return self._tags is not None

    @property
    def unsent(self) -> int:
        return len(self._unsent)

    def machines(self) -> tuple[Machine, ...]:
        """Return every other machine that may hold copies, under its latest id.

        This includes those that have left or lack the current key.
        """
        peers = sorted(self._state.peers.items(), key=lambda each: -each[1].status.since)
        current = (Machine(machine, peer.status.host, peer.status.origin) for machine, peer in peers)
        return self.others([*current, *self._local.former, *(each for _, peer in peers for each in peer.status.former)])

    def others(self, machines: Iterable[Machine]) -> tuple[Machine, ...]:
        """Return the machines without this one and without duplicates."""
        found = [Machine(self._local.machine, "", self._local.origin)]
        for machine in machines:
            if not any(map(machine.is_same, found)):
                found.append(machine)
        return tuple(found[1:])

    def files_posted_after(self, number: int) -> int:
        notes = (stored.note for stored in self._state.posted.values()) if number < self._local.last_note else ()
        return sum(note.number > number and isinstance(note.body, FileNote) for note in notes)

    def post(self, subject: str, body: NoteBody) -> None:
        """Queue a note, which is published with the next status."""
        if (earlier := self._state.posted.get(subject)) is not None:
            self._local.replaced.append(earlier.note.number)
        self._local.last_note += 1
        self._state.posted.put(subject, StoredNote(Note(subject, self._local.last_note, body)))
        self._unsent.add(subject)

    def post_all_again(self) -> None:
        for subject, stored in list(self._state.posted.items()):
            self.post(subject, stored.note.body)
        self._status = None

    def assign_new_id(self) -> None:
        """Give this machine a new id and end its streams, because two machines must never append to the same stream."""
        self._local.machine, self._local.since, self._local.confirmed = LocalState().machine, time.time(), 0
        for key, file in self._state.files.items():
            file.local_stream_end = None
            self._state.files.touch(key)
        self.post_all_again()

    def request_resend(self, wanted: Iterable[str]) -> None:
        for each in wanted:
            if time.monotonic() - self._requested_at.get(each, float("-inf")) > _REQUEST_AGAIN_SECONDS:
                self._local.last_request += 1
                self._local.requests[each], self._requested_at[each] = self._local.last_request, time.monotonic()

    def cancel_resend(self, received: Iterable[str]) -> None:
        for each in received:
            self._local.requests.pop(each, None)
            self._requested_at.pop(each, None)

    def new_resend_requests(self, machine: str, wanted: ResendNote) -> set[str]:
        """Return the streams that the peer has requested since it was last served."""
        if (peer := self._state.peers.get(machine)) is None:
            return set()
        requests = {each for each, number in wanted.requests.items() if number > peer.served}
        peer.served = max([peer.served, *wanted.requests.values()])
        self._state.peers.touch(machine)
        if self._local.machine in requests:
            self.post_all_again()
        return requests - {self._local.machine}

    async def publish(self, status: PeerStatus) -> None:
        """Publish the unsent notes and the status.

        Without such notes, an unchanged status is sent only as a heartbeat.
        """
        local, posted = self._local, self._state.posted
        if ResendNote(local.requests) != (posted["wanted"].note.body if "wanted" in posted else ResendNote({})):
            self.post("wanted", ResendNote(dict(local.requests)))
        has_read = {machine: peer.has_read for machine, peer in self._state.peers.items()}
        status = replace(status, origin=local.origin, since=local.since, former=tuple(local.former), has_read=has_read)
        if status == self._status and not self._unsent and time.monotonic() - self._published_at < _HEARTBEAT_SECONDS:
            return
        local.count += 1
        self._state.commit()
        notes, total = [posted[subject].note for subject in self._unsent], sum(h.note.number for h in posted.values())
        numbered = replace(status, count=local.count, last_note=local.last_note, notes_sum=total)
        await self._relay.publish(local.machine, numbered, notes, local.replaced, are_all=len(notes) == len(posted))
        local.confirmed, local.replaced, self._status, self._published_at = local.count, [], status, time.monotonic()
        for subject in self._unsent:
            posted[subject].is_done = True
            posted.touch(subject)
        self._unsent.clear()

    async def poll(self) -> None:
        if (tags := await self._relay.change_tags()) == self._tags:
            return
        statuses, now = await self._relay.statuses()
        self._note_time(now)
        for status, _ in statuses.values():
            if isinstance(status, PeerStatus) and status.replaced_key:
                advice = (
                    f"`{host.connect_command}` fetches the new one"
                    if (host := self._relay.transport.ssh_host)
                    else "`riffd sync key` there shows the new one, for `riffd sync join` here"
                )
                raise KeyReplacedError(
                    f"the key was replaced on {status.host}, so nothing is sent or received; {advice}"
                )
        self._check_local_status(statuses.get(self._local.machine))
        for machine in sorted({*statuses, *self._state.peers} - {self._local.machine}):
            fault = await self._read(machine, statuses)
            subject = f"sync with {peer.status.host if (peer := self._state.peers.get(machine)) else machine}"
            # An earlier problem may have been reported under the id, before the host name was known.
            if peer is not None:
                self._deps.problems.clear(f"sync with {machine}")
            self._deps.problems.report(subject, fault) if fault else self._deps.problems.clear(subject)
        self._tags = tags

    def _note_time(self, now: int) -> None:
        self._server_time, ahead, warning = (now, time.monotonic()), time.time() - now, None
        if abs(ahead) > _CLOCK_SLACK_SECONDS:
            warning = (
                f"this machine's clock is {abs(ahead) / 60:,.0f} min {'ahead of' if ahead > 0 else 'behind'} the "
                "server's; sync does not go by clocks, but sessions may be listed in the wrong order"
            )
            if self.clock_warning is None:
                logger.warning("sync: {}", warning)
        self.clock_warning = warning

    def _check_local_status(self, row: StatusRow | None) -> None:
        count = row.status.count if row and isinstance(row.status, PeerStatus) else 0
        if count > self._local.count:
            logger.warning("sync: this data folder is a copy, or was put back from a backup, so it gets a new id")
            self.assign_new_id()
        elif count < self._local.confirmed:
            self._deps.problems.report("sync's rows", "the server has lost or rolled back some; they are sent again")
            self._local.confirmed, self.server_was_empty = 0, row is None
            self.rollbacks += 1
            self.post_all_again()
        elif count:
            self._deps.problems.clear("sync's rows")

    async def _read(self, machine: str, statuses: dict[str, StatusRow]) -> str | None:
        """Receive a machine's new notes. Return what is wrong with its rows on the server, if anything."""
        peer, row = self._state.peers.get(machine), statuses.get(machine)
        if row is None:
            return "the server has lost its rows; it sends them again when it next connects"
        if isinstance(status := row.status, UnsealError):
            return f"its row on the server {status}; nothing is taken from it for now"
        if status.last_note < max(self._as_read_by_others(machine, statuses), default=0) or (
            peer is not None and status.count < peer.status.count
        ):
            return "the server shows an older state of it than before (rolled back?); nothing is taken from it for now"
        has_read, cause = peer.has_read if peer else 0, "is missing or damaged"
        async for note in self._relay.notes(machine, has_read, status.last_note):
            if isinstance(note, Note):
                self._receive(f"{machine} {note.subject}", note)
            elif isinstance(note, NewerFormatError):
                cause = str(note)
        if peer is None or peer.status != status:
            self._state.peers.put(machine, Peer(status, row.at, status.last_note, peer.served if peer else 0))
        if sum(h.note.number for key, h in self._state.received.items() if key.startswith(machine)) == status.notes_sum:
            self.cancel_resend([machine])
            self.incomplete_peers.discard(machine)
            return None
        if (await self._relay.statuses())[0].get(machine) != row:
            return None  # The machine replaced a note between the two queries.
        self.request_resend([machine])
        self.incomplete_peers.add(machine)
        return f"one of its notes on the server {cause}; it is asked to send them again"

    @staticmethod
    def _as_read_by_others(machine: str, statuses: dict[str, StatusRow]) -> Iterator[int]:
        return (status.has_read.get(machine, 0) for status, _ in statuses.values() if isinstance(status, PeerStatus))

    def _receive(self, key: str, note: Note) -> None:
        earlier = self._state.received.get(key)
        if earlier is not None and note.number <= earlier.note.number:
            return
        is_done = earlier is not None and earlier.is_done and earlier.note.body == note.body
        self._state.received.put(key, StoredNote(note, is_done))
        if not is_done:
            self.arrived[key] = None
