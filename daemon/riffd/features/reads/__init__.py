"""Finds reads that an agent repeated without need, and tells the agent through its hook."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from riffd.api.feature import Command, Feature, Phase, Section, StatusReport, Task

if TYPE_CHECKING:
    from riffd.features.reads.detector import ReadDetector
    from riffd.features.reads.rows import RereadRows
    from riffd.storage.entry import Entry


class ReadsFeature(Feature):
    commands = (
        Command(
            "waste",
            f"{__name__}.commands",
            Section.REPETITION,
            1,
            "Count the calls and tokens that repeated reads wasted.",
        ),
        Command(
            "hook", f"{__name__}.commands", Section.REPETITION, 2, "Tell the agent when it repeats a read for nothing."
        ),
    )

    def tasks(self) -> Iterable[Task]:
        from riffd.features.reads.learning import StalenessThreshold
        from riffd.features.reads.verdicts import HookVerdicts
        from riffd.storage.bus import Bus
        from riffd.storage.data_folder import DataFolder
        from riffd.surreal.database import Database

        get = self.app.get
        learn = partial(get(StalenessThreshold).run, get(Database), get(DataFolder).origin, get(Bus))
        return [Task(Phase.DERIVE, get(HookVerdicts).run), Task(Phase.DERIVE, learn)]

    def detector_for(self, entry: "Entry") -> "ReadDetector":
        from riffd.features.reads.detector import ReadDetector
        from riffd.features.reads.learning import StalenessThreshold
        from riffd.storage.bus import Bus
        from riffd.storage.catalog import Catalog
        from riffd.storage.scope import Scope

        get = self.app.get
        return ReadDetector(get(Catalog), get(Scope), get(Bus), get(StalenessThreshold), entry)

    def analysis(self) -> "RereadRows":
        from riffd.features.reads.rows import RereadRows
        from riffd.features.tables.rows import RowFactory

        return RereadRows(self.app.get(RowFactory), self.detector_for)

    async def status(self) -> StatusReport:
        if not self.app.is_daemon:  # The hook only passes requests to a daemon.
            return StatusReport()
        from riffd.features.reads.health import hook_findings

        return StatusReport(findings=hook_findings())

    async def metrics(self) -> Mapping[str, Any]:
        from riffd.features.reads.operations import waste_metrics

        return {"repetition": await waste_metrics(*self.app.arguments_for(waste_metrics))}


FEATURE = ReadsFeature
