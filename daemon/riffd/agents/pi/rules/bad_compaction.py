"""The last compaction keeps the recent turns from the wrong record.

If that record is not on the chain, pi silently sends the summary without them, and the fix keeps about as much as pi
does by default. If it is a result, the API refuses it for lack of its call, and the fix keeps from the call.
"""

from collections.abc import Iterator

from riffd.agents.pi.conversation import Conversation
from riffd.agents.pi.edits import SetField
from riffd.transcript.issues import Finding, Fix, Rule, Severity
from riffd.transcript.refusals import UNPAIRED


def find(conversation: Conversation) -> Iterator[Finding]:
    compaction, start, nodes = conversation.compaction, conversation.start, conversation.chain.nodes
    if compaction is None or start in (conversation.kept_from, compaction):
        return
    node = nodes[compaction]
    has_ids = conversation.session.version > 1
    edit = (
        SetField(node, ("firstKeptEntryId",), nodes[start].id)
        if has_ids
        else SetField(node, ("firstKeptEntryIndex",), start + 1)
    )
    if conversation.kept_from is None:
        message = "The compaction keeps from a record that is not on the chain, so pi leaves out the turns it kept."
        yield Finding(node.id, node.line, message, Fix("keep the recent turns", (edit,)), Severity.LOSES_HISTORY)
    else:
        message = "The compaction keeps a result without its call, which the API refuses."
        yield Finding(node.id, node.line, message, Fix("keep from the call", (edit,)))


RULE = Rule(
    "pi-bad-compaction",
    60,
    find,
    (Severity.BLOCKS_RESUME, Severity.LOSES_HISTORY),
    "Keep from the right record",
    cures=UNPAIRED,
)
