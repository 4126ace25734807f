"""Shows another machine's way on beside the file, as a new session or a second memory file, and keeps that current."""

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
from riffd.features.sync.contents import Contents
from riffd.features.sync.events import SessionDiverged
from riffd.features.sync.files import DivergedCopy, TrackedFile
from riffd.features.sync.history import FileHistory
from riffd.features.sync.parts import Parts
from riffd.features.sync.places import Destination, Places, beside, identify_copies, key_of
from riffd.features.sync.placing import Placer
from riffd.features.sync.remote_versions import RemoteVersions
from riffd.features.sync.sending import Sender
from riffd.features.sync.state import SyncState
from riffd.storage.places import has_short_id, is_main, is_shared


def _file_showing(state: SyncState, file: TrackedFile, copy: DivergedCopy) -> TrackedFile | None:
    return state.files.get(key_of(beside(file.path, copy.name))) if copy.name else None


def _is_following(state: SyncState, file: TrackedFile, copy: DivergedCopy) -> bool:
    """Until the user goes on in it."""
    return (shown := _file_showing(state, file, copy)) is None or bool(shown.copy_of)


@dataclass
class Divergences:
    _parts: Parts
    _state: SyncState
    _places: Places
    _contents: Contents
    _sender: Sender
    _placer: Placer
    _shelves: RemoteVersions

    async def following(self, file: TrackedFile) -> list[DivergedCopy]:
        """The copies that may still be written. One that the user took over while it was behind stands for nothing."""
        for shown in [_file_showing(self._state, file, copy) for copy in file.copies]:
            if shown is not None and shown.copy_of:
                await self._sender.record_now(shown.path, shown.address)
        following = [copy for copy in file.copies if _is_following(self._state, file, copy)]
        file.copies = [copy for copy in file.copies if copy in following or copy.shown == copy.history.last.sha256]
        return following

    def new_copy(self, file: TrackedFile, history: FileHistory) -> DivergedCopy:
        copy = DivergedCopy(str(uuid.uuid4()), history)
        if is_shared(file.path):
            stem, suffix = os.path.splitext(os.path.basename(file.path))
            copy.name = f"{stem}.from-{re.sub('[^a-z0-9]', '', history.host.lower())}-{copy.id[:4]}{suffix}"
        elif (entry := self._places.entry_like(file.path)) is not None and entry.is_main:
            copy.name = os.path.basename(entry.agent.writer.as_new_session(file.path, BytesSource(b""), copy.id)[0])
        return copy

    async def follow(self, file: TrackedFile, spot: Destination, copy: DivergedCopy, history: FileHistory) -> None:
        """The exact bytes stay on a shelf, so that the next append costs its own size."""
        await self._shelves.keep_last(file, history, self._shelves.path_of(file, copy.id))
        await self._shelves.keep_earlier(file, history)
        copy.history = history
        if copy not in file.copies:
            file.copies.append(copy)
            identify_copies(file)
        await self.show(file, spot, copy)

    async def show(self, file: TrackedFile, spot: Destination, copy: DivergedCopy) -> None:
        if copy.shown == copy.history.last.sha256:
            return
        is_new, path = not copy.shown, self._shelves.path_of(file, copy.id)
        if copy.name and not self._parts.journal.is_forgotten(beside(file.path, copy.name)):
            path = await self._write(file, spot, copy)
        copy.shown = copy.history.last.sha256
        self._state.save(file)
        if is_new:
            self._announce(file, copy, path)

    async def _write(self, file: TrackedFile, spot: Destination, copy: DivergedCopy) -> str:
        path = beside(file.path, copy.name)
        self._placer.check_writable(self._places.entry_like(path))
        if (shown := _file_showing(self._state, file, copy)) is None:
            named = self._places.bare_address(path)
            shown = self._sender.file_at(
                path, replace(file.address, name=named.name, conversation=named.conversation, branch="")
            )
            shown.copy_of, shown.is_unplaced = os.path.basename(file.path), True
        if (own := self._places.entry_like(file.path)) is not None and own.on_disk:
            spot = Destination(path, own.summary.project, True)
        else:
            spot = spot._replace(path=beside(spot.path, copy.name) if spot.may_place else shown.path)
            if has_short_id(spot.path):
                self._parts.catalog.reserve(spot.path, copy.id)
            shown.address = replace(shown.address, is_gone=spot.project is not None and not spot.may_place)
        async with AsyncExitStack() as stack:
            source = await stack.enter_async_context(self._contents.open(file, copy.history.last))
            if is_main(path):
                source = await self._as_session(stack, file, copy, source)
            sha256, expected = await self._contents.hash_of(source, source.size), shown.copy_hashes
            shown.copy_hashes = (*shown.seen[-1:], sha256)
            self._state.save(file, shown)
            await self._placer.put(shown, spot, source, sha256, copy.history, expected)
        return shown.path

    async def _as_session(self, stack: AsyncExitStack, file: TrackedFile, copy: DivergedCopy, source: Source) -> Source:
        spool = stack.enter_context(self._contents.spool())

        def write() -> None:
            for part in agent_of(file.path).writer.as_new_session(file.path, source, copy.id)[1]:
                spool.write(part)

        await to_thread.run_sync(write)
        return spool

    def _announce(self, file: TrackedFile, copy: DivergedCopy, path: str) -> None:
        host, where = copy.history.host, "is" if os.path.lexists(path) else "is in the archive as"
        message = f"{file.path} went on both here and on {host}. It stays as it is, and theirs {where} {path}"
        # Any other file is of a session that has diverged too, and that is said.
        logger.log("WARNING" if copy.name else "INFO", "sync: {}", message)
        if copy.name and (entry := self._places.entry_like(file.path)) is not None:
            self._parts.bus.publish(SessionDiverged(entry.key, host, path))
            self._parts.notify({"event": "sync_diverged", "message": message, "path": file.path, "copy": path})
