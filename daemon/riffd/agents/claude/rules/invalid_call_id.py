"""A call's id is empty, or has characters other than letters, digits, `_` and `-`.

Other providers write such ids, and the API then refuses every request. The fix cleans the id in the call and its
result, and adds a hash so that no two cleaned ids collide.
"""

import re
from collections.abc import Iterator

from riffd.agents.claude.conversation import Conversation
from riffd.agents.claude.decoding import INVALID_ID, VALID_ID
from riffd.agents.claude.rules._renaming import rename
from riffd.base.text import shown
from riffd.transcript.issues import Finding, Rule, Severity

_ERROR = re.compile(r"\btool_use(\.|_)id: ")


def find(conversation: Conversation) -> Iterator[Finding]:
    for call in conversation.suspect_pairing.calls:
        if call.node.flags & INVALID_ID and not VALID_ID.fullmatch(call.id):
            message = f"The API refuses the call id {shown(call.id)}."
            yield Finding(f"{call.node.uuid}/{call.ordinal}", call.node.line, message, rename(conversation, call))


RULE = Rule(
    "invalid-call-id", 170, find, (Severity.BLOCKS_RESUME,), "Replace the id in the call and its result", cures=_ERROR
)
