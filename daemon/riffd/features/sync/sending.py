"""Records local changes in each file's history, and uploads the new bytes to the server."""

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
from riffd.features.sync.dependencies import SyncDependencies
from riffd.features.sync.group import Group
from riffd.features.sync.history import MAX_REVISIONS, FileHistory, Revision, ancestry_after, streams_of
from riffd.features.sync.labels import CopyLabels
from riffd.features.sync.migrations import migrate_keys, migrate_writers
from riffd.features.sync.notes import FileNote, Withdrawn
from riffd.features.sync.relay import STREAM_CHUNK_BYTES, Relay, StreamChunk
from riffd.features.sync.resolver import AddressResolver, identify_copies, key_of, sibling_path
from riffd.features.sync.revision_reader import RevisionReader
from riffd.features.sync.state import SyncState
from riffd.features.sync.tracked_file import TrackedFile, Upload
from riffd.storage.entry import Entry
from riffd.storage.journal import Change, Content
from riffd.storage.manifest import Version
from riffd.storage.places import has_short_id, is_shared, provisional_conversation
from riffd.surreal.rpc import DatabaseError
from riffd.transcript.agent import FileKind, Inspector

_BATCH_BYTES = 4 << 20
_MAX_BOOKKEEPING_BYTES = 1 << 20
_IDLE_HISTORIES_KEPT = 4
_MAX_UNDONE = 32


def title_checksum(entry: Entry) -> int:
    return zlib.crc32(ascii(entry.summary.title).encode())


