"""Moves the forgets and redactions that sync's state kept before journal format 3 into the journal."""

from msgspec.structs import replace

from riffd.repair.jobs import UNKNOWN_HOST, Job, Place, Visited
from riffd.repair.journal import Journal
from riffd.repair.orders import Order
from riffd.sync.notes import Forget
from riffd.sync.state import State

_LOCAL_PLACES = tuple(place for place in Place if place is not Place.RELAY)


def move_jobs_to_the_journal(state: State, journal: Journal) -> None:
    """It may be interrupted, and run again."""
    own = state.own
    if own.has_jobs:
        return
    posted = {held.note.body.id for held in state.posted.values() if isinstance(held.note.body, Forget)}
    for each in journal.jobs:
        is_unsent = (
            bool(own.group) and each.job.id not in own.forgets and any(f in each.forgets for f in journal.forgotten)
        )
        if each.forgets and each.forgets[0].job is None and (is_unsent or each.job.id in posted):
            journal.record(replace(each.job, is_shared=True))
    for job_id in (each for each in posted if journal.jobs.get(each) is None):
        journal.record(Job(kind="forget", id=job_id, host=UNKNOWN_HOST, is_shared=True))
        journal.record(Visited(job_id, _LOCAL_PLACES))
    for job_id, known in own.redactions.items():
        own.job_streams[job_id] = known.streams
        if known.wrapped and journal.orders.get(job_id) is None:
            journal.orders.save(Order(id=job_id, wrapped=known.wrapped, is_own=known.is_own, is_applied=known.is_done))
        if known.wrapped or known.is_done:
            journal.record(Job(kind="redact", id=job_id, host="" if known.is_own else UNKNOWN_HOST, is_shared=True))
        if known.is_done:
            journal.record(Visited(job_id, _LOCAL_PLACES))
    own.forgets, own.redactions, own.has_jobs, state.has_traces = set(), {}, True, True
    state.commit()
