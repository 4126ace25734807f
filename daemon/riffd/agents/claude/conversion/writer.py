"""Writes a conversation as a Claude Code transcript: one line for each message, and one for each result."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from uuid import uuid4

from riffd.agents.claude.conversion.tools import TOOLS
from riffd.agents.claude.layout import name_of
from riffd.transcript.conversation import PDF, Conversation, Kind, Message, NewSession, Part, ToolUse
from riffd.transcript.times import format_time
from riffd.transcript.tool_mapping import OperationKind, operation_in
from riffd.transcript.values import Json

_STEP = timedelta(milliseconds=1)
"""Older clients take the newest timestamp for the end of the conversation, so no two lines may share one."""


def write(conversation: Conversation) -> NewSession:
    session_id, parent, records = str(uuid4()), None, list[Json]()
    common = {"isSidechain": False, "userType": "external", "cwd": conversation.project, "sessionId": session_id}
    time: datetime | None = None
    for message in conversation.messages:
        for line in _lines(message):
            time = message.time if time is None else max(message.time, time + _STEP)
            records.append(
                {"parentUuid": parent, **common, **line, "uuid": str(uuid4()), "timestamp": format_time(time)}
            )
            parent = records[-1]["uuid"]
    if conversation.title:
        records.append({"type": "custom-title", "customTitle": conversation.title, "sessionId": session_id})
    return NewSession(session_id, name_of(f"/{session_id}.jsonl"), records)


def _lines(message: Message) -> Iterator[Json]:
    blocks = list(map(_block, message.parts))
    if message.kind is not Kind.REPLY:
        hidden = {"isMeta": True} if message.kind is Kind.CONTEXT else {}
        yield {"type": "user", "message": {"role": "user", "content": blocks}, **hidden}
        return
    blocks += ({"type": "tool_use", "id": c.id, "name": c.name, "input": c.arguments} for c in message.calls)
    stop_reason = "tool_use" if message.calls else "end_turn"
    body = {"id": f"msg_{uuid4().hex[:24]}", "type": "message", "role": "assistant", "content": blocks}
    yield {"type": "assistant", "message": {**body, "stop_reason": stop_reason}}
    for call in message.calls:
        # The API takes only text in a failed result.
        is_error = call.failed and all(isinstance(part, str) for part in call.output)
        output = list(map(_block, call.output))
        result = {"type": "tool_result", "tool_use_id": call.id, "content": output, "is_error": is_error}
        yield {"type": "user", "message": {"role": "user", "content": [result]}, "toolUseResult": _displayed(call)}


def _block(part: Part) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    source = {"type": "base64", "media_type": part.type, "data": part.data}
    return {"type": "document" if part.type == PDF else "image", "source": source}


def _displayed(call: ToolUse) -> object:
    """The screen shows a result only from this value, whose shape depends on the tool."""
    text, operation = call.text, operation_in(TOOLS, call.name, call.arguments)
    if call.failed or operation is None:
        return text
    given, lines = operation.parameters, text.splitlines()
    match operation.kind:
        case OperationKind.SHELL:
            return {"stdout": text, "stderr": "", "interrupted": False, "isImage": False}
        case OperationKind.READ:
            counts = {"numLines": len(lines), "startLine": given.get("first_line", 1), "totalLines": len(lines)}
            return {"type": "text", "file": {"filePath": given["path"], "content": text, **counts}}
        case OperationKind.WRITE:
            written = {"filePath": given["path"], "content": given["content"]}
            return {"type": "create", **written, "structuredPatch": [], "originalFile": None}
        case OperationKind.EDIT:
            return _displayed_edit(given)
        case OperationKind.GREP:
            return {"mode": "content", "numFiles": 0, "filenames": [], "content": text, "numLines": len(lines)}
        case OperationKind.GLOB:
            return {"filenames": lines, "numFiles": len(lines), "durationMs": 0, "truncated": False}


def _displayed_edit(given: Json) -> Json:
    old, new = given["old"].splitlines(), given["new"].splitlines()
    hunk = {"oldStart": 1, "oldLines": len(old), "newStart": 1, "newLines": len(new)}
    return {
        "filePath": given["path"],
        "oldString": given["old"],
        "newString": given["new"],
        "originalFile": "",
        "structuredPatch": [{**hunk, "lines": [*(f"-{line}" for line in old), *(f"+{line}" for line in new)]}],
        "userModified": False,
        "replaceAll": given.get("replace_all", False),
    }
