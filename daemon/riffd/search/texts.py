"""The text in an archived file, part by part. The index holds these parts, and a hit is shown among them."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from enum import IntEnum
from typing import NamedTuple

from riffd.sessions.entry import Entry
from riffd.text import encodable
from riffd.transcript.agent import Agent, Kind
from riffd.transcript.reading import RecordReader
from riffd.transcript.records import Block, Call, Record, Result, Text, Thinking
from riffd.transcript.source import Source, lines
from riffd.transcript.values import parse, string_at

_PLAIN_BYTES = 1 << 20
_SNIFFED_BYTES = 8000
_ESCAPES = re.compile(r'(?:\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})+')
_NULS = re.compile("\0+")
# Under a key that ends in none of these, a string without a space is an id, a path or encoded data.
_TEXT_KEYS = ("text", "content", "prompt", "message", "summary", "title", "output", "stdout", "stderr", "command")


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


class Reading:
    """Of one version. If it is kept, it goes on where it stopped, and an append costs its own size for any agent."""

    def __init__(self) -> None:
        self._once: _EachOnce | None = None

    def stretches(self, entry: Entry, source: Source, offset: int = 0, line: int = 1) -> Iterator[Stretch]:
        """From the start of a line, whose number is given."""
        if is_plain(entry):
            yield from _plain(source, offset, line)
            return
        agent, unread = entry.agent, Role.TORN if ".jsonl" in entry.name else Role.FILE
        if self._once is None or self._once.offset != offset:
            reader = agent.reader() if entry.kind is Kind.TRANSCRIPT or unread is Role.TORN else None
            self._once = _EachOnce(reader, unread) if reader else None
        once = self._once
        begin, first = (0, 1) if once and once.offset != offset else (offset, line)
        for number, (start, data) in enumerate(lines(source, begin), first):
            end = start + len(data)
            at, parts = once.read(data, start, number, end == source.size) if once else _read(agent, data, unread)
            if start >= offset:
                yield Stretch(number, 1, end, data.endswith(b"\n"), at, parts)


class _EachOnce:
    """For an agent that writes a message several times: a line has only what no earlier one held."""

    def __init__(self, reader: RecordReader, unread: Role) -> None:
        self.offset: int | None = 0
        self._reader, self._unread = reader, unread
        self._seen: set[int] = set()
        self._waiting: list[str] = []
        """In an indented document, the strings of a message that has not ended yet."""

    def read(self, data: bytes, start: int, number: int, is_last: bool) -> tuple[str | None, list[Part]]:
        self.offset = start + len(data) if data.endswith(b"\n") else None
        records = [read.news for read in self._reader(data, start, number) if read.news]
        texts = [_of_block(block, record) for record in records for block in record.blocks]
        if (value := _parsed(data)) is None and self._unread is Role.TORN:
            return None, _parts([*texts, (Role.TORN, _as_it_reads(data))])
        for text in _strings(_parsed(b"{%s}" % data.rstrip(b", \r\n")) if value is None else value):
            if hash(text) not in self._seen:
                self._seen.add(hash(text))
                self._waiting.append(text)
        if not (records or is_last or self._unread is Role.TORN):
            return None, []
        others, self._waiting = self._waiting, []
        return records[0].timestamp if records else None, _with_notes(texts, others)


def _plain(source: Source, offset: int, line: int) -> Iterator[Stretch]:
    held: list[bytes] = []
    for start, data in lines(source, offset):
        held.append(data)
        if (end := start + len(data)) == source.size or end - offset >= _PLAIN_BYTES:
            text = b"".join(held).decode(errors="replace")
            yield Stretch(line, len(held), end, end < source.size, None, [Part(Role.FILE, text)])
            held, offset, line = [], end, line + len(held)


def _read(agent: Agent, data: bytes, unread: Role) -> tuple[str | None, list[Part]]:
    record, value = agent.read_record(data), _parsed(data)
    if record is None and (unread is Role.FILE or not isinstance(value, dict)):
        return None, _parts([(unread, _as_it_reads(data))])
    texts = [_of_block(block, record) for block in record.blocks] if record else []
    return (record and record.timestamp) or string_at(value, "timestamp"), _with_notes(texts, _strings(value))


def _parsed(data: bytes) -> object:
    try:
        return parse(data.removeprefix(codecs.BOM_UTF8))
    except (ValueError, RecursionError):
        return None


def _as_it_reads(data: bytes) -> str:
    return _unescaped(_NULS.sub(" ", data.decode(errors="replace"))).strip()


def _with_notes(texts: list[tuple[Role, str]], strings: Iterable[str]) -> list[Part]:
    said = "\n".join(text for _, text in texts)
    others = dict.fromkeys(text for text in strings if not _is_in(text, said))
    return _parts([*texts, (Role.NOTE, encodable("\n".join(others)))])


def _parts(texts: list[tuple[Role, str]]) -> list[Part]:
    parts, start = [], 0
    for role, text in texts:
        if text and not text.isspace():
            parts.append(Part(role, text, start))
            start += len(text)
    return parts


def _of_block(block: Block, record: Record) -> tuple[Role, str]:
    match block:
        case Result():
            return Role.RESULT, block.text
        case Call():
            return Role.CALL, _unescaped(block.text)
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
            if key.lower().endswith(_TEXT_KEYS) or (key != "cwd" and (" " in each or "\n" in each)):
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


def _unescaped(text: str) -> str:
    """JSON with its strings as they read. In `\\nword`, an index would see the word `nword`."""
    return encodable(_ESCAPES.sub(lambda found: json.loads(f'"{found[0]}"'), text)) if "\\" in text else text
