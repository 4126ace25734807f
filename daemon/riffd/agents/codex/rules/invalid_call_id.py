"""A `call_id` is empty, or longer than 64 characters.

The API refuses every request that holds it. The fix gives the call and its output one fresh id.
"""

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import count

from riffd.agents.codex.conversation import Conversation, Item
from riffd.agents.codex.decoding import BAD_CALL_ID
from riffd.agents.codex.edits import set_field
from riffd.transcript.issues import Finding, Fix, Rule, Severity


def find(conversation: Conversation) -> Iterator[Finding]:
    pairs: list[list[Item]] = []
    # Every call may have the same empty id. Outputs come in the order of their calls.
    unanswered = defaultdict[str | None, deque[list[Item]]](deque)
    for item in conversation.flagged(BAD_CALL_ID):
        if item.kind.endswith("_output") and unanswered[item.call_id]:
            unanswered[item.call_id].popleft().append(item)
        elif item.kind.endswith("_output") and (same := [pair for pair in pairs if pair[0].call_id == item.call_id]):
            same[-1].append(item)
        else:
            pairs.append([item])
            if not (item.kind.endswith("_output") and item.call_id == ""):
                unanswered[item.call_id].append(pairs[-1])
    taken = {item.call_id for item in conversation.items} if pairs else set()
    for pair in pairs:
        first = pair[0]
        taken.add(fresh := next(name for n in count(first.span.line) if (name := f"r{n}") not in taken))
        fix = Fix("give it a fresh id", tuple(set_field(item, "call_id", fresh) for item in pair))
        yield Finding(
            first.subject, first.span.line, f"The call id is {'too long' if first.call_id else 'empty'}.", fix
        )


RULE = Rule(
    "codex-invalid-call-id", 110, find, (Severity.BLOCKS_RESUME,), "Give it a fresh id", cures=re.compile(r"\.call_id")
)
