"""Decides what becomes of another machine's history of a file: it continues ours, is behind it, or went another way."""

import os
import time

from anyio import to_thread
from msgspec.structs import replace

from riffd.agents import agent_of
from riffd.base.bounded import put
from riffd.base.errors import RiffdError
from riffd.features.sync.address import Address
from riffd.features.sync.contents import Contents
from riffd.features.sync.diverging import Divergences
from riffd.features.sync.events import SessionTaken
from riffd.features.sync.files import TrackedFile
from riffd.features.sync.group import Group
from riffd.features.sync.history import FileHistory, Revision, supersedes
from riffd.features.sync.notes import Written
from riffd.features.sync.parts import Parts
from riffd.features.sync.places import Destination, Places, is_of_a_project, key_of
from riffd.features.sync.placing import Placer, WaitError
from riffd.features.sync.remote_versions import RemoteVersions
from riffd.features.sync.sending import Sender
from riffd.features.sync.state import SyncState
from riffd.storage.places import conversation_of, has_short_id, is_unique
from riffd.transcript.agent import Kind

_EVENT_SECONDS = 60
_EVENT_TIMES_KEPT = 256


class NoProjectError(RiffdError):
    pass


def _require_project(address: Address, spot: Destination) -> None:
    if spot.project is None and is_of_a_project(spot.path):
        raise NoProjectError(f"its project {address.project} is not here; make the folder, or map it in `sync.paths`")


