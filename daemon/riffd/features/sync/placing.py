"""Makes a file here hold what has arrived: on the disk if it belongs there, and else in the archive alone."""

import os
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import cast

import anyio.lowlevel
from anyio import to_thread

from riffd.agents import agent_of
from riffd.base import durable
from riffd.base.errors import RiffdError
from riffd.base.files import Stamp, is_packed
from riffd.base.liveness import LiveError
from riffd.base.source import Source
from riffd.editing import incoming
from riffd.editing.incoming import ChangedError
from riffd.editing.restore import needs_introduction, oldest_safe_mtime, propose_introduction, renewed
from riffd.editing.writing import StillOpenError
from riffd.features.sync.address import Address
from riffd.features.sync.contents import Contents
from riffd.features.sync.files import TrackedFile
from riffd.features.sync.history import FileHistory
from riffd.features.sync.parts import Parts
from riffd.features.sync.places import SENT, Destination, Places, identify_copies, key_of, shelf_path
from riffd.features.sync.state import SyncState
from riffd.storage.archive import Appender
from riffd.storage.bases import bases_of
from riffd.storage.entry import Entry
from riffd.storage.events import EntryChanged
from riffd.storage.places import is_shared
from riffd.transcript.agent import Inspector, Kind
from riffd.transcript.splices import Patched


class WaitError(RiffdError):
    """Nothing is wrong, and it is tried again."""

    def __init__(self, reason: str, seconds: float = 0.0) -> None:
        super().__init__(reason)
        self.seconds = seconds
        """How soon it is expected to clear by itself."""


