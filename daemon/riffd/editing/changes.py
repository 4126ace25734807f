"""Runs repairs, undos and restores one at a time and off the event loop, for the repair worker and for commands."""

import os
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from typing import Protocol, runtime_checkable

import anyio
from anyio import from_thread, to_thread
from loguru import logger

from riffd.agents import EnabledRules
from riffd.base.app import App
from riffd.base.dictionaries import put
from riffd.base.errors import RiffdError, describe
from riffd.base.files import COMPRESSED_SUFFIX, OpenFile, is_compressed, open_file
from riffd.base.liveness import LiveError
from riffd.base.logs import Problems
from riffd.base.source import digest
from riffd.editing.editor import Editor, Proposal, Propose, replay
from riffd.editing.moving import propose_dependent_edit
from riffd.editing.packing import unpack
from riffd.editing.plan import Choice, Plan, extend_plan, plan_repair
from riffd.editing.writing import starts_with
from riffd.ingest.liveness import ClientLiveness
from riffd.ingest.scheduler import Scheduler
from riffd.storage.bus import Bus
from riffd.storage.entry import Entry
from riffd.storage.events import RepairApplied
from riffd.storage.journal import Change, Content
from riffd.storage.write_lock import WriteLock
from riffd.transcript.external import DependentEdit
from riffd.transcript.issues import Issue
from riffd.transcript.splices import Patched, Splice
from riffd.transcript.summary import Summary

_MAX_PREPARED = 16
_MAX_PREPARED_BYTES = 64 << 20
_CHEAP_PLAN_SECONDS, _COSTLY_PLAN_SHARE = 0.5, 0.002


@dataclass(frozen=True, slots=True)
class _ReadyPlan:
    issues: tuple[Issue, ...]
    messages: int
    plan: Plan | None
    content: Content | None
    """The bytes for which the plan was made."""
    kept_until: float
    """Until this time the plan is kept even if outdated, so that a costly plan is not recomputed for every turn."""

    def fits(self, entry: Entry) -> bool:
        return self.issues == entry.issues and self.messages == entry.summary.messages


def _dependent_proposer(splices: list[Splice], _: Entry) -> Propose:
    return partial(propose_dependent_edit, splices)


@runtime_checkable
class ChangeObserver(Protocol):
    def on_change(self, entry: Entry, change: Change, result: Patched) -> None:
        """Called in a worker thread after a repair is written, and before the repaired file is read."""


