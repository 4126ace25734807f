"""The notes in which machines pass erasure jobs on and confirm them."""

from collections.abc import Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from riffd.features.sync.group import Group
from riffd.features.sync.notes import Forget, JobNote, Redact
from riffd.features.sync.parts import Parts
from riffd.features.sync.state import SyncState
from riffd.storage.job_ledger import JobState
from riffd.storage.jobs import UNKNOWN_HOST, Job, JobTarget, Machine, Visited

_HAS_LEFT = "it has left the group, and keeps its copy until it joins again or you run `riffd {}` there"
_HAS_OLD_KEY = "it keeps its copy until it joins with the current key, or you run `riffd {}` there"


def subject_of(job: Job) -> str:
    return f"{job.kind} {job.id}"


@dataclass
class JobNotes:
    _parts: Parts
    _state: SyncState
    _group: Group

    def __post_init__(self) -> None:
        self._keys: dict[str, set[str]] = {}
        """The keys of the received notes, by job."""
        for key, held in self._state.received.items():
            if isinstance(held.note.body, JobNote):
                self.add(key, held.note.body)

    def add(self, key: str, note: JobNote) -> None:
        self._keys.setdefault(note.id, set()).add(key)

    @property
    def job_ids(self) -> list[str]:
        return list(self._keys)

    def received(self, job_id: str) -> dict[str, Forget | Redact]:
        """By the sender's id."""
        bodies = {key: self._state.received[key].note.body for key in sorted(self._keys.get(job_id, ()))}
        return {key.partition(" ")[0]: body for key, body in bodies.items() if isinstance(body, Forget | Redact)}

    def done_by(self, job_id: str) -> set[str]:
        """The machines whose other notes are from after the job."""
        return {machine for machine, note in self.received(job_id).items() if note.is_done} - self._group.doubted

    def streams_of_others(self, job_id: str) -> set[str]:
        return {stream for note in self.received(job_id).values() for stream in note.streams}

    def streams(self, job_id: str) -> set[str]:
        return self._state.own.job_streams.get(job_id, set()) | self.streams_of_others(job_id)

    def add_streams(self, job_id: str, streams: Iterable[str]) -> None:
        self._state.own.job_streams.setdefault(job_id, set()).update(streams)

    def adopt(self, note: Forget | Redact) -> Job:
        """The job as this machine records it."""
        job = note.job or Job(kind="forget" if isinstance(note, Forget) else "redact", id=note.id, host=UNKNOWN_HOST)
        machines = self._group.others([*self._group.machines(), *job.machines])
        return replace(job, is_shared=True, machines=machines)

    def post(self, state: JobState, note: Forget | Redact) -> None:
        """`note` has what is particular to the kind of job."""
        job, visit = state.job, state.visits.get(JobTarget.FILES)
        note = replace(
            note,
            job=replace(job, host=job.host or self._parts.settings.host_name, machines=tuple(state.pending_machines)),
            is_done=state.is_applied,
            note="it needs its user; see `riffd status` there" if state.deferred else visit.note if visit else "",
            streams=tuple(sorted(self._state.own.job_streams.get(job.id, ()))),
        )
        if (earlier := self.posted(job)) != note:
            if isinstance(note, Redact) and note.is_done and not (earlier and earlier.is_done):
                self._group.post_all_again()  # The others have set this machine's earlier notes aside.
            self._state.has_traces |= isinstance(earlier, Redact)
            self._group.post(subject_of(job), note)

    def posted(self, job: Job) -> Forget | Redact | None:
        held = self._state.posted.get(subject_of(job))
        return held.note.body if held and isinstance(held.note.body, Forget | Redact) else None

    def record_confirmations(self, state: JobState) -> None:
        """Copies what the other machines say of a job into the journal, which outlasts sync's state and key."""
        journal, notes = self._parts.journal, self.received(state.job.id)
        senders = {machine: self._latest_note(machine, notes) for machine in self._group.machines()}
        is_new = not state.is_done(JobTarget.RELAY)
        unfinished = (m for m, note in senders.items() if (not note.is_done or note.note if note else is_new))
        if (machines := self._group.others([*state.job.machines, *unfinished])) != state.job.machines:
            journal.record(replace(state.job, machines=machines))
        for machine in machines:
            if (note := self._latest_note(machine, notes)) is not None:
                said = (note.is_done, note.note)
            elif state.is_done(machine.place):
                continue
            else:
                said = (False, self._why_silent(machine).format(state.job.kind))
            if said != ((visit.is_done, visit.note) if (visit := state.visits.get(machine.place)) else (False, "")):
                journal.record(Visited(state.job.id, (machine.place,), *said))

    def _ids_of(self, machine: Machine) -> list[str]:
        """The latest first."""
        peers = sorted(self._state.peers.items(), key=lambda each: -each[1].card.since)
        return [each for each, peer in peers if machine.is_same(Machine(each, "", peer.card.origin))]

    def _latest_note(self, machine: Machine, notes: dict[str, Forget | Redact]) -> JobNote | None:
        return next((notes[each] for each in (*self._ids_of(machine), machine.id) if each in notes), None)

    def _why_silent(self, machine: Machine) -> str:
        if not (ids := self._ids_of(machine)):
            return _HAS_OLD_KEY
        return _HAS_LEFT if self._state.peers[ids[0]].card.has_left else ""
