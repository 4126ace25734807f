"""Decodes only the parts of a line that the rules need, and detects what the API would refuse in an item."""

import re
from typing import Any, Final, NamedTuple

import msgspec
from msgspec import Raw, Struct

from riffd.transcript.failed_summaries import is_failed_summary
from riffd.transcript.salvage import salvage
from riffd.transcript.values import Json, JsonPath, has_lone_surrogate, parse, parse_encodable, serialise, value_at

RIFFD_KEY: Final = "riffd"
SET_ASIDE: Final = "riffd"
"""The type that riffd gives a record to hide it from the client, which skips unknown types."""
OUTPUT_OF: Final = {
    "function_call": "function_call_output",
    "custom_tool_call": "custom_tool_call_output",
    "local_shell_call": "function_call_output",
}
OUTPUTS: Final = frozenset(OUTPUT_OF.values())
MAX_ID, MAX_NAME, MAX_ARGUMENTS = 64, 128, 1 << 20

BAD_ID, BAD_CALL_ID, BAD_NAME, LONG_ARGUMENTS, PLAIN_REASONING, BAD_CIPHERTEXT, BAD_PART, BAD_IMAGE, BAD_ACTION = (
    1 << bit for bit in range(9)
)
MISSHAPEN = 1 << 9
"""The client cannot decode the item, so the API never sees it."""

_ID_STARTS = {
    "message": "msg",
    "reasoning": "rs",
    "function_call": "fc",
    "function_call_output": "fc",
    "custom_tool_call": "ctc",
    "custom_tool_call_output": "ctc",
    "web_search_call": "ws",
    "compaction": "cmp",
}
_IS_ID = {
    kind: re.compile(rf"{start}[\w-]{{0,{MAX_ID - len(start)}}}", re.ASCII).fullmatch
    for kind, start in _ID_STARTS.items()
}
_is_any_id = re.compile(rf"[\w-]{{1,{MAX_ID}}}", re.ASCII).fullmatch
_is_name = re.compile(rf"[\w-]{{1,{MAX_NAME}}}", re.ASCII).fullmatch
# The client replaces image data that it cannot decode with a note, so any `data:` URL is acceptable.
_is_image = re.compile(rb'"(?i:data:|https?:)|null|\Z').match
_is_unknown_action = re.compile(rb'"type"\s*:\s*"other"').search
_is_ciphertext, _is_list, _is_object = (re.compile(start).match for start in (rb'"gAAAA', rb"\[", rb"\{"))
_SUMMARY_PREAMBLE = re.compile(r"\AAnother language model started to solve[^\n]*")
_ABSENT = Raw()


class Part(Struct, gc=False):
    type: str = ""
    image_url: Raw = _ABSENT


class ItemPayload(Struct, gc=False):
    """An item of the conversation."""

    type: str = ""
    id: str | None = None
    call_id: str | None = None
    role: str | None = None
    name: str | None = None
    content: list[Part] | None = None
    output: Raw = _ABSENT
    arguments: Raw = _ABSENT
    encrypted_content: Raw = _ABSENT
    action: Raw = _ABSENT
    summary: Raw = _ABSENT


class _Event(Struct, gc=False):
    type: str = ""
    error: Raw = _ABSENT


class _Compaction(Struct, gc=False):
    message: Raw = _ABSENT
    replacement_history: list[ItemPayload] | None = None


class RolloutLine(Struct, gc=False, kw_only=True):
    timestamp: str
    ordinal: int | None = None


class ItemLine(RolloutLine, tag="response_item"):
    payload: ItemPayload


class EventLine(RolloutLine, tag="event_msg"):
    payload: _Event


class CompactedLine(RolloutLine, tag="compacted"):
    payload: _Compaction


class HeaderLine(RolloutLine, tag="session_meta"):
    pass


class ContextLine(RolloutLine, tag="turn_context"):
    pass


class _UsageLine(RolloutLine, tag="token_usage_record"):
    pass


class _StateLine(RolloutLine, tag="world_state"):
    pass


class _AnyLine(RolloutLine):
    type: str


_Known = ItemLine | EventLine | CompactedLine | HeaderLine | ContextLine | _UsageLine | _StateLine
decode_line = msgspec.json.Decoder(_Known).decode
_decode_parts = msgspec.json.Decoder(list[Part]).decode
_OWN_TYPES = ("response_item", "event_msg", "compacted", "session_meta", "turn_context")


def is_sealed(item: ItemPayload) -> bool:
    """Return whether the item is sealed, which means that its `encrypted_content` has the prefix that OpenAI uses."""
    return _is_ciphertext(item.encrypted_content) is not None


