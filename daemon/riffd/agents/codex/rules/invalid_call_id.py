"""A `call_id` is empty, or longer than 64 characters.

The API refuses every request that holds it. The fix gives the call and its output one fresh id.
"""

import re
from collections.abc import Iterator
from itertools import count

from riffd.agents.codex.conversation import Conversation, Item
from riffd.agents.codex.decoding import BAD_CALL_ID
from riffd.agents.codex.edits import set_field
from riffd.transcript.issues import Finding, Fix, Rule, Severity


def find(conversation: Conversation) -> Iterator[Finding]:
    pairs = _pairs(conversation.api_suspect_items)
    taken = {item.call_id for item in conversation.items} if pairs else set()
    for pair in pairs:
        first = pair[0]
        taken.add(fresh := next(name for n in count(first.span.line) if (name := f"r{n}") not in taken))
        fix = Fix("give it a fresh id", tuple(set_field(item, "call_id", fresh) for item in pair))
        yield Finding(
            first.subject, first.span.line, f"The call id is {'too long' if first.call_id else 'empty'}.", fix
        )


def _pairs(items: list[Item]) -> list[list[Item]]:
    """Pair calls with outputs by order, since every call may have the same empty id.

    Outputs come in the order of their calls, and usually after them.
    """
    pairs: list[list[Item]] = []
    waiting: list[list[Item]] = []
    for item in items:
        # A call that a killed client left unanswered must not be paired with a later turn's output.
        if item.role == "user":
            waiting = [pair for pair in waiting if pair[0].call_id]
        if not item.flaws & BAD_CALL_ID:
            continue
        is_output = item.kind.endswith("_output")
        partners = (p for p in waiting if p[0].call_id == item.call_id and p[0].kind.endswith("_output") != is_output)
        if pair := next(partners, None):
            waiting.remove(pair)
            pair.append(item)
        else:
            pairs.append([item])
            waiting.append(pairs[-1])
    return pairs


RULE = Rule(
    "codex-invalid-call-id", 110, find, (Severity.BLOCKS_RESUME,), "Give it a fresh id", cures=re.compile(r"\.call_id")
)
