"""Two different calls have the same id.

The API refuses that from older clients. The current client silently drops the second call and its output. The fix gives
the later call and its result a fresh id.
"""

import re
from collections.abc import Iterator

from riffd.agents.claude.conversation import Conversation
from riffd.agents.claude.rules._renaming import rename
from riffd.agents.claude.rules.duplicate_response import is_copy
from riffd.base.text import shown
from riffd.transcript.issues import Finding, Rule, Severity

_ERROR = re.compile(r"ids must be unique|duplicate tool_use|tool use concurrency")


def find(conversation: Conversation) -> Iterator[Finding]:
    for call in conversation.suspect_pairing.calls:
        if call.first is not None and not is_copy(conversation, call):
            message = f"The call reuses the id {shown(call.id)} from line {call.first.node.line}."
            yield Finding(f"{call.node.uuid}/{call.ordinal}", call.node.line, message, rename(conversation, call))


RULE = Rule("duplicate-call-id", 160, find, (Severity.BLOCKS_RESUME,), "Give the later call a fresh id", cures=_ERROR)
