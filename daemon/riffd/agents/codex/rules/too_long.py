"""The conversation ends in the API's error for a request that does not fit in the model's context.

The client compacts after that error, so it counts only if it comes twice, or from the compaction itself.
The fix shortens the largest and oldest tool outputs, very large tool inputs and media, until the conversation fills
70% of the context. It keeps every prompt and answer. Each note says how to get the original from the archive.
"""

from collections.abc import Iterator

from riffd.agents.codex.conversation import Conversation
from riffd.agents.codex.rules._refused_request import refused_request
from riffd.transcript.issues import Finding, Risk, Rule, Severity
from riffd.transcript.refusals import TOO_LONG
from riffd.transcript.refused.sizes import too_long


def find(conversation: Conversation) -> Iterator[Finding]:
    return too_long(refused_request(conversation))


RULE = Rule(
    "codex-too-long",
    250,
    find,
    (Severity.BLOCKS_RESUME,),
    "Shorten the largest and oldest tool outputs and media",
    (Risk.DISCARDS_CONTENT,),
    cures=TOO_LONG,
)
