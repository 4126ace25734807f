"""Sync's part of a forget job: it withdraws the session from the relay, and applies other machines' forgets here."""

from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from riffd.base.errors import RiffdError
from riffd.features.erase.peers import JobRunner
from riffd.features.sync.address import Address
from riffd.features.sync.group import Group
from riffd.features.sync.history import streams_of
from riffd.features.sync.job_notes import JobNotes
from riffd.features.sync.notes import Forget, Note, Withdrawn, Written
from riffd.features.sync.parts import Parts
from riffd.features.sync.places import Places, beside, key_of
from riffd.features.sync.state import StoredNote, SyncState
from riffd.storage.job_ledger import JobState
from riffd.storage.jobs import JobTarget, Visited
from riffd.storage.places import is_main, is_unique
from riffd.storage.tombstones import Forgotten, Target


@dataclass
class Forgetter:
    _parts: Parts
    _state: SyncState
    _group: Group
    _places: Places
    _notes: JobNotes

    async def receive(self, jobs: JobRunner, notes: list[Forget]) -> None:
        """It reaches an excluded project too, which may have been archived before it was excluded."""
        journal, note = self._parts.journal, max(notes, key=lambda each: each.job is not None)
        if journal.jobs.get(note.id) is not None:
            return
        job, target = self._notes.adopt(note), self._places.target_of(note.address)
        if note.job is None:  # It has no time, and may be a forget that was applied and lifted here.
            earlier = (each.at for state in journal.jobs for each in state.forgets if each.target.reaches(target.path))
            job = replace(job, at=min(earlier, default=job.at))
        if any(each.is_lifted for each in notes) and not target.entries(self._parts.catalog):
            journal.record(job)
            journal.record(Visited(job.id, tuple(JobTarget)))
        else:
            await jobs.forget_remotely(target, job)

    async def announce(self, jobs: JobRunner, state: JobState) -> None:
        """Each machine passes the job on, so that it outlives the machine that was asked."""
        notes = [self._notes.posted(state.job), *self._notes.received(state.job.id).values()]
        addresses = [note.address for note in notes if isinstance(note, Forget)]
        forgotten = next(iter(state.forgets), None)
        if forgotten is not None:
            addresses.append(self._places.address_for(forgotten.target))
        if not addresses:
            return
        is_lifted = state.is_applied and not any(each is forgotten for each in self._parts.journal.forgotten)
        is_withdrawn = notes[0] is not None and notes[0].is_done
        if forgotten is not None and not (is_withdrawn or (is_lifted and state.is_done(JobTarget.RELAY))):
            if not is_lifted:
                await self._forget_diverged_copies(jobs, state, forgotten)
            self._withdraw(state, addresses[0], forgotten.path)
        self._notes.post(state, Forget(id=state.job.id, address=addresses[0], is_lifted=is_lifted))

    async def _forget_diverged_copies(self, jobs: JobRunner, state: JobState, forgotten: Forgotten) -> None:
        """A copy in which the user has continued is a session of its own, and stays."""
        files = self._state.files
        originals = [file for file in files.values() if file.copies and forgotten.covers(file.path)]
        paths = [beside(file.path, copy.name) for file in originals for copy in file.copies if copy.name]
        for shown in filter(None, (files.get(key_of(path)) for path in paths)):
            if shown.copy_of and not self._parts.journal.is_forgotten(shown.path):
                await jobs.forget_remotely(Target.at(self._parts.catalog, shown.path), state.job)

    def _withdraw(self, state: JobState, address: Address, path: str) -> None:
        """What a machine has posted since it confirmed the job is from after a lift, and is spared."""
        files, paths = self._state.files, {each for forgotten in state.forgets for each in forgotten.paths}
        erased = {k: f for k, f in files.items() if f.path in paths or any(e.covers(f.path) for e in state.forgets)}
        subjects = {file.subject for file in erased.values()}
        streams = streams_of(edition for file in erased.values() for edition in file.editions)
        names = {address.name, *(file.address.name for file in erased.values())}

        def is_covered(note: Note) -> bool:
            if not isinstance(body := note.body, Written):
                return False
            if (
                is_found := note.subject in subjects
                or self._reaches(address, path, body.address)
                or (body.address.name in names and self._is_erased_here(state, body.address, erased))
            ):
                streams.update(body.streams)
            return is_found

        for subject in [subject for subject, held in self._state.posted.items() if is_covered(held.note)]:
            self._group.post(subject, Withdrawn())
        done = self._notes.done_by(state.job.id)
        for key, held in list(self._state.received.items()):
            if key.partition(" ")[0] not in done and is_covered(held.note):
                self._state.received.put(key, StoredNote(replace(held.note, body=Withdrawn()), is_done=True))
        for key in erased:
            files.drop(key)
        self._state.own.to_erase += streams
        self._state.has_traces = True
        self._notes.add_streams(state.job.id, streams)

    @staticmethod
    def _reaches(forgotten: Address, path: str, address: Address) -> bool:
        """Only a unique id means the same conversation on every machine."""
        is_same = is_unique(forgotten.conversation) and address.conversation == forgotten.conversation
        return is_same and (is_main(path) or address.name == forgotten.name)

    def _is_erased_here(self, state: JobState, address: Address, erased: Container[str]) -> bool:
        with suppress(RiffdError):
            path = self._places.path_of(address)
            return key_of(path) in erased or any(forgotten.covers(path) for forgotten in state.forgets)
        return False
