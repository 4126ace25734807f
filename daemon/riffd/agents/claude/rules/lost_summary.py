"""The last compaction has no summary: the line was lost or torn, or the client was killed before it wrote it.

A resume then silently loads nothing of what came before. The fix removes the compaction's boundary, and links what
follows to what preceded it. That is unsafe if so much has been said since that the whole may no longer fit.
"""

from collections.abc import Iterator

from riffd.agents.claude.compaction import CompactionFault, risk_of_overflow, without_boundary
from riffd.agents.claude.conversation import Conversation
from riffd.base.text import counted
from riffd.transcript.issues import Finding, Fix, Risk, Rule, Severity


def find(conversation: Conversation) -> Iterator[Finding]:
    if (found := conversation.bad_compaction) is not None and found.fault is CompactionFault.NO_SUMMARY:
        edits, risk = tuple(without_boundary(conversation, found)), risk_of_overflow(conversation, found)
        message = f"The compaction has no summary of the {counted(found.messages, 'message')} before it."
        yield Finding(found.boundary.uuid, found.boundary.line, message, Fix("undo the compaction", edits, risk))


RULE = Rule(
    "lost-summary",
    42,
    find,
    (Severity.LOSES_HISTORY,),
    "Undo the compaction",
    (Risk.CARRIED_ON,),
    restores_history=True,
)
