"""Decodes each record into a small node. A rule reads the rest of the record from the source when it needs to."""

from enum import Enum, auto
from typing import Final

import msgspec
from msgspec import Raw, Struct
from xxhash import xxh3_64_hexdigest

from riffd.agents.pi.summaries import has_failed_summary
from riffd.transcript.packed_places import Placed
from riffd.transcript.refusals import TOO_LONG, is_refusal
from riffd.transcript.values import Json, has_lone_surrogate, string_at, value_at

RIFFD_TYPE: Final = "riffd"
"""The `customType` of the records that riffd writes, and the key under which it annotates one of pi's."""
MAX_NAME_CHARACTERS: Final = 200


class Role(Enum):
    PROMPT = auto()
    RESPONSE = auto()
    RESULT = auto()
    NOTE = auto()
    """Other content that is sent as the user: a user's shell command, an extension's message, or a branch summary."""
    COMPACTION = auto()
    METADATA = auto()


PROMPT, RESPONSE, RESULT, NOTE, COMPACTION, METADATA = Role

FAILED: Final = 1
"""The response was aborted or ended in an error. pi never sends it."""
MALFORMED: Final = 2
NO_USAGE: Final = 4
EMPTY_ERROR: Final = 8
SURROGATE: Final = 16
HIDDEN: Final = 32
"""The record is whole, but on a line that pi cannot read."""
PLACEHOLDER: Final = 64
"""The record is not in the file, but another record names it as its parent."""
REFUSED: Final = 128
"""The response failed because the API did not take the conversation."""
OVERFLOWED: Final = 256
"""The reason for that refusal was a full context."""
BAD_NAME: Final = 512
NO_SUMMARY: Final = 1024


class Node(Placed):
    id: str
    parent: str | None
    """None is the JSON null that starts a tree. An empty string means that the field is absent."""
    type: str
    role: Role
    flags: int = 0
    call_ids: tuple[str, ...] = ()
    """The ids of the calls that a response makes, or of the one call that a result answers."""


_ABSENT = Raw()


class _Block(Struct, gc=False):
    type: str
    id: str = ""
    name: str = ""
    text: Raw = _ABSENT


class _Usage(Struct, gc=False):
    cost: Raw = _ABSENT


class _Message(Struct, gc=False, rename="camel"):
    role: str
    content: list[_Block]
    tool_call_id: str = ""
    is_error: bool = False
    stop_reason: str = ""
    usage: _Usage | None = None


class _Line(Struct, gc=False, rename="camel"):
    type: str
    id: str
    parent_id: str | None
    message: _Message


_decode = msgspec.json.Decoder(_Line).decode
_FAILURES = ("error", "aborted")


def well_formed_node(raw: bytes | memoryview, place: int) -> Node | None:
    """The fast path for a well-formed prompt, response or result, as nearly every line is. `node_of` does the rest."""
    try:
        record = _decode(raw)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
    message = record.message
    if record.type != "message" or not record.id:
        return None
    if message.role == "assistant":
        if message.usage is None or len(message.usage.cost) <= len("null") or message.stop_reason == "error":
            return None
        calls: tuple[str, ...] = ()
        for block in message.content:
            if block.type == "toolCall":
                if not 0 < len(block.name) <= MAX_NAME_CHARACTERS:
                    return None
                calls += (block.id,)
        flags = FAILED if message.stop_reason in _FAILURES else 0
        return Node(place, record.id, record.parent_id, "message", RESPONSE, flags, calls)
    if message.role == "toolResult":
        if message.is_error and not any(len(block.text) > len('""') for block in message.content):
            return None
        return Node(place, record.id, record.parent_id, "message", RESULT, 0, (message.tool_call_id,))
    return Node(place, record.id, record.parent_id, "message", PROMPT) if message.role == "user" else None


def node_of(record: Json, place: int) -> Node:
    parent = parent if isinstance(parent := record.get("parentId", ""), str | None) else ""
    node = Node(place, string_at(record, "id") or "", parent, string_at(record, "type") or "", role_of(record))
    message = record.get("message")
    if node.role is RESPONSE:
        calls = calls_in(record).values()
        node.call_ids = tuple(string_at(call, "id") or "" for call in calls)
        node.flags |= FAILED * (string_at(message, "stopReason") in _FAILURES)
        node.flags |= NO_USAGE * (value_at(message, "usage", "cost") is None)
        node.flags |= SURROGATE * any(has_lone_surrogate(call.get("arguments")) for call in calls)
        node.flags |= BAD_NAME * any(not 0 < len(string_at(c, "name") or "") <= MAX_NAME_CHARACTERS for c in calls)
        error = string_at(message, "errorMessage") or ""
        if string_at(message, "stopReason") == "error" and is_refusal(error):
            node.flags |= REFUSED | OVERFLOWED * (TOO_LONG.search(error) is not None)
    elif node.role is COMPACTION:
        node.flags |= NO_SUMMARY * has_failed_summary(record)
    elif node.role is RESULT:
        node.call_ids = (string_at(message, "toolCallId") or "",)
        is_empty = value_at(message, "content") in ([], [{"type": "text", "text": ""}])
        node.flags |= EMPTY_ERROR * (is_empty and value_at(message, "isError") is True)
    if node.type == "message" and not isinstance(message, dict):
        node.flags |= MALFORMED
    elif node.role not in (METADATA, COMPACTION) and (path := content_path(record)):
        content = value_at(record, *path)
        is_list = isinstance(content, list) and all(isinstance(block, dict) for block in content)
        node.flags |= MALFORMED * (not (is_list or (isinstance(content, str) and node.role in (PROMPT, NOTE))))
    return node


def role_of(record: Json) -> Role:
    match record.get("type"), value_at(record, "message", "role"):
        case "message", "user":
            return PROMPT
        case "message", "assistant":
            return RESPONSE
        case "message", "toolResult":
            return RESULT
        case "message", "bashExecution":
            return METADATA if value_at(record, "message", "excludeFromContext") else NOTE
        case ("message", "custom" | "hookMessage") | ("custom_message", _):
            return NOTE
        case "branch_summary", _ if record.get("summary"):
            return NOTE
        case "compaction", _:
            return COMPACTION
    return METADATA


def content_path(record: Json) -> tuple[str, ...]:
    """Return the path to a message's blocks. It is empty for a summary or a shell command."""
    if record.get("type") == "custom_message":
        return ("content",)
    has_blocks = record.get("type") == "message" and value_at(record, "message", "role") != "bashExecution"
    return ("message", "content") if has_blocks else ()


def calls_in(record: Json) -> dict[int, Json]:
    """Return the record's tool calls, by their index among its blocks."""
    blocks = blocks if isinstance(blocks := value_at(record, "message", "content"), list) else []
    return {index: block for index, block in enumerate(blocks) if value_at(block, "type") == "toolCall"}


def id_from(text: bytes | str) -> str:
    """Derive an id from text, for a record of format version 1, which has none, or for one that riffd creates."""
    return xxh3_64_hexdigest(text.strip() if isinstance(text, bytes) else ascii(text).encode())
