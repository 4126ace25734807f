"""Decodes a line into the agent-neutral `Record` that the rest of riffd uses."""

import codecs
import re
from contextlib import suppress

import msgspec
from msgspec import Struct
from msgspec.structs import fields

from riffd.agents.claude import content
from riffd.agents.claude.notices import notice_of, split_reminders
from riffd.transcript.lookups import REUSE
from riffd.transcript.reading import QueueEvent, QueueStep, Records
from riffd.transcript.records import Block, Call, Other, Record, Result, Text, Thinking, split_prompt
from riffd.transcript.values import Json, parse_encodable, parse_or_none, string_at, value_at

_CLIENT_TAGS = (
    "command-[a-z]+|local-command-[a-z]+|bash-[a-z]+|ide_[a-z_]+|system-reminder|task-notification|"
    "teammate-message|user-prompt-submit-hook|user-memory-input"
)
_FROM_CLIENT = re.compile(
    rf"\s*(<({_CLIENT_TAGS})[ >]|\[riffd:|\[Request interrupted by user|Caveat: The messages below|Warmup\Z|"
    r"This session is being continued from a previous conversation)"
)
_CONTEXT_TAG = re.compile(r"\s*<(ide_[a-z_]+|system-reminder)>")
_CLOSING_CONTEXT_TAG = re.compile(r"</(ide_[a-z_]+|system-reminder)>\s*\Z")
_SPACE = re.compile(r"\s*")
_LONGEST_TAG = 80
# Older clients write this as a plain user message, with nothing to show that the client wrote it.
_STOP_HOOK_FEEDBACK = re.compile(r"(?:Subagent)?Stop hook feedback:\s*(?:- )?(?:\[(?P<hook>[^\n]*?)\]: )?")
_QUEUE_STEPS = {
    "enqueue": QueueStep.ADDED,
    "dequeue": QueueStep.SENT,
    "remove": QueueStep.ABSORBED,
    "popAll": QueueStep.WITHDRAWN,
}

_UNSEARCHED_FIELDS = {
    "message": frozenset({"usage"}),
    "toolUseResult": frozenset(
        {"originalFile", "originalFileContents", "file", "oldString", "newString", "edits", "oldTodos", "newTodos"}
    ),
}


class _Body(Struct, gc=False):
    id: str | None = None
    model: str | None = None
    content: list[Json] | str | None = None


class _Line(Struct, gc=False, rename="camel"):
    type: str | None = None
    uuid: str | None = None
    parent_uuid: str | None = None
    timestamp: str | None = None
    message: _Body | None = None
    is_meta: bool = False
    is_compact_summary: bool = False
    is_api_error_message: bool = False
    is_sidechain: bool = False
    cwd: str | None = None
    riffd: Json | None = None


_NO_BODY = _Body()
_decode = msgspec.json.Decoder(_Line).decode


def read_record(line: bytes, value: object = None) -> Record | None:
    try:
        raw = _decode(line) if value is None else msgspec.convert(value, _Line)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        try:
            raw = _decode_leniently(line)
        except (ValueError, RecursionError):
            return None
    if raw.type is None or raw.uuid is None:
        return None
    body, is_from_client = raw.message or _NO_BODY, raw.is_meta or raw.is_compact_summary
    made_by_riffd = raw.riffd is not None and "made" in raw.riffd
    may_be_typed = raw.type == "user" and not (is_from_client or raw.is_sidechain or made_by_riffd)
    written = body.content if isinstance(body.content, list) else content.as_blocks(body.content)
    blocks = prompt_blocks(written) if may_be_typed else [_block(block) for block in written]
    feedback = _STOP_HOOK_FEEDBACK.match(blocks[0].text) if blocks and raw.type == "user" else None
    return Record(
        raw.uuid,
        raw.parent_uuid,
        raw.type,
        blocks,
        raw.timestamp,
        body.id,
        body.model,
        raw.cwd,
        is_from_client,
        raw.is_compact_summary,
        raw.is_api_error_message,
        raw.is_sidechain,
        made_by_riffd,
        None if feedback is None else feedback["hook"] or "",
        _signalled_call(line) if raw.type == "attachment" and REUSE.encode() in line else None,
    )


