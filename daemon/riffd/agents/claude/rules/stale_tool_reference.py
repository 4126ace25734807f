"""The conversation ends in the API's error for a reference to a tool that is no longer offered.

A tool search stored the reference, and the tool's server has gone since. The fix replaces only the references
that the error names.
"""

import re
from collections.abc import Iterator

from riffd.agents.claude import content
from riffd.agents.claude.conversation import Conversation
from riffd.agents.claude.edits import ReplaceItem
from riffd.agents.claude.rules._logged_error import logged_error
from riffd.base.text import counted
from riffd.transcript.issues import Finding, Rule, Severity
from riffd.transcript.values import string_at, value_at

_ERROR = re.compile(r"not found in available tools")


def find(conversation: Conversation) -> Iterator[Finding]:
    if (error := logged_error(conversation, _ERROR)) is None:
        return
    named = set(re.findall(r"[\w-]+(?:\.[\w-]+)*", error.text))
    stale = error.blocks(lambda b: b.get("type") == "tool_reference" and string_at(b, "tool_name") in named)
    edits = []
    for reference in stale:
        record = conversation.read(reference.node)
        holder = value_at(record, *reference.path[:-1])
        # A result must not end up empty, and the API accepts no text alongside a reference.
        is_last = reference.path[-2] == "content" and all(string_at(b, "tool_name") in named for b in holder)
        note = content.text_block(f"[riffd: {error.block(reference)['tool_name']} is no longer available.]")
        edits.append(ReplaceItem(reference.node, reference.path, (note,) if is_last else ()))
    if stale:
        message = f"A result refers to a tool that is no longer offered (the error is on line {error.node.line})."
        yield error.finding(stale[0].node.line, message, f"remove {counted(len(stale), 'reference')}", edits, None)


RULE = Rule("stale-tool-reference", 140, find, (Severity.BLOCKS_RESUME,), "Remove the reference", cures=_ERROR)
