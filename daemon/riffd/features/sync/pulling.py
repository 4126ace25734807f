"""Pulls another machine's history of a file, which is ahead of the local one, behind it, or diverged from it."""

import os
import time

from anyio import to_thread
from msgspec.structs import replace

from riffd.agents import agent_of
from riffd.base.dictionaries import put
from riffd.base.errors import RiffdError
from riffd.features.sync.address import Address
from riffd.features.sync.dependencies import SyncDependencies
from riffd.features.sync.diverging import Divergences
from riffd.features.sync.events import SessionTaken
from riffd.features.sync.group import Group
from riffd.features.sync.history import FileHistory, Revision, supersedes
from riffd.features.sync.notes import FileNote
from riffd.features.sync.placing import Placer, RetryLaterError
from riffd.features.sync.remote_versions import RemoteVersions
from riffd.features.sync.resolver import AddressResolver, Destination, is_project_scoped, key_of
from riffd.features.sync.revision_reader import RevisionReader
from riffd.features.sync.sending import Sender
from riffd.features.sync.state import SyncState
from riffd.features.sync.tracked_file import TrackedFile
from riffd.storage.places import conversation_of, has_short_id, is_unique
from riffd.transcript.agent import FileKind

_EVENT_SECONDS = 60
_EVENT_TIMES_KEPT = 256


class NoProjectError(RiffdError):
    pass


def _require_project(address: Address, destination: Destination) -> None:
    if destination.project is None and is_project_scoped(destination.path):
        raise NoProjectError(f"its project {address.project} is not here; make the folder, or map it in `sync.paths`")


