"""A message has `null` among its parts.

The client crashes on every resume. The fix appends the message without it.
"""

from collections.abc import Iterator

from riffd.agents.gemini.conversation import Conversation
from riffd.agents.gemini.decoding import MODEL, NULL_PART, SENT
from riffd.agents.gemini.edits import Write
from riffd.transcript.issues import Finding, Fix, Rule, Severity


def find(conversation: Conversation) -> Iterator[Finding]:
    for node in conversation.flagged(NULL_PART):
        if node.flags & (MODEL | SENT):
            message = conversation.read(node)
            message["content"] = [part for part in message["content"] if part is not None] or ""
            fix = Fix("append it without that part", (Write(message),))
            yield Finding(node.id, node.line, "The message has a null part, which crashes the client.", fix)


RULE = Rule("gemini-null-part", 130, find, (Severity.BLOCKS_RESUME,), "Append the message without it")
