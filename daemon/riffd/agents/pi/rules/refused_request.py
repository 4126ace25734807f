"""The conversation ends in the API's refusal, and no other rule finds the cause.

The client sends the whole conversation with every prompt, so each is likely to be refused in turn. The remedy is a
plain copy of the conversation: `riffd resume SESSION --in pi`. Rate limits, network errors, and refusals that are about
the account or the settings are not issues.
"""

from riffd.agents.pi.conversation import Conversation
from riffd.transcript.issues import Finding, Rule, Severity
from riffd.transcript.refusals import unexplained


def find(conversation: Conversation) -> list[Finding]:
    return unexplained(conversation.refusal)


RULE = Rule("pi-refused-request", 300, find, (Severity.BLOCKS_RESUME,), is_symptom=True)
