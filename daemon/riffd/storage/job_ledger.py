"""The state of every erasure job, derived from the journal's records."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from hashlib import sha256

from riffd.storage.entry import Entry
from riffd.storage.jobs import Deferred, Job, JobTarget, Machine, Visited
from riffd.storage.tombstones import Forgotten

_TARGETS = {
    "forget": (JobTarget.FILES, JobTarget.VIEWS, JobTarget.PROJECTS, JobTarget.EVENTS, JobTarget.TABLES),
    "redact": (JobTarget.FILES, JobTarget.VIEWS, JobTarget.TABLES),
    "prune": (JobTarget.FILES, JobTarget.PROJECTS, JobTarget.TABLES),
}


@dataclass
class JobState:
    job: Job
    keys: dict[str, int] = field(default_factory=dict)
    """The keys of the entries that the job covers.

    For a redaction, each maps to its first line with the secret, or to 0 if no line is known.
    """
    forgets: list[Forgotten] = field(default_factory=list)
    visits: dict[str, Visited] = field(default_factory=dict)
    """The latest attempt to erase at each target, by the name of the target."""
    deferred: Deferred | None = None
    """Set while another machine's job waits for the user here, for example because it would erase an only copy."""
    was_searched: bool = False
    """For a redaction, whether this machine has received the secret and searched for it."""

    def is_done(self, target: str) -> bool:
        return target in self.visits and self.visits[target].is_done

    @property
    def is_applied(self) -> bool:
        """Whether this machine's own files are free of what the job erases."""
        return self.is_done(JobTarget.FILES)

    @property
    def pending_targets(self) -> list[JobTarget]:
        targets = (*_TARGETS[self.job.kind], *[JobTarget.RELAY] * self.job.is_shared)
        return [target for target in targets if not self.is_done(target)]

    @property
    def pending_machines(self) -> list[Machine]:
        return [machine for machine in self.job.machines if not self.is_done(machine.place)]


class JobLedger:
    def __init__(self) -> None:
        self._states: dict[str, JobState] = {}
        self._deferred: dict[str, Deferred] = {}

    def __iter__(self) -> Iterator[JobState]:
        return iter(list(self._states.values()))

    def __getitem__(self, job_id: str) -> JobState:
        return self._states[job_id]

    def get(self, job_id: str) -> JobState | None:
        return self._states.get(job_id)

    def is_withheld(self, entry: Entry) -> bool:
        """Whether the entry is kept out of sync and of the tables, because a deferred job may erase it."""
        return any(entry.key in each.keys or entry.path in each.paths for each in list(self._deferred.values()))

    @property
    def deferred(self) -> list[Deferred]:
        return list(self._deferred.values())

    def open(self, job: Job) -> JobState:
        state = self._states.setdefault(job.id, JobState(job))
        state.job = job
        return state

    def cover(self, state: JobState, keys: dict[str, int]) -> None:
        """Add entries to the job, which then has to visit every target on this machine again."""
        state.keys |= keys
        for place in JobTarget:
            state.visits.pop(place, None)

    def add_forget(self, forgotten: Forgotten) -> None:
        state = self.open(forgotten.job or _job_of_an_old_forget(forgotten))
        state.forgets.append(forgotten)
        self.cover(state, dict.fromkeys(forgotten.keys, 0))
        if forgotten.job is None:  # Earlier releases erased these targets without a job.
            self.visit(Visited(state.job.id, (JobTarget.FILES, JobTarget.VIEWS, JobTarget.TABLES)))

    def defer(self, deferred: Deferred) -> None:
        self.open(deferred.job).deferred = self._deferred[deferred.job.id] = deferred

    def visit(self, visited: Visited) -> None:
        if (state := self.get(visited.job)) is not None:
            state.visits |= dict.fromkeys(visited.places, visited)
            if state.is_applied:
                state.deferred = None
                self._deferred.pop(visited.job, None)


def _job_of_an_old_forget(forgotten: Forgotten) -> Job:
    """Journal formats 1 and 2 have no jobs. This is the id under which sync format 1 announced the forget."""
    job_id = sha256(ascii((forgotten.at.isoformat(), forgotten.path)).encode()).hexdigest()[:16]
    return Job(kind="forget", id=job_id, at=forgotten.at)
