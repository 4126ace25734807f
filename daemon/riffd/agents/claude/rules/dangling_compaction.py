"""The last compaction refers to records that are not in the file.

They are the messages that it preserved, and a resume loads the summary without any of them. riffd cannot know
what they were, so it only reports this. A file that starts with a compaction may name records in another file.
A `logicalParentUuid` that was never written is healthy: no resume follows it.
"""

from collections.abc import Iterator

from riffd.agents.claude.compaction import CompactionFault
from riffd.agents.claude.conversation import Conversation
from riffd.base.text import counted
from riffd.transcript.issues import Finding, Rule, Severity


def find(conversation: Conversation) -> Iterator[Finding]:
    boundary = conversation.session.boundary
    if boundary is None or conversation.nodes[:1] != [boundary] or boundary is conversation.graph.thread[0]:
        return
    if conversation.live and not conversation.messages:
        return  # The client has not written the summary yet.
    if (found := conversation.bad_compaction) is not None and found.fault is CompactionFault.NO_SUMMARY:
        return  # The missing record is the summary, which `lost-summary` reports.
    if missing := conversation.graph.missing_preserved:
        message = f"The compaction names {counted(len(missing), 'record')} to keep that the file does not hold."
        yield Finding(boundary.uuid, boundary.line, message)


RULE = Rule("dangling-compaction", 290, find, (Severity.LOSES_HISTORY,))