class Placer:
    def __init__(self, parts: Parts, state: SyncState, places: Places, contents: Contents) -> None:
        self._state, self._files = state, state.files
        self._parts, self._catalog, self._places, self._contents = parts, parts.catalog, places, contents

    async def put(
        self,
        file: TrackedFile,
        spot: Destination,
        source: Source,
        sha256: str,
        history: FileHistory,
        expected: Sequence[str],
    ) -> None:
        """`expected` are the hashes that the file may have, if it is on the disk."""
        entry = self._places.entry_like(file.path)
        is_created, sent = False, sha256
        if entry is not None and entry.on_disk:
            source, sha256 = await self._adapt(file, entry.path, entry.summary.project, source, sha256, history)
            with self._expecting(file, sha256, sent):
                await self._update(entry, expected, source, sha256, history)
        elif file.is_unplaced and spot.may_place and self._parts.settings.mode != "observe":
            if not history.has_messages:  # The follower might not know it for a transcript, and leave it out.
                await self.archive(file.path, source, history)
            source, sha256 = await self._adapt(file, spot.path, spot.project, source, sha256, history)
            with self._expecting(file, sha256, sent):
                await self._create(file, spot, source, history)
            self._files.drop(key_of(file.path))
            file.path, file.is_unplaced, is_created = spot.path, False, True
            identify_copies(file)
        else:
            entry = await self.archive(file.path, source, history)
            if file.is_unplaced:
                self._note_project(entry, spot.project if entry.path == spot.path else None, file.address)
                self._catalog.save(entry)
        if (entry := self._places.entry_like(file.path)) is not None:
            hashes = [version.sha256 for version in entry.versions]
            file.seen = hashes if hashes[-1] == sha256 else hashes[:-1]  # A client may have added to it already.
            self._parts.bus.publish(EntryChanged(entry.key))
        self._files.put(key_of(file.path), file)
        if is_created and entry is not None and entry.is_main:
            await self._introduce(entry)

    async def _adapt(
        self, file: TrackedFile, path: str, project: str | None, source: Source, sha256: str, history: FileHistory
    ) -> tuple[Source, str]:
        """The bytes as the client here needs them, and their hash. That is no news to the other machines."""
        if self._parts.scope.kind_of(path) is not Kind.TRANSCRIPT:
            return source, sha256
        local = Patched(
            source, await to_thread.run_sync(agent_of(path).relocation.localise, source, project) if project else ()
        )
        adapted = await to_thread.run_sync(renewed, path, local, self._mtime(path, history))
        if not (local.splices or adapted.splices):
            return source, sha256
        sha256 = await self._contents.hash_of(adapted, adapted.size)
        if file.copy_of:
            file.copy_hashes += (sha256,)
        elif not (local.only_appends and adapted.only_appends):  # So that the next append costs its own size.
            await self.archive(self._places.sent_shelf(path) or shelf_path(path, SENT), source, history, Kind.SIDE_FILE)
        return adapted, sha256

    @contextmanager
    def _expecting(self, file: TrackedFile, sha256: str, sent: str) -> Iterator[None]:
        """After a kill, adapted bytes would otherwise look like this machine's own way on."""
        seen = file.seen
        if sha256 != sent:
            file.seen = [*seen, sha256]
            self._state.save(file)
        try:
            yield
        except (OSError, RiffdError):
            file.seen = seen
            self._files.touch(key_of(file.path))
            raise

    async def _introduce(self, main: Entry) -> None:
        """Its client needs what it goes on from, whatever the project of that, and records that lead to it."""
        for base in bases_of(self._catalog, main):
            if (waiting := self._files.get(key_of(base.path))) is not None and waiting.is_unplaced:
                await self.place(waiting)
        with suppress(OSError, RiffdError):  # A rule goes on reporting it.
            if await to_thread.run_sync(needs_introduction, main.path):
                await self._parts.change(main.path, lambda _: propose_introduction, "sync")

    async def place(self, file: TrackedFile) -> None:
        """A file that has waited in the archive, if it has a place by now."""
        spot, entry = self._places.locate(file.address), self._places.entry_like(file.path)
        if spot is None or not spot.may_place or entry is None or entry.on_disk or entry.current is None:
            return
        occupant = self._catalog.at(spot.path)
        if occupant is not None and occupant.branch != entry.branch:
            return  # Another copy of the file has that place.
        if self._parts.settings.mode != "observe" and not os.path.lexists(spot.path):
            history = FileHistory((), "", "", entry.modified_at, entry.mode)
            with self._catalog.open(entry, entry.current) as stored:
                await self.put(file, spot, stored, entry.current.sha256, history, ())

    def check_writable(self, entry: Entry | None) -> None:
        if entry is None or not entry.on_disk:
            return
        if self._parts.settings.mode == "observe":
            raise WaitError("riffd is in observe mode")
        if any(change.key == entry.key for change in self._parts.journal.unfinished.values()):
            raise WaitError("a repair of it is not finished")
        if (live := self._liveness(entry, fresh=False)) is not None:
            raise WaitError(*live)

    def _liveness(self, entry: Entry, *, fresh: bool) -> tuple[str, float] | None:
        clients = self._parts.clients
        mains = [] if entry.is_main or is_shared(entry.path) else self._places.sessions_of(entry.conversation)
        for each in (entry, *mains):
            if (live := clients.why_live(each.path, each.summary, fresh=fresh)) is not None:
                return live.reason, live.seconds_left
        return None

    def _entry_for(self, path: str, kind: Kind | None = None) -> Entry:
        if (entry := self._catalog.at(path)) is None:
            kind = kind or self._parts.scope.kind_of(path) or Kind.SIDE_FILE
            entry = self._catalog.add(path, kind, self._parts.journal.erased_keys)
            self._catalog.note_not_on_disk(entry)
            self._catalog.set_home(entry, self._parts.scope.home)
        return entry

    async def archive(self, path: str, source: Source, history: FileHistory, kind: Kind | None = None) -> Entry:
        """As the newest version of a file that is not on the disk."""
        async with self._parts.lock, self._parts.paused(path):
            self._check_wanted(path)
            if os.path.lexists(path):
                raise ChangedError
            entry = self._entry_for(path, kind)
            try:
                summary = entry.summary
                if entry.kind is Kind.TRANSCRIPT:
                    inspector = Inspector(entry.agent, ())
                    summary = await to_thread.run_sync(lambda: inspector.read(source).summarise(source))
                steps = self._catalog.update(entry, source, Appender(), summary.messages)
                # If cancelled, it cuts its frames off now, not later.
                with closing(cast("Generator[None, None, None]", steps)):
                    for _ in steps:
                        await anyio.lowlevel.checkpoint()
                stamp = Stamp(0, source.size, int(max(0, min(history.mtime, time.time())) * 1e9), 0)
                self._catalog.set_summary(entry, summary)
                self._catalog.note_archived_only(entry, stamp, history.mode & 0o777 | 0o600)
                await to_thread.run_sync(durable.flush, self._catalog.path_of(entry, entry.versions[-1]))
                self._catalog.save(entry, sync=True)
            finally:
                self._drop_if_empty(entry)
            self._parts.bus.publish(EntryChanged(entry.key))
        return entry

    def _check_wanted(self, path: str) -> None:
        """A forget may have come in while the bytes were on their way."""
        self._parts.check_owner()
        if self._parts.journal.is_forgotten(path):
            raise ChangedError

    def _drop_if_empty(self, entry: Entry) -> None:
        if not entry.versions and not entry.on_disk:
            self._catalog.remove(entry.key)

    def _note_project(self, entry: Entry, here: str | None, address: Address) -> None:
        """The records name the folder that the session had on the machine that wrote them."""
        if entry.kind is Kind.TRANSCRIPT and (project := here or address.project):
            summary = entry.summary
            self._catalog.note_relocated(entry, project, self._parts.scope.home if here else address.home)
            self._catalog.set_summary(entry, summary)

    async def _create(self, file: TrackedFile, spot: Destination, source: Source, history: FileHistory) -> None:
        """Put a file on the disk that has never been there. Its entry, if it has one, moves to that place."""
        async with self._parts.lock, self._parts.paused(spot.path):
            self._check_wanted(spot.path)
            if os.path.lexists(spot.path):
                raise ChangedError
            if (waiting := self._places.entry_like(file.path)) is not None:
                self._catalog.move(waiting, spot.path)
            entry = self._entry_for(spot.path)
            self._catalog.note_received(entry)
            try:
                self._note_project(entry, spot.project, file.address)
                if entry.versions:
                    self._catalog.save(entry, sync=True)
                if spot.project is not None:
                    entry.agent.projects.note_project(spot.path, spot.project)
                await to_thread.run_sync(incoming.create, spot.path, source, self._mtime(spot.path, history))
                if (
                    entry.agent.projects.project_folder_of(spot.path) is None
                ):  # A rewind gives a file the mode of its backup.
                    os.chmod(spot.path, history.mode & 0o777 | 0o600)
                await self._follow(entry)
            finally:
                self._drop_if_empty(entry)

    async def _update(
        self, entry: Entry, expected: Sequence[str], source: Source, sha256: str, history: FileHistory
    ) -> None:
        """Make a file on the disk hold `source`, if its newest version is still one of `expected`."""
        path, parts = entry.path, self._parts

        def why_live() -> str | None:
            return live[0] if (live := self._liveness(entry, fresh=True)) else None

        try:
            if is_packed(path):
                if entry.current and entry.current.sha256 == sha256:
                    return None
                await parts.change(path, lambda _: lambda _: None, "sync")  # Which unpacks it.
                path = entry.path
            async with parts.lock, parts.paused(path):
                await parts.follow(path)
                self._check_wanted(path)
                stamp, current = entry.stamp, entry.current
                is_there = entry.on_disk and self._catalog.at(path) is entry
                if not is_there or stamp is None or current is None or current.sha256 not in expected:
                    raise ChangedError
                if stamp.size not in (0, current.size):
                    raise RiffdError("its newest bytes could not be archived, so it is left as it is")
                if stamp.size and current.sha256 == sha256:
                    return None
                self.check_writable(entry)
                mtime = max(self._mtime(path, history), min(stamp.mtime_ns / 1e9, time.time()))
                self._catalog.set_client_inode(entry, None)  # Its unfinished end is the other machine's now.
                if not stamp.size or await self._contents.starts_with(source, sha256, current.size, current.sha256):
                    await to_thread.run_sync(incoming.append, path, stamp, source, mtime, why_live)
                    return await self._follow(entry)
                if entry.kind is not Kind.TRANSCRIPT:
                    replace = partial(incoming.replace_side_file, self._catalog, entry, stamp, source, mtime, why_live)
                    await to_thread.run_sync(replace)
                    return await self._follow(entry)
            await parts.change(path, lambda _: partial(incoming.propose_rewrite, stamp, source), "sync")
            incoming.set_mtime(path, source.size, mtime)
            await self._follow(entry)
        except (LiveError, StillOpenError) as live:
            raise WaitError(str(live)) from None

    async def _follow(self, entry: Entry) -> None:
        self._parts.clients.note_exit(entry.path)  # A recent write of sync's own is no sign of a client.
        await self._parts.follow(entry.path)

    def _mtime(self, path: str, history: FileHistory) -> float:
        """The other machine's, which keeps sessions in order, but safe from a wrong clock and from the sweep."""
        oldest_safe = oldest_safe_mtime(agent := agent_of(path), self._parts.scope.watched_for(agent))
        return min(time.time(), max(history.mtime, oldest_safe, 0))
