"""Sync's part of a redaction on this machine: it updates the files' histories to match the redacted archive.

Every machine overwrites the same bytes in the same way, so a history keeps its streams and only its hashes change.
"""

from dataclasses import dataclass

from msgspec.structs import replace

from riffd.features.erase.staging import redacted_record
from riffd.features.sync.dependencies import SyncDependencies
from riffd.features.sync.group import Group
from riffd.features.sync.history import FileHistory, Revision, streams_of
from riffd.features.sync.job_notes import JobNotes
from riffd.features.sync.notes import FileNote, Withdrawn
from riffd.features.sync.resolver import AddressResolver, key_of
from riffd.features.sync.revision_reader import RevisionReader
from riffd.features.sync.sending import Sender, title_checksum
from riffd.features.sync.state import SyncState
from riffd.features.sync.tracked_file import TrackedFile
from riffd.storage.events import EntryChanged
from riffd.storage.places import original_of
from riffd.storage.redaction_jobs import RedactionJob


@dataclass
class RedactedHistories:
    _deps: SyncDependencies
    _state: SyncState
    _group: Group
    _resolver: AddressResolver
    _reader: RevisionReader
    _sender: Sender
    _notes: JobNotes

    def revision_sizes(self, path: str) -> set[int]:
        file = self._state.files.get(self.key_of(path))
        if file is None:
            return set()
        adapted = (each.local for each in file.adaptations)
        return {each.size for each in (*file.revisions, *_revisions_being_pulled(file), *adapted)}

    def is_on_relay(self, path: str, size: int) -> bool:
        """Return whether a revision of the file has been sent or received up to this size."""
        if (file := self._state.files.get(self.key_of(path))) is None:
            return False
        unsent = {upload.revision for upload in file.uploads if upload.start < size}
        return any(each.size >= size and each not in unsent for each in file.revisions)

    def key_of(self, path: str) -> str:
        """Return the key of the file whose revisions `path` may hold, as a remote-version entry does.

        The key is empty if the path belongs to no session.
        """
        path = original_of(path) or path
        return key_of(path) if self._deps.scope.contains(path) and self._deps.scope.kind_of(path) else ""

    async def update(self, redaction: RedactionJob, left: list[str]) -> None:
        """Update the histories of the redacted files, without using the server.

        The text remains at the paths in `left`.
        """
        state, catalog = self._state, self._deps.catalog
        # The server may hold a version that was pruned from the archive, and that therefore could not be searched.
        keys = {*redaction.keys, *(key for key, _ in self._deps.journal.pruned)} & catalog.entries.keys()
        touched = {self.key_of(catalog.entries[key].path) for key in keys}
        # The text may be only in another machine's folder name, which was replaced here.
        touched |= {key for key, file in state.files.items() if _was_replaced(file, redaction)}
        scrubbed, streams = self._notes.streams_of_others(redaction.id), set[str]()
        for path in left:
            self._reset_history(path, scrubbed)
        for key in (touched & state.files.keys()) - set(map(self.key_of, redaction.waiting)):
            file = state.files[key]
            file_streams = streams_of([*file.revisions, *file.missing, *_revisions_being_pulled(file)])
            # Only this machine's stream can have grown on the server since another machine erased it.
            state.local.to_erase += (file_streams - scrubbed) | (
                {file.local_stream_end.stream} if file.local_stream_end else set()
            )
            streams |= file_streams
            await self._repost(key, await self._redacted(file, redaction))
        subjects = {file.subject for file in state.files.values()}
        for subject, stored in list(state.posted.items()):
            if subject not in subjects and isinstance(body := stored.note.body, FileNote) and streams & body.streams:
                self._group.post(subject, Withdrawn())
        self._sender.send_again(streams)
        self._notes.add_streams(redaction.id, streams)
        state.needs_wal_truncation = True
        state.commit()

    async def _redacted(self, file: TrackedFile, redaction: RedactionJob) -> TrackedFile:
        """The job knows the new hashes of archived bytes only, so those of adapted revisions are computed here."""
        address = replace(file.address, git_branch=redaction.secret.mask_text(file.address.git_branch))
        masked = replace(redacted_record(file, redaction), path=file.path, address=address)
        if hashes := await self._reader.shared_hashes(masked, [*masked.revisions, *_revisions_being_pulled(masked)]):
            masked = redacted_record(masked, replace(redaction, renamed=hashes))
        return replace(masked, path=file.path, address=address)

    def _reset_history(self, path: str, scrubbed: set[str]) -> None:
        """Drop the history of a file that was not redacted here.

        Its streams now hold different bytes on the other machines, so the file has diverged.
        """
        if (file := self._state.files.get(key := self.key_of(path))) and scrubbed & streams_of(file.revisions):
            self._state.files.drop(key)
            self._group.post(file.subject, Withdrawn())
            if (entry := self._resolver.synced_entry(path)) is not None:
                self._deps.bus.publish(EntryChanged(entry.key))

    async def _repost(self, key: str, file: TrackedFile) -> None:
        """Repost the file's histories.

        The revisions that the archive lacks are dropped, because they would keep their old hashes.
        """
        lost = set(file.missing)
        for revision in file.revisions:
            async with self._reader.open_archived(file, revision) as archived:
                lost.update([revision] if archived is None else [])
        entry = self._resolver.synced_entry(file.path)

        def renewed(history: FileHistory) -> FileHistory:
            kept = (*(each for each in history.revisions[:-1] if each not in lost), history.last)
            return replace(history, revisions=kept, title=title_checksum(entry) if entry else 0)

        was_posted = bool(file.posted_histories)
        file.history = file.history and renewed(file.history)
        file.posted_histories = [renewed(each) for each in file.posted_histories if each.last not in lost]
        file.copies = [replace(copy, history=renewed(copy.history)) for copy in file.copies]
        file.remote_versions = [each for each in file.remote_versions if each not in lost]
        file.missing, file.uploads = [], []
        if file.history and file.history not in file.posted_histories and file.history.last not in lost:
            file.posted_histories.append(file.history)  # The machine that wrote it may never return to post it again.
        self._state.files.put(key, file)
        if file.posted_histories or was_posted:
            self._sender.post(file)


def _revisions_being_pulled(file: TrackedFile) -> tuple[Revision, ...]:
    return file.pulling.revisions if file.pulling else ()


def _was_replaced(file: TrackedFile, redaction: RedactionJob) -> bool:
    texts = {each.shared for adaptation in file.adaptations for each in adaptation.replacements}
    return any(redaction.secret.is_in(text.encode()) for text in texts)
