"""Finds responses in which a model repeated itself, and raises an alert when there are many."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from riffd.api.feature import Command, Feature, Phase, Section, Task

if TYPE_CHECKING:
    from riffd.features.duplicates.detector import DuplicateDetector
    from riffd.features.duplicates.rows import DuplicateRows
    from riffd.storage.entry import Entry
    from riffd.storage.journal import Change
    from riffd.transcript.splices import Patched


class DuplicatesFeature(Feature):
    commands = (
        Command(
            "duplicates",
            f"{__name__}.commands",
            Section.REPETITION,
            3,
            "Show duplicated responses, their causes and their rate.",
        ),
    )

    def tasks(self) -> Iterable[Task]:
        from riffd.features.duplicates.alert import DuplicateRateWatch

        return [Task(Phase.DERIVE, self.app.get(DuplicateRateWatch).run)]

    def migrate(self) -> None:
        from riffd.features.duplicates.migrations import move_files_to_the_journal
        from riffd.storage.journal import Journal

        move_files_to_the_journal(self.app.get(Journal))

    def detector_for(self, entry: "Entry") -> "DuplicateDetector":
        from riffd.features.duplicates.detector import DuplicateDetector, ResponseWindow
        from riffd.features.duplicates.ledger import DuplicateLedger
        from riffd.storage.journal import Journal

        return DuplicateDetector(
            self.app.get(DuplicateLedger), self.app.get(Journal), self.app.get(ResponseWindow), entry
        )

    def analysis(self) -> "DuplicateRows":
        from riffd.features.duplicates.ledger import DuplicateLedger
        from riffd.features.duplicates.rows import DuplicateRows
        from riffd.features.tables.rows import RowFactory
        from riffd.storage.journal import Journal

        return DuplicateRows(
            self.app.get(RowFactory), self.app.get(Journal), self.app.get(DuplicateLedger), self.detector_for
        )

    def on_change(self, entry: "Entry", change: "Change", result: "Patched") -> None:
        """Records the duplicates that a repair has removed. It runs in the editor's thread."""
        from anyio import from_thread

        from riffd.features.duplicates.ledger import DuplicateLedger

        ledger = self.app.get(DuplicateLedger)
        from_thread.run_sync(ledger.note_resolved, entry, ledger.removed_by(entry, result), change)

    async def metrics(self) -> Mapping[str, Any]:
        from riffd.features.duplicates.operations import duplicate_metrics

        return {"repetition": await duplicate_metrics(*self.app.arguments_for(duplicate_metrics))}


FEATURE = DuplicatesFeature
