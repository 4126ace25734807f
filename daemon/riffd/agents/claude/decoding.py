"""Decodes a transcript line only as far as damage detection needs."""

import json
import re
from typing import Final

import msgspec
from msgspec import UNSET, Raw, Struct, UnsetType

from riffd.transcript.packed_places import Placed
from riffd.transcript.records import NO_MODEL
from riffd.transcript.values import Json, parse

RIFFD_KEY: Final = "riffd"
"""The key that marks a record that riffd made, or an API error that riffd cured. Clients ignore unknown keys."""

FRAGMENT_TYPE: Final = "riffd-fragment"
"""The type of the record in which a repair keeps the text of a torn line. Clients ignore unknown types."""

METADATA_TYPES: Final = frozenset(
    "summary custom-title ai-title last-prompt queue-operation file-history-snapshot mode permission-mode "  # noqa: SIM905
    "cost-state tools-used atis-latch api-request api-request-shape api-request-blob agent-name tag pr-link "
    "relocated file-history-delta api-request-route call-started attribution-snapshot agent-setting agent-color "
    "worktree-state bridge-session".split()
)
SENT_FIELDS: Final = ("message", "attachment", "rendered")
"""The fields of a record whose text can reach the API."""

VALID_ID: Final = re.compile(r"[a-zA-Z0-9_-]+")
MAX_NAME_CHARACTERS: Final = 200
_OPENING_BRACE: Final = ord("{")

# The flags are plain integers, because enum.Flag would cost more than decoding the line.
SIDECHAIN: Final = 1 << 0
META: Final = 1 << 1
SUMMARY: Final = 1 << 2
SYNTHETIC: Final = 1 << 3
SIGNED_THINKING: Final = 1 << 4
HAS_CONTENT: Final = 1 << 5
MADE_BY_RIFFD: Final = 1 << 6
BOUNDARY: Final = 1 << 7
API_ERROR: Final = 1 << 8
SALVAGED: Final = 1 << 9
BLANK_TEXT: Final = 1 << 10
TEXT_BEFORE_RESULT: Final = 1 << 11
EMPTY_ERROR: Final = 1 << 12
LONE_SURROGATE: Final = 1 << 13
UNSIGNED_THINKING: Final = 1 << 14
INVALID_ID: Final = 1 << 15
INVALID_NAME: Final = 1 << 16
INVALID_INPUT: Final = 1 << 17
SUSPECT: Final = ~(BOUNDARY - 1)
"""A mask of every flag from BOUNDARY up. The rules need to inspect a record that has any of them."""


class BlockHeader(Struct, gc=False):
    type: str | None = None
    id: str | None = None
    tool_use_id: str | None = None
    text: str | None = None
    is_error: bool | None = None
    signature: str | None = None
    content: Raw = Raw()
    name: str | None = None
    input: Raw = Raw()


class MessageHeader(Struct, gc=False):
    id: str | None = None
    model: str | None = None
    content: list[BlockHeader] | str | None = None


class Attachment(Struct, gc=False):
    type: str | None = None
    tool_use_id: str | None = msgspec.field(default=None, name="toolUseID")


class RecordHeader(Struct, gc=False, rename="camel"):
    type: str | None = None
    uuid: str | None = None
    parent_uuid: str | UnsetType | None = UNSET
    is_sidechain: bool | None = None
    timestamp: str | None = None
    message: MessageHeader | None = None
    subtype: str | None = None
    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    is_api_error_message: bool | None = None
    leaf_uuid: str | None = None
    attachment: Attachment | None = None
    riffd: Json | None = None
    session_id: object = None
    cwd: object = None
    version: object = None
    slug: object = None
    git_branch: object = None


class Node(Placed):
    """A record with a uuid. Its content stays in the file, and is read again when a rule needs it."""

    uuid: str
    parent: str | None
    type: str | None
    flags: int = 0
    response: str | None = None
    calls: tuple[str, ...] = ()
    results: tuple[str, ...] = ()

    @property
    def is_message(self) -> bool:
        return self.type == "user" or self.type == "assistant"

    @property
    def is_sent(self) -> bool:
        """Whether this kind of record is sent to the model. An API error that the client wrote is not sent."""
        return self.is_message and not (self.flags & API_ERROR and self.flags & SYNTHETIC)

    @property
    def is_prompt(self) -> bool:
        return self.type == "user" and not self.results and not self.flags & (META | SUMMARY)

    @property
    def is_from_model(self) -> bool:
        return self.type == "assistant" and not self.flags & (SYNTHETIC | API_ERROR)


