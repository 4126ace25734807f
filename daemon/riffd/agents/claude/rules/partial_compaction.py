"""Only the later turns were summarised, and nothing tells a resume to keep the earlier ones.

Client 2.1.50 writes that for "Summarize from here". It keeps the earlier turns while it runs, and a resume silently
loses them. The fix removes the boundary, so that the summary follows those turns. That is unsafe if so much has been
said since that the whole may no longer fit.
"""

from collections.abc import Iterator

from riffd.agents.claude.compaction import CompactionFault, risk_of_overflow, without_boundary
from riffd.agents.claude.conversation import Conversation
from riffd.base.text import counted
from riffd.transcript.issues import Finding, Fix, Risk, Rule, Severity


def find(conversation: Conversation) -> Iterator[Finding]:
    if (found := conversation.bad_compaction) is not None and found.fault is CompactionFault.FROM_THE_MIDDLE:
        edits, risk = tuple(without_boundary(conversation, found)), risk_of_overflow(conversation, found)
        message = f"The summary does not cover the {counted(found.messages, 'message')} that a resume leaves out."
        yield Finding(found.boundary.uuid, found.boundary.line, message, Fix("put them before it", edits, risk))


RULE = Rule(
    "partial-compaction",
    46,
    find,
    (Severity.LOSES_HISTORY,),
    "Put the earlier turns before the summary",
    (Risk.CARRIED_ON,),
    restores_history=True,
)
