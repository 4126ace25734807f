"""A compression wrote its summary, and the operation that removes the old turns is torn or missing.

A resume sends the old turns, then the summary, then the kept turns a second time. The fix appends the removal. That
is unsafe if the client did not get to copy all the turns that it meant to keep.
"""

from collections.abc import Iterator
from itertools import count

from riffd.agents.gemini.conversation import Conversation
from riffd.agents.gemini.decoding import ACKNOWLEDGES, FROM_CLIENT, MODEL, Node
from riffd.agents.gemini.edits import Remove
from riffd.agents.gemini.reading import record_of
from riffd.base.text import counted
from riffd.transcript.issues import Finding, Fix, Risk, Rule, Severity


def find(conversation: Conversation) -> Iterator[Finding]:
    if conversation.live and conversation.log.is_compressing:
        return
    for acknowledgement in conversation.flagged(ACKNOWLEDGES)[-1:]:
        earlier = conversation.order[: conversation.order.index(acknowledgement)]
        if not any(node.flags & (MODEL | FROM_CLIENT) == MODEL for node in earlier):
            return
        *old, summary = earlier
        if (record := record_of(conversation.read(summary))) and record.is_summary:
            risk = (
                None
                if _is_copied(conversation, min(summary.line, acknowledgement.line), old[-1])
                else Risk.DISCARDS_CONTENT
            )
            messages = counted(len(old), "message")
            fix = Fix(f"remove the {messages} that it replaced", (Remove([node.id for node in old]),), risk)
            yield Finding(
                summary.id, summary.line, f"A resume sends the summary after the {messages} it replaced.", fix
            )


def _is_copied(conversation: Conversation, start: int, last_old: Node) -> bool:
    """Whether all kept turns were copied. The client writes the summary, then those turns, then the removal."""
    by_line = {node.line: node for node in conversation.log.seen.values()}
    salvageable_lines = {corrupt_line.bad.line for corrupt_line in conversation.corrupt_lines if corrupt_line.whole}
    end = next(line for line in count(start) if line not in by_line and line not in salvageable_lines)
    following = (corrupt_line for corrupt_line in conversation.corrupt_lines if corrupt_line.bad.line == end)
    if any(fragment.startswith(b'{"$p') for corrupt_line in following for fragment in corrupt_line.fragments):
        return True
    return _message_text(conversation, by_line[max(line for line in by_line if line < end)]) == _message_text(
        conversation, last_old
    )


def _message_text(conversation: Conversation, node: Node) -> str | None:
    return record.text if (record := record_of(conversation.read(node))) else None


RULE = Rule(
    "gemini-unfinished-compression",
    60,
    find,
    (Severity.MINOR,),
    "Append the removal of the old turns",
    (Risk.DISCARDS_CONTENT,),
)
