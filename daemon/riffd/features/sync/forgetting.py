"""Sync's part of a forget job: it withdraws the session from the relay, and applies other machines' forgets here."""

from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from riffd.base.errors import RiffdError
from riffd.features.erase.peers import JobRunner
from riffd.features.sync.address import Address
from riffd.features.sync.dependencies import SyncDependencies
from riffd.features.sync.group import Group
from riffd.features.sync.history import streams_of
from riffd.features.sync.job_notes import JobNotes
from riffd.features.sync.notes import FileNote, ForgetNote, Note, Withdrawn
from riffd.features.sync.resolver import AddressResolver, key_of, sibling_path
from riffd.features.sync.state import StoredNote, SyncState
from riffd.storage.job_ledger import JobState
from riffd.storage.jobs import JobTarget, Visited
from riffd.storage.places import is_main, is_unique
from riffd.storage.tombstones import ForgetTarget, Forgotten


@dataclass
class Forgetter:
    _deps: SyncDependencies
    _state: SyncState
    _group: Group
    _resolver: AddressResolver
    _notes: JobNotes

    async def receive(self, jobs: JobRunner, notes: list[ForgetNote]) -> None:
        """Apply another machine's forget.

        It also covers an excluded project, which may have been archived before it was excluded.
        """
        journal, note = self._deps.journal, max(notes, key=lambda each: each.job is not None)
        if journal.jobs.get(note.id) is not None:
            return
        job, target = self._notes.adopt(note), self._resolver.target_of(note.address)
        if note.job is None:  # The note has no time, and may be a forget that was already applied and lifted here.
            earlier = (each.at for state in journal.jobs for each in state.forgets if each.target.reaches(target.path))
            job = replace(job, at=min(earlier, default=job.at))
        if any(each.is_lifted for each in notes) and not target.entries(self._deps.catalog):
            journal.record(job)
            journal.record(Visited(job.id, tuple(JobTarget)))
        else:
            await jobs.apply_remote_forget(target, job)

    async def announce(self, jobs: JobRunner, state: JobState) -> None:
        """Post the job. Every machine forwards it, so that it outlives the machine on which it was requested."""
        notes = [self._notes.posted(state.job), *self._notes.received(state.job.id).values()]
        addresses = [note.address for note in notes if isinstance(note, ForgetNote)]
        forgotten = next(iter(state.forgets), None)
        if forgotten is not None:
            addresses.append(self._resolver.address_for(forgotten.target))
        if not addresses:
            return
        is_lifted = state.is_applied and not any(each is forgotten for each in self._deps.journal.forgotten)
        is_withdrawn = notes[0] is not None and notes[0].is_done
        if forgotten is not None and not (is_withdrawn or (is_lifted and state.is_done(JobTarget.RELAY))):
            if not is_lifted:
                await self._forget_diverged_copies(jobs, state, forgotten)
            self._withdraw(state, addresses[0], forgotten.path)
        self._notes.post(state, ForgetNote(id=state.job.id, address=addresses[0], is_lifted=is_lifted))

    async def _forget_diverged_copies(self, jobs: JobRunner, state: JobState, forgotten: Forgotten) -> None:
        """Forget the session's diverged copies too.

        A copy that the user has continued is a separate session, and stays.
        """
        files = self._state.files
        originals = [file for file in files.values() if file.copies and forgotten.covers(file.path)]
        paths = [sibling_path(file.path, copy.name) for file in originals for copy in file.copies if copy.name]
        for copy_file in filter(None, (files.get(key_of(path)) for path in paths)):
            if copy_file.copy_of and not self._deps.journal.is_forgotten(copy_file.path):
                await jobs.apply_remote_forget(ForgetTarget.at(self._deps.catalog, copy_file.path), state.job)

    def _withdraw(self, state: JobState, address: Address, path: str) -> None:
        """Withdraw the notes about the forgotten files, and queue their streams for erasure.

        Notes that a machine has posted since it confirmed the job follow a lift, and are kept.
        """
        files, paths = self._state.files, {each for forgotten in state.forgets for each in forgotten.paths}
        erased = {k: f for k, f in files.items() if f.path in paths or any(e.covers(f.path) for e in state.forgets)}
        subjects = {file.subject for file in erased.values()}
        streams = streams_of(revision for file in erased.values() for revision in file.revisions)
        names = {address.name, *(file.address.name for file in erased.values())}

        def is_covered(note: Note) -> bool:
            if not isinstance(body := note.body, FileNote):
                return False
            if (
                is_found := note.subject in subjects
                or self._reaches(address, path, body.address)
                or (body.address.name in names and self._is_erased_here(state, body.address, erased))
            ):
                streams.update(body.streams)
            return is_found

        for subject in [subject for subject, stored in self._state.posted.items() if is_covered(stored.note)]:
            self._group.post(subject, Withdrawn())
        done = self._notes.done_by(state.job.id)
        for key, stored in list(self._state.received.items()):
            if key.partition(" ")[0] not in done and is_covered(stored.note):
                self._state.received.put(key, StoredNote(replace(stored.note, body=Withdrawn()), is_done=True))
        for key in erased:
            files.drop(key)
        self._state.local.to_erase += streams
        self._state.needs_wal_truncation = True
        self._notes.add_streams(state.job.id, streams)

    @staticmethod
    def _reaches(forgotten: Address, path: str, address: Address) -> bool:
        """Return whether a forget covers the address. Only a unique id means the same conversation on every machine."""
        is_same = is_unique(forgotten.conversation) and address.conversation == forgotten.conversation
        return is_same and (is_main(path) or address.name == forgotten.name)

    def _is_erased_here(self, state: JobState, address: Address, erased: Container[str]) -> bool:
        with suppress(RiffdError):
            path = self._resolver.path_of(address)
            return key_of(path) in erased or any(forgotten.covers(path) for forgotten in state.forgets)
        return False
