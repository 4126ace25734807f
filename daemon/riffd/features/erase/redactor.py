"""Removes a secret from the agents' folders and the archive. A live session's files wait for its client to exit."""

import errno
import os
import secrets
import time
from collections import defaultdict
from contextlib import AsyncExitStack, nullcontext, suppress
from dataclasses import dataclass, field

import anyio
from anyio import to_thread
from loguru import logger

from riffd.agents import agent_of
from riffd.base.errors import RiffdError, describe
from riffd.base.liveness import LiveError, Liveness
from riffd.base.logs import Problems
from riffd.base.settings import Settings
from riffd.base.text import counted, encodable
from riffd.editing import masking
from riffd.editing.maintenance import ArchiveMaintenance
from riffd.features.erase.peers import Peers
from riffd.features.erase.staging import Stager, commit_step
from riffd.features.erase.traces import IS_STRUCTURE, CommonError, Finder, Trace, is_too_common
from riffd.ingest.liveness import MAX_QUIET_WAIT_SECONDS, ClientLiveness
from riffd.ingest.scheduler import Scheduler
from riffd.storage.bus import Bus
from riffd.storage.catalog import Catalog
from riffd.storage.data_folder import DataFolder
from riffd.storage.event_file import EventFile
from riffd.storage.events import EntryChanged
from riffd.storage.jobs import JobTarget, Visited
from riffd.storage.journal import Covered, Journal
from riffd.storage.places import conversation_of, is_shared, original_of
from riffd.storage.redaction_jobs import RedactionJob, Step, secret_hint
from riffd.storage.scope import Scope
from riffd.storage.write_lock import WriteLock
from riffd.transcript.agent import Kind
from riffd.transcript.secret import Secret
from riffd.transcript.summary import NO_SUMMARY

_SUBJECT = "redaction"
_RETRY_SECONDS = 60
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT)
_OBSERVING = "riffd is in observe mode, so it waits for `riffd redact` on this machine"


@dataclass
class RedactionResult:
    traces: list[Trace]
    waiting: dict[str, str] = field(default_factory=dict)
    """Why, by path."""
    declined: list[str] = field(default_factory=list)
    note: str = ""
    """What another machine's job has left here, and why."""


class RefusedError(RiffdError):
    """Removing the text everywhere would do harm."""


