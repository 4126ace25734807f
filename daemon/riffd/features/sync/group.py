"""This machine among the others: its notes out, theirs in, and the checks that the server shows them all."""

import time
from collections.abc import Iterable, Iterator

from loguru import logger
from msgspec.structs import replace

from riffd.base.errors import RiffdError
from riffd.features.sync.key import NewerFormatError, UnsealError
from riffd.features.sync.notes import Body, Note, PeerStatus, Wanted, Written
from riffd.features.sync.parts import Parts
from riffd.features.sync.relay import Relay, StatusRow
from riffd.features.sync.state import OwnState, Peer, StoredNote, SyncState
from riffd.storage.jobs import Machine

_HEARTBEAT_SECONDS = 60
_ASK_AGAIN_SECONDS = 600
_CLOCK_SLACK_SECONDS = 300


class KeyReplacedError(RiffdError):
    pass


class Group:
    def __init__(self, parts: Parts, state: SyncState, relay: Relay) -> None:
        self._parts, self._state, self._own, self._relay = parts, state, state.own, relay
        self.arrived = dict.fromkeys(key for key, held in state.received.items() if not held.is_done)
        """The notes that nothing has looked at yet."""
        self.server_was_empty = False
        self.rollbacks = 0
        self.doubted: set[str] = set()
        """The machines whose notes, as received, do not add up to what their card says."""
        self.clock_warning: str | None = None
        self._unsent = {subject for subject, held in state.posted.items() if not held.is_done}
        self._signs: object = None
        self._card: PeerStatus | None = None
        self._card_at = float("-inf")
        self._asked_at: dict[str, float] = {}
        self._server_time = (int(time.time()), time.monotonic())

    @property
    def server_time(self) -> int:
        return self._server_time[0] + int(time.monotonic() - self._server_time[1])

    @property
    def unsent(self) -> int:
        return len(self._unsent)

    def machines(self) -> tuple[Machine, ...]:
        """Every other machine that may hold copies, also if it has left or was shut out, each under its latest id."""
        peers = sorted(self._state.peers.items(), key=lambda each: -each[1].card.since)
        current = (Machine(machine, peer.card.host, peer.card.origin) for machine, peer in peers)
        return self.others([*current, *self._own.former, *(each for _, peer in peers for each in peer.card.former)])

    def others(self, machines: Iterable[Machine]) -> tuple[Machine, ...]:
        """Without this machine, and without repeats."""
        found = [Machine(self._own.machine, "", self._own.origin)]
        for machine in machines:
            if not any(map(machine.is_same, found)):
                found.append(machine)
        return tuple(found[1:])

    def files_posted_after(self, number: int) -> int:
        notes = (held.note for held in self._state.posted.values()) if number < self._own.last_note else ()
        return sum(note.number > number and isinstance(note.body, Written) for note in notes)

    def post(self, subject: str, body: Body) -> None:
        """It goes out with the next card."""
        if (earlier := self._state.posted.get(subject)) is not None:
            self._own.replaced.append(earlier.note.number)
        self._own.last_note += 1
        self._state.posted.put(subject, StoredNote(Note(subject, self._own.last_note, body)))
        self._unsent.add(subject)

    def post_all_again(self) -> None:
        for subject, held in list(self._state.posted.items()):
            self.post(subject, held.note.body)
        self._card = None

    def take_a_new_id(self) -> None:
        """Two machines must never add to one stream."""
        self._own.machine, self._own.since, self._own.confirmed = OwnState().machine, time.time(), 0
        for key, file in self._state.files.items():
            file.own_end = None
            self._state.files.touch(key)
        self.post_all_again()

    def ask_for(self, wanted: Iterable[str]) -> None:
        for each in wanted:
            if time.monotonic() - self._asked_at.get(each, float("-inf")) > _ASK_AGAIN_SECONDS:
                self._own.last_ask += 1
                self._own.asks[each], self._asked_at[each] = self._own.last_ask, time.monotonic()

    def stop_asking(self, had: Iterable[str]) -> None:
        for each in had:
            self._own.asks.pop(each, None)
            self._asked_at.pop(each, None)

    def new_asks(self, machine: str, wanted: Wanted) -> set[str]:
        """The streams that it has not been sent yet."""
        if (peer := self._state.peers.get(machine)) is None:
            return set()
        asks = {each for each, number in wanted.asks.items() if number > peer.served}
        peer.served = max([peer.served, *wanted.asks.values()])
        self._state.peers.touch(machine)
        if self._own.machine in asks:
            self.post_all_again()
        return asks - {self._own.machine}

    async def publish(self, card: PeerStatus) -> None:
        """The notes that are due, and the card if it has changed or is due too."""
        own, posted = self._own, self._state.posted
        if Wanted(own.asks) != (posted["wanted"].note.body if "wanted" in posted else Wanted({})):
            self.post("wanted", Wanted(dict(own.asks)))
        has_read = {machine: peer.has_read for machine, peer in self._state.peers.items()}
        card = replace(card, origin=own.origin, since=own.since, former=tuple(own.former), has_read=has_read)
        if card == self._card and not self._unsent and time.monotonic() - self._card_at < _HEARTBEAT_SECONDS:
            return
        own.count += 1
        self._state.commit()
        notes, total = [posted[subject].note for subject in self._unsent], sum(h.note.number for h in posted.values())
        numbered = replace(card, count=own.count, last_note=own.last_note, notes_sum=total)
        await self._relay.publish(own.machine, numbered, notes, own.replaced, are_all=len(notes) == len(posted))
        own.confirmed, own.replaced, self._card, self._card_at = own.count, [], card, time.monotonic()
        for subject in self._unsent:
            posted[subject].is_done = True
            posted.touch(subject)
        self._unsent.clear()

    async def listen(self) -> None:
        if (signs := await self._relay.signs_of_change()) == self._signs:
            return
        cards, now = await self._relay.cards()
        self._note_time(now)
        for card, _ in cards.values():
            if isinstance(card, PeerStatus) and card.replaced_key:
                raise KeyReplacedError(
                    f"the key was replaced on {card.host}, so nothing is sent or taken; "
                    "`riffd sync key` there shows the new one, for `riffd sync join` here"
                )
        self._check_own(cards.get(self._own.machine))
        for machine in sorted({*cards, *self._state.peers} - {self._own.machine}):
            fault = await self._read(machine, cards)
            subject = f"sync with {peer.card.host if (peer := self._state.peers.get(machine)) else machine}"
            if peer is not None:  # Its name was not known before.
                self._parts.problems.clear(f"sync with {machine}")
            self._parts.problems.report(subject, fault) if fault else self._parts.problems.clear(subject)
        self._signs = signs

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

    def _check_own(self, shown: StatusRow | None) -> None:
        count = shown.card.count if shown and isinstance(shown.card, PeerStatus) else 0
        if count > self._own.count:
            logger.warning("sync: this data folder is a copy, or was put back from a backup, so it gets a new id")
            self.take_a_new_id()
        elif count < self._own.confirmed:
            self._parts.problems.report("sync's rows", "the server has lost or rolled back some; they are sent again")
            self._own.confirmed, self.server_was_empty = 0, shown is None
            self.rollbacks += 1
            self.post_all_again()
        elif count:
            self._parts.problems.clear("sync's rows")

    async def _read(self, machine: str, cards: dict[str, StatusRow]) -> str | None:
        """Returns what is wrong with the server's view of that machine."""
        peer, shown = self._state.peers.get(machine), cards.get(machine)
        if shown is None:
            return "the server has lost its rows; it sends them again when it next connects"
        if isinstance(card := shown.card, UnsealError):
            return f"its row on the server {card}; nothing is taken from it for now"
        if card.last_note < max(self._as_read_by_others(machine, cards), default=0) or (
            peer is not None and card.count < peer.card.count
        ):
            return "the server shows an older state of it than before (rolled back?); nothing is taken from it for now"
        has_read, cause = peer.has_read if peer else 0, "is missing or damaged"
        async for note in self._relay.notes(machine, has_read, card.last_note):
            if isinstance(note, Note):
                self._receive(f"{machine} {note.subject}", note)
            elif isinstance(note, NewerFormatError):
                cause = str(note)
        if peer is None or peer.card != card:
            self._state.peers.put(machine, Peer(card, shown.at, card.last_note, peer.served if peer else 0))
        if sum(h.note.number for key, h in self._state.received.items() if key.startswith(machine)) == card.notes_sum:
            self.stop_asking([machine])
            self.doubted.discard(machine)
            return None
        if (await self._relay.cards())[0].get(machine) != shown:
            return None  # It replaced a note between the two looks.
        self.ask_for([machine])
        self.doubted.add(machine)
        return f"one of its notes on the server {cause}; it is asked to send them again"

    @staticmethod
    def _as_read_by_others(machine: str, cards: dict[str, StatusRow]) -> Iterator[int]:
        return (card.has_read.get(machine, 0) for card, _ in cards.values() if isinstance(card, PeerStatus))

    def _receive(self, key: str, note: Note) -> None:
        earlier = self._state.received.get(key)
        if earlier is not None and note.number <= earlier.note.number:
            return
        is_done = earlier is not None and earlier.is_done and earlier.note.body == note.body
        self._state.received.put(key, StoredNote(note, is_done))
        if not is_done:
            self.arrived[key] = None
