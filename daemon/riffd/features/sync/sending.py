"""Notes what has become of each file here, and puts the new bytes on the server."""

import os
import secrets
import zlib
from collections.abc import Collection, Iterable

from anyio import to_thread
from msgspec.structs import replace

from riffd.base.errors import RiffdError
from riffd.base.logs import explain
from riffd.base.source import lines
from riffd.features.sync.address import Address
from riffd.features.sync.branches import Branches
from riffd.features.sync.contents import Contents
from riffd.features.sync.files import TrackedFile, Upload
from riffd.features.sync.group import Group
from riffd.features.sync.history import MAX_EDITIONS, FileHistory, Revision, ancestry_after
from riffd.features.sync.migrations import migrate_keys
from riffd.features.sync.notes import Written
from riffd.features.sync.parts import Parts
from riffd.features.sync.places import Places, beside, identify_copies, key_of
from riffd.features.sync.relay import PIECE_BYTES, Relay, StreamChunk
from riffd.features.sync.state import SyncState
from riffd.storage.entry import Entry
from riffd.storage.journal import Change, Content
from riffd.storage.manifest import Version
from riffd.storage.places import has_short_id, is_shared, provisional_conversation
from riffd.surreal.rpc import DatabaseError
from riffd.transcript.agent import Inspector, Kind

_BATCH_BYTES = 4 << 20
_MAX_BOOKKEEPING_BYTES = 1 << 20
_IDLE_HISTORIES_KEPT = 4
_MAX_UNDONE = 32


def title_of(entry: Entry) -> int:
    return zlib.crc32(ascii(entry.summary.title).encode())


