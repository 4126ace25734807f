"""A result answers no call of the response before it, which the API refuses.

The fix makes it a message in the user's name, with a note, so the model still sees the output.
"""

from collections.abc import Iterator

from riffd.agents.pi.conversation import Conversation
from riffd.agents.pi.rules._results import as_user_message
from riffd.base.text import shown
from riffd.transcript.issues import Finding, Fix, Rule, Severity
from riffd.transcript.refusals import UNPAIRED


def find(conversation: Conversation) -> Iterator[Finding]:
    for node in conversation.pairing.orphans:
        fix = Fix("make it a message", as_user_message(conversation, node, "the result of a call that is lost"))
        yield Finding(
            node.id, node.line, f"The response before this result has no call {shown(node.call_ids[0])}.", fix
        )


RULE = Rule("pi-orphan-result", 160, find, (Severity.BLOCKS_RESUME,), "Make it a message", cures=UNPAIRED)
