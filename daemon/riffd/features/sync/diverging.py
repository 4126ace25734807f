"""Writes a diverged remote version beside the file, as a new session or a second memory file, and keeps it current."""

import os
import re
import uuid
from contextlib import AsyncExitStack
from dataclasses import dataclass

from anyio import to_thread
from loguru import logger
from msgspec.structs import replace

from riffd.agents import agent_of
from riffd.base.source import BytesSource, Source
from riffd.features.sync.dependencies import SyncDependencies
from riffd.features.sync.events import SessionDiverged
from riffd.features.sync.history import FileHistory
from riffd.features.sync.placing import Placer
from riffd.features.sync.remote_versions import RemoteVersions
from riffd.features.sync.resolver import AddressResolver, Destination, identify_copies, key_of, sibling_path
from riffd.features.sync.revision_reader import RevisionReader
from riffd.features.sync.sending import Sender
from riffd.features.sync.state import SyncState
from riffd.features.sync.tracked_file import DivergedCopy, TrackedFile
from riffd.storage.places import has_short_id, is_main, is_shared


def _tracked_copy(state: SyncState, file: TrackedFile, copy: DivergedCopy) -> TrackedFile | None:
    return state.files.get(key_of(sibling_path(file.path, copy.name))) if copy.name else None


def _is_following(state: SyncState, file: TrackedFile, copy: DivergedCopy) -> bool:
    """Return whether the copy still mirrors the remote version, which it does until the user changes it."""
    return (copy_file := _tracked_copy(state, file, copy)) is None or bool(copy_file.copy_of)


@dataclass
class Divergences:
    _deps: SyncDependencies
    _state: SyncState
    _resolver: AddressResolver
    _reader: RevisionReader
    _sender: Sender
    _placer: Placer
    _remote_versions: RemoteVersions

    async def following(self, file: TrackedFile) -> list[DivergedCopy]:
        """Return the copies that sync may still write.

        A copy that the user changed while it was out of date no longer represents the remote version, and is dropped.
        """
        for copy_file in [_tracked_copy(self._state, file, copy) for copy in file.copies]:
            if copy_file is not None and copy_file.copy_of:
                await self._sender.record_now(copy_file.path, copy_file.address)
        following = [copy for copy in file.copies if _is_following(self._state, file, copy)]
        file.copies = [
            copy for copy in file.copies if copy in following or copy.written_sha256 == copy.history.last.sha256
        ]
        return following

    def new_copy(self, file: TrackedFile, history: FileHistory) -> DivergedCopy:
        copy = DivergedCopy(str(uuid.uuid4()), history)
        if is_shared(file.path):
            stem, suffix = os.path.splitext(os.path.basename(file.path))
            copy.name = f"{stem}.from-{re.sub('[^a-z0-9]', '', history.host.lower())}-{copy.id[:4]}{suffix}"
        elif (entry := self._resolver.synced_entry(file.path)) is not None and entry.is_main:
            copy.name = os.path.basename(entry.agent.writer.as_new_session(file.path, BytesSource(b""), copy.id)[0])
        return copy

    async def follow(
        self, file: TrackedFile, destination: Destination, copy: DivergedCopy, history: FileHistory
    ) -> None:
        """Update a copy to `history`.

        The exact bytes stay in the archive, so that the next append downloads only its new bytes.
        """
        await self._remote_versions.keep_last(file, history, self._remote_versions.path_of(file, copy.id))
        await self._remote_versions.keep_earlier(file, history)
        copy.history = history
        if copy not in file.copies:
            file.copies.append(copy)
            identify_copies(file)
        await self.materialize(file, destination, copy)

    async def materialize(self, file: TrackedFile, destination: Destination, copy: DivergedCopy) -> None:
        if copy.written_sha256 == copy.history.last.sha256:
            return
        is_new, path = not copy.written_sha256, self._remote_versions.path_of(file, copy.id)
        if copy.name and not self._deps.journal.is_forgotten(sibling_path(file.path, copy.name)):
            path = await self._write(file, destination, copy)
        copy.written_sha256 = copy.history.last.sha256
        self._state.save(file)
        if is_new:
            self._announce(file, copy, path)

    async def _write(self, file: TrackedFile, destination: Destination, copy: DivergedCopy) -> str:
        path = sibling_path(file.path, copy.name)
        self._placer.check_writable(self._resolver.synced_entry(path))
        if (copy_file := _tracked_copy(self._state, file, copy)) is None:
            # The copy is synced like any other file: under its own name, and in the original's project.
            named = self._resolver.bare_address(path)
            copy_file = self._sender.file_at(
                path, replace(file.address, name=named.name, conversation=named.conversation, sync_label="")
            )
            copy_file.copy_of, copy_file.is_unplaced = os.path.basename(file.path), True
        if (entry := self._resolver.synced_entry(file.path)) is not None and entry.on_disk:
            destination = Destination(path, entry.summary.project, True, destination.project_there)
        else:
            destination = destination._replace(
                path=sibling_path(destination.path, copy.name) if destination.may_place else copy_file.path
            )
            if has_short_id(destination.path):
                self._deps.catalog.reserve(destination.path, copy.id)
            # If the original is only in the archive although its project exists here, the copy stays there too.
            copy_file.address = replace(
                copy_file.address, is_gone=destination.project is not None and not destination.may_place
            )
        async with AsyncExitStack() as stack:
            source = await stack.enter_async_context(self._reader.open(file, copy.history.last))
            if is_main(path):
                source = await self._as_session(stack, file, copy, source)
            sha256, expected = await self._reader.hash_of(source, source.size), copy_file.copy_hashes
            # These hashes mark sync's own writes. They are saved first, so that a crash is not taken for a user's edit.
            copy_file.copy_hashes = (*copy_file.seen[-1:], sha256)
            self._state.save(file, copy_file)
            await self._placer.put(copy_file, destination, source, sha256, copy.history, expected)
        return copy_file.path

    async def _as_session(self, stack: AsyncExitStack, file: TrackedFile, copy: DivergedCopy, source: Source) -> Source:
        spool = stack.enter_context(self._reader.spool())

        def write() -> None:
            for part in agent_of(file.path).writer.as_new_session(file.path, source, copy.id)[1]:
                spool.write(part)

        await to_thread.run_sync(write)
        return spool

    def _announce(self, file: TrackedFile, copy: DivergedCopy, path: str) -> None:
        host, where = copy.history.host, "is" if os.path.lexists(path) else "is in the archive as"
        message = f"{file.path} was continued both here and on {host}. It stays as it is, and theirs {where} {path}"
        # A file without a named copy belongs to a session that has diverged too, and the warning is about that session.
        logger.log("WARNING" if copy.name else "INFO", "sync: {}", message)
        if copy.name and (entry := self._resolver.synced_entry(file.path)) is not None:
            self._deps.bus.publish(SessionDiverged(entry.key, host, path))
            self._deps.notify({"event": "sync_diverged", "message": message, "path": file.path, "copy": path})
