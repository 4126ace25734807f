"""Owns the jobs that destroy data on request: `forget`, `redact` and `prune`."""

import shlex
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec.structs import asdict

from riffd.api.feature import Command, Feature, HealthFinding, Line, Phase, Section, StatusReport, Task


class EraseFeature(Feature):
    commands = (
        Command(
            "forget",
            f"{__name__}.commands",
            Section.ERASE,
            1,
            "Erase sessions from the archive and the database, for good.",
        ),
        Command(
            "redact",
            f"{__name__}.redact_command",
            Section.ERASE,
            2,
            "Remove a secret from every transcript and copy, for good.",
        ),
        Command(
            "prune",
            f"{__name__}.commands",
            Section.MAINTAIN,
            0,
            "Apply the archive's limits now, and shrink the caches.",
        ),
    )

    def finish_writes(self) -> None:
        from riffd.storage.journal import Journal

        if self.app.get(Journal).redaction_jobs:
            from riffd.features.erase.redactor import Redactor

            self.app.get(Redactor).finish_steps()

    def migrate(self) -> None:
        from riffd.features.erase.consent import note_upgrade
        from riffd.storage.journal import Journal

        note_upgrade(self.app.get(Journal))

    async def recover(self) -> None:
        from riffd.base.logs import Problems
        from riffd.storage.catalog import Catalog
        from riffd.storage.journal import Journal

        journal = self.app.get(Journal)
        for entry in self.app.get(Catalog).sessions() if journal.forgotten else ():
            if entry.is_main and journal.is_forgotten(entry.path):
                message = f"it was archived again; `riffd forget {shlex.quote(entry.path)}` erases it"
                self.app.get(Problems).report(f"forgetting {entry.path}", message)
        if journal.redaction_jobs or any(state.pending_targets for state in journal.jobs):
            from riffd.features.erase.eraser import Eraser

            await self.app.get(Eraser).catch_up(tables=not self.app.is_daemon)

    async def forget_session(self, path: str) -> None:
        from riffd.features.erase.forgetting import forget
        from riffd.features.erase.requests import ForgetRequest

        await forget(ForgetRequest(session=path, cwd="/"), *self.app.arguments_for(forget, skip=1))

    def tasks(self) -> Iterable[Task]:
        from riffd.features.erase.eraser import Eraser
        from riffd.features.erase.pruner import Pruner

        eraser, pruner = self.app.get(Eraser), self.app.get(Pruner)
        return [Task(Phase.ERASE, eraser.run, eraser.catch_up), Task(Phase.SEND, pruner.run, pruner.apply_limits)]

    async def status(self) -> StatusReport:
        from riffd.storage.journal import Journal

        journal, limits, jobs, findings = self.app.get(Journal), self.app.settings.archive, [], list[HealthFinding]()
        if limits.max_megabytes or limits.max_days or journal.prunes:
            from riffd.features.erase.limits import limit_findings
            from riffd.features.erase.pruning import PrunePlanner

            findings += limit_findings(self.app.get(PrunePlanner), journal, limits)
        if any(journal.jobs):
            from riffd.features.erase.job_report import unfinished_jobs

            jobs = unfinished_jobs(journal.jobs, self.app.settings.sync.keep_days)
        unfinished = Counter((job["kind"], each["reason"]) for job in jobs for each in job["remaining"])
        for (kind, reason), count in unfinished.items():
            message = f"{f'A {kind} is' if count == 1 else f'{count:,} {kind} jobs are'} not finished: {reason}"
            findings.append(HealthFinding(kind="erasure", severity="notice", message=message, command=None))
        return StatusReport({"erasures": jobs, "limits": asdict(limits)}, findings)

    @classmethod
    def status_lines(cls, status: Mapping[str, Any]) -> Iterable[tuple[str, Line]]:
        limits = status["limits"]
        sizes = [
            f"{limits[name]:g} {unit}" for name, unit in (("max_megabytes", "MB"), ("max_days", "days")) if limits[name]
        ]
        erases = sizes and limits["prune_only_copies"]
        fate = "the oldest deleted sessions are erased for good" if erases else "deleted sessions are kept"
        yield "Archive", [f"{'limited to ' + ' and '.join(sizes) if sizes else 'no limit'}; {fate}"]


FEATURE = EraseFeature
