"""A web search has the action `other`, which the client writes for one that it does not know.

The API refuses every request that holds it. The fix removes the action, which says nothing.
"""

import re
from collections.abc import Iterator

from riffd.agents.codex.conversation import Conversation
from riffd.agents.codex.decoding import BAD_ACTION
from riffd.agents.codex.edits import set_field
from riffd.transcript.issues import Finding, Fix, Rule, Severity


def find(conversation: Conversation) -> Iterator[Finding]:
    for item in conversation.flagged(BAD_ACTION):
        fix = Fix("remove the action", (set_field(item, "action", None),))
        yield Finding(item.subject, item.span.line, "The web search has an action that the API does not know.", fix)


_ERROR = re.compile(r"\]\.action|Invalid value: 'other'")
RULE = Rule("codex-invalid-search-action", 230, find, (Severity.BLOCKS_RESUME,), "Remove the action", cures=_ERROR)
