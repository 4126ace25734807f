"""A message is between a call and its result, as when an extension adds one while a tool runs.

pi makes up a result before that message and then sends the real one too, which the API refuses. The fix relinks the
message after the results. A file of version 1 has no links, and can be fixed once pi has opened it.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

from riffd.agents.pi.conversation import Conversation
from riffd.agents.pi.edits import Edit, EndAt, SetField
from riffd.agents.pi.nodes import NOTE, PROMPT
from riffd.transcript.issues import Finding, Fix, Rule, Severity
from riffd.transcript.refusals import UNPAIRED


def find(conversation: Conversation) -> Iterator[Finding]:
    nodes = conversation.chain.nodes
    for own_id, result in conversation.pairing.late.items():
        start, end = conversation.place[own_id], conversation.place[result.id] + 1
        moved = sorted(nodes[start:end], key=lambda node: node.role in (PROMPT, NOTE))
        following = nodes[end : end + 1]
        edits: list[Edit] = [
            SetField(node, ("parentId",), parent.id)
            for parent, node in pairwise(moved + following)
            if node.parent != parent.id
        ]
        edits += [] if following else [EndAt(moved[-1])]
        fix = Fix("relink the message after the results", tuple(edits))
        message = f"A message is between this result and its call on line {nodes[start].line}."
        yield Finding(own_id, result.line, message, fix if conversation.can_relink(*moved, *following) else None)


_ERROR = re.compile(f"single result|{UNPAIRED.pattern}")
RULE = Rule(
    "pi-late-result", 170, find, (Severity.BLOCKS_RESUME,), "Relink the message after the results", cures=_ERROR
)
