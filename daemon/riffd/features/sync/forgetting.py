"""Sync's part of a forget job: it withdraws the session from the relay, and applies other machines' forgets here."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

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
from riffd.features.sync.tracked_file import TrackedFile
from riffd.storage.job_ledger import JobState
from riffd.storage.jobs import JobTarget, Visited
from riffd.storage.places import is_main, is_unique
from riffd.storage.tombstones import ForgetTarget, Forgotten, labels_of


class _Candidates:
    """Narrows the sync state to what a forget may cover, so that many forgets need only one pass over it.

    Each index is built on first use. It is valid as long as files and notes are only removed.
    """

    def __init__(self, state: SyncState) -> None:
        self._state = state

    @cached_property
    def _files(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        for key, file in self._state.files.items():
            for label in labels_of(file.path):
                index[label].append(key)
        return index

    @cached_property
    def _posted(self) -> dict[str, list[str]]:
        return _index_of_notes(self._state.posted)

    @cached_property
    def _received(self) -> dict[str, list[str]]:
        return _index_of_notes(self._state.received)

    def files(self, forgets: Iterable[Forgotten]) -> dict[str, TrackedFile]:
        labels = set[str]()
        for forgotten in forgets:
            labels.update([forgotten.target.conversation], *map(labels_of, (forgotten.path, *forgotten.paths)))
        return {key: self._state.files[key] for key in _look_up(self._files, labels) if key in self._state.files}

    def posted(self, terms: Iterable[str]) -> list[str]:
        """Return the keys of the posted notes whose subject, conversation or file name is among the terms."""
        return _look_up(self._posted, terms)

    def received(self, terms: Iterable[str]) -> list[str]:
        return _look_up(self._received, terms)


def _index_of_notes(notes: Mapping[str, StoredNote]) -> dict[str, list[str]]:
    index = defaultdict(list)
    for key, stored in notes.items():
        if isinstance(body := stored.note.body, FileNote):
            for term in (stored.note.subject, body.address.conversation, body.address.name):
                index[term].append(key)
    return index


def _look_up(index: Mapping[str, list[str]], terms: Iterable[str]) -> list[str]:
    return sorted({key for term in terms for key in index.get(term, ())})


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

    async def announce(self, jobs: JobRunner, states: Iterable[JobState]) -> None:
        """Post the jobs. Every machine forwards them, so that they outlive the machine on which they were requested."""
        candidates, in_force = _Candidates(self._state), set(map(id, self._deps.journal.forgotten))
        for state in states:
            is_lifted = state.is_applied and not (state.forgets and id(state.forgets[0]) in in_force)
            await self._announce(jobs, state, candidates, is_lifted=is_lifted)

    async def _announce(self, jobs: JobRunner, state: JobState, candidates: _Candidates, *, is_lifted: bool) -> None:
        notes = [self._notes.posted(state.job), *self._notes.received(state.job.id).values()]
        addresses = [note.address for note in notes if isinstance(note, ForgetNote)]
        forgotten = next(iter(state.forgets), None)
        if forgotten is not None:
            addresses.append(self._resolver.address_for(forgotten.target))
        if not addresses:
            return
        is_withdrawn = notes[0] is not None and notes[0].is_done
        if forgotten is not None and not (is_withdrawn or (is_lifted and state.is_done(JobTarget.RELAY))):
            if not is_lifted:
                await self._forget_diverged_copies(jobs, state, forgotten, candidates)
            self._withdraw(state, addresses[0], forgotten.path, candidates)
        self._notes.post(state, ForgetNote(id=state.job.id, address=addresses[0], is_lifted=is_lifted))

    async def _forget_diverged_copies(
        self, jobs: JobRunner, state: JobState, forgotten: Forgotten, candidates: _Candidates
    ) -> None:
        """Forget the session's diverged copies too.

        A copy that the user has continued is a separate session, and stays.
        """
        files = self._state.files
        originals = [
            each for each in candidates.files([forgotten]).values() if each.copies and forgotten.covers(each.path)
        ]
        paths = [sibling_path(file.path, copy.name) for file in originals for copy in file.copies if copy.name]
        for copy_file in filter(None, (files.get(key_of(path)) for path in paths)):
            if copy_file.copy_of and not self._deps.journal.is_forgotten(copy_file.path):
                await jobs.apply_remote_forget(ForgetTarget.at(self._deps.catalog, copy_file.path), state.job)

    def _withdraw(self, state: JobState, address: Address, path: str, candidates: _Candidates) -> None:
        """Withdraw the notes about the forgotten files, and queue their streams for erasure.

        Notes that a machine has posted since it confirmed the job follow a lift, and are kept.
        """
        paths = {each for forgotten in state.forgets for each in forgotten.paths}
        erased = {
            key: file
            for key, file in candidates.files(state.forgets).items()
            if file.path in paths or any(forgotten.covers(file.path) for forgotten in state.forgets)
        }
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

        terms = {address.conversation, *subjects, *names}
        for subject in candidates.posted(terms):
            if is_covered(self._state.posted[subject].note):
                self._group.post(subject, Withdrawn())
        done = self._notes.done_by(state.job.id)
        for key in candidates.received(terms):
            stored = self._state.received[key]
            if key.partition(" ")[0] not in done and is_covered(stored.note):
                self._state.received.put(key, StoredNote(replace(stored.note, body=Withdrawn()), is_done=True))
        for key in erased:
            self._state.files.drop(key)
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
