"""Runs repairs, undos and restores one at a time and off the event loop, for the worker and for commands."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import anyio
from anyio import from_thread, to_thread
from loguru import logger

from riffd.agents import RuleBook
from riffd.duplicates.counting import Duplicate
from riffd.duplicates.ledger import Ledger
from riffd.errors import RiffdError, describe
from riffd.logs import Problems
from riffd.repair.editor import Editor, LiveError, Proposal, Propose
from riffd.repair.journal import Change
from riffd.repair.plan import Choice, plan_repair
from riffd.service.scheduler import Scheduler
from riffd.sessions.bus import Bus
from riffd.sessions.entry import Entry
from riffd.sessions.events import RepairApplied
from riffd.sessions.liveness import Clients
from riffd.transcript.summary import Summary
from riffd.watch.tailer import OpenFile


@dataclass
class Repairer:
    _editor: Editor
    _scheduler: Scheduler
    _clients: Clients
    _rules: RuleBook
    _ledger: Ledger
    _bus: Bus
    _problems: Problems

    def __post_init__(self) -> None:
        self.lock = anyio.Lock()
        """Held by whatever changes a transcript or takes something out of the archive."""

    async def repair(
        self, path: str, choose: Choice, actor: str, *, force: bool = False, duplicates: bool = False
    ) -> Change | None:
        """With `duplicates`, repeated text goes too."""
        inspector = self._rules.inspector(path, on_request=duplicates)

        def propose(entry: Entry, file: OpenFile) -> Proposal | None:
            # A plan takes the end of the file for final, and the daemon may have reason not to.
            reported = {issue.key for issue in entry.issues} if entry.open_until and actor == "daemon" else None
            plan = plan_repair(file, inspector, lambda i: choose(i) and (reported is None or i.key in reported))
            return Proposal(plan.result, plan.fixed, plan.messages_back) if plan.fixed else None

        return await self.change(path, lambda entry: partial(propose, entry), actor, force=force)

    async def change(
        self, path: str, proposer: Callable[[Entry], Propose], actor: str, *, force: bool = False
    ) -> Change | None:
        async with self.lock, self._scheduler.rewriting(path):
            entry = self._editor.catalog.at(path)
            if entry is None or not entry.on_disk:
                cause = self._problems.current.get(path, "it is gone, or its session was forgotten")
                raise RiffdError(f"its original cannot be saved, so it is left as it is ({cause})")

            def why_live(fresh: bool = True) -> str | None:
                live = self._clients.why_live(path, entry.summary, force=force, fresh=fresh)
                return live.reason if live else None

            if (reason := why_live(fresh=False)) is not None:
                raise LiveError(reason)
            change = await to_thread.run_sync(self._apply, entry, proposer(entry), actor, why_live)
        if change is not None:
            self._announce(change)
        return change

    def _apply(self, entry: Entry, propose: Propose, actor: str, why_live: Callable[[], str | None]) -> Change | None:
        """The duplicates that a repair resolves go on record before the repaired file is read."""
        resolved: list[Duplicate] = []

        def propose_and_compare(file: OpenFile) -> Proposal | None:
            if (proposal := propose(file)) is not None and proposal.undoes is None:
                resolved.extend(self._ledger.removed_by(entry, proposal.result))
            return proposal

        if (change := self._editor.change(entry, propose_and_compare, actor, why_live)) is not None:
            from_thread.run_sync(self._ledger.note_resolved, entry, resolved, change)
        return change

    async def wait_until_quiet(self, path: str, summary: Summary) -> None:
        """Commands wait out a recent write, once."""
        if seconds := self._clients.seconds_until_quiet(path, summary):
            await anyio.sleep(seconds + 0.02)

    async def recover(self) -> None:
        """Finish or call off what a crash or a failure interrupted."""
        async with self.lock:
            interrupted = list(self._editor.journal.unfinished.values())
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
        verb = "repaired" if change.kind == "repair" else f"undid {change.undoes} in"
        logger.info("{} {} ({}) as {}", verb, change.path, ", ".join(change.rules), change.id)
