"""Carries a redaction to the server and to the other machines.

Every machine covers the same bytes in the same way, so a file's history keeps its streams and only its hashes change.
Until a machine says that it is done, what it has said of those streams is out of date.
"""

import time
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from riffd.repair.orders import Order, unwrap
from riffd.repair.redaction import renamed_in
from riffd.sessions.places import original_of
from riffd.sync.contents import Contents
from riffd.sync.files import File
from riffd.sync.group import Group
from riffd.sync.history import Edition, History, streams_of
from riffd.sync.notes import Note, Redact, Withdrawn, Written
from riffd.sync.parts import Parts
from riffd.sync.places import Places, key_of
from riffd.sync.sending import Sender, title_of
from riffd.sync.state import Held, Redaction, State
from riffd.transcript.secret import Secret
from riffd.transcript.times import DAY_SECONDS

_SUBJECT = "sync, redacting"
_MISSED = (
    "a secret was redacted on the other machines while this one was away, and they no longer know it; "
    "run `riffd redact` with it here. Until then {} files are neither sent nor taken"
)


def _named_by(note: Note) -> set[str]:
    return note.body.streams if isinstance(note.body, Written) else set()


@dataclass
class Redactions:
    _parts: Parts
    _state: State
    _group: Group
    _places: Places
    _contents: Contents
    _sender: Sender
    _carry_out: Callable[[], Awaitable[None]]

    def __post_init__(self) -> None:
        self._known, self._orders = self._state.own.redactions, self._parts.journal.orders
        self.heard = {key for key, held in self._state.received.items() if isinstance(held.note.body, Redact)}
        self._looked_at: object = None
        self._hold_back()

    def _notes(self, order_id: str | None = None) -> Iterator[tuple[str, Redact]]:
        """With the key of each."""
        for key in self.heard:
            if isinstance(body := self._state.received[key].note.body, Redact) and order_id in (None, body.id):
                yield key, body

    def _done_by(self, order_id: str) -> set[str]:
        return {key.partition(" ")[0] for key, note in self._notes(order_id) if note.is_done}

    def _streams_of_others(self, order_id: str) -> set[str]:
        return {stream for _, note in self._notes(order_id) for stream in note.streams}

    def awaited(self, order_id: str) -> list[str]:
        """The hosts that have yet to carry it out."""
        done, peers = self._done_by(order_id), self._state.peers
        return sorted(peer.card.host for machine, peer in peers.items() if not (machine in done or peer.card.has_left))

    def _missed(self) -> set[str]:
        """The files from before a redaction whose secret never came here."""
        ids = [order_id for order_id, known in self._known.items() if not (known.is_done or known.wrapped)]
        streams = {stream for order_id in ids for stream in self._streams_of_others(order_id)}
        files = self._state.files.items() if ids else ()
        return {key for key, file in files if streams & streams_of(file.editions)}

    def _hold_back(self) -> None:
        waiting = (path for order in self._orders for path in order.waiting)
        missed = self._missed()
        self._sender.held_back = {*map(self._key_of, waiting), *missed}
        self._contents.unwanted = self._secrets()
        problems = self._parts.problems
        problems.report(_SUBJECT, _MISSED.format(len(missed))) if missed else problems.clear(_SUBJECT)

    def _secrets(self) -> list[Secret]:
        return [unwrap(known.wrapped) for known in self._known.values() if known.wrapped]

    async def obey(self) -> bool:
        """Before anything is sent or taken. Returns whether there was news."""
        for key, note in list(self._notes()):
            known = self._known.get(note.id)
            if note.wrapped and not (known and known.had_secret):
                if note.id not in self._orders:
                    self._orders.save(Order(id=note.id, wrapped=note.wrapped, is_own=False))
                self._known[note.id] = Redaction(note.wrapped, had_secret=True, since=int(time.time()))
            elif known is None:
                self._known[note.id] = known = Redaction(b"")
                known.is_done = not self._missed()
                self._post(note.id)
            if note.wrapped:
                self._rewrite(key, replace(note, wrapped=b""))
        await self._carry_out()
        if not self._known:
            return False
        self._let_secrets_go()
        news = [peer.has_read for peer in self._state.peers.values()], self._state.own.last_note
        if is_news := news != self._looked_at:
            self._looked_at = news
            self._withdraw_what_is_out_of_date()
            self._hold_back()
        return is_news

    def _rewrite(self, key: str, body: Redact | Withdrawn) -> None:
        note = self._state.received[key].note
        self._state.received.put(key, Held(replace(note, body=body), is_done=True))
        self._state.has_traces = True

    def _let_secrets_go(self) -> None:
        seconds = self._parts.settings.sync.keep_days * DAY_SECONDS
        for order_id, known in self._known.items():
            if known.wrapped and known.is_done and (not self.awaited(order_id) or time.time() - known.since > seconds):
                known.wrapped, self._state.has_traces, self._looked_at = b"", True, None
                unwrap.cache_clear()
                self._post(order_id)

    def _withdraw_what_is_out_of_date(self) -> None:
        """Its machine posts all its notes again when it is done."""
        for order_id, known in self._known.items():
            streams, done = known.streams | self._streams_of_others(order_id), self._done_by(order_id)
            if streams and not done.issuperset(key.partition(" ")[0] for key in self._state.received):
                for key, held in list(self._state.received.items()):
                    if key.partition(" ")[0] not in done and streams & _named_by(held.note):
                        self._rewrite(key, Withdrawn())

    def _post(self, order_id: str) -> None:
        known, subject = self._known[order_id], f"redact {order_id}"
        note = Redact(order_id, known.wrapped if known.is_own else b"", known.is_done, tuple(sorted(known.streams)))
        if subject not in self._state.posted or self._state.posted[subject].note.body != note:
            self._group.post(subject, note)

    def sizes_of_editions(self, path: str) -> set[int]:
        file = self._state.files.get(self._key_of(path))
        return {each.size for each in (*file.editions, *_taking(file))} if file else set()

    def _key_of(self, path: str) -> str:
        """Of the file whose editions this path may hold, as a shelf does. Empty if it is no session's."""
        path = original_of(path) or path
        return key_of(path) if self._parts.scope.contains(path) and self._parts.scope.kind_of(path) else ""

    async def note(self, order: Order) -> None:
        """Bring the histories in line with the archive. It needs no server."""
        state, catalog = self._state, self._parts.catalog
        known = self._known.setdefault(order.id, Redaction(order.wrapped, True, order.is_own, since=int(time.time())))
        # The server may have a version that the archive has dropped, and so could not be searched for.
        keys = {*order.keys, *(key for key, _ in self._parts.journal.pruned)} & catalog.entries.keys()
        touched = {self._key_of(catalog.entries[key].path) for key in keys}
        scrubbed, streams = self._streams_of_others(order.id), set[str]()
        for key in (touched & state.files.keys()) - set(map(self._key_of, order.waiting)):
            file = state.files[key]
            own = streams_of([*file.editions, *file.lacking, *_taking(file)])
            # Only its own stream can have grown on the server since another machine erased it.
            state.own.to_erase += (own - scrubbed) | ({file.own_end.stream} if file.own_end else set())
            streams |= own
            await self._renew(key, replace(renamed_in(file, order), path=file.path, address=file.address))
        subjects = {file.subject for file in state.files.values()}
        for subject, held in list(state.posted.items()):
            if subject not in subjects and streams & _named_by(held.note):
                self._group.post(subject, Withdrawn())
        self._sender.send_again(streams)
        known.streams |= streams
        if not order.waiting:
            for order_id, each in self._known.items():
                each.is_done |= each is known or (order.is_own and not each.had_secret)
                self._post(order_id)
            self._group.post_all_again()
        self._post(order.id)
        self._withdraw_what_is_out_of_date()
        self._hold_back()
        state.has_traces = True
        state.commit()

    async def _renew(self, key: str, file: File) -> None:
        """An edition that the archive lacks keeps its old hash, so it goes."""
        lost = set(file.lacking)
        for edition in file.editions:
            async with self._contents.held(file, edition) as held:
                lost.update([edition] if held is None else [])
        entry = self._places.entry_like(file.path)

        def renewed(history: History) -> History:
            kept = (*(each for each in history.editions[:-1] if each not in lost), history.last)
            return replace(history, editions=kept, title=title_of(entry) if entry else 0)

        was_posted = bool(file.written)
        file.own = file.own and renewed(file.own)
        file.written = [renewed(each) for each in file.written if each.last not in lost]
        file.copies = [replace(copy, history=renewed(copy.history)) for copy in file.copies]
        file.shelved, file.lacking, file.uploads = [each for each in file.shelved if each not in lost], [], []
        if file.own and file.own not in file.written and file.own.last not in lost:
            file.written.append(file.own)  # The machine that wrote it may never come back to say it again.
        self._state.files.put(key, file)
        if file.written or was_posted:
            self._group.post(file.subject, Written(file.address, tuple(file.written)) if file.written else Withdrawn())


def _taking(file: File) -> tuple[Edition, ...]:
    return file.taking.editions if file.taking else ()
