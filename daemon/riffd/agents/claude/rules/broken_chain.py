"""A record's parent is missing, null, or one of its own descendants.

A resume walks from the last record up through the parents, so it stops here and silently loads only one side
of the break. A cycle hangs client 2.0.35. The fix changes that one pointer to the nearest earlier record of
the same thread and compaction segment, or to the record that the tool ids or the response id show. Older
clients leave no mark on a rewind to the first prompt, so where nothing tells that from a break, the fix is unsafe.
"""

from array import array
from collections.abc import Iterator
from itertools import accumulate

from riffd.agents.claude.breaks import Break, BreakCause
from riffd.agents.claude.conversation import Conversation
from riffd.agents.claude.edits import Relink
from riffd.base.text import counted
from riffd.transcript.issues import Finding, Fix, Risk, Rule, Severity
from riffd.transcript.refusals import UNPAIRED

_WORDING = {
    BreakCause.DANGLING: "The record's parent is not in the file",
    BreakCause.NULL: "The record has no parent",
    BreakCause.CYCLE: "The record's parent links form a cycle",
}


def find(conversation: Conversation) -> Iterator[Finding]:
    if not conversation.breaks:
        return
    abandoned_messages = sum(node.is_message for node in conversation.chain[: conversation.abandoned_records])
    messages_before = array(
        "i", accumulate((node.is_message for node in conversation.nodes), initial=abandoned_messages)
    )
    for gap in conversation.breaks:
        node, position = gap.node, conversation.positions[gap.node.uuid]
        before = messages_before[position]
        if conversation.live and node.results and node is conversation.messages[-1]:
            continue  # Some clients write a result before its call.
        cuts = node.uuid not in conversation.sibling_uuids and 0 < before < messages_before[-1]
        if gap.cause is BreakCause.CYCLE:
            severity = Severity.BLOCKS_RESUME
        elif cuts:
            severity = Severity.LOSES_HISTORY
        elif node.uuid in conversation.sibling_uuids:
            severity = Severity.MINOR
        else:
            continue
        effect = f", which cuts it off from the {counted(before, 'message')} before it" if cuts else ""
        risk = Risk.CARRIED_ON if position == 0 and conversation.abandoned_records else None
        if gap.may_be_rewind and not conversation.carried_on_without(node):
            risk = Risk.MAY_BE_REWIND
        yield Finding(node.uuid, node.line, f"{_WORDING[gap.cause]}{effect}.", _relink(gap, risk), severity)


def _relink(gap: Break, risk: Risk | None) -> Fix:
    if gap.parent is None:
        return Fix("make it the first record", (Relink(gap.node, None),), risk)
    return Fix(f"link it to line {gap.parent.line}", (Relink(gap.node, gap.parent.uuid),), risk)


RULE = Rule(
    "broken-chain",
    30,
    find,
    (Severity.LOSES_HISTORY, Severity.BLOCKS_RESUME, Severity.MINOR),
    "Link it to the record before it",
    (Risk.CARRIED_ON, Risk.MAY_BE_REWIND),
    cures=UNPAIRED,
)
