"""The conversation ends in the API's refusal, and no other rule finds the cause.

Clients send the whole conversation with every prompt, so each is likely to be refused in turn. The remedy is a plain
copy of the conversation: `riffd resume SESSION --in claude`. A refusal that is about the account is minor. Rate limits,
overload, failed sign-ins and network errors are not issues.
"""

from collections.abc import Iterator

from riffd.agents.claude.conversation import Conversation
from riffd.transcript.issues import Finding, Rule, Severity


def find(conversation: Conversation) -> Iterator[Finding]:
    if (refusal := conversation.refusal) is None or refusal.is_cured:
        return
    node = refusal.node
    if refusal.is_about_the_account:
        message = f"The API refused the last request for a reason outside the transcript: {refusal.quoted}"
        yield Finding(node.uuid, node.line, message, severity=Severity.MINOR)
        return
    yield Finding(node.uuid, node.line, f"The API refused the last request: {refusal.quoted}")


RULE = Rule("refused-request", 300, find, (Severity.BLOCKS_RESUME, Severity.MINOR), is_symptom=True)
