"""Removes a secret from the agents' folders and the archive. A live session's files wait for its client to exit."""

import errno
import os
import secrets
import time
from collections import defaultdict
from contextlib import AsyncExitStack, nullcontext, suppress
from dataclasses import dataclass, field, replace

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
from riffd.features.erase.traces import IS_STRUCTURE, SecretFinder, SecretMatch, TooCommonError, is_too_common
from riffd.ingest.liveness import MAX_QUIET_WAIT_SECONDS, ClientLiveness
from riffd.ingest.scheduler import Scheduler
from riffd.storage.bus import Bus
from riffd.storage.catalog import Catalog
from riffd.storage.data_folder import DataFolder
from riffd.storage.event_file import EventFile
from riffd.storage.events import EntryChanged
from riffd.storage.jobs import JobTarget, Visited
from riffd.storage.journal import Journal, Masked
from riffd.storage.places import conversation_of, is_shared, original_of
from riffd.storage.redaction_jobs import RedactionJob, RedactionStep, secret_hint
from riffd.storage.scope import Scope
from riffd.storage.write_lock import WriteLock
from riffd.transcript.agent import FileKind
from riffd.transcript.secret import Secret
from riffd.transcript.summary import NO_SUMMARY

_SUBJECT = "redaction"
_RETRY_SECONDS = 60
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT)
_OBSERVING = "riffd is in observe mode, so it waits for `riffd redact` on this machine"


@dataclass
class RedactionResult:
    matches: list[SecretMatch]
    waiting: dict[str, str] = field(default_factory=dict)
    """The reason why each file cannot be redacted yet, by path."""
    declined: list[str] = field(default_factory=list)
    note: str = ""
    """Explains what another machine's job has left unredacted here, and why."""

    def after(self, results: "list[RedactionResult]") -> "RedactionResult":
        """Return this scan's matches, with the outcome of the jobs that have each removed some of its secrets."""
        refusals = {match.path: match.refusal for result in results for match in result.matches if match.refusal}
        matches = [replace(match, refusal=refusals.get(match.path)) for match in self.matches]
        return RedactionResult(matches, {path: why for result in results for path, why in result.waiting.items()})


