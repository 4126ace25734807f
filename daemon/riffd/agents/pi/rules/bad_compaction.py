"""The last compaction names the wrong record as the start of the turns that it keeps.

If that record is not on the chain, pi silently sends the summary without them, and the fix keeps about as much as pi
does by default. If it is a result, the API refuses it for lack of its call, and the fix starts the kept turns at the
call.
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
        message = "The compaction's first kept record is not on the chain, so pi leaves out the kept turns."
        yield Finding(node.id, node.line, message, Fix("keep the recent turns", (edit,)), Severity.LOSES_HISTORY)
    else:
        message = "The compaction keeps a result without its call, which the API refuses."
        yield Finding(node.id, node.line, message, Fix("start the kept turns at the call", (edit,)))


RULE = Rule(
    "pi-bad-compaction",
    60,
    find,
    (Severity.BLOCKS_RESUME, Severity.LOSES_HISTORY),
    "Start the kept turns at the right record",
    cures=UNPAIRED,
)
