"""Reports which targets and machines an erasure job has not cleared yet."""

from collections.abc import Iterator
from datetime import UTC, datetime

from riffd.api.results import ErasureView, Remaining
from riffd.storage.job_ledger import JobLedger, JobState
from riffd.storage.jobs import JobTarget
from riffd.transcript.times import DAY_SECONDS, format_time

_REASONS = {
    JobTarget.FILES: "some files on this machine are not done yet",
    JobTarget.VIEWS: "the search index and other derived data are not done yet",
    JobTarget.PROJECTS: "the list of project folders is not done yet",
    JobTarget.EVENTS: "the event log is not done yet",
    JobTarget.TABLES: "the database keeps its rows until riffd reaches it",
    JobTarget.RELAY: "the sync server keeps its encrypted copy until this machine reaches it",
}


def remaining(state: JobState) -> list[Remaining]:
    return list(_remaining(state))


def _remaining(state: JobState) -> Iterator[Remaining]:
    if state.deferred is not None:
        yield {"place": JobTarget.FILES.value, "host": None, "reason": state.deferred.reason}
    else:
        yield from (Remaining(place=each.value, host=None, reason=_REASONS[each]) for each in state.pending_targets)
    if (local_visit := state.visits.get(JobTarget.FILES)) is not None and local_visit.note:
        yield {"place": JobTarget.FILES.value, "host": None, "reason": f"on this machine, {local_visit.note}"}
    for machine in state.job.machines:
        if (visit := state.visits.get(machine.place)) is None or not visit.is_done or visit.note:
            note = visit.note if visit and visit.note else "it keeps its copy until riffd next syncs there"
            yield {"place": "machine", "host": machine.host, "reason": f"{machine.host}: {note}"}


def unfinished_jobs(jobs: JobLedger, days: float | None = None) -> list[ErasureView]:
    """List the unfinished jobs, newest first.

    A job older than `days` is listed only if it still has work to do on this machine.
    """
    now, views = datetime.now(UTC), list[ErasureView]()
    for state in reversed(list(jobs)):
        is_old = days is not None and (now - state.job.at).total_seconds() > days * DAY_SECONDS
        if (targets := remaining(state)) and not (is_old and not state.pending_targets):
            job = state.job
            views.append({"id": job.id, "kind": job.kind, "at": format_time(job.at), "remaining": targets})
    return views
