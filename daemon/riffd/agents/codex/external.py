"""What has to change outside a transcript when riffd changes the transcript."""

from pathlib import Path

from riffd.agents.codex import forks, rows
from riffd.agents.codex.configuration import database_folder
from riffd.transcript.external import ExternalState


class CodexExternalState(ExternalState):
    outside_edits = staticmethod(rows.outside_edits)
    relocate_outside = staticmethod(rows.relocate_outside)
    apply_outside = staticmethod(rows.apply_outside)
    dependent_edits = staticmethod(forks.dependent_edits)

    def databases(self, home: str) -> list[str]:
        return [str(path) for path in Path(database_folder(home)).glob("*.sqlite")]
