"""Reads an archived version from a given line on, as the parts that the index has."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from riffd.base.source import Source, chunks
from riffd.features.search.tables import TextPart, TextRole
from riffd.features.search.texts import Extractor
from riffd.storage.entry import Entry
from riffd.views.decoder import decode_lines, stateful_reader


class TextPosition(NamedTuple):
    line: int
    start: int = 0
    """In characters of the line's parts. In plain text it may reach into later lines."""


class TextExcerpt(NamedTuple):
    """What is given of a part."""

    position: TextPosition
    at: str | None
    part: TextPart
    text: str


def offset_of(source: Source, line: int) -> int:
    """The source's size if it has no such line."""
    offset, breaks_left = 0, line - 1
    for data in chunks(source):
        if (breaks := data.count(b"\n")) >= breaks_left:
            return offset + len(data) - len(data.split(b"\n", breaks_left)[-1])
        offset, breaks_left = offset + len(data), breaks_left - breaks
    return offset


def parts_from(entry: Entry, source: Source, line: int) -> Iterator[tuple[int, str | None, TextPart]]:
    read = partial(decode_lines, entry, source, reader=stateful_reader(entry), with_json=True)
    for stretch in Extractor(entry).stretches(read, source.size, offset_of(source, line), line):
        yield from ((stretch.line, stretch.at, part) for part in stretch.parts)


def read_from(
    entry: Entry, source: Source, first: TextPosition, characters: int, *, with_notes: bool
) -> tuple[list[TextExcerpt], TextPosition | None]:
    """At most this many characters, and where to go on. The first line always comes with its notes."""
    pieces: list[TextExcerpt] = []
    for line, at, part in parts_from(entry, source, first.line):
        skipped = max(0, first.start - part.start) if line == first.line else 0
        if skipped >= len(part.text) or (part.role is TextRole.NOTE and not with_notes and line != first.line):
            continue
        if characters <= 0:
            return pieces, TextPosition(line, part.start)
        text = part.text[skipped : skipped + characters]
        pieces.append(TextExcerpt(TextPosition(line, part.start + skipped), at, part, text))
        if (end := skipped + len(text)) < len(part.text):
            return pieces, TextPosition(line, part.start + end)
        characters -= len(text)
    return pieces, None
