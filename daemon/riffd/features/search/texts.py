"""The text in an archived file, part by part. The index holds these parts, and a hit is shown among them."""

import codecs
import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from riffd.base.source import Source
from riffd.base.text import encodable
from riffd.features.search.tables import TextPart, TextRole
from riffd.storage.entry import Entry
from riffd.transcript.records import Block, Call, Record, Result, Text, Thinking
from riffd.transcript.values import parse, string_at
from riffd.views.decoder import Line, stateful_reader

_PLAIN_BYTES = 1 << 20
_SNIFFED_BYTES = 8000
_ESCAPES = re.compile(r'(?:\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})+')
_NULS = re.compile("\0+")
# Under a key that ends in none of these, a string without a space is an id, a path or encoded data.
_TEXT_KEYS = ("text", "content", "prompt", "message", "summary", "title", "output", "stdout", "stderr", "command")


class Stretch(NamedTuple):
    """A line of JSON, or many lines of plain text."""

    line: int
    lines: int
    end: int
    is_whole: bool
    """Otherwise it reads differently once the file has grown."""
    at: str | None
    parts: list[TextPart]


def is_binary(entry: Entry, source: Source) -> bool:
    return entry.is_plain_text and b"\0" in source.read(0, _SNIFFED_BYTES)


class Extractor:
    """Takes the text out of one version. If it is kept, it goes on where it stopped."""

    def __init__(self, entry: Entry) -> None:
        self._entry = entry
        self._unread = TextRole.TORN if ".jsonl" in entry.name else TextRole.FILE
        """The role of a line that is not a record."""
        self._once: _EachOnce | None = None

    def stretches(
        self, read: Callable[[int, int], Iterator[Line]], size: int, offset: int = 0, number: int = 1
    ) -> Iterator[Stretch]:
        """Starts at the line with this offset and number. `read` takes an offset and the count of lines before it."""
        if self._entry.is_plain_text:
            yield from _plain(read(offset, number - 1), size)
            return
        start = offset, number - 1
        if self._once is None or self._once.offset != offset:
            self._once = _EachOnce(self._unread) if stateful_reader(self._entry) else None
            start = (0, 0) if self._once else start
        for line in read(*start):
            at, parts = self._once.read(line, line.end == size) if self._once else _read(line, self._unread)
            if line.offset >= offset:
                yield Stretch(line.number, 1, line.end, line.is_whole, at, parts)


class _EachOnce:
    """For an agent that writes a message several times: a line has only what no earlier one held."""

    def __init__(self, unread: TextRole) -> None:
        self.offset: int | None = 0
        self._unread = unread
        self._seen: set[int] = set()
        self._waiting: list[str] = []
        """In an indented document, the strings of a message that has not ended yet."""

    def read(self, line: Line, is_last: bool) -> tuple[str | None, list[TextPart]]:
        self.offset, data = line.end if line.is_whole else None, line.data
        records = [read.news for read in line.reads if read.news]
        texts = [_of_block(block, record) for record in records for block in record.blocks]
        if (value := line.value or _parsed(data)) is None and self._unread is TextRole.TORN:
            return None, _parts([*texts, (TextRole.TORN, _as_it_reads(data))])
        for text in _strings(_parsed(b"{%s}" % data.rstrip(b", \r\n")) if value is None else value):
            if hash(text) not in self._seen:
                self._seen.add(hash(text))
                self._waiting.append(text)
        if not (records or is_last or self._unread is TextRole.TORN):
            return None, []
        others, self._waiting = self._waiting, []
        return records[0].timestamp if records else None, _with_notes(texts, others)


def _plain(lines: Iterable[Line], size: int) -> Iterator[Stretch]:
    held: list[Line] = []
    for line in lines:
        held.append(line)
        if line.end == size or line.end - held[0].offset >= _PLAIN_BYTES:
            text = b"".join(each.data for each in held).decode(errors="replace")
            yield Stretch(held[0].number, len(held), line.end, line.end < size, None, [TextPart(TextRole.FILE, text)])
            held = []


def _read(line: Line, unread: TextRole) -> tuple[str | None, list[TextPart]]:
    record, value = line.reads[0].record if line.reads else None, line.value or _parsed(line.data)
    if record is None and (unread is TextRole.FILE or not isinstance(value, dict)):
        return None, _parts([(unread, _as_it_reads(line.data))])
    texts = [_of_block(block, record) for block in record.blocks] if record else []
    return (record and record.timestamp) or string_at(value, "timestamp"), _with_notes(texts, _strings(value))


def _parsed(data: bytes) -> object:
    try:
        return parse(data.removeprefix(codecs.BOM_UTF8))
    except (ValueError, RecursionError):
        return None


def _as_it_reads(data: bytes) -> str:
    return _unescaped(_NULS.sub(" ", data.decode(errors="replace"))).strip()


def _with_notes(texts: list[tuple[TextRole, str]], strings: Iterable[str]) -> list[TextPart]:
    said = "\n".join(text for _, text in texts)
    others = dict.fromkeys(text for text in strings if not _is_in(text, said))
    return _parts([*texts, (TextRole.NOTE, encodable("\n".join(others)))])


def _parts(texts: list[tuple[TextRole, str]]) -> list[TextPart]:
    parts, start = [], 0
    for role, text in texts:
        if text and not text.isspace():
            parts.append(TextPart(role, text, start))
            start += len(text)
    return parts


def _of_block(block: Block, record: Record) -> tuple[TextRole, str]:
    match block:
        case Result():
            return TextRole.RESULT, block.text
        case Call():
            return TextRole.CALL, _unescaped(block.text)
        case Thinking():
            return TextRole.THINKING, block.thought
        case Text() if record.speaker == "assistant":
            return TextRole.REPLY, block.text
        case Text() if block.is_typed or (record.is_subagent and record.speaker == "user"):
            return TextRole.PROMPT, block.text
    return TextRole.CLIENT, block.text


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
