"""Sync's part of a redaction on this machine: it brings the files' histories in line with the redacted archive.

Every machine overwrites the same bytes in the same way, so a history keeps its streams and only its hashes change.
"""

from dataclasses import dataclass

from msgspec.structs import replace

from riffd.features.erase.staging import renamed_in
from riffd.features.sync.contents import Contents
from riffd.features.sync.files import TrackedFile
from riffd.features.sync.group import Group
from riffd.features.sync.history import FileHistory, Revision, streams_of
from riffd.features.sync.job_notes import JobNotes
from riffd.features.sync.notes import Withdrawn, Written
from riffd.features.sync.parts import Parts
from riffd.features.sync.places import Places, key_of
from riffd.features.sync.sending import Sender, title_of
from riffd.features.sync.state import SyncState
from riffd.storage.events import EntryChanged
from riffd.storage.places import original_of
from riffd.storage.redaction_jobs import RedactionJob


@dataclass
class RedactedHistories:
    _parts: Parts
    _state: SyncState
    _group: Group
    _places: Places
    _contents: Contents
    _sender: Sender
    _notes: JobNotes

    def sizes_of_editions(self, path: str) -> set[int]:
        file = self._state.files.get(self.key_of(path))
        return {each.size for each in (*file.editions, *_taking(file))} if file else set()

    def key_of(self, path: str) -> str:
        """Of the file whose editions this path may hold, as a shelf does. Empty if it is no session's."""
        path = original_of(path) or path
        return key_of(path) if self._parts.scope.contains(path) and self._parts.scope.kind_of(path) else ""

    async def update(self, order: RedactionJob, left: list[str]) -> None:
        """`left` are the paths at which the text stays. This needs no server."""
        state, catalog = self._state, self._parts.catalog
        # The server may have a version that the archive has dropped, and so could not be searched for.
        keys = {*order.keys, *(key for key, _ in self._parts.journal.pruned)} & catalog.entries.keys()
        touched = {self.key_of(catalog.entries[key].path) for key in keys}
        scrubbed, streams = self._notes.streams_of_others(order.id), set[str]()
        for path in left:
            self._start_anew(path, scrubbed)
        for key in (touched & state.files.keys()) - set(map(self.key_of, order.waiting)):
            file = state.files[key]
            own = streams_of([*file.editions, *file.lacking, *_taking(file)])
            # Only its own stream can have grown on the server since another machine erased it.
            state.own.to_erase += (own - scrubbed) | ({file.own_end.stream} if file.own_end else set())
            streams |= own
            await self._renew(key, replace(renamed_in(file, order), path=file.path, address=file.address))
        subjects = {file.subject for file in state.files.values()}
        for subject, held in list(state.posted.items()):
            if subject not in subjects and isinstance(body := held.note.body, Written) and streams & body.streams:
                self._group.post(subject, Withdrawn())
        self._sender.send_again(streams)
        self._notes.add_streams(order.id, streams)
        state.has_traces = True
        state.commit()

    def _start_anew(self, path: str, scrubbed: set[str]) -> None:
        """Its streams hold other bytes on the other machines now, so from here on it is a diverged file."""
        if (file := self._state.files.get(key := self.key_of(path))) and scrubbed & streams_of(file.editions):
            self._state.files.drop(key)
            self._group.post(file.subject, Withdrawn())
            if (entry := self._places.entry_like(path)) is not None:
                self._parts.bus.publish(EntryChanged(entry.key))

    async def _renew(self, key: str, file: TrackedFile) -> None:
        """An edition that the archive lacks keeps its old hash, so it goes."""
        lost = set(file.lacking)
        for edition in file.editions:
            async with self._contents.held(file, edition) as held:
                lost.update([edition] if held is None else [])
        entry = self._places.entry_like(file.path)

        def renewed(history: FileHistory) -> FileHistory:
            kept = (*(each for each in history.editions[:-1] if each not in lost), history.last)
            return replace(history, editions=kept, title=title_of(entry) if entry else 0)

        was_posted = bool(file.written)
        file.own = file.own and renewed(file.own)
        file.written = [renewed(each) for each in file.written if each.last not in lost]
        file.copies = [replace(copy, history=renewed(copy.history)) for copy in file.copies]
        file.shelved, file.lacking, file.uploads = [each for each in file.shelved if each not in lost], [], []
        if file.own and file.own not in file.written and file.own.last not in lost:
            file.written.append(file.own)  # The machine that wrote it may never come back to say it again.
        self._state.files.put(key, file)
        if file.written or was_posted:
            self._group.post(file.subject, Written(file.address, tuple(file.written)) if file.written else Withdrawn())


def _taking(file: TrackedFile) -> tuple[Revision, ...]:
    return file.taking.editions if file.taking else ()
