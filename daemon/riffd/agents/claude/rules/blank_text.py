"""A text block is empty, or a user's text is only whitespace.

The API refuses that from older clients. The fix removes the block, and the record if nothing is left.
Whitespace from the assistant is normal, and counts only when the conversation ends in the API's error for it.
"""

import re
from collections.abc import Iterator

from riffd.agents.claude import content
from riffd.agents.claude.conversation import Conversation
from riffd.agents.claude.decoding import BLANK_TEXT, Node, is_blank
from riffd.agents.claude.edits import DropRecord, Edit, ReplaceItem
from riffd.agents.claude.rules._logged_error import ends_in_error
from riffd.transcript.issues import Finding, Fix, Rule, Severity
from riffd.transcript.values import Json, string_at

_ERROR = re.compile(r"text content blocks must|cache_control cannot be set for empty text")


def find(conversation: Conversation) -> Iterator[Finding]:
    proven = ends_in_error(conversation, _ERROR)
    for node in conversation.messages if proven else conversation.flagged(BLANK_TEXT):
        if edits := tuple(_removals(node, conversation.read(node), proven)):
            is_all_there_is = len(conversation.messages) == 1
            fix = None if is_all_there_is else Fix("remove the blank text", edits)
            yield Finding(node.uuid, node.line, "The message has a blank text block.", fix)


def _removals(node: Node, record: Json, proven: bool) -> Iterator[Edit]:
    if (text := string_at(record, *content.CONTENT)) and text.isspace():
        yield DropRecord(node)
    for path, block in content.nested_blocks(record):
        if block.get("type") == "text" and isinstance(path[-1], int) and is_blank([block]):
            at_top = len(path) == len(content.CONTENT) + 1
            if proven or (at_top and (node.type == "user" or not block.get("text"))):
                yield ReplaceItem(node, path)


RULE = Rule("blank-text", 230, find, (Severity.BLOCKS_RESUME,), "Remove the block", cures=_ERROR)
