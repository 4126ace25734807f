"""The conversation ends in the API's error for a tool's input or output, or an argument's name, that is too long.

The client sends it with every prompt, so each is refused. The limit differs between APIs, so only that error counts.
The fix keeps both ends of each such value, with a note that says how to get the original, and the start of each name.
"""

from collections.abc import Iterator

from riffd.agents.gemini.conversation import Conversation
from riffd.agents.gemini.rules._refused_request import refused_request
from riffd.transcript.issues import Finding, Risk, Rule, Severity
from riffd.transcript.refused.sizes import OVERSIZED_VALUE, oversized_value


def find(conversation: Conversation) -> Iterator[Finding]:
    return oversized_value(refused_request(conversation))


RULE = Rule(
    "gemini-oversized-value",
    240,
    find,
    (Severity.BLOCKS_RESUME,),
    "Shorten it",
    (Risk.DISCARDS_CONTENT,),
    cures=OVERSIZED_VALUE,
)
