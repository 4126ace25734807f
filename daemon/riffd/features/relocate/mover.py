"""Executes a project's move. It journals the move first, and then moves one whole session at a time."""

import os
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial

import anyio
from anyio import to_thread
from loguru import logger
from msgspec.structs import replace

from riffd.agents import agent_of
from riffd.api.progress import Progress
from riffd.base.errors import RiffdError, describe
from riffd.base.files import OpenFile, open_file
from riffd.base.source import digest
from riffd.editing.changes import Repairer
from riffd.editing.editor import Proposal, change_id
from riffd.editing.format_guard import is_unknown_format
from riffd.editing.move_edits import moves_since
from riffd.editing.moving import move_file, propose_relocation
from riffd.editing.undo import edit_made_by, splices_to_move_back
from riffd.features.relocate.move_plan import MovePlan, MovePlanner, SkippedSession
from riffd.ingest.liveness import ClientLiveness
from riffd.ingest.scheduler import Scheduler
from riffd.storage.catalog import Catalog
from riffd.storage.entry import Entry
from riffd.storage.journal import ChangeOutcome, Content, Journal, Move, Transfer, now
from riffd.storage.manifest import Version
from riffd.transcript.summary import NO_SUMMARY, Summary


@dataclass
class Mover:
    _catalog: Catalog
    _journal: Journal
    _scheduler: Scheduler
    _repairer: Repairer
    _clients: ClientLiveness
    _progress: Progress

    def __post_init__(self) -> None:
        self.lock = anyio.Lock()
        """Callers hold this lock from planning a move until the move ends."""

    async def plan(self, old: str, new: str, undoing: Move | None = None, *, force: bool = False) -> MovePlan:
        """Plans a move. If a session was written to just now, it waits for the quiet period and plans once more."""
        planner = MovePlanner(
            self._catalog, self._journal, self._scheduler.scope, partial(self._why_live, force=force, fresh=False)
        )
        plan = await to_thread.run_sync(planner.plan, old, new, undoing)
        waits = [
            self._clients.seconds_until_quiet(skipped.path, NO_SUMMARY) for skipped in plan.skipped if skipped.session
        ]
        if not any(waits):
            return plan
        await anyio.sleep(max(waits) + 0.02)
        return await to_thread.run_sync(planner.plan, old, new, undoing)

    def _why_live(self, transfer: Transfer, summary: Summary, *, force: bool, fresh: bool) -> str | None:
        """Looks for a client in the old and the new project, since its working directory may have moved."""
        if transfer.session is None or not os.path.lexists(main := transfer.files[0][0]):
            return None
        summary = replace(summary, project=transfer.project, last_directory=transfer.new_project)
        live = self._clients.why_live(main, summary, force=force, fresh=fresh)
        return live.reason if live else None

    async def move(
        self, old: str, new: str, plan: MovePlan, undoes: str | None, *, force: bool
    ) -> tuple[Move, MovePlan]:
        """Returns the move's journal record, and which transfers were done and which were skipped."""
        move_id = change_id()
        self._journal.record(move := Move(move_id, now(), old, new, tuple(plan.transfers), undoes))
        with anyio.CancelScope(shield=True):
            done = await self._finish(move, force)
        return move, MovePlan(done.transfers, [*plan.skipped, *done.skipped])

    async def recover(self) -> None:
        for move in self._journal.unfinished_moves.values():
            for skipped in (await self._finish(move, force=False)).skipped:
                logger.warning("the interrupted move {} leaves {}: {}", move.id, skipped.path, skipped.reason)

    async def _finish(self, move: Move, force: bool) -> MovePlan:
        done = MovePlan()
        for transfer in self._progress.through(move.transfers):
            try:
                await self._transfer(transfer, force)
                done.transfers.append(transfer)
                if transfer.session is not None and (main := self._catalog.at(transfer.files[0][1])) is not None:
                    undone = self._journal.moves.get(move.undoes or "")
                    await self.rewrite_paths(main, move.old, move.new, undone, force=force)
            except (OSError, RiffdError) as error:
                self._revert_if_unmoved(transfer, done)
                done.skipped.append(SkippedSession(transfer.session, transfer.files[0][0], describe(error)))
        self._journal.record(ChangeOutcome(move.id, applied=True))
        logger.info("moved {} to {} as {}", move.old, move.new, move.id)
        return done

    def _revert_if_unmoved(self, transfer: Transfer, done: MovePlan) -> None:
        """Reverts a failed transfer that only needed an edit of the session's records, so that it can be retried."""
        source, destination = transfer.files[0]
        if transfer in done.transfers and source == destination and (main := self._catalog.at(source)) is not None:
            done.transfers.remove(transfer)
            self.record_location(main, source, transfer.project)

    async def _transfer(self, transfer: Transfer, force: bool) -> None:
        scope = self._scheduler.scope
        async with self._repairer.lock, AsyncExitStack() as stack:
            for path in {path for step in transfer.files for path in step}:
                await stack.enter_async_context(self._scheduler.paused(path))
            if any(change.path == transfer.files[0][0] for change in self._journal.unfinished.values()):
                raise RiffdError("an earlier repair of it is not finished")
            if reason := self._why_live(transfer, NO_SUMMARY, force=force, fresh=True):
                raise RiffdError(reason)
            if os.path.lexists((first := transfer.files[0])[0]):
                agent_of(first[1]).projects.note_project(first[1], transfer.new_project)
            for source, destination in transfer.files:
                was_there = os.path.lexists(source)
                await to_thread.run_sync(move_file, source, destination, scope.folders)
                entry = self._catalog.at(source)
                is_free = source == destination or self._catalog.at(destination) is None
                if entry is not None and (was_there or entry.on_disk or is_free):
                    self.record_location(entry, destination, transfer.new_project)
        for _, destination in transfer.files:
            if self._catalog.at(destination) is not None:
                await self._scheduler.follow_now(destination)

    def record_location(self, entry: Entry, path: str, project: str | None, *, sync: bool = True) -> None:
        """Records a file's new path, and its session's project and home folder, in the catalog."""
        self._catalog.note_relocated(entry, project, self._scheduler.scope.home)
        self._scheduler.follower.note_moved(entry, path, sync=sync)

    def moves_after(self, main: Entry, version: Version, project: str | None) -> list[Move]:
        """Returns the moves that happened after this archived version was saved, oldest first."""
        return moves_since(self._journal, main.session_id, project, version.saved_at)

    async def rewrite_paths(
        self, main: Entry, old: str, new: str, undone: Move | None = None, *, force: bool = False
    ) -> None:
        """Rewrites the project paths that the client reads from the transcript. Most have none, and stay unchanged."""

        def propose(file: OpenFile) -> Proposal | None:
            if undone is None:
                splices, undoes, only_reverts = main.agent.relocation.relocate(file, old, new), None, False
            else:
                splices = splices_to_move_back(self._catalog, self._journal, main, undone, file)
                edit = edit_made_by(self._journal, main, undone)
                undoes = (edit or undone).id
                only_reverts = edit is not None and edit.after == Content(file.size, digest(file))
            # Giving back the exact original bytes needs no knowledge of the format.
            if splices and not only_reverts and is_unknown_format(main.agent, file):
                raise RiffdError("its records still name the old folder, because riffd does not know their format")
            return propose_relocation(old, new, file, splices, undoes)

        def is_needed() -> bool:
            with open_file(main.path) as file:
                return propose(file) is not None

        if main.on_disk and await to_thread.run_sync(is_needed):
            try:
                await self._repairer.wait_until_quiet(main.path, main.summary)
                await self._repairer.change(main.path, lambda _: propose, "cli", force=force)
            except (OSError, RiffdError) as error:
                raise RiffdError(f"its records still name the old folder: {describe(error)}") from None
