"""Decodes a line into the agent-neutral `Record` that the rest of riffd uses.

Events are skipped, because they only repeat the items.
"""

import codecs
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Generic, TypeVar, cast

import msgspec
from msgspec import UNSET, Raw, Struct
from xxhash import xxh3_64_hexdigest

from riffd.agents.codex.decoding import OUTPUT_OF, OUTPUTS
from riffd.agents.codex.rollout import INSTRUCTION_ROLES, MESSAGE_TYPES
from riffd.transcript.carried_over import NOTE_TAG
from riffd.transcript.reading import Notice, Records
from riffd.transcript.records import RIFFD_LABEL, Block, Call, Other, Record, Result, Text, Thinking, split_prompt
from riffd.transcript.values import Json, parse_encodable, string_at, value_at

_METADATA = "internal_chat_message_metadata_passthrough"
_FROM_CLIENT = re.compile(
    r"\s*(</?(environment_context|user_instructions|turn_aborted|user_shell_command|user_action|skill|image|"
    rf"subagent_notification|hook_prompt|goal_context|codex_\w+|recommended_plugins|{NOTE_TAG})[ >]"
    r"|# AGENTS\.md instructions|\[riffd:)"
)
_REQUEST_HEADING = "\n## My request for Codex:\n"
"""The editor extension and the desktop app put their context first, and the user's words below this heading."""
_LABELS = {
    "<environment_context>": "Environment",
    "<user_instructions>": "Instructions",
    "# AGENTS.md instructions": "Instructions",
    "<user_shell_command>": "Shell command",
    "<turn_aborted>": "Interrupted",
    "<subagent_notification>": "Subagent",
    "<skill>": "Skill",
}
_FAILED = re.compile(
    r"(?:[^\n]*\n){0,3}?(?:Process exited with code|Exit code:) -?[1-9]|Script failed|(?:Wall time[^\n]*\n)?aborted\b"
    r"|(?:\w+ )+failed\b"
)


_Payload = TypeVar("_Payload")


class _Envelope(Struct, Generic[_Payload], gc=False):
    type: str
    payload: _Payload = cast(Any, UNSET)
    """The payload is absent in Codex's first format, where the line is the item itself."""
    timestamp: Any = None
    metadata: Any = None
    riffd: Any = None


class _CompactionSummary(Struct, gc=False):
    message: str = ""


_ParsedEnvelope = _Envelope[Any]
_decode = msgspec.json.Decoder(_Envelope[Raw]).decode


def read_record(line: bytes, value: object = None) -> Record | None:
    with suppress(ValueError, RecursionError):
        try:
            return _record(line, value)
        except (msgspec.DecodeError, UnicodeDecodeError):
            return _record(msgspec.json.encode(parse_encodable(line.removeprefix(codecs.BOM_UTF8))), None)
    return None


def _record(line: bytes, value: object) -> Record | None:
    raw: _Envelope[Any] = _decode(line) if value is None else msgspec.convert(value, _ParsedEnvelope)
    if raw.payload is UNSET:
        if raw.type not in MESSAGE_TYPES:
            return None
        raw.type, raw.payload = "response_item", Raw(line)
    if raw.type not in ("response_item", "compacted", "session_meta", "turn_context"):
        return None
    time, is_made = raw.timestamp if isinstance(raw.timestamp, str) else None, raw.riffd is not None
    if raw.type == "compacted":
        summary = f"{RIFFD_LABEL} the history is given again, with what was lost]" if is_made else ""
        summary = summary or _payload_as(raw.payload, _CompactionSummary).message
        blocks = [Text(summary) if summary else Other("[compaction]")]
        return Record(_digest(line), "", "compacted", blocks, time, is_summary=not is_made, made_by_riffd=is_made)
    item = _payload_as(raw.payload, Json)
    uuid = string_at(item, "id") or _digest(line)
    if raw.type == "session_meta":
        return Record(uuid, "", raw.type, (), time, directory=string_at(item, "cwd"))
    if raw.type == "turn_context":
        return Record(uuid, "", raw.type, (), time, model=string_at(item, "model"), made_by_riffd=is_made)
    if (kind := string_at(item, "type")) not in MESSAGE_TYPES or item.get("role") in INSTRUCTION_ROLES:
        return None
    if kind in OUTPUTS:
        text = text_of(item.get("output"))
        result = Result(str(item.get("call_id")), text, _FAILED.match(text) is not None, item.get("output"))
        return Record(uuid, "", "user", [result], time, made_by_riffd=is_made)
    if kind == "agent_message" or (kind == "message" and item.get("role") != "assistant"):
        written = _blocks(item.get("content"), may_be_typed=kind == "message")
        user_blocks = [part for block in written for part in _without_context(block)]
        is_from_client = kind == "message" and not is_prompt(item)
        return Record(uuid, "", "user", user_blocks, time, is_from_client=is_from_client, made_by_riffd=is_made)
    # All items of one response were sampled from the same history, so that position identifies the response.
    turn, seen = string_at(item, _METADATA, "turn_id"), value_at(raw.metadata, "sampled_through_sequence")
    response = f"{turn}:{seen}" if turn and seen is not None else None
    return Record(uuid, "", "assistant", _model_blocks(item, uuid), time, response, made_by_riffd=is_made)


