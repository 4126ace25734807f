"""Reads the events that Codex shows on the screen.

These events repeat most of what the model gets, so a lost item can be rebuilt from them.
"""

import shlex
from typing import NamedTuple

from riffd.transcript.values import Json, string_at

DISPLAY_EVENTS = frozenset({"item_completed", "user_message", "agent_message", "exec_command_end"})
_ROLES = {
    "UserMessage": "user",
    "user_message": "user",
    "AgentMessage": "assistant",
    "agent_message": "assistant",
    "CommandExecution": "tool",
    "exec_command_end": "tool",
}


class DisplayEvent(NamedTuple):
    role: str
    id: str | None
    """An answer's id, or a command's call id."""
    text: str
    command: str
    details: Json


def display_event_of(record: Json) -> DisplayEvent | None:
    event = record["payload"].get("item") or record["payload"]
    if (role := _ROLES.get(string_at(event, "type") or "")) is None:
        return None
    parts = event["content"] if isinstance(event.get("content"), list) else []
    text = string_at(event, "message") or string_at(event, "aggregated_output")
    text = text or "\n".join(filter(None, (string_at(part, "text") for part in parts)))
    words = [str(word) for word in event["command"]] if isinstance(event.get("command"), list) else []
    command = words[2] if len(words) == 3 and words[1] in ("-c", "-lc") else shlex.join(words)
    return DisplayEvent(role, string_at(event, "call_id") or string_at(event, "id"), text, command, event)
