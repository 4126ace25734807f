"""The conversation ends in the API's error for a request that does not fit in the model's context.

`/compact` sends the same conversation, so it fails too.
The fix shortens the largest and oldest tool outputs, very large tool inputs and media, until the conversation fills
70% of the context. It keeps every prompt and answer. Each note says how to get the original from the archive.
"""

from collections.abc import Iterator

from riffd.agents.claude.conversation import Conversation
from riffd.agents.claude.rules._refused_request import refused_request
from riffd.transcript.issues import Finding, Risk, Rule, Severity
from riffd.transcript.refusals import TOO_LONG
from riffd.transcript.refused.sizes import too_long


def find(conversation: Conversation) -> Iterator[Finding]:
    return too_long(refused_request(conversation))


RULE = Rule(
    "too-long",
    145,
    find,
    (Severity.BLOCKS_RESUME,),
    "Shorten the largest and oldest tool outputs and media",
    (Risk.DISCARDS_CONTENT,),
    cures=TOO_LONG,
)
