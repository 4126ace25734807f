"""Repairs damaged transcripts, automatically or on request, and keeps an audit trail so that repairs can be undone."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from riffd.api.feature import Command, Feature, Phase, Section, StatusReport, Task

if TYPE_CHECKING:
    from riffd.ingest.backlog import PendingWork


class RepairFeature(Feature):
    commands = (
        Command("scan", f"{__name__}.check_commands", Section.START, 2, "Check transcripts without changing anything."),
        Command(
            "explain",
            f"{__name__}.check_commands",
            Section.RESUME,
            2,
            "Say why a session is stuck, and what would help.",
        ),
        Command("fix", f"{__name__}.commands", Section.RESUME, 3, "Repair transcripts now."),
        Command("rules", f"{__name__}.check_commands", Section.RESUME, 5, "List the rules, or describe one."),
        Command(
            "repairs", f"{__name__}.commands", Section.REVIEW, 1, "List the audit trail, or show one repair's diff."
        ),
        Command("undo", f"{__name__}.commands", Section.REVIEW, 2, "Take a repair, a move or a conversion back."),
    )

    def tasks(self) -> Iterable[Task]:
        from riffd.features.repair.notices import LiveDamageWatch, RepairNotices
        from riffd.features.repair.worker import RepairWorker
        from riffd.storage.bus import Bus

        if self.app.settings.notify_repairs:
            self.app.get(Bus).listen(self.app.get(RepairNotices).announce)
        worker = self.app.get(RepairWorker)
        return [Task(Phase.REPAIR, worker.run, worker.catch_up), Task(Phase.REPAIR, self.app.get(LiveDamageWatch).run)]

    def pending_work(self) -> "PendingWork":
        from riffd.features.repair.worker import RepairWorker
        from riffd.ingest.backlog import PendingWork

        is_repairing = self.app.get(RepairWorker).repairing is not None
        return PendingWork(bytes=int(is_repairing), protects=is_repairing)

    async def status(self) -> StatusReport:
        from riffd.features.repair.health import repair_report

        return repair_report(self.app)

    def pulse(self) -> object:
        from riffd.features.repair.policy import RepairPolicy

        return tuple(self.app.get(RepairPolicy).observed_folders)


FEATURE = RepairFeature
