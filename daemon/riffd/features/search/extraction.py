"""Extracts the text of an archived file as parts, which the index stores and a hit's page shows."""

import codecs
import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import repeat
from typing import NamedTuple

from riffd.base.source import Source
from riffd.base.text import encodable
from riffd.features.search.tables import TextPart, TextRole
from riffd.storage.entry import Entry
from riffd.transcript.reading import QueueStep, RecordRead, Records
from riffd.transcript.records import Block, Call, Record, Result, Text, Thinking
from riffd.transcript.values import parse, string_at
from riffd.views.decoder import DecodedLine, stateful_reader

_PLAIN_BYTES = 1 << 20
_SNIFFED_BYTES = 8000
_ESCAPES = re.compile(r'(?:\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})+')
_JSON_WITH_ESCAPES = re.compile(r'^[ \t\[{]*"[^"\n]*":.*\\.*', re.MULTILINE)
_NULS = re.compile("\0+")
# Under a key with none of these suffixes, a string without a space is taken for an id, a path or encoded data.
_TEXT_KEYS = ("text", "content", "prompt", "message", "summary", "title", "output", "stdout", "stderr", "command")


class TextSegment(NamedTuple):
    """The text of one line of JSON, or of many lines of plain text."""

    line: int
    lines: int
    end: int
    is_whole: bool
    """If False, the segment may parse differently once the file has grown."""
    at: str | None
    parts: list[TextPart]


def is_binary(entry: Entry, source: Source) -> bool:
    return entry.is_plain_text and b"\0" in source.read(0, _SNIFFED_BYTES)


class TextExtractor:
    """Extracts the text of one version. A reused instance continues where it stopped."""

    def __init__(self, entry: Entry) -> None:
        self._entry, self._records = entry, entry.agent.records
        self._unparsed_role = TextRole.TORN if ".jsonl" in entry.name else TextRole.FILE
        """The role of a line that is not a record."""
        self._deduplicator: _Deduplicator | None = None

    def segments(
        self, read: Callable[[int, int], Iterator[DecodedLine]], size: int, offset: int = 0, number: int = 1
    ) -> Iterator[TextSegment]:
        """Starts at the line with this offset and number. `read` takes an offset and the count of lines before it."""
        if self._entry.is_plain_text:
            yield from _plain(read(offset, number - 1), size)
            return
        start = offset, number - 1
        if self._deduplicator is None or self._deduplicator.offset != offset:
            self._deduplicator = (
                _Deduplicator(self._records, self._unparsed_role) if stateful_reader(self._entry) else None
            )
            start = (0, 0) if self._deduplicator else start
        for line in _with_queued_prompts(self._entry.agent.records, read(*start)):
            at, parts = (
                self._deduplicator.read(line, line.end == size)
                if self._deduplicator
                else _read(line, self._records, self._unparsed_role)
            )
            if line.offset >= offset:
                yield TextSegment(line.number, 1, line.end, line.is_whole, at, parts)


class _Deduplicator:
    """Yields only text that no earlier line held, for agents that write a message several times."""

    def __init__(self, records: Records, unparsed_role: TextRole) -> None:
        self.offset: int | None = 0
        self._records, self._unparsed_role = records, unparsed_role
        self._seen: set[int] = set()
        self._waiting: list[str] = []
        """In an indented document, the strings of a message that has not ended yet."""

    def read(self, line: DecodedLine, is_last: bool) -> tuple[str | None, list[TextPart]]:
        self.offset, data = line.end if line.is_whole else None, line.data
        records = [read.new_content for read in line.reads if read.new_content]
        texts = [text for record in records for text in _texts_of(record, self._records)]
        if (value := line.value or _parsed(data)) is None and self._unparsed_role is TextRole.TORN:
            return None, _parts([*texts, (TextRole.TORN, _readable_text(data))])
        for text in _strings(_parsed(b"{%s}" % data.rstrip(b", \r\n")) if value is None else value, self._records):
            if hash(text) not in self._seen:
                self._seen.add(hash(text))
                self._waiting.append(text)
        if not (records or is_last or self._unparsed_role is TextRole.TORN):
            return None, []
        others, self._waiting = self._waiting, []
        return records[0].timestamp if records else None, _with_notes(texts, others)


def _with_queued_prompts(records: Records, lines: Iterable[DecodedLine]) -> Iterator[DecodedLine]:
    """Gives a record to each line that queues a prompt.

    An idle client takes the prompt from its queue on the next line and writes a message, which is indexed instead.
    """
    held: tuple[DecodedLine, DecodedLine] | None = None
    for line in lines:
        event = None if line.reads else records.queue_event(line.data, line.value)
        if held is not None:
            yield held[0] if event and event.step is QueueStep.SENT else held[1]
            held = None
        if event and event.step is QueueStep.ADDED and (prompt := event.prompt):
            held = line, line._replace(reads=(RecordRead(line.offset, line.number, prompt, prompt),))
        else:
            yield line
    if held is not None:
        yield held[1]


