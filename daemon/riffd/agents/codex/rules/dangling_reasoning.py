"""The API refused reasoning that is not followed by the answer or the call that it led to.

An interrupt leaves this, and usually it does no harm, so it counts only with that refusal. The API checks the
reasoning's id, and the fix removes it.
"""

import re
from collections.abc import Iterator
from itertools import zip_longest

from riffd.agents.codex.conversation import Conversation
from riffd.agents.codex.decoding import is_id_sent
from riffd.agents.codex.edits import set_field
from riffd.agents.codex.rollout import is_from_model
from riffd.transcript.issues import Finding, Fix, Rule, Severity

_ERROR = re.compile(r"without its required following item|reasoning_without_follower")


def find(conversation: Conversation) -> Iterator[Finding]:
    if conversation.refusal is None or not _ERROR.search(conversation.refusal.text):
        return
    for item, following in zip_longest(conversation.items, conversation.items[1:]):
        is_followed = following is not None and is_from_model(following.kind, following.role)
        if item.kind == "reasoning" and is_id_sent(item.id) and not is_followed:
            fix = Fix("remove its id", (set_field(item, "id", None),))
            yield Finding(item.subject, item.span.line, "The reasoning led to no answer or call.", fix)


RULE = Rule("codex-dangling-reasoning", 240, find, (Severity.BLOCKS_RESUME,), "Remove its id", cures=_ERROR)
