"""The text in an archived file, part by part. The index holds these parts, and a hit is shown among them."""

import codecs
import json
import re
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from riffd.sessions.entry import Entry
from riffd.text import encodable
from riffd.transcript.agent import Agent, Kind
from riffd.transcript.records import Block, Call, Record, Result, Text, Thinking
from riffd.transcript.source import Source, lines
from riffd.transcript.values import parse, string_at

_PLAIN_BYTES = 1 << 20
_SNIFFED_BYTES = 8000
_ESCAPES = re.compile(r'(?:\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})+')
_NULS = re.compile("\0+")
# Under any other key, a string without a space is an id, a path or encoded data.
_TEXT_KEYS = frozenset(
    ("text", "content", "prompt", "message", "summary", "title", "customTitle", "output", "stdout", "stderr", "command")
)


class Role(IntEnum):
    """A hit in a later one ranks higher."""

    NOTE = 0
    """What a record holds beside its message, such as an attachment or the file before an edit."""
    TORN = 1
    CLIENT = 2
    """What the client said in the conversation, such as a reminder or a summary."""
    FILE = 3
    RESULT = 4
    CALL = 5
    THINKING = 6
    REPLY = 7
    PROMPT = 8
    TITLE = 9


class Part(NamedTuple):
    role: Role
    text: str
    start: int = 0
    """How many characters the line's earlier parts hold."""


class Stretch(NamedTuple):
    """A line of JSON, or many lines of plain text."""

    line: int
    lines: int
    end: int
    is_whole: bool
    """Otherwise it reads differently once the file has grown."""
    at: str | None
    parts: list[Part]


def is_plain(entry: Entry) -> bool:
    """A side file may be a transcript too, such as another machine's edition."""
    return entry.kind is Kind.SIDE_FILE and not re.search(r"\.jsonl?(\.|$)", entry.name)


def is_binary(entry: Entry, source: Source) -> bool:
    return is_plain(entry) and b"\0" in source.read(0, _SNIFFED_BYTES)


def stretches(entry: Entry, source: Source, offset: int = 0, line: int = 1) -> Iterator[Stretch]:
    """From the start of a line, whose number is given."""
    if is_plain(entry):
        yield from _plain(source, offset, line)
        return
    agent, unread = entry.agent, Role.TORN if ".jsonl" in entry.name else Role.FILE
    for number, (start, data) in enumerate(lines(source, offset), line):
        yield Stretch(number, 1, start + len(data), data.endswith(b"\n"), *_read(agent, data, unread))


def _plain(source: Source, offset: int, line: int) -> Iterator[Stretch]:
    held: list[bytes] = []
    for start, data in lines(source, offset):
        held.append(data)
        if (end := start + len(data)) == source.size or end - offset >= _PLAIN_BYTES:
            text = b"".join(held).decode(errors="replace")
            yield Stretch(line, len(held), end, end < source.size, None, [Part(Role.FILE, text)])
            held, offset, line = [], end, line + len(held)


def _read(agent: Agent, data: bytes, unread: Role) -> tuple[str | None, list[Part]]:
    record = agent.read_record(data)
    try:
        value = parse(data.removeprefix(codecs.BOM_UTF8))
    except (ValueError, RecursionError):
        value = None
    if record is None and (unread is Role.FILE or not isinstance(value, dict)):
        text = unescaped(_NULS.sub(" ", data.decode(errors="replace"))).strip()
        return None, [Part(unread, text)] if text else []
    texts = [_of_block(block, record) for block in record.blocks] if record else []
    said = "\n".join(text for _, text in texts)
    others = dict.fromkeys(text for text in _strings(value) if not _is_in(text, said))
    parts, start = [], 0
    for role, text in (*texts, (Role.NOTE, encodable("\n".join(others)))):
        if text and not text.isspace():
            parts.append(Part(role, text, start))
            start += len(text)
    return (record and record.timestamp) or string_at(value, "timestamp"), parts


def _of_block(block: Block, record: Record) -> tuple[Role, str]:
    match block:
        case Result():
            return Role.RESULT, block.text
        case Call():
            return Role.CALL, unescaped(block.text)
        case Thinking():
            return Role.THINKING, block.thought
        case Text() if record.speaker == "assistant":
            return Role.REPLY, block.text
        case Text() if block.is_typed or (record.is_subagent and record.speaker == "user"):
            return Role.PROMPT, block.text
    return Role.CLIENT, block.text


def _strings(value: object) -> Iterator[str]:
    waiting: list[tuple[str, object]] = [("", value)]
    while waiting:
        key, each = waiting.pop()
        if isinstance(each, str):
            if key in _TEXT_KEYS or (key != "cwd" and (" " in each or "\n" in each)):
                yield each
        elif isinstance(each, dict):
            waiting += reversed(each.items())
        elif isinstance(each, list):
            waiting += ((key, item) for item in reversed(each))


def _is_in(text: str, said: str) -> bool:
    """Line by line, since a result numbers the lines that the client also keeps bare."""
    if text in said:
        return True
    position = 0
    return all((position := said.find(line, position)) >= 0 for line in text.split("\n"))


def unescaped(text: str) -> str:
    """JSON with its strings as they read. In `\\nword`, an index would see the word `nword`."""
    return encodable(_ESCAPES.sub(lambda found: json.loads(f'"{found[0]}"'), text)) if "\\" in text else text
