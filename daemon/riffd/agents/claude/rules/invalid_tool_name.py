"""A call's tool name is empty, or longer than 200 characters.

A model sometimes writes a whole command there, and the API refuses that from older clients. With the API's error
for a name, any that is not up to 64 letters, digits, `_` and `-` counts. The fix makes it such a name, and keeps
the old one under the record's `riffd` key.
"""

import re
from collections.abc import Iterator

from riffd.agents.claude import content
from riffd.agents.claude.conversation import Conversation
from riffd.agents.claude.decoding import INVALID_NAME, MAX_NAME_CHARACTERS, RIFFD_KEY
from riffd.agents.claude.edits import SetValue
from riffd.agents.claude.rules._logged_error import logged_error, risk_to_thinking
from riffd.transcript.issues import Finding, Fix, Risk, Rule, Severity
from riffd.transcript.values import string_at

_ERROR = re.compile(r"tool_?[uU]se\.name")
_STATED_LIMIT = re.compile(r"at most (\d{1,4}) characters")
_PLAIN_CHARACTERS = 64


def find(conversation: Conversation) -> Iterator[Finding]:
    nodes, valid = conversation.flagged(INVALID_NAME), f"(?s).{{1,{MAX_NAME_CHARACTERS}}}"
    if (error := logged_error(conversation, _ERROR)) is not None and "at least" not in error.text:
        nodes, limit = (node for node in conversation.messages if node.calls), _STATED_LIMIT.search(error.text)
        valid = (
            f"(?s).{{1,{max(int(limit[1]), _PLAIN_CHARACTERS)}}}"
            if limit
            else f"[a-zA-Z0-9_-]{{1,{_PLAIN_CHARACTERS}}}"
        )
    for node in nodes:
        calls = content.blocks_of_type(conversation.read(node), "tool_use")
        names = {index: string_at(block, "name") or "" for index, block in calls}
        if bad := {index: name for index, name in names.items() if not re.fullmatch(valid, name)}:
            edits = [SetValue(node, (*content.CONTENT, index, "name"), _plain(name)) for index, name in bad.items()]
            kept = SetValue(node, (RIFFD_KEY,), {"tool_names": list(bad.values())})
            fix = Fix("give it a short, plain name", (*edits, kept), risk_to_thinking(conversation, node, _ERROR))
            yield Finding(node.uuid, node.line, "The API refuses the name of the call's tool.", fix)


def _plain(name: str) -> str:
    return re.sub(r"[^a-zA-Z0-9_-]", "_", name[:_PLAIN_CHARACTERS]) or "unnamed"


RULE = Rule(
    "invalid-tool-name",
    174,
    find,
    (Severity.BLOCKS_RESUME,),
    "Shorten the name",
    (Risk.INVALIDATES_THINKING,),
    cures=_ERROR,
)
