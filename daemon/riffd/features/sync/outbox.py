"""The queue of local changes that the server does not have yet."""

import time

import anyio.lowlevel

from riffd.base.logs import explain
from riffd.features.sync.dependencies import SyncDependencies
from riffd.features.sync.events import SessionSent
from riffd.features.sync.group import Group
from riffd.features.sync.notes import PeerStatus
from riffd.features.sync.relay import Relay
from riffd.features.sync.resolver import key_of
from riffd.features.sync.sending import Sender
from riffd.features.sync.state import SyncState
from riffd.storage.entry import Entry

_ROUND_BYTES = 32 << 20
_ROUND_SECONDS = 1.0
_MAX_OPEN_SHOWN = 32
_RECENT_SECONDS = 7 * 86400


def _is_recent(entry: Entry) -> bool:
    return entry.on_disk and time.time() - entry.modified_at < _RECENT_SECONDS


class Outbox:
    def __init__(self, deps: SyncDependencies, state: SyncState, group: Group, relay: Relay, sender: Sender) -> None:
        self._deps, self._state, self._group, self._relay, self._sender = deps, state, group, relay, sender
        oldest_first = sorted(deps.catalog.entries.values(), key=lambda entry: entry.modified_at)
        self._changed = dict.fromkeys(entry.key for entry in oldest_first)
        """The keys of the entries to examine, with the most urgent last."""
        self._failed: set[str] = set()
        self._open: dict[str, bool] = {}
        """Maps each main transcript that has just changed or is open here to whether a client has it open."""
        self._maybe_open = [entry for entry in oldest_first if entry.is_main and _is_recent(entry)][-_MAX_OPEN_SHOWN:]
        """A window may have stayed open while the daemon restarted."""

    def note_changed(self, keys: list[str]) -> None:
        for key in keys:
            self._changed.pop(key, None)
            self._changed[key] = None

    @property
    def to_send(self) -> int:
        """The number of files that still have to be pushed."""
        entries = filter(None, map(self._deps.catalog.entries.get, {*self._changed, *self._failed}))
        behind = {key_of(entry.path) for entry in entries if self._sender.is_behind(entry)}
        return max(len(behind | self._sender.uploading.keys()), self._group.unsent)

    @property
    def is_behind(self) -> bool:
        """Whether `to_send` is not zero. This stops at the first such file."""
        entries = filter(None, map(self._deps.catalog.entries.get, [*self._changed, *self._failed]))
        return bool(self._sender.uploading or self._group.unsent) or any(map(self._sender.is_behind, entries))

    @property
    def has_changes(self) -> bool:
        return bool(self._changed or self._sender.uploading)

    def retry_failed(self) -> None:
        self.note_changed(list(self._failed))

    async def record(self) -> None:
        catalog, size, deadline = self._deps.catalog, 0, time.monotonic() + _ROUND_SECONDS
        while self._changed and size < _ROUND_BYTES and time.monotonic() < deadline:
            entry = catalog.entries.get(key := self._changed.popitem()[0])
            self._failed.discard(key)
            try:
                if entry is not None and self._sender.is_behind(entry) and not self._ends_mid_line(entry):
                    size += await self._record_one(entry)
                    self._deps.problems.clear(f"sync, sending {entry.path}")
            except Exception as error:
                self._failed.add(key)
                self._deps.problems.report(f"sync, sending {entry.path if entry else key}", explain(error))
            await anyio.lowlevel.checkpoint()

    def _ends_mid_line(self, entry: Entry) -> bool:
        """Return whether a client is partway through a line. The line's end or the client's exit requeues the entry."""
        if not entry.awaits_client or entry.current is None:
            return False
        with self._deps.catalog.open(entry, entry.current) as stored:
            return stored.read(stored.size - 1, 1) != b"\n"

    async def _record_one(self, entry: Entry) -> int:
        is_new = key_of(entry.path) not in self._state.files
        if (file := await self._sender.record(entry)) is None:
            return 0
        if entry.is_main and file.uploads:
            self._open.setdefault(entry.key, False)
        if entry.is_main and is_new:  # Its side files had no address until now.
            sides = (*self._deps.catalog.belonging_to(entry), *self._deps.catalog.memory_of(entry))
            self.note_changed([side.key for side in sides if key_of(side.path) not in self._state.files])
        return sum(upload.end - upload.start for upload in file.uploads)

    def _has_client(self, entry: Entry) -> bool:
        """For a session that riffd has not seen change, a guess about its client does not count."""
        if not (entry.seen_active or _is_recent(entry)) or not self._deps.scope.covers(entry.path):
            return False
        return self._deps.clients.client_of(entry.path, entry.summary, force=not entry.seen_active) is not None

    async def send(self, to_pull: int) -> None:
        """Upload the queued bytes, and then publish their notes and this machine's status."""
        await self._sender.upload(self._relay)
        while self._maybe_open:
            if key_of((entry := self._maybe_open.pop()).path) in self._state.files and self._has_client(entry):
                self._open[entry.key] = True
        entries = list(filter(None, map(self._deps.catalog.entries.get, self._open)))
        is_open = {entry.key: self._has_client(entry) for entry in entries}
        conversations = sorted(entry.conversation for entry in entries if is_open[entry.key])[:_MAX_OPEN_SHOWN]
        status = PeerStatus(host=self._deps.settings.host_name, to_pull=to_pull, open=tuple(conversations))
        await self._group.publish(status)
        self._open = {key: True for key, has_client in is_open.items() if has_client}
        for entry in entries:
            if not is_open[entry.key] and entry.current is not None:
                self._deps.bus.publish(SessionSent(entry.key, entry.current.size))
