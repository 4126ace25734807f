"""A call's id is used twice, or has characters that Anthropic's API refuses.

The fix gives the call and its result a fresh id. Other APIs take such ids, so this holds only where the session
continues with Claude. pi itself replaces the characters in the calls of any other model.
"""

import re
from collections.abc import Iterator

from riffd.agents.pi.conversation import Conversation
from riffd.agents.pi.edits import Edit, SetField
from riffd.agents.pi.nodes import FAILED, RESPONSE, RESULT, Node, calls_in, id_from
from riffd.base.text import shown
from riffd.transcript.issues import Finding, Fix, Rule, Severity

_INVALID = re.compile("[^a-zA-Z0-9_-]")


def find(conversation: Conversation) -> Iterator[Finding]:
    messages = conversation.messages
    ids = [each for node in messages if node.role is RESPONSE for each in node.call_ids]
    if (all(ids) and len(set(ids)) == len(ids) and not _INVALID.search("".join(ids))) or not conversation.claude:
        return
    used: set[str] = set()
    for place, node in enumerate(messages):
        for number, call_id in enumerate(node.call_ids if node.role is RESPONSE and not node.flags & FAILED else ()):
            sent = _as_sent(conversation, node, call_id)
            if sent in used or not sent or _INVALID.search(sent):
                message = f"The call's id {shown(call_id)} is {'used twice' if sent in used else 'not valid'}."
                yield Finding(f"{node.id} {number}", node.line, message, _rename(conversation, place, number))
            else:
                used.add(sent)


def _as_sent(conversation: Conversation, response: Node, call_id: str) -> str:
    is_rewritten = _INVALID.search(call_id) and conversation.model_of(response) != conversation.claude
    return _INVALID.sub("_", call_id)[:64] if is_rewritten else call_id


def _rename(conversation: Conversation, place: int, number: int) -> Fix | None:
    messages = conversation.messages
    response, old = messages[place], messages[place].call_ids[number]
    if not conversation.session.is_current(response):  # Its calls are in a later `context_edit`, not in its own line.
        return None
    block, new = (
        list(calls_in(conversation.read(response)))[number],
        f"toolu_riffd_{id_from(f'{response.id} {number}')}",
    )
    end = next((index for index in range(place + 1, len(messages)) if messages[index].role is RESPONSE), len(messages))
    results = [node for node in messages[place:end] if node.role is RESULT and node.call_ids[0] == old]
    occurrence = response.call_ids[:number].count(old)
    edits: list[Edit] = [
        SetField(result, ("message", "toolCallId"), new) for result in results[occurrence : occurrence + 1]
    ]
    return Fix(
        "give the call and its result a fresh id",
        (SetField(response, ("message", "content", block, "id"), new), *edits),
    )


_ERROR = re.compile(r"tool_use\.id|tool_use_id: String|ids must be unique|single result")
RULE = Rule(
    "pi-bad-call-id", 180, find, (Severity.BLOCKS_RESUME,), "Give the call and its result a fresh id", cures=_ERROR
)