class Puller:
    def __init__(
        self, parts: Parts, state: SyncState, group: Group, places: Places, contents: Contents, sender: Sender
    ) -> None:
        self._parts, self._state, self._places, self._contents, self._sender = parts, state, places, contents, sender
        self.placer = Placer(parts, state, places, contents)
        self._shelves = RemoteVersions(parts.catalog, group, places, contents, self.placer)
        self._divergences = Divergences(parts, state, places, contents, sender, self.placer, self._shelves)
        self._announced_at: dict[str, float] = {}

    async def take(self, written: Written, spot: Destination) -> None:
        """It may be cut short anywhere, and run again."""
        self._check_place(written, spot)
        if (identified := await self._identify(written, spot)) is None:
            return
        written, spot = identified
        file = await self._file_at(spot.path, written.address)
        if file.is_unplaced:
            file.address = written.address
        newest_first = written.histories[::-1]
        for history in sorted(newest_first, key=lambda each: not each.has_messages):
            await self._consider(file, spot, history, is_abandoned=history is not written.histories[-1])
        if file.is_unplaced:
            await self.placer.place(file)
        for history in written.histories:  # While this fails the note stays due, though the file is up to date.
            await self._shelves.keep_lacking(file, history)

    async def _identify(self, written: Written, spot: Destination) -> tuple[Written, Destination] | None:
        """Read the whole id from the bytes if the note lacks it, as those of earlier releases do.

        Returns None if the session turns out to be forgotten or excluded here.
        """
        if is_unique(written.address.conversation) or not has_short_id(spot.path):
            return written, spot
        file = self._state.files.get(key_of(spot.path)) or TrackedFile(
            subject="", path=spot.path, address=written.address
        )
        last, agent = written.histories[-1].last, agent_of(spot.path)
        if is_unique(conversation_of(spot.path)) and any(map(last.shared_with, file.editions)):
            conversation = conversation_of(spot.path)
        else:
            async with self._contents.open(file, last) as source:
                if (whole_id := await to_thread.run_sync(agent.short_ids.whole_id_in, source)) is None:
                    return written, spot
            conversation = f"{agent.name}:{whole_id}"
        written = replace(written, address=replace(written.address, conversation=conversation))
        if (found := self._places.locate(written.address)) is None or self._parts.journal.is_forgotten(found.path):
            return None
        self._check_place(written, found)
        return written, found

    def check(self, written: Written, spot: Destination) -> None:
        """Raises what is known to hold it up."""
        self._check_place(written, spot)
        self.placer.check_writable(self._places.entry_like(spot.path))

    def _check_place(self, written: Written, spot: Destination) -> None:
        _require_project(written.address, spot)
        if key_of(spot.path) in self._sender.held_back:
            raise WaitError("an erasure job is not finished with it here; see `riffd status`")

    async def archive(self, written: Written, spot: Destination) -> None:
        """Nothing is put on the disk."""
        if (identified := await self._identify(written, spot)) is None:
            return
        written, spot = identified
        file = await self._file_at(spot.path, written.address)
        for history in written.histories:
            await self._shelves.keep_all(file, history)

    async def _file_at(self, path: str, address: Address) -> TrackedFile:
        if (file := await self._sender.record_now(path, address)) is not None:
            return file
        if os.path.lexists(path):
            raise RiffdError(f"{path} is in the way: it is empty, unreadable or no session's file")
        is_new = key_of(path) not in self._state.files
        file = self._sender.file_at(path, address)
        file.is_unplaced, file.own, file.seen = file.is_unplaced or is_new, None, []
        return file

    async def _supersedes(self, file: TrackedFile, new: FileHistory, old: FileHistory) -> bool:
        async def starts_with(edition: Revision, start: Revision) -> bool:
            async with self._contents.open(file, edition) as source:
                return await self._contents.starts_with(source, edition.sha256, start.size, start.sha256)

        grows_by_appends = self._parts.scope.kind_of(file.path) is Kind.TRANSCRIPT
        return await supersedes(new, old, starts_with if grows_by_appends else None)

    async def _consider(
        self, file: TrackedFile, spot: Destination, history: FileHistory, *, is_abandoned: bool
    ) -> None:
        divergences, own = self._divergences, file.own
        following = await divergences.following(file)
        if own is not None and own.descends_from(history):
            return await self._shelves.keep_all(file, history)
        if own is not None and not history.descends_from(own):
            # Without reading a byte, for every later append to a history that is known to have gone another way.
            if copy := next((each for each in file.copies if each.history.descends_from(history)), None):
                return await divergences.show(file, spot, copy)
            if copy := next((each for each in following if history.descends_from(each.history)), None):
                return await divergences.follow(file, spot, copy, history)
        if own is None or await self._supersedes(file, history, own):
            return await self._continue(file, spot, history)
        for known in file.histories:
            if await self._supersedes(file, known, history):
                return await self._shelves.keep_all(file, history)
        for copy in following:
            if await self._supersedes(file, history, copy.history):
                return await divergences.follow(file, spot, copy, history)
        if is_abandoned or not history.has_messages:
            return await self._shelves.keep_all(file, history)
        return await divergences.follow(file, spot, divergences.new_copy(file, history), history)

    async def _continue(self, file: TrackedFile, spot: Destination, history: FileHistory) -> None:
        entry = self._places.entry_like(file.path)
        is_on_disk = entry is not None and entry.on_disk
        if not (entry and entry.current and entry.current.sha256 == history.last.sha256):
            self.placer.check_writable(entry)
        if entry is not None and not is_on_disk and entry.kind is Kind.SIDE_FILE and spot.may_place:
            # The agent uses a name again, so new content under that of a deleted file undoes no deletion.
            file.is_unplaced |= all(version.sha256 != history.last.sha256 for version in entry.versions)
        async with self._contents.open(file, history.last) as source:
            file.taking = history
            self._state.save(file)
            try:
                await self._shelves.keep_earlier(file, history, as_versions=not is_on_disk)
                self._state.save(file)  # With what is lacking, or after a crash all of `taking` would count as held.
                await self.placer.put(file, spot, source, history.last.sha256, history, file.seen[-1:])
            except RiffdError:
                if is_on_disk and not self._parts.journal.unfinished:  # Nothing was written.
                    file.taking = None
                    self._state.files.touch(key_of(file.path))
                raise
        file.own, file.taking = history, None
        self._announce(file, history)

    def _announce(self, file: TrackedFile, history: FileHistory) -> None:
        if (entry := self._places.entry_like(file.path)) is None or not entry.is_main:
            return
        peer, since = self._state.peers.get(history.machine), self._announced_at.get(entry.key, float("-inf"))
        if peer is None or entry.conversation not in peer.card.open or time.monotonic() - since > _EVENT_SECONDS:
            put(self._announced_at, entry.key, time.monotonic(), _EVENT_TIMES_KEPT)
            self._parts.bus.publish(SessionTaken(entry.key, history.host, history.last.size, entry.on_disk))
