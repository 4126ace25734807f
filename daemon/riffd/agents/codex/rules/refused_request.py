"""The conversation ends in the API's refusal, and no other rule finds the cause.

The client sends the whole conversation with every prompt, so each is likely to be refused in turn. The way out is a
copy that ends at the last turn which the API accepted: `riffd fix --copy --last-accepted`. Rate limits, a full
context, network errors, and refusals that are about the account or the settings are no issue.
"""

from collections.abc import Iterator

from riffd.agents.codex.conversation import Conversation
from riffd.transcript.issues import Finding, Rule, Severity


def find(conversation: Conversation) -> Iterator[Finding]:
    if (refusal := conversation.refusal) is not None and not refusal.is_cured:
        yield Finding("", refusal.line, f"The API refused the last request: {refusal.quoted}")


RULE = Rule("codex-refused-request", 300, find, (Severity.BLOCKS_RESUME,), is_symptom=True)
