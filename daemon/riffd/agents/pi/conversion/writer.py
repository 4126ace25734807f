"""Writes a conversation as a pi session of format version 3."""

from collections.abc import Iterator
from secrets import randbits
from uuid import uuid4

from riffd.transcript.conversation import Conversation, Kind, Message, NewSession, Part
from riffd.transcript.times import format_time
from riffd.transcript.values import Json

_ZEROS = dict.fromkeys(("input", "output", "cacheRead", "cacheWrite"), 0)
_NO_USAGE = {**_ZEROS, "totalTokens": 0, "cost": {**_ZEROS, "total": 0}}
"""pi crashes on a response without `usage`."""


def write(conversation: Conversation) -> NewSession:
    session_id, now = str(uuid4()), format_time(conversation.now)
    entries = [(entry, format_time(message.time)) for message in conversation.messages for entry in _entries(message)]
    if conversation.title:
        entries.append(({"type": "session_info", "name": conversation.title}, now))
    records = [{"type": "session", "version": 3, "id": session_id, "timestamp": now, "cwd": conversation.project}]
    parent = None
    for number, (entry, time) in enumerate(entries, randbits(31)):
        records.append({"type": entry["type"], "id": f"{number:08x}", "parentId": parent, "timestamp": time, **entry})
        parent = records[-1]["id"]
    return NewSession(session_id, f"{now.replace(':', '-').replace('.', '-')}_{session_id}.jsonl", records)


def _entries(message: Message) -> Iterator[Json]:
    def entry(role: str, content: list[Json], **fields: object) -> Json:
        body = {"role": role, "content": content, **fields, "timestamp": round(message.time.timestamp() * 1000)}
        return {"type": "message", "message": body}

    blocks = list(map(_block, message.parts))
    if message.kind is Kind.CONTEXT:
        yield {"type": "custom_message", "customType": "converted", "content": blocks, "display": False}
    elif message.kind is not Kind.REPLY:
        yield entry("user", blocks)
    else:
        blocks += ({"type": "toolCall", "id": c.id, "name": c.name, "arguments": c.arguments} for c in message.calls)
        yield entry("assistant", blocks, usage=_NO_USAGE, stopReason="toolUse" if message.calls else "stop")
    for call in message.calls:
        output = list(map(_block, call.output))
        yield entry("toolResult", output, toolCallId=call.id, toolName=call.name, isError=call.failed)


def _block(part: Part) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    return {"type": "image", "data": part.data, "mimeType": part.type}