def _payload_as(payload: object, kind: type[_Payload]) -> _Payload:
    """Most lines are events, so a payload is left as raw bytes until it is known to be needed."""
    return msgspec.json.decode(payload, type=kind) if isinstance(payload, Raw) else msgspec.convert(payload, kind)


def _model_blocks(item: Json, uuid: str) -> list[Block]:
    if (kind := item["type"]) == "message":
        return _blocks(item.get("content"))
    if kind == "reasoning":
        return [Thinking("\n".join(filter(None, (text_of(item.get("summary")), text_of(item.get("content"))))))]
    arguments = item.get("arguments", item.get("input", item.get("action")))
    if kind == "function_call" and isinstance(arguments, str):
        with suppress(msgspec.DecodeError):
            arguments = msgspec.json.decode(arguments)
    name = string_at(item, "name") or kind.removesuffix("_call")
    text = f"{name} {msgspec.json.encode(arguments).decode()}"
    return [Call(string_at(item, "call_id") or uuid, name, arguments, text, kind in OUTPUT_OF)]


def _blocks(content: object, may_be_typed: bool = False) -> list[Block]:
    parts = [{"text": content}] if isinstance(content, str) else content if isinstance(content, list) else []
    return [
        Other(f"[{(string_at(part, 'type') or 'unknown').removeprefix('input_')}]")
        if (text := string_at(part, "text")) is None
        else Text(text, may_be_typed and bool(text) and not _FROM_CLIENT.match(text))
        for part in parts
    ]


def _without_context(block: Block) -> Sequence[Block]:
    if type(block) is Text and block.is_typed and (heading := block.text.rfind(_REQUEST_HEADING)) >= 0:
        return split_prompt(block.text, heading + len(_REQUEST_HEADING))
    return (block,)


def text_of(content: object) -> str:
    return content if isinstance(content, str) else "\n".join(block.text for block in _blocks(content))


def is_from_client(text: str) -> bool:
    """Whether the client wrote this text in the user's role."""
    return _FROM_CLIENT.match(text) is not None


def has_failed(output: str) -> bool:
    return _FAILED.match(output) is not None


def is_prompt(message: Json) -> bool:
    """Return whether the user wrote this message. The client also writes messages with the user's role."""
    return any(type(block) is not Text or block.is_typed for block in _blocks(message.get("content"), True))


def _digest(line: bytes) -> str:
    """Return a substitute id for a record that has none."""
    return xxh3_64_hexdigest(line.strip())


class CodexRecords(Records):
    read_record = staticmethod(read_record)

    def notice_of(self, text: str) -> Notice | None:
        if text.rstrip().endswith(_REQUEST_HEADING.rstrip()):
            return Notice("Editor context", text.rstrip().removesuffix(_REQUEST_HEADING.rstrip()).strip())
        return next((Notice(label, text) for start, label in _LABELS.items() if text.lstrip().startswith(start)), None)
