"""Reads the messages and attachments that a resume of a Claude Code transcript sends."""

from collections.abc import Iterator
from functools import partial
from itertools import takewhile
from typing import Any

from riffd.agents.claude import content
from riffd.agents.claude.decoding import API_ERROR, META, RIFFD_KEY, SIDECHAIN, SUMMARY, SYNTHETIC, Node
from riffd.agents.claude.reading import is_from_client
from riffd.agents.claude.resume import is_sendable, loaded_records
from riffd.base.source import Source
from riffd.transcript.conversation import (
    Bases,
    Called,
    Checked,
    Decoded,
    Item,
    Kind,
    Media,
    Omission,
    Part,
    Returned,
    Said,
    StoredMessage,
    decode_json,
    objects_in,
)
from riffd.transcript.values import Json, serialise, string_at, value_at

_ATTACHED_TEXT = {
    "file": ("content", "file", "content"),
    "directory": ("content",),
    "edited_text_file": ("snippet",),
    "selected_lines_in_ide": ("content",),
    "plan_file_reference": ("planContent",),
    "hook_additional_context": ("content",),
    "hook_blocking_error": ("blockingError", "blockingError"),
    **dict.fromkeys(("hook_success", "compact_file_reference", "invoked_skills", "mcp_resource"), ()),
}
"""The attachments that belong to the conversation, each with the path of its text for clients that store no rendering.

The other attachments describe the client itself, such as its tools and its mode. The target writes its own.
"""
_NO_RESPONSE = "No response requested."


def read(transcript: Checked, bases: Bases) -> Iterator[StoredMessage]:
    source = transcript.source
    for node in reversed(list(loaded_records(transcript.checker.session, source))):
        if is_sendable(node):
            yield StoredMessage(partial(_message, source, node), bool(node.results), bool(node.flags & SUMMARY))
        elif node.type == "attachment":
            yield StoredMessage(partial(_attachment, source, node))


def final_errors(transcript: Checked) -> list[str]:
    nodes = (node for node in reversed(transcript.checker.session.nodes.values()) if not node.flags & SIDECHAIN)
    since = takewhile(lambda node: not (node.is_from_model or node.flags & SUMMARY), nodes)
    records = (content.read(transcript.source, node) for node in since if node.flags & API_ERROR)
    return [
        f"{each.get('apiErrorStatus', '')} {content.text_of(value_at(each, *content.CONTENT))} "
        f"{each.get('errorDetails', '')} {each.get('error', '')}"
        for each in records
        if RIFFD_KEY not in each
    ]


def _message(source: Source, node: Node) -> Decoded:
    record = decode_json(source.read(node.offset, node.size))
    items: list[Item] = []
    for block in content.blocks(record):
        kind = string_at(block, "type") or ""
        if kind in ("thinking", "redacted_thinking"):
            items.append(Omission.REASONING)
        elif kind.endswith("tool_use"):
            items.append(Called(string_at(block, "id") or "", string_at(block, "name") or "", block.get("input")))
        elif kind.endswith("tool_result"):
            items.append(_result(block))
        elif (part := _part(block)) is None:
            items.append(Omission.PROVIDER_ITEM)
        elif not (node.flags & SYNTHETIC and part == _NO_RESPONSE):
            items.append(Said(_kind_of(node, part), part))
    return Decoded(items, string_at(record, "timestamp"), node.uuid)


def _kind_of(node: Node, part: Part) -> Kind:
    if node.type == "assistant":
        return Kind.REPLY
    if node.flags & SUMMARY:
        return Kind.SUMMARY
    return Kind.CONTEXT if node.flags & META or (isinstance(part, str) and is_from_client(part)) else Kind.PROMPT


def _part(block: Json) -> Part | None:
    if block.get("type") == "text":
        return string_at(block, "text") or ""
    if block.get("type") not in ("image", "document"):
        return None
    data = string_at(block, "source", "data") or ""
    if string_at(block, "source", "type") == "text":
        return data
    return Media(string_at(block, "source", "media_type") or "", data)


def _result(block: Json) -> Returned:
    """A block that only this API knows, such as a server tool's result, is kept as text."""
    inner = block.get("content")
    blocks = [inner] if isinstance(inner, dict) else content.as_blocks(inner)
    parts = [serialise(_readable(each)) if (part := _part(each)) is None else part for each in blocks]
    return Returned(string_at(block, "tool_use_id") or "", parts, bool(block.get("is_error")))


def _readable(value: Any) -> Any:
    """Remove ciphertext, encoded files and the API's type names."""
    if isinstance(value, list):
        return list(map(_readable, value))
    if not isinstance(value, dict):
        return value
    hidden = ("type", "signature", "data" if value.get("type") == "base64" else "")
    return {key: _readable(each) for key, each in value.items() if key not in hidden and "encrypted" not in key}


def _attachment(source: Source, node: Node) -> Decoded:
    record = decode_json(source.read(node.offset, node.size))
    attachment, kind = record.get("attachment"), string_at(record, "attachment", "type")
    parts: list[Part | None] = []
    if kind == "queued_command":  # The user typed this prompt while the model was working.
        parts += map(_part, content.as_blocks(attachment.get("prompt")))
    elif kind in _ATTACHED_TEXT:
        rendered = (content.as_blocks(each.get("content")) for each in objects_in(record.get("rendered")))
        parts += [_part(block) for blocks in rendered for block in blocks] or [_unrendered(kind, attachment)]
    is_typed = kind == "queued_command" and attachment.get("commandMode") in (None, "prompt")
    items = [Said(Kind.PROMPT if is_typed else Kind.CONTEXT, part) for part in parts if part is not None]
    return Decoded(items, string_at(record, "timestamp"), node.uuid)


def _unrendered(kind: str, attachment: Json) -> Part | None:
    if data := string_at(attachment, "content", "file", "base64"):
        return Media(string_at(attachment, "content", "file", "type") or "", data)
    is_sent_output = kind == "hook_success" and attachment.get("hookEvent") in ("SessionStart", "UserPromptSubmit")
    text = value_at(attachment, *(("content",) if is_sent_output else _ATTACHED_TEXT[kind]))
    text = "\n".join(map(str, text)) if isinstance(text, list) else text
    if not (text and isinstance(text, str)):
        return None
    name = next(filter(None, (string_at(attachment, key) for key in ("filename", "path", "hookName"))), kind)
    return f"<system-reminder>\n{name}:\n{text}\n</system-reminder>"