def _plain(lines: Iterable[DecodedLine], size: int) -> Iterator[TextSegment]:
    held: list[DecodedLine] = []
    for line in lines:
        held.append(line)
        if line.end == size or line.end - held[0].offset >= _PLAIN_BYTES:
            text = b"".join(each.data for each in held).decode(errors="replace")
            yield TextSegment(
                held[0].number, len(held), line.end, line.end < size, None, [TextPart(TextRole.FILE, text)]
            )
            held = []


def _read(line: DecodedLine, records: Records, unparsed_role: TextRole) -> tuple[str | None, list[TextPart]]:
    record, value = line.reads[0].record if line.reads else None, line.value or _parsed(line.data)
    if record is None and (unparsed_role is TextRole.FILE or not isinstance(value, dict)):
        return None, _parts([(unparsed_role, _readable_text(line.data))])
    texts = list(_texts_of(record, records)) if record else []
    return (record and record.timestamp) or string_at(value, "timestamp"), _with_notes(texts, _strings(value, records))


def _parsed(data: bytes) -> object:
    try:
        return parse(data.removeprefix(codecs.BOM_UTF8))
    except (ValueError, RecursionError):
        return None


def _readable_text(data: bytes) -> str:
    return _unescaped(_NULS.sub(" ", data.decode(errors="replace"))).strip()


def _with_notes(texts: list[tuple[TextRole, str]], strings: Iterable[str]) -> list[TextPart]:
    message_text = "\n".join(text for _, text in texts)
    others = dict.fromkeys(text for text in strings if not _is_in(text, message_text))
    return _parts([*texts, (TextRole.NOTE, encodable("\n".join(others)))])


def _parts(texts: list[tuple[TextRole, str]]) -> list[TextPart]:
    parts, start = [], 0
    for role, text in texts:
        if text and not text.isspace():
            parts.append(TextPart(role, text, start))
            start += len(text)
    return parts


def _texts_of(record: Record, records: Records) -> Iterator[tuple[TextRole, str]]:
    for block in record.blocks:
        role, text = _of_block(block, record)
        if role is TextRole.RESULT and (start := records.boilerplate_start(text)) < len(text):
            yield from ((role, text[:start]), (TextRole.CLIENT, text[start:]))
        else:
            yield role, text


def _of_block(block: Block, record: Record) -> tuple[TextRole, str]:
    match block:
        case Result():
            return TextRole.RESULT, _with_json_decoded(block.text)
        case Call():
            return TextRole.CALL, _unescaped(block.text)
        case Thinking():
            return TextRole.THINKING, block.thought
        case Text() if record.speaker == "assistant":
            return TextRole.REPLY, block.text
        case Text() if block.is_typed or (record.is_subagent and record.speaker == "user"):
            return TextRole.PROMPT, block.text
    return TextRole.CLIENT, block.text


def _strings(value: object, records: Records) -> Iterator[str]:
    """Yields the strings that are text, in order. It uses no recursion, since JSON may nest deeply."""
    unsearched = records.unsearched_fields
    levels: list[Iterator[tuple[str, object]]] = [iter([("", value)])]
    while levels:
        for key, each in levels[-1]:
            if type(each) is str:
                if (key != "cwd" and (" " in each or "\n" in each)) or _is_text_key(key):
                    yield each
            elif type(each) is dict:
                fields = (
                    [pair for pair in each.items() if pair[0] not in unsearched[key]] if key in unsearched else None
                )
                levels.append(iter(each.items() if fields is None else fields))
                break
            elif type(each) is list:
                levels.append(zip(repeat(key), each))
                break
        else:
            levels.pop()


@lru_cache(1024)
def _is_text_key(key: str) -> bool:
    return key.lower().endswith(_TEXT_KEYS)


def _is_in(text: str, message_text: str) -> bool:
    """Whether the message text contains `text`.

    It compares line by line, since a tool result numbers its lines and the client also stores them without numbers.
    """
    if text in message_text:
        return True
    position = 0
    return all((position := message_text.find(line, position)) >= 0 for line in text.split("\n"))


def _with_json_decoded(result: str) -> str:
    """Many tools wrap their output in JSON. If this changes a result, its literal text is indexed as a note."""
    return _JSON_WITH_ESCAPES.sub(lambda line: _unescaped(line[0]), result) if "\\" in result else result


def _unescaped(text: str) -> str:
    """Decodes the escapes in JSON text. Otherwise `\\nword` would be indexed as the word `nword`."""
    return "\\".join(map(_without_escapes, text.split("\\\\"))) if "\\" in text else text


def _without_escapes(text: str) -> str:
    """The text holds no escaped backslash. The two commonest escapes are replaced first, which is much faster."""
    text = text.replace("\\n", "\n").replace('\\"', '"')
    return encodable(_ESCAPES.sub(lambda found: json.loads(f'"{found[0]}"'), text)) if "\\" in text else text
