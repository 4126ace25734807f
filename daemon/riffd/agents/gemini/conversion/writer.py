"""Writes a conversation as a Gemini CLI log. The client makes each turn of results from a response's `toolCalls`."""

from uuid import uuid4

from riffd.agents.gemini import layout
from riffd.agents.gemini.decoding import CONTEXTS
from riffd.agents.gemini.reading import PROMPT_LABEL
from riffd.base.text import one_line_preview, without_long_last_word
from riffd.transcript.conversation import Conversation, Kind, Media, Message, NewSession, Part, ToolUse
from riffd.transcript.times import format_time
from riffd.transcript.values import Json, serialise, string_at

_DISPLAY_NAMES = {
    "run_shell_command": "Shell",
    "read_file": "ReadFile",
    "write_file": "WriteFile",
    "replace": "Edit",
    "grep_search": "SearchText",
    "glob": "FindFiles",
}
_DESCRIPTION_CHARACTERS = 200


def write(conversation: Conversation) -> NewSession:
    """The dates are today's, because the client deletes a session that it takes for 30 days old."""
    session_id, now = str(uuid4()), format_time(conversation.now)
    header = {
        "sessionId": session_id,
        "projectHash": layout.project_hash(conversation.project),
        "startTime": now,
        "lastUpdated": now,
        "kind": "main",
        **({"summary": conversation.title} if conversation.title else {}),
    }
    name = f"chats/session-{conversation.now:%Y-%m-%dT%H-%M}-{session_id[: layout.SHORT_ID]}.jsonl"
    return NewSession(session_id, name, [header, *map(_record, conversation.messages)])


def _record(message: Message) -> Json:
    common = {"id": str(uuid4()), "timestamp": (time := format_time(message.time))}
    if message.kind is Kind.REPLY:
        calls = {"toolCalls": [_call(call, time) for call in message.calls]} if message.calls else {}
        return {**common, "type": "gemini", "content": message.text, **calls}
    # A resume drops a message that looks like a command, or like the context that the client adds itself.
    label: list[Part] = [PROMPT_LABEL] if message.text.lstrip().startswith(("/", "?", *CONTEXTS)) else []
    return {**common, "type": "user", "content": list(map(_part, label + message.parts))}


def _part(part: Part) -> Json:
    return {"text": part} if isinstance(part, str) else {"inlineData": {"mimeType": part.type, "data": part.data}}


def _call(call: ToolUse, time: str) -> Json:
    response = {"id": call.id, "name": call.name, "response": {"error" if call.failed else "output": call.text}}
    subjects = (string_at(call.arguments, key) for key in ("command", "pattern", "file_path"))
    subject = next(filter(None, subjects), None) or serialise(call.arguments)
    return {
        "id": call.id,
        "name": call.name,
        "args": call.arguments,
        "status": "error" if call.failed else "success",
        "timestamp": time,
        "displayName": _DISPLAY_NAMES.get(call.name, call.name),
        "description": without_long_last_word(one_line_preview(subject, _DESCRIPTION_CHARACTERS)),
        "renderOutputAsMarkdown": False,
        "result": [{"functionResponse": response}, *(_part(p) for p in call.output if isinstance(p, Media))],
        "resultDisplay": call.text,
    }