class Puller:
    def __init__(
        self,
        deps: SyncDependencies,
        state: SyncState,
        group: Group,
        resolver: AddressResolver,
        reader: RevisionReader,
        sender: Sender,
    ) -> None:
        self._deps, self._state, self._resolver, self._reader, self._sender = deps, state, resolver, reader, sender
        self.placer = Placer(deps, state, resolver, reader)
        self._remote_versions = RemoteVersions(deps.catalog, group, resolver, reader, self.placer)
        self._divergences = Divergences(deps, state, resolver, reader, sender, self.placer, self._remote_versions)
        self._announced_at: dict[str, float] = {}

    async def pull(self, file_note: FileNote, destination: Destination) -> None:
        """Apply a note about a file. This is safe to interrupt at any point and to run again."""
        self._check_destination(file_note, destination)
        if (identified := await self._identify(file_note, destination)) is None:
            return
        file_note, destination = identified
        file = await self._file_at(destination.path, file_note.address)
        if file.is_unplaced:
            file.address = file_note.address
        newest_first = file_note.histories[::-1]
        for history in sorted(newest_first, key=lambda each: not each.has_messages):
            await self._reconcile(file, destination, history, is_abandoned=history is not file_note.histories[-1])
        if file.is_unplaced:
            await self.placer.place(file)
        if file.history == file_note.histories[-1]:
            self.placer.note_branch(file, file_note.address)
        # While this fails, the note stays pending, although the file itself is up to date.
        for history in file_note.histories:
            await self._remote_versions.keep_missing(file, history)

    async def _identify(self, file_note: FileNote, destination: Destination) -> tuple[FileNote, Destination] | None:
        """Read the whole session id from the file's bytes if the note lacks it, as the notes of earlier releases do.

        Return None if the session turns out to be forgotten or excluded here.
        """
        if is_unique(file_note.address.conversation) or not has_short_id(destination.path):
            return file_note, destination
        file = self._state.files.get(key_of(destination.path)) or TrackedFile(
            subject="", path=destination.path, address=file_note.address
        )
        last, agent = file_note.histories[-1].last, agent_of(destination.path)
        if is_unique(conversation_of(destination.path)) and any(map(last.shared_with, file.revisions)):
            conversation = conversation_of(destination.path)
        else:
            async with self._reader.open(file, last) as source:
                if (whole_id := await to_thread.run_sync(agent.short_ids.whole_id_in, source)) is None:
                    return file_note, destination
            conversation = f"{agent.name}:{whole_id}"
        file_note = replace(file_note, address=replace(file_note.address, conversation=conversation))
        if (found := self._resolver.locate(file_note.address)) is None or self._deps.journal.is_forgotten(found.path):
            return None
        self._check_destination(file_note, found)
        return file_note, found

    def check(self, file_note: FileNote, destination: Destination) -> None:
        """Raise an error if something is already known to block the pull."""
        self._check_destination(file_note, destination)
        self.placer.check_writable(self._resolver.synced_entry(destination.path))

    def _check_destination(self, file_note: FileNote, destination: Destination) -> None:
        _require_project(file_note.address, destination)
        if key_of(destination.path) in self._sender.held_back:
            raise RetryLaterError("an erasure job is not finished with it here; see `riffd status`")

    async def archive(self, file_note: FileNote, destination: Destination) -> None:
        """Store the note's revisions in the archive, and write nothing to the agent's folder."""
        if (identified := await self._identify(file_note, destination)) is None:
            return
        file_note, destination = identified
        file = await self._file_at(destination.path, file_note.address)
        for history in file_note.histories:
            await self._remote_versions.keep_all(file, history)

    async def _file_at(self, path: str, address: Address) -> TrackedFile:
        if (file := await self._sender.record_now(path, address)) is not None:
            return file
        if os.path.lexists(path):
            raise RiffdError(f"{path} is in the way: it is empty, unreadable or no session's file")
        is_new = key_of(path) not in self._state.files
        file = self._sender.file_at(path, address)
        file.is_unplaced, file.history, file.seen = file.is_unplaced or is_new, None, []
        return file

    async def _supersedes(self, file: TrackedFile, new: FileHistory, old: FileHistory) -> bool:
        async def starts_with(revision: Revision, start: Revision) -> bool:
            async with self._reader.open(file, revision) as source:
                return await self._reader.starts_with(source, revision.sha256, start.size, start.sha256)

        grows_by_appends = self._deps.scope.kind_of(file.path) is FileKind.TRANSCRIPT
        return await supersedes(new, old, starts_with if grows_by_appends else None)

    async def _reconcile(
        self, file: TrackedFile, destination: Destination, history: FileHistory, *, is_abandoned: bool
    ) -> None:
        divergences, local = self._divergences, file.history
        following = await divergences.following(file)
        if local is not None and local.descends_from(history):
            return await self._remote_versions.keep_all(file, history)
        if local is not None and not history.descends_from(local):
            # A later append to a history that is already known to have diverged is recognised without reading any
            # bytes.
            if copy := next((each for each in file.copies if each.history.descends_from(history)), None):
                return await divergences.materialize(file, destination, copy)
            if copy := next((each for each in following if history.descends_from(each.history)), None):
                return await divergences.follow(file, destination, copy, history)
        if local is None or await self._supersedes(file, history, local):
            return await self._apply_remote(file, destination, history)
        for known in file.histories:
            if await self._supersedes(file, known, history):
                return await self._remote_versions.keep_all(file, history)
        for copy in following:
            if await self._supersedes(file, history, copy.history):
                return await divergences.follow(file, destination, copy, history)
        if is_abandoned or not history.has_messages:
            return await self._remote_versions.keep_all(file, history)
        return await divergences.follow(file, destination, divergences.new_copy(file, history), history)

    async def _apply_remote(self, file: TrackedFile, destination: Destination, history: FileHistory) -> None:
        entry = self._resolver.synced_entry(file.path)
        is_on_disk = entry is not None and entry.on_disk
        if not (entry and entry.current and entry.current.sha256 == history.last.sha256):
            self.placer.check_writable(entry)
        if entry is not None and not is_on_disk and entry.kind is FileKind.SIDE_FILE and destination.may_place:
            # The agent reuses file names, so new content under a deleted file's name does not undo the deletion.
            file.is_unplaced |= all(version.sha256 != history.last.sha256 for version in entry.versions)
        async with self._reader.open(file, history.last) as source:
            file.pulling = history
            self._state.save(file)
            try:
                await self._remote_versions.keep_earlier(file, history, as_versions=not is_on_disk)
                # Save the missing revisions, or after a crash all of `pulling` would count as archived.
                self._state.save(file)
                await self.placer.put(file, destination, source, history.last.sha256, history, file.seen[-1:])
            except RiffdError:
                if is_on_disk and not self._deps.journal.unfinished:  # Nothing was written.
                    file.pulling = None
                    self._state.files.touch(key_of(file.path))
                raise
        file.history, file.pulling = history, None
        self._announce(file, history)

    def _announce(self, file: TrackedFile, history: FileHistory) -> None:
        if (entry := self._resolver.synced_entry(file.path)) is None or not entry.is_main:
            return
        peer, since = self._state.peers.get(history.machine), self._announced_at.get(entry.key, float("-inf"))
        if peer is None or entry.conversation not in peer.status.open or time.monotonic() - since > _EVENT_SECONDS:
            put(self._announced_at, entry.key, time.monotonic(), _EVENT_TIMES_KEPT)
            self._deps.bus.publish(SessionTaken(entry.key, history.host, history.last.size, entry.on_disk))
