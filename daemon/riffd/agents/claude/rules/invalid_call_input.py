"""A call's input is not a JSON object, but a string, a list or nothing.

The API refuses that from older clients. The fix makes it the object that the string spells out, or else wraps it
in one.
"""

import re
from collections.abc import Iterator
from contextlib import suppress

from riffd.agents.claude import content
from riffd.agents.claude.conversation import Conversation
from riffd.agents.claude.decoding import INVALID_INPUT
from riffd.agents.claude.edits import SetValue
from riffd.agents.claude.rules._logged_error import risk_to_thinking
from riffd.transcript.issues import Finding, Fix, Risk, Rule, Severity
from riffd.transcript.values import JSON_DECODER, Json, has_lone_surrogate

_ERROR = re.compile(r"tool_use\.input")


def find(conversation: Conversation) -> Iterator[Finding]:
    for node in conversation.flagged(INVALID_INPUT):
        edits = tuple(
            SetValue(node, (*content.CONTENT, index, "input"), _as_object(block.get("input")))
            for index, block in content.blocks_of_type(conversation.read(node), "tool_use")
            if not isinstance(block.get("input"), dict)
        )
        fix = Fix("make it an object", edits, risk_to_thinking(conversation, node, _ERROR))
        yield Finding(node.uuid, node.line, "The call's input is not an object.", fix)


def _as_object(value: object) -> Json:
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            if isinstance(spelled := JSON_DECODER.decode(value), dict) and not has_lone_surrogate(spelled):
                return spelled
    return {} if value in (None, "") else {"input": value}


RULE = Rule(
    "invalid-call-input",
    172,
    find,
    (Severity.BLOCKS_RESUME,),
    "Make it an object",
    (Risk.INVALIDATES_THINKING,),
    cures=_ERROR,
)
