"""Restores sessions with their side files into this machine's watched folders."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from anyio import to_thread

from riffd.base.errors import RiffdError
from riffd.base.files import COMPRESSED_SUFFIX, is_compressed, open_file
from riffd.base.paths import moved
from riffd.base.source import digest
from riffd.editing.changes import Repairer
from riffd.editing.maintenance import ArchiveMaintenance
from riffd.editing.restore import (
    Mtimes,
    check_intact,
    needs_registration,
    propose_registration,
    proposing_restore,
    restore_missing,
)
from riffd.features.relocate.mover import Mover
from riffd.ingest.scheduler import Scheduler
from riffd.storage.bases import bases_of
from riffd.storage.catalog import Catalog
from riffd.storage.entry import Entry
from riffd.storage.manifest import Version
from riffd.storage.places import is_shared, original_of, split_place
from riffd.storage.scope import Scope, place_in

_DELETED_TOGETHER_SECONDS = 300


@dataclass(frozen=True, slots=True)
class RestorePlan:
    """What a restore of one session writes."""

    main: Entry
    version: Version
    path: str
    project: str | None
    files: list[tuple[Entry, str]]
    """Each file to write, with its destination. The transcript comes first, if it is missing or differs."""
    replaces: bool
    kept: list[tuple[Entry, str]]
    """The side files that are not restored, because a different file is at their destination."""


@dataclass
class Restorer:
    catalog: Catalog
    scope: Scope
    scheduler: Scheduler
    maintenance: ArchiveMaintenance
    repairer: Repairer
    mover: Mover

    def local_project(self, entry: Entry) -> str | None:
        """Returns the project's path on this machine, mapping a path in another home folder to this one."""
        if (project := entry.summary.project) is None or not entry.home or self.scope.contains(entry.path):
            return project
        here = moved(project, entry.home, self.scope.home)
        return here if here and (os.path.isdir(here) or not os.path.isdir(project)) else project

    def plan(self, main: Entry, version: Version, project: str | None, *, force: bool) -> RestorePlan:
        agent = main.agent
        watched, folder = split_place(main.path, self.scope.as_linked)
        is_named = agent.projects.is_named_folder(os.path.join(watched, folder))
        if not (is_in_place := self.scope.is_in_place(main)):
            watched = self.scope.watched_for(agent)
        if (is_relocated := project is not None and project != main.summary.project) and not is_named:
            folder = agent.projects.project_folder_for(project or "") or folder
        given = next((each for each in self.scope.watched_folders() if os.path.realpath(each) == watched), watched)
        keeps_folder = is_named or not agent.projects.has_project_folder(main.path)

        def place(entry: Entry) -> str:
            if not ((keeps_folder or not is_relocated) and is_in_place and self.scope.is_in_place(entry)):
                return place_in(agent, agent.layout.name_of(entry.path), given, folder)
            is_unpacked = is_compressed(entry.path) and not os.path.lexists(
                entry.path
            )  # The archive stores it unpacked.
            return entry.path.removesuffix(COMPRESSED_SUFFIX) if is_unpacked else entry.path

        if (path := place(main)) != main.path and os.path.lexists(path):
            raise RiffdError(f"{path} exists, and riffd overwrites nothing")
        leaves_its_place = path != main.path or (keeps_folder and is_relocated)
        if leaves_its_place and is_in_place and os.path.lexists(main.path):
            raise RiffdError(f"{main.path} exists; `riffd move` takes a project's sessions to another folder")
        if leaves_its_place and self.scope.excludes(path, project) and not self.scope.excludes(main.path):
            raise RiffdError(f"{path} is in a project that `exclude` names")
        is_whole = main.stamp and main.stamp.size and main.current and main.current.sha256 == version.sha256
        if (replaces := os.path.lexists(path) and not is_whole) and not force:
            raise RiffdError(f"{path} exists and differs; --force replaces it, and keeps it in the archive")
        sides = {
            place(side): side
            for side in sorted(self._side_files_of(main, is_relocated), key=lambda side: side.modified_at)
        }
        files = [(side, at) for at, side in sides.items() if not os.path.lexists(at)]
        bases = (base for base in bases_of(self.catalog, main) if not self._is_there(base))
        files += [(base, at) for base in bases if not os.path.lexists(at := place(base))]
        files = [(main, path), *files] if replaces or not os.path.lexists(path) else files
        kept = [(side, at) for at, side in sides.items() if at != side.path and _differs(at, side)]
        return RestorePlan(main, version, path, project, files, replaces, kept)

    def _is_there(self, entry: Entry) -> bool:
        return self.scope.is_in_place(entry) and os.path.lexists(entry.path)

    def _side_files_of(self, main: Entry, is_relocated: bool) -> Iterator[Entry]:
        sides = (*self.catalog.belonging_to(main), *self._memory_for(main, is_relocated))
        return (side for side in sides if side.versions and original_of(side.path) is None)

    def _memory_for(self, main: Entry, is_relocated: bool) -> list[Entry]:
        """Returns the memory files that were deleted together with the session, or with all other memory files.

        A file that the user deleted separately stays deleted. A restore into another project also includes those that
        still exist.
        """
        folder, now = main.agent.projects.project_folder_of(main.path), time.time()
        memory = [
            entry
            for entry in self.catalog.memory_of(main)
            if entry.agent.projects.project_folder_of(entry.path) == folder or not self.scope.is_in_place(entry)
        ]
        lost = [entry for entry in memory if not self._is_there(entry)]
        with_what = memory if len(lost) == len(memory) else [main]
        gone_at = max((entry.gone_at or now for entry in with_what), default=now)
        due = [entry for entry in lost if abs((entry.gone_at or now) - gone_at) < _DELETED_TOGETHER_SECONDS]
        return due + [entry for entry in memory if is_relocated and entry not in lost]

    async def restore(self, plan: RestorePlan, mtimes: Mtimes) -> None:
        main, old_project = plan.main, plan.main.summary.project
        is_relocated, mtime = plan.project != old_project, None
        if plan.files:
            await to_thread.run_sync(check_intact, self.catalog, main, plan.version)
            if plan.project is not None:
                main.agent.projects.note_project(plan.path, plan.project)
        # The transcript is written last, so that after an interruption the session still counts as missing.
        for entry, path in plan.files[::-1]:
            if entry is not main:
                await self.maintenance.check(entry)
            if (version := plan.version if entry is main else entry.best_version) is None:
                continue
            if entry is main and plan.replaces:
                await self._replace(main, version, mtimes)
                continue
            if is_relocated and path != entry.path and is_shared(path):  # The old project's sessions still need it.
                await self._copy(entry, version, path)
                continue
            async with self.repairer.lock, self.scheduler.paused(path), self.scheduler.paused(entry.path):
                if path != entry.path or is_relocated:
                    goes_along = is_relocated and (entry is main or not entry.is_main)  # A base keeps its own project.
                    self.mover.record_location(entry, path, plan.project if goes_along else entry.moved_to, sync=False)
                mtime = mtimes.choose(main) if entry is main and main.is_main else None
                await to_thread.run_sync(restore_missing, self.catalog, entry, version, mtime)
                self.catalog.note_restored(entry, os.lstat(path).st_mtime_ns)
                await self.scheduler.follow_now(path)
                self.scheduler.follower.release(path)
        if plan.files and main.on_disk and await to_thread.run_sync(needs_registration, main.path):
            await self.repairer.wait_until_quiet(main.path, main.summary)
            await self.repairer.change(main.path, lambda _: propose_registration, "cli")
        is_written = any(entry is main for entry, _ in plan.files)
        # No client can have opened a file that did not exist a moment ago, so the liveness heuristics are overridden.
        force = is_written and not plan.replaces
        for move in self.mover.moves_after(main, plan.version, old_project) if is_written else ():
            await self.mover.rewrite_paths(main, move.old, move.new, force=force)
        if is_relocated and old_project and plan.project:
            await self.mover.rewrite_paths(main, old_project, plan.project, force=force)

    async def _copy(self, entry: Entry, version: Version, path: str) -> None:
        async with self.scheduler.paused(path):
            await to_thread.run_sync(restore_missing, self.catalog, entry, version, None, path)
            if self.catalog.at(path) is None:  # Otherwise the copy could be mistaken for the original after a move.
                self.scheduler.follower.add(path)
            await self.scheduler.follow_now(path)

    async def _replace(self, main: Entry, version: Version, mtimes: Mtimes) -> None:
        await self.repairer.wait_until_quiet(main.path, main.summary)
        with proposing_restore(self.catalog, main, version, mtime := mtimes.choose(main)) as propose:
            await self.repairer.change(main.path, lambda _: propose, "cli")
        os.utime(main.path, (mtime, mtime))
        await self.scheduler.follow_now(main.path)


def _differs(path: str, entry: Entry) -> bool:
    with suppress(OSError, RiffdError), open_file(path) as file:
        return digest(file) not in (version.sha256 for version in entry.versions)
    return False
