"""Owns every erasure job: `forget`, `redact` and `prune`, whether the user asked here or on another machine.

A job is recorded in the journal with the entries that it covers. It then visits each `JobTarget` that holds a copy, and
records each visit, so that it resumes after a kill. A shared job stays pending until every machine has confirmed it.
"""

import math
import shlex
import time
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

import anyio
from msgspec.structs import replace

from riffd.base.logs import Problems, explain
from riffd.base.settings import Settings
from riffd.features.erase.ages import last_activity
from riffd.features.erase.peers import Peers
from riffd.features.erase.redactor import RedactionResult, Redactor
from riffd.features.erase.remover import Remover
from riffd.storage.bus import Bus
from riffd.storage.catalog import Catalog
from riffd.storage.clones import Clones
from riffd.storage.entry import Entry
from riffd.storage.event_file import EventFile, EventLine
from riffd.storage.job_ledger import JobState
from riffd.storage.jobs import NOT_SEARCHED, UNKNOWN_HOST, Deferred, Job, JobTarget, Machine, Visited
from riffd.storage.journal import Journal, Lifted, now
from riffd.storage.projects import Projects
from riffd.storage.redaction_jobs import RedactionJob, secret_hint
from riffd.storage.scope import Scope
from riffd.storage.tombstones import ForgetIndex, ForgetTarget, Forgotten
from riffd.transcript.secret import MAX_CHARACTERS, Secret
from riffd.transcript.times import DAY_SECONDS
from riffd.views.disk_guard import DiskGuard
from riffd.views.runner import ViewRunner

_SUBJECT = "erasing"
_NEVER = 1e12
"""A time later than any message. JSON has no infinity."""
_POLL_SECONDS, _RETRY_SECONDS, _INDEX_SECONDS = 2, 60, 5


def _shares(secret: Secret, machines: Sequence[Machine]) -> list[Secret]:
    """Divide several secrets among as few jobs as every machine can apply. That is one, unless a machine is older.

    The first release with sync, whose machines have no origin, takes a job's text for one secret. It finds each long
    line of that by itself, but would confirm the job and leave any other secret in place.
    """
    if all(machine.origin for machine in machines):
        return [secret]
    shares, together = list[Secret](), list[Secret]()
    for each in secret.members:
        fits = sum(len(member.text) + 3 for member in (*together, each)) <= MAX_CHARACTERS
        (together if each.is_found_by_line and fits else shares).append(each)
    return [Secret.several(together), *shares] if together else shares