def flaws_of(item: ItemPayload) -> int:
    """Return the flags for the item's own flaws, which do not depend on the rest of the conversation."""
    kind, name, flaws = item.type, item.id, 0
    if name is not None and not _IS_ID.get(kind, _is_any_id)(name) and is_id_sent(name):
        flaws = BAD_ID
    if (call_id := item.call_id) is not None and not 0 < len(call_id) <= MAX_ID:
        flaws |= BAD_CALL_ID
    if kind in OUTPUTS:
        if _is_list(item.output):
            flaws |= _flaws_of_output(item.output)
    elif kind == "message":
        for part in item.content or ():
            flaws |= flaws_of_part(part, item.role)
    elif kind == "function_call" or kind == "custom_tool_call":
        if not _is_name(item.name or ""):
            flaws |= BAD_NAME
        if _is_object(item.arguments):
            flaws |= MISSHAPEN
        elif len(item.arguments) > MAX_ARGUMENTS and len(str(parse(bytes(item.arguments)))) > MAX_ARGUMENTS:
            flaws |= LONG_ARGUMENTS
    elif kind == "reasoning" or kind == "compaction":
        if kind == "reasoning" and not item.summary:
            flaws |= MISSHAPEN
        if item.content:
            flaws |= PLAIN_REASONING
        if not is_sealed(item) and (is_id_sent(name) or bytes(item.encrypted_content) not in (b"", b"null", b'""')):
            flaws |= BAD_CIPHERTEXT
    elif kind == "web_search_call" and _is_unknown_action(item.action):
        flaws |= BAD_ACTION
    return flaws


def has_failed_summary(record: CompactedLine) -> bool:
    """A compaction whose summary is encrypted has an empty message, and so has one that riffd wrote."""
    message = parse(bytes(record.payload.message) or b"null")
    return isinstance(message, str) and bool(message) and is_failed_summary(_SUMMARY_PREAMBLE.sub("", message))


def is_id_sent(name: str | None) -> bool:
    """The client does not send an id that has no prefix."""
    return name is not None and all(name.partition("_"))


def flaws_of_part(part: Part, role: str | None) -> int:
    if part.type == "input_image":
        return BAD_IMAGE if role == "assistant" or not _is_image(part.image_url) else 0
    if part.type == "text":
        return MISSHAPEN
    return BAD_PART if part.type == ("input_text" if role == "assistant" else "output_text") else 0


def _flaws_of_output(output: Raw) -> int:
    try:
        return BAD_IMAGE * any(flaws_of_part(part, None) == BAD_IMAGE for part in _decode_parts(output))
    except (msgspec.DecodeError, UnicodeDecodeError):
        return 0


class Piece(NamedTuple):
    """A whole record and its position within its line."""

    start: int
    size: int
    record: RolloutLine
    is_misshapen: bool = False
    """Whether the record is valid JSON that the client still cannot decode."""


def pieces_of(raw: bytes) -> tuple[list[Piece], bool]:
    """Return the whole records in an irregular line, and whether the line also contains anything else.

    Raises RecursionError for a line that is nested too deeply.
    """
    try:
        found, is_torn = [(0, len(raw), parse(raw))], False
    except ValueError:
        salvaged, is_torn = salvage(raw, lambda value: _is_record(value) and "timestamp" in value)
        found = [(piece.start, piece.size, piece.value) for piece in salvaged]
    pieces = [_piece(start, size, value) for start, size, value in found if _is_record(value)]
    return pieces, is_torn or len(pieces) < len(found)


def _is_record(value: Any) -> bool:
    return isinstance(value_at(value, "type"), str) and isinstance(value_at(value, "payload"), dict)


def _piece(start: int, size: int, value: Json) -> Piece:
    changes = shape_corrections(value, "")
    is_misshapen = value["type"] in _OWN_TYPES and (bool(changes) or has_lone_surrogate(value))
    for path, corrected in changes:
        value_at(value, *path[:-1])[path[-1]] = corrected
    try:
        record = msgspec.json.encode(parse_encodable(serialise(value).encode()))
        return Piece(start, size, decode_line(record), is_misshapen)
    except msgspec.DecodeError:
        ordinal = value["ordinal"] if type(value.get("ordinal")) is int else None
        return Piece(start, size, _AnyLine(timestamp=value["timestamp"], ordinal=ordinal, type=value["type"]))


def unknown_type_of(record: RolloutLine) -> str | None:
    """Return the type of a record that riffd does not decode, or None for any other record."""
    return record.type if type(record) is _AnyLine else None


def shape_corrections(record: Json, timestamp: str) -> list[tuple[JsonPath, object]]:
    """Return the path and the corrected value of each field that is not in the form that the client requires."""
    changes: list[tuple[JsonPath, object]] = []
    if not isinstance(record.get("timestamp"), str):
        changes.append((("timestamp",), timestamp))
    item = record["payload"] if record["type"] == "response_item" else {}
    kind = "output_text" if item.get("role") == "assistant" else "input_text"
    match item:
        case {"type": "message", "content": str(text)}:
            changes.append((("payload", "content"), [{"type": kind, "text": text}]))
        case {"type": "message", "content": list(parts)}:
            untyped = (index for index, part in enumerate(parts) if value_at(part, "type") == "text")
            changes += ((("payload", "content", index, "type"), kind) for index in untyped)
        case {"type": "function_call", "arguments": dict(arguments)}:
            changes.append((("payload", "arguments"), serialise(arguments)))
        case {"type": "reasoning"} if "summary" not in item:
            changes.append((("payload", "summary"), []))
    return changes
