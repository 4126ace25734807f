"""A call in a turn that a compression kept has lost its result.

The client closes any other unanswered call with a placeholder, which is not an issue. It knows them by `toolCalls`,
which such a copy lacks, so the API refuses every request. The fix appends the response with its calls listed there.
"""

from collections.abc import Iterator

from riffd.agents.gemini.conversation import Conversation
from riffd.agents.gemini.edits import Write
from riffd.agents.gemini.reading import parts_of
from riffd.transcript.issues import Finding, Fix, Rule, Severity
from riffd.transcript.refusals import UNPAIRED
from riffd.transcript.values import value_at


def find(conversation: Conversation) -> Iterator[Finding]:
    for node in conversation.pairing.unanswered:
        response = conversation.read(node)
        calls = (value_at(part, "functionCall") for part in parts_of(response["content"]))
        fix = Fix(
            "list its calls, so that the client adds placeholder results",
            (Write(response | {"toolCalls": [*filter(None, calls)]}),),
        )
        yield Finding(node.id, node.line, "A call has no result, so the API refuses the session.", fix)


RULE = Rule(
    "gemini-missing-result",
    120,
    find,
    (Severity.BLOCKS_RESUME,),
    "List the call, so that the client adds a placeholder result",
    cures=UNPAIRED,
)
