"""Edits that avoid shifting bytes, because forks and Codex's databases hold offsets into a rollout."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from riffd.agents.codex.conversation import HISTORY, Conversation, Item
from riffd.agents.codex.decoding import RIFFD_KEY, SET_ASIDE
from riffd.agents.codex.rollout import RecordSpan
from riffd.transcript import jsontext
from riffd.transcript.splices import Splice
from riffd.transcript.values import Json, JsonPath, decode, encode, parse, serialise, value_at

_METADATA = ("payload", "internal_chat_message_metadata_passthrough")
_OPTIONAL_FIELDS = ((*_METADATA, "turn_id"), (*_METADATA, "create_time"), ("payload", "id"))
"""The fields that can be removed from an item to make room. Neighbouring records also give the turn and the time."""
_FRACTION = re.compile(rb'\A(\{"timestamp":"[\d-]{10}T[\d:]{8})(\.\d+)Z"')
_NO_OP_EVENT = '{"type":"token_count","info":null,"rate_limits":null}'


class SetValue(NamedTuple):
    span: RecordSpan
    path: JsonPath
    value: object


class AppendRecord(NamedTuple):
    """Append a record. The default is an event that has no effect on the client."""

    mark: Json
    type: str = "event_msg"
    payload: str = _NO_OP_EVENT


Edit = SetValue | AppendRecord | Splice


def set_field(item: Item, key: str, value: object) -> SetValue:
    return SetValue(item.span, (*item.path, key), value)


def set_aside(span: RecordSpan) -> SetValue:
    """Change the record's type, so that it stays in the file but the client skips it."""
    return SetValue(span, ("type",), SET_ASIDE)


def blank(span: RecordSpan) -> Splice:
    return Splice(span.offset, span.size, b" " * span.size)


def record_of(timestamp: str, ordinal: int | None, kind: str, payload: str, mark: Json) -> bytes:
    head = {"timestamp": timestamp, **({} if ordinal is None else {"ordinal": ordinal}), "type": kind}
    return encode(f'{serialise(head)[:-1]},"payload":{payload},"{RIFFD_KEY}":{serialise(mark)}}}')


def replace_in_place(conversation: Conversation, span: RecordSpan, records: Sequence[bytes]) -> Splice:
    """Replace the span with these lines, padded to its size. The result is longer only if no room can be made."""
    records = [record.rstrip(b" ") for record in records]
    data = b"\n".join(records)
    if len(data) > span.size and conversation.is_paginated:
        data = next(
            (each for each in _shortened_variants(records, len(data) - span.size) if len(each) <= span.size), data
        )
    return Splice(span.offset, span.size, data.ljust(span.size))


def _shortened_variants(records: list[bytes], excess: int) -> Iterator[bytes]:
    def rounded(digits: int) -> Iterator[bytes]:
        shorter = list(records)
        for index, record in enumerate(records):
            shorter[index] = _FRACTION.sub(lambda time: time[1] + time[2][:-digits].rstrip(b".") + b'Z"', record)
            yield b"\n".join(shorter)

    yield from rounded(excess)
    for path in _OPTIONAL_FIELDS:
        for index, record in enumerate(records):
            with suppress(ValueError):  # A torn fragment has no fields to remove.
                if value_at(value := parse(record), "type") == "response_item" and value_at(value, *path):
                    records[index] = encode(jsontext.set_value(decode(record), path, None))
                    yield b"\n".join(records)
    yield from rounded(excess)


def reorder(conversation: Conversation, records: Sequence[tuple[RecordSpan, int | None]]) -> list[Splice]:
    """Move the last of these (span, ordinal) records before the others, and keep the ordinals ascending."""
    (first, _), (last, _) = records[0], records[-1]
    ordinals = iter(sorted(ordinal for _, ordinal in records if ordinal is not None))
    texts = []
    for span, ordinal in (records[-1], *records[:-1]):
        text = decode(conversation.raw(span))
        texts.append(encode(text if ordinal is None else jsontext.set_value(text, ("ordinal",), next(ordinals))))
    splices = [Splice(span.offset, span.size, text) for (span, _), text in zip(records[:-1], texts[1:], strict=True)]
    splices[0] = Splice(first.offset, first.size, texts[0] + b"\n" + texts[1])
    return [*splices, Splice(last.offset - 1, last.size + 1, b"")]


def splices_for(conversation: Conversation, edits: Iterable[Edit]) -> list[Splice]:
    splices, changes, appended = set[Splice](), defaultdict[RecordSpan, list[SetValue]](list), list[AppendRecord]()
    for edit in edits:
        if isinstance(edit, SetValue):
            changes[edit.span].append(edit)
        elif isinstance(edit, Splice):
            splices.add(edit)
        elif edit not in appended:
            appended.append(edit)
    for span, sets in changes.items():
        splices.add(replace_in_place(conversation, span, [encode(_changed(decode(conversation.raw(span)), sets))]))
    if appended:
        splices.add(_append_splice(conversation, appended))
    return sorted(splices, key=lambda splice: splice[:2])


def _changed(text: str, sets: Sequence[SetValue]) -> str:
    """Apply the edits to a record. A compaction can hold thousands of items, so its history is split only once."""
    if inner := [each for each in sets if each.path[:2] == HISTORY]:

        def change_history(history: str) -> str:
            items = jsontext.items(history)
            for _, path, value in inner:
                index, inside = int(path[2]), path[3:]
                items[index] = jsontext.set_value(items[index], inside, value) if inside else serialise(value)
            return jsontext.array_of(items)

        text = jsontext.rewrite(text, HISTORY, change_history)
    for each in sets:
        text = text if each.path[:2] == HISTORY else jsontext.set_value(text, each.path, each.value)
    return text


def _append_splice(conversation: Conversation, appended: Sequence[AppendRecord]) -> Splice:
    """New records reuse the last record's timestamp, so that a repair does not make the session look more recent."""
    rollout, size = conversation.rollout, conversation.source.size
    lines = [] if conversation.source.read(size - 1, 1) == b"\n" else [b""]
    for ordinal, (mark, kind, payload) in enumerate(appended, rollout.highest_ordinal + 1):
        time = rollout.last.timestamp if rollout.last else ""
        lines.append(record_of(time, ordinal if conversation.is_paginated else None, kind, payload, mark))
    return Splice(size, 0, b"\n".join([*lines, b""]))
