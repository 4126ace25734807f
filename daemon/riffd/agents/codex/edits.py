"""Edits that move no byte. Forks and the client's databases hold offsets into a rollout."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from riffd.agents.codex.conversation import HISTORY, Conversation, Item
from riffd.agents.codex.decoding import RIFFD_KEY, SET_ASIDE
from riffd.agents.codex.rollout import Span
from riffd.transcript import jsontext
from riffd.transcript.splices import Splice
from riffd.transcript.values import Json, JsonPath, decode, encode, parse, serialise, value_at

_NOTES = ("payload", "internal_chat_message_metadata_passthrough")
_SPARE = ((*_NOTES, "turn_id"), (*_NOTES, "create_time"), ("payload", "id"))
"""What an item can do without. Its neighbours name the turn and the time too."""
_FRACTION = re.compile(rb'\A(\{"timestamp":"[\d-]{10}T[\d:]{8})(\.\d+)Z"')
_NO_NEWS = '{"type":"token_count","info":null,"rate_limits":null}'


class Set(NamedTuple):
    span: Span
    path: JsonPath
    value: object


class Append(NamedTuple):
    """By default an event that tells the client nothing."""

    mark: Json
    type: str = "event_msg"
    payload: str = _NO_NEWS


Edit = Set | Append | Splice


def set_field(item: Item, key: str, value: object) -> Set:
    return Set(item.span, (*item.path, key), value)


def set_aside(span: Span) -> Set:
    """It stays in the file, and the client skips it."""
    return Set(span, ("type",), SET_ASIDE)


def blank(span: Span) -> Splice:
    return Splice(span.offset, span.size, b" " * span.size)


def record_of(timestamp: str, ordinal: int | None, kind: str, payload: str, mark: Json) -> bytes:
    head = {"timestamp": timestamp, **({} if ordinal is None else {"ordinal": ordinal}), "type": kind}
    return encode(f'{serialise(head)[:-1]},"payload":{payload},"{RIFFD_KEY}":{serialise(mark)}}}')


def put(conversation: Conversation, span: Span, records: Sequence[bytes]) -> Splice:
    """These lines in place of the span, padded to its size. They are longer only where no room can be made."""
    records = [record.rstrip(b" ") for record in records]
    data = b"\n".join(records)
    if len(data) > span.size and conversation.is_paginated:
        data = next((each for each in _ever_shorter(records, len(data) - span.size) if len(each) <= span.size), data)
    return Splice(span.offset, span.size, data.ljust(span.size))


def _ever_shorter(records: list[bytes], excess: int) -> Iterator[bytes]:
    def rounded(digits: int) -> Iterator[bytes]:
        shorter = list(records)
        for index, record in enumerate(records):
            shorter[index] = _FRACTION.sub(lambda time: time[1] + time[2][:-digits].rstrip(b".") + b'Z"', record)
            yield b"\n".join(shorter)

    yield from rounded(excess)
    for path in _SPARE:
        for index, record in enumerate(records):
            with suppress(ValueError):  # A torn fragment has nothing to spare.
                if value_at(value := parse(record), "type") == "response_item" and value_at(value, *path):
                    records[index] = encode(jsontext.set_value(decode(record), path, None))
                    yield b"\n".join(records)
    yield from rounded(excess)


def reorder(conversation: Conversation, records: Sequence[tuple[Span, int | None]]) -> list[Splice]:
    """Bring the last of these records, each with its ordinal, before the others. The ordinals keep their order."""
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
    splices, changes, appended = set[Splice](), defaultdict[Span, list[Set]](list), list[Append]()
    for edit in edits:
        if isinstance(edit, Set):
            changes[edit.span].append(edit)
        elif isinstance(edit, Splice):
            splices.add(edit)
        elif edit not in appended:
            appended.append(edit)
    for span, sets in changes.items():
        splices.add(put(conversation, span, [encode(_changed(decode(conversation.raw(span)), sets))]))
    if appended:
        splices.add(_appending(conversation, appended))
    return sorted(splices, key=lambda splice: splice[:2])


def _changed(text: str, sets: Sequence[Set]) -> str:
    """A compaction can hold thousands of items, so it is taken apart only once."""
    if inner := [each for each in sets if each.path[:2] == HISTORY]:

        def change_history(history: str) -> str:
            items = jsontext.items(history)
            for _, path, value in inner:
                items[int(path[2])] = jsontext.set_value(items[int(path[2])], path[3:], value)
            return jsontext.array_of(items)

        text = jsontext.rewrite(text, HISTORY, change_history)
    for each in sets:
        text = text if each.path[:2] == HISTORY else jsontext.set_value(text, each.path, each.value)
    return text


def _appending(conversation: Conversation, appended: Sequence[Append]) -> Splice:
    """The time is the last record's, so that the session is no more recent for it."""
    rollout, size = conversation.rollout, conversation.source.size
    lines = [] if conversation.source.read(size - 1, 1) == b"\n" else [b""]
    for ordinal, (mark, kind, payload) in enumerate(appended, rollout.highest_ordinal + 1):
        time = rollout.last.timestamp if rollout.last else ""
        lines.append(record_of(time, ordinal if conversation.is_paginated else None, kind, payload, mark))
    return Splice(size, 0, b"\n".join([*lines, b""]))
