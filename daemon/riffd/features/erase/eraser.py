"""Owns every erasure job: `forget`, `redact` and `prune`, whether the user asked here or on another machine.

A job is recorded in the journal with the entries that it covers. It then visits each place that holds a copy, and
records each visit, so that it resumes after a kill. A shared job stays pending until every machine has confirmed it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

import anyio
from msgspec.structs import replace

from riffd.base.logs import Problems, explain
from riffd.base.settings import Settings
from riffd.features.erase.peers import Peers
from riffd.features.erase.redactor import RedactionResult, Redactor
from riffd.features.erase.removal import Removal
from riffd.storage.bus import Bus
from riffd.storage.catalog import Catalog
from riffd.storage.event_file import EventFile, Line
from riffd.storage.job_ledger import JobState
from riffd.storage.jobs import NOT_SEARCHED, UNKNOWN_HOST, Deferred, Job, JobTarget, Visited
from riffd.storage.journal import Journal, Lifted, now
from riffd.storage.projects import Projects
from riffd.storage.redaction_jobs import RedactionJob, secret_hint
from riffd.storage.scope import Scope
from riffd.storage.tombstones import Forgotten, Target
from riffd.transcript.secret import Secret
from riffd.transcript.times import DAY_SECONDS
from riffd.views.runner import ViewRunner

_SUBJECT = "erasing"
_LOOK_SECONDS, _RETRY_SECONDS, _PRUNE_SECONDS = 2, 60, 60


@dataclass
class Eraser:
    """Sync's lock keeps jobs apart from each other, and from a round of sync."""

    _settings: Settings
    _catalog: Catalog
    _journal: Journal
    _removal: Removal
    _redactor: Redactor
    _views: ViewRunner
    _projects: Projects
    _peers: Peers
    _problems: Problems
    _scope: Scope
    _bus: Bus

    async def forget(self, target: Target) -> tuple[Forgotten, JobState]:
        await self._peers.pull(self)
        async with self._peers.lock:
            paths = [target.path, *(entry.path for entry in target.entries(self._catalog))]
            is_synced = any(map(self._scope.contains, paths))
            job = self._new_job("forget") if is_synced else Job(kind="forget")
            forgotten = await self._removal.forget(target, job)
            await self.advance()
        return forgotten, self._journal.jobs[job.id]

    async def forget_remotely(self, target: Target, job: Job) -> None:
        """For another machine's job. The caller holds sync's lock."""
        entries = target.entries(self._catalog)
        later = [e for e in entries if e.modified_at > job.at.timestamp() and self._catalog.is_archive_only(e)]
        if not later or self._journal.jobs.get(job.id):
            await self._removal.forget(target, job)
            return
        reason = (
            f"{target.path} was forgotten on {job.host}, but the archive here has the only copy of what was written "
            "to it later. `riffd forget` with that path erases it, and `riffd forget --lift` keeps it"
        )
        self._journal.record(Deferred(job, tuple(entry.key for entry in entries), (target.path,), reason))

    def lift(self, paths: Sequence[str]) -> None:
        """What was erased stays erased, and the job is never applied here again."""
        for path in paths:
            self._journal.record(Lifted(now(), path))

    def decline(self, deferred: Deferred) -> None:
        self._journal.record(Visited(deferred.job.id, (JobTarget.FILES,), note="its user chose to keep the session"))

    async def redact(self, secret: Secret) -> tuple[RedactionResult, JobState]:
        looked = await self._redactor.look(secret)
        if await self._peers.pull(self, [trace.path for trace in looked.traces]):  # Their later turns are redacted too.
            looked = await self._redactor.look(secret)
        await self._redactor.wait_for_recent_writes(looked)
        async with self._peers.lock:
            order = self._journal.redaction_jobs.give(secret)
            state = self._job_of(order)
            outcome = await self._redactor.apply(order)
            await self._visit_all(tables=True)
        return outcome, state

    async def prune(self) -> None:
        if await self._removal.prune(self._settings.archive):
            await self.catch_up()

    async def keep_pruning(self) -> None:
        while True:
            try:
                await self.prune()
                self._problems.clear("pruning")
            except Exception as error:
                self._problems.report("pruning", explain(error))
            await anyio.sleep(_PRUNE_SECONDS)

    def _new_job(self, kind: Literal["forget", "redact"]) -> Job:
        return Job(kind=kind, is_shared=self._peers.is_on, machines=self._peers.machines())

    def _job_of(self, order: RedactionJob) -> JobState:
        """The order, which holds the secret, is saved first. So a kill can leave one without its job."""
        if self._journal.jobs.get(order.id) is None:
            job = replace(self._new_job("redact"), id=order.id, hint=secret_hint(order.secret, order.id))
            self._journal.record(job if order.is_own else replace(job, host=UNKNOWN_HOST))
        return self._journal.jobs[order.id]

    async def run(self) -> None:
        while True:
            if not any(order.waiting for order in self._journal.redaction_jobs):
                await self._bus.pace.doze()
            await anyio.sleep(_LOOK_SECONDS if await self.catch_up() else _RETRY_SECONDS)

    async def catch_up(self, *, tables: bool = True) -> bool:
        """Does what can be done by now, and returns whether that went well."""
        try:
            if self._journal.redaction_jobs or any(self._places_due(state, tables) for state in self._journal.jobs):
                async with self._peers.lock:
                    await self.advance(tables=tables)
        except Exception as error:
            self._problems.report(_SUBJECT, explain(error))
            return False
        self._problems.clear(_SUBJECT)
        return True

    async def advance(self, *, tables: bool = True) -> None:
        """Takes every job as far as it can go. The caller holds sync's lock."""
        for order in self._journal.redaction_jobs:
            self._job_of(order)
            if self._redactor.is_due(order):
                await self._redactor.apply(order)
        await self._visit_all(tables)

    async def _visit_all(self, tables: bool) -> None:
        self._redactor.report_waiting()
        for state in self._journal.jobs:
            await self._visit(state, tables)
        for deferred in self._journal.jobs.deferred:
            if deferred.keys and self._journal.erased_keys.issuperset(deferred.keys):
                note = NOT_SEARCHED if deferred.job.kind == "redact" else ""
                self._journal.record(Visited(deferred.job.id, (JobTarget.FILES,), note=note))
        self._release_secrets()

    def _places_due(self, state: JobState, tables: bool) -> list[JobTarget]:
        """Sync visits the relay, and the redactor a redaction's files."""
        is_down = not tables or any(feed.view.is_remote and feed.problem for feed in self._views.feeds)
        skipped = {JobTarget.RELAY, *[JobTarget.TABLES] * is_down}
        if state.job.kind == "redact" and self._journal.redaction_jobs.get(state.job.id):
            skipped.add(JobTarget.FILES)
        return [] if state.deferred else [place for place in state.pending_places if place not in skipped]

    async def _visit(self, state: JobState, tables: bool) -> None:
        due = self._places_due(state, tables)
        if state.job.kind == "redact" and JobTarget.FILES in due:
            due.remove(JobTarget.FILES)
            self._journal.record(Visited(state.job.id, (JobTarget.FILES,), note="the redaction was called off"))
        if done := [place for place in due if await self._clear(place, state)]:
            self._journal.record(Visited(state.job.id, tuple(done)))

    async def _clear(self, place: JobTarget, state: JobState) -> bool:
        match place:
            case JobTarget.FILES:
                self._removal.remove(state)
                for path in (path for forgotten in state.forgets for path in forgotten.paths):
                    self._problems.clear(f"forgetting {path}")
            case JobTarget.VIEWS if state.keys:
                await self._views.erase(state.keys, remote=False)
            case JobTarget.PROJECTS:
                self._projects.keep_only(self._catalog.sessions())
            case JobTarget.EVENTS:
                EventFile(self._journal.path.parent).erase(self._is_about_the_forgotten)
            case JobTarget.TABLES:
                return await self._views.erase(state.keys, remote=True)
        return True

    def _is_about_the_forgotten(self, event: Line) -> bool:
        return event.get("key") in self._journal.erased_keys or self._journal.is_forgotten(event.get("path") or "")

    def _release_secrets(self) -> None:
        """A secret is kept until its job is done everywhere, and for `sync.keep_days` at most."""
        for order in (order for order in self._journal.redaction_jobs if order.is_applied):
            state = self._journal.jobs[order.id]
            is_needed = state.pending_places or state.pending_machines
            age = (datetime.now(UTC) - state.job.at).total_seconds()
            if not is_needed or age > self._settings.sync.keep_days * DAY_SECONDS:
                self._journal.redaction_jobs.remove(order)