def queue_event(line: bytes, value: object = None) -> QueueEvent | None:
    if b'"queue' not in line:
        return None
    value = parse_or_none(line) if value is None else value
    if (kind := string_at(value, "type")) == "queue-operation":
        step, written = _QUEUE_STEPS.get(string_at(value, "operation") or ""), value_at(value, "content")
    elif kind == "attachment" and _is_queued_by_user(attachment := value_at(value, "attachment")):
        step, written = QueueStep.ATTACHED, attachment.get("prompt")
    else:
        return None
    blocks = prompt_blocks(content.as_blocks(written))
    prompt = Record("", None, "user", blocks, string_at(value, "timestamp")) if blocks else None
    return QueueEvent(step, prompt) if step and (prompt or step is not QueueStep.ATTACHED) else None


def _is_queued_by_user(attachment: object) -> bool:
    return (
        string_at(attachment, "type") == "queued_command"
        and string_at(attachment, "commandMode") in (None, "prompt")
        and string_at(attachment, "origin", "kind") in (None, "human")
        and not value_at(attachment, "isMeta")
    )


def is_from_client(text: str) -> bool:
    """Whether the client wrote this text in the user's role."""
    return _FROM_CLIENT.match(text) is not None


def _signalled_call(line: bytes) -> str | None:
    with suppress(ValueError, RecursionError):
        if string_at(value := parse_encodable(line), "attachment", "type") == "hook_additional_context":
            return string_at(value, "attachment", "toolUseID")
    return None


def prompt_blocks(written: list[Json]) -> list[Block]:
    """Read the blocks of a message that a person may have typed."""
    blocks: list[Block] = []
    for block in map(_block, written):
        blocks += _without_context(block.text) if type(block) is Text and block.text else (block,)
    return blocks


def _without_context(text: str) -> list[Text]:
    """An editor puts its context in a block of its own, or in the same block before or after the user's words."""
    start, end = 0, len(text)
    while (tag := _CONTEXT_TAG.match(text, start)) and (closing := text.find(f"</{tag[1]}>", start)) >= 0:
        space = _SPACE.match(text, closing + len(f"</{tag[1]}>"))
        start = space.end() if space else end
    if _FROM_CLIENT.match(text, start):
        return [Text(text)]
    while (tag := _CLOSING_CONTEXT_TAG.search(text, max(start, end - _LONGEST_TAG), end)) and (
        opening := text.rfind(f"\n<{tag[1]}>", start, end)
    ) >= 0:
        end = opening
    return split_prompt(text, start, end) if start or end < len(text) else [Text(text, True)]


def _block(block: Json) -> Block:
    match kind := block.get("type"):
        case "text":
            return Text(text if isinstance(text := block.get("text"), str) else "")
        case "tool_use" | "server_tool_use":
            name, arguments = str(block.get("name")), block.get("input")
            text = f"{name} {msgspec.json.encode(arguments).decode()}"
            return Call(str(block.get("id")), name, arguments, text, kind == "tool_use")
        case "tool_result":
            inner = block.get("content")
            text = inner if isinstance(inner, str) else "\n".join(_block(b).text for b in content.as_blocks(inner))
            return Result(str(block.get("tool_use_id")), text, bool(block.get("is_error")), inner)
        case "thinking" | "redacted_thinking":
            return Thinking(string_at(block, "thinking") or "")
    return Other("" if kind is None else f"[{kind}]")


def _decode_leniently(line: bytes) -> _Line:
    """A field of an unexpected type counts as absent."""
    value = parse_encodable(line.removeprefix(codecs.BOM_UTF8))
    if not isinstance(value, dict):
        raise ValueError("not an object")
    body = _Body(string_at(value, "message", "id"), string_at(value, "message", "model"), content.blocks(value))
    record = _Line(message=body)
    for field in fields(_Line):
        if field.name != "message" and field.encode_name in value:
            with suppress(msgspec.ValidationError):
                setattr(record, field.name, msgspec.convert(value[field.encode_name], field.type))
    return record


class ClaudeRecords(Records):
    has_queue = True
    read_record = staticmethod(read_record)
    queue_event = staticmethod(queue_event)
    notice_of = staticmethod(notice_of)
    split_reminders = staticmethod(split_reminders)
    warm_up_prompt = "Warmup"
    unsearched_fields = _UNSEARCHED_FIELDS

    def boilerplate_start(self, result: str) -> int:
        """The client appends reminders to a tool's output, and answers a change of the to-do list with a stock text."""
        start = 0 if result.startswith("Todos have been modified successfully.") else len(result)
        while result[max(0, start - 30) : start].rstrip().endswith("</system-reminder>"):
            if (opening := result.rfind("<system-reminder>", 0, start)) < 0:
                break
            start = opening
        return start
