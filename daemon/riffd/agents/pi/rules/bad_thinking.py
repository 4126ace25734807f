"""The conversation ends in the error of Anthropic's API for a thinking block whose signature it cannot verify.

A signature cannot be checked offline, so only that error counts. The fix removes every signature, since later ones
depend on earlier ones. pi then sends the thinking as text. It is unsafe, because a signature may hold more of the
model's reasoning than its text does.
"""

import re
from collections.abc import Iterator

from riffd.agents.pi.conversation import Conversation
from riffd.agents.pi.edits import SetField
from riffd.agents.pi.nodes import FAILED, RESPONSE
from riffd.base.text import counted
from riffd.transcript.issues import Finding, Fix, Risk, Rule, Severity
from riffd.transcript.values import string_at, value_at

_ERROR = re.compile(
    r"thinking.{0,120}cannot be modified|Invalid .?(signature|data).? in .?(redacted_)?thinking", re.DOTALL
)


def find(conversation: Conversation) -> Iterator[Finding]:
    if (refusal := conversation.refusal) is None or refusal.is_cured or not _ERROR.search(refusal.text):
        return
    edits = []
    for node in (node for node in conversation.messages if node.role is RESPONSE and not node.flags & FAILED):
        blocks = value_at(conversation.read(node), "message", "content")
        for index, block in enumerate(blocks if isinstance(blocks, list) else ()):
            if string_at(block, "thinkingSignature"):
                unsigned = {"type": "thinking", "thinking": "" if block.get("redacted") else block.get("thinking", "")}
                edits.append(SetField(node, ("message", "content", index), unsigned))
    if edits:
        fix = Fix(f"keep only the text of {counted(len(edits), 'thinking block')}", tuple(edits), Risk.DISCARDS_CONTENT)
        message = f"The API refused a thinking block (the error is on line {refusal.line})."
        yield Finding("", edits[0].node.line, message, fix)


RULE = Rule(
    "pi-bad-thinking",
    210,
    find,
    (Severity.BLOCKS_RESUME,),
    "Remove the signatures",
    (Risk.DISCARDS_CONTENT,),
    cures=_ERROR,
)
