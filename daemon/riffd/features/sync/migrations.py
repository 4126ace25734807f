"""Converts the sync state of earlier releases. It runs when the state is loaded, since that may be a restored copy."""

from msgspec.structs import replace

from riffd.features.sync.notes import Forget
from riffd.features.sync.places import identify_copies, key_of
from riffd.features.sync.state import SyncState
from riffd.storage.jobs import UNKNOWN_HOST, Job, JobTarget, Visited
from riffd.storage.journal import Journal
from riffd.storage.places import has_short_id, is_unique
from riffd.storage.redaction_jobs import RedactionJob
from riffd.transcript.agent import WHOLE_IDS


def migrate_keys(state: SyncState) -> None:
    """Earlier releases made a Gemini CLI file's key from the first eight characters of its session's id."""
    for key, file in list(state.files.items()):
        conversation = key.partition(" ")[0]
        identify_copies(file)
        if is_unique(conversation) and has_short_id(file.path):
            # Its entry may be gone, if the process ended between a forget and the next round of sync.
            WHOLE_IDS.setdefault(file.path, conversation.partition(":")[2])
        elif not is_unique(conversation) and (current := key_of(file.path)) not in state.files:
            state.files.drop(key)
            state.files.put(current, file)


_LOCAL_PLACES = tuple(place for place in JobTarget if place is not JobTarget.RELAY)


def move_jobs_to_the_journal(state: SyncState, journal: Journal) -> None:
    """Before journal format 3, the sync state kept forgets and redactions. This may be interrupted and run again."""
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
        if known.wrapped and journal.redaction_jobs.get(job_id) is None:
            journal.redaction_jobs.save(
                RedactionJob(id=job_id, wrapped=known.wrapped, is_own=known.is_own, is_applied=known.is_done)
            )
        if known.wrapped or known.is_done:
            journal.record(Job(kind="redact", id=job_id, host="" if known.is_own else UNKNOWN_HOST, is_shared=True))
        if known.is_done:
            journal.record(Visited(job_id, _LOCAL_PLACES))
    own.forgets, own.redactions, own.has_jobs, state.has_traces = set(), {}, True, True
    state.commit()
