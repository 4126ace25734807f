"""Passes redaction jobs between machines, and keeps a secret from coming back from one that has not applied its job."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from riffd.base.errors import RiffdError
from riffd.base.text import counted
from riffd.features.sync.address import Address
from riffd.features.sync.history import streams_of
from riffd.features.sync.job_notes import JobNotes
from riffd.features.sync.notes import Redact, RedactedFile, Withdrawn, Written
from riffd.features.sync.parts import Parts
from riffd.features.sync.places import Places
from riffd.features.sync.relay import Relay
from riffd.features.sync.state import StoredNote, SyncState
from riffd.storage.entry import Entry
from riffd.storage.job_ledger import JobState
from riffd.storage.jobs import NOT_SEARCHED, Deferred, JobTarget, Visited
from riffd.storage.places import original_of
from riffd.storage.redaction_jobs import RedactionJob


@dataclass
class RedactionExchange:
    _parts: Parts
    _state: SyncState
    _places: Places
    _relay: Relay
    _notes: JobNotes

    async def receive(self, notes: list[Redact]) -> None:
        journal, note = self._parts.journal, max(notes, key=lambda each: (bool(each.wrapped), each.job is not None))
        state = journal.jobs.get(note.id)
        if note.wrapped and not (journal.redaction_jobs.get(note.id) or (state and state.was_searched)):
            named = [entry.path for entry in await self._named_entries(note.id)]
            journal.redaction_jobs.save(RedactionJob(id=note.id, wrapped=note.wrapped, is_own=False, named_paths=named))
            journal.record(state.job if state else self._notes.adopt(note))
        elif state is None and any(each.is_done for each in notes):
            await self._receive_without_secret(note)
        for machine, each in self._notes.received(note.id).items():
            if isinstance(each, Redact) and each.wrapped:
                self._state.own.notes_with_secrets.add(key := f"{machine} redact {note.id}")
                self._rewrite(key, replace(each, wrapped=b""))

    async def _receive_without_secret(self, note: Redact) -> None:
        """The job is over elsewhere. This machine is new, was away for long, or is back from a backup."""
        journal, job = self._parts.journal, self._notes.adopt(note)
        if not (suspects := await self._suspects(note.id)):
            journal.record(job)
            journal.record(Visited(job.id, tuple(JobTarget), note=NOT_SEARCHED if self._was_a_member(note) else ""))
            return
        length = f" of {job.hint.partition('-')[0]} characters" if job.hint else ""
        reason = (
            f"a secret{length} was redacted on {job.host}, and this machine has {counted(len(suspects), 'file')} from "
            f"before that, such as {suspects[0].path}. No machine knows the secret any more, so run `riffd redact` "
            "with it here. Until then those files are neither synced nor stored in the database"
        )
        journal.record(Deferred(job, tuple(e.key for e in suspects), tuple(e.path for e in suspects), reason))

    def _was_a_member(self, note: Redact) -> bool:
        """Whether this data folder applied the job before it was restored, or was away until the secret expired."""
        peers = filter(None, map(self._state.peers.get, self._notes.received(note.id)))
        awaited = note.job.machines if note.job else ()
        return self._state.own.origin in {*(peer.card.origin for peer in peers), *(each.origin for each in awaited)}

    def _files(self, job_id: str) -> list[RedactedFile]:
        return [
            file for note in self._notes.received(job_id).values() if isinstance(note, Redact) for file in note.files
        ]

    async def _copies_of(self, file: RedactedFile) -> list[Entry]:
        found = list(filter(None, [self._parts.catalog.entries.get(file.key)]))
        with suppress(RiffdError):
            if file.address is not None:
                await self._parts.follow(path := self._places.path_of(file.address))
                found += self._places.holders_of(path)
        return found

    async def _named_entries(self, job_id: str) -> list[Entry]:
        """This machine's copies of the files in which the others found the secret."""
        found = [entry for file in self._files(job_id) for entry in await self._copies_of(file)]
        streams = self._notes.streams_of_others(job_id)
        for each in self._state.files.values():
            found += self._places.holders_of(each.path) if streams & streams_of(each.editions) else ()
        return list({entry.key: entry for entry in found if entry.versions}.values())

    async def _suspects(self, job_id: str) -> list[Entry]:
        """Those of them that may hold it: not one that ends before the secret, or that equals a redacted copy."""
        first_lines: dict[str, int] = {}
        for file in self._files(job_id):
            for entry in await self._copies_of(file):
                first_lines[entry.key] = min(file.line, first_lines.get(entry.key, file.line))
        done = self._notes.done_by(job_id)
        histories = (h for machine, _, written in self._written() if machine in done for h in written.histories)
        clean = {edition.sha256 for history in histories for edition in history.editions}
        return [
            entry
            for entry in await self._named_entries(job_id)
            if not (len(entry.versions) == 1 and 0 < entry.summary.lines < first_lines.get(entry.key, 0))
            if not clean.issuperset(version.sha256 for version in entry.versions)
        ]

    def _written(self) -> Iterator[tuple[str, str, Written]]:
        """Each received note about a file, with its machine and its key."""
        for key, held in list(self._state.received.items()):
            if isinstance(held.note.body, Written):
                yield key.partition(" ")[0], key, held.note.body

    def _own_files(self, state: JobState) -> Iterator[RedactedFile]:
        for key, line in sorted(state.keys.items()):
            if (entry := self._parts.catalog.entries.get(key)) is not None:
                synced = self._places.entry_like(original_of(entry.path) or entry.path)
                yield RedactedFile(key, self._places.address_of(synced) if synced else None, line)

    def announce(self, state: JobState) -> set[str]:
        """Returns the keys of the files of which it has set another machine's note aside."""
        order, own = self._parts.journal.redaction_jobs.get(state.job.id), tuple(self._own_files(state))
        withdrawn = set(self._withdraw_stale_notes(state.job.id, [*own, *self._files(state.job.id)]))
        wrapped = order.wrapped if order and state.pending_machines else b""
        self._notes.post(state, Redact(id=state.job.id, wrapped=wrapped, files=own))
        return withdrawn

    def _withdraw_stale_notes(self, job_id: str, files: list[RedactedFile]) -> Iterator[str]:
        """A machine posts all its notes again when it has applied the job."""
        done = self._notes.done_by(job_id)
        if done.issuperset(key.partition(" ")[0] for key in self._state.received):
            return
        streams, addresses = self._notes.streams(job_id), [file.address for file in files if file.address]
        names, keys = {each.name for each in addresses}, set(map(self._key_for, addresses))
        for machine, key, written in self._written():
            is_named = written.address.name in names and self._key_for(written.address) in keys
            if machine not in done and (is_named or streams & written.streams):
                self._notes.add_streams(job_id, written.streams)
                self._rewrite(key, Withdrawn())
                yield self._key_for(written.address)

    def _key_for(self, address: Address) -> str:
        with suppress(RiffdError):
            return self._places.key_for(address)
        return f"{address.conversation} {address.name}"

    def _rewrite(self, key: str, body: Redact | Withdrawn) -> None:
        self._state.received.put(key, StoredNote(replace(self._state.received[key].note, body=body), is_done=True))
        self._state.has_traces = True

    async def erase_released_secrets(self) -> None:
        """From the other machines' notes too, since such a machine may have left or lost its state."""
        for key in list(self._state.own.notes_with_secrets):
            note = self._state.received[key].note
            if not (isinstance(note.body, Redact) and self._parts.journal.redaction_jobs.get(note.body.id)):
                await self._relay.overwrite(key.partition(" ")[0], note)
                self._state.own.notes_with_secrets.discard(key)