class RedactionRefusedError(RiffdError):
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
        self._redactions = self._journal.redaction_jobs
        self._retry_at = 0.0

    async def scan(self, secret: Secret) -> RedactionResult:
        """Find the secret without changing anything. Raise `RedactionRefusedError` if removing it would do harm."""
        try:
            for each in (each for each in secret.members if each is not secret and not each.looks_random):
                await self._find(each, refuses_common=True)
            matches = await self._find(secret, refuses_common=True)
        except TooCommonError:
            raise RedactionRefusedError(
                "that is too common to be a secret, and removing it would shred transcripts"
            ) from None
        for match in matches:
            if match.refusal == IS_STRUCTURE:
                raise RedactionRefusedError(f"it cannot be removed from {secret.mask_text(match.path)}: {IS_STRUCTURE}")
        waiting = {match.path: why for match in matches if not match.refusal and (why := self._wait_reason(match.path))}
        return RedactionResult(matches, waiting)

    async def wait_for_recent_writes(self, scanned: RedactionResult) -> None:
        waits = [live.seconds_left for live in map(self._liveness, scanned.waiting) if live]
        await anyio.sleep(max((seconds + 0.02 for seconds in waits if seconds < MAX_QUIET_WAIT_SECONDS), default=0))

    async def _find(self, secret: Secret, *, refuses_common: bool = False) -> list[SecretMatch]:
        finder = SecretFinder(self._catalog, self._scope, secret, refuses_common=refuses_common)
        return await to_thread.run_sync(finder.find)

    async def _find_for_job(self, redaction: RedactionJob) -> RedactionResult:
        """Find the files to redact.

        If this machine would refuse another machine's request, the job covers only copies of the files that it named.
        """
        if redaction.is_own:  # `scan` has already accepted the secret.
            return RedactionResult(await self._find(redaction.secret))
        try:
            return RedactionResult((await self.scan(redaction.secret)).matches)
        except RedactionRefusedError:
            matches = await self._find(redaction.secret)
            paths = set(redaction.named_paths)
            named = [match for match in matches if {match.path, original_of(match.path)} & paths]
            if is_too_common(redaction.secret, named) or any(match.refusal == IS_STRUCTURE for match in named):
                named = []
            left = counted(sum(t.occurrences for t in matches) - sum(t.occurrences for t in named), "occurrence")
            why = "it is too common there to be a secret" if is_too_common(redaction.secret, matches) else IS_STRUCTURE
            declined = [match.path for match in matches if match not in named]
            return RedactionResult(named, declined=declined, note=f"{left} of the text stayed, because {why}")

    def _liveness(self, path: str, *, fresh: bool = False) -> Liveness | None:
        """Return why a client may still be writing the file, if one may.

        A side file is live while its session is. A file that belongs to no session, such as a prompt history, is never
        live.
        """
        entry = self._catalog.at(path)
        if not os.path.lexists(path) or not (entry or self._scope.contains(path)):
            return None
        conversation = entry.conversation if entry else conversation_of(path)
        mains = () if is_shared(path) else self._catalog.users_of(conversation)
        files = {path: entry.summary if entry else NO_SUMMARY} | {main.path: main.summary for main in mains}
        return next(filter(None, (self._clients.why_live(*each, fresh=fresh) for each in files.items())), None)

    def _wait_reason(self, path: str, *, is_own: bool = True) -> str | None:
        if not is_own and self._settings.mode == "observe" and os.path.lexists(path):
            return _OBSERVING
        if any(change.path == path for change in self._journal.unfinished.values()):
            return "a repair of it is not finished"
        return live.reason if (live := self._liveness(path)) else None

    def is_due(self, redaction: RedactionJob) -> bool:
        if redaction.is_applied:
            return False
        is_blocked = redaction.waiting and all(
            self._wait_reason(path, is_own=redaction.is_own) for path in redaction.waiting
        )
        return not is_blocked and (not redaction.waiting or time.monotonic() > self._retry_at)

    def finish_steps(self) -> None:
        """Complete interrupted steps.

        At startup this must precede any healing, because a half-applied step looks like damage.
        """
        for redaction in self._redactions:
            if (step := redaction.step) is not None:
                try:
                    self._mask_files(redaction, step)
                    self._commit(redaction, step)
                except OSError as error:
                    self._problems.report(_SUBJECT, describe(error))

    def report_waiting(self) -> None:
        if waiting := sorted({each for redaction in self._redactions for each in redaction.waiting.items()}):
            more = f", and for {len(waiting) - 1:,} more" if waiting[1:] else ""
            self._problems.report(_SUBJECT, f"it waits for {waiting[0][0]} ({waiting[0][1]}){more}")
        else:
            self._problems.clear(_SUBJECT)

    async def apply(self, redaction: RedactionJob) -> RedactionResult:
        """Redact every file that is ready.

        Each call searches everything again, because a live client can write the secret anywhere.
        """
        self.finish_steps()
        if redaction.step is not None:
            raise RiffdError(f"an earlier redaction cannot be finished: {self._problems.current.get(_SUBJECT)}")
        result = await self._find_for_job(redaction)
        redactable = [match for match in result.matches if not match.refusal]
        for entry in filter(None, (self._catalog.entries.get(match.key or "") for match in redactable)):
            await self._maintenance.check(entry)  # Heal any damage now, while the old hashes can still verify the data.
        with anyio.CancelScope(shield=True):
            await self._run_step(redaction, redactable, result)
        redaction.waiting = result.waiting
        try:
            await self._peers.note_redaction(
                redaction, [*result.declined, *(t.path for t in result.matches if t.refusal)]
            )
        except BaseException:
            redaction.waiting = {}  # This keeps the job due, so sync sends no hash from before the redaction.
            raise
        if not redaction.waiting:
            self._finish(redaction, result)
        self._redactions.save(redaction)
        return result

    def _finish(self, redaction: RedactionJob, result: RedactionResult) -> None:
        left = [f"{match.path} ({match.refusal})" for match in result.matches if match.refusal and not redaction.is_own]
        more = f" and {counted(len(left) - 1, 'more file')}" if left[1:] else ""
        note = result.note or (redaction.secret.mask_text(f"the secret may remain in {left[0]}{more}") if left else "")
        if note:
            logger.warning("another machine asked for a redaction, and {}", note)
        self._journal.record(Visited(redaction.id, (JobTarget.FILES,), note=encodable(note)))
        for missed in (each for each in self._journal.jobs if each.job.kind == "redact" and not each.was_searched):
            # Of a job's several secrets, this machine's older files may hold only some.
            is_same = set(missed.job.hint.split()) & set(secret_hint(redaction.secret, missed.job.id).split())
            if is_same or (missed.deferred and redaction.is_own and not missed.job.hint):
                self._journal.record(Visited(missed.job.id, (JobTarget.FILES,)))
        redaction.is_applied, redaction.keys, redaction.renamed = True, set(), {}

    async def _run_step(self, redaction: RedactionJob, matches: list[SecretMatch], result: RedactionResult) -> None:
        async with self._lock, AsyncExitStack() as paused:
            self._data.check_owner()
            ready = []
            for match in matches:
                if why := self._wait_reason(match.path, is_own=redaction.is_own):
                    result.waiting[match.path] = why
                    continue
                ready.append(match)
                is_followed = self._catalog.at(match.path) and self._scope.covers(match.path)
                pause = self._scheduler.rewriting if is_followed else self._scheduler.paused
                await paused.enter_async_context(pause(match.path))
            if not ready and (redaction.keys or redaction.waiting):
                return
            step = redaction.step = await self._stage(redaction, ready)
            ready = [match for match in ready if not match.refusal]
            lines = {match.key: min(match.lines, default=0) for match in ready}
            covered = {key: lines.get(key, 0) for key in step.entries}
            self._journal.record(Masked(redaction.id, step.id if step.entries else redaction.id, covered))
            redaction.waiting = {}
            self._redactions.save(redaction)
            for path, error in (await to_thread.run_sync(self._mask_files, redaction, step)).items():
                if isinstance(error, LiveError) or getattr(error, "errno", 0) in _DISK_FULL:
                    result.waiting[path] = describe(error)
                    self._retry_at = time.monotonic() + _RETRY_SECONDS  # Only a retry shows that the cause is gone.
                else:
                    next(match for match in ready if match.path == path).refusal = describe(error)
            for match in ready:
                if match.on_disk and not os.path.lexists(match.path):
                    result.waiting[match.path] = "it has just been moved or deleted, so riffd searches again"
            self._commit(redaction, step)

    async def _stage(self, redaction: RedactionJob, matches: list[SecretMatch]) -> RedactionStep:
        stager = Stager(self._catalog, self._journal, redaction.secret)
        step = RedactionStep(secrets.token_hex(8), sum(match.occurrences for match in matches), {}, {})
        keys_by_path = defaultdict[str, set[str]](set)
        for change in self._journal.changes.values():
            keys_by_path[change.path].add(change.key)
        for match in matches:
            entry = self._catalog.at(match.path)
            # The journal still has the hashes of a session that was forgotten.
            earlier = keys_by_path[match.path] - self._catalog.entries.keys()
            try:
                for key in filter(None, {entry.key if entry else match.key, *earlier}):
                    sizes = self._peers.revision_sizes(match.path)
                    step.entries[key] = await to_thread.run_sync(stager.stage, key, sizes)
            except RiffdError as error:
                match.refusal = f"its archived copy could not be rewritten: {describe(error)}"
                continue
            with suppress(FileNotFoundError):
                if match.on_disk:
                    status = os.lstat(match.path)
                    step.files[match.path] = (status.st_size, status.st_mtime_ns)
        redaction.keys.update(step.entries)
        redaction.renamed |= stager.renamed
        return step

    def _mask_files(self, redaction: RedactionJob, step: RedactionStep) -> dict[str, OSError | RiffdError]:
        """Mask the secret in the step's files on disk. Return the error of each file that failed."""
        failed: dict[str, OSError | RiffdError] = {}
        for path, (size, mtime_ns) in step.files.items():
            try:
                if (live := self._liveness(path, fresh=True)) and not live.seconds_left:
                    raise LiveError(live.reason)
                is_transcript = self._scope.contains(path) and self._scope.kind_of(path) is FileKind.TRANSCRIPT
                with suppress(FileNotFoundError), agent_of(path).client.lock(path) if is_transcript else nullcontext():
                    masking.mask(redaction.secret, path, size, mtime_ns)
            except (OSError, RiffdError) as error:
                failed[path] = error
        return failed

    def _commit(self, redaction: RedactionJob, step: RedactionStep) -> None:
        commit_step(self._catalog, self._journal, redaction, step)
        EventFile(self._journal.path.parent).erase(lambda line: "issue" in line and line.get("key") in step.entries)
        redaction.step = None
        self._redactions.save(redaction)
        logger.info("a secret was removed from {:,} files and {:,} archived ones", len(step.files), len(step.entries))
        for key in step.entries:
            self._bus.publish(EntryChanged(key))
