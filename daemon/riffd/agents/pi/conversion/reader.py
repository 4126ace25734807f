"""Reads the messages that a resume of a pi session sends."""

from collections.abc import Iterator
from functools import partial
from itertools import takewhile

from riffd.agents.pi.chain import Chain
from riffd.agents.pi.nodes import COMPACTION, FAILED, PROMPT, RESPONSE, RESULT, Node, content_path
from riffd.agents.pi.outline import loaded_messages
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
    Returned,
    Said,
    StoredMessage,
    decode_json,
    objects_in,
)
from riffd.transcript.values import Json, string_at, value_at

_KINDS = {PROMPT: Kind.PROMPT, RESPONSE: Kind.REPLY, COMPACTION: Kind.SUMMARY}


def read(transcript: Checked, bases: Bases) -> Iterator[StoredMessage]:
    session, source = transcript.checker.session, transcript.source
    chain = Chain(session, session.leaf).nodes if "context_edit" in session.latest else []
    edits = (decode_json(source.read(node.offset, node.size)) for node in chain if node.type == "context_edit")
    replacements = {string_at(edit, "targetId"): value_at(edit, "replacement", "content") for edit in edits}
    for node in reversed(loaded_messages(session, source)):
        decode = partial(_message, source, node, replacements.get(node.id))
        yield StoredMessage(decode, node.role is RESULT, node.role is COMPACTION)


def final_errors(transcript: Checked) -> list[str]:
    session = transcript.checker.session
    responses = (node for node in reversed(session.nodes.values()) if node.role in (RESPONSE, COMPACTION))
    failed = (session.read(transcript.source, node) for node in takewhile(lambda node: node.flags & FAILED, responses))
    return list(filter(None, (string_at(record, "message", "errorMessage") for record in failed)))


def _message(source: Source, node: Node, replacement: object) -> Decoded:
    record = decode_json(source.read(node.offset, node.size))
    path = content_path(record)
    content = replacement or (value_at(record, *path) if path else _text_of(record))
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else objects_in(content)
    items = [_item(block, _KINDS.get(node.role, Kind.CONTEXT)) for block in blocks]
    if node.role is RESULT:
        call_id, failed = string_at(record, "message", "toolCallId"), value_at(record, "message", "isError") is True
        items = [Returned(call_id or "", [item.part for item in items if isinstance(item, Said)], failed)]
    return Decoded(items, string_at(record, "timestamp"), string_at(record, "id"))


def _text_of(record: Json) -> str:
    """Return the text of a summary, or of a shell command that the user ran."""
    if record.get("type") != "message":
        return string_at(record, "summary") or ""
    command, output = (string_at(record, "message", key) or "" for key in ("command", "output"))
    code = value_at(record, "message", "exitCode")
    return f"Ran `{command}`\n```\n{output}\n```" + (f"\n\nCommand exited with code {code}" if code else "")


def _item(block: Json, kind: Kind) -> Item:
    match block.get("type"):
        case "text":
            return Said(kind, string_at(block, "text") or "")
        case "image":
            return Said(kind, Media(string_at(block, "mimeType") or "", string_at(block, "data") or ""))
        case "toolCall":
            return Called(string_at(block, "id") or "", string_at(block, "name") or "", block.get("arguments"))
        case "thinking":
            return Omission.REASONING
    return Omission.PROVIDER_ITEM
