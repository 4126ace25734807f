"""Finds the evidence that makes every fix of a Gemini CLI session unsafe."""

import re
from collections.abc import Iterable, Iterator

from riffd.agents.gemini.conversation import Conversation
from riffd.agents.gemini.decoding import decode_fields, decode_leniently
from riffd.transcript import formats
from riffd.transcript.formats import object_in, quoted, references_in, strings_in
from riffd.transcript.issues import Hazard
from riffd.transcript.values import string_at

_HEADER_KEYS = frozenset(
    {"sessionId", "projectHash", "startTime", "lastUpdated", "kind", "directories", "summary", "memoryScratchpad"}
    | {"messages", "riffd", "riffdFragment"}
)
_TOOL_KEYS = frozenset({"toolCalls", "functionCall", "functionResponse"})
_DAMAGED_HEADER = re.compile(rb'"sessionId"\s*:\s*"([\w-]+)"\s*,\s*"project')


def hazard_in(conversation: Conversation) -> Hazard | None:
    return formats.unknown_format(_format_evidence(conversation)) or _other_session(conversation)


def _format_evidence(conversation: Conversation) -> Iterator[str]:
    """The client records no version, so the header's fields are checked instead."""
    log, source = conversation.log, conversation.source
    if log.splitter is not None and conversation.document is not None:
        yield from _header_changes(decode_leniently(decode_fields, source.read(0, source.size)))
    for _, offset, size in log.headers:
        yield from _header_changes(object_in(source.read(offset, size)))
    for corrupt_line in conversation.corrupt_lines:
        for piece in corrupt_line.whole:
            if "projectHash" in piece.value:
                yield from _header_changes(piece.value)
    if log.has_mistyped_record:
        yield "a record has fields of types that no known client writes"
    ids = {*log.seen, *(reset.rewind_to for reset in log.resets if reset.rewind_to)}
    for line, offset, size in log.unknown_records:
        record = object_in(source.read(offset, size))
        if line == 1 and not conversation.is_readable:
            yield "its first line is an unknown kind of header"
        elif references_in(record, ids) - {string_at(record, "id")} or not _TOOL_KEYS.isdisjoint(strings_in(record)):
            yield f"line {line} is an unknown kind of record that refers to messages or tool calls"
        elif not conversation.messages:
            yield f"line {line} is an unknown kind of record, and no line is a known message"


def _header_changes(keys: Iterable[str]) -> Iterator[str]:
    yield from (f"its header has the unknown field {quoted(key)}" for key in keys if key not in _HEADER_KEYS)
    yield from (f"its header has no {quoted(key)}" for key in ("sessionId", "projectHash") if key not in keys)


def _other_session(conversation: Conversation) -> Hazard | None:
    """A header in an unreadable line counts too, since a fix would bring back the messages around it."""
    first_lines = dict(conversation.log.session_ids)
    for bad in conversation.log.bad_lines:
        for found in _DAMAGED_HEADER.findall(conversation.source.read(bad.offset, bad.size)):
            first_lines[found.decode()] = min(bad.line, first_lines.get(found.decode(), bad.line))
    return formats.other_session(sorted(first_lines.values())[1]) if len(first_lines) > 1 else None
