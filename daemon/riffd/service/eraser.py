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

from riffd.logs import Problems, explain
from riffd.repair.job_ledger import JobState
from riffd.repair.jobs import NOT_SEARCHED, UNKNOWN_HOST, Deferred, Job, Place, Visited
from riffd.repair.journal import Journal, Lifted, now
from riffd.repair.orders import Order, secret_hint
from riffd.repair.tombstones import Forgotten, Target
from riffd.search.index import SearchIndex
from riffd.service.redactor import Outcome, Redactor
from riffd.service.removal import Removal
from riffd.sessions.catalog import Catalog
from riffd.sessions.event_file import EventFile, Line
from riffd.sessions.pace import Pace
from riffd.sessions.projects import Projects
from riffd.settings import Settings
from riffd.store.task import StoreTask
from riffd.sync.task import Sync
from riffd.transcript.secret import Secret
from riffd.transcript.times import DAY_SECONDS

_SUBJECT = "erasing"
_LOOK_SECONDS, _RETRY_SECONDS = 2, 60


@dataclass
class Eraser:
    """Sync's lock keeps jobs apart from each other, and from a round of sync."""

    _settings: Settings
    _catalog: Catalog
    _journal: Journal
    _removal: Removal
    _redactor: Redactor
    _index: SearchIndex
    _projects: Projects
    _store: StoreTask
    _sync: Sync
    _problems: Problems

    async def forget(self, target: Target) -> tuple[Forgotten, JobState]:
        await self._sync.pull()
        async with self._sync.lock:
            paths = [target.path, *(entry.path for entry in target.entries(self._catalog))]
            is_synced = any(map(self._sync.parts.scope.contains, paths))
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
        self._journal.record(Visited(deferred.job.id, (Place.FILES,), note="its user chose to keep the session"))

    async def redact(self, secret: Secret) -> tuple[Outcome, JobState]:
        looked = await self._redactor.look(secret)
        if await self._sync.pull([trace.path for trace in looked.traces]):  # Their later turns are redacted too.
            looked = await self._redactor.look(secret)
        await self._redactor.wait_for_recent_writes(looked)
        async with self._sync.lock:
            order = self._journal.orders.give(secret)
            state = self._job_of(order)
            outcome = await self._redactor.apply(order)
            await self._visit_all(tables=True)
        return outcome, state

    async def prune(self) -> None:
        if await self._removal.prune(self._settings.archive):
            await self.catch_up()

    def _new_job(self, kind: Literal["forget", "redact"]) -> Job:
        return Job(kind=kind, is_shared=self._sync.is_on, machines=self._sync.machines())

    def _job_of(self, order: Order) -> JobState:
        """The order, which holds the secret, is saved first. So a kill can leave one without its job."""
        if self._journal.jobs.get(order.id) is None:
            job = replace(self._new_job("redact"), id=order.id, hint=secret_hint(order.secret, order.id))
            self._journal.record(job if order.is_own else replace(job, host=UNKNOWN_HOST))
        return self._journal.jobs[order.id]

    async def run(self, pace: Pace) -> None:
        while True:
            if not any(order.waiting for order in self._journal.orders):
                await pace.doze()
            await anyio.sleep(_LOOK_SECONDS if await self.catch_up() else _RETRY_SECONDS)

    async def catch_up(self, *, tables: bool = True) -> bool:
        """Does what can be done by now, and returns whether that went well."""
        try:
            if self._journal.orders or any(self._places_due(state, tables) for state in self._journal.jobs):
                async with self._sync.lock:
                    await self.advance(tables=tables)
        except Exception as error:
            self._problems.report(_SUBJECT, explain(error))
            return False
        self._problems.clear(_SUBJECT)
        return True

    async def advance(self, *, tables: bool = True) -> None:
        """Takes every job as far as it can go. The caller holds sync's lock."""
        for order in self._journal.orders:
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
                self._journal.record(Visited(deferred.job.id, (Place.FILES,), note=note))
        self._release_secrets()

    def _places_due(self, state: JobState, tables: bool) -> list[Place]:
        """Sync visits the relay, and the redactor a redaction's files."""
        skipped = {Place.RELAY, *[Place.TABLES] * (not tables or self._store.problem is not None)}
        if state.job.kind == "redact" and self._journal.orders.get(state.job.id):
            skipped.add(Place.FILES)
        return [] if state.deferred else [place for place in state.pending_places if place not in skipped]

    async def _visit(self, state: JobState, tables: bool) -> None:
        due = self._places_due(state, tables)
        if state.job.kind == "redact" and Place.FILES in due:
            due.remove(Place.FILES)
            self._journal.record(Visited(state.job.id, (Place.FILES,), note="the redaction was called off"))
        if done := [place for place in due if await self._clear(place, state)]:
            self._journal.record(Visited(state.job.id, tuple(done)))

    async def _clear(self, place: Place, state: JobState) -> bool:
        match place:
            case Place.FILES:
                self._removal.remove(state)
                for path in (path for forgotten in state.forgets for path in forgotten.paths):
                    self._problems.clear(f"forgetting {path}")
            case Place.SEARCH if state.keys:
                await self._index.erase(state.keys)
            case Place.PROJECTS:
                self._projects.keep_only(self._catalog.sessions())
            case Place.EVENTS:
                EventFile(self._journal.path.parent).erase(self._is_about_the_forgotten)
            case Place.TABLES:
                self._store.writer.doubt()
                return await self._store.flush()
        return True

    def _is_about_the_forgotten(self, event: Line) -> bool:
        return event.get("key") in self._journal.erased_keys or self._journal.is_forgotten(event.get("path") or "")

    def _release_secrets(self) -> None:
        """A secret is kept until its job is done everywhere, and for `sync.keep_days` at most."""
        for order in (order for order in self._journal.orders if order.is_applied):
            state = self._journal.jobs[order.id]
            is_needed = state.pending_places or state.pending_machines
            age = (datetime.now(UTC) - state.job.at).total_seconds()
            if not is_needed or age > self._settings.sync.keep_days * DAY_SECONDS:
                self._journal.orders.remove(order)
