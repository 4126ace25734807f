"""A result does not follow its call, as when a second client resumed the session while the first ran a tool.

The API refuses every request. The fix moves the result after its call. After two clients, it moves the rest of the
first client's turn with it, and removes the placeholders with which the second had closed that turn. If the call
already has a different result, the stray one has to go, which is unsafe.
"""

from collections.abc import Iterator
from itertools import takewhile

from riffd.agents.gemini.conversation import Conversation
from riffd.agents.gemini.decoding import INTERRUPTION, MODEL, PROMPT, Node
from riffd.agents.gemini.edits import Move, Remove
from riffd.agents.gemini.reading import text_of
from riffd.transcript.issues import Finding, Fix, Risk, Rule, Severity
from riffd.transcript.refusals import UNPAIRED


def find(conversation: Conversation) -> Iterator[Finding]:
    for node, calls, caller in conversation.pairing.misplaced:
        if caller is not None:
            # A message that also answers the preceding response is valid in neither position.
            fix = _fix(conversation, node, caller) if len(calls) == len(set(node.results)) else None
            yield Finding(
                node.id, node.line, "The result does not follow its call, so the API refuses the session.", fix
            )


def _fix(conversation: Conversation, late: Node, caller: Node) -> Fix:
    order = conversation.order
    called_at, late_at = order.index(caller), order.index(late)
    answers = list(takewhile(lambda node: not node.flags & (MODEL | PROMPT), order[called_at + 1 :]))
    placeholders = [node.id for node in answers if node.id == f"{caller.id}_response"]
    other_results = [n for n in answers if n.id not in placeholders and not set(n.results).isdisjoint(late.results)]
    if other_results:
        is_copy = conversation.read(late)["content"] == conversation.read(other_results[0])["content"]
        return Fix("remove the second result", (Remove([late.id]),), None if is_copy else Risk.DISCARDS_CONTENT)
    moved = [late.id]
    if any(node.flags & PROMPT for node in order[called_at:late_at]):
        moved = [node.id for node in takewhile(lambda node: not node.flags & PROMPT, order[late_at:])]
    closing = order[called_at + len(answers) + 1 :][:1] if len(moved) > 1 else []
    placeholders += [node.id for node in closing if text_of(conversation.read(node)) == INTERRUPTION]
    return Fix("move it to just after its call", (Remove(placeholders), Move(moved, [caller.id])))


RULE = Rule(
    "gemini-late-result",
    100,
    find,
    (Severity.BLOCKS_RESUME,),
    "Move it to just after its call",
    (Risk.DISCARDS_CONTENT,),
    cures=UNPAIRED,
)
