"""Decodes only the fields of a line that the rules need, and keeps a small node for each message."""

import re
from collections.abc import Callable
from typing import Any, Final, TypeVar

from msgspec import DecodeError, Raw, Struct, ValidationError, field
from msgspec.json import Decoder

from riffd.transcript.values import parse_encodable, string_at

USER, MODEL, SENT, PROMPT, LOOKS_LIKE_COMMAND, CONTEXT, FROM_CLIENT, ACKNOWLEDGES, NULL_PART, NO_TOOL_NAME = (
    1 << n for n in range(10)
)
"""The flags of a `Node`.

`SENT` marks a message that a resume sends. `LOOKS_LIKE_COMMAND` marks a prompt that a resume drops because it starts
with `/` or `?`. `FROM_CLIENT` marks a response that the client made up, or copied from earlier turns when it compressed
the history. The client writes such a response as a list of parts, and names no model.
"""
ERROR: Final = 1 << 10
"""The flag of an error that the client showed, or of its notice that the history alone is too long to send."""

ACKNOWLEDGEMENT: Final = "Got it. Thanks for the additional context!"
INTERRUPTION: Final = "[The previous response was interrupted before it completed.]"
"""The client writes this and `ACKNOWLEDGEMENT` as responses, in place of the model."""
CONTEXTS: Final = ("<session_context>", "<hook_context>")

_Value = TypeVar("_Value")
_NO_TOKENS_LEFT = re.compile(r"Sending this message .{0,80}context window limit \([-\u2212]")
_SURROGATE_ESCAPE = re.compile(rb"\\u[dD][89a-fA-F][0-9a-fA-F]{2}")


class _Tool(Struct, gc=False):
    id: str | None = None
    name: str | None = None


class _Part(Struct, gc=False, rename="camel"):
    text: str | None = None
    thought: Any = None
    function_call: _Tool | None = None
    function_response: _Tool | None = None


class Message(Struct, gc=False, rename="camel"):
    id: str | None = None
    type: str | None = None
    model: str | None = None
    content: str | list[_Part | str | None] | _Part | None = None
    tool_calls: list[_Tool] | None = None


class Metadata(Struct, gc=False, rename="camel"):
    session_id: str | None = None
    project_hash: str | None = None
    start_time: str | None = None
    last_updated: str | None = None
    kind: str | None = None
    summary: str | None = None
    messages: list[Raw] | None = None


class Patch(Struct, gc=False, rename="camel"):
    id: str | None = None
    updates: list[Raw] | None = None
    remove_ids: list[Any] | None = None
    order_ids: list[Any] | None = None


class LogLine(Message):
    session_id: str | None = None
    metadata: Metadata | None = field(default=None, name="$set")
    patch: Patch | None = field(default=None, name="$patch")
    rewind_to: str | None = field(default=None, name="$rewindTo")


class _Patching(Struct, gc=False):
    patch: Raw = field(name="$patch")


decode_line = Decoder(LogLine).decode
decode_message = Decoder(Message).decode
_decode_header = Decoder(Metadata).decode
decode_patching = Decoder(_Patching).decode
decode_fields = Decoder(dict[str, Raw]).decode


def sanitised(raw: bytes) -> bytes:
    """Replace invalid UTF-8 and surrogate escapes, which JavaScript accepts but msgspec may not, keeping the length."""
    return _SURROGATE_ESCAPE.sub(rb"\\ufffd", raw.decode(errors="surrogateescape").encode(errors="replace"))


def decode_leniently(decode: Callable[[bytes], _Value], raw: bytes) -> _Value:
    try:
        return decode(raw)
    except ValidationError:
        raise
    except (DecodeError, UnicodeDecodeError):
        return decode(sanitised(raw))


def decode_header(raw: bytes) -> Metadata:
    """The client needs only `sessionId` and `projectHash`, so invalid types in the other fields are tolerated."""
    try:
        return decode_leniently(_decode_header, raw)
    except ValidationError:
        header = parse_encodable(raw)
        return Metadata(string_at(header, "sessionId"), string_at(header, "projectHash"))


class Node(Struct, gc=False):
    """The current state of a message."""

    id: str
    line: int
    """The line on which the message was first written."""
    offset: int
    size: int
    """`offset` and `size` locate the last complete copy of the message."""
    flags: int = 0
    calls: tuple[str | None, ...] = ()
    """The ids of the calls that a resume sends."""
    listed: tuple[str | None, ...] = ()
    """The ids of the calls in `toolCalls`, which the client answers itself if they have no result."""
    results: tuple[str | None, ...] = ()
    patched: tuple[int, int] | None = None
    """The offset and size of the patch that holds the message's current content."""


def node_of(message: Message, line: int, offset: int, size: int) -> Node:
    node, content = Node(message.id or "", line, offset, size), message.content
    if message.type == "gemini":
        node.flags = MODEL if type(content) is str or message.model else MODEL | FROM_CLIENT
        for tool in message.tool_calls or ():
            node.listed += (tool.id,)
            node.flags |= SENT if tool.name else SENT | NO_TOOL_NAME
        node.calls = node.listed
        if type(content) is str:  # Most responses are plain strings, and this is the scan's inner loop.
            node.flags |= SENT if content else 0
            return node
    elif message.type == "user":
        node.flags = USER
    else:
        is_error = message.type == "error" or (type(content) is str and _NO_TOKENS_LEFT.match(content))
        node.flags = ERROR if is_error else 0
        return node
    apply_content(node, content)
    return node


def apply_content(node: Node, content: str | list[_Part | str | None] | _Part | None) -> None:
    flags = node.flags & (USER | MODEL | FROM_CLIENT | (NO_TOOL_NAME if node.listed else 0))
    calls: tuple[str | None, ...] = ()
    results, text, has_thought, has_data = calls, "", False, False
    for part in content if isinstance(content, list) else [content] if content else ():
        if part is None:
            flags |= NULL_PART
        elif isinstance(part, str):
            text += part
        elif (tool := part.function_response or part.function_call) is not None:
            if tool is part.function_call:
                calls += (tool.id,)
            else:
                results += (tool.id,)
            flags |= 0 if tool.name else NO_TOOL_NAME
            text = text or "["  # The client renders such a part in brackets, so it never starts a command.
        elif part.thought:
            has_thought = True
        elif part.text is None:
            has_data, text = True, text or "["
        else:
            text += part.text
    node.results = results
    if flags & MODEL:
        # The client adds the calls of `toolCalls` only to content that has neither calls nor thoughts of its own.
        node.calls = calls if calls or has_thought else node.listed
        flags |= SENT if text or node.calls or has_data else 0
        flags |= ACKNOWLEDGES if flags & FROM_CLIENT and text == ACKNOWLEDGEMENT else 0
    elif results:
        flags |= SENT
    elif flags & USER and (text := text.lstrip()):
        flags |= (
            PROMPT | LOOKS_LIKE_COMMAND if text[0] in "/?" else CONTEXT if text.startswith(CONTEXTS) else PROMPT | SENT
        )
    node.flags = flags
