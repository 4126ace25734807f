"""A call or a result has no tool name.

The API refuses every request. The fix appends both with the name that the call's id starts with, or `unknown_tool`.
"""

import re
from collections.abc import Iterator
from typing import Any

from riffd.agents.gemini.conversation import Conversation
from riffd.agents.gemini.decoding import NO_TOOL_NAME
from riffd.agents.gemini.edits import Write
from riffd.agents.gemini.reading import parts_of
from riffd.agents.gemini.tools import name_for
from riffd.transcript.issues import Finding, Fix, Rule, Severity
from riffd.transcript.values import Json, value_at


def find(conversation: Conversation) -> Iterator[Finding]:
    nameless = conversation.flagged(NO_TOOL_NAME)
    # A call and its result are one fault.
    called = {call: node.id for node in nameless for call in node.calls}
    faults: dict[str, list[Json]] = {}
    for node in nameless:
        for tool in _tools_in(message := conversation.read(node)):
            tool["name"] = tool.get("name") or name_for(tool.get("id"))
        faults.setdefault(called.get(node.results[0], node.id) if node.results else node.id, []).append(message)
    for subject, messages in faults.items():
        fix = Fix("append it with a name", tuple(map(Write, messages)))
        line = conversation.log.seen[subject].line
        yield Finding(subject, line, "A call or its result has no tool name, so the API refuses the session.", fix)


def _tools_in(message: Json) -> list[Any]:
    calls = message.get("toolCalls") or []
    parts = [*parts_of(message.get("content")), *(part for call in calls for part in parts_of(call.get("result")))]
    inner = (value_at(part, key) for part in parts for key in ("functionCall", "functionResponse"))
    return [*calls, *(tool for tool in inner if isinstance(tool, dict))]


_ERROR = re.compile(r"name.{0,40}cannot be empty", re.IGNORECASE)
RULE = Rule("gemini-empty-tool-name", 140, find, (Severity.BLOCKS_RESUME,), "Append them with a name", cures=_ERROR)
