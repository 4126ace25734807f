"""A call's arguments are longer than 1,048,576 characters.

The API refuses every request that holds the call. The fix empties them, and keeps the call's output.
"""

import re
from collections.abc import Iterator

from riffd.agents.codex.conversation import Conversation
from riffd.agents.codex.decoding import LONG_ARGUMENTS
from riffd.agents.codex.edits import set_field
from riffd.transcript.issues import Finding, Fix, Risk, Rule, Severity


def find(conversation: Conversation) -> Iterator[Finding]:
    for item in conversation.flagged(LONG_ARGUMENTS):
        fix = Fix("empty them", (set_field(item, "arguments", "{}"),), Risk.DISCARDS_CONTENT)
        yield Finding(item.subject, item.span.line, "The call's arguments are longer than the API accepts.", fix)


_ERROR = re.compile(r"\]\.arguments")
RULE = Rule(
    "codex-oversized-arguments",
    210,
    find,
    (Severity.BLOCKS_RESUME,),
    "Empty them",
    (Risk.DISCARDS_CONTENT,),
    cures=_ERROR,
)