@dataclass
class Redactor:
    _settings: Settings
    _data: DataFolder
    _catalog: Catalog
    _journal: Journal
    _scope: Scope
    _clients: ClientLiveness
    _scheduler: Scheduler
    _maintenance: ArchiveMaintenance
    _peers: Peers
    _bus: Bus
    _problems: Problems
    _lock: WriteLock

    def __post_init__(self) -> None:
        self._orders = self._journal.redaction_jobs
        self._retry_at = 0.0

    async def look(self, secret: Secret) -> RedactionResult:
        """Changes nothing. Raises if removing it would do harm."""
        try:
            traces = await self._find(secret, refuses_common=True)
        except CommonError:
            raise RefusedError("that is too common to be a secret, and removing it would shred transcripts") from None
        for trace in traces:
            if trace.refusal == IS_STRUCTURE:
                raise RefusedError(f"it cannot be removed from {secret.mask_text(trace.path)}: {IS_STRUCTURE}")
        waiting = {trace.path: why for trace in traces if not trace.refusal and (why := self._why_wait(trace.path))}
        return RedactionResult(traces, waiting)

    async def wait_for_recent_writes(self, looked: RedactionResult) -> None:
        waits = [live.seconds_left for live in map(self._liveness, looked.waiting) if live]
        await anyio.sleep(max((seconds + 0.02 for seconds in waits if seconds < MAX_QUIET_WAIT_SECONDS), default=0))

    async def _find(self, secret: Secret, *, refuses_common: bool = False) -> list[Trace]:
        finder = Finder(self._catalog, self._scope, secret, refuses_common=refuses_common)
        return await to_thread.run_sync(finder.find)

    async def _targets(self, order: RedactionJob) -> RedactionResult:
        """If this machine would refuse the request, the job reaches only copies of the files that it named."""
        if order.is_own:  # `look` has accepted it.
            return RedactionResult(await self._find(order.secret))
        try:
            return RedactionResult((await self.look(order.secret)).traces)
        except RefusedError:
            traces = await self._find(order.secret)
            paths = set(order.named_paths)
            named = [trace for trace in traces if {trace.path, original_of(trace.path)} & paths]
            if is_too_common(order.secret, named) or any(trace.refusal == IS_STRUCTURE for trace in named):
                named = []
            left = counted(sum(t.occurrences for t in traces) - sum(t.occurrences for t in named), "occurrence")
            why = "it is too common there to be a secret" if is_too_common(order.secret, traces) else IS_STRUCTURE
            declined = [trace.path for trace in traces if trace not in named]
            return RedactionResult(named, declined=declined, note=f"{left} of the text stayed, because {why}")

    def _liveness(self, path: str, *, fresh: bool = False) -> Liveness | None:
        """A side file is live with its session. What belongs to none, such as a prompt history, never is."""
        entry = self._catalog.at(path)
        if not os.path.lexists(path) or not (entry or self._scope.contains(path)):
            return None
        conversation = entry.conversation if entry else conversation_of(path)
        mains = () if is_shared(path) else self._catalog.users_of(conversation)
        files = {path: entry.summary if entry else NO_SUMMARY} | {main.path: main.summary for main in mains}
        return next(filter(None, (self._clients.why_live(*each, fresh=fresh) for each in files.items())), None)

    def _why_wait(self, path: str, *, is_own: bool = True) -> str | None:
        if not is_own and self._settings.mode == "observe" and os.path.lexists(path):
            return _OBSERVING
        if any(change.path == path for change in self._journal.unfinished.values()):
            return "a repair of it is not finished"
        return live.reason if (live := self._liveness(path)) else None

    def is_due(self, order: RedactionJob) -> bool:
        if order.is_applied:
            return False
        is_held = order.waiting and all(self._why_wait(path, is_own=order.is_own) for path in order.waiting)
        return not is_held and (not order.waiting or time.monotonic() > self._retry_at)

    def finish_steps(self) -> None:
        """At a start, before anything is healed: half of a step would look like damage."""
        for order in self._orders:
            if (step := order.step) is not None:
                try:
                    self._cover_files(order, step)
                    self._carry_through(order, step)
                except OSError as error:
                    self._problems.report(_SUBJECT, describe(error))

    def report_waiting(self) -> None:
        if waiting := sorted({each for order in self._orders for each in order.waiting.items()}):
            more = f", and for {len(waiting) - 1:,} more" if waiting[1:] else ""
            self._problems.report(_SUBJECT, f"it waits for {waiting[0][0]} ({waiting[0][1]}){more}")
        else:
            self._problems.clear(_SUBJECT)

    async def apply(self, order: RedactionJob) -> RedactionResult:
        """Everything is searched again each time, since a live client can write the secret anywhere."""
        self.finish_steps()
        if order.step is not None:
            raise RiffdError(f"an earlier redaction cannot be finished: {self._problems.current.get(_SUBJECT)}")
        outcome = await self._targets(order)
        wanted = [trace for trace in outcome.traces if not trace.refusal]
        for entry in filter(None, (self._catalog.entries.get(trace.key or "") for trace in wanted)):
            await self._maintenance.check(entry)  # Damage is healed while the old hashes still can.
        with anyio.CancelScope(shield=True):
            await self._take_step(order, wanted, outcome)
        order.waiting = outcome.waiting
        try:
            await self._peers.note_redaction(order, [*outcome.declined, *(t.path for t in outcome.traces if t.refusal)])
        except BaseException:
            order.waiting = {}  # So it stays due, and sync sends no old hash.
            raise
        if not order.waiting:
            self._finish(order, outcome)
        self._orders.save(order)
        return outcome

    def _finish(self, order: RedactionJob, outcome: RedactionResult) -> None:
        left = [f"{trace.path} ({trace.refusal})" for trace in outcome.traces if trace.refusal and not order.is_own]
        more = f" and {counted(len(left) - 1, 'more file')}" if left[1:] else ""
        note = outcome.note or (order.secret.mask_text(f"the secret may remain in {left[0]}{more}") if left else "")
        if note:
            logger.warning("another machine asked for a redaction, and {}", note)
        self._journal.record(Visited(order.id, (JobTarget.FILES,), note=encodable(note)))
        for missed in (each for each in self._journal.jobs if each.job.kind == "redact" and not each.was_searched):
            is_same = missed.job.hint == secret_hint(order.secret, missed.job.id)
            if is_same or (missed.deferred and order.is_own and not missed.job.hint):
                self._journal.record(Visited(missed.job.id, (JobTarget.FILES,)))
        order.is_applied, order.keys, order.renamed = True, set(), {}

    async def _take_step(self, order: RedactionJob, traces: list[Trace], outcome: RedactionResult) -> None:
        async with self._lock, AsyncExitStack() as paused:
            self._data.check_owner()
            ready = []
            for trace in traces:
                if why := self._why_wait(trace.path, is_own=order.is_own):
                    outcome.waiting[trace.path] = why
                    continue
                ready.append(trace)
                is_followed = self._catalog.at(trace.path) and self._scope.covers(trace.path)
                pause = self._scheduler.rewriting if is_followed else self._scheduler.paused
                await paused.enter_async_context(pause(trace.path))
            if not ready and (order.keys or order.waiting):
                return
            step = order.step = await self._stage(order, ready)
            ready = [trace for trace in ready if not trace.refusal]
            lines = {trace.key: min(trace.lines, default=0) for trace in ready}
            covered = {key: lines.get(key, 0) for key in step.entries}
            self._journal.record(Covered(order.id, step.id if step.entries else order.id, covered))
            order.waiting = {}
            self._orders.save(order)
            for path, error in (await to_thread.run_sync(self._cover_files, order, step)).items():
                if isinstance(error, LiveError) or getattr(error, "errno", 0) in _DISK_FULL:
                    outcome.waiting[path] = describe(error)
                    self._retry_at = time.monotonic() + _RETRY_SECONDS  # Only trying tells when it has cleared.
                else:
                    next(trace for trace in ready if trace.path == path).refusal = describe(error)
            for trace in ready:
                if trace.on_disk and not os.path.lexists(trace.path):
                    outcome.waiting[trace.path] = "it has just been moved or deleted, so riffd searches again"
            self._carry_through(order, step)

    async def _stage(self, order: RedactionJob, traces: list[Trace]) -> Step:
        stager = Stager(self._catalog, self._journal, order.secret)
        step = Step(secrets.token_hex(8), sum(trace.occurrences for trace in traces), {}, {})
        keys_by_path = defaultdict[str, set[str]](set)
        for change in list(self._journal.changes.values()):
            keys_by_path[change.path].add(change.key)
        for trace in traces:
            entry = self._catalog.at(trace.path)
            # The journal still has the hashes of a session that was forgotten.
            earlier = keys_by_path[trace.path] - self._catalog.entries.keys()
            try:
                for key in filter(None, {entry.key if entry else trace.key, *earlier}):
                    sizes = self._peers.sizes_of_editions(trace.path)
                    step.entries[key] = await to_thread.run_sync(stager.stage, key, sizes)
            except RiffdError as error:
                trace.refusal = f"its archived copy could not be rewritten: {describe(error)}"
                continue
            with suppress(FileNotFoundError):
                if trace.on_disk:
                    status = os.lstat(trace.path)
                    step.files[trace.path] = (status.st_size, status.st_mtime_ns)
        order.keys.update(step.entries)
        order.renamed |= stager.renamed
        return step

    def _cover_files(self, order: RedactionJob, step: Step) -> dict[str, OSError | RiffdError]:
        """Returns those that could not be."""
        failed: dict[str, OSError | RiffdError] = {}
        for path, (size, mtime_ns) in step.files.items():
            try:
                if (live := self._liveness(path, fresh=True)) and not live.seconds_left:
                    raise LiveError(live.reason)
                is_transcript = self._scope.contains(path) and self._scope.kind_of(path) is Kind.TRANSCRIPT
                with suppress(FileNotFoundError), agent_of(path).client.lock(path) if is_transcript else nullcontext():
                    masking.mask(order.secret, path, size, mtime_ns)
            except (OSError, RiffdError) as error:
                failed[path] = error
        return failed

    def _carry_through(self, order: RedactionJob, step: Step) -> None:
        commit_step(self._catalog, self._journal, order, step)
        EventFile(self._journal.path.parent).erase(lambda line: "issue" in line and line.get("key") in step.entries)
        order.step = None
        self._orders.save(order)
        logger.info("a secret was removed from {:,} files and {:,} archived ones", len(step.files), len(step.entries))
        for key in step.entries:
            self._bus.publish(EntryChanged(key))