class Sender:
    def __init__(self, parts: Parts, state: SyncState, group: Group, places: Places, contents: Contents) -> None:
        self._parts, self._catalog, self._state, self._files = parts, parts.catalog, state, state.files
        self._group, self._places, self._contents = group, places, contents
        migrate_keys(state)
        self._branches = Branches(parts, state, places, lambda key: key in self.held_back)
        self.uploading = dict.fromkeys(key for key, file in state.files.items() if file.uploads)
        self.held_back: set[str] = set()
        """The keys of the files that wait for a redaction."""

    def file_at(self, path: str, address: Address) -> TrackedFile:
        key = key_of(path)
        file = self._files.get(key) or TrackedFile(subject=secrets.token_hex(8), path=path, address=address)
        file.path = path
        identify_copies(file)
        return self._files.put(key, file)

    def is_behind(self, entry: Entry) -> bool:
        """Whether `record` has anything to do for it."""
        if not self._places.is_synced(entry) or key_of(entry.path) in self.held_back:
            return False
        if self._branches.is_due(entry):
            return True
        if self._places.entry_like(entry.path) is not entry:
            return False
        if (file := self._files.get(key_of(entry.path))) is None:
            return self._places.address_of(entry) is not None
        if file.copy_of and not (entry.on_disk or file.is_unplaced) and is_shared(entry.path):
            return True
        is_back = entry.on_disk and (file.is_unplaced or (bool(file.written) and self._is_misaddressed(file, entry)))
        return is_back or file.path != entry.path or [version.sha256 for version in entry.versions] != file.seen

    def _is_misaddressed(self, file: TrackedFile, entry: Entry) -> bool:
        address = self._address_of(entry, file)
        return address is not None and not address.is_gone and address != file.address

    def _address_of(self, entry: Entry, file: TrackedFile | None) -> Address | None:
        """A transcript that was emptied no longer tells its project."""
        address = self._places.address_of(entry)
        if address is not None and not address.project and file is not None:
            return replace(
                file.address, is_gone=address.is_gone, conversation=address.conversation, branch=address.branch
            )
        return address

    async def record_now(self, path: str, address: Address) -> TrackedFile | None:
        """As the file is on the disk at this moment. None if the archive has nothing of it."""
        known = self._places.entry_like(path)
        for each in {path, known.path if known else path}:
            if os.path.lexists(each) or (known is not None and known.on_disk):
                async with self._parts.lock:
                    await self._parts.follow(each)
        if known is not None:
            self._branches.separate(known)
        return await self.record(entry, address) if (entry := self._places.entry_like(path)) else None

    async def record(self, entry: Entry, address: Address | None = None) -> TrackedFile | None:
        """Bring the file's history up to the archive's. `address` is for a file that has none of its own."""
        self._branches.separate(entry)
        entry = self._places.entry_like(entry.path) or entry
        self._follow_rename(entry)
        known = self._files.get(key_of(entry.path))
        if (address := self._address_of(entry, known) or address or (known.address if known else None)) is None:
            return None
        file, versions = self.file_at(entry.path, address), list(entry.versions)
        file.is_unplaced &= not entry.on_disk
        unseen = self._unseen(file, versions)
        if file.first_entry not in self._catalog.entries:
            file.first_entry = entry.key
        if len(self._catalog.copies_of(entry)) > 1:  # What it held earlier may have been sent from another copy.
            sent = {edition.sha256 for edition in file.editions}
            unseen = [version for version in unseen if version is versions[-1] or version.sha256 not in sent]
        if file.copy_of and all(version.sha256 in file.copy_hashes for version in unseen):
            file.seen = [version.sha256 for version in versions]
            if not (entry.on_disk or file.is_unplaced) and is_shared(entry.path):
                self._note_merged(file)
            return file
        file.copy_of, file.copy_hashes = "", ()
        before = list(file.written)
        try:
            for version in unseen:
                await self._account_for(file, entry, version)
            file.seen = [version.sha256 for version in versions]
        finally:
            if file.written != before or (file.written and not address.is_gone and address != file.address):
                file.address = address
                self._post(file)
        return file

    def _post(self, file: TrackedFile) -> None:
        self._group.post(file.subject, Written(file.address, tuple(file.written)))

    def _follow_rename(self, entry: Entry) -> None:
        """A file's key changes when its whole id becomes known, or when a folder that is part of the key has moved."""
        if (key := key_of(entry.path)) in self._files:
            if self._files[key].uploads:
                self.uploading[key] = None
            return
        keys = [key_of(former) for former in reversed(entry.former_paths) if self._places.entry_like(former) is None]
        if has_short_id(entry.path):
            provisional = self._files.get(old := key_of(entry.path, provisional_conversation(entry.path)))
            keys += [old] if provisional and provisional.path in (entry.path, *entry.former_paths) else []
        if (found := next((each for each in keys if each in self._files), None)) is not None:
            self._files.put(key, self._files[found])
            self._files.drop(found)
            self.uploading[key] = None

    @staticmethod
    def _unseen(file: TrackedFile, versions: list[Version]) -> list[Version]:
        seen, unseen = list(file.seen), []
        for version in versions[:-1]:
            seen.remove(version.sha256) if version.sha256 in seen else unseen.append(version)
        return [*unseen, versions[-1]] if unseen or file.seen[-1:] != [versions[-1].sha256] else []

    async def _account_for(self, file: TrackedFile, entry: Entry, version: Version) -> None:
        if (taking := file.taking) is not None:
            if await self._starts_with(entry, version, taking.last):
                file.own, file.taking = taking, None
            elif not entry.on_disk and any(version.sha256 == each.sha256 for each in taking.editions):
                return
        new = Revision.new(version.size, version.sha256)
        if (own := file.own) is None:
            self._write(file, entry, version, (new,))
        elif version.sha256 == own.last.sha256:
            return
        elif await self._starts_with(entry, version, own.last):
            grown = own.last.grown(version.size, version.sha256, file.own_end)
            is_idle = (
                entry.is_main and own.title == title_of(entry) and self._says_nothing(entry, version, own.last.size)
            )
            self._write(file, entry, version, (*own.editions[:-1], grown), own.last.size, is_idle=is_idle)
        elif entry.kind is not Kind.TRANSCRIPT:
            self._write(file, entry, version, (*own.editions, new))
        elif (change := await self._change_between(entry, own.last, version)) is not None:
            is_idle = change.actor == "daemon" and self._says_nothing(entry, version, change.after.size)
            self._write(file, entry, version, (*own.editions, new), is_idle=is_idle and own.title == title_of(entry))
        elif (is_whole := await self._keeps_all(file, entry, own.last, version)) is not None:
            is_idle = is_whole and own.title == title_of(entry) and await self._is_only_localised(file, entry, version)
            is_whole = is_whole or await self._goes_on_in_a_branch(own, entry)
            self._write(file, entry, version, (*own.editions, new) if is_whole else (new,), is_idle=is_idle)

    async def _goes_on_in_a_branch(self, own: FileHistory, entry: Entry) -> bool:
        """Whether what was sent last came from another copy here, which is now synced as a file of its own.

        The other machines then lose nothing by replacing it. That is left to them if they added any of its turns.
        """
        if own.machine == self._state.own.machine and len(own.last.runs) == 1:
            for copy in filter(self._places.is_synced, self._catalog.copies_of(entry)):
                if copy.branch != entry.branch and await self._starts_with(copy, copy.versions[-1], own.last):
                    return True
        return False

    async def _is_only_localised(self, file: TrackedFile, entry: Entry, version: Version) -> bool:
        """It never started with the bytes that came, since it names this machine's folder, and has no more messages."""
        if file.own is None or self._places.sent_shelf(entry.path) is None:
            return False
        async with self._contents.held(file, file.own.last) as sent:
            if sent is None:
                return False
            summary = await to_thread.run_sync(lambda: Inspector(entry.agent, ()).read(sent).summarise(sent))
        return version.messages == summary.messages

    async def _starts_with(self, entry: Entry, version: Version, start: Revision | Content) -> bool:
        with self._catalog.open(entry, version) as stored:
            return await self._contents.starts_with(stored, version.sha256, start.size, start.sha256)

    def _says_nothing(self, entry: Entry, version: Version, start: int) -> bool:
        if version.size - start > _MAX_BOOKKEEPING_BYTES:
            return False
        with self._catalog.open(entry, version) as stored:
            if start < version.size and stored.read(start - 1, 2).find(b"\n") < 0:
                return False  # It ends a line that was begun before, and may be a message.
            records = (entry.agent.records.read_record(line) for _, line in lines(stored, start))
            return all(record is None or record.made_by_riffd for record in records)

    async def _change_between(self, entry: Entry, old: Revision, version: Version) -> Change | None:
        """A repair or its undo. To put a whole other version in place may take turns away, and proves nothing."""
        for change in reversed(self._parts.journal.of(entry.key)):
            if {"sync", "restore"} & {*change.rules}:
                continue
            if change.before.sha256 == old.sha256 and await self._starts_with(entry, version, change.after):
                return change
        return None

    async def _keeps_all(self, file: TrackedFile, entry: Entry, old: Revision, version: Version) -> bool | None:
        """Whether a rewrite by some other program lost no message. None if it only cut the end off: that is no news."""
        async with self._contents.held(file, old) as before:
            if before is None:
                return False
            if await self._contents.starts_with(before, old.sha256, version.size, version.sha256):
                return None
            inspector = Inspector(entry.agent, ())
            with self._catalog.open(entry, version) as after:
                return not await to_thread.run_sync(lambda: inspector.read(after).count_lost(inspector.read(before)))

    def _write(
        self,
        file: TrackedFile,
        entry: Entry,
        version: Version,
        editions: tuple[Revision, ...],
        sent: int = 0,
        *,
        is_idle: bool = False,
        merged: FileHistory | None = None,
    ) -> None:
        continued = file.own if file.own and any(each.extends(file.own.last) for each in editions) else None
        undone = self.undone_elsewhere(file, entry) | self._parts.journal.undone_issues([entry.key])
        file.own = own = FileHistory(
            editions[-MAX_EDITIONS:],
            self._state.own.machine,
            self._parts.settings.host_name,
            entry.modified_at,
            entry.mode,
            entry.kind is not Kind.TRANSCRIPT or version.messages > 0,
            file.own.last_said if is_idle and file.own else None,
            title_of(entry),
            tuple(issue.key for issue in entry.issues if issue.key in undone)[:_MAX_UNDONE],
            ancestry_after(filter(None, (merged, continued)), file.own_stage if file.own_end else None),
            file.own.last_said_stage if is_idle and file.own else None,
        )
        abandoned = [earlier for earlier in file.written if not own.descends_from(earlier)]
        surplus = [earlier for earlier in abandoned if own.has_all_said_in(earlier)][:-_IDLE_HISTORIES_KEPT]
        file.written = [*(earlier for earlier in abandoned if earlier not in surplus), own]
        file.own_end, file.own_stage = own.last.runs[-1], own.stage
        self._queue(file, [Upload(own.last, sent, own.last.size)])

    def undone_elsewhere(self, file: TrackedFile, entry: Entry) -> set[str]:
        """The keys of its issues whose repair was undone, though this machine's journal does not name them."""
        journal, keys = self._parts.journal, {issue.key for issue in entry.issues}
        if file.own is None:
            return set()
        last = next(reversed(journal.of(entry.key)), None)
        if last and last.undoes and "sync" in last.rules and last.before.sha256 == file.own.last.sha256:
            return keys  # The repair was another machine's, and came whole.
        return keys.intersection(file.own.undone) - journal.undone_issues([entry.key])

    def _queue(self, file: TrackedFile, uploads: Iterable[Upload]) -> None:
        file.uploads = list(dict.fromkeys([*file.uploads, *uploads]))
        if file.uploads:
            self.uploading[key := key_of(file.path)] = None
            self._files.touch(key)

    def _note_merged(self, shown: TrackedFile) -> None:
        """To delete the other machine's version of a memory file is to say that this one holds what counts."""
        file = self._files.get(key := key_of(beside(shown.path, shown.copy_of)))
        self._files.put(key_of(shown.path), replace(shown, copy_of="", copy_hashes=()))
        copy = next((c for c in file.copies if c.name == os.path.basename(shown.path)), None) if file else None
        if file is None or copy is None:
            return
        file.copies.remove(copy)
        self._files.touch(key)
        if file.own and not file.own.descends_from(copy.history) and (entry := self._places.entry_like(file.path)):
            again = Revision.new(file.own.last.size, file.own.last.sha256)
            theirs = (each for each in copy.history.editions if each not in file.own.editions)
            self._write(file, entry, entry.versions[-1], (*file.own.editions, *theirs, again), merged=copy.history)
            self._post(file)

    def post_taken_histories(self, keys: Iterable[str]) -> None:
        """Posts what other machines wrote of these files, since their own notes are gone and may never come back."""
        for key in (key for key in keys if key not in self.held_back):
            if (file := self._files.get(key)) is not None and file.own and not file.copy_of:
                earlier = (*(copy.history for copy in file.copies), *file.written)
                written = [*dict.fromkeys(each for each in earlier if not file.own.descends_from(each)), file.own]
                if written != file.written:
                    file.written = written
                    self._files.touch(key)
                    self._post(file)

    def send_again(self, streams: Collection[str] | None = None) -> None:
        """These streams, or else all that this machine's notes name."""
        if streams is None:
            bodies = (held.note.body for held in self._state.posted.values())
            streams = {stream for body in bodies if isinstance(body, Written) for stream in body.streams}
        for file in self._files.values() if streams else ():
            longest: dict[str, Upload] = {}
            for edition in file.editions:
                for stream, start, end in edition.spans():
                    if stream in streams and (stream not in longest or end > longest[stream].end):
                        longest[stream] = Upload(edition, start, end)
            self._queue(file, longest.values())

    async def upload(self, relay: Relay) -> None:
        """A stream's bytes are fixed on this disk before any of them leave it."""
        if not self.uploading:
            return
        self._state.commit()
        batch, in_batch = list[StreamChunk](), list[str]()

        async def flush() -> None:
            if batch:
                await relay.put(batch)
            for key in in_batch:
                self._files[key].uploads = []
                self._files.touch(key)
                del self.uploading[key]
            batch.clear()
            in_batch.clear()

        for key in list(self.uploading):
            if (file := self._files.get(key)) is None:
                del self.uploading[key]
                continue
            try:
                may_send = self._parts.scope.covers(file.path) and key not in self.held_back
                for edition, start, end in file.uploads if may_send else ():
                    async with self._contents.held(file, edition) as source:
                        if source is None:
                            continue  # It was pruned. Whoever needs it asks, and another machine may have it.
                        for stream, first, last in edition.spans(start, end):
                            for offset in range(first, last, PIECE_BYTES):
                                batch.append(
                                    StreamChunk(stream, offset, source.read(offset, min(PIECE_BYTES, last - offset)))
                                )
                                if sum(len(piece.data) for piece in batch) >= _BATCH_BYTES:
                                    await flush()
            except DatabaseError:
                raise
            except (RiffdError, OSError) as error:
                self._parts.problems.report(f"sync, sending {file.path}", explain(error))
            in_batch.append(key)
        await flush()
