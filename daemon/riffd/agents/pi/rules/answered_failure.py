"""A call of an aborted or errored response has a result.

pi leaves such a response out but sends the result, which the API refuses. Repair tools cause this by answering every
call. If the results are only their placeholders, the fix makes them records that pi ignores. If a tool really ran, it
marks the response as one that ended in calls. Such a response without results is healthy, and never gets any.
"""

from collections.abc import Iterator

from riffd.agents.pi.conversation import Conversation
from riffd.agents.pi.edits import SetField, make_ignored
from riffd.agents.pi.rules._results import is_placeholder
from riffd.transcript.issues import Finding, Fix, Rule, Severity
from riffd.transcript.refusals import UNPAIRED


def find(conversation: Conversation) -> Iterator[Finding]:
    for own_id, results in conversation.pairing.results_of_failed.items():
        response = conversation.session.nodes[own_id]
        if all(is_placeholder(conversation, result) for result in results):
            fix = Fix(
                "make pi skip the placeholders", tuple(edit for result in results for edit in make_ignored(result))
            )
        else:
            fix = Fix("make pi send the response too", (SetField(response, ("message", "stopReason"), "toolUse"),))
        message = f"The result answers the failed response on line {response.line}, which pi does not send."
        yield Finding(own_id, results[0].line, message, fix)


RULE = Rule(
    "pi-answered-failure",
    140,
    find,
    (Severity.BLOCKS_RESUME,),
    "Make pi skip a placeholder result, or else send the response",
    cures=UNPAIRED,
)
