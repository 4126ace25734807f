"""The file starts with a byte order mark.

An editor put it there. Client 2.0.35 cannot read the first line behind it, and loses that message if it is one.
The fix removes those three bytes.
"""

from collections.abc import Iterator

from riffd.agents.claude.conversation import Conversation
from riffd.transcript.issues import Finding, Fix, Rule, Severity
from riffd.transcript.splices import Splice


def find(conversation: Conversation) -> Iterator[Finding]:
    if conversation.session.has_bom:
        hides_message = any(node.line == 1 for node in conversation.messages[:1])
        severity = Severity.LOSES_HISTORY if hides_message else Severity.MINOR
        fix = Fix("remove the byte order mark", (Splice(0, 3, b""),))
        yield Finding("", 1, "The file starts with a byte order mark.", fix, severity)


RULE = Rule("byte-order-mark", 10, find, (Severity.LOSES_HISTORY, Severity.MINOR), "Remove it", needs_every_line=False)
