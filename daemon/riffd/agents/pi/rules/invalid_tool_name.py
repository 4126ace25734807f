"""A call's tool name is empty, or longer than 200 characters.

Anthropic's API refuses that, so this holds where the session continues with Claude. With any API's error for a name,
every name that is not up to 64 letters, digits, `_` and `-` counts. The fix gives the call and its result such a name,
and keeps the old one under the record's `riffd` key.
"""

import re
from collections.abc import Iterator
from itertools import takewhile

from riffd.agents.pi.conversation import Conversation
from riffd.agents.pi.edits import Edit, SetField
from riffd.agents.pi.nodes import BAD_NAME, FAILED, MAX_NAME_CHARACTERS, RESPONSE, RESULT, RIFFD_TYPE, Node, calls_in
from riffd.transcript.issues import Finding, Fix, Rule, Severity
from riffd.transcript.values import string_at

_ERROR = re.compile(r"(tool_?[uU]se|function(_call|_response)?|input\[\d+\])\.name")
_PLAIN_CHARACTERS = 64


def find(conversation: Conversation) -> Iterator[Finding]:
    refusal = conversation.refusal
    if refusal is not None and not refusal.is_cured and _ERROR.search(refusal.text):
        nodes = [node for node in conversation.messages if node.role is RESPONSE and not node.flags & FAILED]
        is_about_length = "at least" in refusal.text or f"at most {MAX_NAME_CHARACTERS}" in refusal.text
    else:
        nodes, is_about_length = [node for node in conversation.sent(BAD_NAME) if conversation.claude], True
    valid = f"(?s).{{1,{MAX_NAME_CHARACTERS}}}" if is_about_length else f"[a-zA-Z0-9_-]{{1,{_PLAIN_CHARACTERS}}}"
    for node in (node for node in nodes if node.call_ids and conversation.session.is_current(node)):
        names = {index: string_at(call, "name") or "" for index, call in calls_in(conversation.read(node)).items()}
        if bad := {index: name for index, name in names.items() if not re.fullmatch(valid, name)}:
            fix = Fix("give it a short, plain name", tuple(_renames(conversation, node, bad)))
            yield Finding(node.id, node.line, "The API refuses the name of the call's tool.", fix)


def _renames(conversation: Conversation, response: Node, names: dict[int, str]) -> Iterator[Edit]:
    following = conversation.messages[conversation.messages.index(response) + 1 :]
    results = [node for node in takewhile(lambda node: node.role is not RESPONSE, following) if node.role is RESULT]
    for index, name in names.items():
        yield SetField(response, ("message", "content", index, "name"), _plain(name))
    for result in results:
        if (name := string_at(conversation.read(result), "message", "toolName") or "") in names.values():
            yield SetField(result, ("message", "toolName"), _plain(name))
    if old := list(filter(None, names.values())):
        yield SetField(response, (RIFFD_TYPE,), {"tool_names": old})


def _plain(name: str) -> str:
    return re.sub(r"[^a-zA-Z0-9_-]", "_", name[:_PLAIN_CHARACTERS]) or "unnamed"


RULE = Rule("pi-invalid-tool-name", 185, find, (Severity.BLOCKS_RESUME,), "Give it a short, plain name", cures=_ERROR)