decode_header: Final = msgspec.json.Decoder(RecordHeader).decode
"""A strict, fast decoder. A line that it rejects is not necessarily damaged: see `parse`."""


def coerce_header(value: Json) -> RecordHeader:
    """Build a record from parsed JSON, treating a field of an unexpected type as absent."""
    record = RecordHeader(
        **_typed(value, str, type="type", uuid="uuid", timestamp="timestamp", subtype="subtype", leaf_uuid="leafUuid"),
        **_typed(value, bool, is_sidechain="isSidechain", is_meta="isMeta", is_compact_summary="isCompactSummary"),
        **_typed(value, bool, is_api_error_message="isApiErrorMessage"),
    )
    if isinstance(note := value.get(RIFFD_KEY), dict):
        record.riffd = note
    if "parentUuid" in value:
        record.parent_uuid = value["parentUuid"] if isinstance(value["parentUuid"], str) else None
    if isinstance(attachment := value.get("attachment"), dict):
        record.attachment = Attachment(**_typed(attachment, str, type="type", tool_use_id="toolUseID"))
    if isinstance(message := value.get("message"), dict):
        record.message = MessageHeader(**_typed(message, str, id="id", model="model", content="content"))
        if isinstance(message.get("content"), list):
            record.message.content = [_coerce_block(block) for block in message["content"]]
    return record


def _coerce_block(value: object) -> BlockHeader:
    if not isinstance(value, dict):
        return BlockHeader()
    return BlockHeader(
        **_typed(value, str, type="type", id="id", tool_use_id="tool_use_id", text="text", signature="signature"),
        **_typed(value, bool, is_error="is_error"),
        **_typed(value, str, name="name"),
        input=Raw(b"{}" if isinstance(value.get("input"), dict) else b""),
        content=Raw(json.dumps(value.get("content"))),
    )


def _typed(value: Json, expected: type, /, **keys: str) -> Json:
    return {field: value[key] for field, key in keys.items() if isinstance(value.get(key), expected)}


def read_blocks(node: Node, body: MessageHeader) -> None:
    """Store a message's call and result ids on its node, and set the flags that the rules look for."""
    content, from_user = body.content, node.type == "user"
    if not from_user:
        node.response = body.id
        if body.model == NO_MODEL:
            node.flags |= SYNTHETIC
    if not isinstance(content, list):
        if content:
            node.flags |= HAS_CONTENT if not content.isspace() else BLANK_TEXT if from_user else 0
        return
    calls: list[str] = []
    results: list[str] = []
    for position, block in enumerate(content):
        kind = block.type
        if kind == "text" and (not block.text or block.text.isspace()):
            node.flags |= BLANK_TEXT if from_user or not block.text else 0
            continue
        node.flags |= HAS_CONTENT
        if kind == "tool_result" and from_user:
            if position > len(results):
                node.flags |= TEXT_BEFORE_RESULT
            if block.is_error and _is_blank(block.content):
                node.flags |= EMPTY_ERROR
            results.append(block.tool_use_id or "")
        elif kind == "tool_use" and not from_user:
            calls.append(block.id or "")
            if not VALID_ID.fullmatch(calls[-1]):
                node.flags |= INVALID_ID
            if not block.name or len(block.name) > MAX_NAME_CHARACTERS:
                node.flags |= INVALID_NAME
            if not block.input or memoryview(block.input)[0] != _OPENING_BRACE:
                node.flags |= INVALID_INPUT
        elif kind == "thinking":
            if block.signature:
                node.flags |= SIGNED_THINKING
            # Other models that use the same API do not sign their thinking.
            elif "claude" in (body.model or "claude"):
                node.flags |= UNSIGNED_THINKING
        elif kind == "redacted_thinking":
            node.flags |= SIGNED_THINKING
    if calls:
        node.calls = tuple(calls)
    elif results:
        node.results = tuple(results)


def _is_blank(content: Raw) -> bool:
    return len(content) < 256 and (not content or is_blank(parse(bytes(content))))


def is_blank(content: object) -> bool:
    """Whether a result's content holds nothing but whitespace."""
    if isinstance(content, list):
        return all(isinstance(b, dict) and b.get("type") == "text" and is_blank(b.get("text")) for b in content)
    return content is None or (isinstance(content, str) and not content.strip())


def looks_like_record(value: Json) -> bool:
    # Progress records embed messages that have a uuid, but never a parentUuid.
    kind = value.get("type")
    return isinstance(kind, str) and ("parentUuid" in value or "sessionId" in value or kind in METADATA_TYPES)
