"""A record's parent is missing or null, so pi silently leaves out everything before it.

For a missing parent the fix appends a replacement with that id, which links to the record that a torn line still names,
or else to the one written before. A null parent is set to the record written before. That is not an issue where going
back to the first prompt explains it. The fix is unsafe once the session has continued without that history, which shows
in requests that got smaller.
"""

from collections.abc import Iterator

from riffd.agents.pi.chain import GapCause
from riffd.agents.pi.conversation import Conversation
from riffd.agents.pi.edits import Append, Edit, SetField, link_record
from riffd.agents.pi.nodes import METADATA
from riffd.base.text import shown
from riffd.transcript.issues import Finding, Fix, Risk, Rule, Severity
from riffd.transcript.refusals import UNPAIRED


def find(conversation: Conversation) -> Iterator[Finding]:
    for own_id, (cause, parent) in conversation.chain.gaps.items():
        node = conversation.chain.nodes[conversation.place[own_id]]
        risk = Risk.CARRIED_ON if conversation.continued_without(node) else None
        edit: Edit
        if cause is GapCause.MISSING and conversation.cuts_off_history(node):
            what, summary = f"The record's parent {shown(own_id)} is missing", "append a replacement for the parent"
            edit = Append(link_record(own_id, parent, conversation.session, conversation.source))
        elif cause is GapCause.NULL and parent is not None and conversation.cuts_off_history(parent):
            what, summary = "The record has no parent", "link it to the previous record"
            edit = SetField(node, ("parentId",), parent.id)
            # An extension that starts over would leave such a record.
            if node.role is METADATA and node.parent is None:
                risk = Risk.MAY_BE_REWIND
        else:
            continue
        yield Finding(
            own_id, node.line, f"{what}, so pi leaves out the history before it.", Fix(summary, (edit,), risk)
        )


RULE = Rule(
    "pi-broken-chain",
    50,
    find,
    (Severity.LOSES_HISTORY,),
    "Append a replacement for the parent, or link to the previous record",
    (Risk.CARRIED_ON, Risk.MAY_BE_REWIND),
    cures=UNPAIRED,
)
