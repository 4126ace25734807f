"""Applies the archive's limits, every minute and for `riffd prune`, and then shrinks the caches to match."""

from dataclasses import dataclass

import anyio
from anyio import to_thread
from loguru import logger

from riffd.api.sessions import time_view
from riffd.base.errors import RiffdError, describe
from riffd.base.logs import Problems, explain
from riffd.base.settings import ArchiveSettings, Settings
from riffd.base.text import counted, size_in_words
from riffd.editing.maintenance import ArchiveMaintenance
from riffd.features.erase.consent import note_consent
from riffd.features.erase.eraser import Eraser
from riffd.features.erase.limits import consent_question, unmet_limits
from riffd.features.erase.pruning import (
    Candidate,
    PrunePlan,
    PrunePlanner,
    sessions_losing_a_copy,
    size_of,
)
from riffd.features.erase.remover import Remover
from riffd.features.erase.requests import PrunedVersion, PruneRequest, PruneResult
from riffd.ingest.backlog import Backlog
from riffd.ingest.scheduler import Scheduler
from riffd.storage.catalog import Catalog
from riffd.storage.disk import Disk
from riffd.storage.journal import Journal, Noted
from riffd.storage.write_lock import WriteLock
from riffd.views.disk_guard import DiskGuard
from riffd.views.runner import ViewRunner

_SUBJECT, _COMPACTED = "pruning", "compacted"
_INTERVAL_SECONDS = 60
_SPARING_SETTINGS = frozenset({"exclude", "watch"})
_COMPACTION_SHARE = 0.25
"""Compacting costs about as much as building the caches, so the daemon waits until this share of them is obsolete."""


@dataclass
class Pruner:
    _settings: Settings
    _planner: PrunePlanner
    _catalog: Catalog
    _journal: Journal
    _maintenance: ArchiveMaintenance
    _scheduler: Scheduler
    _remover: Remover
    _eraser: Eraser
    _views: ViewRunner
    _guard: DiskGuard
    _lock: WriteLock
    _problems: Problems

    def plan(self, limits: ArchiveSettings, *, with_consent: bool = False) -> PrunePlan:
        return self._planner.plan(limits, self._maintenance.unhealed_keys, with_consent=with_consent)

    async def note_deletions(self) -> None:
        """Find the deleted transcripts without archiving new ones, which would take the room that a prune needs."""
        await self._guard.make_room()
        for entry in self._catalog.entries.values():
            if entry.on_disk and not self._catalog.is_on_disk(entry):
                await self._scheduler.follow_now(entry.path)

    async def prune(self, limits: ArchiveSettings, *, with_consent: bool = False) -> PrunePlan:
        if (plan := self.plan(limits, with_consent=with_consent)).chosen:
            await self._guard.make_room()
            for entry in {each.entry.key: each.entry for each in plan.chosen}.values():
                await self._maintenance.check(entry)  # The data that makes a version redundant must itself be intact.
            async with self._lock:
                if (plan := self.plan(limits, with_consent=with_consent)).chosen:
                    self._remover.prune(plan.chosen)
                    _log(plan.chosen)
                    await self._recheck(plan.chosen)
            await self._eraser.catch_up()
        return plan

    async def _recheck(self, pruned: list[Candidate]) -> None:
        """A transcript that was cut or emptied has an issue, and maybe a title, from the version that is now gone."""
        for entry in {each.entry.key: each.entry for each in pruned if each.is_only_copy}.values():
            if entry.on_disk:
                await self._scheduler.follow_now(entry.path)
                self._catalog.save(entry, sync=True)  # This also replaces the spare index.

    async def compact(self, least_share: float = 0) -> None:
        """Shrink the caches if more than this share of the archive's size was pruned since they last were."""
        pruned = sum(each.size for each in self._journal.prunes)
        if pruned - max(self._journal.notes("", _COMPACTED), default=0) > least_share * self._catalog.stored_bytes:
            await self._views.compact()
            self._journal.record(Noted("", _COMPACTED, (pruned,)))

    async def apply_limits(self) -> None:
        if self._settings.archive.max_megabytes or self._settings.archive.max_days:
            try:
                await self.prune(self._settings.archive)
                await self.compact(_COMPACTION_SHARE)
                self._problems.clear(_SUBJECT)
            except Exception as error:
                self._problems.report(_SUBJECT, explain(error))

    async def run(self) -> None:
        while True:
            await self.apply_limits()
            await anyio.sleep(_INTERVAL_SECONDS)


def _log(chosen: list[Candidate]) -> None:
    logger.info("the archive's limits erased {} ({})", counted(len(chosen), "version"), size_in_words(size_of(chosen)))
    for path in dict.fromkeys(each.session.path for each in chosen if each.is_only_copy):
        logger.warning("the archive's limits erased the only copy of {}", path)


async def prune(
    request: PruneRequest, pruner: Pruner, journal: Journal, backlog: Backlog, disk: Disk, settings: Settings
) -> PruneResult:
    # A daemon may have older settings, and the user has to see what new limits erase before a restart applies them.
    limits = settings.read_again().archive if backlog.is_daemon else settings.archive
    has_limits = bool(limits.max_megabytes or limits.max_days)
    if backlog.is_daemon and has_limits and (changed := _SPARING_SETTINGS.intersection(settings.changed_since())):
        raise RiffdError(
            f"the daemon still runs with the earlier `{min(changed)}`, so the limits could erase what it now spares; "
            "stop the daemon, and run `riffd prune` again"
        )
    if not backlog.is_daemon:
        await (pruner.note_deletions() if disk.space().is_full else backlog.read_everything())
    before, warnings = await _size(disk), list[str]()
    if request.dry_run:
        plan = pruner.plan(limits, with_consent=request.with_consent)
    else:
        plan = await pruner.prune(limits, with_consent=request.with_consent)
        if request.with_consent and has_limits:
            note_consent(journal)
        try:
            await pruner.compact()
        except RiffdError as error:
            warnings.append(f"The search index and the database have not shrunk yet: {describe(error)}.")
    return {
        "dry_run": request.dry_run,
        "has_limits": has_limits,
        "versions": [_version_view(each) for each in plan.chosen],
        "awaiting_consent": [_version_view(each) for each in plan.awaiting_consent],
        "consent_reason": consent_question(journal, len(plan.awaiting_consent)) if plan.awaiting_consent else None,
        "bytes": size_of(plan.chosen),
        "only_copies": sessions_losing_a_copy(plan.chosen),
        "warnings": [*(each["message"] for each in unmet_limits(plan, limits)), *warnings],
        "disk_bytes_before": before,
        "disk_bytes": before if request.dry_run else await _size(disk),
    }


async def _size(disk: Disk) -> int:
    return sum((await to_thread.run_sync(disk.usage))[0].values())


def _version_view(candidate: Candidate) -> PrunedVersion:
    entry, session = candidate.entry, candidate.session
    return {
        "session": session.session_id,
        "agent": session.agent.name,
        "title": session.summary.title,
        "last_message_at": time_view(session.active_at),
        "path": entry.path,
        "project": session.summary.project,
        "version": candidate.version.number,
        "bytes": candidate.version.stored,
        "only_copy": candidate.is_only_copy,
    }