@dataclass
class Eraser:
    """Runs erasure jobs. `Peers.lock` prevents a job from overlapping with another job or with a sync round."""

    _settings: Settings
    _catalog: Catalog
    _journal: Journal
    _remover: Remover
    _redactor: Redactor
    _views: ViewRunner
    _projects: Projects
    _clones: Clones
    _peers: Peers
    _problems: Problems
    _scope: Scope
    _bus: Bus
    _guard: DiskGuard

    def __post_init__(self) -> None:
        self._index: tuple[float, ForgetIndex] | None = None

    async def forget(self, target: ForgetTarget) -> tuple[Forgotten, JobState]:
        await self._guard.make_room()
        await self._peers.pull(self)
        async with self._peers.lock:
            job = self._forget_job(target, target.entries(self._catalog))
            forgotten = await self._remover.forget(target, job)
            await self.advance()
        return forgotten, self._journal.jobs[job.id]

    async def forget_many(self, targets: Sequence[ForgetTarget], before: float) -> list[JobState]:
        """Each target gets its own job, and the jobs visit the views together."""
        await self._guard.make_room()
        await self._peers.pull(self)
        states = []
        async with self._peers.lock:
            index = ForgetIndex(self._catalog)
            for target in targets:
                job = replace(self._forget_job(target, index.entries_of(target)), active_before=min(before, _NEVER))
                await self._remover.forget(target, job, index)
                states.append(self._journal.jobs[job.id])
            await self.advance()
        return states

    def _forget_job(self, target: ForgetTarget, entries: list[Entry]) -> Job:
        is_synced = any(map(self._scope.contains, [target.path, *(entry.path for entry in entries)]))
        return self._new_job("forget") if is_synced else Job(kind="forget")

    async def apply_remote_forget(self, target: ForgetTarget, job: Job) -> None:
        """Apply or defer another machine's forget job. The caller holds `Peers.lock`."""
        index = None if job.active_before is None else self._recent_index()
        entries = index.entries_of(target) if index else target.entries(self._catalog)
        if any(e.modified_at > job.at.timestamp() and self._catalog.is_archive_only(e) for e in entries):
            objection = "the archive here has the only copy of what was written to it later"
        elif any(e.is_session and last_activity(e, self._journal) >= (job.active_before or math.inf) for e in entries):
            objection = "that was for its age, and it has newer messages here"
        else:
            objection = ""
        if not objection or self._journal.jobs.get(job.id):
            await self._remover.forget(target, job, index)
            return
        path = shlex.quote(target.path)
        reason = (
            f"{target.path} was forgotten on {job.host}, but {objection}. "
            f"`riffd forget {path}` erases it, and `riffd forget --lift {path}` keeps it"
        )
        self._journal.record(Deferred(job, tuple(entry.key for entry in entries), (target.path,), reason))

    def _recent_index(self) -> ForgetIndex:
        """The jobs of one `forget_many` arrive together."""
        if self._index is None or time.monotonic() > self._index[0]:
            self._index = time.monotonic() + _INDEX_SECONDS, ForgetIndex(self._catalog)
        return self._index[1]

    def lift(self, paths: Sequence[str]) -> None:
        """Stop treating the paths as forgotten. Erased data stays erased, and the job is never applied here again."""
        for path in paths:
            self._journal.record(Lifted(now(), path))

    def decline(self, deferred: Deferred) -> None:
        self._journal.record(Visited(deferred.job.id, (JobTarget.FILES,), note="its user chose to keep the session"))

    async def redact(
        self, secret: Secret, scanned: RedactionResult | None = None
    ) -> tuple[RedactionResult, list[JobState]]:
        """`scanned` is the result of `Redactor.scan`, if the caller has it already."""
        scanned = scanned or await self._redactor.scan(secret)
        # The turns that were just pulled must be redacted too.
        if await self._peers.pull(self, [match.path for match in scanned.matches]):
            scanned = await self._redactor.scan(secret)
        await self._redactor.wait_for_recent_writes(scanned)
        async with self._peers.lock:
            redactions = list(map(self._journal.redaction_jobs.submit, _shares(secret, self._peers.machines())))
            states = list(map(self._job_of, redactions))
            results = await self._apply(redactions)
            await self._visit_all(tables=True)
        return scanned.after(results) if results[1:] else results[0], states

    async def _apply(self, redactions: list[RedactionJob]) -> list[RedactionResult]:
        """Each redaction makes the tables rebuild their store, so they wait until the last one is done."""
        async with AsyncExitStack() as pauses:
            for feed in (feed for feed in self._views.feeds if feed.view.is_remote) if redactions[1:] else ():
                await pauses.enter_async_context(feed.paused())
            return [await self._redactor.apply(each) for each in redactions]

    def _new_job(self, kind: Literal["forget", "redact"]) -> Job:
        return Job(kind=kind, is_shared=self._peers.is_on, machines=self._peers.machines())

    def _job_of(self, redaction: RedactionJob) -> JobState:
        """Return the redaction's job, and record it first if the journal lacks it.

        The redaction, which holds the secret, is saved before its job. A kill can therefore leave one without a job.
        """
        if self._journal.jobs.get(redaction.id) is None:
            job = replace(self._new_job("redact"), id=redaction.id, hint=secret_hint(redaction.secret, redaction.id))
            self._journal.record(job if redaction.is_own else replace(job, host=UNKNOWN_HOST))
        return self._journal.jobs[redaction.id]

    async def run(self) -> None:
        while True:
            if not any(redaction.waiting for redaction in self._journal.redaction_jobs):
                await self._bus.pace.sleep_while_idle()
            await anyio.sleep(_POLL_SECONDS if await self.catch_up() else _RETRY_SECONDS)

    async def catch_up(self, *, tables: bool = True) -> bool:
        """Advance every job as far as is possible now. Return whether that succeeded."""
        try:
            if self._journal.redaction_jobs or any(self._targets_due(state, tables) for state in self._journal.jobs):
                async with self._peers.lock:
                    await self.advance(tables=tables)
        except Exception as error:
            self._problems.report(_SUBJECT, explain(error))
            return False
        self._problems.clear(_SUBJECT)
        return True

    async def advance(self, *, tables: bool = True) -> None:
        """Advance every job as far as possible. The caller holds `Peers.lock`."""
        for redaction in self._journal.redaction_jobs:
            self._job_of(redaction)
        await self._apply(list(filter(self._redactor.is_due, self._journal.redaction_jobs)))
        await self._visit_all(tables)

    async def _visit_all(self, tables: bool) -> None:
        self._redactor.report_waiting()
        await self._visit([(state, due) for state in self._journal.jobs if (due := self._targets_due(state, tables))])
        for deferred in self._journal.jobs.deferred:
            if deferred.keys and self._journal.erased_keys.issuperset(deferred.keys):
                note = NOT_SEARCHED if deferred.job.kind == "redact" else ""
                self._journal.record(Visited(deferred.job.id, (JobTarget.FILES,), note=note))
        self._release_secrets()

    def _targets_due(self, state: JobState, tables: bool) -> list[JobTarget]:
        """Return the targets to visit now. Sync handles the relay, and the redactor handles a redaction's files."""
        is_down = not tables or any(feed.view.is_remote and feed.problem for feed in self._views.feeds)
        skipped = {JobTarget.RELAY, *[JobTarget.TABLES] * is_down}
        if state.job.kind == "redact" and self._journal.redaction_jobs.get(state.job.id):
            skipped.add(JobTarget.FILES)
        return (
            [] if state.deferred else [job_target for job_target in state.pending_targets if job_target not in skipped]
        )

    async def _visit(self, jobs: list[tuple[JobState, list[JobTarget]]]) -> None:
        """Clear each target once for all the jobs that are due there, since that may mean rewriting a whole view."""
        for state, due in jobs:
            if state.job.kind == "redact" and JobTarget.FILES in due:
                due.remove(JobTarget.FILES)
                self._journal.record(Visited(state.job.id, (JobTarget.FILES,), note="the redaction was called off"))
        cleared = set[JobTarget]()
        for job_target in JobTarget:
            if (states := [state for state, due in jobs if job_target in due]) and await self._clear(
                job_target, states
            ):
                cleared.add(job_target)
        for state, due in jobs:
            if done := tuple(filter(cleared.__contains__, due)):
                self._journal.record(Visited(state.job.id, done))

    async def _clear(self, job_target: JobTarget, states: list[JobState]) -> bool:
        keys = {key for state in states for key in state.keys}
        match job_target:
            case JobTarget.FILES:
                for state in states:
                    self._remover.remove(state)
                    for path in (path for forgotten in state.forgets for path in forgotten.paths):
                        self._problems.clear(f"forgetting {path}")
            case JobTarget.VIEWS if keys or self._journal.prunes:  # The views may still hold traces of pruned text.
                await self._views.erase(keys, remote=False)
            case JobTarget.PROJECTS:
                self._projects.keep_only(self._catalog.sessions())
                self._clones.forget_shown()
            case JobTarget.EVENTS:
                EventFile(self._journal.path.parent).erase(self._is_about_forgotten_file)
            case JobTarget.TABLES:
                return await self._views.erase(keys, remote=True)
        return True

    def _is_about_forgotten_file(self, event: EventLine) -> bool:
        return event.get("key") in self._journal.erased_keys or self._journal.is_forgotten(event.get("path") or "")

    def _release_secrets(self) -> None:
        """Delete each secret whose job is done everywhere or is older than `sync.keep_days`."""
        for redaction in (redaction for redaction in self._journal.redaction_jobs if redaction.is_applied):
            state = self._journal.jobs[redaction.id]
            is_needed = state.pending_targets or state.pending_machines
            age = (datetime.now(UTC) - state.job.at).total_seconds()
            if not is_needed or age > self._settings.sync.keep_days * DAY_SECONDS:
                self._journal.redaction_jobs.remove(redaction)
