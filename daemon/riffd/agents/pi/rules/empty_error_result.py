"""A result is an error without any text, which Anthropic's API refuses.

The fix gives it a note. This holds only where the session continues with Claude.
"""

import re
from collections.abc import Iterator

from riffd.agents.pi.conversation import Conversation
from riffd.agents.pi.edits import SetField, note
from riffd.agents.pi.nodes import EMPTY_ERROR
from riffd.transcript.issues import Finding, Fix, Rule, Severity


def find(conversation: Conversation) -> Iterator[Finding]:
    for node in conversation.sent(EMPTY_ERROR):
        if conversation.claude:
            edit = SetField(node, ("message", "content"), [note("the tool failed without a message")])
            yield Finding(node.id, node.line, "The result is an error without any text.", Fix("add a note", (edit,)))


_ERROR = re.compile("content cannot be empty")
RULE = Rule("pi-empty-error-result", 190, find, (Severity.BLOCKS_RESUME,), "Add a note", cures=_ERROR)
