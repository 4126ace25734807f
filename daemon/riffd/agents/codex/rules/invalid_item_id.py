"""An item's `id` is too long, has an invalid character or the wrong prefix, or is shared with another item.

The API refuses every request that holds it. An item needs no id, so the fix removes it.
"""

import re
from collections.abc import Iterator

from riffd.agents.codex.conversation import Conversation
from riffd.agents.codex.decoding import BAD_ID
from riffd.agents.codex.edits import set_field
from riffd.agents.codex.rules._copies import reused_ids
from riffd.transcript.issues import Finding, Fix, Rule, Severity


def find(conversation: Conversation) -> Iterator[Finding]:
    faults = dict.fromkeys(conversation.flagged(BAD_ID), "is not one that the API accepts")
    for item, first, is_copy in reused_ids(conversation) if conversation.api_suspect_items else ():
        if not is_copy:
            faults[item] = f"is also that of the item on line {first.span.line}"
    for item, fault in faults.items():
        fix = Fix("remove the id", (set_field(item, "id", None),))
        yield Finding(item.subject, item.span.line, f"The item's id {fault}.", fix)


_ERROR = re.compile(r"\]\.id\b|duplicate[ _](item|id)", re.IGNORECASE)
RULE = Rule("codex-invalid-item-id", 130, find, (Severity.BLOCKS_RESUME,), "Remove the id", cures=_ERROR)
