"""The conversation ends in the API's error for a field of a block that it does not know.

A proxy or another client wrote the field, and older clients send it back. The fix removes it from every block of that
type, and keeps its value under the record's `riffd` key.
"""

import re
from collections.abc import Iterator

from riffd.agents.claude.conversation import Conversation
from riffd.agents.claude.edits import SetValue
from riffd.agents.claude.rules._logged_error import keep_removed, logged_error
from riffd.base.text import counted
from riffd.transcript.issues import Finding, Rule, Severity

_ERROR = re.compile(r"content\.\d+\.([a-z_]+)\.(\w+): Extra inputs are not permitted")
_ESSENTIAL = frozenset({"type", "id", "name", "input", "text", "thinking", "content", "source", "data", "tool_use_id"})


def find(conversation: Conversation) -> Iterator[Finding]:
    if (error := logged_error(conversation, _ERROR)) is None or (named := _ERROR.search(error.text)) is None:
        return
    kind, field = named.groups()
    if field in _ESSENTIAL or (kind, field) == ("thinking", "signature"):
        return
    if found := error.blocks(lambda block: block.get("type") == kind and field in block):
        edits = [
            SetValue(each.node, each.path, {key: value for key, value in error.block(each).items() if key != field})
            for each in found
        ]
        yield error.finding(
            found[0].node.line,
            f"The API refused a field that it does not know (the error is on line {error.node.line}).",
            f"remove it from {counted(len(found), 'block')}",
            (*edits, *keep_removed(conversation, [(each.node, {field: error.block(each)[field]}) for each in found])),
            None,
        )


RULE = Rule("unknown-field", 112, find, (Severity.BLOCKS_RESUME,), "Remove the field", cures=_ERROR)
