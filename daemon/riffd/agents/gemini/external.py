"""Makes the changes outside a transcript that a repair needs, which is to rename the session's twin files."""

from collections.abc import Sequence

from riffd.agents.gemini import sweep
from riffd.agents.gemini.rules import doomed_twin
from riffd.transcript.external import ExternalEdit, ExternalState
from riffd.transcript.issues import Issue
from riffd.transcript.splices import Patched


class GeminiExternalState(ExternalState):
    apply_outside = staticmethod(sweep.rename)

    def outside_edits(self, path: str, result: Patched, fixed: Sequence[Issue]) -> list[ExternalEdit]:
        return sweep.twin_renames(path, result) if any(i.rule == doomed_twin.RULE.name for i in fixed) else []
