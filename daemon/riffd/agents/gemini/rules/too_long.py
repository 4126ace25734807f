"""The conversation ends in the API's error for a request that does not fit in the model's context.

The client's own notice that the history leaves no tokens for any prompt counts too.
The fix shortens the largest and oldest tool outputs, very large tool inputs and media, until the conversation fills
70% of the context. It keeps every prompt and answer. Each note says how to get the original from the archive.
"""

from collections.abc import Iterator

from riffd.agents.gemini.conversation import Conversation
from riffd.agents.gemini.rules._refused_request import refused_request
from riffd.transcript.issues import Finding, Risk, Rule, Severity
from riffd.transcript.refusals import TOO_LONG
from riffd.transcript.refused.sizes import too_long


def find(conversation: Conversation) -> Iterator[Finding]:
    return too_long(refused_request(conversation))


RULE = Rule(
    "gemini-too-long",
    250,
    find,
    (Severity.BLOCKS_RESUME,),
    "Shorten the largest and oldest tool outputs and media",
    (Risk.DISCARDS_CONTENT,),
    cures=TOO_LONG,
)
