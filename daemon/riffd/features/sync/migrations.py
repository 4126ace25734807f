"""Converts the sync state of earlier releases. It runs when the state is loaded, since that may be a restored copy."""

from contextlib import suppress

from msgspec.structs import replace

from riffd.features.sync.notes import ForgetNote
from riffd.features.sync.resolver import identify_copies, key_of
from riffd.features.sync.state import SyncState
from riffd.storage.catalog import Catalog
from riffd.storage.jobs import UNKNOWN_HOST, Job, JobTarget, Visited
from riffd.storage.journal import Journal
from riffd.storage.places import has_short_id, is_unique
from riffd.storage.redaction_jobs import RedactionJob
from riffd.transcript.agent import WHOLE_IDS


def migrate_keys(state: SyncState) -> None:
    """Update the keys of Gemini CLI files, which earlier releases made from the session id's first eight characters."""
    for key, file in list(state.files.items()):
        conversation = key.partition(" ")[0]
        identify_copies(file)
        if is_unique(conversation) and has_short_id(file.path):
            # Its entry may be gone, if the process ended between a forget and the next round of sync.
            WHOLE_IDS.setdefault(file.path, conversation.partition(":")[2])
        elif not is_unique(conversation) and (current := key_of(file.path)) not in state.files:
            state.files.drop(key)
            state.files.put(current, file)


_LOCAL_TARGETS = tuple(target for target in JobTarget if target is not JobTarget.RELAY)


def move_jobs_to_the_journal(state: SyncState, journal: Journal) -> None:
    """Move forgets and redactions out of the sync state, which held them before journal format 3.

    This is safe to interrupt and to run again.
    """
    local = state.local
    if local.has_jobs:
        return
    posted = {stored.note.body.id for stored in state.posted.values() if isinstance(stored.note.body, ForgetNote)}
    for each in journal.jobs:
        is_unsent = (
            bool(local.group) and each.job.id not in local.forgets and any(f in each.forgets for f in journal.forgotten)
        )
        if each.forgets and each.forgets[0].job is None and (is_unsent or each.job.id in posted):
            journal.record(replace(each.job, is_shared=True))
    for job_id in (each for each in posted if journal.jobs.get(each) is None):
        journal.record(Job(kind="forget", id=job_id, host=UNKNOWN_HOST, is_shared=True))
        journal.record(Visited(job_id, _LOCAL_TARGETS))
    for job_id, redaction in local.redactions.items():
        local.job_streams[job_id] = redaction.streams
        if redaction.wrapped and journal.redaction_jobs.get(job_id) is None:
            journal.redaction_jobs.save(
                RedactionJob(
                    id=job_id, wrapped=redaction.wrapped, is_own=redaction.is_own, is_applied=redaction.is_done
                )
            )
        if redaction.wrapped or redaction.is_done:
            journal.record(Job(kind="redact", id=job_id, host="" if redaction.is_own else UNKNOWN_HOST, is_shared=True))
        if redaction.is_done:
            journal.record(Visited(job_id, _LOCAL_TARGETS))
    local.forgets, local.redactions, local.has_jobs, state.needs_wal_truncation = set(), {}, True, True
    state.commit()


def migrate_writers(state: SyncState, catalog: Catalog, host: str) -> None:
    """Record which machine wrote last in the sessions that an earlier release pulled."""
    for file in state.files.values():
        if (history := file.history) is None or history.host == host or history.activity_end is not None:
            continue
        entry = catalog.at(file.path)
        if entry and entry.is_session and entry.written_on is None and file.seen[-1:] == [entry.versions[-1].sha256]:
            catalog.note_written_on(entry, history.host)
            with suppress(OSError):  # It is recorded again at the next start.
                catalog.save(entry)
