"""Owns the jobs that destroy data on request: `forget`, `redact` and `prune`."""

from collections.abc import Iterable

from riffd.api.feature import Command, Feature, HealthFinding, Phase, Section, StatusReport, Task


class EraseFeature(Feature):
    commands = (
        Command("forget", f"{__name__}.commands", Section.ERASE, 1),
        Command("redact", f"{__name__}.commands", Section.ERASE, 2),
    )

    def finish_writes(self) -> None:
        from riffd.storage.journal import Journal

        if self.app.get(Journal).redaction_jobs:
            from riffd.features.erase.redactor import Redactor

            self.app.get(Redactor).finish_steps()

    async def recover(self) -> None:
        from riffd.base.logs import Problems
        from riffd.storage.catalog import Catalog
        from riffd.storage.journal import Journal

        journal = self.app.get(Journal)
        for entry in self.app.get(Catalog).sessions() if journal.forgotten else ():
            if entry.is_main and journal.is_forgotten(entry.path):
                message = "it was archived again; `riffd forget` erases it"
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

        eraser = self.app.get(Eraser)
        return [
            Task(Phase.ERASE, eraser.run, eraser.catch_up),
            Task(Phase.SEND, eraser.prune_periodically, eraser.prune),
        ]

    async def status(self) -> StatusReport:
        from riffd.storage.journal import Journal

        if not any(self.app.get(Journal).jobs):
            return StatusReport({"erasures": []})
        from riffd.features.erase.job_report import unfinished_jobs

        jobs = unfinished_jobs(self.app.get(Journal).jobs, self.app.settings.sync.keep_days)
        findings = [
            HealthFinding(
                kind="erasure",
                severity="notice",
                message=f"A {job['kind']} is not finished: {each['reason']}",
                command=None,
            )
            for job in jobs
            for each in job["remaining"]
        ]
        return StatusReport({"erasures": jobs}, findings)


FEATURE = EraseFeature
