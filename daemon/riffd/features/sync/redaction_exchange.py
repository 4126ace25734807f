"""Passes redaction jobs between machines, and keeps a secret from coming back from one that has not applied its job."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from riffd.base.errors import RiffdError
from riffd.base.text import counted
from riffd.features.sync.address import Address
from riffd.features.sync.dependencies import SyncDependencies
from riffd.features.sync.history import streams_of
from riffd.features.sync.job_notes import JobNotes
from riffd.features.sync.notes import FileNote, RedactedFile, RedactNote, Withdrawn
from riffd.features.sync.relay import Relay
from riffd.features.sync.resolver import AddressResolver
from riffd.features.sync.state import StoredNote, SyncState
from riffd.storage.entry import Entry
from riffd.storage.job_ledger import JobState
from riffd.storage.jobs import NOT_SEARCHED, Deferred, JobTarget, Visited
from riffd.storage.places import original_of
from riffd.storage.redaction_jobs import RedactionJob


@dataclass
class RedactionExchange:
    _deps: SyncDependencies
    _state: SyncState
    _resolver: AddressResolver
    _relay: Relay
    _notes: JobNotes

    async def receive(self, notes: list[RedactNote]) -> None:
        journal, note = self._deps.journal, max(notes, key=lambda each: (bool(each.wrapped), each.job is not None))
        state = journal.jobs.get(note.id)
        if note.wrapped and not (journal.redaction_jobs.get(note.id) or (state and state.was_searched)):
            named = [entry.path for entry in await self._named_entries(note.id)]
            journal.redaction_jobs.save(RedactionJob(id=note.id, wrapped=note.wrapped, is_own=False, named_paths=named))
            journal.record(state.job if state else self._notes.adopt(note))
        elif state is None and any(each.is_done for each in notes):
            await self._receive_without_secret(note)
        for machine, each in self._notes.received(note.id).items():
            if isinstance(each, RedactNote) and each.wrapped:
                self._state.local.notes_with_secrets.add(key := f"{machine} redact {note.id}")
                self._rewrite(key, replace(each, wrapped=b""))

    async def _receive_without_secret(self, note: RedactNote) -> None:
        """Handle a job that has finished elsewhere.

        This machine is new, was away for long, or was restored from a backup.
        """
        journal, job = self._deps.journal, self._notes.adopt(note)
        if not (suspects := await self._suspects(note.id)):
            journal.record(job)
            journal.record(Visited(job.id, tuple(JobTarget), note=NOT_SEARCHED if self._was_a_member(note) else ""))
            return
        length = f" of {job.hint.partition('-')[0]} characters" if job.hint else ""
        what, remedy = f"a secret{length} was", "the secret any more, so run `riffd redact` with it here"
        if " " in job.hint:
            what, remedy = "several secrets were", "them any more, so run `riffd redact --found` here"
        reason = (
            f"{what} redacted on {job.host}, and this machine has {counted(len(suspects), 'file')} from before that, "
            f"such as {suspects[0].path}. No machine knows {remedy}. Until then those files are neither synced nor "
            "stored in the database"
        )
        journal.record(Deferred(job, tuple(e.key for e in suspects), tuple(e.path for e in suspects), reason))

    def _was_a_member(self, note: RedactNote) -> bool:
        """Return whether this data folder applied the job before a restore, or was away until the secret expired."""
        peers = filter(None, map(self._state.peers.get, self._notes.received(note.id)))
        awaited = note.job.machines if note.job else ()
        return self._state.local.origin in {*(peer.status.origin for peer in peers), *(each.origin for each in awaited)}

    def _files(self, job_id: str) -> list[RedactedFile]:
        return [
            file
            for note in self._notes.received(job_id).values()
            if isinstance(note, RedactNote)
            for file in note.files
        ]

    async def _copies_of(self, file: RedactedFile) -> list[Entry]:
        found = list(filter(None, [self._deps.catalog.entries.get(file.key)]))
        with suppress(RiffdError):
            if file.address is not None:
                await self._deps.follow(path := self._resolver.path_of(file.address))
                found += self._resolver.revision_entries(path)
        return found

    async def _named_entries(self, job_id: str) -> list[Entry]:
        """Return this machine's copies of the files in which the other machines found the secret."""
        found = [entry for file in self._files(job_id) for entry in await self._copies_of(file)]
        streams = self._notes.streams_of_others(job_id)
        for each in self._state.files.values():
            found += self._resolver.revision_entries(each.path) if streams & streams_of(each.revisions) else ()
        return list({entry.key: entry for entry in found if entry.versions}.values())

    async def _suspects(self, job_id: str) -> list[Entry]:
        """Return the named entries that may hold the secret.

        An entry that ends before the secret's first line, or that equals a redacted copy, is left out.
        """
        first_lines: dict[str, int] = {}
        for file in self._files(job_id):
            for entry in await self._copies_of(file):
                first_lines[entry.key] = min(file.line, first_lines.get(entry.key, file.line))
        done = self._notes.done_by(job_id)
        histories = (h for machine, _, file_note in self._file_notes() if machine in done for h in file_note.histories)
        clean = {revision.sha256 for history in histories for revision in history.revisions}
        return [
            entry
            for entry in await self._named_entries(job_id)
            if not (len(entry.versions) == 1 and 0 < entry.summary.lines < first_lines.get(entry.key, 0))
            if not clean.issuperset(version.sha256 for version in entry.versions)
        ]

    def _file_notes(self) -> Iterator[tuple[str, str, FileNote]]:
        """Yield the machine, the key and the body of each received note about a file."""
        for key, stored in list(self._state.received.items()):
            if isinstance(stored.note.body, FileNote):
                yield key.partition(" ")[0], key, stored.note.body

    def _local_files(self, state: JobState) -> Iterator[RedactedFile]:
        for key, line in sorted(state.keys.items()):
            if (entry := self._deps.catalog.entries.get(key)) is not None:
                synced = self._resolver.synced_entry(original_of(entry.path) or entry.path)
                yield RedactedFile(key, self._resolver.address_of(synced) if synced else None, line)

    def announce(self, state: JobState) -> set[str]:
        """Post the job. Return the keys of the files for which another machine's stale note was discarded."""
        redaction, local_files = self._deps.journal.redaction_jobs.get(state.job.id), tuple(self._local_files(state))
        withdrawn = set(self._withdraw_stale_notes(state.job.id, [*local_files, *self._files(state.job.id)]))
        wrapped = redaction.wrapped if redaction and state.pending_machines else b""
        self._notes.post(state, RedactNote(id=state.job.id, wrapped=wrapped, files=local_files))
        return withdrawn

    def _withdraw_stale_notes(self, job_id: str, files: list[RedactedFile]) -> Iterator[str]:
        """Discard the notes that predate the redaction.

        Their machine posts all its notes again once it has applied the job.
        """
        done = self._notes.done_by(job_id)
        if done.issuperset(key.partition(" ")[0] for key in self._state.received):
            return
        streams, addresses = self._notes.streams(job_id), [file.address for file in files if file.address]
        names, keys = {each.name for each in addresses}, set(map(self._key_for, addresses))
        for machine, key, file_note in self._file_notes():
            is_named = file_note.address.name in names and self._key_for(file_note.address) in keys
            if machine not in done and (is_named or streams & file_note.streams):
                self._notes.add_streams(job_id, file_note.streams)
                self._rewrite(key, Withdrawn())
                yield self._key_for(file_note.address)

    def _key_for(self, address: Address) -> str:
        with suppress(RiffdError):
            return self._resolver.key_for(address)
        return f"{address.conversation} {address.name}"

    def _rewrite(self, key: str, body: RedactNote | Withdrawn) -> None:
        self._state.received.put(key, StoredNote(replace(self._state.received[key].note, body=body), is_done=True))
        self._state.needs_wal_truncation = True

    async def erase_released_secrets(self) -> None:
        """Erase released secrets from the peers' notes, because a peer may have left or lost its state."""
        for key in list(self._state.local.notes_with_secrets):
            note = self._state.received[key].note
            if not (isinstance(note.body, RedactNote) and self._deps.journal.redaction_jobs.get(note.body.id)):
                await self._relay.overwrite(key.partition(" ")[0], note)
                self._state.local.notes_with_secrets.discard(key)
