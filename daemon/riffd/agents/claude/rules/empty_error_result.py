"""A result is marked as an error and has no content.

The API refuses every request that holds one. The fix gives it a line which says that the tool gave no details.
"""

import re
from collections.abc import Iterator

from riffd.agents.claude import content
from riffd.agents.claude.conversation import Conversation
from riffd.agents.claude.decoding import EMPTY_ERROR, is_blank
from riffd.agents.claude.edits import SetValue
from riffd.transcript.issues import Finding, Fix, Rule, Severity

_NO_DETAILS = "[riffd: the tool reported an error and gave no details.]"
_ERROR = re.compile(r"content cannot be empty if")


def find(conversation: Conversation) -> Iterator[Finding]:
    for node in conversation.flagged(EMPTY_ERROR):
        edits = tuple(
            SetValue(node, (*content.CONTENT, index, "content"), _NO_DETAILS)
            for index, block in content.blocks_of_type(conversation.read(node), "tool_result")
            if block.get("is_error") and is_blank(block.get("content"))
        )
        yield Finding(node.uuid, node.line, "The error result is empty.", Fix("add a line of text", edits))


RULE = Rule("empty-error-result", 250, find, (Severity.BLOCKS_RESUME,), "Add a line of text", cures=_ERROR)
