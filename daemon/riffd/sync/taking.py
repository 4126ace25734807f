"""Decides what becomes of another machine's history of a file: it continues ours, is behind it, or went another way."""

import os
import re
import uuid
from collections.abc import Iterable
from contextlib import AsyncExitStack

from anyio import to_thread
from loguru import logger
from msgspec.structs import replace

from riffd.agents import agent_of
from riffd.errors import RiffdError
from riffd.sessions.events import EntryChanged
from riffd.sessions.places import is_main, is_shared
from riffd.sync.contents import Contents
from riffd.sync.events import SessionDiverged, SessionTaken
from riffd.sync.group import Group
from riffd.sync.history import Edition, History, supersedes
from riffd.sync.notes import Address, Written
from riffd.sync.parts import Parts
from riffd.sync.places import Places, Spot, beside, is_of_a_project, key_of, shelf_path
from riffd.sync.placing import Placer
from riffd.sync.relay import MissingError
from riffd.sync.sending import Sender
from riffd.sync.state import Copy, File, State
from riffd.transcript.agent import Kind
from riffd.transcript.source import BytesSource, Source

_EARLIER = "earlier"


class NoProjectError(RiffdError):
    pass


class Taker:
    def __init__(
        self, parts: Parts, state: State, group: Group, places: Places, contents: Contents, sender: Sender
    ) -> None:
        self._parts, self._state, self._files, self._group = parts, state, state.files, group
        self._places, self._contents, self._sender = places, contents, sender
        self._placer = Placer(parts, places, contents)

    async def take(self, written: Written, spot: Spot) -> None:
        """It may be cut short anywhere, and run again."""
        if spot.project is None and is_of_a_project(spot.path):
            raise NoProjectError(f"its project {written.address.project} is not on this machine")
        file = await self._up_to_date(spot.path, written.address)
        if file.is_unplaced:
            file.address = written.address
        for history in reversed(written.histories):
            await self._consider(file, spot, history, is_abandoned=history is not written.histories[-1])
        if file.is_unplaced:
            await self.place(file)
        await self._fetch_lacking(file, written)

    async def hold(self, written: Written, spot: Spot) -> None:
        """Only into the archive."""
        file = await self._up_to_date(spot.path, written.address)
        for history in written.histories:
            await self._shelve(file, history, history.editions)

    async def _up_to_date(self, path: str, address: Address) -> File:
        entry = self._places.entry_like(path)
        for each in {path, entry.path if entry else path}:
            if os.path.lexists(each) or (entry is not None and entry.on_disk):
                async with self._parts.lock:
                    await self._parts.follow(each)
        if (entry := self._places.entry_like(path)) and (file := await self._sender.record(entry, address)):
            return file
        if os.path.lexists(path):
            raise RiffdError(f"{path} is in the way: it is empty, unreadable or no session's file")
        is_new = key_of(path) not in self._files
        file = self._sender.file_at(path, address)
        file.is_unplaced, file.own, file.seen = file.is_unplaced or is_new, None, []
        return file

    async def _supersedes(self, file: File, new: History, old: History) -> bool:
        async def starts_with(edition: Edition, start: Edition) -> bool:
            async with self._contents.open(file, edition) as source:
                return await self._contents.starts_with(source, edition.sha256, start.size, start.sha256)

        return await supersedes(
            new, old, starts_with if self._parts.scope.kind_of(file.path) is Kind.TRANSCRIPT else None
        )

    async def _consider(self, file: File, spot: Spot, history: History, *, is_abandoned: bool) -> None:
        for each in list(file.copies):
            await self._note_adoption(file, each)
        file.copies = [
            each for each in file.copies if each.shown == each.history.last.sha256 or self.follows(file, each)
        ]
        following = [copy for copy in file.copies if self.follows(file, copy)]
        own = file.own
        if own is not None and own.descends_from(history):
            return await self._shelve(file, history, history.editions)
        if own is not None and not history.descends_from(own):
            # Without reading a byte, for every later append to a history that is known to have gone another way.
            if copy := next((each for each in file.copies if each.history.descends_from(history)), None):
                return await self._show(file, spot, copy)
            if copy := next((each for each in following if history.descends_from(each.history)), None):
                return await self._follow(file, spot, copy, history)
        if own is None or await self._supersedes(file, history, own):
            return await self._continue(file, spot, history)
        for known in file.histories:
            if await self._supersedes(file, known, history):
                return await self._shelve(file, history, history.editions)
        for copy in following:
            if await self._supersedes(file, history, copy.history):
                return await self._follow(file, spot, copy, history)
        if is_abandoned or not history.has_messages:
            return await self._shelve(file, history, history.editions)
        return await self._follow(file, spot, self._new_copy(file, history), history)

    async def _continue(self, file: File, spot: Spot, history: History) -> None:
        entry = self._places.entry_like(file.path)
        is_on_disk = entry is not None and entry.on_disk
        if not (entry and entry.current and entry.current.sha256 == history.last.sha256):
            self._placer.check_writable(entry)
        async with AsyncExitStack() as stack:
            source = await stack.enter_async_context(self._contents.open(file, history.last))
            if is_on_disk:
                await self._shelve(file, history, history.editions[:-1], may_lack=True)
            file.taking = history
            self._save(file)
            try:
                if not is_on_disk:
                    await self._shelve(file, history, history.editions[:-1], may_lack=True, path=file.path)
                await self._put(file, spot, source, history.last.sha256, history, file.seen[-1:])
            except RiffdError:
                file.taking = None if is_on_disk and not self._parts.journal.unfinished else history
                raise
        file.own, file.taking = history, None
        self._note_as_seen(file, history.last.sha256)
        if (entry := self._places.entry_like(file.path)) is not None and entry.is_main:
            peer = self._state.peers.get(history.machine)
            if peer is None or entry.conversation not in peer.card.open:
                self._parts.bus.publish(SessionTaken(entry.key, history.host, history.last.size, entry.on_disk))

    async def _put(
        self, file: File, spot: Spot, source: Source, sha256: str, history: History, expected: Iterable[str]
    ) -> None:
        entry = self._places.entry_like(file.path)
        if entry is not None and entry.on_disk:
            await self._placer.update(entry, list(expected), source, sha256, history)
        elif file.is_unplaced and spot.may_place and self._parts.settings.mode != "observe":
            if not history.has_messages:  # The follower might not know it for a transcript, and leave it out.
                await self._placer.archive(file.path, source, history)
            await self._placer.create(file, spot, source, history)
            self._files.drop(key_of(file.path))
            file.path, file.is_unplaced = spot.path, False
        else:
            entry = await self._placer.archive(file.path, source, history)
            if file.is_unplaced:
                self._placer.note_project(
                    entry, spot if entry.path == spot.path else spot._replace(project=None), file.address
                )
                self._parts.catalog.save(entry)
        self._files.put(key_of(file.path), file)

    def _note_as_seen(self, file: File, sha256: str) -> None:
        """All but what a client has added since."""
        if (entry := self._places.entry_like(file.path)) is not None:
            hashes = [version.sha256 for version in entry.versions]
            file.seen = hashes if hashes[-1] == sha256 else hashes[:-1]
            self._parts.bus.publish(EntryChanged(entry.key))

    def _save(self, file: File) -> None:
        self._files.put(key_of(file.path), file)
        self._state.commit()

    async def place(self, file: File) -> None:
        """A file that has waited in the archive, if it has a place by now."""
        spot, entry = self._places.locate(file.address), self._places.entry_like(file.path)
        if spot is None or not spot.may_place or entry is None or entry.on_disk or entry.current is None:
            return
        if self._parts.settings.mode != "observe" and not os.path.lexists(spot.path):
            history = History((), "", "", entry.modified_at, entry.mode)
            with self._parts.catalog.open(entry, entry.current) as stored:
                await self._put(file, spot, stored, entry.current.sha256, history, ())

    async def _shelve(
        self, file: File, history: History, editions: Iterable[Edition], *, may_lack: bool = False, path: str = ""
    ) -> None:
        """See that the archive holds these editions, on a shelf unless `path` names an entry."""
        known = file.editions
        for edition in (each for each in editions if each not in known and not any(k.extends(each) for k in known)):
            try:
                await self._archive(file, history, edition, path or self._shelf(file, _EARLIER))
            except MissingError as missing:
                if not may_lack:
                    raise
                self._group.ask_for(missing.streams)
                file.lacking = list(dict.fromkeys([*file.lacking, edition]))

    def _shelf(self, file: File, label: str) -> str:
        """It stays where it was made, though the file moves."""
        name = os.path.basename(path := shelf_path(file.path, label))
        return next((entry.path for entry in self._places.holders_of(file.path) if entry.name == name), path)

    async def _archive(self, file: File, history: History, edition: Edition, path: str) -> None:
        async with self._contents.held(file, edition) as held:
            is_held = held is not None
        if not is_held:
            async with self._contents.open(file, edition) as source:
                entry = await self._placer.archive(path, source, history, None if path == file.path else Kind.SIDE_FILE)
            if path == file.path and edition != history.last:  # It ended in a rewrite that lost nothing.
                entry.outgrown += (entry.versions[-1].number,)
        if path != file.path:
            file.shelved = [*(each for each in file.shelved if not edition.extends(each)), edition]
        file.lacking = [each for each in file.lacking if each != edition]

    async def _fetch_lacking(self, file: File, written: Written) -> None:
        """Until it succeeds the note stays due, though the file itself is up to date."""
        for history in written.histories:
            for edition in (each for each in history.editions if each in file.lacking):
                await self._archive(file, history, edition, self._shelf(file, _EARLIER))

    def _new_copy(self, file: File, history: History) -> Copy:
        copy_id = str(uuid.uuid4())
        stem, suffix = os.path.splitext(os.path.basename(file.path))
        if is_shared(file.path):
            return Copy(
                copy_id, history, f"{stem}.from-{re.sub(r'[^a-z0-9]', '', history.host.lower())}-{copy_id[:4]}{suffix}"
            )
        entry = self._places.entry_like(file.path)
        if entry is None or not (entry.is_main and is_main(file.path)):
            return Copy(copy_id, history)
        return Copy(
            copy_id, history, os.path.basename(entry.agent.as_new_session(file.path, BytesSource(b""), copy_id)[0])
        )

    def path_of_copy(self, file: File, copy: Copy) -> str:
        if not copy.name:
            return self._shelf(file, copy.history.last.runs[0].stream[:8])
        return shown.path if (shown := self._shown_by(file, copy)) else beside(file.path, copy.name)

    def _shown_by(self, file: File, copy: Copy) -> File | None:
        return self._files.get(key_of(beside(file.path, copy.name))) if copy.name else None

    def follows(self, file: File, copy: Copy) -> bool:
        """Until the user goes on in it."""
        return (shown := self._shown_by(file, copy)) is None or bool(shown.copy_of)

    async def _note_adoption(self, file: File, copy: Copy) -> None:
        if (shown := self._shown_by(file, copy)) is not None and shown.copy_of:
            if (entry := self._places.entry_like(shown.path)) is not None and entry.on_disk:
                async with self._parts.lock:
                    await self._parts.follow(entry.path)
            elif os.path.lexists(shown.path):
                async with self._parts.lock:
                    await self._parts.follow(shown.path)
            if (entry := self._places.entry_like(shown.path)) is not None:
                await self._sender.record(entry, shown.address)

    async def _follow(self, file: File, spot: Spot, copy: Copy, history: History) -> None:
        await self._archive(file, history, history.last, self._shelf(file, history.last.runs[0].stream[:8]))
        await self._shelve(file, history, history.editions[:-1], may_lack=True)
        copy.history = history
        if copy not in file.copies:
            file.copies.append(copy)
        await self._show(file, spot, copy)

    async def _show(self, file: File, spot: Spot, copy: Copy) -> None:
        history, is_new, path = copy.history, not copy.shown, self.path_of_copy(file, copy)
        if copy.shown == history.last.sha256:
            return
        if copy.name and not self._parts.journal.is_forgotten(path):
            entry = self._places.entry_like(path)
            self._placer.check_writable(entry)
            if (shown := self._shown_by(file, copy)) is None:
                named = self._places.bare_address(path)
                address = replace(file.address, name=named.name, conversation=named.conversation)
                shown = self._sender.file_at(path, address)
                shown.copy_of, shown.is_unplaced = os.path.basename(file.path), True
            own = self._places.entry_like(file.path)
            is_here = own is not None and own.on_disk
            place = (
                Spot(path, own.summary.project if own else None, True) if is_here else self._spot_of(shown, spot, copy)
            )
            async with AsyncExitStack() as stack:
                source = await stack.enter_async_context(self._contents.open(file, history.last))
                if is_main(path):
                    source = await self._as_session(stack, file, copy, source)
                sha256, expected = await self._contents.hash_of(source, source.size), shown.copy_hashes
                shown.copy_hashes = (*shown.seen[-1:], sha256)
                self._files.touch(key_of(shown.path))
                self._save(file)
                await self._put(shown, place, source, sha256, history, expected)
            self._note_as_seen(shown, sha256)
            path = shown.path
        copy.shown = history.last.sha256
        self._save(file)
        if is_new:
            self._announce(file, history, path)

    @staticmethod
    def _spot_of(shown: File, spot: Spot, copy: Copy) -> Spot:
        return spot._replace(path=beside(spot.path, copy.name)) if spot.may_place else spot._replace(path=shown.path)

    async def _as_session(self, stack: AsyncExitStack, file: File, copy: Copy, source: Source) -> Source:
        spool, agent = stack.enter_context(self._contents.spool()), agent_of(file.path)

        def write() -> None:
            for part in agent.as_new_session(file.path, source, copy.id)[1]:
                spool.write(part)

        await to_thread.run_sync(write)
        return spool

    def _announce(self, file: File, history: History, path: str) -> None:
        where = "is" if os.path.lexists(path) else "is in the archive as"
        message = f"{file.path} went on both here and on {history.host}. It stays as it is, and theirs {where} {path}"
        if not (is_main(file.path) or is_shared(file.path)):
            return logger.info("sync: {}", message)  # Its session has diverged too, and that is said.
        logger.warning("sync: {}", message)
        if (entry := self._places.entry_like(file.path)) is not None:
            self._parts.bus.publish(SessionDiverged(entry.key, history.host, path))
        self._parts.notify({"event": "sync_diverged", "message": message, "path": file.path, "copy": path})
        return None
