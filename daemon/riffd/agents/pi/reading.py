"""Converts a line of pi's format to riffd's common `Record`."""

import codecs
import re
from collections.abc import Sequence
from typing import Any

import msgspec

from riffd.agents.pi.nodes import (
    COMPACTION,
    METADATA,
    PROMPT,
    RESPONSE,
    RESULT,
    RIFFD_TYPE,
    content_path,
    id_from,
    role_of,
)
from riffd.transcript.reading import Records
from riffd.transcript.records import RIFFD_LABEL, Block, Call, Other, Record, Result, Text, Thinking, split_prompt
from riffd.transcript.values import Json, parse_encodable, string_at, value_at

_ATTACHED = re.compile(r'(?:<(file|skill) name="[^"\n]*"[^>\n]*>.*?</\1>\n*)+', re.DOTALL)
"""pi puts the files that are named on its command line, and the text of a skill, before the user's words."""


def read_record(line: bytes, value: object = None) -> Record | None:
    try:
        try:
            record: Any = msgspec.json.decode(line) if value is None else value
        except (msgspec.DecodeError, UnicodeDecodeError):
            record = parse_encodable(line.removeprefix(codecs.BOM_UTF8))
        return _record(record, line) if string_at(record, "type") else None
    except (ValueError, RecursionError):
        return None


def _record(record: Json, line: bytes) -> Record:
    own_id, parent = string_at(record, "id") or id_from(line), string_at(record, "parentId")
    role, message, time = role_of(record), record.get("message"), string_at(record, "timestamp")
    if role is METADATA:
        made_by_riffd = record.get("customType") == RIFFD_TYPE
        directory = string_at(record, "cwd")
        return Record(own_id, parent, record["type"], (), time, directory=directory, made_by_riffd=made_by_riffd)
    blocks = blocks_of(record, is_typed=role is PROMPT)
    if role is RESPONSE:
        response, model = string_at(message, "responseId") or own_id, string_at(message, "model")
        if (is_error := value_at(message, "stopReason") == "error") and (error := string_at(message, "errorMessage")):
            blocks.append(Text(error))
        return Record(own_id, parent, "assistant", blocks, time, response, model, is_api_error=is_error)
    if role is RESULT:
        call_id, failed = string_at(message, "toolCallId") or "", value_at(message, "isError") is True
        result = Result(call_id, "\n".join(block.text for block in blocks), failed, value_at(message, "content"))
        return Record(own_id, parent, "user", [result], time)
    if is_from_client := role is not PROMPT or (bool(blocks) and blocks[0].text.startswith(RIFFD_LABEL)):
        blocks = blocks_of(record)
    blocks = [part for block in blocks for part in _without_context(block)]
    return Record(own_id, parent, "user", blocks, time, is_from_client=is_from_client, is_summary=role is COMPACTION)


def _without_context(block: Block) -> Sequence[Block]:
    if type(block) is Text and block.is_typed and (attached := _ATTACHED.match(block.text)):
        return split_prompt(block.text, attached.end())
    return (block,)


def blocks_of(record: Json, *, is_typed: bool = False) -> list[Block]:
    if not (path := content_path(record)):
        command, output = (string_at(record, "message", key) for key in ("command", "output"))
        return [Text(string_at(record, "summary") or f"$ {command or ''}\n{output or ''}")]
    content = value_at(record, *path)
    if isinstance(content, list):
        return [_block(block, is_typed) for block in content if isinstance(block, dict)]
    return [Text(content, is_typed)] if isinstance(content, str) else []


def _block(block: Json, is_typed: bool) -> Block:
    match kind := block.get("type"):
        case "text":
            text = string_at(block, "text") or ""
            return Text(text, is_typed and not text.startswith(RIFFD_LABEL))
        case "toolCall":
            name, arguments = str(block.get("name")), block.get("arguments")
            return Call(str(block.get("id")), name, arguments, f"{name} {msgspec.json.encode(arguments).decode()}")
        case "thinking":
            return Thinking(string_at(block, "thinking") or "")
    return Other("" if kind is None else f"[{kind}]")


class PiRecords(Records):
    read_record = staticmethod(read_record)
