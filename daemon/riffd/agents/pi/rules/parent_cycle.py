"""A record is its own ancestor, so its parent links form a cycle.

pi follows them for ever, and hangs or runs out of memory. A parent is always written before its child, so the fix links
the cycle's oldest record to the one written before it.
"""

from collections.abc import Iterator

from riffd.agents.pi.chain import GapCause
from riffd.agents.pi.conversation import Conversation
from riffd.agents.pi.edits import SetField
from riffd.transcript.issues import Finding, Fix, Rule, Severity


def find(conversation: Conversation) -> Iterator[Finding]:
    for own_id, (cause, parent) in conversation.chain.gaps.items():
        if cause is GapCause.CYCLE and (node := conversation.session.nodes.get(own_id)):
            fix = Fix("link it to the previous record", (SetField(node, ("parentId",), parent and parent.id),))
            yield Finding(own_id, node.line, "The record is its own ancestor, so pi never finishes loading.", fix)


RULE = Rule("pi-parent-cycle", 45, find, (Severity.BLOCKS_RESUME,), "Link it to the previous record")
