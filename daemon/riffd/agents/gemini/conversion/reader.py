"""Reads the messages that a resume of a Gemini CLI session sends."""

from collections.abc import Collection, Iterator
from functools import partial
from itertools import takewhile

from riffd.agents.gemini.decoding import ERROR, FROM_CLIENT, MODEL, PROMPT, SENT, Node
from riffd.agents.gemini.reading import PROMPT_LABEL, parts_of, record_of, text_of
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
from riffd.transcript.values import Json, serialise, string_at, value_at


def read(transcript: Checked, bases: Bases) -> Iterator[StoredMessage]:
    answered: set[str | None] = set()
    for node in reversed(transcript.checker.log.current.values()):
        if node.flags & (SENT | PROMPT):
            yield StoredMessage(partial(_message, transcript.source, node, answered), bool(node.results))
        if node.flags & MODEL:
            answered = set()
        else:
            answered.update(node.results)


def final_errors(transcript: Checked) -> list[str]:
    return [text_of(_read(transcript.source, node)) for node in _since_last_response(transcript) if node.flags & ERROR]


def may_be_refused(transcript: Checked) -> bool:
    """Outside a terminal the client logs no error, and only takes the prompt back."""
    current = transcript.checker.log.current
    return any(node.flags & PROMPT and node.id not in current for node in _since_last_response(transcript))


def _since_last_response(transcript: Checked) -> Iterator[Node]:
    """A resume removes errors from the conversation, so this looks at all messages, newest first."""
    nodes = reversed(transcript.checker.log.seen.values())
    return takewhile(lambda node: node.flags & (MODEL | FROM_CLIENT) != MODEL, nodes)


def _read(source: Source, node: Node) -> Json:
    message: Json = decode_json(source.read(node.offset, node.size))
    if node.patched is not None:
        message["content"] = decode_json(source.read(*node.patched))["content"]
    return message


def _message(source: Source, node: Node, answered: Collection[str | None]) -> Decoded:
    """`answered` has the calls whose results follow as messages. The others have theirs only in `toolCalls`."""
    message = _read(source, node)
    parts = objects_in(parts_of(message.get("content")))
    if not node.flags & MODEL:
        items = _results(parts) if node.results else list(_prompt(message, parts))
    else:
        items = [Omission.REASONING] if message.get("thoughts") else []
        items += (_item(part, Kind.REPLY) for part in parts)
        listed = objects_in(message.get("toolCalls"))
        if node.calls and not any(isinstance(item, Called) for item in items):
            items += map(_call, listed)
        for call in (call for call in listed if string_at(call, "id") not in answered):
            items += _results(objects_in(parts_of(call.get("result"))), string_at(call, "id") or "")
    return Decoded(items, string_at(message, "timestamp"), node.id)


def _prompt(message: Json, parts: list[Json]) -> Iterator[Item]:
    """The files that a prompt names with `@` follow its text in the same message."""
    record = record_of(message)
    is_summary = record is not None and record.is_summary
    typed = record.typed_text if record is not None else ""
    for part in parts:
        if (text := string_at(part, "text")) is not None and text.startswith(PROMPT_LABEL):
            yield Said(Kind.PROMPT, text.removeprefix(PROMPT_LABEL))
        else:
            kind = Kind.PROMPT if text is None or text in typed else Kind.CONTEXT
            yield _item(part, Kind.SUMMARY if is_summary else kind)


def _results(parts: list[Json], call_id: str | None = None) -> list[Item]:
    """The media and the text that follow a function's response belong to its result."""
    items: list[Item] = (
        [] if call_id is None or not parts or "functionResponse" in parts[0] else [Returned(call_id, [])]
    )
    for item in (_item(part, Kind.CONTEXT) for part in parts):
        if isinstance(item, Said) and items and isinstance(items[-1], Returned):
            items[-1].parts.append(item.part)
        else:
            items.append(item)
    return items


def _item(part: Json, kind: Kind) -> Item:
    if part.get("thought"):
        return Omission.REASONING
    if (text := string_at(part, "text")) is not None:
        return Said(kind, text)
    if "functionCall" in part:
        return _call(part["functionCall"])
    if "functionResponse" in part:
        return _result(part["functionResponse"])
    if (media := part.get("inlineData") or part.get("fileData")) is not None:
        return Said(kind, Media(string_at(media, "mimeType") or "", string_at(media, "data") or ""))
    code = string_at(part, "executableCode", "code") or string_at(part, "codeExecutionResult", "output")
    return Said(kind, code) if code else Omission.PROVIDER_ITEM


def _call(call: object) -> Called:
    return Called(string_at(call, "id") or "", string_at(call, "name") or "", value_at(call, "args"))


def _result(result: object) -> Returned:
    response = value_at(result, "response")
    values = list(response.values()) if isinstance(response, dict) else [response]
    is_text = all(isinstance(value, str) for value in values)
    nested = (_item(part, Kind.CONTEXT) for part in objects_in(value_at(result, "parts")))
    parts = [*(values if is_text else [serialise(response)]), *(i.part for i in nested if isinstance(i, Said))]
    return Returned(string_at(result, "id") or "", parts, bool(value_at(response, "error")))
