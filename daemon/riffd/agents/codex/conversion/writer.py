"""Writes a conversation as a paginated rollout: items for the model, and beside them events for the screen."""

import os
import secrets
from collections.abc import Iterator
from datetime import datetime
from pathlib import PurePosixPath
from urllib.parse import quote
from uuid import UUID, uuid4

from riffd.agents.codex.configuration import providers_of
from riffd.agents.codex.conversion.tools import operation_of
from riffd.transcript.conversation import Conversation, Kind, Media, Message, NewSession, Part, ToolUse
from riffd.transcript.formats import NEWEST_TESTED
from riffd.transcript.times import format_time
from riffd.transcript.tool_mapping import OperationKind
from riffd.transcript.values import Json, serialise

_UNCUT_OUTPUT_BYTES = 8000
"""The client cuts the middle out of a long output when it loads it, unless the line names a higher limit."""


def write(conversation: Conversation) -> NewSession:
    """The header names the configured provider, because the terminal client refuses a rollout that names none."""
    now, providers = conversation.now, providers_of(os.path.dirname(conversation.folder))
    rollout = _Rollout(_time_ordered_id(now), conversation.project)
    header = {
        "id": rollout.id,
        "timestamp": format_time(now),
        "cwd": conversation.project,
        "originator": "riffd",
        "cli_version": str(NEWEST_TESTED["codex"].version),
        "source": "cli",
        "model_provider": providers.default if providers else "openai",
        "history_mode": "paginated",
    }
    rollout.add("session_meta", header, now)
    for turn in _turns(conversation):
        rollout.add_turn(turn)
    if conversation.title:
        rename = {"type": "thread_name_updated", "thread_id": rollout.id, "thread_name": conversation.title}
        rollout.add("event_msg", rename, now)
    name = f"rollout-{now.astimezone():%Y-%m-%dT%H-%M-%S}-{rollout.id}.jsonl"
    return NewSession(rollout.id, name, rollout.records)


def _time_ordered_id(time: datetime) -> str:
    """Return a UUID of version 7, as the client's own ids are."""
    milliseconds = round(time.timestamp() * 1000)
    return str(UUID(int=milliseconds << 80 | 7 << 76 | secrets.randbits(12) << 64 | 2 << 62 | secrets.randbits(62)))


def _turns(conversation: Conversation) -> Iterator[list[Message]]:
    turn: list[Message] = []
    for message in conversation.messages:
        if message.kind is Kind.PROMPT and any(each.kind is not Kind.CONTEXT for each in turn):
            yield turn
            turn = []
        turn.append(message)
    yield turn


class _Rollout:
    def __init__(self, thread_id: str, project: str) -> None:
        self.id, self._project = thread_id, project
        self.records: list[Json] = []

    def add(self, kind: str, payload: Json, time: datetime, **fields: object) -> None:
        envelope = {"timestamp": format_time(time), "ordinal": len(self.records), "type": kind}
        self.records.append({**envelope, "payload": payload, **fields})

    def add_turn(self, messages: list[Message]) -> None:
        turn_id = _time_ordered_id(messages[0].time)

        def show(item: Json, time: datetime) -> None:
            event = {"type": "item_completed", "thread_id": self.id, "turn_id": turn_id, "item": item}
            self.add("event_msg", {**event, "completed_at_ms": round(time.timestamp() * 1000)}, time)

        self.add("event_msg", {"type": "task_started", "turn_id": turn_id}, messages[0].time)
        for message in messages:
            time = message.time
            if message.parts:
                item, shown = _reply(message) if message.kind is Kind.REPLY else _prompt(message)
                self.add("response_item", item, time)
                if message.kind is not Kind.CONTEXT:
                    show(shown, time)
            for call in message.calls:
                self.add("response_item", _call(call), time)
            for call in message.calls:
                show(_shown_call(call, self._project), time)
                size = len(call.text.encode())
                limit = {"metadata": {"fallback_token_limit_override": size}} if size > _UNCUT_OUTPUT_BYTES else {}
                self.add("response_item", _output(call), time, **limit)
        self.add("event_msg", {"type": "task_complete", "turn_id": turn_id}, messages[-1].time)


def _url(media: Media) -> str:
    return f"data:{media.type};base64,{media.data}"


def _input(part: Part) -> Json:
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    return {"type": "input_image", "image_url": _url(part)}


def _prompt(message: Message) -> tuple[Json, Json]:
    shown = [
        {"type": "text", "text": part, "text_elements": []}
        if isinstance(part, str)
        else {"type": "image", "image_url": _url(part)}
        for part in message.parts
    ]
    item = {"type": "message", "role": "user", "content": list(map(_input, message.parts))}
    return item, {"type": "UserMessage", "id": str(uuid4()), "content": shown}


def _reply(message: Message) -> tuple[Json, Json]:
    phase = "commentary" if message.calls else "final_answer"
    item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": message.text}]}
    shown = {"type": "AgentMessage", "id": str(uuid4()), "content": [{"type": "Text", "text": message.text}]}
    return item, {**shown, "phase": phase}


def _call(call: ToolUse) -> Json:
    if isinstance(call.arguments, str):
        return {"type": "custom_tool_call", "call_id": call.id, "name": call.name, "input": call.arguments}
    return {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": serialise(call.arguments)}


def _output(call: ToolUse) -> Json:
    kind = "custom_tool_call_output" if isinstance(call.arguments, str) else "function_call_output"
    has_media = any(isinstance(part, Media) for part in call.output)
    return {"type": kind, "call_id": call.id, "output": list(map(_input, call.output)) if has_media else call.text}


def _shown_call(call: ToolUse, project: str) -> Json:
    """The screen shows a call to a tool that Codex lacks as one to an MCP server."""
    common = {"id": call.id, "status": "failed" if call.failed else "completed"}
    duration = {"duration": {"secs": 0, "nanos": 0}}
    if (operation := operation_of(call.name, call.arguments)) is None:
        result = {"content": [{"type": "text", "text": call.text}], "isError": call.failed}
        named = {"server": "converted", "tool": call.name, "arguments": call.arguments}
        return {"type": "McpToolCall", **common, **named, "result": result, **duration}
    given = operation.parameters
    if operation.kind is OperationKind.SHELL:
        return {
            "type": "CommandExecution",
            **common,
            "command": ["bash", "-c", given["command"]],
            "cwd": f"file://{quote(project, errors='replace')}",
            "parsed_cmd": [{"type": "unknown", "cmd": given["command"]}],
            "source": "unified_exec_startup",
            "aggregated_output": call.text,
            "exit_code": int(call.failed),
            **duration,
        }
    change = {"type": "add", "content": given["content"]} if operation.kind is OperationKind.WRITE else _update(given)
    return {"type": "FileChange", **common, "changes": {str(PurePosixPath(project, given["path"])): change}}


def _update(given: Json) -> Json:
    old, new = given["old"].split("\n"), given["new"].split("\n")
    lines = [f"@@ -1,{len(old)} +1,{len(new)} @@", *(f"-{line}" for line in old), *(f"+{line}" for line in new)]
    return {"type": "update", "unified_diff": "\n".join(lines) + "\n", "move_path": None}
