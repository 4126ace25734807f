"""What has changed here, until it is on the server."""

import time

import anyio.lowlevel

from riffd.base.logs import explain
from riffd.features.sync.events import SessionSent
from riffd.features.sync.group import Group
from riffd.features.sync.notes import PeerStatus
from riffd.features.sync.parts import Parts
from riffd.features.sync.places import key_of
from riffd.features.sync.relay import Relay
from riffd.features.sync.sending import Sender
from riffd.features.sync.state import SyncState
from riffd.storage.entry import Entry

_ROUND_BYTES = 32 << 20
_ROUND_SECONDS = 1.0
_MAX_OPEN_SHOWN = 32


class Outbox:
    def __init__(self, parts: Parts, state: SyncState, group: Group, relay: Relay, sender: Sender) -> None:
        self._parts, self._state, self._group, self._relay, self._sender = parts, state, group, relay, sender
        oldest_first = sorted(parts.catalog.entries.values(), key=lambda entry: entry.modified_at)
        self._changed = dict.fromkeys(entry.key for entry in oldest_first)
        """The entries to look at, the most urgent last."""
        self._failed: set[str] = set()
        self._open: dict[str, bool] = {}
        """The main transcripts that changed here a moment ago or have a client, and which have."""

    def note_changed(self, keys: list[str]) -> None:
        for key in keys:
            self._changed.pop(key, None)
            self._changed[key] = None

    @property
    def to_send(self) -> int:
        """Files."""
        entries = filter(None, map(self._parts.catalog.entries.get, {*self._changed, *self._failed}))
        behind = {key_of(entry.path) for entry in entries if self._sender.is_behind(entry)}
        return max(len(behind | self._sender.uploading.keys()), self._group.unsent)

    @property
    def has_changes(self) -> bool:
        return bool(self._changed or self._sender.uploading)

    def retry_failed(self) -> None:
        self.note_changed(list(self._failed))

    async def record(self) -> None:
        catalog, size, deadline = self._parts.catalog, 0, time.monotonic() + _ROUND_SECONDS
        while self._changed and size < _ROUND_BYTES and time.monotonic() < deadline:
            entry = catalog.entries.get(key := self._changed.popitem()[0])
            self._failed.discard(key)
            try:
                if entry is not None and self._sender.is_behind(entry) and not self._is_in_mid_line(entry):
                    size += await self._record_one(entry)
                    self._parts.problems.clear(f"sync, sending {entry.path}")
            except Exception as error:
                self._failed.add(key)
                self._parts.problems.report(f"sync, sending {entry.path if entry else key}", explain(error))
            await anyio.lowlevel.checkpoint()

    def _is_in_mid_line(self, entry: Entry) -> bool:
        """The rest of the line, or its client's exit, brings the entry back."""
        if not entry.awaits_client or entry.current is None:
            return False
        with self._parts.catalog.open(entry, entry.current) as stored:
            return stored.read(stored.size - 1, 1) != b"\n"

    async def _record_one(self, entry: Entry) -> int:
        is_new = key_of(entry.path) not in self._state.files
        if (file := await self._sender.record(entry)) is None:
            return 0
        if entry.is_main and file.uploads:
            self._open.setdefault(entry.key, False)
        if entry.is_main and is_new:  # Its side files have had no address so far.
            sides = (*self._parts.catalog.belonging_to(entry), *self._parts.catalog.memory_of(entry))
            self.note_changed([side.key for side in sides if key_of(side.path) not in self._state.files])
        return sum(upload.end - upload.start for upload in file.uploads)

    async def send(self, to_take: int) -> None:
        """The bytes, and then the card that tells of them and of how much this machine has still to take."""
        await self._sender.upload(self._relay)
        entries = list(filter(None, map(self._parts.catalog.entries.get, self._open)))
        is_open = {
            e.key: e.seen_active and self._parts.clients.client_of(e.path, e.summary) is not None for e in entries
        }
        shown = sorted(entry.conversation for entry in entries if is_open[entry.key])[:_MAX_OPEN_SHOWN]
        card = PeerStatus(host=self._parts.settings.host_name, to_take=to_take, open=tuple(shown))
        await self._group.publish(card)
        self._open = {key: True for key, has_client in is_open.items() if has_client}
        for entry in entries:
            if not is_open[entry.key] and entry.current is not None:
                self._parts.bus.publish(SessionSent(entry.key, entry.current.size))