class Sender:
    def __init__(
        self, deps: SyncDependencies, state: SyncState, group: Group, resolver: AddressResolver, reader: RevisionReader
    ) -> None:
        self._deps, self._catalog, self._state, self._files = deps, deps.catalog, state, state.files
        self._group, self._resolver, self._reader = group, resolver, reader
        migrate_keys(state)
        migrate_writers(state, deps.catalog, deps.settings.host_name)
        self._labels = CopyLabels(deps, state, resolver, lambda key: key in self.held_back)
        self.uploading = dict.fromkeys(key for key, file in state.files.items() if file.uploads)
        self.held_back: set[str] = set()
        """The keys of the files that are not synced until an erasure job has finished with them."""

    def file_at(self, path: str, address: Address) -> TrackedFile:
        key = key_of(path)
        file = self._files.get(key) or TrackedFile(subject=secrets.token_hex(8), path=path, address=address)
        file.path = path
        identify_copies(file)
        return self._files.put(key, file)

    def is_behind(self, entry: Entry) -> bool:
        """Return whether `record` has anything to do for the entry."""
        if not self._resolver.is_synced(entry) or key_of(entry.path) in self.held_back:
            return False
        if self._labels.is_due(entry):
            return True
        if self._resolver.synced_entry(entry.path) is not entry:
            return False
        if (file := self._files.get(key_of(entry.path))) is None:
            return self._resolver.address_of(entry) is not None
        if file.copy_of and not (entry.on_disk or file.is_unplaced) and is_shared(entry.path):
            return True
        is_back = entry.on_disk and (
            file.is_unplaced or (bool(file.posted_histories) and self._is_misaddressed(file, entry))
        )
        return is_back or file.path != entry.path or [version.sha256 for version in entry.versions] != file.seen

    def _is_misaddressed(self, file: TrackedFile, entry: Entry) -> bool:
        address = self._address_of(entry, file)
        return address is not None and not address.is_gone and address != file.address

    def _address_of(self, entry: Entry, file: TrackedFile | None) -> Address | None:
        """Return the entry's address.

        A transcript that was emptied no longer names its project, so it keeps the old one.
        """
        address = self._resolver.address_of(entry)
        if address is not None and not address.project and file is not None:
            return replace(
                file.address, is_gone=address.is_gone, conversation=address.conversation, sync_label=address.sync_label
            )
        return address

    async def record_now(self, path: str, address: Address) -> TrackedFile | None:
        """Archive and record the file as it is on disk now. Return None if the archive has no version of it."""
        known = self._resolver.synced_entry(path)
        for each in {path, known.path if known else path}:
            if os.path.lexists(each) or (known is not None and known.on_disk):
                async with self._deps.lock:
                    await self._deps.follow(each)
        if known is not None:
            self._labels.separate(known)
        return await self.record(entry, address) if (entry := self._resolver.synced_entry(path)) else None

    async def record(self, entry: Entry, address: Address | None = None) -> TrackedFile | None:
        """Update the file's history from the archive. `address` is the fallback for a file that has no address."""
        self._labels.separate(entry)
        entry = self._resolver.synced_entry(entry.path) or entry
        self._follow_rename(entry)
        known = self._files.get(key_of(entry.path))
        if (address := self._address_of(entry, known) or address or (known.address if known else None)) is None:
            return None
        file, versions = self.file_at(entry.path, address), list(entry.versions)
        file.is_unplaced &= not entry.on_disk
        unseen = self._unseen(file, versions)
        if file.first_entry not in self._catalog.entries:
            file.first_entry = entry.key
        if len(self._catalog.copies_of(entry)) > 1:  # Its earlier versions may have been sent from another copy.
            sent = {revision.sha256 for revision in file.revisions}
            unseen = [version for version in unseen if version is versions[-1] or version.sha256 not in sent]
        if file.copy_of and all(version.sha256 in file.copy_hashes for version in unseen):
            file.seen = [version.sha256 for version in versions]
            if not (entry.on_disk or file.is_unplaced) and is_shared(entry.path):
                self._note_merged(file)
            return file
        file.copy_of, file.copy_hashes = "", ()
        before = list(file.posted_histories)
        try:
            for version in unseen:
                await self._record_version(file, entry, version)
            file.seen = [version.sha256 for version in versions]
        finally:
            if file.posted_histories != before or (
                file.posted_histories and not address.is_gone and address != file.address
            ):
                file.address = address
                self.post(file)
        return file

    def post(self, file: TrackedFile) -> None:
        """Post the file's histories. Its note is withdrawn if it has none, or if its project is excluded."""
        file.is_withheld = self._resolver.is_excluded(file)
        self._files.touch(key_of(file.path))
        is_offered = bool(file.posted_histories) and not file.is_withheld
        note = FileNote(file.address, tuple(file.posted_histories)) if is_offered else Withdrawn()
        self._group.post(file.subject, note)

    def apply_exclusions(self) -> None:
        """Withdraw the notes about excluded projects, and post those of projects that are no longer excluded.

        A note names its project, and a machine that has one would wait forever for bytes that are not sent.
        """
        streams, subjects = set[str](), set[str]()
        for file in self._files.values():
            subjects.add(file.subject)
            if file.posted_histories and file.is_withheld != self._resolver.is_excluded(file):
                self.post(file)
                streams |= set() if file.is_withheld else streams_of(file.revisions)
        self.send_again(streams)
        for subject in self._state.posted.keys() - subjects:  # A rekey took these notes over from other machines.
            body = self._state.posted[subject].note.body
            if isinstance(body, FileNote) and self._resolver.excludes(body.address):
                self._group.post(subject, Withdrawn())

    def _follow_rename(self, entry: Entry) -> None:
        """Move the file's state to its new key.

        A file's key changes when its whole id becomes known, or when a folder that is part of the key has moved.
        """
        if (key := key_of(entry.path)) in self._files:
            if self._files[key].uploads:
                self.uploading[key] = None
            return
        keys = [
            key_of(former) for former in reversed(entry.former_paths) if self._resolver.synced_entry(former) is None
        ]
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

    async def _record_version(self, file: TrackedFile, entry: Entry, version: Version) -> None:
        if (pulling := file.pulling) is not None:
            if await self._starts_with(entry, version, file.as_local(pulling.last)):
                file.history, file.pulling = pulling, None
            elif not entry.on_disk and any(version.sha256 == each.sha256 for each in pulling.revisions):
                return
        new = Revision.new(version.size, version.sha256)
        if (history := file.history) is None:
            self._record_history(file, entry, version, (new,))
        elif version.sha256 in (history.last.sha256, (last := file.as_local(history.last)).sha256):
            return
        elif start := await self._appended_to(entry, version, last, history.last):
            grown = await self._grown(file, entry, version, history.last, is_adapted=start is not history.last)
            is_idle = (
                entry.is_main
                and history.title == title_checksum(entry)
                and self._has_no_new_messages(entry, version, start.size)
            )
            self._record_history(
                file, entry, version, (*history.revisions[:-1], grown), history.last.size, is_idle=is_idle
            )
        elif entry.kind is not FileKind.TRANSCRIPT:
            self._record_history(file, entry, version, (*history.revisions, new))
        elif (change := await self._change_between(entry, last, version)) is not None:
            is_idle = change.actor == "daemon" and self._has_no_new_messages(entry, version, change.after.size)
            self._record_history(
                file,
                entry,
                version,
                (*history.revisions, new),
                is_idle=is_idle and history.title == title_checksum(entry),
            )
        elif (is_whole := await self._keeps_all_messages(file, entry, last, version)) is not None:
            is_idle = (
                is_whole
                and history.title == title_checksum(entry)
                and await self._is_only_localised(file, entry, version)
            )
            is_whole = is_whole or await self._continues_under_another_label(history, entry)
            self._record_history(
                file, entry, version, (*history.revisions, new) if is_whole else (new,), is_idle=is_idle
            )

    async def _appended_to(self, entry: Entry, version: Version, *starts: Revision) -> Revision | None:
        for start in dict.fromkeys(starts):
            if await self._starts_with(entry, version, start):
                return start
        return None

    async def _grown(
        self, file: TrackedFile, entry: Entry, version: Version, old: Revision, *, is_adapted: bool
    ) -> Revision:
        """Return the shared revision after a local append."""
        if not is_adapted or (adaptation := file.adaptation_of(old)) is None:
            return old.grown(version.size, version.sha256, file.local_stream_end)
        with self._catalog.open(entry, version) as stored:
            shared = adaptation.shared_bytes(stored)
            sha256 = await self._reader.hash_of(shared, shared.size, old.size, old.sha256)
        grown = old.grown(shared.size, sha256, file.local_stream_end)
        file.keep_adaptation(replace(adaptation, revision=grown, local=Revision.new(version.size, version.sha256)))
        return grown

    async def _continues_under_another_label(self, history: FileHistory, entry: Entry) -> bool:
        """Return whether the last revision came from another local copy, which is now synced as a separate file.

        The other machines then lose nothing by replacing it. If they added any of its turns, they decide for
        themselves.
        """
        if history.machine == self._state.local.machine and len(history.last.runs) == 1:
            for copy in filter(self._resolver.is_synced, self._catalog.copies_of(entry)):
                if copy.sync_label != entry.sync_label and await self._starts_with(
                    copy, copy.versions[-1], history.last
                ):
                    return True
        return False

    async def _is_only_localised(self, file: TrackedFile, entry: Entry, version: Version) -> bool:
        """Return whether the version differs from the received bytes only in naming this machine's folder.

        Such a version never starts with the received bytes, so the numbers of messages are compared instead.
        """
        if file.history is None or self._resolver.as_received_path(entry.path) is None:
            return False
        async with self._reader.open_archived(file, file.history.last) as sent:
            if sent is None:
                return False
            summary = await to_thread.run_sync(lambda: Inspector(entry.agent, ()).read(sent).summarise(sent))
        return version.messages == summary.messages

    async def _starts_with(self, entry: Entry, version: Version, start: Revision | Content) -> bool:
        with self._catalog.open(entry, version) as stored:
            return await self._reader.starts_with(stored, version.sha256, start.size, start.sha256)

    def _has_no_new_messages(self, entry: Entry, version: Version, start: int) -> bool:
        if version.size - start > _MAX_BOOKKEEPING_BYTES:
            return False
        with self._catalog.open(entry, version) as stored:
            if start < version.size and stored.read(start - 1, 2).find(b"\n") < 0:
                return False  # The new bytes complete an earlier line, which may be a message.
            records = (entry.agent.records.read_record(line) for _, line in lines(stored, start))
            return all(record is None or record.made_by_riffd for record in records)

    async def _change_between(self, entry: Entry, old: Revision, version: Version) -> Change | None:
        """Find the repair or undo that turned `old` into `version`.

        A sync or a restore does not count, because it replaces the whole file and may remove turns.
        """
        for change in reversed(self._deps.journal.of(entry.key)):
            if {"sync", "restore"} & {*change.rules}:
                continue
            if change.before.sha256 == old.sha256 and await self._starts_with(entry, version, change.after):
                return change
        return None

    async def _keeps_all_messages(
        self, file: TrackedFile, entry: Entry, old: Revision, version: Version
    ) -> bool | None:
        """Return whether another program's rewrite kept every message.

        None means that it only truncated the file, which is not pushed.
        """
        async with self._reader.open_archived(file, old) as before:
            if before is None:
                return False
            if await self._reader.starts_with(before, old.sha256, version.size, version.sha256):
                return None
            inspector = Inspector(entry.agent, ())
            with self._catalog.open(entry, version) as after:
                return not await to_thread.run_sync(lambda: inspector.read(after).count_lost(inspector.read(before)))

    def _record_history(
        self,
        file: TrackedFile,
        entry: Entry,
        version: Version,
        revisions: tuple[Revision, ...],
        sent: int = 0,
        *,
        is_idle: bool = False,
        merged: FileHistory | None = None,
    ) -> None:
        continued = (
            file.history if file.history and any(each.extends(file.history.last) for each in revisions) else None
        )
        undone = self.undone_elsewhere(file, entry) | self._deps.journal.undone_issues([entry.key])
        file.history = history = FileHistory(
            revisions[-MAX_REVISIONS:],
            self._state.local.machine,
            self._deps.settings.host_name,
            entry.modified_at,
            entry.mode,
            entry.kind is not FileKind.TRANSCRIPT or version.messages > 0,
            file.history.last_activity if is_idle and file.history else None,
            title_checksum(entry),
            tuple(issue.key for issue in entry.issues if issue.key in undone)[:_MAX_UNDONE],
            ancestry_after(
                filter(None, (merged, continued)), file.local_writer_state if file.local_stream_end else None
            ),
            file.history.last_activity_state if is_idle and file.history else None,
        )
        abandoned = [earlier for earlier in file.posted_histories if not history.descends_from(earlier)]
        surplus = [earlier for earlier in abandoned if history.has_all_activity_of(earlier)][:-_IDLE_HISTORIES_KEPT]
        file.posted_histories = [*(earlier for earlier in abandoned if earlier not in surplus), history]
        file.local_stream_end, file.local_writer_state = history.last.runs[-1], history.writer_state
        self._queue(file, [Upload(history.last, sent, history.last.size)])

    def undone_elsewhere(self, file: TrackedFile, entry: Entry) -> set[str]:
        """Return the keys of the file's issues whose repair was undone, but not according to the local journal."""
        journal, keys = self._deps.journal, {issue.key for issue in entry.issues}
        if file.history is None:
            return set()
        last = next(reversed(journal.of(entry.key)), None)
        synced = file.as_local(file.history.last)
        if last and last.undoes and "sync" in last.rules and last.before.sha256 == synced.sha256:
            return keys  # Another machine made the repair, and it arrived as a rewrite of the whole file.
        return keys.intersection(file.history.undone) - journal.undone_issues([entry.key])

    def _queue(self, file: TrackedFile, uploads: Iterable[Upload]) -> None:
        file.uploads = list(dict.fromkeys([*file.uploads, *uploads]))
        if file.uploads:
            self.uploading[key := key_of(file.path)] = None
            self._files.touch(key)

    def _note_merged(self, copy_file: TrackedFile) -> None:
        """Record a merge. By deleting the diverged copy of a memory file, the user declares the local file final."""
        file = self._files.get(key := key_of(sibling_path(copy_file.path, copy_file.copy_of)))
        self._files.put(key_of(copy_file.path), replace(copy_file, copy_of="", copy_hashes=()))
        copy = next((c for c in file.copies if c.name == os.path.basename(copy_file.path)), None) if file else None
        if file is None or copy is None:
            return
        file.copies.remove(copy)
        self._files.touch(key)
        if (
            file.history
            and not file.history.descends_from(copy.history)
            and (entry := self._resolver.synced_entry(file.path))
        ):
            again = Revision.new(file.history.last.size, file.history.last.sha256)
            theirs = (each for each in copy.history.revisions if each not in file.history.revisions)
            self._record_history(
                file, entry, entry.versions[-1], (*file.history.revisions, *theirs, again), merged=copy.history
            )
            self.post(file)

    def post_pulled_histories(self, keys: Iterable[str]) -> None:
        """Post the pulled histories of these files, because their writers' notes are gone and may never return."""
        for key in (key for key in keys if key not in self.held_back):
            if (file := self._files.get(key)) is not None and file.history and not file.copy_of:
                earlier = (*(copy.history for copy in file.copies), *file.posted_histories)
                posted_histories = [
                    *dict.fromkeys(each for each in earlier if not file.history.descends_from(each)),
                    file.history,
                ]
                if posted_histories != file.posted_histories:
                    file.posted_histories = posted_histories
                    self._files.touch(key)
                    self.post(file)

    def send_again(self, streams: Collection[str] | None = None) -> None:
        """Queue these streams for upload again. The default is every stream that this machine's notes refer to."""
        if streams is None:
            bodies = (stored.note.body for stored in self._state.posted.values())
            streams = {stream for body in bodies if isinstance(body, FileNote) for stream in body.streams}
        for file in self._files.values() if streams else ():
            longest: dict[str, Upload] = {}
            for revision in file.revisions:
                for stream, start, end in revision.spans():
                    if stream in streams and (stream not in longest or end > longest[stream].end):
                        longest[stream] = Upload(revision, start, end)
            self._queue(file, longest.values())

    async def upload(self, relay: Relay) -> None:
        """Upload the queued bytes. The state is committed first, so a stream's content is fixed before it is sent."""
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
                may_send = self._deps.scope.covers(file.path) and key not in self.held_back
                may_send = may_send and not self._resolver.is_excluded(file)
                for revision, start, end in file.uploads if may_send else ():
                    async with self._reader.open_archived(file, revision) as source:
                        if source is None:
                            # The revision was pruned. A machine that needs it asks the other peers for it.
                            continue
                        for stream, first, last in revision.spans(start, end):
                            for offset in range(first, last, STREAM_CHUNK_BYTES):
                                batch.append(
                                    StreamChunk(
                                        stream, offset, source.read(offset, min(STREAM_CHUNK_BYTES, last - offset))
                                    )
                                )
                                if sum(len(chunk.data) for chunk in batch) >= _BATCH_BYTES:
                                    await flush()
            except DatabaseError:
                raise
            except (RiffdError, OSError) as error:
                self._deps.problems.report(f"sync, sending {file.path}", explain(error))
            in_batch.append(key)
        await flush()