@dataclass
class Repairer:
    _editor: Editor
    _scheduler: Scheduler
    _clients: ClientLiveness
    _rules: EnabledRules
    _bus: Bus
    _problems: Problems
    lock: WriteLock
    _app: App

    def __post_init__(self) -> None:
        self._observers = self._app.extensions(ChangeObserver)
        self._ready: dict[str, _ReadyPlan] = {}

    async def repair(
        self, path: str, choose: Choice, actor: str, *, force: bool = False, duplicates: bool = False
    ) -> Change | None:
        """With `duplicates`, the repair also removes repeated text."""
        inspector = self._rules.inspector(path, on_request=duplicates)

        def propose(entry: Entry, file: OpenFile) -> Proposal | None:
            # A plan treats the end of the file as final, but the daemon may know that it is still open.
            reported = {issue.key for issue in entry.issues} if entry.open_until and actor == "daemon" else None
            plan = self._take_ready_plan(entry, file, choose) if actor == "daemon" else None
            plan = plan or plan_repair(file, inspector, lambda i: choose(i) and (reported is None or i.key in reported))
            return Proposal(plan.result, plan.fixed, plan.messages_back) if plan.fixed else None

        return await self.change(path, lambda entry: partial(propose, entry), actor, force=force)

    async def prepare(self, entry: Entry, choose: Choice) -> None:
        """Plan an open session's repair once per state of its messages, so that it is ready when the client exits."""
        path, issues, messages = entry.path, entry.issues, entry.summary.messages
        ready = self._ready.get(path)
        if ready and (ready.fits(entry) or time.monotonic() < ready.kept_until):
            return
        if not (entry.stamp and entry.stamp.size <= _MAX_PREPARED_BYTES):
            return

        def plan_now() -> _ReadyPlan:
            plan, content, started = None, None, time.thread_time()
            with suppress(OSError, RiffdError), open_file(path) as file:
                if file.stamp == stamp:
                    content = Content(file.size, digest(file))
                    plan = plan_repair(file, self._rules.inspector(path), choose)
            seconds = time.thread_time() - started
            kept_for = seconds / _COSTLY_PLAN_SHARE if seconds > _CHEAP_PLAN_SECONDS else 0
            return _ReadyPlan(issues, messages, plan, content, time.monotonic() + kept_for)

        stamp = entry.stamp
        put(self._ready, path, await to_thread.run_sync(plan_now), _MAX_PREPARED)

    def _take_ready_plan(self, entry: Entry, file: OpenFile, choose: Choice) -> Plan | None:
        ready = self._ready.pop(entry.path, None)
        if not (ready and ready.fits(entry) and ready.plan and ready.plan.fixed and ready.content):
            return None
        is_wanted = all(map(choose, ready.plan.fixed)) and not entry.open_until and file.stamp == entry.stamp
        if not (is_wanted and starts_with(file, ready.content)):
            return None
        return extend_plan(ready.plan, file, self._rules.inspector(entry.path))

    async def change(
        self, path: str, proposer: Callable[[Entry], Propose], actor: str, *, force: bool = False
    ) -> Change | None:
        """Change a transcript together with the forks that refer to its bytes.

        If a fork cannot change, nothing does.
        """
        dependent_edits, locks = list[DependentEdit](), ExitStack()

        def propose(entry: Entry, file: OpenFile) -> Proposal | None:
            if (proposal := proposer(entry)(file)) is not None:
                dependent_edits.extend(entry.agent.external.dependent_edits(file.path, proposal.result))
            for other, _ in dependent_edits:
                try:
                    if from_thread.run_sync(self.is_blocked, other):
                        raise RiffdError("it is excluded or forgotten")
                    locks.enter_context(entry.agent.client.lock(other))
                    from_thread.run(self._check_changeable, other, force)
                except RiffdError as error:
                    kind = LiveError if isinstance(error, LiveError) else RiffdError
                    raise kind(f"{other} goes on from it, and would have to change too: {error}") from None
            return proposal

        async with self.lock:
            with locks:
                change = await self._change(path, lambda entry: partial(propose, entry), actor, force)
                with anyio.CancelScope(shield=True):
                    by = "daemon" if actor == "sync" else actor  # No other machine has requested these edits.
                    for other, splices in dependent_edits if change else ():
                        await self._change(other, partial(_dependent_proposer, splices), by, force)
        return change

    async def _change(self, path: str, proposer: Callable[[Entry], Propose], actor: str, force: bool) -> Change | None:
        if is_compressed(path):
            path = await self._unpack(path, force)
        async with self._scheduler.rewriting(path):
            entry = self._quiet_entry(path, force)
            change = await to_thread.run_sync(
                self._apply, entry, proposer(entry), actor, partial(self._why_live, entry, force=force, fresh=True)
            )
            if change is None and entry.issues:
                self._editor.catalog.request_check(entry)  # An issue outside the file may have resolved itself.
                self._editor.catalog.erase_checkpoints(entry.key)  # Or the issue may exist only in a checkpoint.
        if change is not None:
            self._announce(change)
        return change

    def _why_live(self, entry: Entry, *, force: bool, fresh: bool) -> str | None:
        live = self._clients.why_live(entry.path, entry.summary, force=force, fresh=fresh)
        return live.reason if live else None

    def _quiet_entry(self, path: str, force: bool) -> Entry:
        entry = self._editor.catalog.at(path)
        if entry is None or not entry.on_disk:
            cause = self._problems.current.get(path, "it is gone, or its session was forgotten")
            raise RiffdError(f"its original cannot be saved, so it is left as it is ({cause})")
        if (reason := self._why_live(entry, force=force, fresh=False)) is not None:
            raise LiveError(reason)
        return entry

    async def _check_changeable(self, path: str, force: bool) -> Entry:
        await self._scheduler.follow_now(path)
        if not os.access(path, os.W_OK) and os.path.lexists(path):
            raise RiffdError("it is read-only")
        return self._quiet_entry(path, force)

    async def _unpack(self, path: str, force: bool) -> str:
        async with self._scheduler.paused(path), self._scheduler.paused(path.removesuffix(COMPRESSED_SUFFIX)):
            entry = await self._check_changeable(path, force)
            self._scheduler.follower.note_moved(entry, await to_thread.run_sync(unpack, path), sync=True)
        return entry.path

    def _apply(self, entry: Entry, propose: Propose, actor: str, why_live: Callable[[], str | None]) -> Change | None:
        change = self._editor.change(entry, propose, actor, why_live)
        if change is not None and change.undoes is None:
            # Observers run afterwards, on the archived copy, because a user may be waiting to resume.
            with suppress(OSError, RiffdError), replay(self._editor.catalog, change) as repaired:
                for observer in self._observers:
                    observer.on_change(entry, change, repaired)
        return change

    def recheck(self, path: str) -> None:
        if not self.is_blocked(path):
            self._scheduler.prioritise(path)

    def is_blocked(self, path: str) -> bool:
        return self._scheduler.follower.admission.is_blocked(path)

    async def wait_until_quiet(self, path: str, summary: Summary) -> None:
        """Wait once for the quiet period after a recent write. Commands use this."""
        if seconds := self._clients.seconds_until_quiet(path, summary):
            await anyio.sleep(seconds + 0.02)

    async def recover(self) -> None:
        """Complete or abort the changes that a crash or a failure interrupted."""
        async with self.lock:
            interrupted = self._editor.journal.unfinished.values()
            stuck = await to_thread.run_sync(self._editor.recover)
        for change in interrupted:
            if change.id not in self._editor.journal.unfinished:
                self._problems.clear(f"repair {change.id}")
            if change.id in self._editor.journal.changes:
                await self._scheduler.follow_now(change.path)
                self._announce(change)
        for change, error in stuck:
            self._problems.report(f"repair {change.id}", f"cannot be finished yet: {describe(error)}")

    def _announce(self, change: Change) -> None:
        self._bus.publish(RepairApplied(change.key, change.id, change.rules, change.undoes))
        verb = f"undid {change.undoes} in" if change.undoes else "repaired" if change.is_cure else "updated"
        logger.info("{} {} ({}) as {}", verb, change.path, ", ".join(change.rules), change.id)
