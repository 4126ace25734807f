"""Handles the notes with which machines forward and confirm erasure jobs."""

from collections.abc import Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from riffd.features.sync.dependencies import SyncDependencies
from riffd.features.sync.group import Group
from riffd.features.sync.notes import ForgetNote, JobNote, RedactNote
from riffd.features.sync.state import SyncState
from riffd.storage.job_ledger import JobState
from riffd.storage.jobs import UNKNOWN_HOST, Job, JobTarget, Machine, Visited

_HAS_LEFT = "it has left the group, and keeps its copy until it joins again or you repeat the {} there"
_HAS_OLD_KEY = "it keeps its copy until it joins with the current key, or you repeat the {} there"


def subject_of(job: Job) -> str:
    return f"{job.kind} {job.id}"


@dataclass
class JobNotes:
    _deps: SyncDependencies
    _state: SyncState
    _group: Group

    def __post_init__(self) -> None:
        self._keys: dict[str, set[str]] = {}
        """The keys of the received notes, by job."""
        for key, stored in self._state.received.items():
            if isinstance(stored.note.body, JobNote):
                self.add(key, stored.note.body)

    def add(self, key: str, note: JobNote) -> None:
        self._keys.setdefault(note.id, set()).add(key)

    @property
    def job_ids(self) -> list[str]:
        return list(self._keys)

    def received(self, job_id: str) -> dict[str, ForgetNote | RedactNote]:
        """Return the received notes about a job, by the sender's id."""
        bodies = {key: self._state.received[key].note.body for key in sorted(self._keys.get(job_id, ()))}
        return {
            key.partition(" ")[0]: body for key, body in bodies.items() if isinstance(body, ForgetNote | RedactNote)
        }

    def done_by(self, job_id: str) -> set[str]:
        """Return the machines that have applied the job, and whose other notes are therefore newer than it."""
        return {
            machine for machine, note in self.received(job_id).items() if note.is_done
        } - self._group.incomplete_peers

    def streams_of_others(self, job_id: str) -> set[str]:
        return {stream for note in self.received(job_id).values() for stream in note.streams}

    def streams(self, job_id: str) -> set[str]:
        return self._state.local.job_streams.get(job_id, set()) | self.streams_of_others(job_id)

    def add_streams(self, job_id: str, streams: Iterable[str]) -> None:
        self._state.local.job_streams.setdefault(job_id, set()).update(streams)

    def adopt(self, note: ForgetNote | RedactNote) -> Job:
        """Return the note's job as this machine records it."""
        job = note.job or Job(
            kind="forget" if isinstance(note, ForgetNote) else "redact", id=note.id, host=UNKNOWN_HOST
        )
        machines = self._group.others([*self._group.machines(), *job.machines])
        return replace(job, is_shared=True, machines=machines)

    def post(self, state: JobState, note: ForgetNote | RedactNote) -> None:
        """Post this machine's progress on a job. `note` supplies the fields that are specific to the kind of job."""
        job, visit = state.job, state.visits.get(JobTarget.FILES)
        note = replace(
            note,
            job=replace(job, host=job.host or self._deps.settings.host_name, machines=tuple(state.pending_machines)),
            is_done=state.is_applied,
            note="it needs its user; see `riffd status` there" if state.deferred else visit.note if visit else "",
            streams=tuple(sorted(self._state.local.job_streams.get(job.id, ()))),
        )
        if (earlier := self.posted(job)) != note:
            if isinstance(note, RedactNote) and note.is_done and not (earlier and earlier.is_done):
                self._group.post_all_again()  # The peers have discarded this machine's earlier notes.
            self._state.needs_wal_truncation |= isinstance(earlier, RedactNote)
            self._group.post(subject_of(job), note)

    def posted(self, job: Job) -> ForgetNote | RedactNote | None:
        stored = self._state.posted.get(subject_of(job))
        return stored.note.body if stored and isinstance(stored.note.body, ForgetNote | RedactNote) else None

    def record_confirmations(self, state: JobState) -> None:
        """Copy the peers' progress on a job into the journal, which outlasts the sync state and the key."""
        journal, notes = self._deps.journal, self.received(state.job.id)
        senders = {machine: self._latest_note(machine, notes) for machine in self._group.machines()}
        is_new = not state.is_done(JobTarget.RELAY)
        unfinished = (m for m, note in senders.items() if (not note.is_done or note.note if note else is_new))
        if (machines := self._group.others([*state.job.machines, *unfinished])) != state.job.machines:
            journal.record(replace(state.job, machines=machines))
        for machine in machines:
            if (note := self._latest_note(machine, notes)) is not None:
                progress = (note.is_done, note.note)
            elif state.is_done(machine.place):
                continue
            else:
                progress = (False, self._silence_reason(machine).format(state.job.kind))
            if progress != ((visit.is_done, visit.note) if (visit := state.visits.get(machine.place)) else (False, "")):
                journal.record(Visited(state.job.id, (machine.place,), *progress))

    def _ids_of(self, machine: Machine) -> list[str]:
        """Return the ids that the machine has had, latest first."""
        peers = sorted(self._state.peers.items(), key=lambda each: -each[1].status.since)
        return [each for each, peer in peers if machine.is_same(Machine(each, "", peer.status.origin))]

    def _latest_note(self, machine: Machine, notes: dict[str, ForgetNote | RedactNote]) -> JobNote | None:
        return next((notes[each] for each in (*self._ids_of(machine), machine.id) if each in notes), None)

    def _silence_reason(self, machine: Machine) -> str:
        if not (ids := self._ids_of(machine)):
            return _HAS_OLD_KEY
        return _HAS_LEFT if self._state.peers[ids[0]].status.has_left else ""
