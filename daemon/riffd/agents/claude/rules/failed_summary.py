"""The last compaction's summary is empty, is an API error, or only says that it is unavailable.

The client took it for the summary, so the model knows nothing of what came before. The fix removes the compaction
and brings that history back. It is unsafe, since the session was compacted for a reason and may no longer fit.
"""

from collections.abc import Iterator

from riffd.agents.claude.compaction import CompactionFault, without_boundary
from riffd.agents.claude.conversation import Conversation
from riffd.agents.claude.edits import DropRecord
from riffd.base.text import counted
from riffd.transcript.issues import Finding, Fix, Risk, Rule, Severity


def find(conversation: Conversation) -> Iterator[Finding]:
    found = conversation.bad_compaction
    if (
        found is not None
        and found.fault is CompactionFault.ERROR_FOR_A_SUMMARY
        and (summary := found.summary) is not None
    ):
        fix = Fix("undo the compaction", (*without_boundary(conversation, found), DropRecord(summary)), Risk.CARRIED_ON)
        message = f"The summary of {counted(found.messages, 'message')} is empty or is an error."
        yield Finding(summary.uuid, summary.line, message, fix)


RULE = Rule("failed-summary", 44, find, (Severity.LOSES_HISTORY,), "Undo the compaction", (Risk.CARRIED_ON,))
