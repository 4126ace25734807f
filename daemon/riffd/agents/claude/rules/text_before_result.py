"""A message has text or other blocks before a result.

The API wants results first, and refuses the request. The fix puts them first and keeps the order of the rest.
"""

import re
from collections.abc import Iterator

from riffd.agents.claude import content
from riffd.agents.claude.conversation import Conversation
from riffd.agents.claude.decoding import TEXT_BEFORE_RESULT
from riffd.agents.claude.edits import ReorderBlocks
from riffd.transcript.issues import Finding, Fix, Rule, Severity

_ERROR = re.compile(r"must come first|ids were found without|tool use concurrency")


def find(conversation: Conversation) -> Iterator[Finding]:
    for node in conversation.flagged(TEXT_BEFORE_RESULT):
        is_other = [block.get("type") != "tool_result" for block in content.blocks(conversation.read(node))]
        order = tuple(sorted(range(len(is_other)), key=is_other.__getitem__))
        fix = Fix("put the results first", (ReorderBlocks(node, order),))
        yield Finding(node.uuid, node.line, "The message has other content before a result.", fix)


RULE = Rule("text-before-result", 240, find, (Severity.BLOCKS_RESUME,), "Put the results first", cures=_ERROR)
