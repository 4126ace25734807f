"""A call has two results, which the API refuses.

The fix makes a placeholder or an exact repeat a record that pi ignores. If both are real and differ, the later
becomes a message, so the model still sees it.
"""

import re
from collections.abc import Iterator

from riffd.agents.pi.conversation import Conversation
from riffd.agents.pi.edits import make_ignored
from riffd.agents.pi.rules._results import as_user_message, is_placeholder
from riffd.base.text import shown
from riffd.transcript.issues import Finding, Fix, Rule, Severity
from riffd.transcript.refusals import UNPAIRED
from riffd.transcript.values import value_at


def find(conversation: Conversation) -> Iterator[Finding]:
    for first, later in conversation.pairing.repeated:
        one, other = (value_at(conversation.read(node), "message", "content") for node in (first, later))
        if one == other or is_placeholder(conversation, later):
            fix = Fix("make pi skip the copy", make_ignored(later))
        elif is_placeholder(conversation, first):
            fix = Fix("make pi skip the placeholder", make_ignored(first))
        else:
            fix = Fix("make it a message", as_user_message(conversation, later, "a second result of the same call"))
        yield Finding(
            later.id, later.line, f"Call {shown(later.call_ids[0])} has a result on line {first.line} too.", fix
        )


_ERROR = re.compile(f"single result|{UNPAIRED.pattern}")
RULE = Rule(
    "pi-duplicate-result",
    150,
    find,
    (Severity.BLOCKS_RESUME,),
    "Keep one result, and any different output as a message",
    cures=_ERROR,
)
